import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway_service.compacting.compaction import compact_tool
from tests.support.openapi_documents import INTEGER, STRING, array, record
from toolsift.tokens import estimate_tokens
from toolsift.tools import Tool

OPEN = {"additionalProperties": True}
NULL = {"type": "null"}


def shown(schema, budget=1000):
    return compact_tool(Tool("t", "", schema), budget).parameters


def test_a_small_plain_tool_is_left_as_it_is():
    city = STRING | {
        "description": "Where. A name such as Osaka, or else the user's own town, which is the usual case here."
    }
    tool = Tool("weather", "Get the weather.", record(["city"], city=city, days=INTEGER | {"default": 3}), ("Rain?",))
    assert compact_tool(tool) == tool
    assert compact_tool(Tool("now")) == Tool("now")


@pytest.mark.parametrize(
    ("schema", "normalised"),
    [
        ({"type": "array"}, array({})),
        ({"type": "object"}, record() | OPEN),
        ({"type": "object", "additionalProperties": INTEGER}, record() | {"additionalProperties": INTEGER}),
        ({"type": "string", "nullable": True}, {"type": ["string", "null"]}),
        ({"anyOf": [{"enum": ["a"]}, NULL]}, {"type": ["string", "null"], "enum": ["a", None]}),
        ({"oneOf": [{"const": "a"}, {"const": "b"}]}, STRING | {"enum": ["a", "b"]}),
        ({"oneOf": [STRING, {"anyOf": [STRING, INTEGER]}]}, {"anyOf": [STRING, INTEGER]}),
        ({"allOf": [record(["a"], a=STRING), record(b=INTEGER)]}, record(["a"], a=STRING, b=INTEGER)),
        (record(id=STRING | {"readOnly": True}, a=STRING), record(a=STRING)),
        (STRING | {"maxLength": 65535, "pattern": "[a-z]+", "title": "T", "examples": ["x"]}, STRING),
        (STRING | {"pattern": r"^(?=a)\d+$"}, STRING),
        (STRING | {"maxLength": 8, "pattern": "^[a-z]+$"}, STRING | {"maxLength": 8, "pattern": "^[a-z]+$"}),
        (INTEGER | {"default": "20"}, INTEGER),
        ({"$ref": "#/$defs/a~1b", "description": "Mine."}, INTEGER | {"description": "Mine."}),
        ({"$ref": "https://example.invalid/schema"}, {}),
    ],
)
def test_what_some_provider_refuses_is_normalised(schema, normalised):
    root = record(v=schema) | {"$defs": {"a/b": INTEGER | {"description": "Theirs."}}}
    assert shown(root) == record(v=normalised)


def test_a_top_level_union_becomes_one_object_that_requires_what_every_branch_does():
    branches = [record(["kind", "a"], kind={"const": "x"}, a=STRING), record(["kind"], kind={"const": "y"}, b=INTEGER)]
    assert shown({"oneOf": branches}) == record(["kind"], kind=STRING | {"enum": ["x", "y"]}, a=STRING, b=INTEGER)


def test_a_cycle_is_cut_with_an_open_object():
    assert shown(record(next={"$ref": "#"})) == record(next=record(next=record() | OPEN))
    assert shown(record(all=array({"$ref": "#"}))) == record(all=array(record(all=array(record() | OPEN))))


def test_required_arguments_then_optional_ones_then_their_insides_fill_the_budget():
    wide = record(["needed"], **{f"field_{n}": STRING for n in range(300)}, needed=INTEGER)
    schema = shown(record(["last"], wide=wide, option=STRING, last=STRING | {"description": "Kept."}), budget=150)
    assert list(schema["properties"]) == ["last", "wide", "option"]
    assert schema["properties"]["last"]["description"] == "Kept."
    assert schema["properties"]["wide"].items() >= (OPEN | {"required": ["needed"]}).items()


def test_required_arguments_are_kept_even_past_the_budget():
    names = [f"argument_{n}" for n in range(100)]
    assert list(shown(record(names, optional=STRING, **dict.fromkeys(names, STRING)), budget=50)["properties"]) == names


def test_a_long_description_ends_with_a_sentence_within_what_providers_take():
    description = compact_tool(Tool("t", "This is a sentence. " * 200)).description
    assert 900 < len(description) <= 1024
    assert description.endswith("sentence.")


_scalars = (
    st.none()
    | st.booleans()
    | st.integers(-5, 5)
    | st.sampled_from(["object", "array", "string", "a", "#", "#/properties/a", "説明。" * 40])
)
_keywords = st.sampled_from(
    [
        "type",
        "properties",
        "items",
        "anyOf",
        "oneOf",
        "allOf",
        "$ref",
        "enum",
        "const",
        "description",
        "default",
        "additionalProperties",
        "nullable",
        "pattern",
        "minLength",
        "maximum",
        "format",
        "a",
        "b",
    ]
)
_anything = st.recursive(
    _scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_keywords, inner, max_size=5), max_leaves=40
)


@settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from("abc"), _anything), st.integers(60, 200))
def test_any_schema_however_malformed_becomes_valid_and_fits(properties, budget):
    tool = compact_tool(Tool("t", "About. " * 50, record(**properties)), budget)
    jsonschema.Draft202012Validator.check_schema(tool.parameters)
    assert estimate_tokens(tool.to_openai()) <= budget
