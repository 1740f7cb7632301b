"""The keywords of a schema that hold no other schema, read as leniently as real documents need."""

import re

from gateway_service.compacting.schemas import TYPES
from gateway_service.handlers.openapi.document import flag, listed
from gateway_service.handlers.openapi.styles import to_json
from gateway_service.handlers.openapi.wording import describe_argument
from toolsift.tools import Json

_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_INTEGER_RANGES = {"int32": 2**31, "int64": 2**63}


def own_keywords(schema: Json) -> Json:
    """Return them as JSON Schema 2020-12 has them, less any that a validator would fail on."""
    return _values(schema) | _bounds(schema) | _notes(schema)


def _values(schema: Json) -> Json:
    """Return `type`, `enum`, `const`, `format` and `pattern`, less whatever no value could satisfy."""
    stated = schema.get("type")
    types = [name for name in (stated if isinstance(stated, list) else [stated]) if name in TYPES]
    if stated == "file" or ("contentMediaType" in schema and "contentEncoding" not in schema):
        return {"type": ["string", "null"] if "null" in types else ["string"], "format": "binary"}
    result: Json = {"type": types} if types else {}
    if values := listed(schema.get("enum")):
        texts = [value for value in values if isinstance(value, str)]
        if types == ["string"]:
            # YAML reads an unquoted 1.0 or true as another type.
            result["enum"] = [value if isinstance(value, str | None) else to_json(value) for value in values]
        elif len(texts) < len(values) or not types or "string" in types:
            result["enum"] = values
    if "const" in schema:
        result["const"] = schema["const"]
    if isinstance(schema.get("format"), str):
        result["format"] = schema["format"]
    # One that is written as a JavaScript literal, `/^a$/i`, matches nothing.
    if compiles(schema.get("pattern")) and not schema["pattern"].startswith("/^"):
        result["pattern"] = schema["pattern"]
    return result


def _bounds(schema: Json) -> Json:
    result: Json = {}
    if schema.get("type") == "integer" and (half := _INTEGER_RANGES.get(str(schema.get("format")))):
        result = {"minimum": -half, "maximum": half - 1}
    for keyword in schema.keys() & {*_NUMBERS, *_COUNTS}:
        if (number := _number(schema[keyword])) is not None and (number > 0 or keyword != "multipleOf"):
            result[keyword] = number
    # Before 3.1 these two are flags on the bound.
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if schema.get(exclusive) is True and bound in result:
            result[exclusive] = result.pop(bound)
    return result | ({"uniqueItems": True} if schema.get("uniqueItems") is True else {})


def _notes(schema: Json) -> Json:
    result: Json = {
        keyword: True for keyword in ("readOnly", "deprecated") if keyword in schema and flag(schema[keyword])
    }
    if isinstance(description := schema.get("description"), str) and (brief := describe_argument(description)):
        result["description"] = brief
    return result | ({"default": schema["default"]} if "default" in schema else {})


def _number(value: object) -> float | None:
    """Read a number, which real documents also write as text."""
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,18}(\.\d+)?", value):
        return float(value) if "." in value else int(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def compiles(pattern: object) -> bool:
    """Documents use ECMAScript's patterns. The service checks those that Python cannot."""
    try:
        return isinstance(pattern, str) and bool(re.compile(pattern))
    except (re.error, OverflowError, RecursionError):
        return False
