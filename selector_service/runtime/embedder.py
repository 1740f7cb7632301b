"""Sentence vectors from a sentence-transformers model, in 8 bits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import orjson
import structlog

from selector_service.runtime.cache import build_once
from selector_service.runtime.hub import Layout, find_model
from selector_service.runtime.isolation import run_isolated
from selector_service.runtime.network import FORMAT, INT8, Floats, Network, batches, ids_and_mask, padded_width
from selector_service.runtime.tokenizer import load_tokenizer

LAYOUT = Layout(
    required=("config.json", "model.safetensors", "tokenizer.json"),
    optional=(
        "tokenizer_config.json",
        "special_tokens_map.json",
        "modules.json",
        "config_sentence_transformers.json",
        "1_Pooling/config.json",
    ),
)
SETTINGS = "embedder.json"
POOLINGS: dict[str, Callable[[Floats], Floats]] = {
    "cls": lambda states: states[0],
    "mean": lambda states: states.mean(axis=0),
    "max": lambda states: states.max(axis=0),
    "lasttoken": lambda states: states[-1],
}
WIDTH_STEP = 16
# A query waits for at most one batch of an indexing thread, and larger batches are hardly faster.
BATCH_TOKENS = 256
# Text beyond this many characters for each token kept is not tokenised at all.
MAX_CHARACTERS_PER_TOKEN = 24

log = structlog.get_logger()


@dataclass(frozen=True)
class EmbedderSettings:
    dimension: int
    pooling: str
    query_prompt: str
    document_prompt: str
    max_tokens: int
    pad_id: int


class Embedder:
    """Threads may share one. A text's result does not depend on the texts that come with it."""

    def __init__(self, identity: str, folder: Path, threads: int) -> None:
        self.identity = identity
        self._settings = EmbedderSettings(**orjson.loads((folder / SETTINGS).read_bytes()))
        self.dimension = self._settings.dimension
        self._tokenizer = load_tokenizer(folder)
        self._network = Network(folder, INT8, threads)

    @classmethod
    def load(cls, name_or_path: str | Path, threads: int) -> Self:
        """Open a folder or hub repository, fetching and converting it on first use. Raises ModelError."""
        files = find_model(str(name_or_path), LAYOUT)
        identity = f"{files.digest}:{INT8.name}:{FORMAT}"

        def convert(target: Path) -> None:
            log.info("converting a model", model=files.name)
            function = "selector_service.runtime.embedder_conversion:convert"
            run_isolated(f"convert {files.name}", function, files.verified(), target)

        return cls(identity, build_once("embedders", identity, convert), threads)

    def encode(self, texts: Sequence[str], *, query: bool, max_tokens: int) -> Floats:
        """A unit vector for the first `max_tokens` tokens of each text, counting special tokens and the prompt."""
        settings = self._settings
        prompt = settings.query_prompt if query else settings.document_prompt
        sequences = [self._ids(prompt + text, min(max_tokens, settings.max_tokens)) for text in texts]
        widths = [padded_width(len(ids), WIDTH_STEP) for ids in sequences]
        vectors = np.empty((len(texts), self.dimension), np.float32)
        for indexes in batches(widths, BATCH_TOKENS):
            rows = [sequences[index] for index in indexes]
            states = self._network.run(ids_and_mask(rows, widths[indexes[0]], settings.pad_id))
            for index, row, own in zip(indexes, rows, states, strict=True):
                vectors[index] = POOLINGS[settings.pooling](own[: len(row)])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def _ids(self, text: str, max_tokens: int) -> list[int]:
        encoding = self._tokenizer.encode(text[: max_tokens * MAX_CHARACTERS_PER_TOKEN], add_special_tokens=False)
        encoding.truncate(max(1, max_tokens - self._tokenizer.num_special_tokens_to_add(False)))
        ids: list[int] = self._tokenizer.post_process(encoding).ids
        return ids
