"""The form of a tool that the model sees: plain JSON Schema that every provider takes, within a token budget.

Nothing here decides what is valid. Arguments are checked against the source's own schema.
"""

import heapq
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gateway_service.compacting.keywords import limits_of, types_of
from gateway_service.compacting.prose import clip
from gateway_service.compacting.schemas import fold
from toolsift.tokens import estimate_tokens
from toolsift.tools import Json, Tool

TOOL_TOKEN_BUDGET = 1000

# Some providers refuse a description over 1,024 characters.
_DESCRIPTION_TOKENS = 256
_SHORT_DESCRIPTION_TOKENS = 20
_LONG_DESCRIPTION_TOKENS = 150
_SHORT_ENUM_TOKENS = 30
_WIDE_OBJECT = 8
_MAX_DEPTH = 10
_MAX_MISSES = 8
_OPEN = {"additionalProperties": True}

# A step adds one thing to the outline, and the lowest rank goes first. A required argument has rank 0. Whatever is
# within a schema has that schema's rank, plus a trifle, plus its delay.
_TRIFLE = 0.01
_ARGUMENT_TEXT_DELAY = 0.5
_LONG_ENUM_DELAY = 0.6
_OPTIONAL_DELAY = 1
_BRANCH_DELAY = 0.1
_NESTED_TEXT_DELAY = 2.5
# An object that is shown gets its required properties at once, unless optional arguments are still waiting.
_LATEST_REQUIRED = _OPTIONAL_DELAY + _TRIFLE

_Step = tuple[float, Callable[[], None]]


