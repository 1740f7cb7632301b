"""Access tokens by OAuth 2's client credentials grant (RFC 6749, section 4.4)."""

import asyncio
import base64
import math
import time
from urllib.parse import quote_plus

import orjson
from yarl import URL

from gateway_service.handlers.base import NotRunError, ToolError
from gateway_service.handlers.openapi.bodies import FORM, Encoding
from gateway_service.handlers.openapi.settings import Credential
from gateway_service.handlers.openapi.transport import Request, Response, Transport, origin_of

_RENEW_EARLY_S = 30
_MAX_REPLY_BYTES = 2**20


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


class TokenSource:
    """Keeps one token for each set of scopes, and fetches another when it is about to expire or was refused."""

    def __init__(self, credential: Credential, token_url: str, transport: Transport) -> None:
        self._credential = credential
        self._url = URL(token_url)
        self._transport = transport
        self._tokens: dict[str, tuple[str, float]] = {}
        self._fetching = asyncio.Lock()

    async def token(self, required_scopes: tuple[str, ...]) -> str:
        scope = " ".join(sorted(required_scopes) if self._credential.scopes is None else self._credential.scopes)
        async with self._fetching:
            if scope not in self._tokens or self._tokens[scope][1] <= time.monotonic():
                self._tokens[scope] = await self._fetch(scope)
            return self._tokens[scope][0]

    def forget(self, authorization: str) -> None:
        """Drop the token in a refused `Authorization` header, unless another call has already."""
        for scope, (token, _) in list(self._tokens.items()):
            if authorization == f"Bearer {token}":
                del self._tokens[scope]

    async def _fetch(self, scope: str) -> tuple[str, float]:
        client_id, secret = self._credential.client_id or "", self._credential.client_secret.get_secret_value()
        form = {"grant_type": "client_credentials", "scope": scope or None, "audience": self._credential.audience}
        response = await self._post(
            form, {"authorization": basic_authorization(quote_plus(client_id), quote_plus(secret))}
        )
        if response.status in (400, 401):
            # The RFC has servers accept Basic, but many take the client's secret only in the form.
            response = await self._post(form | {"client_id": client_id, "client_secret": secret}, {})
        try:
            reply = orjson.loads(response.body)
            token, lifetime = str(reply["access_token"]), float(reply.get("expires_in") or math.inf)
        except (ValueError, LookupError, TypeError):
            raise NotRunError(f"{origin_of(self._url)} gave no access token (HTTP {response.status})") from None
        return token, time.monotonic() + lifetime - min(_RENEW_EARLY_S, lifetime / 2)

    async def _post(self, form: dict[str, str | None], headers: dict[str, str]) -> Response:
        request = Request("POST", self._url, headers | {"accept": "application/json"}, Encoding(FORM).encode(form))
        try:
            return await self._transport.send(request, _MAX_REPLY_BYTES)
        except ToolError:
            raise NotRunError(f"no access token: {origin_of(self._url)} did not answer") from None
