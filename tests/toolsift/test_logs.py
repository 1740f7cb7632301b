import json
import subprocess
import sys

import pytest

from toolsift.logs import begin_request

PROGRAM = """
import logging, structlog
from toolsift.logs import begin_request, configure_logging
configure_logging()
begin_request("abc")
structlog.get_logger().debug("hidden")
structlog.get_logger().info("chose", tool="天気", odd="\\ud800")
logging.getLogger("library").info("GET /?key=secret")
logging.getLogger("library").warning("slow %s", "disk")
"""


def test_off_a_terminal_every_line_is_json_with_the_request_id():
    output = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    ours, theirs = map(json.loads, output.stderr.splitlines())
    assert ours.items() >= {"event": "chose", "tool": "天気", "level": "info", "request_id": "abc"}.items()
    assert theirs.items() >= {"event": "slow disk", "logger": "library", "request_id": "abc"}.items()


def test_a_quiet_log_keeps_its_audit_lines():
    program = PROGRAM.replace("configure_logging()", "configure_logging('warning')")
    program += "structlog.get_logger().info('tool call', audit=True)"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert [json.loads(line)["event"] for line in output.stderr.splitlines()] == ["slow disk", "tool call"]


@pytest.mark.parametrize("offered", [None, "", "two\nlines", "日本語", "x" * 200])
async def test_an_id_that_could_not_travel_in_a_header_is_replaced(offered):
    first, second = begin_request(offered), begin_request(offered)
    assert first.isascii()
    assert first.isalnum()
    assert first != second
