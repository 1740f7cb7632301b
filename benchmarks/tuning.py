"""`toolsift tune` on 2,000 metatool requests, scored on 500 others: `python -m benchmarks.tuning DATA/selection`.

Arguments after the folder go to `tune`, such as `--calibrate-only`.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import orjson

TUNED_ON, SCORED_ON = 2000, 500


def toolsift(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "toolsift_cli", *map(str, arguments)], check=True)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("flags", nargs=-1)
def main(data: Path, flags: tuple[str, ...]) -> None:
    tools, lines = data / "metatool/tools.json", (data / "metatool/cases.jsonl").read_bytes().splitlines()
    distinct = {orjson.loads(line)["messages"][-1]["content"]: line for line in lines}
    drawn = random.Random(0).sample(list(distinct.values()), TUNED_ON + SCORED_ON)
    with tempfile.TemporaryDirectory() as folder:
        requests, others, tuned = (Path(folder, name) for name in ("requests.jsonl", "others.jsonl", "tuned"))
        requests.write_bytes(b"\n".join(drawn[:TUNED_ON]))
        others.write_bytes(b"\n".join(drawn[TUNED_ON:]))
        started = time.monotonic()
        toolsift("tune", tools, requests, "--base", "compact", "--out", tuned, *flags)
        click.echo(f"Tuning took {(time.monotonic() - started) / 60:.1f} minutes.")
        toolsift("eval", tools, others, "--model", tuned, "--compare")


if __name__ == "__main__":
    main()
