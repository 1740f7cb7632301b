"""Chat Completions: the loop's own dialect, so nearly nothing changes."""

from collections.abc import Callable, Iterable

from gateway_service.upstreams.dialect import REASONING_ITEMS
from toolsift.tools import Json

PATH = "/chat/completions"


def request(body: Json) -> Json:
    """Drop the reasoning items of a conversation that began on a Responses upstream."""
    if not any(REASONING_ITEMS in message for message in body["messages"]):
        return body
    kept = [{key: value for key, value in message.items() if key != REASONING_ITEMS} for message in body["messages"]]
    return body | {"messages": kept}


def completion(reply: Json) -> Json:
    return reply


def translator() -> Callable[[Json], Iterable[Json]]:
    return lambda chunk: (chunk,)
