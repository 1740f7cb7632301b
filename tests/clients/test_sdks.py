"""Stock clients, with only their base URL changed, in a turn that needs their own tool and a registered one."""

import json
import shutil
import subprocess
from pathlib import Path

import agents
import openai
import pytest

from tests.support.rig import function, user
from tests.support.scripted_llm import call, calls, fail, say, tool_results

NODE = Path(__file__).with_name("node")
QUESTION = "What is the weather here?"

pytestmark = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def base_url(rig):
    return f"{rig.gateway().url}/v1"


@pytest.fixture
def mixed_turn(rig):
    rig.llm.script(calls(call("weather"), call("locate", text="me")), calls(call("weather", text="Oslo")), say("Mild."))
    yield
    assert rig.api.names == ["weather", "weather"]
    assert len(tool_results(rig.llm.requests[-1])) == 3


def complete(client, stream, model="m", **request):
    if not stream:
        return client.chat.completions.create(model=model, **request)
    with client.chat.completions.stream(model=model, **request) as events:
        return events.get_final_completion()


def test_the_python_sdk(base_url, mixed_turn, stream):
    history, tools = [user(QUESTION)], [function("locate")]
    with openai.OpenAI(base_url=base_url, api_key="unused") as client:
        message = complete(client, stream, messages=history, tools=tools).choices[0].message
        [mine] = message.tool_calls
        history += [message, {"role": "tool", "tool_call_id": mine.id, "content": "Oslo"}]
        answer = complete(client, stream, messages=history, tools=tools)
    assert (mine.function.name, answer.choices[0].message.content) == ("locate", "Mild.")


def test_the_python_sdk_gets_the_reasoning_items_of_the_last_round_only(rig, base_url, stream):
    rig.llm.script(calls(call("weather"), extra={"reasoning": "first"}), say("Mild.", extra={"reasoning": "last"}))
    with openai.OpenAI(base_url=base_url, api_key="unused") as client:
        message = complete(client, stream, model="responses", messages=[user(QUESTION)]).choices[0].message
    assert [item["encrypted_content"] for item in message.reasoning_items] == ["last"]


def test_the_python_sdk_does_not_retry_after_a_write(rig, base_url, stream):
    rig.llm.script(calls(call("note", text="x")), fail(500))
    with openai.OpenAI(base_url=base_url, api_key="unused") as client, pytest.raises(openai.APIError) as raised:
        complete(client, stream, messages=[user("note")])
    assert (raised.value.body["writes_started"], len(rig.llm.requests)) == (["note"], 2)


async def test_the_agents_sdk(base_url, mixed_turn, stream):
    asked = []

    @agents.function_tool
    def locate(text: str) -> str:
        """Where the user is."""
        asked.append(text)
        return "Oslo"

    agents.set_tracing_disabled(True)
    async with openai.AsyncOpenAI(base_url=base_url, api_key="unused") as client:
        agent = agents.Agent("helper", tools=[locate], model=agents.OpenAIChatCompletionsModel("m", client))
        if stream:
            run = agents.Runner.run_streamed(agent, QUESTION)
            assert [event async for event in run.stream_events()]
        else:
            run = await agents.Runner.run(agent, QUESTION)
    assert (run.final_output, asked) == ("Mild.", ["me"])


@pytest.mark.skipif(not (shutil.which("node") and (NODE / "node_modules").exists()), reason=f"run `npm ci` in {NODE}")
def test_the_node_sdk(base_url, mixed_turn, stream):
    printed = subprocess.check_output(["node", NODE / "chat.js", base_url, "stream" if stream else "whole"], timeout=60)
    assert json.loads(printed) == {"answer": "Mild.", "ran": [{"text": "me"}]}
