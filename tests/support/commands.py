"""Runs a long-lived command as a user's terminal would."""

import contextlib
import os
import subprocess

import psutil


@contextlib.contextmanager
def running(*command, env=None, **options):
    """A process in a group of its own, with both outputs on `.stdout`. It is killed on leaving."""
    with subprocess.Popen(
        command,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, text):
    """The output up to the end of the first line that holds `text`."""
    output = ""
    for line in process.stdout:
        output += line
        if text in line:
            return output
    raise AssertionError(f"the process ended without printing {text!r}:\n{output}")


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def survivors(processes, timeout=60):
    """Those that still run after `timeout` seconds. In a container without an init, orphans stay as zombies."""
    for _ in range(timeout * 10):
        processes = [process for process in psutil.wait_procs(processes, timeout=0.1)[1] if not _is_zombie(process)]
        if not processes:
            break
    return processes


def _is_zombie(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
