"""Sentence vectors and token states from a sentence-transformers model, in 8 bits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import orjson
import structlog
from tokenizers import Encoding

from selector_service.runtime.cache import build_once
from selector_service.runtime.hub import Layout, find_model
from selector_service.runtime.isolation import run_isolated
from selector_service.runtime.network import FORMAT, INT8, Floats, Network, batches, padded, padded_width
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


@dataclass(frozen=True)
class Embedded:
    """A unit vector for each text, and the states of its own tokens: not normalised, and none for an empty text."""

    vectors: Floats
    tokens: list[Floats]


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

    def embed(self, texts: Sequence[str], *, query: bool, max_tokens: int) -> Embedded:
        """Embed the first `max_tokens` tokens of each text, counting special tokens and the model's prompt."""
        prompt = self._settings.query_prompt if query else self._settings.document_prompt
        encodings = [self._encode(prompt + text, min(max_tokens, self._settings.max_tokens)) for text in texts]
        states = self._states([encoding.ids for encoding in encodings])
        pool = POOLINGS[self._settings.pooling]
        vectors = np.array([pool(rows) for rows in states], dtype=np.float32).reshape(-1, self.dimension)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        # A special token's span is (0, 0), so this drops those along with the prompt.
        own = [[end > len(prompt) for _, end in encoding.offsets] for encoding in encodings]
        return Embedded(vectors, [rows[kept] for rows, kept in zip(states, own, strict=True)])

    def _encode(self, text: str, max_tokens: int) -> Encoding:
        encoding = self._tokenizer.encode(text[: max_tokens * MAX_CHARACTERS_PER_TOKEN], add_special_tokens=False)
        encoding.truncate(max(1, max_tokens - self._tokenizer.num_special_tokens_to_add(False)))
        return self._tokenizer.post_process(encoding)

    def _states(self, sequences: list[list[int]]) -> list[Floats]:
        states: dict[int, Floats] = {}
        widths = [padded_width(len(ids), WIDTH_STEP) for ids in sequences]
        for indexes in batches(widths, BATCH_TOKENS):
            rows, width = [sequences[index] for index in indexes], widths[indexes[0]]
            mask = padded([[1] * len(row) for row in rows], width)
            output = self._network.run([padded(rows, width, self._settings.pad_id), mask])
            states |= {index: output[row, : len(rows[row])] for row, index in enumerate(indexes)}
        return [states[index] for index in range(len(sequences))]
