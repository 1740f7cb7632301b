"""One caller's trouble, and the gateway's own shutdown, leave other requests whole."""

import asyncio
import signal
import threading

import grpc
import httpx2
import psutil
import pytest

from benchmarks.rig.load import chat, chat_body
from tests.support.scripted_llm import ScriptedLLM, call, calls, chunk, say, tool_results
from tests.support.waiting import eventually
from toolsift.v1 import gateway_pb2, gateway_pb2_grpc

TOOLS = '''
import asyncio

async def wait_for_ever() -> str:
    """Wait for ever."""
    await asyncio.sleep(600)

def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b
'''
HELLO = [gateway_pb2.Message(role="user", content="Hello")]


def config(llm, **sections):
    return {"upstream": {"base_url": llm.url}} | sections


def client(gateway):
    headers = {"content-type": "application/json"}
    return httpx2.AsyncClient(base_url=f"{gateway.url}/v1", headers=headers, trust_env=False, timeout=60)


async def test_sigterm_finishes_open_streams_on_both_fronts_and_then_exits(start_gateway):
    go_on = threading.Event()
    events = [chunk({"role": "assistant", "content": "before"}), go_on, chunk({"content": "after"}, "stop"), "[DONE]"]
    with ScriptedLLM(always=say(None, events=events)) as llm:
        gateway = start_gateway(config(llm))
        async with (
            grpc.aio.insecure_channel(gateway.grpc) as channel,
            client(gateway) as http,
            http.stream("POST", "/chat/completions", content=chat_body("Hello", stream=True)) as over_http,
        ):
            request = gateway_pb2.StreamChatRequest(model="m", messages=HELLO)
            over_grpc = aiter(gateway_pb2_grpc.GatewayServiceStub(channel).StreamChat(request))
            while not (await anext(over_grpc)).text:
                pass
            gateway.process.send_signal(signal.SIGTERM)

            async def refuses_new_requests():
                return (await chat(gateway.url, [b"{}"])).answers[0].status == 0

            await eventually(refuses_new_requests)
            go_on.set()
            assert [event async for event in over_grpc][-1].done.message.content == "beforeafter"
            text = (await over_http.aread()).decode()
        assert '"after"' in text
        assert text.endswith("data: [DONE]\n\n")
        assert await asyncio.to_thread(gateway.process.wait, 20) == 0


async def test_past_the_limit_on_concurrent_requests_both_fronts_refuse_at_once(start_gateway):
    gate = threading.Event()
    with ScriptedLLM(always=say("ok", gate=gate)) as llm:
        gateway = start_gateway(config(llm, limits={"concurrent_requests": 3}))
        held = asyncio.create_task(chat(gateway.url, [chat_body("Hello")] * 3, callers=3))
        await eventually(lambda: len(llm.requests) == 3)
        async with client(gateway) as http, grpc.aio.insecure_channel(gateway.grpc) as channel:
            refused = await http.post("/chat/completions", content=chat_body("Hello"))
            with pytest.raises(grpc.aio.AioRpcError) as raised:
                await gateway_pb2_grpc.GatewayServiceStub(channel).Chat(gateway_pb2.ChatRequest(messages=HELLO))
            gate.set()
            assert [reply.status for reply in (await held).answers] == [200] * 3
            assert (await http.post("/chat/completions", content=chat_body("Hello"))).status_code == 200
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert raised.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


async def test_readers_that_stop_reading_hold_up_no_one_and_are_not_buffered_for(start_gateway):
    hundred_megabytes = [chunk({"role": "assistant"}), *[chunk({"content": "x" * 50_000})] * 2000]
    with ScriptedLLM(always=lambda body: say("ok", events=hundred_megabytes)) as llm:
        gateway = start_gateway(config(llm))
        process = psutil.Process(gateway.process.pid)
        await chat(gateway.url, [chat_body("Hello")])
        before = process.memory_info().rss
        async with (
            grpc.aio.insecure_channel(gateway.grpc) as channel,
            client(gateway) as http,
            http.stream("POST", "/chat/completions", content=chat_body("Hello", stream=True)),
        ):
            request = gateway_pb2.StreamChatRequest(model="m", messages=HELLO)
            unread = gateway_pb2_grpc.GatewayServiceStub(channel).StreamChat(request)
            await unread.read()
            others = await chat(gateway.url, [chat_body("Hello")] * 500)
            assert process.memory_info().rss - before < 80 * 2**20
        assert {reply.status for reply in others.answers} == {200}


async def test_a_hanging_tool_holds_up_no_other_call_and_ends_as_an_error(start_gateway, tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    source = {"name": "tools", "python": str(tmp_path / "tools.py"), "writes": "run", "pin": "*", "timeout_s": 4}
    with ScriptedLLM(calls(call("wait_for_ever")), calls(call("add", a=1, b=2)), say("3"), say("Sorry.")) as llm:
        gateway = start_gateway(config(llm, sources=[source]))
        hanging = asyncio.create_task(chat(gateway.url, [chat_body("Wait.")]))
        await eventually(llm.asked.is_set)
        (other,) = (await chat(gateway.url, [chat_body("Add 1 and 2.")])).answers
        assert (other.report["ran"], hanging.done()) == (["add"], False)
        assert (await hanging).answers[0].status == 200
    assert "timed out" in tool_results(llm.requests[-1])[0]


async def test_a_callers_deadline_cancels_the_llm_request(start_gateway):
    with ScriptedLLM(say("late", gate=threading.Event())) as llm:
        async with grpc.aio.insecure_channel(start_gateway(config(llm)).grpc) as channel:
            request = gateway_pb2.ChatRequest(model="m", messages=HELLO)
            with pytest.raises(grpc.aio.AioRpcError, match="DEADLINE_EXCEEDED"):
                await gateway_pb2_grpc.GatewayServiceStub(channel).Chat(request, timeout=2)
        await eventually(llm.abandoned.is_set)
