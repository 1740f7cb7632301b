import pytest
from structlog.testing import capture_logs

from tests.support.sources import answer, registry_of, write_functions

FUNCTIONS = '''
    @tool(read_only=True, examples=["where is my parcel"])
    def get_order():
        """Get an order."""
        return [1]

    def add_order(): ...

    def delete_order(): ...
'''


@pytest.fixture
def shop(tmp_path):
    return {"name": "shop", "python": write_functions(tmp_path, FUNCTIONS)}


@pytest.mark.parametrize(
    ("options", "policies"),
    [
        ({}, "read ask ask"),
        ({"writes": "Run"}, "read run run"),
        ({"writes": "hide"}, "read - -"),
        ({"trust_read_only": False}, "ask ask ask"),
        ({"writes": "hide", "tools": {"add_order": {"writes": "run"}}}, "read run -"),
        ({"writes": "run", "tools": {"get_order": {"writes": "ask"}, "add_order": {"writes": "hide"}}}, "ask - run"),
        ({"tools": {"get_order": {"read_only": False}, "add_order": {"read_only": True}}}, "ask read ask"),
        ({"include": ["get_*", "DELETE*"], "exclude": "delete_order"}, "read - -"),
    ],
)
async def test_the_configuration_decides_what_runs_asks_or_is_left_out(tmp_path, shop, options, policies):
    async with registry_of(tmp_path, shop | options) as registry:
        catalog = registry.catalog
    names = ["get_order", "add_order", "delete_order"]
    assert " ".join(catalog[name].policy if name in catalog else "-" for name in names) == policies
    assert {skipped.name for skipped in catalog.skipped} == set(names) - catalog.keys()


async def test_a_prefixed_tool_can_be_named_either_way(tmp_path, shop):
    options = {"prefix": "eu_", "exclude": "eu_delete*", "pin": "get_*", "tools": {"eu_add_order": {"writes": "run"}}}
    async with registry_of(tmp_path, shop | options) as registry:
        assert {name: entry.policy for name, entry in registry.catalog.items()} == {
            "eu_add_order": "run",
            "eu_get_order": "read",
        }
        assert registry.catalog.pinned == ("eu_get_order",)


async def test_an_override_wins_over_the_descriptions_file_and_that_over_the_source(tmp_path, shop):
    (tmp_path / "better.yaml").write_text(
        "tools: {get_order: {description: Filed., examples: [注文は？]}, add_order: {description: Filed.}}"
    )
    override = {"name": "track", "description": "Configured.", "examples": "track it", "pin": True}
    async with registry_of(
        tmp_path, shop | {"descriptions": "better.yaml", "tools": {"get_order": override}}
    ) as registry:
        track = registry.catalog["track"]
        assert (track.tool.description, track.pinned) == ("Configured.", True)
        assert set(track.tool.examples) == {"track it", "where is my parcel", "注文は？"}
        assert registry.catalog["add_order"].tool.description == "Filed."
        assert await answer(registry, "track") == [1]


async def test_a_name_that_several_tools_want_goes_to_none(tmp_path, shop):
    code = "def get_order(): return [2]\ndef find_tools(): ..."
    depot = {"name": "depot", "python": write_functions(tmp_path, code, "depot.py")}
    async with registry_of(tmp_path, shop | {"include": "get*"}, depot) as registry:
        assert list(registry.catalog) == ["depot_find_tools", "depot_get_order", "shop_get_order"]
        assert [await answer(registry, f"{source}_get_order") for source in ("shop", "depot")] == [[1], [2]]


async def test_narrowing_gives_the_same_object_for_the_same_sources(tmp_path, shop):
    async with registry_of(tmp_path, shop, shop | {"name": "eu", "prefix": "eu_", "include": "get*"}) as registry:
        catalog = registry.catalog
    assert list(catalog.only(["eu"])) == ["eu_get_order"]
    assert catalog.only(["eu"]) is catalog.only({"eu", "unknown"})
    assert catalog.only(None) is catalog.only(["eu", "shop"]) is catalog
    assert not catalog.only([])


async def test_a_pattern_or_override_that_names_no_tool_is_reported(tmp_path, shop):
    with capture_logs() as logs:
        async with registry_of(tmp_path, shop | {"exclude": "delte_*", "tools": {"add": {"writes": "hide"}}}):
            pass
    assert [line["names"] for line in logs if line["log_level"] == "warning"] == [["add", "delte_*"]]


async def test_an_override_under_a_name_that_it_does_not_act_on_is_reported(tmp_path, shop):
    overrides = {"add_order": {"name": "buy"}, "buy": {"writes": "hide"}}
    async with registry_of(tmp_path, shop | {"tools": overrides}) as registry:
        assert registry.unmatched == {"shop": ["buy"]}
