"""The learned part of retrieval: a small network that turns evidence into calibrated odds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save_file

from selector_service.retrieval.arrays import Floats, Indices, sigmoid
from selector_service.retrieval.signals import Evidence

SHIPPED = Path(__file__).parents[1] / "weights" / "ranker.safetensors"


@dataclass(frozen=True)
class Ranking:
    """Tools, best first, with the log-odds of each given that some tool applies, and the log-odds that none does."""

    tools: Indices
    odds: Floats
    none_odds: float

    @classmethod
    def sorted(cls, tools: Indices, odds: Floats, none_odds: float) -> Self:
        order = np.argsort(-odds, kind="stable")
        return cls(tools[order], odds[order], none_odds)

    @property
    def none_probability(self) -> float:
        return float(sigmoid(np.array(self.none_odds)))

    @property
    def probabilities(self) -> Floats:
        return sigmoid(self.odds) * np.float32(1 - self.none_probability)


@dataclass(frozen=True)
class Ranker:
    """One hidden layer scores each tool. Two linear models, one for each kind of doubt, say whether any applies.

    Richer models of doubt learn to recognise the training sets instead.
    """

    mean: Floats
    scale: Floats
    hidden: Floats
    hidden_bias: Floats
    output: Floats
    output_bias: Floats
    small_talk: Floats
    off_topic: Floats

    @classmethod
    def load(cls, path: Path = SHIPPED) -> Self:
        return cls(**load_file(path))

    def save(self, path: Path) -> None:
        save_file({name: np.ascontiguousarray(array) for name, array in vars(self).items()}, path)

    def rank(self, evidence: Evidence) -> Ranking:
        inner = standardised(evidence.features, self.mean, self.scale) @ self.hidden + self.hidden_bias
        odds = (inner * sigmoid(inner)) @ self.output + self.output_bias
        none_odds = np.logaddexp(
            evidence.doubts.small_talk @ self.small_talk, evidence.doubts.off_topic @ self.off_topic
        )
        return Ranking.sorted(evidence.candidates, odds, float(none_odds))


def standardised(features: Floats, mean: Floats, scale: Floats) -> Floats:
    """Clipped, so that a request unlike any in training cannot give wild odds."""
    return np.clip((features - mean) / scale, -8, 8)
