"""A loopback LLM that plays a script, and refuses what a strict provider would.

    with ScriptedLLM(calls(call("add", a=1, b=2)), say("It is 3.")) as llm:
        ...  # use llm.url as the base URL; llm.requests holds the bodies that arrived

A step is a `Step`, or a function from the request's body to one. Leaving the block, or `verify()`, fails on a refused
request, a request past the script or an unused step. `ScriptedLLM(always=say("ok"))` answers any number of requests.
It serves Chat Completions and Responses, streamed or not, from a thread of its own.
"""

import asyncio
import json
import re
import threading
import uuid
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


@dataclass
class Step:
    text: str | None = None
    calls: tuple = ()
    finish: str | None = None
    extra: dict = field(default_factory=dict)  # further fields of the message
    status: int = 200
    body: object = None  # sent as it is, in place of a completion
    headers: dict = field(default_factory=dict)
    events: list | None = None  # sent as they are, in place of a stream; a threading.Event among them is awaited
    gate: threading.Event | None = None  # awaited before anything is sent


def call(name, arguments=None, /, **named):
    """A tool call. `arguments` may be a dict or raw text."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or named, ensure_ascii=False)
    return {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": {"name": name, "arguments": text}}


def say(text, **options):
    return Step(text=text, **options)


def calls(*made, **options):
    return Step(calls=made, **options)


def fail(status, message="the LLM failed", headers=None):
    error = {"message": message, "type": "server_error", "param": None, "code": None}
    return Step(status=status, body={"error": error}, headers=headers or {})


def chunk(delta=None, finish=None, index=0, **fields):
    choices = [] if delta is None else [{"index": index, "delta": delta, "finish_reason": finish}]
    return {
        "id": "chatcmpl-s",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": choices,
    } | fields


def tool_names(body):
    """The names of the tools in a request of either dialect."""
    return [tool.get(tool["type"], tool).get("name", tool["type"]) for tool in body.get("tools", [])]


def tool_results(body):
    """The contents of a chat request's tool messages."""
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


class ScriptedLLM:
    def __init__(self, *steps, always=None, models=("scripted",)):
        self.steps, self.always, self.models = deque(steps), always, models
        self.requests, self.headers, self.faults = [], [], []
        self.asked, self.abandoned = threading.Event(), threading.Event()

    def script(self, *steps):
        """Start a new script, forgetting the earlier requests."""
        self.steps = deque(steps)
        for record in (self.requests, self.headers, self.faults, self.asked, self.abandoned):
            record.clear()

    def verify(self):
        assert not self.faults, self.faults
        assert not self.steps, f"{len(self.steps)} scripted steps were never asked for"

    def __enter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/v1/{route:chat/completions|responses|embeddings}", self._answer)
        app.router.add_get("/v1/models", self._list_models)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    def __exit__(self, kind, error, traceback):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if error is None:
            self.verify()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _list_models(self, request):
        data = [{"id": name, "object": "model", "created": 1, "owned_by": "tests"} for name in self.models]
        return web.json_response({"object": "list", "data": data})

    async def _answer(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        self.asked.set()
        step = self._next_step(body)
        try:
            await _opened(step.gate)
            return await _play(step, request, body)
        except (asyncio.CancelledError, ConnectionError):
            self.abandoned.set()
            raise

    def _next_step(self, body):
        try:
            _check_tools(body)
            _check_transcript(body)
            assert self.steps or self.always, "a request came after the script's end"
            step = self.steps.popleft() if self.steps else self.always
            return step(body) if callable(step) else step
        except AssertionError as fault:
            self.faults.append(str(fault))
            return fail(400, f"scripted LLM: {fault}")


def _check_tools(body):
    names = tool_names(body)
    assert "toolsift" not in body, "the gateway's own field reached the LLM"
    assert body.get("tools") != [], "tools is empty"
    assert names or not {"tool_choice", "parallel_tool_calls"} & body.keys(), "tool settings came without tools"
    assert len(names) <= 128, f"{len(names)} tools"
    assert len(set(names)) == len(names), f"a tool is declared twice: {names}"
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in names), f"a bad tool name: {names}"
    for tool in body.get("tools", []):
        assert len(tool.get("function", tool).get("description", "")) <= 1024, "a description is too long"
    choice = body.get("tool_choice")
    if isinstance(choice, dict) and choice["type"] == "function":
        assert choice.get("function", choice)["name"] in names, "tool_choice names a tool that was not sent"


