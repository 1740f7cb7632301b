"""Lists and calls an MCP server's tools, through its restarts."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Any, TypeVar

import httpx2
import orjson
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from gateway_service.handlers.base import Call, Handler, Listing, NotRunError, Operation, SourceDownError, ToolError
from gateway_service.handlers.mcp.session import Session
from gateway_service.handlers.mcp.settings import McpServer, McpSettings
from gateway_service.handlers.redaction import redact, redacting, secrets_in, secrets_of_server
from gateway_service.handlers.settings import revealed
from toolsift.tools import Tool

MAX_PAGES = 1_000
_LIST_SECONDS = 30
# Changes come in bursts, and a server that exits at once must not be started in a tight loop.
_SETTLE_SECONDS = 0.2
_IDEMPOTENCY_KEY = "toolsift/idempotency-key"

_T = TypeVar("_T")


class McpHandler(Handler):
    def __init__(self, server: McpServer, settings: McpSettings) -> None:
        self._server, self._settings = server, settings
        self._headers = revealed(server.headers)
        address = [server.url] if server.url else server.args
        self._secrets = [*secrets_in(self._headers), *secrets_of_server(address, revealed(server.env))]
        self._shared: Session | None = None
        self._sessions: dict[asyncio.Task[None], Session] = {}
        self._stale = asyncio.Event()
        self._running = 0

    async def listings(self) -> AsyncGenerator[Listing, None]:
        last = None
        while True:
            self._stale.clear()
            if (tools := await self._list()) != last:
                yield Listing(tuple(map(self._operation, tools)))
            last = tools
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._settings.refresh_s):
                    await self._stale.wait()
            await asyncio.sleep(_SETTLE_SECONDS)

    async def aclose(self) -> None:
        for session in self._sessions.values():
            session.close()
        if self._sessions:
            await asyncio.wait(self._sessions)

    def _operation(self, tool: types.Tool) -> Operation:
        run = redacting(functools.partial(self._call, tool.name), self._secrets)
        read_only = bool(tool.annotations and tool.annotations.read_only_hint)
        shown = Tool(tool.name, tool.description or tool.title or "", tool.input_schema)
        return Operation(shown, tool.input_schema, run, read_only, (f"server:{self._settings.server_name}",))

    async def _list(self) -> list[types.Tool]:
        try:
            return await self._request(_all_tools)
        except (MCPError, TimeoutError, ValidationError, SourceDownError) as error:
            # A server that is busy with a long call may be slow to list.
            if self._shared and not self._running:
                self._shared.close()
            reason = str(error) if isinstance(error, MCPError | SourceDownError) else "it sent no valid list of tools"
            raise SourceDownError(redact(reason, self._secrets)) from error

    async def _call(self, name: str, call: Call) -> str:
        meta: Any = {_IDEMPOTENCY_KEY: call.idempotency_key} if call.idempotency_key else None
        self._running += 1
        try:
            result = await self._request(
                lambda client: client.call_tool(name, call.arguments, meta=meta), call.forwarded
            )
        except SourceDownError as error:
            raise NotRunError("The MCP server cannot be reached, so the call did not run.") from error
        except ConnectionClosedError as error:
            raise ToolError(f"The call may or may not have taken effect: {error}") from error
        except MCPError as error:
            raise ToolError(f"MCP error {error.code}: {error}") from error
        finally:
            self._running -= 1
        if result.is_error:
            raise ToolError(_text(result) or "The tool reported an error.")
        return _text(result)

    async def _request(self, send: Callable[[Client], Awaitable[_T]], forwarded: Mapping[str, str] | None = None) -> _T:
        """A request is sent again only when the server has refused it unread, for a session that it has lost."""
        for _ in range(2):
            session = self._session(forwarded)
            try:
                return await send(await session.client())
            except SessionNotFoundError:
                session.close()
            except ConnectionClosedError as error:
                if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                    raise SourceDownError("the server accepts no connection") from error
                raise
            finally:
                if session is not self._shared:
                    session.close()
        raise SourceDownError("the server refuses its own session")

    def _session(self, forwarded: Mapping[str, str] | None) -> Session:
        """An end user's call gets a session to itself, because a session can hold state."""
        if not forwarded and self._shared and not self._shared.ended:
            return self._shared
        headers, on_change = {**self._headers, **(forwarded or {})}, None if forwarded else self._stale.set
        session = Session(self._server, headers, self._settings.max_response_bytes, on_change)
        self._sessions[session.task] = session
        session.task.add_done_callback(self._sessions.pop)
        if not forwarded:
            self._shared = session
        return session


async def _all_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, types.Tool] = {}
    cursor = None
    async with asyncio.timeout(_LIST_SECONDS):
        for _ in range(MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools.update((tool.name, tool) for tool in page.tools)
            if not (cursor := page.next_cursor):
                return list(tools.values())
    raise SourceDownError(f"its list of tools goes on past {MAX_PAGES:,} pages")


def _text(result: types.CallToolResult) -> str:
    """The specification asks a tool with structured content to repeat it as text, so text is preferred."""
    if not result.content and result.structured_content is not None:
        return orjson.dumps(result.structured_content).decode()
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"[resource {block.name}: {block.uri}]"
        case types.EmbeddedResource():
            return f"[binary resource {block.resource.uri}, not shown]"
        case _:
            return f"[{block.mime_type} data, {len(block.data) * 3 // 4:,} bytes, not shown]"
