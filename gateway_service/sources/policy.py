"""What surrounds every call, whatever its source: forwarded headers, limits, and the audit line."""

import asyncio
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import structlog
from prometheus_client import Counter

from gateway_service.handlers.base import Call, NotRunError, Runner, ToolError
from gateway_service.sources.shortening import shorten
from gateway_service.sources.slots import Slots
from toolsift.logs import log_crash

FORWARD_PREFIX = "x-toolsift-forward-"

# "refused" surely had no effect. "error", "timeout" and "cancelled" may have had one.
Outcome = Literal["ok", "error", "timeout", "cancelled", "refused", "needs_approval"]

_CALLS = Counter("toolsift_tool_calls", "Calls to registered tools, by how they ended.", ["source", "outcome"])
_log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class CallContext:
    """On whose behalf a call runs. `approved` is the caller's word, never the model's."""

    caller: str = ""
    user: str = ""
    request_id: str = ""
    idempotency_key: str = ""
    forwarded: Mapping[str, str] = field(default_factory=dict, repr=False)
    approved: bool = False


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What the model reads after a call."""

    content: str
    outcome: Outcome = "ok"
    duration_ms: float = 0.0

    @property
    def is_error(self) -> bool:
        return self.outcome != "ok"

    @property
    def started(self) -> bool:
        """Whether the call may have reached its tool."""
        return self.outcome not in ("refused", "needs_approval")


class _TimeLimitError(ToolError):
    pass


def forwarded_headers(headers: Iterable[tuple[str, str | bytes]]) -> dict[str, str]:
    """The end user's headers, from the dedicated ones among a request's HTTP headers or gRPC metadata."""
    return {
        name.lower().removeprefix(FORWARD_PREFIX): value
        for name, value in headers
        if name.lower().startswith(FORWARD_PREFIX) and isinstance(value, str)
    }


def forwarding(run: Runner, names: Collection[str]) -> Runner:
    """Pass on the named headers and no others. Without one of them, the call would run as the service itself."""

    async def forward(call: Call) -> str:
        headers = {name: call.forwarded.get(name, "").strip() for name in names}
        for name, value in headers.items():
            if not (value and value.isascii() and value.isprintable()):
                raise NotRunError(f"This tool runs as the end user, and needs the header {FORWARD_PREFIX}{name}.")
        return await run(replace(call, forwarded=headers))

    return forward


def limited(run: Runner, slots: Slots, timeout_s: float) -> Runner:
    """Wait at most `timeout_s` for one of the source's slots, and as long again for the result."""

    async def limit(call: Call) -> str:
        try:
            async with slots.hold(timeout_s), asyncio.timeout(timeout_s):
                return await run(call)
        except TimeoutError as error:
            raise _TimeLimitError(
                f"The call timed out after {timeout_s:g} s. It may still have taken effect."
            ) from error

    return limit


async def settle(run: Runner, call: Call, max_chars: int) -> ToolResult:
    """Turn whatever a call does into a result of bounded size."""
    started = time.perf_counter()
    outcome: Outcome
    try:
        content, outcome = await run(call), "ok"
    except NotRunError as error:
        content, outcome = str(error), "refused"
    except ToolError as error:
        content, outcome = str(error), "timeout" if isinstance(error, _TimeLimitError) else "error"
    except (Exception, asyncio.CancelledError) as error:
        # A tool's own cancelled future, or a closed gRPC channel, raises what a caller that left would.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        log_crash(error)
        content, outcome = f"The call failed inside the gateway ({type(error).__name__}).", "error"
    if len(content) > max_chars:
        content = await asyncio.to_thread(shorten, content, max_chars)
    # Protobuf refuses a lone surrogate.
    return ToolResult(content.encode(errors="replace").decode(), outcome, (time.perf_counter() - started) * 1000)


def audit(tool: str, source: str, policy: str, context: CallContext, result: ToolResult) -> None:
    """Record who ran what, and how it ended. Arguments and results are left out."""
    _CALLS.labels(source, result.outcome).inc()
    _log.info(
        "tool call",
        audit=True,
        tool=tool,
        source=source,
        policy=policy,
        caller=context.caller,
        user=context.user[:200],
        request_id=context.request_id,
        approved=context.approved,
        outcome=result.outcome,
        duration_ms=round(result.duration_ms, 1),
        result_chars=len(result.content),
    )
