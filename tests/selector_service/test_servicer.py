import grpc
import pytest

from selector_service.catalogs import MAX_EXAMPLES, MAX_TOOLS
from toolsift.v1.selector_pb2 import PrepareCatalogRequest, SelectToolRequest
from toolsift.v1.selector_pb2_grpc import SelectorServiceStub
from toolsift.v1.tool_pb2 import Tool
from toolsift_cli.demo.sample_api import sample_tools

TOOLS = [tool.to_proto() for tool in sample_tools()]


@pytest.fixture
def stub(selector):
    with grpc.insecure_channel(selector.address) as channel:
        yield SelectorServiceStub(channel)


def test_a_digest_stands_for_the_tools_in_any_order(stub):
    digest = stub.PrepareCatalog(PrepareCatalogRequest(tools=TOOLS[::-1])).catalog_digest
    inline = stub.SelectTool(SelectToolRequest(query="今日の天気は？", tools=TOOLS))
    named = stub.SelectTool(SelectToolRequest(query="今日の天気は？", catalog_digest=digest))
    assert (inline.tool, inline.catalog_digest, list(inline.degraded)) == ("get_weather", digest, [])
    assert named.ranking == inline.ranking


def test_a_changed_example_changes_the_digest(stub):
    one, other = (stub.PrepareCatalog(PrepareCatalogRequest(tools=[Tool(name="t", examples=[text])])) for text in "ab")
    assert one.catalog_digest != other.catalog_digest


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"catalog_digest": "unknown"}, "FAILED_PRECONDITION", "send the tools"),
        ({}, "INVALID_ARGUMENT", "give tools"),
        ({"tools": TOOLS, "query": " "}, "INVALID_ARGUMENT", "query is empty"),
        ({"tools": TOOLS, "max_tools": -1}, "INVALID_ARGUMENT", "max_tools"),
        ({"tools": [*TOOLS, Tool(name="add")]}, "INVALID_ARGUMENT", "named 'add'"),
        ({"tools": [Tool(description="nameless")]}, "INVALID_ARGUMENT", "needs a name"),
        ({"tools": [Tool(name="t", parameters_json="[" * 5000)]}, "INVALID_ARGUMENT", "parameters_json"),
        ({"tools": [Tool(name="t")] * (MAX_TOOLS + 1)}, "INVALID_ARGUMENT", "50,000 tools"),
        ({"tools": [Tool(name="t", examples=["e"] * (MAX_EXAMPLES + 1))]}, "INVALID_ARGUMENT", "50,000 examples"),
    ],
)
def test_a_bad_request_names_its_cause(stub, fields, code, cause):
    with pytest.raises(grpc.RpcError) as refusal:
        stub.SelectTool(SelectToolRequest(**{"query": "hello"} | fields))
    assert refusal.value.code().name == code
    assert cause in refusal.value.details()


@pytest.mark.parametrize("query", ["?", "😀", "\x00", "[MASK] <mask> </s>", "a" * 3_000_000, "天" * 100_000])
def test_odd_text_gets_an_answer(stub, query):
    odd = [
        Tool(name="_"),
        Tool(name="not_available"),
        Tool(name="notAvailable"),
        Tool(name="x" * 9000, description=query),
    ]
    answer = stub.SelectTool(SelectToolRequest(query=query, tools=odd))
    assert len(answer.ranking) == 4
    assert all(0 <= entry.probability <= 1 for entry in answer.ranking)


def test_the_log_has_the_request_id_and_not_the_request(stub, selector):
    stub.SelectTool(SelectToolRequest(query="weather in Zanzibar", tools=TOOLS), metadata=[("x-request-id", "req-77")])
    assert "req-77" in selector.log.read_text()
    assert "Zanzibar" not in selector.log.read_text()
