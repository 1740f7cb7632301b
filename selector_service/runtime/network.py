"""A converted model, compiled for this CPU."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openvino
from numpy.typing import NDArray

# Part of every cache key. Raise the number when conversion writes something different.
FORMAT = f"1/openvino-{openvino.__version__}"

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Precision:
    """Which weights to read, and how many of a token's activations share an 8-bit scale (0 leaves them as floats)."""

    name: str
    graph: str
    activation_group: int


INT8 = Precision("int8", "int8.xml", 64)
INT8_WEIGHTS = Precision("int8-weights", "int8.xml", 0)
FLOAT32 = Precision("float32", "float.xml", 0)


class Network:
    """Runs one batch at a time, for any number of threads. The weights' file is mapped, not read."""

    def __init__(self, folder: Path, precision: Precision, threads: int) -> None:
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            # Left to itself OpenVINO computes in 16 bits on some CPUs.
            "INFERENCE_PRECISION_HINT": "f32",
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": precision.activation_group,
            # Pinning would put every model and every replica on the same first cores.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = openvino.Core().compile_model(folder / precision.graph, "CPU", settings)
        self._request = compiled.create_infer_request()
        self._running = threading.Lock()

    def run(self, inputs: Sequence[Integers]) -> Floats:
        with self._running:
            output: Floats = self._request.infer(list(inputs), share_inputs=True)[0]
        return output


def batches(lengths: Sequence[int], *, step: int, max_tokens: int) -> Iterator[tuple[list[int], int]]:
    """Group sequences, as (their indexes, the width to pad them to).

    A sequence's width is its own length rounded up to `step`, whatever it is batched with. Padding changes the
    order of sums, and 8-bit rounding magnifies that, whereas rows of one width do not affect each other at all.
    """
    by_width = defaultdict(list)
    for index, length in enumerate(lengths):
        by_width[-(-length // step) * step].append(index)
    for width, indexes in by_width.items():
        rows = max(1, max_tokens // width)
        yield from ((indexes[start : start + rows], width) for start in range(0, len(indexes), rows))


def padded(rows: Sequence[Sequence[int]], width: int, fill: int = 0) -> Integers:
    matrix = np.full((len(rows), width), fill, dtype=np.int64)
    for target, row in zip(matrix, rows, strict=True):
        target[: len(row)] = row
    return matrix
