version: v2
inputs:
  - directory: ../../protos
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: example.com/toolsift/gen
plugins:
  - { local: protoc-gen-go, out: gen, opt: paths=source_relative }
  - { local: protoc-gen-go-grpc, out: gen, opt: paths=source_relative }
