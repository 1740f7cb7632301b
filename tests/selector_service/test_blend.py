import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from selector_service.blend import Blend, Weights
from selector_service.cut import answer, kept
from selector_service.retrieval.ranker import Ranking
from selector_service.runtime.errors import ModelError
from selector_service.shortlist import Shortlist

NAMES = list("abcdefgh")


def ranking(*odds, none=-4.0):
    return Ranking.sorted(np.arange(len(odds)), np.array(odds, np.float32), none)


def selected(selection):
    return "".join(entry.name for entry in selection.selected)


def test_one_clear_tool_brings_two_rivals_at_most_and_several_clear_tools_are_all_kept():
    assert selected(answer(ranking(3, -3.5, -3.6, -3.7, -3.8), NAMES, 0)) == "abc"
    assert selected(answer(ranking(3, 3, 2, 2, -3.7, -9), NAMES, 0)) == "abcde"


def test_probability_is_the_chance_that_the_answer_is_right():
    assert answer(ranking(0, -1, none=-np.log(3)), NAMES, 0).probability == pytest.approx(0.75 * 0.5)
    nothing = answer(ranking(0, -1, none=np.log(9)), NAMES, 0)
    assert (nothing.tool, nothing.selected, nothing.probability) == ("", (), pytest.approx(0.9))


def test_an_unfitted_checkpoint_may_reorder_and_add():
    before = ranking(0.2, 0, -5)
    after = answer(Blend().apply(before, [0.001, 0.4, 0.599, 0]), NAMES, 0, kept(before).tolist())
    assert (selected(answer(before, NAMES, 0)), selected(after)) == ("ab", "bac")


@given(st.lists(st.floats(-8, 8), min_size=4, max_size=8), st.lists(st.floats(1e-6, 1), min_size=5, max_size=5))
def test_an_unfitted_checkpoint_removes_nothing_where_retrieval_has_no_doubt(odds, liking):
    before = ranking(*odds, none=-1.2)
    after = answer(Blend().apply(before, np.array(liking) / sum(liking)), NAMES, 0, kept(before).tolist())
    assert set(selected(after)) >= set(selected(answer(before, NAMES, 0)))


def test_an_unfitted_not_available_counts_where_retrieval_doubts_too():
    assert answer(Blend().apply(ranking(0, 0, none=0.0), [0.01, 0.01, 0.98]), NAMES, 0).tool == ""


def test_a_blend_of_the_first_format_opens_whole(tmp_path):
    (tmp_path / "blend.json").write_text(
        '{"format": 1, "shortlist": {"tools": 6, "option_tokens": 20}, "examples": {"t": ["天気"]},'
        ' "weights": {"tool": [1, 2, 3, 4], "none": [5, 6, 7]}}',
        encoding="utf-8",
    )
    weights = Weights(tool=(1, 2, 3, 4), none=(5, 6, 7))
    assert Blend.load(tmp_path) == Blend(shortlist=Shortlist(6, 20), weights=weights, examples={"t": ("天気",)})


@pytest.mark.parametrize("content", ['{"format": 2}', "{"])
def test_an_unreadable_blend_names_its_file(tmp_path, content):
    (tmp_path / "blend.json").write_text(content)
    with pytest.raises(ModelError, match=r"blend\.json"):
        Blend.load(tmp_path)
