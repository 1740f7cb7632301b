"""Restores the calls that ran here to the transcripts of clients that keep only the answer.

A model that sees answers without the calls behind them starts to claim actions without calling.
"""

import hashlib
from collections.abc import Iterable, Mapping

from cachetools import LRUCache

from gateway_service import wire
from gateway_service.chat.messages import calls_of, name_of
from gateway_service.chat.request import ChatRequest
from toolsift.messages import message_text
from toolsift.tools import Json

_CACHE_BYTES = 32 * 2**20
_ENTRY_BYTES = 300
_IN_DOUBT = b""


class _Fingerprint:
    """Stands for a scope and a whole transcript, less what clients change when they send a reply back."""

    def __init__(self, request: ChatRequest) -> None:
        self._hash = hashlib.sha256(wire.encode(request.scope))
        self._by_call_id = request.anonymous

    def add(self, message: Json) -> None:
        self._hash.update(self._essence(message))

    def ending_in(self, reply: Json) -> bytes:
        whole = self._hash.copy()
        whole.update(self._essence(reply))
        return whole.digest()

    def _essence(self, message: Json) -> bytes:
        if message["role"] == "assistant":
            calls = [(name_of(call), self._by_call_id and call.get("id")) for call in calls_of(message)]
            return wire.encode(("assistant", message_text(message).strip(), calls))
        content = message.get("content")
        parts = content if isinstance(content, list) else ()
        others = [part for part in parts if not (isinstance(part, dict) and "text" in part)]
        return wire.encode((message["role"], message_text(message), others))


class History:
    """A bounded cache from a transcript that ends in one of our replies to the messages that the reply stood for.

    With no end user or conversation named, the only safe handle is a call id that the gateway made up.
    """

    def __init__(self) -> None:
        self._entries: LRUCache[bytes, bytes] = LRUCache(_CACHE_BYTES, lambda entry: _ENTRY_BYTES + len(entry))

    def restore(self, request: ChatRequest) -> list[Json]:
        if not self._entries:
            return request.messages
        restored: list[Json] = []
        fingerprint, original_ids = _Fingerprint(request), {}
        for message in request.messages:
            if message["role"] == "assistant":
                entry = self._entries.get(fingerprint.ending_in(message))
                messages, ids = wire.decode(entry) if entry else ([message], [])
                original_ids = dict(zip((str(call.get("id")) for call in calls_of(message)), ids, strict=False))
                restored += messages
            else:
                restored.append(with_ids(message, original_ids))
            fingerprint.add(message)
        return restored

    def remember(self, request: ChatRequest, seen: Iterable[Json], transcript: list[Json], open_ids: list[str]) -> None:
        """File `transcript` under each form in which the caller may have `seen` it. `open_ids` await results."""
        hidden = len(transcript) > 1
        if not (hidden or self._entries) or (request.anonymous and not (hidden and open_ids)):
            return
        fingerprint = _Fingerprint(request)
        for message in request.messages:
            fingerprint.add(message)
        entry = wire.encode((transcript, open_ids)) if hidden else _IN_DOUBT
        for key in {fingerprint.ending_in(reply) for reply in seen}:
            earlier = self._entries.get(key)
            if earlier is not None and not (earlier and entry and _deeds(earlier) == _deeds(entry)):
                # Two conversations read alike but did different things, and the next turn could belong to either.
                self._entries[key] = _IN_DOUBT
            elif hidden and len(entry) < _CACHE_BYTES // 8:
                self._entries[key] = entry


def with_ids(message: Json, new_ids: Mapping[str, str]) -> Json:
    """Return a message with its calls, or the call that it answers, renamed."""
    if not new_ids:
        return message
    if calls := calls_of(message):
        return message | {"tool_calls": [call | {"id": new_ids.get(call["id"], call["id"])} for call in calls]}
    answered = str(message.get("tool_call_id"))
    return message | {"tool_call_id": new_ids[answered]} if answered in new_ids else message


def _deeds(entry: bytes) -> list[object]:
    messages, _ = wire.decode(entry)
    return [(message.get("content"), [call.get("function") for call in calls_of(message)]) for message in messages]
