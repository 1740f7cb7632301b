"""Turning a torch module into the graphs that `Network` runs. Only conversion processes import this."""

from collections.abc import Sequence
from pathlib import Path

import openvino
import torch

from selector_service.runtime.balancing import balance
from selector_service.runtime.network import BALANCED_INT8, GRAPH, INT8, Integers, Precision
from selector_service.runtime.weights import halved, quantised, weights_of


def trace(module: torch.nn.Module, example: Sequence[Integers]) -> openvino.Model:
    """The module's graph, for integer matrices of any size. `example` needs padding, or masking is traced away."""
    tensors = tuple(torch.from_numpy(matrix) for matrix in example)
    with torch.no_grad():
        return openvino.convert_model(module.eval(), example_input=tensors, input=[[-1, -1]] * len(tensors))


def save(graph: openvino.Model, folder: Path, precision: Precision, samples: Sequence[Sequence[Integers]] = ()) -> None:
    """Write the graph with its weights as `precision` stores them. Only BALANCED_INT8 needs `samples` of input."""
    graph = graph.clone()
    if precision is BALANCED_INT8:
        balance(graph, samples)
    stored = quantised if precision is INT8 else halved
    for node in weights_of(graph, "MatMul", "Gather"):
        node.output(0).replace(stored(node.data).output(0))
    # OpenVINO's own compression would also round position frequencies and epsilons.
    openvino.save_model(graph, folder / GRAPH, compress_to_fp16=False)
