"""The fast CPU path: a checkpoint converted once, at the fastest precision that keeps its answers."""

from importlib.metadata import version
from pathlib import Path

import orjson
import structlog

from selector_service.decision.checkpoints import Checkpoint
from selector_service.decision.encoding import CheckpointSettings, Codec
from selector_service.decision.engine import Engine
from selector_service.runtime.cache import build_once
from selector_service.runtime.isolation import run_isolated
from selector_service.runtime.network import FORMAT, INT8, Network, Precision, cpu_kind, precisions
from selector_service.runtime.tokenizer import load_tokenizer

SETTINGS = "checkpoint.json"
TRIALS = "trials.json"

log = structlog.get_logger()


def converted_engine(checkpoint: Checkpoint, threads: int, fastest: Precision = INT8) -> Engine:
    """Open the checkpoint, converting it on first use. Precisions are tried from `fastest` on. Raises ModelError."""

    def convert(target: Path) -> None:
        log.info("converting a model", model=checkpoint.name)
        function = "selector_service.decision.conversion:convert"
        run_isolated(f"convert {checkpoint.name}", function, checkpoint.files.verified(), target, fastest.name)

    key = f"{checkpoint.files.digest}:{fastest.name}:{FORMAT}:laya {version('laya')}:{cpu_kind()}"
    engine = engine_in(build_once("decisions", key, convert), threads)
    log.info("opened a checkpoint", checkpoint=checkpoint.name, precision=engine.precision)
    return engine


def engine_in(folder: Path, threads: int) -> Engine:
    """The engine that a conversion left in `folder`: the last precision that it tried."""
    *_, name = orjson.loads((folder / TRIALS).read_bytes())
    return Engine(load_codec(folder), Network(folder, precisions()[name], threads).run, name)


def load_codec(folder: Path) -> Codec:
    return Codec(load_tokenizer(folder), CheckpointSettings(**orjson.loads((folder / SETTINGS).read_bytes())))
