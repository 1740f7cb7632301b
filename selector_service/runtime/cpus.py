"""How many threads this process can keep busy."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def cpu_limit(root: Path = Path("/")) -> int:
    """The CPUs that this process may run on, lowered to the tightest cgroup quota over it. `root` holds proc and sys.

    A fraction rounds down, to one at least: a thread that is throttled stalls those that wait for it.
    """
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cpus, *_quotas(root)]))


def _quotas(root: Path) -> Iterator[int]:
    for group in _groups(root):
        # cgroup v2 has "QUOTA PERIOD" in one file, and v1 a file for each. No limit is "max" in v2 and -1 in v1.
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in files for word in (group / name).read_text().split())
                if quota > 0:
                    yield quota // period


def _groups(root: Path) -> Iterator[Path]:
    """This process's cgroups and their ancestors. A container often sees its own group at the top."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            path = PurePosixPath(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / group for group in (path, *path.parents))