def compact_tool(tool: Tool, budget: int = TOOL_TOKEN_BUDGET) -> Tool:
    """Inline and normalise a tool's schema, keeping what matters most. Only required arguments may pass the budget."""
    bare = replace(
        tool,
        description=clip(tool.description, min(_DESCRIPTION_TOKENS, budget // 3)),
        parameters={"type": "object", "properties": {}, "required": []} | _OPEN,
    )
    outline = _Outline(tool.parameters, budget - estimate_tokens(bare.to_openai()))
    return replace(bare, parameters=outline.grow())


@dataclass(frozen=True, slots=True)
class _Place:
    """Where a schema stands: how soon it is shown, and the schemas around it."""

    rank: float = 0
    around: tuple[object, ...] = ()

    def within(self, schema: object) -> "_Place":
        return _Place(self.rank + _TRIFLE, (*self.around, schema))

    def delayed(self, delay: float) -> "_Place":
        """Nothing optional within an argument comes before an optional argument."""
        return _Place(max(self.rank, _OPTIONAL_DELAY if self.around else 0) + delay, self.around)

    def ends_at(self, schema: object) -> bool:
        return len(self.around) >= _MAX_DEPTH or any(schema is outer for outer in self.around)


@dataclass(slots=True)
class _Object:
    """An object in the outline. It accepts other properties for as long as some of its own are not shown."""

    shown: Json
    missing: int
    stays_open: bool


class _Outline:
    """Grows a schema from its root until the tokens run out, so the work is bounded however large the source is.

    Required arguments come first, with what they require in turn; then optional arguments, their descriptions, and
    each further level of optional properties.
    """

    def __init__(self, root: Json, tokens: int) -> None:
        self._root = root
        self._tokens = tokens
        self._misses = 0
        self._queue: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._unions: list[Json] = []

    def grow(self) -> Json:
        shown: Json = {"type": "object"}
        flat = fold(self._root, self._root)
        # A tool that names no argument takes none, unlike an object within one.
        closed = {} if "patternProperties" in flat else {"additionalProperties": False}
        self._enqueue(self._object(shown, closed | flat, _Place()))
        while self._queue and self._misses < _MAX_MISSES:
            heapq.heappop(self._queue)[2]()
        for union in reversed(self._unions):
            _settle_union(union)
        return shown

    def _enqueue(self, steps: list[_Step]) -> None:
        for rank, step in steps:
            heapq.heappush(self._queue, (rank, next(self._order), step))

    def _afford(self, tokens: int, *, always: bool = False) -> bool:
        if tokens > self._tokens and not always:
            self._misses += 1
            return False
        self._tokens -= tokens
        return True

    def _sketch(self, schema: object, flat: Json, place: _Place) -> tuple[Json, list[_Step]]:
        """Return the least that can be shown of a schema, and the steps that would add the rest."""
        types = types_of(flat)
        shown: Json = {"type": types[0] if len(types) == 1 else types} if types else {}
        steps: list[_Step] = []
        if place.ends_at(schema):
            flat = {"enum": flat.get("enum", []), "items": {"type": types_of(fold(flat.get("items"), self._root))}}
        if "anyOf" in flat and "properties" not in flat:
            shown = {}
            self._unions.append(shown)
            steps += self._union(shown, flat, place.within(schema))
        else:
            shown |= limits_of(flat)
            if "object" in types:
                steps += self._object(shown, flat, place.within(schema))
            if "array" in types:
                items = flat.get("items")
                shown["items"], more = self._sketch(items, fold(items, self._root), place.within(schema))
                steps += more
        return shown, steps + list(self._details(shown, flat, place))

    def _details(self, shown: Json, flat: Json, place: _Place) -> Iterator[_Step]:
        if values := flat.get("enum"):
            values = [*values, None] if flat.get("nullable") and None not in values else values
            if estimate_tokens(values) <= _SHORT_ENUM_TOKENS:
                shown["enum"] = values
            else:
                yield place.rank + _LONG_ENUM_DELAY, partial(self._set, shown, "enum", values)
        if text := flat.get("description", "").strip():
            rank = place.rank + (_NESTED_TEXT_DELAY if place.around else _ARGUMENT_TEXT_DELAY)
            yield rank, partial(self._describe, shown, text, _SHORT_DESCRIPTION_TOKENS)
            if estimate_tokens(text) > _SHORT_DESCRIPTION_TOKENS:
                yield rank + _OPTIONAL_DELAY, partial(self._describe, shown, text, _LONG_DESCRIPTION_TOKENS)

    def _union(self, shown: Json, flat: Json, place: _Place) -> list[_Step]:
        common = {keyword: flat[keyword] for keyword in ("type", "items") if keyword in flat}
        first, *others = [{"allOf": [branch, common]} if common else branch for branch in flat["anyOf"]]
        sketch, steps = self._sketch(first, fold(first, self._root), place)
        shown["anyOf"] = [sketch, {"type": "null"}] if flat.get("nullable") else [sketch]
        later = place.delayed(_BRANCH_DELAY)
        return steps + [(later.rank, partial(self._add_branch, shown["anyOf"], branch, later)) for branch in others]

    def _object(self, shown: Json, flat: Json, place: _Place) -> list[_Step]:
        properties, required = self._members(flat)
        extra = flat.get("additionalProperties")
        # Without `additionalProperties`, llama.cpp lets the model write only the properties that it is shown.
        shown |= {"properties": {}} | _OPEN
        stays_open = not properties if extra is None else extra is not False
        if not (properties or stays_open):
            del shown["additionalProperties"]
        parent = _Object(shown, len(properties), stays_open)
        steps: list[_Step] = []
        # A narrow object is cheap to show, and is often a wrapper round what matters.
        optional = place.delayed(_OPTIONAL_DELAY * (min(len(properties) / _WIDE_OBJECT, 1) if place.around else 1))
        for name, schema in properties.items():
            at = place if name in required else optional
            rank = min(at.rank, _LATEST_REQUIRED) if name in required else at.rank
            steps.append((rank, partial(self._add_property, parent, name, schema, name in required, at)))
        if isinstance(extra, dict) and extra:
            at = place.delayed(_OPTIONAL_DELAY)
            steps.append((at.rank, partial(self._add_values, shown, extra, at)))
        return steps

    def _members(self, flat: Json) -> tuple[Json, set[str]]:
        """Return an object's properties, with those of its union's branches, and the names required in any case."""
        branches = [fold(branch, self._root) for branch in flat.get("anyOf", ())]
        offered: dict[str, list[object]] = {}
        for branch in branches:
            for name, schema in branch.get("properties", {}).items():
                offered.setdefault(name, []).append(schema)
        in_each = [_required(branch) for branch in branches] or [[]]
        required = _required(flat) + [name for name in in_each[0] if all(name in names for names in in_each)]
        properties = flat.get("properties", {})
        properties = properties | {
            name: {"anyOf": schemas} for name, schemas in offered.items() if name not in properties
        }
        return properties | {name: {} for name in required if name not in properties}, set(required)

    def _add_property(self, parent: _Object, name: str, schema: object, required: bool, place: _Place) -> None:
        flat = fold(schema, self._root)
        if required or not (flat.get("readOnly") is True or schema is False):
            sketch, steps = self._sketch(schema, flat, place)
            tokens = estimate_tokens({name: sketch})
            if required:
                tokens += estimate_tokens([name] if "required" in parent.shown else {"required": [name]})
            if not self._afford(tokens, always=place.rank == 0):
                return
            parent.shown["properties"][name] = sketch
            if required:
                parent.shown.setdefault("required", []).append(name)
            self._enqueue(steps)
        parent.missing -= 1
        if not (parent.missing or parent.stays_open):
            del parent.shown["additionalProperties"]
            self._tokens += estimate_tokens(_OPEN) - 1

    def _add_branch(self, branches: list[Json], schema: Json, place: _Place) -> None:
        sketch, steps = self._sketch(schema, fold(schema, self._root), place)
        if self._afford(estimate_tokens([sketch])):
            branches.append(sketch)
            self._enqueue(steps)

    def _add_values(self, shown: Json, schema: Json, place: _Place) -> None:
        sketch, steps = self._sketch(schema, fold(schema, self._root), place)
        if sketch and self._afford(estimate_tokens(sketch)):
            shown["additionalProperties"] = sketch
            self._enqueue(steps)

    def _describe(self, shown: Json, text: str, tokens: int) -> None:
        self._set(shown, "description", clip(text, tokens))

    def _set(self, shown: Json, keyword: str, value: Any) -> None:
        replaced = estimate_tokens({keyword: shown[keyword]}) if keyword in shown else 0
        if self._afford(estimate_tokens({keyword: value}) - replaced):
            shown[keyword] = value


def _settle_union(shown: Json) -> None:
    """Lift the branches of inner unions, drop repeats, and let a lone branch stand for its union."""
    branches: list[Json] = []
    for branch in shown.pop("anyOf"):
        branches += [inner for inner in branch.get("anyOf", [branch]) if inner not in branches]
    if len(branches) == 1:
        shown |= {keyword: value for keyword, value in branches[0].items() if keyword not in shown}
    else:
        shown["anyOf"] = branches


def _required(flat: Json) -> list[str]:
    return [name for name in flat.get("required", ()) if isinstance(name, str)]
