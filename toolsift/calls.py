"""A call as a tool receives it, and the way a tool reports failure."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from toolsift.errors import ToolsiftError
from toolsift.tools import Json


@dataclass(frozen=True, slots=True)
class Call:
    """One call to one tool. `forwarded` holds the end user's headers that the source lists, by lower-case name."""

    arguments: Json
    request_id: str = ""
    idempotency_key: str = ""
    forwarded: Mapping[str, str] = field(default_factory=dict, repr=False)


class ToolError(ToolsiftError):
    """A call failed. The model reads the message, so it must hold no credential."""
