"""Flags that more than one command takes."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from toolsift.errors import InvalidInputError
from toolsift.network import Address, Tls, clean_key

Command = Callable[..., None]

_PEM = click.Path(exists=True, dir_okay=False, path_type=Path)


def address_option(flag: str, default: str | None, help: str) -> Callable[[Command], Command]:
    """A HOST:PORT flag, passed to the command as an `Address`."""

    def parse(_context: click.Context, _option: click.Parameter, text: str | None) -> Address | None:
        try:
            return Address.parse(text) if text else None
        except InvalidInputError as error:
            raise click.BadParameter(str(error)) from error

    return click.option(flag, default=default, metavar="HOST:PORT", callback=parse, help=help)


selector_key_option = click.option(
    "--selector-key",
    metavar="KEY",
    type=clean_key,
    help="The selector's key. Prefer the variable: other users can read flags.",
)


def server_options(command: Command) -> Command:
    """Add a server's flags: set up logging, and pass the command `tls: Tls | None`."""

    @click.option("--tls-cert", type=_PEM, help="Serve TLS with this certificate chain.")
    @click.option("--tls-key", type=_PEM, help="The certificate's private key.")
    @click.option("--tls-client-ca", type=_PEM, help="Demand client certificates signed by this authority.")
    @click.option("--log-level", type=click.Choice(["debug", "info", "warning"], case_sensitive=False), default="info")
    @functools.wraps(command)
    def wrapper(
        tls_cert: Path | None, tls_key: Path | None, tls_client_ca: Path | None, log_level: str, **rest: Any
    ) -> None:
        from toolsift.logs import configure_logging

        if tls_client_ca and not tls_cert:
            raise click.UsageError("--tls-client-ca needs --tls-cert and --tls-key")
        configure_logging(log_level)
        command(tls=Tls(tls_cert, tls_key, tls_client_ca) if tls_cert or tls_key else None, **rest)

    return wrapper


def selector_client_options(command: Command) -> Command:
    """Add the flags for reaching a selector: pass the command `selector_key` and `selector_tls: Tls | None`."""

    @selector_key_option
    @click.option("--selector-ca", type=_PEM, help="Reach the selector over TLS, trusting this authority.")
    @click.option("--selector-client-cert", type=_PEM, help="The certificate to show a selector that demands one.")
    @click.option("--selector-client-key", type=_PEM, help="That certificate's private key.")
    @functools.wraps(command)
    def wrapper(
        selector_ca: Path | None, selector_client_cert: Path | None, selector_client_key: Path | None, **rest: Any
    ) -> None:
        files = (selector_client_cert, selector_client_key, selector_ca)
        command(selector_tls=Tls(*files) if any(files) else None, **rest)

    return wrapper
