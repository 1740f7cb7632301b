import os

import click
import uvicorn

from toolsift_cli.demo.llm import DEFAULT_MODEL


@click.command(context_settings={"show_default": True})
@click.option("--model", default=DEFAULT_MODEL, help="A ChatML model on the hub, or its folder.")
@click.option("--host", default="127.0.0.1")
@click.option("--port", default=8081)
def main(model: str, host: str, port: int) -> None:
    """Serve a small local LLM on OpenAI's Chat Completions API."""
    # Threads that spin while they wait are many times slower on shared cores. OpenMP reads this as torch loads.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    from toolsift_cli.demo.llm.model import Model
    from toolsift_cli.demo.llm.server import create_app

    uvicorn.run(create_app(Model(model)), host=host, port=port, access_log=False)


if __name__ == "__main__":
    main()
