"""A small LLM's calls under each way of choosing tools: `python -m benchmarks.tasks DATA/selection`.

The model-written requests in tasks.jsonl are for the sample API's thirteen tools, or for none. A hundred tools drawn
from Seal-Tools stand among those. The LLM keeps the prompt's prefix between requests, which favours sending every tool.
"""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click
import orjson
from openai import OpenAI
from tqdm import tqdm

from benchmarks.rig.workload import tools_of
from selector_service.runtime.embedder import Embedder
from selector_service.settings import RetrievalSettings
from toolsift.tools import Json, Tool
from toolsift_cli.demo.llm import DEFAULT_MODEL
from toolsift_cli.demo.sample_api import sample_tools
from toolsift_cli.servers import GatewayServer, LlmServer, SelectorServer

TASKS = Path(__file__).with_suffix(".jsonl")
OTHER_TOOLS = 100
TOP = 5
MAX_TOKENS = 64

Choose = Callable[[str], list[Tool]]


class Attempt(NamedTuple):
    offered: bool
    right_tool: bool
    right_call: bool
    prompt_tokens: int
    seconds: float


def matches(given: object, wanted: float | list[str]) -> bool:
    """A number must be equal. A text must hold one of the wanted phrases."""
    if isinstance(wanted, list):
        return any(phrase.casefold() in str(given).casefold() for phrase in wanted)
    return given == wanted


def attempt(task: Json, llm: OpenAI, choose: Choose) -> Attempt:
    start = time.perf_counter()
    tools = choose(task["request"])
    messages = [{"role": "user", "content": task["request"]}]
    body = {"model": "any", "messages": messages, "tools": [tool.to_openai() for tool in tools]}
    reply = llm.post("/chat/completions", body=body | {"max_tokens": MAX_TOKENS}, cast_to=Json)
    seconds = time.perf_counter() - start
    offered = reply["toolsift"]["offered"] if "toolsift" in reply else [tool.name for tool in tools]
    calls = reply["choices"][0]["message"].get("tool_calls")
    call = calls[0]["function"] if calls else {"name": None, "arguments": "{}"}
    arguments = orjson.loads(call["arguments"])
    right_tool = call["name"] == task["tool"]
    right_call = right_tool and all(matches(arguments.get(name), want) for name, want in task["arguments"].items())
    return Attempt(task["tool"] in [*offered, None], right_tool, right_call, reply["usage"]["prompt_tokens"], seconds)


def nearest(tools: list[Tool]) -> Choose:
    """The top tools by cosine, with the selector's own multilingual embedder."""
    embedder = Embedder.load(RetrievalSettings.embedder, threads=1)
    vectors = embedder.encode([f"{tool.name}: {tool.description}" for tool in tools], query=False, max_tokens=128)

    def choose(request: str) -> list[Tool]:
        cosines = vectors @ embedder.encode([request], query=True, max_tokens=128)[0]
        return [tools[index] for index in cosines.argsort()[::-1][:TOP]]

    return choose


def row(name: str, tasks: list[Json], url: str, choose: Choose) -> str:
    with OpenAI(base_url=url, api_key="unused", max_retries=0) as llm:
        attempt(tasks[-1] | {"request": "Hello"}, llm, choose)  # Fills every cache.
        attempts = [attempt(task, llm, choose) for task in tqdm(tasks, name, leave=False, disable=None)]
    needing = [each for each, task in zip(attempts, tasks, strict=True) if task["tool"]]
    idle = [each for each, task in zip(attempts, tasks, strict=True) if not task["tool"]]
    cells = [
        name,
        f"{sum(each.offered for each in needing)}/{len(needing)}",
        f"{sum(each.right_tool for each in needing)}/{len(needing)}",
        f"{sum(each.right_call for each in needing)}/{len(needing)}",
        f"{sum(each.right_call for each in idle)}/{len(idle)}",
        f"{statistics.mean(each.prompt_tokens for each in attempts):,.0f}",
        f"{statistics.median(each.seconds for each in attempts):.2f}",
    ]
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--llm-model", default=DEFAULT_MODEL, show_default=True)
@click.option("--only", type=click.Choice(["all tools", "top 5", "toolsift"]), help="Measure one row.")
def main(data: Path, llm_model: str, only: str | None) -> None:
    tasks = [orjson.loads(line) for line in TASKS.read_bytes().splitlines()]
    dice = random.Random(0)
    tools = dice.sample(tools_of(data, "seal_tools", 10_000), OTHER_TOOLS) + sample_tools()
    dice.shuffle(tools)
    dice.shuffle(tasks)
    with (
        tempfile.TemporaryDirectory() as folder,
        LlmServer("--model", llm_model, log=Path(folder, "llm.log")) as llm,
        SelectorServer("--model", "compact", log=Path(folder, "selector.log")) as selector,
    ):
        config = Path(folder, "toolsift.json")
        config.write_bytes(orjson.dumps({"upstream": {"base_url": llm.wait_ready().url}}))
        flags = ("--selector-timeout", "60")
        with GatewayServer(config, selector.wait_ready().address, *flags, log=Path(folder, "gateway.log")) as gateway:
            ways: dict[str, tuple[str, Choose]] = {
                "all tools": (llm.url, lambda _: tools),
                "top 5": (llm.url, nearest(tools)),
                "toolsift": (f"{gateway.wait_ready().url}/v1", lambda _: tools),
            }
            print(f"{llm_model}, {len(tools)} tools\n")
            print("| | Tool offered | Right tool | Right call | No call when none applies | Prompt tokens | Median s |")
            print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
            for name in [only] if only else ways:
                print(row(name, tasks, *ways[name]), flush=True)


if __name__ == "__main__":
    main()
