"""Questions on which a reduced precision must agree with laya's own answers before it is used."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from selector_service.decision.question import Question

# A choice counts as a near-tie when full precision puts it this close to its best option.
NEAR_TIE = 0.1
# The share of probability that may move between options, on average. About that share of choices changes.
MAX_MEAN_SHIFT = 0.02

# Model-written. Neighbouring tools overlap on purpose: rounding shows only where a checkpoint is in doubt.
_REQUESTS = {
    "find flights: Search flights between two cities": ("Any way to get to Lisbon on Friday?", "大阪行きの便を探して"),
    "book train: Reserve a seat on a train": ("I need to be in Lyon by noon", "Two seats on the 9:15, please"),
    "book hotel: Reserve a room for some nights": ("Somewhere to stay near the station?", "帮我订一间明晚的房间"),
    "track parcel: Where a shipment is now": ("My package still hasn't come", "Where is shipment 88213?"),
    "get order: Show an order and its status": ("What did I buy last week?", "Has order 1042 been sent yet?"),
    "refund order: Return the money for an order": ("It arrived broken, so what now?", "I want my money back"),
    "get balance: The money in a bank account": ("Can I afford a new laptop?", "口座の残高を教えてください"),
    "pay invoice: Pay a bill from an account": ("Settle up with the plumber", "user: Pay it?\nuser: Yes, go ahead"),
    "set alarm: Ring at a time of day": ("Don't let me sleep past seven", "Weck mich morgen um sechs"),
    "add reminder: Remind the user of something": ("I mustn't forget Dana's birthday", "Ping me in twenty minutes"),
    "play music: Play a song, album or playlist": ("Something calm for dinner", "来点爵士乐"),
    "search files: Find documents by their content": ("Where did I put the lease?", "Find the slides about pricing"),
    "run query: Run SQL on the sales database": ("How many customers left in March?", "Top ten products by revenue"),
    "open ticket: Report a fault to support": ("The printer is jammed again", "Nobody can log in since the update"),
    "restart server: Reboot a machine": ("web-3 has stopped responding", "Turn it off and on again"),
    "read logs: Recent log lines of a service": ("Why did last night's job fail?", "Show errors from the past hour"),
}


@dataclass(frozen=True)
class Agreement:
    """How two sets of answers differ: choices changed beyond a near-tie, and the mean total variation distance."""

    changed: int
    mean_shift: float

    @property
    def holds(self) -> bool:
        return self.changed == 0 and self.mean_shift <= MAX_MEAN_SHIFT


def probe_questions() -> list[Question]:
    """Each request with its tool and some neighbours. The last is longer than ModernBERT's attention window."""
    tools, shuffle = list(_REQUESTS), random.Random(0).shuffle
    questions = []
    for index, requests in enumerate(_REQUESTS.values()):
        for variant, request in enumerate(requests):
            options = [tools[(index + offset) % len(tools)] for offset in range(-1, 3 - variant)]
            shuffle(options)
            questions.append(Question(request, "Which tool serves the request?", (*options, "not available")))
    everything = " ".join(question.state for question in questions[:16])
    return [*questions, Question(everything, questions[0].instructions, questions[0].options)]


def compare(exact: Sequence[Sequence[float]], reduced: Sequence[Sequence[float]]) -> Agreement:
    pairs = [(np.array(first), np.array(second)) for first, second in zip(exact, reduced, strict=True)]
    return Agreement(
        changed=sum(bool(first.max() - first[second.argmax()] > NEAR_TIE) for first, second in pairs),
        mean_shift=float(np.mean([np.abs(first - second).sum() / 2 for first, second in pairs])),
    )
