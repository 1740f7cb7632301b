"""Chat Completions: the loop's own dialect, so nearly nothing changes."""

from collections.abc import Callable, Iterable

from gateway_service.upstreams.dialect import CARRIED, PHASE, REASONING_ITEMS
from toolsift.tools import Json

PATH = "/chat/completions"


def request(body: Json) -> Json:
    """Drop what a conversation that began on a Responses upstream carries."""
    if not any(REASONING_ITEMS in message or PHASE in message for message in body["messages"]):
        return body
    kept = [{key: value for key, value in message.items() if key not in CARRIED} for message in body["messages"]]
    return body | {"messages": kept}


def completion(reply: Json) -> Json:
    return reply


def translator() -> Callable[[Json], Iterable[Json]]:
    return lambda chunk: (chunk,)
