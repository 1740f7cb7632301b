import asyncio

import httpx2
import pytest

from tests.support.sources import write_config
from tests.support.waiting import eventually
from toolsift.backend import MAX_RESULT_BYTES, Backend
from toolsift.calls import Call
from toolsift.errors import ForbiddenError, UnauthenticatedError
from toolsift_cli.processes import free_address
from toolsift_cli.servers import GatewayServer

KEYS = [{"name": "app", "key": "app-key"}, {"name": "worker", "key": "worker-key", "serve": ["tasks"]}]
TASKS = {"name": "tasks", "live": True, "writes": "run", "tools": {"hang": {"timeout_s": 0.2}}}


def web(gateway):
    return httpx2.AsyncClient(base_url=gateway.url, headers={"authorization": "Bearer app-key"}, trust_env=False)


async def call(gateway, name, **arguments):
    async with web(gateway) as client:
        return (await client.post(f"/v1/tools/{name}", json=arguments, headers={"x-request-id": "r1"})).json()


async def listed(gateway):
    async with web(gateway) as client:
        return {tool["name"]: tool["read_only"] for tool in (await client.get("/v1/tools")).json()["data"]}


async def test_decorated_functions_answer_the_gateways_calls(rig):
    gateway, stopped = rig.gateway(keys=KEYS, sources=[TASKS]), asyncio.Event()
    backend = Backend("tasks", gateway.grpc, api_key="worker-key")

    @backend.tool(name="divide", read_only=True)
    def quotient(a: float, b: float, call: Call):
        return [a / b, call.request_id]

    @backend.tool
    async def hang():
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    @backend.tool
    def dump():
        return "a" * (MAX_RESULT_BYTES + 1)

    async with backend:
        assert await listed(gateway) == {"divide": True, "dump": False, "hang": False}
        assert "too large" in (await call(gateway, "dump"))["content"]
        assert (await call(gateway, "divide", a=1, b=4))["content"] == '[0.25,"r1"]'
        assert "ZeroDivisionError" in (await call(gateway, "divide", a=1, b=0))["content"]
        assert (await call(gateway, "hang"))["is_error"]
        await asyncio.wait_for(stopped.wait(), 30)

    async def gone():
        return not await listed(gateway)

    await eventually(gone)


@pytest.mark.parametrize(("key", "error"), [("app-key", ForbiddenError), (None, UnauthenticatedError)])
async def test_a_refusal_is_raised_and_not_retried(rig, key, error):
    with pytest.raises(error):
        async with Backend("tasks", rig.gateway(keys=KEYS, sources=[TASKS]).grpc, api_key=key):
            pass


async def test_a_backend_waits_for_the_gateway_outlives_its_restart_and_stops_when_its_key_is_revoked(rig, tmp_path):
    address, config = free_address(), write_config(tmp_path, TASKS, keys=KEYS)
    backend = Backend("tasks", address, api_key="worker-key")
    backend.tool(name="ping")(lambda: "pong")
    serving = asyncio.create_task(backend.serve())
    for revoke in (False, True):
        with GatewayServer(config, rig.selector.address, grpc=address, log=tmp_path / "log") as gateway:
            await asyncio.to_thread(gateway.wait_ready)
            await eventually(lambda gateway=gateway: listed(gateway))
            assert (await call(gateway, "ping"))["content"] == "pong"
            if revoke:
                write_config(tmp_path, TASKS, keys=KEYS[:1])
                with pytest.raises(UnauthenticatedError):
                    await asyncio.wait_for(serving, 30)
            await asyncio.to_thread(gateway.stop)
