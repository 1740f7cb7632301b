"""Keeping credentials out of results, for services that echo what they were sent."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

# A shorter value would be found by chance in ordinary results.
_MIN_SECRET_LENGTH = 6
_SECRET_NAME = re.compile(r"auth|key|token|secret|pass|cookie|session|credential|signature", re.IGNORECASE)
_PUBLIC_NAME = re.compile(
    r"accept|content|agent|version|format|lang|locale|region|prefer|user|email|tenant|account|org|project|[-_]id$",
    re.IGNORECASE,
)


def secrets_in(values: Mapping[str, str]) -> Iterator[str]:
    """Yield the secrets among headers or query parameters: every value, unless its name shows it to be public."""
    for name, value in values.items():
        if _SECRET_NAME.search(name) or not _PUBLIC_NAME.search(name):
            yield value
            if name.lower() == "cookie":
                yield from (pair.partition("=")[2] for pair in value.split(";"))
            else:
                yield value.partition(" ")[2]  # What follows a scheme such as "Bearer".


def redact(text: str, secrets: Iterable[str]) -> str:
    """Replace each secret, whether written plainly, in a URL or in JSON."""
    spellings = {
        spelling
        for secret in secrets
        if len(secret) >= _MIN_SECRET_LENGTH
        for escaped in [json.dumps(secret)[1:-1]]
        for spelling in (secret, quote(secret, safe=""), escaped, escaped.replace("/", "\\/"))
    }
    for spelling in sorted(spellings, key=len, reverse=True):
        text = text.replace(spelling, "[redacted]")
    return text
