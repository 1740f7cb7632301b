import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def stubs(root):
    return {path.name: path.read_text() for path in (root / "toolsift" / "v1").glob("*_pb2*")}


def test_the_committed_stubs_are_what_the_protos_generate(tmp_path):
    subprocess.run(["make", "protos", f"STUBS={tmp_path}", f"BIN={Path(sys.executable).parent}"], cwd=ROOT, check=True)
    assert stubs(ROOT) == stubs(tmp_path), "run `make protos`"


@pytest.mark.skipif(not shutil.which("buf"), reason="needs buf on PATH")
def test_the_protos_pass_bufs_standard_and_comment_rules():
    subprocess.run(["buf", "lint"], cwd=ROOT, check=True)
