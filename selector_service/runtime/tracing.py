"""Turning a torch module into the graphs that `Network` runs. Only conversion processes import this."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import openvino
import torch
from openvino import opset13 as ops

from selector_service.runtime.network import INT8, Floats, Integers, Precision

# Smaller matrices cost next to nothing and stay exact.
MIN_QUANTISED_WEIGHTS = 4096


def trace(module: torch.nn.Module, example: Sequence[Integers]) -> openvino.Model:
    """The module's graph, for integer matrices of any size. `example` needs padding, or masking is traced away."""
    tensors = tuple(torch.from_numpy(matrix) for matrix in example)
    with torch.no_grad():
        return openvino.convert_model(module.eval(), example_input=tensors, input=[[-1, -1]] * len(tensors))


def save(graph: openvino.Model, folder: Path, precision: Precision) -> tuple[Path, Path]:
    """Write the graph, its linear layers and embedding tables stored as `precision` reads them. Returns its files."""
    compress = _quantised if precision is INT8 else _halved
    graph = graph.clone()
    for node in graph.get_ops():
        if _is_weight_matrix(node):
            node.output(0).replace(compress(node.data).output(0))
    path = folder / precision.graph
    # OpenVINO's own compression would also round position frequencies and epsilons.
    openvino.save_model(graph, path, compress_to_fp16=False)
    return path, path.with_suffix(".bin")


def _is_weight_matrix(node: openvino.Node) -> bool:
    if node.get_type_name() != "Constant" or node.get_element_type() != openvino.Type.f32:
        return False
    readers = {target.get_node().get_type_name() for target in node.output(0).get_target_inputs()}
    return node.data.ndim == 2 and node.data.size >= MIN_QUANTISED_WEIGHTS and readers <= {"MatMul", "Gather"}


def _quantised(weights: Floats) -> openvino.Node:
    """(codes - zero) * scale for each row: the pattern that OpenVINO's CPU plugin keeps in 8 bits."""
    low = np.minimum(weights.min(axis=1, keepdims=True), 0)
    high = np.maximum(weights.max(axis=1, keepdims=True), 0)
    scale = np.maximum((high - low) / 255, np.float32(1e-12))
    zero = np.rint(-low / scale)
    codes = np.clip(np.rint(weights / scale) + zero, 0, 255)
    codes_node, zero_node = (ops.convert(ops.constant(part.astype(np.uint8)), np.float32) for part in (codes, zero))
    return ops.multiply(ops.subtract(codes_node, zero_node), ops.constant(scale))


def _halved(weights: Floats) -> openvino.Node:
    """16 bits where that loses nothing, as with the weights that laya saves."""
    halves = weights.astype(np.float16)
    return ops.convert(ops.constant(halves), np.float32) if np.array_equal(halves, weights) else ops.constant(weights)
