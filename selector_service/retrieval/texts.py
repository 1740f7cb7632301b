"""The texts that stand for a tool or a request in a model's short window."""

import os
import re
import string
from collections.abc import Sequence

from toolsift.tokens import estimate_tokens

DESCRIPTION_CHARACTERS = 2000
MAX_CLAUSES = 12

_BOILERPLATE_TOKENS = 10
_BOILERPLATE_TOOLS = 3
_CLAUSE_TOKENS = 3
_LONG_CLAUSE_TOKENS = 80

_MARKUP = re.compile(r"</?[a-z][a-z0-9]*(?: [^<>]{0,200})?/?>|\]\([^()\s]{0,300}\)|[*`#\[]+")
_SENTENCE_END = re.compile(
    r"(?<=[.!?;])\s+|[。！？；\n]+|,? (?:and then|and also|then|after that|as well as) |, (?:and|also) "
    r"|然后|并且|同时|另外|接着|それから|その後|そして",
    re.IGNORECASE,
)
_PAUSE = re.compile(r", | and |[，、]")


def distinctive(descriptions: Sequence[str]) -> list[str]:
    """Return the descriptions without markup, and without any long opening that several of them share."""
    plain = [" ".join(_MARKUP.sub(" ", text[:DESCRIPTION_CHARACTERS]).split()) for text in descriptions]
    ordered = sorted(set(plain))
    cuts: dict[str, int] = {}
    for start in range(len(ordered) - _BOILERPLATE_TOOLS + 1):
        neighbours = ordered[start : start + _BOILERPLATE_TOOLS]
        opening = os.path.commonprefix(neighbours).rstrip(string.ascii_letters)  # noqa: RUF071
        if estimate_tokens(opening) >= _BOILERPLATE_TOKENS:
            cuts |= {text: max(cuts.get(text, 0), len(opening)) for text in neighbours}
    return [text[cuts.get(text, 0) :].strip() for text in plain]


def clauses(text: str) -> list[str]:
    """Split a request where it may turn to another job. The ends of a long text keep their own clauses."""
    parts = _split(_SENTENCE_END, [text])
    if len(parts) <= 2:
        parts = _split(_PAUSE, parts)
    parts = [piece for part in parts for piece in _pieces(part)]
    if len(parts) > MAX_CLAUSES:
        first, *middle, last = parts
        size = -(-len(middle) // (MAX_CLAUSES - 2))
        parts = [first, *(" ".join(middle[at : at + size]) for at in range(0, len(middle), size)), last]
    return parts if len(parts) > 1 else [text]


def foreign_share(text: str) -> float:
    """From 0 for ASCII text to 1 for text that is at least half outside it, and so beyond an English embedder."""
    return min(1, 2 - 2 * len(text.encode("ascii", "ignore")) / len(text)) if text else 0.0


def _split(pattern: re.Pattern[str], texts: Sequence[str]) -> list[str]:
    """A scrap too short to mean much stays with its neighbour."""
    parts: list[str] = []
    for piece in filter(None, (piece.strip() for text in texts for piece in pattern.split(text))):
        if parts and min(estimate_tokens(piece), estimate_tokens(parts[-1])) < _CLAUSE_TOKENS:
            parts[-1] += f" {piece}"
        else:
            parts.append(piece)
    return parts


def _pieces(text: str) -> list[str]:
    """Cut up a clause that would not fit an embedder's window."""
    size = -(-len(text) // -(-estimate_tokens(text) // _LONG_CLAUSE_TOKENS))
    return [text[at : at + size] for at in range(0, len(text), size)]
