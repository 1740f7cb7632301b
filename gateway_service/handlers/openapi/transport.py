"""HTTP for a source: bounded reads, no cookies, no repeated writes, and no redirect to another origin."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import aiohttp
from aiohttp.payload import Payload
from yarl import URL

from gateway_service.handlers.base import NotRunError, ToolError

SAFE_METHODS = ("GET", "HEAD")

_MAX_REDIRECTS = 5
# Shorter than servers commonly keep an idle connection (uvicorn and Node: 5 s), so none is used as it closes.
_KEEPALIVE_S = 1.5


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    url: URL
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Payload | None = None


@dataclass(frozen=True, slots=True)
class Response:
    """`body` is decompressed. It is not `complete` if more followed than may be read."""

    status: int
    reason: str
    headers: Mapping[str, str]
    media_type: str
    charset: str | None
    body: bytes
    complete: bool


def origin_of(url: URL | str) -> str:
    """Return the scheme, host and port: the part of an address that is safe to show."""
    url = URL(url)
    return f"{url.scheme}://{url.host_port_subcomponent}"


class Transport:
    """Sends requests. It sets no time limit: the caller cancels."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def send(self, request: Request, max_bytes: int) -> Response:
        """Return the response, whatever its status, or raise a `ToolError` that shows only the origin."""
        origin, is_read, response = origin_of(request.url), request.method in SAFE_METHODS, None
        try:
            for _ in range(_MAX_REDIRECTS):
                response = await self._exchange(request, max_bytes)
                if (following := _redirected(request, response)) is None:
                    return response
                request = following
        except (aiohttp.ClientError, _LostWriteError, ValueError) as error:
            if isinstance(error, aiohttp.ClientConnectorError) and response is None:
                is_untrusted = isinstance(error, aiohttp.ClientSSLError)
                reason = "its certificate is not trusted" if is_untrusted else "no connection"
                raise NotRunError(f"{origin} cannot be reached: {reason}") from None
            outcome = "" if is_read else "; the call may have taken effect"
            raise ToolError(
                f"{origin} gave no usable answer ({type(error.__cause__ or error).__name__}){outcome}"
            ) from None
        raise ToolError(f"{origin} redirected more than {_MAX_REDIRECTS} times")

    async def aclose(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def _exchange(self, request: Request, max_bytes: int) -> Response:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_S),
            # One user's session cookie must not travel with the next user's call.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            headers={"User-Agent": "toolsift"},
        )
        async with self._session.request(
            request.method,
            request.url,
            headers=request.headers,
            data=request.body,
            allow_redirects=False,
            skip_auto_headers=() if request.body else ("Content-Type",),
            middlewares=() if request.method in SAFE_METHODS else (_send_once,),
        ) as reply:
            body = bytearray()
            while len(body) <= max_bytes and (chunk := await reply.content.read(2**16)):
                body += chunk
            complete = len(body) <= max_bytes
            kept = bytes(body[:max_bytes])
            return Response(
                reply.status, reply.reason or "", reply.headers, reply.content_type, reply.charset, kept, complete
            )


class _LostWriteError(Exception):
    """Hides a lost connection from aiohttp, which would send a PUT or a DELETE a second time."""


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _LostWriteError from error


def _redirected(request: Request, response: Response) -> Request | None:
    """Return the request that a redirect within the origin asks for."""
    if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
        return None
    target = request.url.join(URL(response.headers["Location"]))
    if origin_of(target) != origin_of(request.url):
        return None
    if response.status in (307, 308) or request.method in SAFE_METHODS:
        return replace(request, url=target)
    # After a write, only 303 says that it was carried out and that a GET shows the outcome.
    return Request("GET", target, request.headers) if response.status == 303 else None
