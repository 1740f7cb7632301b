"""The selector, the gateway and the demo's servers as child processes, on free loopback ports unless told."""

from collections.abc import Mapping
from pathlib import Path

from toolsift_cli.processes import Server, answers_http, free_address, serves_grpc


class SelectorServer(Server):
    def __init__(
        self, *flags: str, address: str = "", log: Path | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self.address = address or free_address()
        super().__init__("selector", ["toolsift_cli", "selector", "--listen", self.address, *flags], log, env)

    def is_ready(self) -> bool:
        return serves_grpc(self.address)


class GatewayServer(Server):
    def __init__(
        self,
        config: Path,
        selector: str,
        *flags: str,
        http: str = "",
        grpc: str = "",
        log: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.http, self.grpc = http or free_address(), grpc or free_address()
        self.url = f"http://{self.http}"
        addresses = ["--http", self.http, "--grpc", self.grpc, "--selector", selector]
        super().__init__("gateway", ["toolsift_cli", "gateway", str(config), *addresses, *flags], log, env)

    def is_ready(self) -> bool:
        return answers_http(f"{self.url}/readyz")


class SampleApiServer(Server):
    def __init__(self, log: Path | None = None, address: str = "") -> None:
        address = address or free_address()
        self.url = f"http://{address}"
        super().__init__("sample API", ["toolsift_cli.demo.sample_api", "--port", address.split(":")[1]], log)

    def is_ready(self) -> bool:
        return answers_http(f"{self.url}/openapi.json")

    def source(self) -> dict[str, str]:
        """The API as an entry of a gateway configuration's `sources`."""
        return {"name": "sample", "openapi": f"{self.url}/openapi.json", "base_url": self.url}


class LlmServer(Server):
    def __init__(self, *flags: str, address: str = "", log: Path | None = None) -> None:
        address = address or free_address()
        self.url = f"http://{address}/v1"
        super().__init__("LLM", ["toolsift_cli.demo.llm", "--port", address.split(":")[1], *flags], log)

    def is_ready(self) -> bool:
        return answers_http(f"{self.url}/models")
