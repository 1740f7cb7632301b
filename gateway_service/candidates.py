"""The catalogues that the gateway selects from, and a bounded cache of them."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable

from toolsift.selector_client import Catalog
from toolsift.tools import Tool
from toolsift.words import WordIndex

_CACHE_BYTES = 48 * 2**20


class Candidates(Catalog):
    """A catalogue, with the word index that stands in for the selector."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        super().__init__(tools)
        # Counted as three times its serialised size, which leaves room for the word index.
        self.weight = 2048 + 3 * self.message.ByteSize() + 200 * len(self)
        self.overdue = False
        """A request has already waited in vain for a selector to index these tools."""
        self._word_index: asyncio.Future[WordIndex] | None = None

    async def word_index(self) -> WordIndex:
        """Built once, when first needed, off the event loop."""
        if self._word_index is None:
            tools = map(Tool.from_proto, self.message.tools)
            self._word_index = asyncio.ensure_future(asyncio.to_thread(WordIndex, tools))
        return await asyncio.shield(self._word_index)


class CandidateCache:
    """Keeps the most recently used catalogues within `max_bytes`, and the latest one whatever its size."""

    def __init__(self, max_bytes: int = _CACHE_BYTES) -> None:
        self._entries: OrderedDict[Hashable, Candidates] = OrderedDict()
        self._room = max_bytes

    def get(self, key: Hashable, tools: Callable[[], Iterable[Tool]]) -> Candidates:
        if key in self._entries:
            self._entries.move_to_end(key)
            return self._entries[key]
        candidates = self._entries[key] = Candidates(tools())
        self._room -= candidates.weight
        while self._room < 0 and len(self._entries) > 1:
            self._room += self._entries.popitem(last=False)[1].weight
        return candidates
