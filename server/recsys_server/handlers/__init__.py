"""The gRPC methods, and what every call goes through."""
