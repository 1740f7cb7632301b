import pytest

from toolsift.errors import InvalidInputError
from toolsift.tools import Tool
from toolsift.v1 import tool_pb2


def test_a_tool_survives_protobuf_with_its_integers_and_key_order():
    tool = Tool("t", "説明", {"z": 1, "a": 2**53 + 1}, ("one",))
    assert repr(Tool.from_proto(tool.to_proto())) == repr(tool)


def test_examples_never_reach_the_model():
    assert "secret" not in str(Tool("t", examples=("secret",)).to_openai())


def test_a_bare_function_reads_like_a_wrapped_one():
    assert Tool.from_openai({"name": "t", "description": None}) == Tool.from_openai(Tool("t").to_openai())


@pytest.mark.parametrize(
    "function", [{}, {"name": 3}, {"name": "t", "parameters": []}, {"name": "t", "examples": "one"}, None]
)
def test_a_malformed_definition_is_refused(function):
    with pytest.raises(InvalidInputError):
        Tool.from_openai({"type": "function", "function": function})


@pytest.mark.parametrize("text", ["{", "[]"])
def test_bad_parameters_json_names_the_tool(text):
    with pytest.raises(InvalidInputError, match="'broken': parameters_json"):
        Tool.from_proto(tool_pb2.Tool(name="broken", parameters_json=text))
