"""Real selectors behind one name, as `docker compose up --scale` runs them: one port, many addresses."""

import contextlib
import os
import signal
from pathlib import Path
from typing import Any, Self

from dnslib import QTYPE, RR, A  # type: ignore[import-untyped]
from dnslib.server import DNSLogger, DNSServer  # type: ignore[import-untyped]

from toolsift_cli.processes import free_address
from toolsift_cli.servers import SelectorServer


class Fleet:
    """Selector number N listens on 127.0.0.N, and a loopback name server lists those that were started."""

    def __init__(self, folder: Path, *flags: str) -> None:
        self.selectors: dict[int, SelectorServer] = {}
        self._folder, self._flags = folder, flags
        self._port, self._metrics_port = (free_address().partition(":")[2] for _ in range(2))
        self._names = DNSServer(self, "127.0.0.1", 0, logger=DNSLogger(logf=lambda _line: None))
        self.target = f"dns://127.0.0.1:{self._names.server.server_address[1]}/selector.test.:{self._port}"

    def __enter__(self) -> Self:
        self._names.start_thread()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill(*self.selectors)
        self._names.stop()
        self._names.server.server_close()

    def start(self, number: int) -> SelectorServer:
        """Start a selector and list it at once, before it is ready, as Docker does."""
        host = f"127.0.0.{number}"
        flags = (*self._flags, "--metrics", f"{host}:{self._metrics_port}")
        log = self._folder / f"selector-{number}.log"
        self.selectors[number] = SelectorServer(*flags, address=f"{host}:{self._port}", log=log)
        return self.selectors[number]

    def metrics_url(self, number: int) -> str:
        return f"http://127.0.0.{number}:{self._metrics_port}/metrics"

    def freeze(self, *numbers: int) -> None:
        for number in numbers:
            self.selectors[number].process.send_signal(signal.SIGSTOP)

    def thaw(self, *numbers: int) -> None:
        for number in numbers:
            self.selectors[number].process.send_signal(signal.SIGCONT)

    def kill(self, *numbers: int) -> None:
        for selector in [self.selectors.pop(number) for number in numbers]:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(selector.process.pid, signal.SIGKILL)
            selector.stop()

    def drain(self, number: int) -> int:
        """Stop a selector with SIGTERM and return its exit status."""
        self.selectors[number].stop()
        return self.selectors.pop(number).process.returncode

    def resolve(self, request: Any, _handler: object) -> Any:
        """Answer a query to the name server."""
        reply = request.reply()
        if request.q.qtype == QTYPE.A:
            for number in list(self.selectors):
                reply.add_answer(RR(request.q.qname, QTYPE.A, rdata=A(f"127.0.0.{number}")))
        return reply
