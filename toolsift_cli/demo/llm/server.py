"""`/v1/chat/completions` and `/v1/models` for one model. Decoding is greedy, so sampling fields are ignored."""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from itertools import islice
from typing import Literal

from pydantic import BaseModel, PositiveInt, ValidationError
from pydantic import Json as JsonText
from starlette.applications import Starlette
from starlette.concurrency import iterate_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from toolsift.errors import InvalidInputError
from toolsift.messages import message_text
from toolsift.tools import Json, Tool
from toolsift_cli.demo.llm.model import Model
from toolsift_cli.demo.llm.replies import call_opening, deltas

DEFAULT_MAX_TOKENS = 200


class Function(BaseModel):
    name: str
    arguments: JsonText[Json] = {}


class Call(BaseModel):
    function: Function


class Message(BaseModel):
    role: str
    content: str | list[Json] | None = None
    tool_calls: list[Call] | None = None


class ChatRequest(BaseModel):
    messages: list[Message]
    tools: list[Json] | None = None
    tool_choice: Literal["auto", "none", "required"] | Call | None = None
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    stream: bool | None = None
    stream_options: Json | None = None

    def opening(self) -> str:
        """What `tool_choice` obliges the reply to begin with."""
        if isinstance(self.tool_choice, Call):
            return call_opening(self.tool_choice.function.name)
        return call_opening(None) if self.tool_choice == "required" else ""


class Completion:
    """One reply. Its finish reason and usage are known once `deltas` has been read to its end."""

    def __init__(self, model: Model, chat: ChatRequest) -> None:
        offered = [] if chat.tool_choice == "none" else map(Tool.from_openai, chat.tools or [])
        messages = [message | {"content": message_text(message)} for message in chat.model_dump()["messages"]]
        self._model, self._opening = model, chat.opening()
        self._tools = {tool.name: tool for tool in offered}
        self._prompt = model.prompt(messages, [tool.to_openai() for tool in self._tools.values()], self._opening)
        self._written: list[int] = []
        room = model.context_tokens - len(self._prompt)
        if room <= 0:
            raise InvalidInputError(f"the prompt has {len(self._prompt)} tokens; the limit is {model.context_tokens}")
        self._limit = min(room, chat.max_completion_tokens or chat.max_tokens or DEFAULT_MAX_TOKENS)
        self.header = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model.name}
        self.finish_reason = "stop"

    def deltas(self) -> Iterator[Json]:
        for delta in deltas(self._drafts(), self._tools):
            if "tool_calls" in delta:
                self.finish_reason = "tool_calls"
            yield delta

    def usage(self) -> Json:
        read, written = len(self._prompt), len(self._written)
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    def _drafts(self) -> Iterator[str]:
        for token in islice(self._model.generate(self._prompt), self._limit):
            self._written.append(token)
            yield self._opening + self._model.tokenizer.decode(self._written)
        if len(self._written) == self._limit:
            self.finish_reason = "length"


class Api:
    """The routes. Requests take turns at the model, and one whose client has left gives up its turn."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._turn = asyncio.Lock()

    async def models(self, _: Request) -> Response:
        entry = {"id": self._model.name, "object": "model", "created": 0, "owned_by": "local"}
        return JSONResponse({"object": "list", "data": [entry]})

    async def chat(self, request: Request) -> Response:
        try:
            chat = ChatRequest.model_validate_json(await request.body())
            completion = Completion(self._model, chat)
        except (ValidationError, InvalidInputError) as error:
            return JSONResponse({"error": {"message": str(error), "type": "invalid_request_error"}}, 400)
        if chat.stream:
            with_usage = bool((chat.stream_options or {}).get("include_usage"))
            return StreamingResponse(self._events(completion, with_usage), media_type="text/event-stream")
        return JSONResponse(await self._whole(completion, request))

    async def _whole(self, completion: Completion, request: Request) -> Json:
        text, calls = "", []
        async with self._turn:
            async for delta in iterate_in_threadpool(completion.deltas()):
                text += delta.get("content", "")
                calls += delta.get("tool_calls", [])
                if await request.is_disconnected():
                    break
        message = {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {})
        choice = {"index": 0, "message": message, "finish_reason": completion.finish_reason}
        return completion.header | {"object": "chat.completion", "choices": [choice], "usage": completion.usage()}

    async def _events(self, completion: Completion, with_usage: bool) -> AsyncIterator[str]:
        def event(**fields: object) -> str:
            return f"data: {json.dumps(completion.header | {'object': 'chat.completion.chunk'} | fields)}\n\n"

        def chunk(delta: Json, finish_reason: str | None = None) -> str:
            return event(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

        yield chunk({"role": "assistant"})
        async with self._turn:
            async for delta in iterate_in_threadpool(completion.deltas()):
                if delta:
                    yield chunk(delta)
        yield chunk({}, completion.finish_reason)
        if with_usage:
            yield event(choices=[], usage=completion.usage())
        yield "data: [DONE]\n\n"


def create_app(model: Model) -> Starlette:
    api = Api(model)
    return Starlette(
        routes=[Route("/v1/models", api.models), Route("/v1/chat/completions", api.chat, methods=["POST"])]
    )
