import pytest

from selector_service.decision.probes import compare

SAME = [[0.7, 0.3]] * 30


def test_a_near_tie_that_tips_over_is_no_disagreement():
    agreement = compare([[0.51, 0.49], *SAME], [[0.49, 0.51], *SAME])
    assert agreement.holds
    assert agreement.mean_shift == pytest.approx(0.02 / 31)


def test_one_clear_choice_that_changes_is_a_disagreement():
    assert not compare([[0.7, 0.3], *SAME], [[0.45, 0.55], *SAME]).holds


def test_probabilities_that_drift_are_a_disagreement_even_with_the_same_choices():
    assert not compare(SAME, [[0.8, 0.2]] * 30).holds


def test_an_overflow_is_a_disagreement():
    assert not compare([[0.7, 0.3], *SAME], [[float("nan")] * 2, *SAME]).holds
