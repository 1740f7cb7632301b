"""The one interface that every source of tools implements."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

from toolsift.errors import ToolsiftError
from toolsift.tools import Json, Tool


@dataclass(frozen=True, slots=True)
class Operation:
    """A tool as its source offers it. The model sees `tool`; arguments are validated against `schema`."""

    tool: Tool
    schema: Json
    read_only: bool = False


@dataclass(frozen=True, slots=True)
class Listing:
    """What a source offers now, and why each skipped operation was skipped."""

    operations: tuple[Operation, ...]
    skipped: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Call:
    """One call to one tool. `forwarded` holds the end user's headers, by lower-case name."""

    name: str
    arguments: Json
    request_id: str = ""
    idempotency_key: str = ""
    forwarded: Mapping[str, str] = field(default_factory=dict)


class ToolError(ToolsiftError):
    """A call failed. The model reads the message, so it must hold no credential."""


class Handler(AbstractAsyncContextManager["Handler"], Protocol):
    """A source of tools, usable between `__aenter__` and `__aexit__`."""

    def listings(self) -> AsyncIterator[Listing]:
        """Yield the source's tools, and again whenever they change."""

    async def call(self, call: Call) -> str:
        """Run a call whose arguments are valid and return its result, or raise `ToolError`."""
