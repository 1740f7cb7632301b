"""Reading a JSON Schema one level at a time, with its `$ref`s and `allOf`s folded in."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from toolsift.tools import Json

UNIONS = ("anyOf", "oneOf")
TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")

_SHAPES = {"properties": dict, "required": list, "enum": list, "description": str}
_EMPTY = frozenset({"nullable", "description", "not"})
_FOLDED = frozenset({"$ref", "allOf", *UNIONS, "const", "nullable"})


def follow_pointer(root: Any, pointer: str) -> Any:
    """Return what a URI fragment such as `/paths/~1pets` points at, or raise `LookupError`."""
    if pointer and not pointer.startswith("/"):
        raise LookupError(pointer)
    for step in unquote(pointer).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        if isinstance(root, list) and key.isdecimal():
            root = root[int(key)]
        elif isinstance(root, dict):
            root = root[key]
        else:
            raise LookupError(pointer)
    return root


def fold(schema: object, root: Json) -> Json:
    """Return one flat schema for `schema`, whose local `$ref`s point into `root`. Subschemas are left as they are.

    In the result `type` is a list without "null", `nullable` says whether null is allowed too, a `const` is an
    `enum`, and a union of two or more kinds of value is an `anyOf`.
    """
    flat: Json = {}
    for part in _parts(schema, root):
        for keyword, value in _keywords(part):
            flat[keyword] = _both(keyword, flat[keyword], value) if keyword in flat else value
    if len(flat.get("type", ())) > 1 and "null" in flat["type"]:
        flat["type"], flat["nullable"] = [name for name in flat["type"] if name != "null"], True
    return flat


def _parts(schema: object, root: Json) -> Iterator[Json]:
    """Yield the schema and, once each, every other that a value other than null must also match."""
    waiting, seen = [schema], set()
    while waiting:
        part = waiting.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        if isinstance(members := part.get("allOf"), list):
            waiting += reversed(members)
        if len(branches := _branches(part)[0]) == 1:
            waiting += branches
        if isinstance(reference := part.get("$ref"), str) and reference.startswith("#"):
            try:
                waiting.append(follow_pointer(root, reference[1:]))
            except LookupError:
                continue


def _branches(part: Json) -> tuple[list[Json], bool]:
    """Return the branches of a union other than null, and whether null is one."""
    union = part.get("anyOf") or part.get("oneOf")
    if not isinstance(union, list):
        return [], False
    branches = [branch for branch in union if isinstance(branch, dict)]
    # Generators also write null as a branch that says nothing, or only `nullable`.
    others = [branch for branch in branches if branch.get("type") not in ("null", ["null"]) and branch.keys() - _EMPTY]
    return others, len(others) < len(branches)


def _keywords(part: Json) -> Iterator[tuple[str, Any]]:
    for keyword, value in part.items():
        if keyword == "type":
            yield keyword, [name for name in (value if isinstance(value, list) else [value]) if name in TYPES]
        elif keyword not in _FOLDED and isinstance(value, _SHAPES.get(keyword, object)):
            yield keyword, value
    if "const" in part:
        yield "enum", [part["const"]]
    branches, nullable = _branches(part)
    if nullable or part.get("nullable") is True:
        yield "nullable", True
    if len(branches) > 1:
        choices = [[branch["const"]] if "const" in branch else branch.get("enum") for branch in branches]
        listed = [values for values in choices if isinstance(values, list)]
        if len(listed) == len(branches):
            yield "enum", [value for values in listed for value in values]
        else:
            yield "anyOf", branches


def _both(keyword: str, outer: Any, inner: Any) -> Any:
    """Combine two values of a keyword. Where they cannot be combined, the outer schema's stands."""
    match keyword:
        case "properties":
            return outer | inner | {name: {"allOf": [inner[name], outer[name]]} for name in outer if name in inner}
        case "items":
            return {"allOf": [outer, inner]}
        case "required":
            return [*outer, *inner]
        case "type" | "enum":
            return [value for value in outer if value in inner] or outer
    return outer
