"""What an operation is called, and whether its name gives away a write."""

import re
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from gateway_service.handlers.openapi.endpoint import PLACEHOLDER
from gateway_service.handlers.openapi.transport import SAFE_METHODS
from gateway_service.sources.names import valid_name
from toolsift.words import split_name

# Paths that can be read back from the name made of them, so that no two give the same one.
_PLAIN_PATH = re.compile(r"(?:/(?:(?!by(?:/|$))[A-Za-z0-9-]+|\{\w+\}))+")
# What is kept of a name before its mark. Long names tend to differ in their verb and in their last noun.
_HEAD, _TAIL = 18, 36

# These mark a write wherever they stand.
_DANGEROUS = re.compile(
    "exec|execute|revoke|delete|remove|destroy|purge|wipe|kill|terminate|shutdown|reboot|uninstall|unsubscribe|"
    "logout|signout|logoff|attach|portforward|proxy"
)
# These are nouns too, so they count only if no reading verb comes first: `resetPassword`, but not `getLastReset`.
_WRITING = re.compile(
    "create|update|set|send|cancel|reset|restart|stop|clear|approve|reject|enable|disable|activate|deactivate|"
    "trigger|publish|submit|invite|share|upload|pay|refund|transfer|toggle|drop"
)
_READING = re.compile("get|list|read|fetch|find|search|query|show|view|describe|inspect|retrieve|check|info|watch")


class Route(NamedTuple):
    method: str
    path: str

    def __str__(self) -> str:
        return f"{self.method} {self.path}"


def name_operations(identifiers: Mapping[Route, str]) -> dict[Route, str]:
    """Name each operation from nothing but its own id and route, so that a new neighbour renames none.

    The exception is a name that two want. Each then gets a mark, so that the name never passes from one to the other.
    """
    names = {route: _own_name(identifier, route) for route, identifier in identifiers.items()}
    claims, by_id = Counter(names.values()), Counter(identifiers.values())
    for route, name in names.items():
        if claims[name] > 1 and not (identifiers[route] == name and by_id[name] == 1):
            names[route] = _marked(name, route)
    return names


def is_read(route: Route, identifier: str) -> bool:
    if route.method not in SAFE_METHODS:
        return False
    last_segment = PLACEHOLDER.sub("", route.path).rstrip("/").rpartition("/")[2]
    named = re.findall(r"[a-z]+", split_name(f"{identifier} {last_segment}"))
    first_verb = next((word for word in named if _READING.fullmatch(word) or _WRITING.fullmatch(word)), "")
    return not (_WRITING.fullmatch(first_verb) or any(map(_DANGEROUS.fullmatch, named)))


def _own_name(identifier: str, route: Route) -> str:
    if identifier and identifier.isascii():
        name, is_distinct = identifier.replace("/", "__").replace(".", "--"), True
    else:
        name = route.method.lower() + PLACEHOLDER.sub(r"by_\1", route.path).replace("/", "_")
        is_distinct = bool(_PLAIN_PATH.fullmatch(route.path))
    return name if is_distinct and valid_name(name) == name else _marked(name, route)


def _marked(name: str, route: Route) -> str:
    kept = name if len(name) <= _HEAD + 1 + _TAIL else f"{name[:_HEAD]}_{name[-_TAIL:]}"
    return valid_name(f"{kept}_{zlib.crc32(str(route).encode()):08x}")
