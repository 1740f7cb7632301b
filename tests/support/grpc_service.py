"""The service in inventory.proto, on a real gRPC server that can be stopped and started again."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_reflection.v1alpha import reflection, reflection_pb2

from toolsift_cli.processes import free_address

SERVICE = "inventory.v1.Inventory"


def descriptor_set(folder, imports=True):
    path = folder / "inventory.binpb"
    flags = [f"-I{Path(__file__).parent}", "--include_source_info", f"-o{path}", *["--include_imports"] * imports]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, "inventory.proto"], check=True)
    return path


class InventoryServer:
    """`calls` holds each request with its metadata."""

    def __init__(self, descriptors, reflects="v1alpha", credentials=None, also_lists=()):
        self.address, self.calls, self._also_lists = free_address(), [], also_lists
        self._reflects, self._credentials, self._pool = reflects, credentials, descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors.read_bytes()).file:
            self._pool.Add(file)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._server = grpc.server(ThreadPoolExecutor(4))
        methods = {method.name: self._handler(method) for method in self._pool.FindServiceByName(SERVICE).methods}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, methods)])
        if self._reflects:
            self._server.add_generic_rpc_handlers([self._reflection()])
        if self._credentials:
            self._server.add_secure_port(self.address, self._credentials)
        else:
            self._server.add_insecure_port(self.address)
        self._server.start()
        return self

    def stop(self):
        self._server.stop(None).wait()

    def _reflection(self):
        name = f"grpc.reflection.{self._reflects}.ServerReflection"
        method = grpc.stream_stream_rpc_method_handler(
            reflection.ReflectionServicer([SERVICE, name, *self._also_lists], self._pool).ServerReflectionInfo,
            reflection_pb2.ServerReflectionRequest.FromString,
            reflection_pb2.ServerReflectionResponse.SerializeToString,
        )
        return grpc.method_handlers_generic_handler(name, {"ServerReflectionInfo": method})

    def _handler(self, method):
        request_type, reply_type = map(message_factory.GetMessageClass, (method.input_type, method.output_type))

        def answer(request, context):
            metadata = dict(context.invocation_metadata())
            self.calls.append((request, metadata))
            if method.name == "Shout":
                return reply_type(value=request.value.upper())
            if request.item_sku == "missing":
                context.abort(grpc.StatusCode.NOT_FOUND, f"no such item for {metadata.get('authorization')}")
            return request if method.name == "Store" else reply_type(count=len(request.parts))

        return grpc.unary_unary_rpc_method_handler(answer, request_type.FromString, reply_type.SerializeToString)
