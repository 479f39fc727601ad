version: v2
clean: true
inputs:
  - directory: ../../protos
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    strategy: all
    opt:
      - outputServices=grpc-js
      - outputIndex=true
      - esModuleInterop=true
      - importSuffix=.js
      - useExactTypes=false
