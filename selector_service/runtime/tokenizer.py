"""Tokenizers saved in two parts, so that models with the same vocabulary share it: a large one takes 250 MB."""

import hashlib
import threading
from pathlib import Path

import orjson
from tokenizers import Tokenizer
from tokenizers.models import Model

RULES = "tokenizer-rules.json"
VOCABULARY = "tokenizer-vocabulary.json"

_vocabularies: dict[bytes, Model] = {}
_loading = threading.Lock()


def save_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    rules = orjson.loads(tokenizer.to_str())
    (folder / VOCABULARY).write_bytes(orjson.dumps({"model": rules["model"]}))
    rules["model"] = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
    (folder / RULES).write_bytes(orjson.dumps(rules))


def load_tokenizer(folder: Path) -> Tokenizer:
    """The saved tokenizer, without truncation or padding. Encoding changes nothing, so threads may share it."""
    rules = Tokenizer.from_file(str(folder / RULES))
    tokenizer = Tokenizer(_vocabulary((folder / VOCABULARY).read_bytes()))
    tokenizer.normalizer = rules.normalizer
    tokenizer.pre_tokenizer = rules.pre_tokenizer
    tokenizer.post_processor = rules.post_processor
    # As when a whole tokenizer is read, an added token takes its id in the vocabulary, or else the next free one.
    tokenizer.add_tokens([token for _, token in sorted(rules.get_added_tokens_decoder().items())])
    return tokenizer


def _vocabulary(content: bytes) -> Model:
    key = hashlib.sha256(content).digest()
    with _loading:
        if key not in _vocabularies:
            _vocabularies[key] = Tokenizer.from_buffer(content).model
        return _vocabularies[key]
