"""From odds to an answer: the smallest set that probably holds every tool needed."""

from collections.abc import Collection, Sequence

import numpy as np

from selector_service.retrieval.arrays import Indices, sigmoid
from selector_service.retrieval.ranker import Ranking
from toolsift.selection import Query, Scored, Selection
from toolsift.tokens import estimate_tokens

RANKING_LENGTH = 20
DEFAULT_MAX_TOOLS = 20

# A wrong "not available" fails the task, and a needless tool only costs tokens.
_ABSTAIN_ABOVE = 0.55
_KEEP_ABOVE = 0.01
# A long request often needs steps that it does not name, and the ranker underrates those.
_LONG_TOKENS, _LONG_TOOLS = 40, 6
_PLAIN_TOOLS = 3
# How many needed tools a cut to three may be expected to lose. Sending half of a small catalogue is hardly sifting.
_PLAIN_LOSS, _SMALL_PLAIN_LOSS, _SMALL_CATALOGUE = 0.08, 0.25, 20

_SURE_OF_NONE, _SURE_OF_SOME = 0.9, 0.3
_SURE_ODDS, _SAFE_LEAD = 1.7, 2.0


def is_sure(ranking: Ranking) -> bool:
    """Whether a second opinion is unlikely to change the best tool, or whether there is one."""
    if ranking.none_probability > _SURE_OF_SOME:
        return ranking.none_probability > _SURE_OF_NONE
    best, *rivals = ranking.odds[:2].tolist()
    return best > _SURE_ODDS or all(best - rival > _SAFE_LEAD for rival in rivals)


def kept(ranking: Ranking, query: Query) -> Indices:
    """The tools worth injecting if any tool applies. A plain request gets three at most; a long one, six or more."""
    chances = sigmoid(ranking.odds)
    count = max(1, int((chances > _KEEP_ABOVE).sum()))
    if estimate_tokens(query.text) > _LONG_TOKENS:
        return ranking.tools[: max(count, _LONG_TOOLS)]
    bearable = _SMALL_PLAIN_LOSS if len(chances) <= _SMALL_CATALOGUE else _PLAIN_LOSS
    plain = not query.history and chances[_PLAIN_TOOLS:].sum() < bearable
    return ranking.tools[: min(count, _PLAIN_TOOLS) if plain else count]


def answer(ranking: Ranking, names: Sequence[str], max_tools: int, tools: Collection[int]) -> Selection:
    """Select `tools`, in the ranking's order, unless no tool applies."""
    scored = [
        Scored(names[at], chance) for at, chance in zip(ranking.tools, ranking.probabilities.tolist(), strict=True)
    ]
    best = tuple(scored[:RANKING_LENGTH])
    if ranking.none_probability > _ABSTAIN_ABOVE:
        return Selection("", ranking.none_probability, (), best)
    chosen = np.flatnonzero(np.isin(ranking.tools, list(tools)))[: max_tools or DEFAULT_MAX_TOOLS]
    return Selection(best[0].name, best[0].probability, tuple(scored[at] for at in chosen), best)
