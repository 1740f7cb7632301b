import re

import pytest

from tests.support.sources import answer, registry_of, write_functions
from tests.support.waiting import eventually
from toolsift.errors import InvalidInputError

FUNCTIONS = """
    import functools, socket
    from os.path import join

    def add(a: int, b: int): return a + b

    @functools.cache
    def cached(): return 1

    def _private(): ...

    def connect(peer: socket.socket): ...
"""


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("desk_tools.py", ["add", "cached"]),
        ("desk_tools", ["add", "cached"]),
        ("desk_tools.py:add", ["add"]),
        (["desk_tools:add", "desk_tools:_private"], ["_private", "add"]),
    ],
)
async def test_a_file_or_module_gives_its_own_public_functions_or_the_named_ones(tmp_path, target, names):
    write_functions(tmp_path, FUNCTIONS, "desk_tools.py")
    async with registry_of(tmp_path, {"name": "desk", "python": target}) as registry:
        assert list(registry.catalog) == names
        assert [skipped.name for skipped in registry.catalog.skipped] == ["connect"] * ("cached" in names)
        assert await answer(registry, "add", {"a": 2, "b": 3}) == 5


@pytest.mark.parametrize(
    ("code", "target", "message"),
    [
        ("1 / 0", "tools.py", "tools.py: line 2: cannot be imported: ZeroDivisionError"),
        ("def", "tools.py", "SyntaxError"),
        ("", "tools.py", "has no public functions"),
        (FUNCTIONS, "tools.py:sum", "no function named 'sum'"),
        (FUNCTIONS, "tools.py:connect", "type hints of connect have no JSON form"),
        ("", "no_such_module", "No module named 'no_such_module'"),
    ],
)
async def test_code_that_cannot_be_used_stops_the_start(tmp_path, code, target, message):
    write_functions(tmp_path, code)
    with pytest.raises(InvalidInputError, match=re.escape(message)):
        async with registry_of(tmp_path, {"name": "desk", "python": target}):
            pass


async def test_an_edited_file_is_run_again_and_a_broken_edit_keeps_the_last_good_tools(tmp_path):
    source = {"name": "desk", "python": write_functions(tmp_path, "def one(): return 1")}
    async with registry_of(tmp_path, source) as registry:
        write_functions(tmp_path, "def two(: return 2")
        assert "SyntaxError" in await eventually(lambda: registry.problems.get("desk"))
        assert await answer(registry, "one") == 1
        write_functions(tmp_path, "def two(): return 2")
        await eventually(lambda: list(registry.catalog) == ["two"])
        assert not registry.problems
