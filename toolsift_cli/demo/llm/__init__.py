"""A small OpenAI-compatible server on transformers. Run it with `python -m toolsift_cli.demo.llm`."""

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
