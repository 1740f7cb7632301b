import os
import subprocess
import sys

import pytest

from selector_service.runtime.cpus import cpu_limit

pytestmark = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")

V1 = "4:cpu,cpuacct:/docker/abc"


def machine(root, membership, files):
    for name, text in {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"cpu.max": "100000 100000"}),
        ("0::/", {"cpu.max": "25000 100000"}),
        ("0::/", {"cpu.max": "190000 100000"}),
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "50000 50000"}),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "100000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}),
    ],
)
def test_a_quota_below_two_cpus_gives_one_thread(tmp_path, membership, files):
    assert cpu_limit(machine(tmp_path, membership, files)) == 1


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {}),
        ("0::/", {"cpu.max": "max 100000"}),
        ("0::/", {"cpu.max": "900000000 100000"}),
        ("0::/ours", {"theirs/cpu.max": "100000 100000"}),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000"}),
    ],
)
def test_without_a_tighter_quota_every_allowed_cpu_counts(tmp_path, membership, files):
    assert cpu_limit(machine(tmp_path, membership, files)) == len(os.sched_getaffinity(0))


def test_a_process_pinned_to_one_cpu_gets_one_thread():
    script = """
import os
from selector_service.runtime.cpus import cpu_limit
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(cpu_limit())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"
