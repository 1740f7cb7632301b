"""The gateway's four ways of chatting behind one function, so that a test is written once for all of them.

reply = caller("What is the weather?", tools=[...], controls={"pin": ["stock"]}, temperature=0)
"""

import json
from dataclasses import dataclass

import grpc
from google.protobuf.json_format import MessageToDict

from toolsift.errors import ToolsiftError
from toolsift.tools import Tool


@dataclass
class Reply:
    """`message` is in OpenAI's form. For a stream, its content is all the text that was sent."""

    message: dict
    finish: str
    report: dict
    transcript: list
    approvals: list
    usage: dict | None
    raw: str

    @property
    def text(self):
        return self.message.get("content") or ""

    @property
    def calls(self):
        return self.message.get("tool_calls", [])

    @property
    def called(self):
        return [call[call["type"]]["name"] for call in self.calls]

    def results(self, content="done"):
        """A tool message for each call that is the caller's to answer."""
        return [{"role": "tool", "tool_call_id": call["id"], "content": content} for call in self.calls]


class RefusedError(Exception):
    """`status` is None for an error event in an HTTP stream."""

    def __init__(self, message, status, *, retry_after=None, retryable=True, writes=()):
        super().__init__(message)
        self.status, self.retry_after, self.retryable, self.writes = status, retry_after, retryable, list(writes)


def _conversation(messages):
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages


def sse_data(text):
    """The JSON of each event in a stream, and whether one `[DONE]` ended it."""
    data = [line.removeprefix("data: ") for line in text.split("\n") if line.startswith("data: ")]
    done = data[-1] == "[DONE]"
    return [json.loads(each) for each in (data[:-1] if done else data)], done


class HttpCaller:
    def __init__(self, gateway, *, stream=False):
        self.web, self.stream = gateway.web, stream

    def __call__(self, messages, *, controls=None, **fields):
        body = {"model": "m", "messages": _conversation(messages), **fields}
        body |= {"toolsift": controls} if controls else {}
        body |= {"stream": True, "stream_options": {"include_usage": True}} if self.stream else {}
        headers = {"content-type": "application/json"}
        response = self.web.post("/v1/chat/completions", content=json.dumps(body), headers=headers)
        if response.status_code != 200:
            error = response.json()["error"]
            raise RefusedError(
                error["message"],
                response.status_code,
                retry_after=float(response.headers.get("retry-after", 0)) or None,
                retryable=response.headers.get("x-should-retry") != "false",
                writes=error.get("writes_started", ()),
            )
        completion = _assembled(response.text) if self.stream else response.json()
        choice, report = completion["choices"][0], completion["toolsift"]
        transcript = report.get("messages", [choice["message"]])
        usage = completion.get("usage")
        return Reply(
            choice["message"], choice["finish_reason"], report, transcript, report["approvals"], usage, response.text
        )

    def call_tool(self, name, arguments, key=""):
        headers = {"content-type": "application/json"} | ({"idempotency-key": key} if key else {})
        return (
            self.web.post(f"/v1/tools/{name}", content=arguments, headers=headers).raise_for_status().json()["content"]
        )


def _assembled(text):
    """Join a stream as a naive client does, checking that it looks like one completion."""
    chunks, done = sse_data(text)
    if error := chunks[-1].get("error"):
        assert not done
        raise RefusedError(error["message"], None, retryable=False, writes=error.get("writes_started", ()))
    assert done
    assert len({chunk["id"] for chunk in chunks}) == 1
    choices = [choice for chunk in chunks for choice in chunk["choices"] if choice["index"] == 0]
    assert [at for at, choice in enumerate(choices) if "role" in choice["delta"]] == [0]
    assert [at for at, choice in enumerate(choices) if choice["finish_reason"]] == [len(choices) - 1]
    message, calls = {"content": None}, []
    for key, value in (field for choice in choices for field in choice["delta"].items()):
        if key == "tool_calls":
            _add_fragments(calls, value)
        elif value is not None:
            message[key] = message[key] + value if message.get(key) else value
    [report] = [chunk["toolsift"] for chunk in chunks if "toolsift" in chunk]
    usages = [chunk["usage"] for chunk in chunks if chunk.get("usage")]
    assert len(usages) <= 1
    choice = choices[-1] | {"message": message | ({"tool_calls": calls} if calls else {})}
    return {"choices": [choice], "toolsift": report, "usage": usages[0] if usages else None}


