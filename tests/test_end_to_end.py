"""A real selector, gateway, LLM and API, each in a process of its own."""

import json
from pathlib import Path

import grpc
import openai
import pytest

from tests.support.pair import running_gateway
from tests.support.scripted_llm import ScriptedLLM, call, calls, tool_names
from toolsift.gateway_client import GatewayClient
from toolsift.tokens import estimate_tokens
from toolsift.v1 import gateway_pb2, gateway_pb2_grpc, selector_pb2, selector_pb2_grpc
from toolsift_cli.demo.sample_api import sample_tools

ROOT = Path(__file__).parents[1]
MULTIPLY = [{"role": "user", "content": "What is 4321 times 789?"}]
PRODUCT = "3409269"


@pytest.mark.parametrize(
    ("query", "tool"),
    [
        ("I need a tool for addition", "add"),
        ("Add 3 and 4", "add"),
        ("What's the weather today?", "get_weather"),
        ("今日の天気は？", "get_weather"),
        ("北京的天气怎么样", "get_weather"),
        ("I need a tool for going to space", ""),
        ("Thank you!", ""),
    ],
)
def test_the_selector_picks_among_the_thirteen_tools_or_says_not_available(selector, query, tool):
    request = selector_pb2.SelectToolRequest(query=query, tools=[each.to_proto() for each in sample_tools()])
    with grpc.insecure_channel(selector.address) as channel:
        answer = selector_pb2_grpc.SelectorServiceStub(channel).SelectTool(request)
    assert (answer.tool, answer.degraded) == (tool, [])
    assert len(answer.selected) in ((1, 2, 3) if tool else (0,))


def test_a_plain_request_is_offered_three_tools_at_most_and_find_tools(start_gateway, sample_api):
    gateway = start_gateway({"sources": [sample_api.source()]}, "--selector-timeout=60")
    with GatewayClient(gateway.grpc) as client:
        for request, tool in [(MULTIPLY, "multiply"), ("What's the weather in Tokyo?", "get_weather")]:
            offered = tool_names(json.loads(client.compose(request, model="any").request_json))
            assert {tool, "find_tools"} <= set(offered)
            assert len(offered) <= 4, offered


def tools_worth(tokens):
    tools = [tool.to_openai() for tool in sample_tools()]
    for folder in ("tests/data/workshop", "data/selection/written_api_hr", "data/selection/written_api_cloud"):
        for tool in json.loads((ROOT / folder / "tools.json").read_text()):
            if estimate_tokens(tools) >= tokens:
                return tools
            if tool["function"]["name"] not in tool_names({"tools": tools}):
                tools.append(tool)
    raise AssertionError("too few tools")


def test_under_a_tenth_of_a_callers_7800_tool_tokens_reach_the_llm_and_the_call_comes_back(start_gateway):
    tools = tools_worth(7800)
    with ScriptedLLM(calls(call("get_weather"))) as llm:
        gateway = start_gateway({"upstream": {"base_url": llm.url}}, "--selector-timeout", "60")
        with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="unused") as client:
            messages = [{"role": "user", "content": "What's the weather today?"}]
            reply = client.chat.completions.create(model="any", messages=messages, tools=tools)
    [sent] = llm.requests
    assert "get_weather" in tool_names(sent)
    assert len(json.dumps(sent["tools"])) < len(json.dumps(tools)) / 10
    assert reply.toolsift["degraded"] == []
    assert [made.function.name for made in reply.choices[0].message.tool_calls] == ["get_weather"]


@pytest.fixture(scope="module", params=["real_llm", "llama_cpp"])
def gateway(request, tmp_path_factory, selector, sample_api):
    config = {"upstream": {"base_url": request.getfixturevalue(request.param).url}, "sources": [sample_api.source()]}
    with running_gateway(
        tmp_path_factory.mktemp("gateway"), config, selector.address, "--selector-timeout=60"
    ) as server:
        yield server


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_the_openai_client_gets_a_product_that_the_llm_asked_the_api_for(gateway, stream):
    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="unused") as client:
        reply = client.chat.completions.create(model=client.models.list().data[0].id, messages=MULTIPLY, stream=stream)
        if stream:
            *chunks, reply = reply
            text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        else:
            text = reply.choices[0].message.content
    assert PRODUCT in text.replace(",", "")
    assert (reply.choices[0].finish_reason, reply.toolsift["ran"]) == ("stop", ["multiply"])


def test_a_grpc_client_gets_a_product_that_the_llm_asked_the_api_for(gateway):
    with grpc.insecure_channel(gateway.grpc) as channel:
        request = gateway_pb2.ChatRequest(model="any", messages=MULTIPLY)
        reply = gateway_pb2_grpc.GatewayServiceStub(channel).Chat(request)
    asked, result, answer = reply.transcript
    assert json.loads(asked.tool_calls[0].arguments_json) == {"a": 4321, "b": 789}
    assert json.loads(result.content) == {"result": int(PRODUCT)}
    assert PRODUCT in answer.content.replace(",", "")
