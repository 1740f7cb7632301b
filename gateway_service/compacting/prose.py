"""Cutting descriptions to length, at the end of a sentence where there is one."""

import re

from toolsift.tokens import estimate_tokens

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b\w\.\w\.)(?=\s)|(?<=[。！？])|(?=\n)")
# No token covers more characters, so nothing beyond this many for each need be read.
_CHARACTERS_PER_TOKEN = 4


def sentences(text: str) -> list[str]:
    """Split a text into pieces that join back into it."""
    return [piece for piece in _SENTENCE_END.split(text) if piece]


def clip(text: str, tokens: int) -> str:
    """Keep the leading sentences that fit, or mark a cut within one if they would fill under a third of the room."""
    text = text.strip()
    if estimate_tokens(text) <= tokens:
        return text
    head = text[: tokens * _CHARACTERS_PER_TOKEN]
    while head and estimate_tokens(head) >= tokens:
        head = head[: min(len(head) - 1, len(head) * tokens // estimate_tokens(head))]
    whole = "".join(sentences(head)[:-1]).rstrip()
    if 3 * len(whole) > len(head):
        return whole
    words = head.rpartition(" ")[0]
    return (words if 2 * len(words) > len(head) else head).rstrip() + "…"
