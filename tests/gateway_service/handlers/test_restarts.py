"""Every kind of source at once, behind a real gateway process."""

import asyncio
import contextlib
import json
import sys

import httpx2
import psutil

from tests.support.grpc_service import InventoryServer, descriptor_set
from tests.support.scripted_llm import call, calls, say, tool_results
from tests.support.waiting import eventually
from toolsift.backend import Backend
from toolsift_cli.processes import free_address
from toolsift_cli.servers import SampleApiServer

QUESTION = "Use get_weather, convert_time, Inventory_Count and count_tasks."
CALLS = [
    ("get_weather", {"city": "Tokyo"}),
    ("convert_time", {"source_timezone": "Asia/Tokyo", "time": "09:00", "target_timezone": "UTC"}),
    ("Inventory_Count", {"parts": [{}, {}]}),
    ("count_tasks", {"owner": "aiko"}),
]


@contextlib.asynccontextmanager
async def serving_tasks(gateway):
    backend = Backend("tasks", gateway.grpc)

    @backend.tool(read_only=True)
    def count_tasks(owner: str):
        return {owner: 3}

    async with backend:
        yield


async def take_turn(web, llm, messages):
    llm.script(calls(*(call(name, arguments) for name, arguments in CALLS)), say("Done."))
    messages.append({"role": "user", "content": QUESTION})
    reply = (await web.post("/v1/chat/completions", json={"model": "scripted", "messages": messages})).json()
    messages += reply["toolsift"]["messages"]
    weather, time, stock, tasks = map(json.loads, tool_results(llm.requests[-1])[-4:])
    assert (weather["city"], time["time_difference"], stock, tasks) == ("Tokyo", "-9.0h", {"count": 2}, {"aiko": 3})


async def test_one_conversation_uses_four_kinds_of_source_and_survives_a_restart_of_each(rig, tmp_path):
    messages, api_address = [], free_address()
    async with contextlib.AsyncExitStack() as stack:
        api = stack.enter_context(SampleApiServer(tmp_path / "api.log", api_address)).wait_ready()
        inventory = stack.enter_context(InventoryServer(descriptor_set(tmp_path)))
        clock = {"name": "clock", "mcp": [sys.executable, "-m", "mcp_server_time"], "trust_read_only": True}
        sources = [api.source(), clock, {"name": "stock", "grpc": inventory.address}]
        gateway = stack.enter_context(rig.fresh_gateway(sources=sources))
        web = await stack.enter_async_context(httpx2.AsyncClient(base_url=gateway.url, timeout=60, trust_env=False))
        await eventually(lambda: "convert_time" in gateway.web.get("/v1/tools").text, 60)

        async with serving_tasks(gateway):
            await take_turn(web, rig.llm, messages)

            api.stop()
            stack.enter_context(SampleApiServer(tmp_path / "api.log", api_address)).wait_ready()
            await take_turn(web, rig.llm, messages)

            [mcp_server] = psutil.Process(gateway.process.pid).children()
            mcp_server.kill()
            await asyncio.to_thread(mcp_server.wait, 30)
            await take_turn(web, rig.llm, messages)

            inventory.stop()
            inventory.start()
            await take_turn(web, rig.llm, messages)

        async with serving_tasks(gateway):
            await take_turn(web, rig.llm, messages)
