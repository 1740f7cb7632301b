"""8-bit linear layers for models whose activations have outliers, as ModernBERT's do.

One huge value takes the whole 8-bit range from the values that share its scale. Two changes, each undone in the
weights, leave a layer's output as it was and its inputs of a size: channels are rescaled so that inputs and weights
share the imbalance (as in SmoothQuant), and each block of channels is mixed by a Hadamard rotation (as in QuaRot).
"""

import math
from collections.abc import Sequence

import numpy as np
import openvino
from openvino import opset13 as ops

from selector_service.runtime.network import Floats, Integers
from selector_service.runtime.weights import quantised, weights_of

BLOCK = 32


def balance(graph: openvino.Model, samples: Sequence[Sequence[Integers]]) -> None:
    """Quantise the graph's linear layers in place. `samples` are typical inputs, without padding."""
    layers = [
        target.get_node() for node in weights_of(graph, "MatMul") for target in node.output(0).get_target_inputs()
    ]
    for layer, input_sizes in zip(layers, _input_sizes(graph, layers, samples), strict=True):
        inputs, weights = layer.input_value(0), layer.input_value(1).get_node().data
        scales = np.sqrt(_floored(input_sizes) / _floored(np.sqrt(np.square(weights).mean(axis=0))))
        rotation = _hadamard(math.gcd(BLOCK, len(scales)))
        blocks = ops.reshape(ops.multiply(inputs, ops.constant(1 / scales)), [-1, len(rotation)], special_zero=False)
        rotated = ops.matmul(blocks, ops.constant(rotation), transpose_a=False, transpose_b=True)
        layer.input(0).replace_source_output(ops.reshape(rotated, ops.shape_of(inputs), special_zero=False).output(0))
        weights = ((weights * scales).reshape(-1, len(rotation)) @ rotation).reshape(weights.shape)
        layer.input(1).replace_source_output(quantised(weights).output(0))


def _input_sizes(
    graph: openvino.Model, layers: Sequence[openvino.Node], samples: Sequence[Sequence[Integers]]
) -> list[Floats]:
    """For each layer, the root mean square of each input channel."""
    inputs = [ops.reshape(layer.input_value(0), [-1, layer.input(1).get_shape()[1]], False) for layer in layers]
    squares = openvino.Model(
        [ops.reduce_mean(ops.multiply(rows, rows), [0]) for rows in inputs], graph.get_parameters()
    )
    measure = openvino.compile_model(squares, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    by_layer = zip(*(measure(list(sample)).to_tuple() for sample in samples), strict=True)
    return [np.sqrt(np.mean(measured, axis=0)) for measured in by_layer]


def _floored(sizes: Floats) -> Floats:
    """A channel that happens to be silent must not be scaled without bound."""
    floored: Floats = sizes + 1e-3 * sizes.mean() + np.float32(1e-12)
    return floored


def _hadamard(size: int) -> Floats:
    """The orthogonal matrix, its own inverse, whose entries all have one magnitude. `size` is a power of two."""
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < size:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix / np.float32(math.sqrt(size))
