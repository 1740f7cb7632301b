import json
import subprocess
import sys

import pytest

from gateway_service.sources.descriptions import read_descriptions
from tests.support import mcp_server
from tests.support.openapi_documents import document
from tests.support.scripted_llm import ScriptedLLM, fail, say


def reply(description, *examples):
    return say(f"```json\n{json.dumps({'description': description, 'examples': examples})}\n```")


class Project:
    def __init__(self, folder, llm):
        self.folder, self.llm, self.file = folder, llm, folder / "words.yaml"
        source = {"name": "shop", "openapi": "api.json", "descriptions": "words.yaml", "exclude": "hidden"}
        (folder / "toolsift.yaml").write_text(json.dumps({"upstream": {"base_url": llm.url}, "sources": [source]}))

    def publish(self, **summaries):
        paths = {f"/{name}": {"get": {"operationId": name, "summary": text}} for name, text in summaries.items()}
        (self.folder / "api.json").write_text(json.dumps(document(paths)))

    def run(self, command, *flags):
        arguments = [sys.executable, "-m", "toolsift_cli", command, self.folder / "toolsift.yaml", *flags]
        return subprocess.run(arguments, capture_output=True, text=True)

    def describe(self, *steps, flags=()):
        self.llm.script(*steps)
        result = self.run("describe", "--concurrency=1", *flags)
        self.llm.verify()
        return result

    def descriptions(self):
        return {name: entry.description for name, entry in read_descriptions(self.file).tools.items()}


@pytest.fixture
def project(tmp_path):
    with ScriptedLLM() as llm:
        yield Project(tmp_path, llm)


def test_each_offered_tool_is_described_in_each_language_and_the_gateway_shows_it(project):
    project.publish(inv="Inv.", hidden="Hidden.")
    project.describe(
        reply("List\ninvoices.", "What do I owe?"), reply("請求書", "未払いは？"), flags=["--language", "en,ja"]
    )
    assert project.llm.requests[1]["messages"][-1]["content"].endswith("in Japanese.")
    assert read_descriptions(project.file).tools["inv"].examples == ("What do I owe?", "未払いは？")
    assert project.file.read_text().startswith("# Model-written")
    assert json.loads(project.run("tools", "--json").stdout)[0]["function"]["description"] == "List invoices."


def test_a_failed_run_resumes_and_a_later_one_redoes_only_what_changed_and_was_not_edited(project):
    project.publish(a="A.", b="B.", c="C.")
    failed = project.describe(reply("A one", "x"), reply("B one", "x"), fail(500, "out of memory"))
    assert (failed.returncode, failed.stderr.splitlines()[-1]) == (1, "Error: out of memory")
    assert "1 written, 2 up to date" in project.describe(reply("C one", "x")).stdout

    project.file.write_text(project.file.read_text().replace("A one", "A by hand"))
    project.publish(a="A, changed.", b="B, changed.", c="C.")
    assert "1 written, 1 up to date, 1 edited" in project.describe(reply("B two", "x")).stdout
    assert project.descriptions() == {"a": "A by hand", "b": "B two", "c": "C one"}


def test_a_server_that_refuses_a_response_format_and_a_reply_that_is_no_json_cost_only_that_tool(project):
    project.publish(a="A.", b="B.")
    result = project.describe(fail(400), say("Sorry."), say("{}"), reply("B one", "x"))
    assert ["response_format" in request for request in project.llm.requests] == [True, False, False, False]
    assert (result.returncode, project.descriptions()) == (1, {"b": "B one"})
    assert "no usable reply for a" in result.stderr


def test_a_name_that_two_servers_of_one_file_share_is_not_described(project):
    server = {"command": sys.executable, "args": [mcp_server.__file__]}
    (project.folder / "servers.json").write_text(json.dumps({"mcpServers": {"wiki": server, "drive": server}}))
    config = {"upstream": {"base_url": project.llm.url}, "sources": [{"name": "desk", "mcp": "servers.json"}]}
    (project.folder / "toolsift.yaml").write_text(json.dumps(config))
    assert (project.describe().returncode, project.llm.requests) == (0, [])
