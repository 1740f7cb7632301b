import os
import subprocess
import sys

import psutil
import pytest

from selector_service.runtime.errors import ModelError
from selector_service.runtime.isolation import run_isolated
from tests.support.commands import survivors


def test_the_function_gets_its_arguments(tmp_path):
    run_isolated("make a folder", "os:mkdir", tmp_path / "新しい folder")
    assert (tmp_path / "新しい folder").is_dir()


def test_a_failure_names_the_purpose_and_the_cause(tmp_path):
    with pytest.raises(ModelError, match=r"^cannot make a folder: FileExistsError: .*File exists"):
        run_isolated("make a folder", "os:mkdir", tmp_path)


def test_a_killed_process_is_reported():
    with pytest.raises(ModelError, match="status -9"):
        run_isolated("convert", "builtins:exec", "import os; os.kill(os.getpid(), 9)")


def test_the_process_ends_with_its_parent(tmp_path):
    os.mkfifo(tmp_path / "pid")
    work = f"import os, time; print(os.getpid(), file=open({str(tmp_path / 'pid')!r}, 'w'), flush=True); time.sleep(99)"
    script = f"from selector_service.runtime.isolation import run_isolated; run_isolated('', 'builtins:exec', {work!r})"
    with subprocess.Popen([sys.executable, "-c", script]) as parent, (tmp_path / "pid").open() as pipe:
        child = psutil.Process(int(pipe.readline()))
        parent.kill()
    assert not survivors([child], timeout=20)
