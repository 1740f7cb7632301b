import json

from hypothesis import given, settings
from hypothesis import strategies as st

from toolsift_cli.demo.llm.replies import deltas
from toolsift_cli.demo.sample_api import sample_tools

TOOLS = {tool.name: tool for tool in sample_tools()}


def read(reply):
    """The text and calls of a reply that arrives a byte at a time."""
    data = reply.encode()
    found = list(deltas((data[: end + 1].decode(errors="replace") for end in range(len(data))), TOOLS))
    functions = [call["function"] for delta in found for call in delta.get("tool_calls", [])]
    text = "".join(delta.get("content", "") for delta in found)
    return text, [(function["name"], json.loads(function["arguments"])) for function in functions]


@settings(derandomize=True, deadline=None)
@given(st.text("a <>tol_天\n"), st.dictionaries(st.text(), st.text() | st.integers(), max_size=3))
def test_text_and_a_call_come_out_whole_however_they_arrive(text, arguments):
    call = json.dumps({"name": "other", "arguments": arguments}, ensure_ascii=False)
    assert read(text) == (text, [])
    assert read(f"{text}<tool_call>\n{call}, and more\n</tool_call>") == (text, [("other", arguments)])


def test_the_schema_decides_which_arguments_stay_and_which_are_numbers():
    reply = '<tool_call>{"name": "convert_currency", "arguments": {"amount": "250", "to_currency": "392", "x": 1}}'
    assert read(reply) == ("", [("convert_currency", {"amount": 250, "to_currency": "392"})])


def test_a_broken_call_stays_text():
    reply = '<tool_call>{"name": "add", "arguments": {"a": 1, '
    assert read(reply) == (reply, [])
