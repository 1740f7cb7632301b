import contextlib
import json

import pytest

from tests.support.recording_api import RecordingApi, opened


@pytest.fixture
async def api():
    async with RecordingApi() as server:
        yield server


@pytest.fixture
async def other_api():
    async with RecordingApi() as server:
        yield server


@pytest.fixture
async def load(api, tmp_path):
    """`await load(document, **settings)` opens a dict, or YAML text, as a source. By default it calls `api`."""
    async with contextlib.AsyncExitStack() as stack:

        async def load(document, **settings):
            path = tmp_path / "api.yaml"
            path.write_text(document if isinstance(document, str) else json.dumps(document))
            return await stack.enter_async_context(opened(path, **{"base_url": api.url} | settings))

        yield load
