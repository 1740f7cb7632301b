"""A model-written coding agent: its tools, its instructions, and sessions that grow to 30,000 tokens."""

from collections.abc import Iterator
from pathlib import Path

from toolsift.tools import Tool

SESSION_TOKENS = 30_000

_TOOLS = {
    "read_file": ("Read a file from the workspace, whole or between two lines.", "path start_line end_line"),
    "edit_file": ("Replace one exact piece of text in a file with another.", "path old_text new_text"),
    "write_file": ("Create a file, or overwrite it, with the given content.", "path content"),
    "run_command": ("Run a shell command in the workspace and return its output and exit status.", "command timeout"),
    "search_text": ("Search the contents of the workspace's files with a regular expression.", "pattern path"),
    "list_files": ("List the workspace's files whose paths match a glob.", "glob"),
    "update_plan": ("Record the steps of the current task and which of them are done.", "steps"),
    "fetch_url": ("Fetch a web page, such as a library's documentation, as text.", "url"),
    "git_diff": ("Show the uncommitted changes in the repository.", "path"),
    "git_commit": ("Commit the staged changes to the repository with a message.", "message"),
    "open_pull_request": ("Open a pull request from the current branch.", "title body"),
    "get_issue": ("Read an issue from the project's tracker, with its comments.", "number"),
}
TOOLS = [
    Tool(name, text, {"type": "object", "properties": {key: {"type": "string"} for key in keys.split()}})
    for name, (text, keys) in _TOOLS.items()
]
# As real agents' instructions do, these name the main tools but not all.
INSTRUCTIONS = (
    "You are a coding agent in the user's repository. Look at a file with read_file before you change it with "
    "edit_file. Prefer search_text to run_command for finding code. Keep changes small, and check them."
)

# Each session is its user turns, each with the tools that the agent then calls, in order.
_LOOK, _CHANGE = "search_text read_file read_file ", "edit_file run_command read_file edit_file run_command "
SESSIONS = [
    {"Fix the tests.": "run_command " + (_LOOK + _CHANGE) * 3},
    {
        "The parser drops the last line of a file. Find out why and fix it.": "list_files " + _LOOK * 2 + _CHANGE,
        "Add a regression test for that.": _LOOK + "write_file " + _CHANGE,
        "Good, commit it.": "git_diff git_commit",
    },
    {
        "Implement what issue 412 asks for.": "get_issue update_plan " + _LOOK * 2 + _CHANGE * 2,
        "Open a pull request.": "git_diff run_command git_commit open_pull_request",
    },
    {
        "Explain how configuration is loaded here.": "list_files " + _LOOK * 3,
        "Now make it accept TOML as well.": _LOOK + _CHANGE * 2,
    },
    {"Upgrade to the new major version of the HTTP library.": _LOOK + "fetch_url " + (_LOOK + _CHANGE) * 2},
    {
        "このモジュールのログ出力を整理してください。": _LOOK * 2 + _CHANGE,
        "ありがとう。他のモジュールも同じようにして。": (_LOOK + _CHANGE) * 2,
    },
]


def tool_outputs(steps: int) -> Iterator[str]:
    """Real source text, cut so that this many results fill a session."""
    text = "".join(
        path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parents[1].glob("*_service/*.py"))
    )
    size = 4 * SESSION_TOKENS // steps
    return ((text * 4)[step * size : (step + 1) * size] for step in range(steps))
