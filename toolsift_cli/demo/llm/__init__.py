"""A small OpenAI-compatible server on transformers. Run it with `python -m toolsift_cli.demo.llm`."""
