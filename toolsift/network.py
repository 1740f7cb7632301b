"""Where a service listens and how its connections are secured. Light enough for `--help` to import."""

from __future__ import annotations

import hmac
import ipaddress
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from toolsift.errors import InvalidInputError, UnauthenticatedError

MAX_MESSAGE_BYTES = 64 * 2**20
# The trailer by which a client tells one server process from another.
REPLICA_HEADER = "x-toolsift-replica"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Address:
        host, _, port = text.strip().rpartition(":")
        if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
            raise InvalidInputError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def require_loopback(self, remedy: str = "set TOOLSIFT_SELECTOR_KEY (`toolsift keys` makes one)") -> None:
        """Refuse an address that other machines can reach. A service that has no key calls this before it binds."""
        if not is_loopback(self.host):
            raise InvalidInputError(f"refusing to listen on {self} without a key: {remedy}, or listen on 127.0.0.1")


@dataclass(frozen=True, slots=True)
class Tls:
    """PEM files for one end of a connection: its own certificate and key, and the authority that it trusts.

    A server with `ca` demands a certificate from each client. A client without `ca` trusts the public authorities.
    """

    cert: Path | None = None
    key: Path | None = None
    ca: Path | None = None

    def __post_init__(self) -> None:
        if (self.cert is None) != (self.key is None):
            raise InvalidInputError("a TLS certificate and its private key must be given together")
        # gRPC reports a bad file only as a failure to bind or connect.
        self.server_context()

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
            if self.ca:
                context.load_verify_locations(self.ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            files = ", ".join(str(path) for path in (self.cert, self.key, self.ca) if path)
            raise InvalidInputError(f"TLS needs matching, unencrypted PEM files; check {files}: {error}") from error
        return context

    def read(self) -> tuple[bytes | None, ...]:
        """The contents of `ca`, `key` and `cert`, in the order that gRPC takes them."""
        return tuple(path.read_bytes() if path else None for path in (self.ca, self.key, self.cert))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def clean_key(text: str) -> str:
    """A key as it was configured, less the line end that files and secret stores add."""
    key = text.strip()
    if not (key and key.isascii() and key.isprintable()):
        raise ValueError("a key is printable ASCII and not empty; `toolsift keys` makes one")
    return key


def bearer_key(authorization: str) -> str:
    """The key in an `authorization` header, or an empty string."""
    scheme, _, key = authorization.strip().partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def require_key(expected: str, authorization: str) -> None:
    if not hmac.compare_digest(bearer_key(authorization).encode(errors="replace"), expected.encode()):
        raise UnauthenticatedError
