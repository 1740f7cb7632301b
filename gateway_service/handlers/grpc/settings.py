"""The options of a `grpc` source."""

from pydantic import Field, field_validator

from gateway_service.configuration.settings import ConfigPath, Seconds, Settings
from gateway_service.handlers.base import Handler
from gateway_service.handlers.settings import HeaderName, HeaderValue, SourceSettings


class TlsFiles(Settings):
    ca: ConfigPath | None = None
    cert: ConfigPath | None = None
    key: ConfigPath | None = None


class GrpcSettings(SourceSettings):
    grpc: str = Field(min_length=1)
    descriptor_set: ConfigPath | None = None
    tls: TlsFiles | None = None
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    refresh_s: Seconds = 10

    @field_validator("grpc")
    @classmethod
    def _is_a_target(cls, target: str) -> str:
        if target.lower().startswith(("http://", "https://", "grpc://", "grpcs://")):
            raise ValueError("write HOST:PORT without a scheme, and add 'tls: true' if the server uses TLS")
        return target

    @field_validator("tls", mode="before")
    @classmethod
    def _switch(cls, tls: object) -> object:
        return {"true": {}, "false": None}.get(str(tls).lower(), tls)

    def handler(self, *, listing_only: bool) -> Handler:
        # The handler's module imports these settings.
        from gateway_service.handlers.grpc.handler import GrpcHandler

        return GrpcHandler(self)
