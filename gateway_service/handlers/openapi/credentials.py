"""Matching the configured credentials to a document's security schemes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urljoin

from gateway_service.handlers.openapi import swagger
from gateway_service.handlers.openapi.document import Document
from gateway_service.handlers.openapi.oauth import basic_authorization
from gateway_service.handlers.openapi.settings import Credential
from gateway_service.handlers.settings import is_web_address
from toolsift.errors import InvalidInputError
from toolsift.tools import Json

_AUTHORIZATION = ("header", "authorization")


@dataclass(frozen=True, slots=True)
class Proof:
    """Where a scheme's credential goes in a request. `value` is None where it is an OAuth token, yet to be fetched."""

    place: str
    name: str
    value: str | None = field(repr=False)
    token_url: str | None = None


def match_credentials(document: Document, credentials: Mapping[str, Credential]) -> dict[str, Proof]:
    """Return a proof for each credential, by scheme, or raise `InvalidInputError` for one that fits no scheme."""
    if not credentials:
        return {}
    schemes = _schemes(document)
    proofs = {}
    for name, credential in credentials.items():
        if name not in schemes:
            remedy = f"it has {', '.join(schemes)}" if schemes else "it has none, so use `headers`"
            raise InvalidInputError(
                f"credentials.{name}: {document.name} has no security scheme of that name; {remedy}"
            )
        if (proof := _proof(document.mapping(schemes[name], f"the security scheme {name}"), credential)) is None:
            raise InvalidInputError(
                f"credentials.{name}: does not fit its scheme; `basic` takes `username` and `password`, `oauth2` a "
                "token or `client_id` and `client_secret`, and the others a key or token"
            )
        proofs[name] = proof
    return proofs


def token_url(name: str, credential: Credential, stated: str | None, base_url: str) -> str:
    """Return the configured token address, or else the one that the document has `stated`."""
    url = credential.token_url or (stated and urljoin(base_url.rstrip("/") + "/", stated))
    if not url or not is_web_address(url):
        raise InvalidInputError(f"credentials.{name}: the document gives no token address; set `token_url`")
    return url


def _schemes(document: Document) -> Json:
    if document.is_swagger:
        return swagger.security_schemes(document)
    components = document.mapping(document.root.get("components"), "components")
    return document.mapping(components.get("securitySchemes"), "securitySchemes")


def _proof(scheme: Json, credential: Credential) -> Proof | None:
    token = credential.token.get_secret_value() if credential.token else None
    http_scheme = str(scheme.get("scheme", "")).capitalize()
    match scheme:
        case {"type": "apiKey", "in": "header" | "query" | "cookie" as place, "name": str(name)} if token:
            return Proof(place, name.lower() if place == "header" else name, token)
        case {"type": "http"} if http_scheme == "Basic" and credential.username:
            return Proof(
                *_AUTHORIZATION, basic_authorization(credential.username, credential.password.get_secret_value())
            )
        case {"type": "http"} if http_scheme != "Basic" and token:
            return Proof(*_AUTHORIZATION, f"{http_scheme or 'Bearer'} {token}")
        case {"type": "oauth2" | "openIdConnect"} if token:
            return Proof(*_AUTHORIZATION, f"Bearer {token}")
        case {"type": "oauth2" | "openIdConnect" | "http"} if credential.client_id and http_scheme != "Basic":
            return Proof(*_AUTHORIZATION, None, _stated_token_url(scheme.get("flows")))
    return None


def _stated_token_url(flows: object) -> str | None:
    """Services that also grant client credentials often document only the flow for users, at the same address."""
    match flows:
        case {"clientCredentials": {"tokenUrl": str(url)}} | {"authorizationCode": {"tokenUrl": str(url)}}:
            return url
    return None
