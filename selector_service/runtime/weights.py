"""The weight matrices of an OpenVINO graph, and the smaller forms in which they can be stored."""

import numpy as np
import openvino
from openvino import opset13 as ops

from selector_service.runtime.network import Floats

# Smaller matrices cost next to nothing and stay exact.
MIN_WEIGHTS = 4096


def weights_of(graph: openvino.Model, *readers: str) -> list[openvino.Node]:
    """The matrices that only `readers` use: "MatMul" for linear layers, "Gather" for embedding tables."""
    return [
        node
        for node in graph.get_ordered_ops()
        if node.get_type_name() == "Constant"
        and node.get_element_type() == openvino.Type.f32
        and node.data.ndim == 2
        and node.data.size >= MIN_WEIGHTS
        and all(target.get_node().get_type_name() in readers for target in node.output(0).get_target_inputs())
    ]


def quantised(weights: Floats) -> openvino.Node:
    """(codes - zero) * scale for each row: the pattern that OpenVINO's CPU plugin keeps in 8 bits."""
    low = np.minimum(weights.min(axis=1, keepdims=True), 0)
    high = np.maximum(weights.max(axis=1, keepdims=True), 0)
    scale = np.maximum((high - low) / 255, np.float32(1e-12))
    zero = np.rint(-low / scale)
    codes = weights / scale  # Changed in place from here, as an embedding table can take 800 MB.
    np.rint(codes, out=codes)
    codes += zero
    codes.clip(0, 255, out=codes)
    codes_node, zero_node = (ops.convert(ops.constant(part.astype(np.uint8)), np.float32) for part in (codes, zero))
    return ops.multiply(ops.subtract(codes_node, zero_node), ops.constant(scale))


def halved(weights: Floats) -> openvino.Node:
    """16 bits where that changes nothing to speak of, as with the weights that laya saves."""
    halves = weights.astype(np.float16)
    parts = zip(np.array_split(halves, 32), np.array_split(weights, 32), strict=True)
    exact = all(np.allclose(half, whole, rtol=0, atol=1e-7) for half, whole in parts)
    return ops.convert(ops.constant(halves), np.float32) if exact else ops.constant(weights)
