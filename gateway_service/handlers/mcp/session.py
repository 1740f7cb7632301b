"""One connection to an MCP server, on the official SDK."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from importlib.metadata import version
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost

from gateway_service.handlers.base import SourceDownError
from gateway_service.handlers.mcp.settings import McpServer
from gateway_service.handlers.settings import revealed

# `npx` and `uvx` download the server on its first start.
_START_SECONDS = 60
_HTTP_TIMEOUT = httpx2.Timeout(10, read=None)
_STDERR_CHARS = 500
_STDERR_CLEARED_SECONDS = 5


class Session:
    """Connects at once, in a task of its own: the SDK must be entered and left by one task.

    `on_change` is called when the server's tools have changed, and when the connection ends.
    """

    def __init__(
        self, server: McpServer, headers: Mapping[str, str], max_bytes: int, on_change: Callable[[], None] | None = None
    ) -> None:
        self._server, self._headers, self._max_bytes, self._on_change = server, dict(headers), max_bytes, on_change
        self._client: Client | None = None
        self._failure = "the connection was closed"
        self._refusal = ""
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._run())

    @property
    def ended(self) -> bool:
        return self._scope.cancel_called

    async def client(self) -> Client:
        """Wait for the handshake, or raise `SourceDownError`."""
        await self._settled.wait()
        if self._client is None:
            raise SourceDownError(self._failure)
        return self._client

    def close(self) -> None:
        """`task` finishes once the server's process has gone. `Task.cancel` would cut that short."""
        self._scope.cancel()

    async def _run(self) -> None:
        # The server's own log may hold arguments, so it is read only to explain a failed start.
        with tempfile.TemporaryFile("a+", errors="replace") as stderr:
            try:
                with self._scope:
                    await self._stay_connected(stderr)
            except Exception as error:  # noqa: BLE001
                self._failure = self._refusal or self._reason(error)
            finally:
                self.close()
                if not self._settled.is_set():
                    stderr.seek(0)
                    self._failure = f"{self._failure} {stderr.read()[-_STDERR_CHARS:]}".strip()
                self._client = None
                self._settled.set()
                self._changed()

    async def _stay_connected(self, stderr: TextIO) -> None:
        client = Client(
            self._until_closed(stderr),
            client_info=types.Implementation(name="toolsift", version=version("toolsift")),
            message_handler=self._notice,
            validate_tool_results=False,
            cache=None,
        )
        with anyio.fail_after(_START_SECONDS) as starting:
            async with client, anyio.create_task_group() as tasks:
                starting.deadline, self._client = float("inf"), client
                self._settled.set()
                if self._on_change:
                    tasks.start_soon(self._listen, client)
                while True:
                    await anyio.sleep(_STDERR_CLEARED_SECONDS)
                    stderr.truncate(0)

    async def _listen(self, client: Client) -> None:
        """From 2026-07-28 a server tells of changes only on request. Before that, it tells `_notice` unasked."""
        with contextlib.suppress(ListenNotSupportedError, SubscriptionLost, MCPError):
            async with client.listen(tools_list_changed=True) as changes:
                self._changed()  # One may have come before the subscription began.
                async for _ in changes:
                    self._changed()

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed()

    def _changed(self) -> None:
        if self._on_change:
            self._on_change()

    @contextlib.asynccontextmanager
    async def _until_closed(self, stderr: TextIO) -> AsyncIterator[Any]:
        """The SDK shows that a process has died only by failing the next call, which then seems as if it had run."""
        sender, receiver = anyio.create_memory_object_stream[Any]()

        async def relay(incoming: Any) -> None:
            with sender, contextlib.suppress(anyio.BrokenResourceError):
                async for message in incoming:
                    await sender.send(message)
            self.close()

        async with self._transport(stderr) as (incoming, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(relay, incoming)
            with receiver:
                yield receiver, outgoing
            tasks.cancel_scope.cancel()

    @contextlib.asynccontextmanager
    async def _transport(self, stderr: TextIO) -> AsyncIterator[Any]:
        server = self._server
        async with contextlib.AsyncExitStack() as stack:
            if server.command:
                env = revealed(server.env)
                process = StdioServerParameters(command=server.command, args=[*server.args], env=env, cwd=server.cwd)
                transport = stdio_client(process, stderr)
            elif server.uses_sse:
                transport = sse_client(
                    str(server.url), httpx_client_factory=self._http, max_sse_event_size=self._max_bytes
                )
            else:
                transport = streamable_http_client(
                    str(server.url),
                    http_client=await stack.enter_async_context(self._http()),
                    max_sse_event_size=self._max_bytes,
                    keep_open_on_network_error=True,
                )
            yield await stack.enter_async_context(transport)

    def _http(self, headers: object = None, timeout: object = None, auth: object = None) -> httpx2.AsyncClient:
        hooks = {"response": [self._inspect]}
        return httpx2.AsyncClient(headers=self._headers, timeout=_HTTP_TIMEOUT, event_hooks=hooks, trust_env=False)

    async def _inspect(self, response: httpx2.Response) -> None:
        # The specification answers a lost session with 404, but servers built on its TypeScript examples send 400.
        if response.status_code == httpx2.codes.BAD_REQUEST and "mcp-session-id" in response.request.headers:
            response.status_code = httpx2.codes.NOT_FOUND
        self._refusal = f"the server answered HTTP {response.status_code}" if response.is_error else ""

    def _reason(self, error: BaseException) -> str:
        """Only an MCP error's own text is safe: that of an HTTP error can quote the URL or a header."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"no answer within {_START_SECONDS} s"
        if isinstance(error, OSError) and self._server.command:
            return f"{self._server.command} cannot be started: {error.strerror}"
        return str(error) if isinstance(error, MCPError) else f"the connection failed with {type(error).__name__}"
