"""Reads what the model writes as text, or as text and one tool call in the form that `tools.jinja` shows it."""

import contextlib
import json
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping

from toolsift.tools import Json, Tool

OPEN = "<tool_call>"
HEAD = re.compile(OPEN + r'\s*\{\s*"name":\s*"([^"]+)",\s*"arguments":\s*(?=\{)')


def call_opening(name: str | None) -> str:
    """The start of a reply that must call the tool `name`, or any tool."""
    return f'{OPEN}\n{{"name": "' + (f'{name}", "arguments":' if name else "")


def deltas(drafts: Iterable[str], tools: Mapping[str, Tool]) -> Iterator[Json]:
    """Turn ever longer drafts of a reply into OpenAI deltas, one for each draft, empty when it settled nothing.

    Reading stops at the end of a call's arguments, as small models ramble after it. A broken call stays text.
    """
    sent, draft = 0, ""
    for draft in drafts:
        settled = _settled(draft)
        yield {"content": settled[sent:]} if len(settled) > sent else {}
        sent = max(sent, len(settled))
        if call := _call(draft, tools):
            yield {"tool_calls": [call]}
            return
    if draft[sent:]:
        yield {"content": draft[sent:]}


def _settled(draft: str) -> str:
    """The text before any call, less an ending that may yet become a call's tag or a whole character."""
    text = draft.partition(OPEN)[0].rstrip("\N{REPLACEMENT CHARACTER}")
    before, bracket, after = text.rpartition("<")
    return before if bracket and OPEN not in draft and OPEN.startswith(bracket + after) else text


def _call(draft: str, tools: Mapping[str, Tool]) -> Json | None:
    if not (head := HEAD.search(draft)):
        return None
    try:
        arguments, _ = json.JSONDecoder().raw_decode(draft, head.end())
    except json.JSONDecodeError:
        return None
    if tool := tools.get(head[1]):
        arguments = _mended(arguments, tool.parameters.get("properties", {}))
    function = {"name": head[1], "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}


def _mended(arguments: Json, schemas: Json) -> Json:
    """Larger servers hold a model to the schema with a grammar. This drops made-up arguments and unquotes numbers."""
    return {name: _unquoted(value, schemas[name]) for name, value in arguments.items() if name in schemas}


def _unquoted(value: object, schema: object) -> object:
    match value, schema:
        case str(text), {"type": "number" | "integer" | "boolean"}:
            with contextlib.suppress(json.JSONDecodeError):
                return json.loads(text)
    return value
