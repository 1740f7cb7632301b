"""The LLM's files. This module imports no torch, so the demo can show the download itself."""

from pathlib import Path

from selector_service.runtime.hub import Layout, find_model

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LAYOUT = Layout(required=("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"), optional=())


def download(name: str = DEFAULT_MODEL) -> Path:
    """The model's folder. Once it is on this machine, no network is needed."""
    return find_model(name, LAYOUT).folder
