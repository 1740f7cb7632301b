"""What the gateway sends and returns, held to OpenAI's published description of its API."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tests.support.callers import sse_data
from tests.support.rig import many_functions, user
from tests.support.scripted_llm import call, calls, say

DOCUMENT = Path(__file__).parents[3] / "shared" / "data" / "openapi" / "openai" / "llm-routes.json"
TOOLS = many_functions("mine")

pytestmark = pytest.mark.skipif(not DOCUMENT.exists(), reason=f"needs {DOCUMENT}")


def with_nulls(schema):
    """The document is OpenAPI 3.1 but still says `nullable`, which JSON Schema ignores."""
    if schema.get("nullable") is True:
        return {"anyOf": [{key: value for key, value in schema.items() if key != "nullable"}, {"type": "null"}]}
    return schema


@pytest.fixture(scope="module")
def faults():
    components = json.loads(DOCUMENT.read_text(encoding="utf-8"), object_hook=with_nulls)["components"]

    def of(name, *values):
        validator = Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components})
        return [error.message for value in values for error in validator.iter_errors(value)]

    assert of("CreateChatCompletionResponse", {"choices": [{}]})
    return of


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("inject", [{}, {"inject": "prompt"}], ids=["tools", "prompt"])
@pytest.mark.parametrize("model", ["m", "responses"])
@pytest.mark.parametrize(
    "fields",
    [
        {"tools": TOOLS, "tool_choice": "required", "toolsift": {"events": True}},
        {"functions": [tool["function"] for tool in TOOLS]},
    ],
    ids=["tools", "legacy"],
)
def test_every_round_and_the_reply_are_valid(rig, faults, stream, inject, model, fields):
    reasoned = {"reasoning": "sealed"}
    rig.llm.script(
        calls(call("find_tools", query="stock"), text="Looking.", extra=reasoned),
        calls(call("stock"), call("weather", text="Oslo")),
        calls(call("mine")),
        say("Done."),
    )
    streamed = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    body = {"model": model, "messages": [user("weather mine")], **fields, **streamed}
    for _ in range(2):
        text = rig.gateway(**inject).web.post("/v1/chat/completions", json=body).raise_for_status().text
        if stream:
            assert faults("CreateChatCompletionStreamResponse", *sse_data(text)[0]) == []
        else:
            assert faults("CreateChatCompletionResponse", json.loads(text)) == []
    request = "CreateResponse" if model == "responses" else "CreateChatCompletionRequest"
    assert faults(request, *rig.llm.requests) == []


def test_the_model_list_and_errors_are_valid(rig, faults):
    web = rig.gateway().web
    assert faults("ListModelsResponse", web.get("/v1/models").json()) == []
    assert faults("ErrorResponse", web.post("/v1/chat/completions", json={}).json()) == []
