"""Random arguments for a tool, made from nothing but the schema that a model is shown."""

import math
import random
from typing import Any

import rstr

from toolsift.tools import Json

_FORMATS = {
    "date": "2024-02-29",
    "date-time": "2024-02-29T12:30:00+09:00",
    "time": "12:30:00Z",
    "duration": "PT5M",
    "email": "a+b@example.com",
    "uri": "https://example.com/a?b=c&d=e",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "byte": "YWJj",
}
# Each needs escaping somewhere. A slash or a comma would be sent correctly, but a server could not tell it was escaped.
_CHARACTERS = "abcXYZ019-_ &=+%?#é日"


def generate(schema: Json, rng: random.Random, optional: float) -> Any:
    """Return a value that `schema` allows. Each optional property is present with the probability `optional`."""
    if "enum" in schema:
        return rng.choice(schema["enum"])
    if "anyOf" in schema:
        return generate(rng.choice(schema["anyOf"]), rng, optional)
    kind = schema.get("type", "string")
    match rng.choice(kind) if isinstance(kind, list) else kind:
        case "object":
            required = schema.get("required", ())
            chosen = [name for name in schema["properties"] if name in required or rng.random() < optional]
            return {name: generate(schema["properties"][name], rng, optional) for name in chosen}
        case "array":
            length = max(schema.get("minItems", 0), min(schema.get("maxItems", 2), rng.randint(1, 2)))
            return [generate(schema["items"], rng, optional) for _ in range(length)]
        case "integer" | "number" as kind:
            return _number(schema, rng, is_whole=kind == "integer")
        case "boolean":
            return rng.random() < 0.5
        case "null":
            return None
    return _text(schema, rng)


def _number(schema: Json, rng: random.Random, *, is_whole: bool) -> float:
    step = 1 if is_whole else 0.001
    high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - step)
    low = schema.get("minimum", schema.get("exclusiveMinimum", min(0, high) - step) + step)
    high = min(high, low + 100)
    return rng.randint(math.ceil(low), math.floor(high)) if is_whole else rng.uniform(low, high)


def _text(schema: Json, rng: random.Random) -> str:
    if "pattern" in schema:
        return str(rstr.Xeger(rng, star_plus_limit=8).xeger(schema["pattern"]))
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    length = max(schema.get("minLength", 1), min(schema.get("maxLength", 8), 8))
    return "".join(["a", *rng.choices(_CHARACTERS, k=length), "z"])[-length:].strip().rjust(length, "a")
