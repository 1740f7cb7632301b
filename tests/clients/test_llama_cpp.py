import httpx2
import pytest

from tests.support.callers import HttpCaller
from tests.support.rig import user


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_llama_cpp_calls_a_real_api_and_answers(llama_cpp, sample_api, start_gateway, api):
    gateway = start_gateway({"upstream": {"base_url": llama_cpp.url, "api": api}, "sources": [sample_api.source()]})
    with httpx2.Client(base_url=gateway.url, timeout=600, trust_env=False) as gateway.web:
        for stream in (False, True):
            ask, question = HttpCaller(gateway, stream=stream), user("What is 12 multiplied by 34?")
            reply = ask([question], temperature=0)
            assert reply.report["ran"] == ["multiply"]
            assert "408" in reply.transcript[1]["content"]
            assert "408" in reply.text
        assert ask([question, *reply.transcript, user("Thank you!")], max_tokens=16, tool_choice="none").text
