"""Tools and requests from the public selection sets."""

from pathlib import Path

import orjson

from toolsift.tools import Json, Tool


def tools_of(data: Path, name: str, count: int) -> list[Tool]:
    return [Tool.from_openai(tool) for tool in orjson.loads((data / name / "tools.json").read_bytes())[:count]]


def conversations_of(data: Path, name: str) -> list[list[Json]]:
    return [orjson.loads(line)["messages"] for line in (data / name / "cases.jsonl").read_bytes().splitlines()]


def queries_of(data: Path, *names: str) -> list[str]:
    """Requests that all differ, so that no cache can answer one."""
    return list(dict.fromkeys(messages[-1]["content"] for name in names for messages in conversations_of(data, name)))
