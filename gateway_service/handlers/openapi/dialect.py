"""Translating the schemas of every OpenAPI version into JSON Schema 2020-12, as they apply to a request."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from gateway_service.handlers.openapi.document import Document, flag, listed
from gateway_service.handlers.openapi.wording import describe_argument
from gateway_service.schemas import TYPES, UNIONS, fold
from toolsift.errors import InvalidInputError
from toolsift.tools import Json

_DEFINITIONS = "#/$defs/"
_ONE_SCHEMA = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_SCHEMA_LIST = ("allOf", *UNIONS, "prefixItems")
_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_IN_PLACE = ("$ref", "allOf", *UNIONS)
_INTEGER_RANGES = {"int32": 2**31, "int64": 2**63}


class Definitions:
    """Translates schemas. Each `$ref`'s target is translated once, however many operations use it."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._keys: dict[str, str] = {}
        self._schemas: dict[str, Json] = {}
        self._uses: dict[str, set[str]] = {}
        self._faults: dict[str, str] = {}
        self._untranslated: list[str] = []
        self._with_required: list[Json] = []
        self._root = {"$defs": self._schemas}

    def translate(self, schema: object) -> tuple[Json, set[str]]:
        """Return a schema whose `$ref`s point into `$defs`, and the keys there that it names."""
        uses: set[str] = set()
        translated = self._translate(schema, uses)
        added = []
        while self._untranslated:
            added.append(self._define(self._untranslated.pop()))
        for in_unions in (False, True):
            for key in added:
                self._break_cycles(key, in_unions)
        while self._with_required:
            self._excuse_read_only(self._with_required.pop())
        return translated, uses

    def fold(self, schema: Json) -> Json:
        return fold(schema, self._root)

    def reachable(self, keys: set[str]) -> Json:
        """Return the `$defs` that these keys need, or raise `InvalidInputError` if one could not be read."""
        found, waiting = set(keys), list(keys)
        while waiting:
            new = self._uses[waiting.pop()] - found
            found |= new
            waiting += new
        if broken := found & self._faults.keys():
            raise InvalidInputError(self._faults[min(broken)])
        return {key: self._schemas[key] for key in found}

    def _define(self, reference: str) -> str:
        key = self._keys[reference]
        self._schemas[key], self._uses[key] = {}, set()
        try:
            self._schemas[key] = self._translate(self._document.lookup(reference), self._uses[key])
        except InvalidInputError as error:
            self._faults[key] = str(error)
        return key

    def _refer(self, reference: str, uses: set[str]) -> str:
        if reference not in self._keys:
            self._keys[reference] = str(len(self._keys))
            self._untranslated.append(reference)
        uses.add(self._keys[reference])
        return _DEFINITIONS + self._keys[reference]

    def _translate(self, schema: object, uses: set[str]) -> Json:
        if not isinstance(schema, dict):
            return {"not": {}} if schema is False else {}
        result = _values(schema) | _bounds(schema) | _notes(schema)
        result |= self._subschemas(schema, lambda child: self._translate(child, uses))
        if isinstance(schema.get("$ref"), str):
            result["$ref"] = self._refer(schema["$ref"], uses)
        if required := [name for name in listed(schema.get("required")) if isinstance(name, str)]:
            result["required"] = required
        if required or "allOf" in result:
            self._with_required.append(result)
        return _or_null(result) if flag(schema.get("nullable") or schema.get("x-nullable")) else result

    def _subschemas(self, schema: Json, translate: Callable[[object], Json]) -> Json:
        result: Json = {
            keyword: value if isinstance(value, bool) else translate(value)
            for keyword in _ONE_SCHEMA
            if isinstance(value := schema.get(keyword), dict | bool)
        }
        for keyword in _SCHEMA_LIST:
            if members := listed(schema.get(keyword)):
                result[keyword] = [translate(member) for member in members]
        for keyword, is_name in (("properties", bool), ("patternProperties", _compiles)):
            if isinstance(children := schema.get(keyword), dict):
                result[keyword] = {name: translate(child) for name, child in children.items() if is_name(name)}
        if "discriminator" in schema and "oneOf" in result:
            # The discriminator tells the branches apart, so a value may well match several.
            result["anyOf"] = _tagged(result.pop("oneOf"), schema["oneOf"], schema["discriminator"])
        return result

    def _break_cycles(self, key: str, in_unions: bool) -> None:
        """Stop a schema from containing itself with no property between, which no validator would finish checking.

        The usual case is a subtype whose `allOf` names a parent that lists it in `oneOf`: it gets the parent's own
        keywords, without the union.
        """
        for node in list(_references_in_place(self._schemas[key], in_unions)):
            target = node["$ref"].removeprefix(_DEFINITIONS)
            if self._leads_to(target, key):
                del node["$ref"]
                own = {keyword: value for keyword, value in self._schemas[target].items() if keyword not in _IN_PLACE}
                node["allOf"] = [*node.get("allOf", ()), own]

    def _leads_to(self, start: str, goal: str) -> bool:
        seen, waiting = set(), [start]
        while waiting and goal not in seen:
            if (key := waiting.pop()) not in seen:
                seen.add(key)
                waiting += (
                    node["$ref"].removeprefix(_DEFINITIONS) for node in _references_in_place(self._schemas[key])
                )
        return goal in seen

    def _excuse_read_only(self, schema: Json) -> None:
        """A property that is `readOnly` and `required` is required only in responses."""
        properties = self.fold(schema).get("properties", {})
        for part in (schema, *schema.get("allOf", ())):
            if "required" in part:
                part["required"] = [
                    name for name in part["required"] if not self.fold(properties.get(name, {})).get("readOnly")
                ]


