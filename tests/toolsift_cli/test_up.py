import signal
import sys

import pytest
import yaml

from tests.support.commands import descendants, read_until, running, survivors
from toolsift.gateway_client import GatewayClient
from toolsift_cli.processes import answers_http, free_address


@pytest.fixture
def up(tmp_path, sample_api):
    """`toolsift up` on the sample API, ready, with the gateway's gRPC address in `.grpc`."""
    config, http, grpc = tmp_path / "toolsift.yaml", free_address(), free_address()
    config.write_text(yaml.safe_dump({"sources": [sample_api.source()]}))
    flags = ["--http", http, "--grpc", grpc, "--listen", free_address(), "--model", "compact", "--decide", "never"]
    with running(
        sys.executable, "-m", "toolsift_cli", "up", config, *flags, env={"TOOLSIFT_SELECTOR_TIMEOUT": "60"}
    ) as process:
        read_until(process, "GatewayService")
        while not answers_http(f"http://{http}/readyz"):
            assert process.poll() is None
        process.grpc = grpc
        yield process


def test_it_serves_selections_until_sigterm_and_then_has_stopped_both_services(up):
    with GatewayClient(up.grpc) as gateway:
        report = gateway.compose("Is it raining in Bergen?", model="any").report
    assert (report.selection.tool, report.selection.decided_by) == ("get_weather", "retrieval")
    services = descendants(up)
    up.send_signal(signal.SIGTERM)
    assert up.wait(60) == 0
    assert len(services) == 2
    assert not any(service.is_running() for service in services)


def test_it_stops_and_says_so_when_a_service_dies(up):
    services = descendants(up)
    next(service for service in services if "selector" in service.cmdline()).kill()
    assert up.wait(60) == 1
    assert "Error: the selector stopped with status -9" in up.stdout.read()
    assert not survivors(services)
