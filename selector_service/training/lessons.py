"""From exercises to laya questions, with retrieval's near misses as the wrong options."""

import random
from collections.abc import Sequence

import numpy as np

from selector_service.retrieval.ranker import Ranker
from selector_service.shortlist import Shortlist
from selector_service.training.practice import Exercise
from selector_service.training.trainer import Lesson


def as_asked(exercise: Exercise, tools: Sequence[int], shortlist: Shortlist) -> Lesson:
    question = shortlist.question(exercise.case.query, exercise.index, tools)
    right = np.flatnonzero(exercise.needed(tools[: shortlist.tools])).tolist() or [len(question.options) - 1]
    return Lesson(question.state, question.instructions, question.options, tuple(right))


def draw_lessons(practice: Sequence[Exercise], ranker: Ranker, shortlist: Shortlist, count: int) -> list[Lesson]:
    """Draw exercises by weight. Each draw has its own wrong options, and a needed tool even if retrieval missed it."""
    rng = random.Random(0)
    ranked = [ranker.rank(exercise.evidence).tools[: 2 * shortlist.tools].tolist() for exercise in practice]
    lessons = []
    for at in rng.choices(range(len(practice)), [exercise.weight for exercise in practice], k=count):
        exercise = practice[at]
        tools = sorted(ranked[at], key=lambda tool: (ranked[at].index(tool) + 1) * rng.random())[: shortlist.tools]
        if exercise.case.tools and not exercise.needed(tools).any():
            tools[-1] = exercise.index.names.index(rng.choice(sorted(exercise.case.tools)))
        lessons.append(as_asked(exercise, tools, shortlist))
    return lessons
