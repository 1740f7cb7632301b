"""What the gateway adds to a request, beside LiteLLM's proxy, over an LLM that answers at once.

    python -m venv ../litellm && ../litellm/bin/pip install 'litellm[proxy]'
    python -m benchmarks.overhead DATA/selection ../litellm

Each is one process that checks a key and logs each request, and both get the same bytes. Latency is the median on one
connection; the rate is taken on 32. "Direct" is the LLM with no proxy in between.
"""

import contextlib
import itertools
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import click
import psutil
import uvloop

from benchmarks.rig.litellm import litellm_version, running_litellm
from benchmarks.rig.load import Reply, Run, chat, chat_body, wait_until_indexed
from benchmarks.rig.upstream import ANSWER, STREAM_CHUNKS, Upstream
from benchmarks.rig.workload import conversations_of, queries_of, tools_of
from tests.support.pair import running_gateway
from toolsift.tools import Json, Tool
from toolsift_cli.servers import SelectorServer

KEY = f"sk-{secrets.token_hex(24)}"
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@dataclass(frozen=True)
class Contest:
    direct: str
    litellm: str
    toolsift: str
    seconds: float

    def run(self, url: str, bodies: Iterable[bytes], callers: int = 1) -> Run[Reply]:
        run = uvloop.run(chat(url, bodies, callers, self.seconds, KEY))
        for reply in run.answers:
            if reply.status != 200 or not (
                ANSWER.encode() in reply.body or reply.body.count(b"word ") == STREAM_CHUNKS
            ):
                raise SystemExit(f"{url} answered {reply.status}: {reply.body[:500]!r}")
        return run

    def runs(self, bodies: list[bytes], callers: int = 1, warm_up: int = 5) -> list[Run[Reply]]:
        runs = []
        for url in (self.direct, self.litellm, self.toolsift):
            self.run(url, bodies[:warm_up])
            runs.append(self.run(url, bodies[warm_up:], callers))
        return runs

    def latency(self, label: str, bodies: list[bytes], target: str, warm_up: int = 5) -> None:
        runs = self.runs(bodies, warm_up=warm_up)
        _row(f"{label}{_who_decided(runs[-1])}, ms", runs, lambda run: run.median_ms, target)


def _who_decided(run: Run[Reply]) -> str:
    reports = [reply.report for reply in run.answers]
    if not reports[0]["selection"]:
        return ""
    laya = sum(bool(report["selection"]["decision_ms"]) for report in reports)
    degraded = sum(bool(report["degraded"]) for report in reports)
    return f" (of {len(reports)}, {laya} reached laya and {degraded} were degraded)"


def _row(label: str, runs: list[Run[Reply]], figure: Callable[[Run[Reply]], float], target: str) -> None:
    _, litellm, toolsift = figures = [figure(run) for run in runs]
    cells = " | ".join(f"{value:,.{2 if value < 100 else 0}f}" for value in figures)
    print(f"| {label} | {cells} | {toolsift / litellm:.2f} | {target} |", flush=True)


def relay(contest: Contest) -> None:
    plain = [chat_body(f"Hello, number {number}.") for number in range(20_000)]
    contest.latency("Relay", plain[:3000], "0.1 or less", warm_up=100)
    _row("Relay, requests/s", contest.runs(plain, callers=32), lambda run: run.per_second, "10 or more")
    streams = contest.runs([chat_body("Tell a story.", stream=True)] * 200, warm_up=2)
    _row("A 1,000-chunk stream, chunks/s", streams, lambda run: run.per_second * STREAM_CHUNKS, "5 or more")


def conversation(contest: Contest, data: Path) -> None:
    tools = tools_of(data, "bfcl", 128)
    turns = _turns(data)

    def body(start: int, length: int, brought: list[Tool]) -> bytes:
        return chat_body(*turns[start : start + length], tools=[tool.to_openai() for tool in brought])

    label = "128 tools and 100 messages"
    growing = [body(200 * number, length, tools) for number in range(10) for length in range(101, 141, 2)]
    contest.latency(f"{label}, a growing conversation", growing, "0.5 or less")
    unseen = [body(2000 + 102 * number, 101, tools) for number in range(20)]
    contest.latency(f"{label}, a new conversation", unseen, "", warm_up=0)
    cold = [body(4100 + 102 * number, 101, _never_seen(tools)) for number in range(3)]
    contest.latency(f"{label}, new tools too", cold, "", warm_up=0)


def _turns(data: Path) -> list[Json]:
    """User and assistant messages in turn, none of them twice."""
    pairs = (zip(messages[::2], messages[1::2], strict=False) for messages in conversations_of(data, "sgd"))
    distinct = {user["content"]: (user, assistant) for user, assistant in itertools.chain.from_iterable(pairs)}
    return [message for pair in distinct.values() for message in pair]


def _never_seen(tools: list[Tool]) -> list[Tool]:
    """The selector keeps vectors on disk, so only changed tools are cold on a second run."""
    return [replace(tool, name=f"{tool.name[:50]}_{secrets.token_hex(3)}") for tool in tools]


def registered(contest: Contest, data: Path, process: psutil.Process) -> None:
    queries = [chat_body(query) for query in queries_of(data, "seal_tools")]
    wait_until_indexed(contest.toolsift, KEY)
    contest.latency("1,000 registered tools, of which LiteLLM has none", queries[:500], "below 1")
    cpu_s = sum(process.cpu_times()[:2])
    answered = len(contest.run(contest.toolsift, queries[500:], callers=32).answers)
    cpu_s = sum(process.cpu_times()[:2]) - cpu_s
    print(f"| The same, requests per second of the gateway's CPU | | | {answered / cpu_s:,.0f} | | |")
    print(f"| Gateway memory with 1,000 tools, after load, MB | | | {process.memory_info().rss / 1e6:.0f} | | 200 |")


@contextlib.contextmanager
def _gateway(
    folder: Path, upstream: Upstream, selector: str, tools: list[Tool]
) -> Iterator[tuple[str, psutil.Process]]:
    config = upstream.config(folder, tools) | {"keys": [{"name": "benchmark", "key": KEY}]}
    with running_gateway(folder / f"gateway-{len(tools)}", config, selector) as gateway:
        yield gateway.url, psutil.Process(gateway.process.pid)


@click.command(help=__doc__)
@click.argument("data", type=FOLDER)
@click.argument("litellm_venv", type=FOLDER)
@click.option("--seconds", default=6.0, help="The most time for one figure.")
@click.option("--decide", default="auto", help="The selector's own flag.")
def main(data: Path, litellm_venv: Path, seconds: float, decide: str) -> None:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        upstream = stack.enter_context(Upstream()).wait_ready()
        flags = ("--model", "compact", "--decide", decide)
        selector = stack.enter_context(SelectorServer(*flags, log=folder / "selector.log")).wait_ready()
        litellm = stack.enter_context(running_litellm(litellm_venv, folder, upstream.url, KEY))
        print(f"| | Direct | LiteLLM {litellm_version(litellm_venv)} | toolsift | toolsift ÷ LiteLLM | Target |")
        print("| --- | ---: | ---: | ---: | ---: | --- |")
        with _gateway(folder, upstream, selector.address, []) as (url, _):
            relay(Contest(upstream.url, litellm, url, seconds))
            conversation(Contest(upstream.url, litellm, url, seconds), data)
        with _gateway(folder, upstream, selector.address, tools_of(data, "seal_tools", 1000)) as (url, process):
            registered(Contest(upstream.url, litellm, url, seconds), data, process)


if __name__ == "__main__":
    main()
