"""laya's input format and temperatures, without transformers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from laya.common import QTYPES, build_sequence, temp_bucket
from tokenizers import Tokenizer

from selector_service.decision.question import Question
from selector_service.runtime.network import Floats, Integers, ids_and_mask, padded
from toolsift.errors import InvalidInputError

CHOICE = QTYPES["choice"]


@dataclass(frozen=True)
class CheckpointSettings:
    """What a loaded `laya.Agent` makes of a checkpoint's configuration."""

    max_len: int
    head_max_len: int
    parallel: bool
    temperature: float
    temperature_by_options: dict[str, float]
    mask_token: str
    token_ids: dict[str, int]

    @classmethod
    def of(cls, agent: Any) -> Self:
        return cls(
            max_len=agent.cfg.get("max_len", 512),
            head_max_len=agent.cfg.get("head_max_len", 192),
            parallel=agent.parallel_options,
            temperature=agent.temperature[CHOICE],
            temperature_by_options=agent.temperature_by_options,
            mask_token=agent.tok.mask_token,
            token_ids={role: getattr(agent.tok, f"{role}_token_id") for role in ("cls", "sep", "mask", "pad")},
        )


@dataclass(frozen=True)
class Tokens:
    """One question: its tokens, where each option starts, and for the parallel layout its position and option ids."""

    ids: list[int]
    markers: list[int]
    layout: tuple[list[int], ...]


class _LayaTokenizer:
    """The part of a transformers tokenizer that `build_sequence` uses."""

    def __init__(self, tokenizer: Tokenizer, settings: CheckpointSettings) -> None:
        self._tokenizer = tokenizer
        self.mask_token = settings.mask_token
        self.mask_token_id = settings.token_ids["mask"]
        self.cls_token_id = settings.token_ids["cls"]
        self.sep_token_id = settings.token_ids["sep"]

    def __call__(
        self, text: str, *, add_special_tokens: bool, truncation: bool = False, max_length: int | None = None
    ) -> dict[str, list[int]]:
        ids = self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids
        return {"input_ids": ids[:max_length] if truncation else ids}


class Codec:
    """Turns questions into a checkpoint's inputs, and its logits into probabilities."""

    def __init__(self, tokenizer: Tokenizer, settings: CheckpointSettings) -> None:
        self._tokenizer = _LayaTokenizer(tokenizer, settings)
        self.settings = settings

    def encode(self, question: Question) -> Tokens:
        settings = self.settings
        choice = {"t": "choice", "ins": question.instructions, "crit": dict.fromkeys(question.options)}
        ids, markers, layout = build_sequence(
            self._tokenizer, question.state, choice, settings.max_len, settings.head_max_len, return_layout=True
        )
        if not 0 < len(markers) == len(question.options):
            raise InvalidInputError(f"a question needs distinct options that fit in {settings.max_len} tokens")
        return Tokens(ids, markers, (layout["position_ids"], layout["option_ids"]) if settings.parallel else ())

    def inputs(self, batch: Sequence[Tokens], width: int) -> list[Integers]:
        """The arguments of `OptionLogits.forward`."""
        return [
            *ids_and_mask([tokens.ids for tokens in batch], width, self.settings.token_ids["pad"]),
            padded([tokens.markers for tokens in batch], max(len(tokens.markers) for tokens in batch)),
            *(padded(rows, width) for rows in zip(*(tokens.layout for tokens in batch), strict=True)),
        ]

    def probabilities(self, logits: Floats) -> tuple[float, ...]:
        bucket = temp_bucket(CHOICE, len(logits))
        scaled = logits.astype(np.float64) / self.settings.temperature_by_options.get(bucket, self.settings.temperature)
        odds = np.exp(scaled - scaled.max())
        return tuple((odds / odds.sum()).tolist())
