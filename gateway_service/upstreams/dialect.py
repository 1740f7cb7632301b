"""The one interface to an LLM's API. The loop speaks Chat Completions; a dialect translates."""

from collections.abc import Callable, Iterable
from typing import Protocol

from toolsift.tools import Json

# The fields of an assistant message that carry the Responses API's state from one request to the next. Clients join a
# stream's deltas, so these come whole, in the chunk that finishes a reply.
CARRIED = REASONING_ITEMS, PHASE = "reasoning_items", "phase"


class Dialect(Protocol):
    """What each dialect's module defines."""

    PATH: str

    def request(self, body: Json) -> Json:
        """Return the body to send for a chat request."""

    def completion(self, reply: Json) -> Json:
        """Return a reply as a chat completion."""

    def translator(self) -> Callable[[Json], Iterable[Json]]:
        """Return a function that turns the events of one stream, in order, into chat chunks."""
