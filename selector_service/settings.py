"""The selector's settings. Importing this is instant, so that commands can show its defaults."""

from dataclasses import dataclass, field
from typing import Literal

from selector_service.runtime.cpus import cpu_limit

Decide = Literal["auto", "always", "never"]


@dataclass(frozen=True)
class RetrievalSettings:
    embedder: str = "ibm-granite/granite-embedding-107m-multilingual"
    english_embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    threads: int = field(default_factory=cpu_limit)


@dataclass(frozen=True)
class SelectorSettings(RetrievalSettings):
    """`model=None` is the published laya checkpoint, or the compact one where that cannot be had."""

    model: str | None = None
    decide: Decide = "auto"
