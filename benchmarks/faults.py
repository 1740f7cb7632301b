"""Requests through a gateway while its selectors are killed, frozen, added and restarted.

    python -m benchmarks.faults DATA/selection

Sixteen callers send 20,000 different requests over 1,000 registered tools, and every fourth makes the LLM place an
order. Each row's fault strikes while the load is running. The last has ten times the callers and no selector.
"""

import asyncio
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import psutil
import uvloop

from benchmarks.rig.fleet import Fleet
from benchmarks.rig.load import chat, chat_body, wait_until_indexed
from benchmarks.rig.upstream import ANSWER, PLACE_ORDER, Upstream
from benchmarks.rig.workload import queries_of, tools_of
from tests.support.pair import running_gateway
from toolsift_cli.servers import GatewayServer

CALLERS = 16


def phases(fleet: Fleet) -> list[tuple[str, Callable[[], object], int]]:
    return [
        ("Two selectors", lambda: None, CALLERS),
        ("One is killed", lambda: fleet.kill(1), CALLERS),
        ("It is restarted", lambda: fleet.start(1).wait_ready(), CALLERS),
        ("The other is frozen", lambda: fleet.freeze(2), CALLERS),
        ("A third is added", lambda: fleet.start(3).wait_ready(), CALLERS),
        ("The frozen one thaws", lambda: fleet.thaw(2), CALLERS),
        ("One gets SIGTERM", lambda: fleet.drain(1), CALLERS),
        ("All are frozen", lambda: fleet.freeze(2, 3), CALLERS),
        ("They thaw", lambda: fleet.thaw(2, 3), CALLERS),
        ("All are killed, with ten times the callers", lambda: fleet.kill(2, 3), 10 * CALLERS),
    ]


def bodies(queries: list[str], numbers: range) -> Iterator[bytes]:
    for number in numbers:
        yield chat_body(f"{queries[number % len(queries)]} ({number})" if number % 4 else f"Place order {number}.")


async def run_phases(fleet: Fleet, gateway: GatewayServer, queries: list[str], requests: int) -> int:
    """Print a row for each phase, and return how many orders the replies report."""
    print("| Phase | Requests | Failed | Degraded | Requests/s | Median, ms | p99, ms | Gateway memory, MB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    share, orders = requests // len(phases(fleet)), 0
    for index, (name, fault, callers) in enumerate(phases(fleet)):
        numbers = range(index * share, (index + 1) * share)
        load = asyncio.create_task(chat(gateway.url, bodies(queries, numbers), callers, limit_s=120))
        await asyncio.sleep(0.3)
        await asyncio.to_thread(fault)
        run = await load
        reports = [reply.report for reply in run.answers if reply.status == 200 and ANSWER.encode() in reply.body]
        orders += sum(report["ran"].count(PLACE_ORDER.name) for report in reports)
        degraded = sum(bool(report["degraded"]) for report in reports)
        megabytes = psutil.Process(gateway.process.pid).memory_info().rss / 1e6
        print(
            f"| {name} | {len(run.answers):,} | {len(run.answers) - len(reports)} | {degraded:,} "
            f"| {run.per_second:.0f} | {run.median_ms:.0f} | {run.p99_ms:.0f} | {megabytes:.0f} |",
            flush=True,
        )
    return orders


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--requests", default=20_000)
@click.option(
    "--decide", default="never", help="The selectors' own flag; with laya the run takes several times as long."
)
def main(data: Path, requests: int, decide: str) -> None:
    tools, queries = [PLACE_ORDER, *tools_of(data, "seal_tools", 999)], queries_of(data, "clinc")
    with (
        tempfile.TemporaryDirectory() as scratch,
        Upstream() as upstream,
        Fleet(folder := Path(scratch), "--model", "compact", "--decide", decide, "--threads", "1") as fleet,
    ):
        for server in (upstream, fleet.start(1), fleet.start(2)):
            server.wait_ready()
        with running_gateway(folder / "gateway", upstream.config(folder, tools), fleet.target) as gateway:
            wait_until_indexed(gateway.url)
            reported = uvloop.run(run_phases(fleet, gateway, queries, requests))
        placed = upstream.orders()
    twice = sum(count > 1 for count in placed.values())
    print(f"\n{reported:,} writes reported, {sum(placed.values()):,} received by the shop, {twice} run twice.")


if __name__ == "__main__":
    main()