def _check_transcript(body):
    waiting = []
    for message in body.get("messages", []):
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting, f"{message['tool_call_id']} answers no open call"
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, f"calls without a result: {waiting}"
        assert message.get("tool_calls") != [], "tool_calls is empty"
        waiting = [made["id"] for made in message.get("tool_calls") or []]
        assert len(set(waiting)) == len(waiting), f"call ids repeat: {waiting}"
        assert all(0 < len(name) <= 40 for name in waiting), f"a bad call id: {waiting}"
    assert not waiting, f"calls without a result: {waiting}"


async def _opened(gate):
    while gate is not None and not gate.is_set():  # noqa: ASYNC110 - the event belongs to another thread
        await asyncio.sleep(0.005)


async def _play(step, request, body):
    responses = request.match_info["route"] == "responses"
    if isinstance(step.body, str):
        return web.Response(text=step.body, status=step.status, headers=step.headers)
    if step.body is not None or not body.get("stream"):
        whole = step.body or (_response if responses else _completion)(step, body)
        return web.json_response(whole, status=step.status, headers=step.headers)
    stream = web.StreamResponse(headers={"Content-Type": "text/event-stream", **step.headers})
    await stream.prepare(request)
    for event in (_response_events if responses else _chunks)(step, body) if step.events is None else step.events:
        if isinstance(event, threading.Event):
            await _opened(event)
        elif isinstance(event, bytes):
            await stream.write(event)
        else:
            await stream.write(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
    return stream


def _finish(step):
    return step.finish or ("tool_calls" if step.calls else "stop")


def _halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part] if text else []


def _completion(step, body):
    message = {"role": "assistant", "content": step.text, "refusal": None, **step.extra}
    if step.calls:
        message["tool_calls"] = list(step.calls)
    choices = [
        {"index": index, "message": message, "finish_reason": _finish(step), "logprobs": None}
        for index in range(body.get("n", 1))
    ]
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": "chat.completion", "created": 1}
    return head | {"model": body.get("model", "m"), "choices": choices, "usage": USAGE}


def _chunks(step, body):
    deltas = [{"role": "assistant", **step.extra}, *({"content": part} for part in _halves(step.text))]
    for index, made in enumerate(step.calls):
        deltas.append({"tool_calls": [made | {"index": index, "function": made["function"] | {"arguments": ""}}]})
        for part in _halves(made["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "model": body.get("model", "m")}
    for index in range(body.get("n", 1)):
        yield from (chunk(delta, index=index, **head) for delta in deltas)
        yield chunk({}, _finish(step), index, **head)
    if body.get("stream_options", {}).get("include_usage"):
        yield chunk(usage=USAGE, **head)
    yield "[DONE]"


def _response(step, body):
    output = []
    if "reasoning" in step.extra:
        output.append({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": step.extra["reasoning"]})
    if step.text:
        content = [{"type": "output_text", "text": step.text, "annotations": [], "logprobs": []}]
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        )
    output += [
        {"type": "function_call", "id": f"fc_{index}", "call_id": made["id"], **made["function"]}
        for index, made in enumerate(step.calls)
    ]
    cut = step.finish == "length"
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": 1,
        "model": body.get("model", "m"),
        "status": "incomplete" if cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
        "output": output,
        "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15},
    }


def _response_events(step, body):
    response = _response(step, body)
    yield {"type": "response.created", "response": response | {"output": [], "status": "in_progress", "usage": None}}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        blank = {name: empty for name, empty in (("arguments", ""), ("content", [])) if name in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | blank}
        for part in _halves(step.text if item["type"] == "message" else None):
            yield {"type": "response.output_text.delta", "delta": part, **place}
        for part in _halves(item.get("arguments")):
            yield {"type": "response.function_call_arguments.delta", "delta": part, **place}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}
