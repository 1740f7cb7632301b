import signal
import subprocess
import sys

import pytest

from selector_service.runtime.cache import SEAL, build_once, cache_root
from selector_service.runtime.errors import ModelError


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLSIFT_CACHE_DIR", str(tmp_path / "cache"))


def write_weights(folder):
    (folder / "part").mkdir()
    (folder / "part/weights").write_bytes(b"right")


def must_not_build(folder):
    pytest.fail("built again")


def test_the_cache_follows_its_own_variable_then_xdg(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_root() == tmp_path / "cache"
    monkeypatch.delenv("TOOLSIFT_CACHE_DIR")
    assert cache_root() == tmp_path / "xdg/toolsift"


def test_a_key_is_built_once_and_another_key_gets_another_folder():
    folder = build_once("models", "a", write_weights)
    assert build_once("models", "a", must_not_build) == folder
    assert build_once("models", "b", write_weights) != folder


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "part/weights").write_bytes(b"wrong"),
        lambda folder: (folder / "part/weights").write_bytes(b""),
        lambda folder: (folder / "part/weights").unlink(),
        lambda folder: (folder / SEAL).unlink(),
        lambda folder: (folder / SEAL).write_bytes(b"\xff\xfe"),
    ],
    ids=["same size", "emptied", "missing", "unsealed", "garbled seal"],
)
def test_a_damaged_entry_is_built_again(damage):
    damage(build_once("models", "a", write_weights))
    assert (build_once("models", "a", write_weights) / "part/weights").read_bytes() == b"right"


def test_what_a_killed_build_left_behind_is_not_used():
    script = """
import os
from selector_service.runtime.cache import build_once
build_once("models", "a", lambda folder: ((folder / "half").touch(), os.kill(os.getpid(), 9)))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert sorted(path.name for path in build_once("models", "a", write_weights).iterdir()) == [SEAL, "part"]


def test_replicas_that_start_together_build_once_between_them():
    script = """
import os, sys
from selector_service.runtime.cache import build_once

def build(folder):
    print("building")
    (folder / "builder").write_text(str(os.getpid()))
    (folder / "weights").write_bytes(os.urandom(20_000_000))

print("ready", flush=True)
sys.stdin.read()
print((build_once("models", "a", build) / "builder").read_text())
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    replicas = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    assert [replica.stdout.readline() for replica in replicas] == ["ready\n"] * 3
    for replica in replicas:
        replica.stdin.close()
    said = []
    for replica in replicas:
        with replica:
            said.append(replica.stdout.read().split())
    assert sum("building" in words for words in said) == 1
    assert len({words[-1] for words in said}) == 1


def test_a_cache_that_cannot_be_written_names_the_remedy(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(ModelError, match="TOOLSIFT_CACHE_DIR"):
        build_once("models", "a", write_weights)
