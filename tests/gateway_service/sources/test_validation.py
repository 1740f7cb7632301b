import json
import socket

import pytest

from gateway_service.handlers.base import NotRunError
from gateway_service.sources import validation
from gateway_service.sources.validation import MAX_ARGUMENT_CHARS, ArgumentValidator

ORDER = {
    "type": "object",
    "properties": {"count": {"type": "integer"}, "tags": {"type": "array", "uniqueItems": True}, "note": {}},
    "required": ["count"],
}


async def test_valid_arguments_pass_unchanged():
    arguments = {"count": 2**63 - 1, "note": None, "tags": [{"id": number} for number in range(50_000)]}
    assert await ArgumentValidator(ORDER).parse(json.dumps(arguments)) == arguments


@pytest.mark.parametrize("text", ["", " ", "null", "{}"])
async def test_models_write_no_arguments_in_several_ways(text):
    assert await ArgumentValidator({}).parse(text) == {}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "'count' is a required property"),
        ('{"count": "2"}', "count: '2' is not of type 'integer'"),
        ('{"count": 1, "tags": [{"a": 1, "b": 2}, {"b": 2, "a": 1}]}', "tags: holds the same item twice"),
        ('{"count": 1', "not JSON"),
        ('{"count": NaN}', "not JSON"),
        ('{"count": 123456789012345678901234}', "past 64 bits"),
        ("[1]", "one JSON object"),
        pytest.param('{"note":' + "[" * 900 + "]" * 900 + "}", "nested too deeply", id="deep"),
        pytest.param(json.dumps({"count": "a" * 99_999}), "aaa…aaa", id="long value"),
        pytest.param("a" * (MAX_ARGUMENT_CHARS + 1), "longer than the limit", id="huge"),
    ],
)
async def test_a_refusal_says_briefly_what_to_correct(text, message):
    with pytest.raises(NotRunError, match=message) as refusal:
        await ArgumentValidator(ORDER).parse(text)
    assert len(str(refusal.value)) < 400


async def test_a_schema_is_read_in_the_draft_that_it_names():
    pair = {"items": [{"type": "string"}, {"type": "integer"}]}
    validator = ArgumentValidator({"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"pair": pair}})
    with pytest.raises(NotRunError, match=r"pair\.1: 'b' is not"):
        await validator.parse({"pair": ["a", "b"]})


async def test_a_pattern_that_only_javascript_reads_is_left_to_the_tool():
    assert await ArgumentValidator({"properties": {"a": {"pattern": r"^\p{L}+$"}}}).parse({"a": "é"}) == {"a": "é"}


async def test_a_remote_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        with pytest.raises(NotRunError, match="schema cannot be applied"):
            await ArgumentValidator({"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/a.json"}).parse({})
        with pytest.raises(BlockingIOError):
            listener.accept()


async def test_a_check_that_would_take_exponential_time_is_given_up(monkeypatch):
    monkeypatch.setattr(validation, "_CPU_SECONDS", 0.05)
    branch = {"properties": {"next": {"$ref": "#"}}, "required": ["absent"]}
    with pytest.raises(NotRunError, match="to check in time"):
        await ArgumentValidator({"anyOf": [branch, branch]}).parse('{"next":' * 40 + "{}" + "}" * 40)


async def test_a_pattern_that_would_take_exponential_time_is_given_up(monkeypatch):
    monkeypatch.setattr(validation, "_CPU_SECONDS", 0.05)
    with pytest.raises(NotRunError, match="to check in time"):
        await ArgumentValidator({"properties": {"a": {"pattern": "^(a|aa)+$"}}}).parse({"a": "a" * 60 + "!"})


async def test_a_multiple_is_judged_in_decimal():
    validator = ArgumentValidator({"properties": {"price": {"multipleOf": 0.01}}})
    assert await validator.parse({"price": 19.99}) == {"price": 19.99}
    with pytest.raises(NotRunError, match=r"price: 19\.995 is not a multiple of 0\.01"):
        await validator.parse({"price": 19.995})
