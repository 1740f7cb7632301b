"""From what sources list to what the gateway offers: filters, overrides, write policy and names."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal

from gateway_service.catalog import Catalog, RegisteredTool, Skipped
from gateway_service.compaction import compact_tool
from gateway_service.descriptions import Descriptions
from gateway_service.handlers.base import Listing, Operation
from gateway_service.handlers.settings import SourceSettings, ToolOverride
from gateway_service.names import valid_name
from gateway_service.policy import forwarding, limited
from gateway_service.validation import ArgumentValidator
from toolsift.tools import Tool

RESERVED_NAMES = ("find_tools", "call_tool")
_NO_OVERRIDE = ToolOverride()


@dataclass(frozen=True, slots=True)
class Offer:
    """One source's tools, under the names that they want."""

    tools: list[RegisteredTool] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def make_offer(
    listing: Listing, settings: SourceSettings, descriptions: Descriptions, slots: asyncio.Semaphore
) -> Offer:
    offer = Offer(skipped=[Skipped(settings.name, name, reason) for name, reason in listing.skipped.items()])
    for operation in listing.operations:
        override = settings.tools.get(operation.tool.name, _NO_OVERRIDE)
        policy = _policy(operation, settings, override)
        if not _matches(operation, settings.include) or _matches(operation, settings.exclude):
            offer.skipped.append(Skipped(settings.name, operation.tool.name, "left out by include or exclude"))
        elif policy == "hide":
            offer.skipped.append(Skipped(settings.name, operation.tool.name, "hidden by writes: hide"))
        else:
            runner = limited(operation.run, slots, override.timeout_s or settings.timeout_s)
            registered = RegisteredTool(
                _as_shown(descriptions.apply(operation.tool), settings, override),
                settings.name,
                policy,
                override.pin or _matches(operation, settings.pin),
                ArgumentValidator(operation.schema),
                forwarding(runner, settings.forward_headers),
                settings.max_result_chars,
            )
            offer.tools.append(registered)
    return offer


def wanted_name(name: str, settings: SourceSettings) -> str:
    """The name that a source's tool gets unless another tool wants it too."""
    return settings.tools.get(name, _NO_OVERRIDE).name or valid_name(settings.prefix + name)


def unmatched(settings: SourceSettings, operations: list[Operation]) -> list[str]:
    """The overrides and patterns that name no tool: a misspelt one would leave a write exposed without a word."""
    names = {operation.tool.name for operation in operations}
    patterns = (*settings.include, *settings.exclude, *settings.pin)
    return [
        *(name for name in settings.tools if name not in names),
        *(pattern for pattern in patterns if not any(_matches(operation, [pattern]) for operation in operations)),
    ]


def merge(offers: Mapping[str, Offer]) -> Catalog:
    """Join offers, given by label. A name that several want goes to none, so that it never changes its meaning."""
    wanted = Counter([*RESERVED_NAMES, *(entry.tool.name for offer in offers.values() for entry in offer.tools)])
    taken = set(wanted)
    tools, skipped = [], []
    for label, offer in offers.items():
        skipped += offer.skipped
        for entry in offer.tools:
            if wanted[entry.tool.name] == 1:
                tools.append(entry)
            elif (name := valid_name(f"{label}_{entry.tool.name}")) in taken:
                skipped.append(Skipped(entry.source, entry.tool.name, "another tool has its name; rename one"))
            else:
                taken.add(name)
                tools.append(replace(entry, tool=replace(entry.tool, name=name)))
    return Catalog(tools, skipped)


def _matches(operation: Operation, patterns: Iterable[str]) -> bool:
    return any(
        fnmatchcase(text.lower(), pattern.lower())
        for pattern in patterns
        for text in (operation.tool.name, *operation.labels)
    )


def _policy(
    operation: Operation, settings: SourceSettings, override: ToolOverride
) -> Literal["read", "run", "ask", "hide"]:
    read_only = operation.read_only and settings.trust_read_only if override.read_only is None else override.read_only
    # A tool's own `ask` or `hide` holds even for a read.
    if read_only and override.writes in (None, "run"):
        return "read"
    return override.writes or settings.writes


def _as_shown(tool: Tool, settings: SourceSettings, override: ToolOverride) -> Tool:
    description = override.description or tool.description
    examples = (*override.examples, *tool.examples)
    return compact_tool(Tool(wanted_name(tool.name, settings), description, tool.parameters, examples))
