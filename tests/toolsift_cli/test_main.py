import subprocess
import sys

SLOW_IMPORTS = {"aiohttp", "grpc", "httpx2", "huggingface_hub", "numpy", "openai", "pydantic", "structlog", "torch"}


def toolsift(*arguments, python=(), **options):
    command = [sys.executable, *python, "-m", "toolsift_cli", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_help_lists_the_commands_without_importing_anything_slow():
    result = toolsift("--help", python=["-X", "importtime"])
    listed = {line.split()[0] for line in result.stdout.partition("Commands:\n")[2].splitlines()}
    assert listed >= {"demo", "up", "selector", "gateway", "tools", "select", "describe", "eval", "tune", "fetch"}
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & SLOW_IMPORTS


def test_a_flag_can_be_set_by_its_variable():
    result = toolsift("demo", env={"TOOLSIFT_LLM": "http://127.0.0.1:1/v1"})
    assert result.returncode == 2
    assert "--llm needs --llm-model" in result.stderr


def test_a_failure_is_a_message_and_not_a_traceback(tmp_path):
    result = toolsift("up", "missing.yaml", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: ")
    assert "missing.yaml" in result.stderr
    assert "Traceback" not in result.stderr
