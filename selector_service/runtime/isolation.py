"""Running a function in a process of its own, so that a server never holds transformers or full-precision weights."""

import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from selector_service.runtime.cpus import cpu_limit
from selector_service.runtime.errors import ModelError


def run_isolated(purpose: str, function: str, *arguments: Path | str) -> None:
    """Call `function` ("module:name") with `arguments` as text. A failure reads "cannot {purpose}: {cause}"."""
    command = [sys.executable, "-P", "-m", __name__, function, *map(str, arguments)]
    environment = {"OMP_NUM_THREADS": str(cpu_limit()), **os.environ}
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as cause,
        subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=cause, stderr=subprocess.DEVNULL
        ) as child,
    ):
        if status := child.wait():
            cause.seek(0)
            last_words = cause.read().splitlines() if status == 1 else []
            reason = last_words[-1] if last_words else f"its process ended with status {status}; is memory short?"
            raise ModelError(f"cannot {purpose}: {reason}")


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # The parent writes nothing, so this returns when it is gone.
    os._exit(2)


def _main(function: str, *arguments: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        pkgutil.resolve_name(function)(*arguments)
    except Exception as error:
        print(f"\n{type(error).__name__}:", " ".join(str(error).split())[:500])
        raise


if __name__ == "__main__":
    _main(*sys.argv[1:])
