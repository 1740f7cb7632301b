"""The entry point: gathers the subcommands and turns their failures into messages."""

import importlib
import pkgutil

import click

from toolsift.errors import ToolsiftError
from toolsift_cli import commands


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110})
@click.version_option(package_name="toolsift")
def toolsift() -> None:
    """Keep tools out of an LLM's context.

    Every flag can also be set by a variable: --some-flag is TOOLSIFT_SOME_FLAG.
    """


def main() -> None:
    for module in pkgutil.iter_modules(commands.__path__):
        command: click.Command = importlib.import_module(f"{commands.__name__}.{module.name}").command
        command.context_settings["auto_envvar_prefix"] = "TOOLSIFT"
        toolsift.add_command(command)
    try:
        toolsift()
    except ToolsiftError as error:
        raise SystemExit(f"Error: {error}") from error
