import json
import shutil
import time
from datetime import date
from zoneinfo import ZoneInfo

import pytest
from slack_sdk.signature import SignatureVerifier
from starlette.testclient import TestClient

from examples.task_capture.slack import Message, events_app, read_export
from tests.support.slack import SENT_APRIL_8_IN_TOKYO, said, write_export
from toolsift.errors import InvalidInputError

TOKYO = ZoneInfo("Asia/Tokyo")


@pytest.mark.parametrize("zipped", [False, True])
def test_an_export_gives_what_people_wrote_in_plain_text_on_the_teams_day(tmp_path, zipped):
    text = "<@U1> see <https://example.com/pr|the PR> &amp; <#C1>"
    others = [
        said("joined", "1.1") | {"subtype": "channel_join"},
        said("beep", "1.2") | {"bot_id": "B1"},
        said(" ", "1.3"),
    ]
    path = write_export(tmp_path / "export", said(text, SENT_APRIL_8_IN_TOKYO), *others)
    if zipped:
        path = tmp_path / shutil.make_archive(path, "zip", path)
    assert list(read_export(path, TOKYO)) == [
        Message(f"C1/{SENT_APRIL_8_IN_TOKYO}", "開発", "User One", date(2023, 4, 8), "@User One see the PR & #開発")
    ]


def test_a_folder_that_is_no_export_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="not a Slack export"):
        list(read_export(tmp_path, TOKYO))


def post(payload, secret="secret", age_s=0):
    received, body, timestamp = [], json.dumps(payload), str(int(time.time()) - age_s)
    signature = SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body)
    headers = {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": signature}
    client = TestClient(events_app("secret", TOKYO, received.append))
    return client.post("/slack/events", content=body, headers=headers), received


EVENT = {"type": "event_callback", "event": said("Review this", SENT_APRIL_8_IN_TOKYO) | {"channel": "C1"}}


def test_a_signed_event_has_the_id_that_it_has_in_an_export():
    response, received = post(EVENT)
    assert (response.status_code, [message.id for message in received]) == (200, [f"C1/{SENT_APRIL_8_IN_TOKYO}"])


def test_slacks_challenge_is_answered():
    assert post({"type": "url_verification", "challenge": "abc"})[0].json() == {"challenge": "abc"}


@pytest.mark.parametrize("fault", [{"secret": "another"}, {"age_s": 600}])
def test_a_wrongly_signed_or_old_event_is_refused(fault):
    response, received = post(EVENT, **fault)
    assert (response.status_code, received) == (401, [])
