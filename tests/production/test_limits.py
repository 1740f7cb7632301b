"""Requests far past the default limits are refused by a gateway whose memory is capped, and it goes on serving."""

import resource
import sys

import grpc
import httpx2
import psutil
import pytest

from benchmarks.rig.load import chat_body
from tests.support.pair import running_gateway
from toolsift.v1 import gateway_pb2, gateway_pb2_grpc
from toolsift_cli.processes import free_address

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps a running process's memory with prlimit")

MB = 2**20
# orjson reserves twelve times a body's size to parse it, though it touches little of that.
HEADROOM = 800 * MB
HELLO = {"role": "user", "content": "Hello"}
HELLO_MESSAGE = gateway_pb2.Message(**HELLO)


@pytest.fixture(scope="module")
def capped(tmp_path_factory, shop_config):
    with running_gateway(tmp_path_factory.mktemp("capped"), shop_config, free_address()) as gateway:
        process = psutil.Process(gateway.process.pid)
        cap = process.memory_info().data + HEADROOM
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        yield gateway


def post(gateway, content):
    headers = {"content-type": "application/json"}
    url = f"{gateway.url}/v1/chat/completions"
    return httpx2.post(url, content=content, headers=headers, trust_env=False, timeout=60)


def with_field(json_text):
    return chat_body(HELLO).removesuffix(b"}") + b',"metadata":' + json_text + b"}"


def function(number):
    return {"type": "function", "function": {"name": f"tool_{number}"}}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        pytest.param(lambda: chat_body("x" * 33 * MB), 413, "33,554,432 bytes", id="body"),
        pytest.param(lambda: (b" " * MB for _ in range(500)), 413, "33,554,432 bytes", id="body of unstated length"),
        pytest.param(lambda: with_field(b"[" * 300 + b"]" * 300), 400, "nest", id="nesting"),
        pytest.param(lambda: with_field(b"[" * 500_000 + b"]" * 500_000), 400, "depth|nest", id="vast nesting"),
        pytest.param(lambda: with_field(b"[" + b"{}," * 10_000_000 + b"0]"), 400, "values", id="values"),
        pytest.param(lambda: chat_body(*[HELLO] * 100_000), 400, "10,000", id="messages"),
        pytest.param(lambda: chat_body(HELLO, tools=[*map(function, range(100_000))]), 400, "10,000", id="tools"),
    ],
)
def test_over_http(capped, body, status, cause):
    response = post(capped, body())
    assert response.status_code == status
    assert any(word in response.json()["error"]["message"] for word in cause.split("|"))
    assert post(capped, chat_body(HELLO)).status_code == 200


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        pytest.param(lambda: {"user": "x" * 33 * MB}, "RESOURCE_EXHAUSTED", id="body"),
        pytest.param(lambda: {"extra_json": '{"a":' * 300 + "0" + "}" * 300}, "INVALID_ARGUMENT", id="nesting"),
        pytest.param(lambda: {"messages": [HELLO_MESSAGE] * 2_000_000}, "INVALID_ARGUMENT", id="messages"),
        pytest.param(lambda: {"tools": [{"name": f"t{n}"} for n in range(2_000_000)]}, "INVALID_ARGUMENT", id="tools"),
    ],
)
def test_over_grpc(capped, fields, code):
    with grpc.insecure_channel(capped.grpc) as channel:
        stub, plain = gateway_pb2_grpc.GatewayServiceStub(channel), {"model": "m", "messages": [HELLO_MESSAGE]}
        with pytest.raises(grpc.RpcError) as raised:
            stub.Chat(gateway_pb2.ChatRequest(**plain | fields()), timeout=60)
        assert raised.value.code().name == code
        assert stub.Chat(gateway_pb2.ChatRequest(**plain), timeout=60).message.content


def test_refused_grpc_requests_are_not_kept_in_memory(capped):
    request = gateway_pb2.ChatRequest(model="m", messages=[HELLO_MESSAGE] * 1_000_000)
    with grpc.insecure_channel(capped.grpc) as channel:
        for _ in range(10):
            with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
                gateway_pb2_grpc.GatewayServiceStub(channel).Chat(request, timeout=60)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(lambda: chat_body("word " * 6 * MB), id="body"),
        pytest.param(lambda: chat_body(*[HELLO] * 10_000), id="messages"),
        pytest.param(lambda: chat_body(HELLO, tools=[*map(function, range(10_000))]), id="tools"),
    ],
)
def test_a_request_at_a_limit_is_served(capped, body):
    response = post(capped, body())
    assert response.status_code == 200, response.text
