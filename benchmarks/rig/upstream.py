"""An LLM that answers at once, and a shop that counts its orders: `python -m benchmarks.rig.upstream PORT`.

Offered `place_order` and asked for "order NUMBER", the LLM calls it. A stream has `STREAM_CHUNKS` chunks of text.
"""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import httpx2
import orjson
import uvloop
from aiohttp import web

from toolsift.tools import Json, Tool
from toolsift_cli.processes import Server, answers_http, free_address

STREAM_CHUNKS = 1000
ANSWER = "Done."
PLACE_ORDER = Tool(
    "place_order",
    "Place an order in the shop.",
    {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]},
)

_HEAD = {"id": "chatcmpl-1", "created": 1, "model": "instant"}
_USAGE = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11}
_orders: Counter[int] = Counter()


class Upstream(Server):
    def __init__(self) -> None:
        address = free_address()
        self.url = f"http://{address}"
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        super().__init__("upstream", [__name__, address.partition(":")[2]], env=env)

    def is_ready(self) -> bool:
        return answers_http(f"{self.url}/orders")

    def orders(self) -> dict[str, int]:
        """How often each order was placed."""
        return dict(httpx2.get(f"{self.url}/orders", trust_env=False).json())

    def config(self, folder: Path, tools: Iterable[Tool] = ()) -> Json:
        """A gateway's configuration with this LLM, and `tools` registered through an OpenAPI document."""
        config: Json = {"upstream": {"base_url": f"{self.url}/v1"}}
        if paths := {f"/tools/{tool.name}": {"post": _operation(tool)} for tool in tools}:
            document = folder / "openapi.json"
            info = {"title": "Shop", "version": "1"}
            document.write_bytes(orjson.dumps({"openapi": "3.1.0", "info": info, "paths": paths}))
            config["sources"] = [{"name": "shop", "openapi": str(document), "base_url": self.url, "writes": "run"}]
        return config


def _operation(tool: Tool) -> Json:
    return {
        "operationId": tool.name,
        "description": tool.description,
        "requestBody": {"required": True, "content": {"application/json": {"schema": tool.parameters}}},
        "responses": {"200": {"description": "Done"}},
    }


async def _chat(request: web.Request) -> web.StreamResponse:
    body = orjson.loads(await request.read())
    if body.get("stream"):
        return await _stream(request)
    message: Json = {"role": "assistant", "content": ANSWER}
    last = body["messages"][-1]
    order = last["role"] == "user" and re.search(r"order (\d+)", last["content"])
    if order and any(tool["function"]["name"] == PLACE_ORDER.name for tool in body.get("tools", ())):
        function = {"name": PLACE_ORDER.name, "arguments": f'{{"number": {order[1]}}}'}
        message |= {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    completion = _HEAD | {"object": "chat.completion", "choices": [choice], "usage": _USAGE}
    return web.Response(body=orjson.dumps(completion), content_type="application/json")


async def _stream(request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await response.write(_event({"role": "assistant", "content": ""}))
    for word in _WORDS:
        await response.write(word)
    await response.write(_event({}, "stop") + b"data: [DONE]\n\n")
    return response


def _event(delta: Json, finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return b"data: %b\n\n" % orjson.dumps(_HEAD | {"object": "chat.completion.chunk", "choices": [choice]})


# LiteLLM ends a stream that repeats one chunk.
_WORDS = [_event({"content": f"word {number} "}) for number in range(STREAM_CHUNKS)]


async def _place_order(request: web.Request) -> web.Response:
    _orders[(await request.json())["number"]] += 1
    return web.json_response({"placed": True})


async def _list_orders(_request: web.Request) -> web.Response:
    return web.json_response(_orders)


if __name__ == "__main__":
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", _chat)
    app.router.add_post(f"/tools/{PLACE_ORDER.name}", _place_order)
    app.router.add_get("/orders", _list_orders)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None, loop=uvloop.new_event_loop())
