import json

import openai
import pytest

from toolsift_cli.demo.sample_api import sample_tools

TOOLS = [tool.to_openai() for tool in sample_tools() if tool.name in ("multiply", "get_weather")]


@pytest.fixture
def ask(real_llm):
    with openai.OpenAI(base_url=real_llm.url, api_key="unused", max_retries=0) as client:
        model = client.models.list().data[0].id
        yield lambda prompt, **options: client.chat.completions.create(
            model=model, messages=[{"role": "user", "content": prompt}], **options
        )


def test_the_model_calls_the_fitting_tool(ask):
    [choice] = ask("Multiply 58 by 403", tools=TOOLS).choices
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "multiply")
    assert json.loads(call.function.arguments) == {"a": 58, "b": 403}


def test_a_named_tool_choice_is_obeyed(ask):
    choice = {"type": "function", "function": {"name": "get_weather"}}
    reply = ask("Multiply 58 by 403", tools=TOOLS, tool_choice=choice)
    assert reply.choices[0].message.tool_calls[0].function.name == "get_weather"


def test_a_streamed_reply_equals_the_whole_one_and_stops_at_the_limit(ask):
    prompt = [{"type": "text", "text": "Count from 1 to 50."}]
    whole = ask(prompt, max_tokens=8)
    *chunks, last = ask(prompt, max_tokens=8, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason == "length"
    assert last.usage == whole.usage
    assert whole.usage.completion_tokens == 8


def test_a_client_that_leaves_frees_the_model(ask):
    with ask("Count from 1 to 2000.", max_tokens=8000, stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].delta.content)
    assert ask("Hello", max_tokens=1, timeout=60).usage.completion_tokens == 1


def test_a_prompt_past_the_context_is_refused(ask):
    with pytest.raises(openai.BadRequestError, match="the limit is 8192"):
        ask("word " * 9000)