def _add_fragments(calls, fragments):
    for fragment in fragments:
        index = fragment.pop("index")
        if index == len(calls):
            calls.append(fragment)
        else:
            assert fragment.keys() == {"function"}
            assert fragment["function"].keys() == {"arguments"}
            calls[index]["function"]["arguments"] += fragment["function"]["arguments"]


class GrpcCaller:
    def __init__(self, gateway, *, stream=False):
        self.client, self.stream = gateway.client, stream

    def __call__(self, messages, *, controls=None, model="m", user="", **extra):
        options = {"model": model, "user": user, "extra": extra, **(controls or {})}
        if all(tool["type"] == "function" for tool in extra.get("tools", ())):
            options["tools"] = [Tool.from_openai(tool) for tool in extra.pop("tools", ())]
        match extra.get("tool_choice"):
            case str(choice) | {"function": {"name": choice}}:
                options["tool_choice"] = choice
                del extra["tool_choice"]
        messages = [_typed(message) for message in _conversation(messages)]
        try:
            events = list(self.client.stream_chat(messages, **options)) if self.stream else []
            response = events[-1].done if self.stream else self.client.chat(messages, **options)
        except ToolsiftError as error:
            raise _refused(error) from error
        message = _untyped(response.message)
        if self.stream:
            message["content"] = "".join(event.text for event in events) or None
        report = MessageToDict(response.report, True, preserving_proto_field_name=True)
        approvals = [call.id for call in response.message.tool_calls if call.needs_approval]
        usage = MessageToDict(response.usage, preserving_proto_field_name=True) or None
        transcript = [_untyped(each) for each in response.transcript]
        return Reply(message, response.finish_reason, report, transcript, approvals, usage, str(events or response))

    def call_tool(self, name, arguments, key=""):
        return self.client.call_tool(name, arguments, idempotency_key=key).content


def _refused(error):
    code = error.__cause__.code()
    status = getattr(error, "http_status", None) or {"INVALID_ARGUMENT": 400, "ALREADY_EXISTS": 409}.get(code.name)
    retryable = code is not grpc.StatusCode.FAILED_PRECONDITION
    return RefusedError(
        str(error), status, retry_after=error.retry_after_s, retryable=retryable, writes=error.writes_started
    )


def _typed(message):
    rest = dict(message)
    fields = {key: rest.pop(key) for key in ("role", "tool_call_id") if key in rest}
    if isinstance(rest.get("content"), str | None):
        fields["content"] = rest.pop("content", None)
    calls = [_typed_call(dict(call)) for call in rest.pop("tool_calls", ())]
    return fields | {"tool_calls": calls, "extra_json": json.dumps(rest)}


def _typed_call(call):
    function = call.pop("function", {})
    typed = {"id": call.pop("id"), "name": function.get("name"), "arguments_json": function.get("arguments")}
    return typed | {"extra_json": json.dumps(call)}


def _untyped(message):
    fields = {"role": message.role, "content": message.content or None}
    optional = {
        "tool_call_id": message.tool_call_id,
        "tool_calls": [_untyped_call(call) for call in message.tool_calls],
    }
    return fields | {key: value for key, value in optional.items() if value} | json.loads(message.extra_json or "{}")


def _untyped_call(call):
    extra = json.loads(call.extra_json or "{}")
    function = {"type": "function", "function": {"name": call.name, "arguments": call.arguments_json}}
    return {"id": call.id} | ({} if "type" in extra else function) | extra
