"""The gRPC sidecar. `sidecar.serve` runs it."""
