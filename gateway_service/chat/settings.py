"""The part of the configuration that governs conversations."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from gateway_service.configuration.settings import Settings, Several
from gateway_service.upstreams.settings import RoutedUpstreamSettings, UpstreamSettings


class Limits(Settings):
    """Past any of these, a request is refused at once."""

    body_bytes: PositiveInt = 32 * 2**20
    messages: PositiveInt = 10_000
    tools: PositiveInt = 10_000
    concurrent_requests: PositiveInt = 1_000
    concurrent_bytes: PositiveInt = 512 * 2**20


class ChatSettings(Settings):
    upstream: UpstreamSettings | None = None
    upstreams: tuple[RoutedUpstreamSettings, ...] = ()
    inject: Literal["tools", "prompt"] = "tools"
    max_rounds: PositiveInt = 8
    sift_above_tokens: NonNegativeInt = 1_000
    pin: Several[str] = ()
    limits: Limits = Limits()
