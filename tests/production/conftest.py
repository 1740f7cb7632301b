import pytest

from benchmarks.rig.upstream import PLACE_ORDER, Upstream
from toolsift_cli.demo.sample_api import sample_tools


@pytest.fixture(scope="package")
def upstream():
    with Upstream() as server:
        yield server.wait_ready()


@pytest.fixture(scope="package")
def shop_config(upstream, tmp_path_factory):
    """A configuration with an instant LLM and fourteen tools, of which `place_order` works."""
    return upstream.config(tmp_path_factory.mktemp("shop"), [PLACE_ORDER, *sample_tools()])
