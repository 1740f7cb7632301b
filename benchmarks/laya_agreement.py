"""How often the CPU path chooses as full precision does: `python -m benchmarks.laya_agreement DATA/selection`.

Both checkpoints have trained weights. The first run tunes the second for a few minutes, on other requests than these.
"""

from pathlib import Path

import click
import numpy as np

from benchmarks.laya_checkpoints import BASE, TUNING_QUESTIONS, briefly_tuned, labelled
from selector_service.decision.agents import agent_engine, load_agent
from selector_service.decision.checkpoints import COMPACT, Checkpoint, find_checkpoints
from selector_service.decision.converted import converted_engine
from selector_service.decision.probes import compare
from selector_service.decision.question import Question
from selector_service.runtime.cpus import cpu_limit
from toolsift.logs import configure_logging

ENGLISH_SETS = ("clinc", "metatool", "bfcl", "sgd")
OTHER_SETS = ("xsid", "jmultiwoz", "acebench_zh")


def row(label: str, checkpoint: Checkpoint, examples: list[tuple[Question, int]]) -> str:
    questions, answers = zip(*examples, strict=True)
    engine = converted_engine(checkpoint, cpu_limit())
    fast = engine.answer_all(questions)
    exact = agent_engine(load_agent(checkpoint.folder, "cpu")).answer_all(questions)
    fast_choices, exact_choices = np.argmax(fast, axis=1), np.argmax(exact, axis=1)
    agreement = compare(exact, fast)
    return (
        f"| {label} | {engine.precision} | {len(questions)} | {np.mean(fast_choices == exact_choices):.1%} "
        f"| {agreement.changed} | {agreement.mean_shift:.4f} "
        f"| {np.mean(exact_choices == answers):.1%} | {np.mean(fast_choices == answers):.1%} |"
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    configure_logging("warning")
    print("| Checkpoint | Precision | Questions | Same choice | Changed beyond a near-tie | Mean shift ", end="")
    print("| Right, float32 | Right, converted |\n| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    english = [example for name in ENGLISH_SETS for example in labelled(data / name, 125, skip=TUNING_QUESTIONS // 2)]
    others = [example for name in OTHER_SETS for example in labelled(data / name, 125)]
    print(row("compact", find_checkpoints(COMPACT)[0], english + others))
    print(row("ModernBERT-base, briefly tuned", find_checkpoints(str(briefly_tuned(BASE, data)))[0], english))


if __name__ == "__main__":
    main()
