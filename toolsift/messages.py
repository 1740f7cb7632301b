"""The bounded, text-only view of an OpenAI conversation that selection reads."""

from collections.abc import Mapping, Sequence
from typing import Any

from toolsift.selection import Query, Turn

QUERY_CHARACTERS = 2000
TURN_CHARACTERS = 400
HISTORY_TURNS = 8

_INSTRUCTION_ROLES = ("system", "developer")


def message_text(message: Mapping[str, Any]) -> str:
    """Return a message's text, whether its content is a string, a list of parts or null."""
    match message.get("content"):
        case str(text):
            return text
        case list(parts):
            texts = (part.get("text") for part in parts if isinstance(part, dict))
            return "\n".join(text for text in texts if isinstance(text, str))
    return ""


def shorten(text: str, characters: int) -> str:
    """Cut the middle out of a long text: the question in a pasted document is at its start or its end."""
    if len(text) > characters:
        half = (characters - 1) // 2
        text = f"{text[:half]}\n{text[-half:]}"
    # Protobuf refuses the lone surrogates that JSON allows.
    return text.encode(errors="replace").decode()


def bounded(query: Query) -> Query:
    """Keep the part of a query that selection reads."""
    turns = [turn for turn in query.history if turn.content and turn.role not in _INSTRUCTION_ROLES]
    history = tuple(Turn(role, shorten(content, TURN_CHARACTERS)) for role, content in turns[-HISTORY_TURNS:])
    return Query(shorten(query.text, QUERY_CHARACTERS), history)


def query_of(messages: Sequence[Mapping[str, Any]]) -> Query:
    """Return the last user message, with the latest of the other turns as its history."""
    asked = next((at for at in reversed(range(len(messages))) if messages[at].get("role") == "user"), None)
    recent = range(len(messages))[-2 * HISTORY_TURNS :]
    history = tuple(Turn(str(messages[at].get("role")), message_text(messages[at])) for at in recent if at != asked)
    return bounded(Query("" if asked is None else message_text(messages[asked]), history))
