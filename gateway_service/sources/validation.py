"""Checking a call's arguments against its tool's schema."""

import asyncio
import contextlib
import functools
import itertools
import json
import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from fractions import Fraction
from typing import Any

import jsonschema
import orjson
import referencing
import regex
from jsonschema.protocols import Validator

from gateway_service.handlers.base import NotRunError
from toolsift.tools import Json

MAX_ARGUMENT_CHARS = 4 * 2**20
# Long arrays are slow to check, and unions of recursive schemas and some patterns take exponential time.
_CPU_SECONDS_ON_THE_LOOP = 0.005
_CPU_SECONDS = 3
_MAX_PROBLEMS = 5
_MAX_PROBLEM_CHARS = 300

_Keyword = Callable[..., Iterator[jsonschema.ValidationError]]
_deadline: ContextVar[float] = ContextVar("validation_deadline")


class ArgumentValidator:
    """Compiled on first use: most of a large catalogue is never called."""

    def __init__(self, schema: Json) -> None:
        self._schema = schema

    async def parse(self, arguments: str | Json) -> Json:
        """Return valid arguments, or raise `NotRunError` with what the model should correct."""
        parsed = _read_object(arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False))
        validator = self._validator
        try:
            try:
                problems = _problems(validator, parsed, _CPU_SECONDS_ON_THE_LOOP)
            except TimeoutError:
                problems = await asyncio.to_thread(_problems, validator, parsed, _CPU_SECONDS)
        except TimeoutError as error:
            raise NotRunError("Invalid arguments: too large or too deeply nested to check in time.") from error
        except Exception as error:  # A malformed schema fails in any number of ways, and only here.
            raise NotRunError(f"This tool's schema cannot be applied ({type(error).__name__}).") from error
        if problems:
            raise NotRunError(f"Invalid arguments: {'; '.join(problems)}")
        return parsed

    @functools.cached_property
    def _validator(self) -> Validator:
        schema = dict(self._schema)
        # Left in place, `$schema` would bring back the library's own class at each `$ref` to the root.
        named = {"$schema": str(schema.pop("$schema", ""))}
        dialect = jsonschema.validators.validator_for(named, default=jsonschema.Draft202012Validator)
        # With its default registry, jsonschema would fetch a remote `$ref`.
        validator: Validator = _bounded(dialect)(schema, registry=referencing.Registry())
        return validator


def _read_object(text: str) -> Json:
    if len(text) > MAX_ARGUMENT_CHARS:
        raise NotRunError(f"Invalid arguments: longer than the limit of {MAX_ARGUMENT_CHARS:,} characters.")
    text = text.strip() or "{}"
    try:
        arguments = orjson.loads(text)
        # orjson reads an integer past 64 bits as a float, and refuses to write one.
        orjson.dumps(json.loads(text))
    except json.JSONDecodeError as error:
        raise NotRunError(f"Invalid arguments: not JSON: {error.msg}") from error
    except (orjson.JSONEncodeError, RecursionError) as error:
        raise NotRunError("Invalid arguments: nested too deeply, or an integer is past 64 bits.") from error
    if not isinstance(arguments, dict | None):
        raise NotRunError("Invalid arguments: they must be one JSON object.")
    return arguments or {}


def _problems(validator: Validator, arguments: Json, cpu_seconds: float) -> list[str]:
    _deadline.set(time.thread_time() + cpu_seconds)
    return [_problem(error) for error in itertools.islice(validator.iter_errors(arguments), _MAX_PROBLEMS)]


def _problem(error: jsonschema.ValidationError) -> str:
    error = jsonschema.exceptions.best_match([error])
    message, half = error.message, _MAX_PROBLEM_CHARS // 2
    if len(message) > _MAX_PROBLEM_CHARS:
        message = f"{message[:half]}…{message[-half:]}"
    return ": ".join(filter(None, [".".join(map(str, error.absolute_path)), message]))


@functools.cache
def _bounded(dialect: Any) -> Any:
    keywords = {**dialect.VALIDATORS, "uniqueItems": _unique_items, "pattern": _pattern, "multipleOf": _multiple_of}
    return jsonschema.validators.extend(dialect, {name: _guarded(check) for name, check in keywords.items()})  # type: ignore[no-untyped-call]


def _guarded(keyword: _Keyword) -> _Keyword:
    def check(*arguments: Any) -> Iterator[jsonschema.ValidationError]:
        if time.thread_time() > _deadline.get():
            raise TimeoutError
        # Schemas hold JavaScript's patterns. One that Python cannot compile is left for the tool to enforce.
        with contextlib.suppress(re.error, regex.error):
            yield from keyword(*arguments) or ()

    return check


def _unique_items(_: Validator, unique: bool, items: Any, _schema: Json) -> Iterator[jsonschema.ValidationError]:
    """The library's own check compares every pair of objects."""
    if unique and isinstance(items, list):
        distinct = {orjson.dumps(item, option=orjson.OPT_SORT_KEYS) for item in items}
        if len(distinct) < len(items):
            yield jsonschema.ValidationError("holds the same item twice")


def _pattern(_: Validator, pattern: str, text: Any, _schema: Json) -> Iterator[jsonschema.ValidationError]:
    """The library's own check uses `re`, which cannot be stopped and holds up every other thread."""
    seconds_left = max(_deadline.get() - time.thread_time(), 0)
    if isinstance(text, str) and not regex.search(pattern, text, timeout=seconds_left, concurrent=True):
        yield jsonschema.ValidationError(f"{text!r} does not match {pattern!r}")


def _multiple_of(_: Validator, step: float, number: Any, _schema: Json) -> Iterator[jsonschema.ValidationError]:
    """The library's own check divides floats, by which 19.99 is no multiple of 0.01."""
    if type(number) in (int, float) and Fraction(str(number)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{number} is not a multiple of {step}")
