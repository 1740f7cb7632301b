"""The keywords of one folded schema that tell a model something, in forms that every provider takes."""

import re

from toolsift.tokens import estimate_tokens
from toolsift.tools import Json

# llama.cpp turns a schema into a grammar. It fails on long repetitions, on unanchored patterns and on most escapes.
_MAX_REPETITION = 500
_PLAIN_PATTERN = re.compile(r"\^(?:[\w\[\]|*+?.:/@, -]|\((?!\?)|\)|(?<=\[)\^|\\\.|\{\d\d?(?:,\d?\d?)?\}){1,60}\$")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_FORMATS = ("date", "date-time", "time", "duration", "email", "uri", "uuid", "byte", "binary")
_TYPE_OF_VALUE = {str: "string", int: "integer", float: "number", bool: "boolean"}
_DEFAULT_TOKENS = 30


def types_of(flat: Json) -> list[str]:
    """Return the stated types, or else those that the other keywords imply."""
    types: list[str] = flat.get("type", [])
    if not types and "properties" in flat:
        types = ["object"]
    elif not types and "items" in flat:
        types = ["array"]
    elif not types:
        implied = (_TYPE_OF_VALUE.get(type(value)) for value in flat.get("enum", ()))
        types = list(dict.fromkeys(filter(None, implied)))
    return [*types, "null"] if types and flat.get("nullable") and "null" not in types else types


def limits_of(flat: Json) -> Json:
    """Return bounds, lengths, format, pattern and default."""
    limits = {name: flat[name] for name in _BOUNDS if _is_number(flat.get(name)) and abs(flat[name]) < 2**31 - 1}
    limits |= {name: flat[name] for name in _COUNTS if _is_number(flat.get(name)) and 0 < flat[name] <= _MAX_REPETITION}
    if flat.get("format") in _FORMATS:
        limits["format"] = flat["format"]
    if isinstance(pattern := flat.get("pattern"), str) and _PLAIN_PATTERN.fullmatch(pattern):
        limits["pattern"] = pattern
        if "{" in pattern and not {"*", "+"} & set(pattern):
            limits = {name: value for name, value in limits.items() if name not in _COUNTS}
    # A default of another type than the value's, such as "20", would teach the model to write one.
    default, types = flat.get("default"), types_of(flat)
    kind = _TYPE_OF_VALUE.get(type(default))
    fits = kind in types or (kind == "integer" and "number" in types)
    if default and fits and estimate_tokens(default) <= _DEFAULT_TOKENS:
        limits["default"] = default
    return limits


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
