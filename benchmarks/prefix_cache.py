"""A provider's prompt cache: what a sequence of chat requests would be billed, in uncached input tokens."""

import orjson

from toolsift.tokens import estimate_tokens
from toolsift.tools import Json

READ, WRITE, MIN_TOKENS = 0.1, 1.25, 1024


class PrefixCache:
    """A prompt is its tools and then its messages. A prefix that ends at either can be cached, and never expires."""

    def __init__(self) -> None:
        self._prefixes: set[int] = set()

    def bill(self, request: Json) -> float:
        prefix, tokens, cached, prefixes = 0, 0, 0, []
        for part in (request.get("tools", []), *request["messages"]):
            text = orjson.dumps(part).decode()
            prefix, tokens = hash((prefix, text)), tokens + estimate_tokens(text)
            if tokens >= MIN_TOKENS:
                prefixes.append(prefix)
                cached = tokens if prefix in self._prefixes else cached
        self._prefixes.update(prefixes)
        return READ * cached + WRITE * (tokens - cached) if prefixes else tokens