def _references_in_place(schema: Json, in_unions: bool = True) -> Iterator[Json]:
    if "$ref" in schema:
        yield schema
    for keyword in ("allOf", *UNIONS) if in_unions else ("allOf",):
        for member in schema.get(keyword, ()):
            yield from _references_in_place(member, in_unions)


def _tagged(branches: list[Json], originals: list[Any], discriminator: object) -> list[Json]:
    """Give each branch the discriminator's values that are mapped to it."""
    match discriminator:
        case {"propertyName": str(name), "mapping": dict(mapping)}:
            for branch, original in zip(branches, originals, strict=True):
                target = _last_step(original.get("$ref")) if isinstance(original, dict) else ""
                if tags := [tag for tag, reference in mapping.items() if _last_step(reference) == target]:
                    branch["properties"] = branch.get("properties", {}) | {name: {"enum": tags}}
                    branch["required"] = [*branch.get("required", ()), name]
    return branches


def _last_step(reference: object) -> str:
    return str(reference).rpartition("/")[2]


def _values(schema: Json) -> Json:
    """Return `type`, `enum`, `const`, `format` and `pattern`, less whatever no value could satisfy."""
    stated = schema.get("type")
    if stated == "file" or ("contentMediaType" in schema and "contentEncoding" not in schema):
        return {"type": "string", "format": "binary"}
    types = [name for name in (stated if isinstance(stated, list) else [stated]) if name in TYPES]
    result: Json = {"type": types} if types else {}
    if values := listed(schema.get("enum")):
        texts = [value for value in values if isinstance(value, str)]
        if types == ["string"]:
            # YAML reads an unquoted 1 or true as another type.
            result["enum"] = [
                value if isinstance(value, str | None) else orjson.dumps(value).decode() for value in values
            ]
        elif len(texts) < len(values) or not types or "string" in types:
            result["enum"] = values
    if "const" in schema:
        result["const"] = schema["const"]
    if isinstance(schema.get("format"), str):
        result["format"] = schema["format"]
    if _compiles(schema.get("pattern")):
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


def _or_null(schema: Json) -> Json:
    if schema.keys() & {*_IN_PLACE, "const"}:
        return {"anyOf": [schema, {"type": "null"}]}
    for keyword, null in (("type", "null"), ("enum", None)):
        if keyword in schema and null not in schema[keyword]:
            schema[keyword] = [*schema[keyword], null]
    return schema


def _number(value: object) -> float | None:
    """Read a number, which real documents also write as text."""
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,18}(\.\d+)?", value):
        return float(value) if "." in value else int(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _compiles(pattern: object) -> bool:
    """Documents use ECMAScript's patterns. The service checks those that Python cannot."""
    try:
        return isinstance(pattern, str) and bool(re.compile(pattern))
    except (re.error, OverflowError, RecursionError):
        return False
