"""Real documents, and the independent judge that the benchmark relies on."""

from pathlib import Path

import pytest

from benchmarks.conformance.judge import Judge
from benchmarks.openapi import documents_in, measure
from gateway_service.compacting.compaction import TOOL_TOKEN_BUDGET
from tests.support.openapi_documents import INTEGER, body, one_operation, parameter, record
from tests.support.recording_api import Received, opened

DATA = Path(__file__).parents[5] / "shared/data/openapi"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public documents are not beside the checkout")


@needs_data
async def test_every_operation_of_every_public_document_is_a_tool_within_the_budget(api):
    tokens = []
    for location in documents_in(DATA):
        async with opened(location, base_url=api.url) as source:
            assert source.catalog.skipped == ()
            tokens += [entry.tokens for entry in source.catalog.values()]
    assert len(tokens) > 2000
    assert max(tokens) <= TOOL_TOKEN_BUDGET


@needs_data
@pytest.mark.parametrize("name", ["petstore/openapi.yaml", "qdrant/openapi.json"])
async def test_openapi_core_accepts_the_requests_made_of_generated_arguments(api, name):
    tally = await measure(DATA / name, api)
    assert (tally.faults, tally.counts["valid requests"]) == ([], 3 * tally.counts["operations"])


@pytest.mark.parametrize(
    ("target", "sent", "faults"),
    [("/things?n=1", b'{"a":1}', 0), ("/things?n=x", b'{"a":1}', 1), ("/things?n=1", b"{}", 1), ("/things", b"", 2)],
)
def test_the_judge_finds_faults_even_without_credentials(tmp_path, target, sent, faults):
    secured = {
        "security": [{"key": []}],
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "basic"}}},
    }
    inputs = {
        "parameters": [parameter("n", schema=INTEGER, required=True)],
        "requestBody": body(record(["a"], a=INTEGER)),
    }
    judge = Judge(one_operation("post", top=secured, **inputs), tmp_path / "api.json", "/things")
    assert len(judge.faults(Received("POST", target, {"Content-Type": "application/json"}, sent))) == faults
