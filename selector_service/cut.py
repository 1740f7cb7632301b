"""From odds to an answer: the smallest set that probably holds every tool needed."""

from collections.abc import Collection, Sequence

import numpy as np

from selector_service.retrieval.arrays import Indices, sigmoid
from selector_service.retrieval.ranker import Ranking
from toolsift.selection import Scored, Selection

RANKING_LENGTH = 20
DEFAULT_MAX_TOOLS = 20

# A wrong "not available" fails the task, and a needless tool only costs tokens.
_ABSTAIN_ABOVE = 0.55
_KEEP_ABOVE = 0.012
_SURE = 0.8
_RIVAL_BELOW = 0.2
_PLAIN_TOOLS = 3


def is_sure(ranking: Ranking) -> bool:
    """Whether a second opinion is unlikely to change the answer."""
    return max(ranking.none_probability, float(ranking.probabilities[0])) >= _SURE


def kept(ranking: Ranking) -> Indices:
    """The tools worth injecting if any tool applies. One clear tool comes with its two nearest rivals at most."""
    chances = sigmoid(ranking.odds)
    count = max(1, int((chances > _KEEP_ABOVE).sum()))
    plain = chances[0] >= _SURE and chances[1:].sum() < _RIVAL_BELOW
    return ranking.tools[: min(count, _PLAIN_TOOLS) if plain else count]


def answer(ranking: Ranking, names: Sequence[str], max_tools: int, protected: Collection[int] = ()) -> Selection:
    """`protected` tools are selected even if the ranking would cut them, unless no tool applies."""
    scored = [
        Scored(names[at], chance) for at, chance in zip(ranking.tools, ranking.probabilities.tolist(), strict=True)
    ]
    best = tuple(scored[:RANKING_LENGTH])
    if ranking.none_probability > _ABSTAIN_ABOVE:
        return Selection("", ranking.none_probability, (), best)
    chosen = np.flatnonzero(np.isin(ranking.tools, [*kept(ranking), *protected]))[: max_tools or DEFAULT_MAX_TOOLS]
    return Selection(best[0].name, best[0].probability, tuple(scored[at] for at in chosen), best)
