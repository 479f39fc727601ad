version: v2
inputs:
  - directory: ../../protos
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=recsys/client
  - local: protoc-gen-go-grpc
    out: .
    opt: module=recsys/client
