"""`toolsift demo`."""

import click

from toolsift_cli.demo.llm import DEFAULT_MODEL


@click.command("demo")
@click.argument("prompt", nargs=-1)
@click.option("--model", default="compact", metavar="NAME_OR_PATH|compact", help="The selector's laya checkpoint.")
@click.option("--llm", metavar="URL", help="The base URL of an OpenAI-compatible server to use, with --llm-model.")
@click.option("--llm-model", metavar="NAME", help=f"The LLM's name there, or on the hub.  [default: {DEFAULT_MODEL}]")
@click.option("--llm-key", metavar="KEY", help="The key for --llm. OPENAI_API_KEY is never used.")
@click.option("--serve", is_flag=True, help="Keep running, and open the playground.")
def command(
    prompt: tuple[str, ...], model: str, llm: str | None, llm_model: str | None, llm_key: str | None, serve: bool
) -> None:
    """See it work, with a sample API and a small local LLM.

    Starts both services on this machine and answers PROMPT, or a few requests of its own.
    """
    if llm and not llm_model:
        raise click.UsageError("--llm needs --llm-model, the model's name on that server")
    if llm and not llm.lower().startswith(("http://", "https://")):
        raise click.BadParameter("give a base URL, such as http://localhost:11434/v1", param_hint="--llm")

    from toolsift_cli.demo.tour import Options, run

    run(Options(" ".join(prompt).strip(), model, llm, llm_model or DEFAULT_MODEL, llm_key or "", serve))
