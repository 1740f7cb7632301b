"""The options that every source has. Each kind of source adds its own in a subclass."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt, StringConstraints

from gateway_service.handlers.base import Handler
from gateway_service.settings import ConfigPath, Seconds, Settings, Several

WritePolicy = Literal["ask", "run", "hide"]
_Writes = Annotated[WritePolicy, BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]+$", to_lower=True)]


class ToolOverride(Settings):
    """What the configuration says of one tool, over what its source says."""

    name: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str | None = None
    examples: Several[str] = ()
    read_only: bool | None = None
    writes: _Writes | None = None
    pin: bool = False
    timeout_s: Seconds | None = None


class SourceSettings(Settings):
    name: str = Field(pattern=r"^[\w][\w .-]{0,63}$")
    writes: _Writes = "ask"
    trust_read_only: bool = True
    include: Several[str] = ("*",)
    exclude: Several[str] = ()
    pin: Several[str] = ()
    prefix: str = Field("", pattern=r"^[A-Za-z0-9_-]{0,32}$")
    tools: dict[str, ToolOverride] = Field(default_factory=dict)
    descriptions: ConfigPath | None = None
    forward_headers: Several[HeaderName] = ()
    timeout_s: Seconds = 30
    max_concurrent_calls: PositiveInt = 64
    max_response_bytes: PositiveInt = 8 * 2**20
    max_result_chars: int = Field(20_000, ge=200)

    @abstractmethod
    def handler(self, *, listing_only: bool) -> Handler:
        """Make the source's handler, without any I/O. With `listing_only`, none of its tools will be called."""

    def parts(self) -> Sequence["SourceSettings"]:
        """The settings of each server that this source stands for. They share its name."""
        return [self]

    @property
    def label(self) -> str:
        """What tells this part from the others, in logs and in a name that two tools want."""
        return self.name
