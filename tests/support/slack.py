"""Slack's messages and exports, in small."""

import json

# Still 7 April in UTC.
SENT_APRIL_8_IN_TOKYO = "1680908400.000100"
SENT_JUNE_4_IN_TOKYO = "1685847600.000200"


def said(text, ts):
    return {"type": "message", "user": "U1", "text": text, "ts": ts}


def write_export(folder, *messages):
    (folder / "開発").mkdir(parents=True)
    files = {
        "channels.json": [{"id": "C1", "name": "開発"}],
        "users.json": [{"id": "U1", "name": "one", "real_name": "User One"}],
        "開発/2023-04-08.json": messages,
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder
