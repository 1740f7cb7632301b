PYTHON ?= python3
BIN := .venv/bin
STUBS ?= .

.PHONY: protos

protos:
	PATH="$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -I protos --python_out=$(STUBS) --grpc_python_out=$(STUBS) \
		--mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS) protos/toolsift/v1/*.proto
