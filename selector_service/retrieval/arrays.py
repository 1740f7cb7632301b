"""Small array operations that the signals share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

TINY = 1e-6


def best_first(scores: Floats, count: int) -> Indices:
    """Return the positions of the highest scores; of equal scores the earlier comes first."""
    count = min(count, len(scores))
    contenders = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:count]]


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + TINY)
    return scaled


def shares(scores: Floats) -> Floats:
    """Softmax along the last axis."""
    raised = np.exp(scores - scores.max(-1, keepdims=True))
    divided: Floats = raised / raised.sum(-1, keepdims=True)
    return divided


def sigmoid(odds: Floats) -> Floats:
    chances: Floats = (1 + np.tanh(odds / 2)) / 2
    return chances
