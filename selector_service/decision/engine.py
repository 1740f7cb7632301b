"""One checkpoint, ready to answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from selector_service.decision.encoding import Codec, Tokens
from selector_service.decision.question import Question
from selector_service.runtime.network import Floats, Integers, batches, padded_width


@dataclass(frozen=True, eq=False)
class Engine:
    """`run` maps a batch of inputs to option logits. The batch sizes suit a CPU, where larger ones gain nothing."""

    codec: Codec
    run: Callable[[Sequence[Integers]], Floats]
    precision: str
    width_step: int = 8
    batch_tokens: int = 384

    def width(self, tokens: Tokens) -> int:
        return min(padded_width(len(tokens.ids), self.width_step), self.codec.settings.max_len)

    def answer(self, batch: Sequence[Tokens]) -> list[tuple[float, ...]]:
        """The probabilities for questions of one width, in one pass."""
        logits = self.run(self.codec.inputs(batch, self.width(batch[0])))
        return [self.codec.probabilities(row[: len(tokens.markers)]) for row, tokens in zip(logits, batch, strict=True)]

    def answer_all(self, questions: Sequence[Question]) -> list[tuple[float, ...]]:
        encoded = [self.codec.encode(question) for question in questions]
        answers: dict[int, tuple[float, ...]] = {}
        for indexes in batches([self.width(tokens) for tokens in encoded], self.batch_tokens):
            answers.update(zip(indexes, self.answer([encoded[index] for index in indexes]), strict=True))
        return [answers[index] for index in range(len(encoded))]
