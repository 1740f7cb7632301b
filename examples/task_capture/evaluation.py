"""Scoring a model on `messages.jsonl`, whose messages are model-written and model-labelled."""

import contextlib
import json
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path

import click

from .capture import Gateway, connected
from .slack import Message
from .store import Store

_MEASURES = ("Tasks registered", "Tasks with both dates right", "Non-tasks left alone")


async def evaluate(gateway: Gateway) -> str:
    """Print what became of each message, and return a table by language."""
    lines = Path(__file__).with_name("messages.jsonl").read_text(encoding="utf-8").splitlines()
    scores: dict[str, Counter[tuple[str, bool]]] = defaultdict(Counter)
    with contextlib.closing(Store(Path(":memory:"))) as store:
        async with connected(store, gateway) as capture:
            for number, case in enumerate(map(json.loads, lines)):
                message = Message(str(number), "", "", date.fromisoformat(case["sent"]), case["text"])
                store.receive([message])
                outcome = await capture.read(message)
                tasks = [task for task in store.tasks() if task.message == message]
                dates = [[task.start.isoformat(), task.end and task.end.isoformat()] for task in tasks]
                click.echo(f"{message.text} -> {outcome} {[task.task for task in tasks]} {dates}", err=True)
                if case["dates"]:
                    scores[case["lang"]].update(zip(_MEASURES, (bool(tasks), dates == [case["dates"]]), strict=False))
                else:
                    scores[case["lang"]][_MEASURES[2], not tasks] += 1
    rows = [("Language", *_MEASURES), ("---", *("---:" for _ in _MEASURES))]
    for language, score in scores.items():
        rows.append(
            (language, *(f"{score[name, True]} of {score[name, True] + score[name, False]}" for name in _MEASURES))
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
