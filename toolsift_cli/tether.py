"""`python -m toolsift_cli.tether MODULE ARGS` runs a module until its standard input closes.

The system closes a parent's end of a pipe however the parent dies, so this holds even when it gets SIGKILL.
"""

import os
import runpy
import signal
import sys
import threading
import time

GRACE_S = 35.0


def _stop_with_parent() -> None:
    # Reading through sys.stdin would hold a lock that the interpreter needs in order to exit.
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_S)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    sys.argv.pop(0)
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
