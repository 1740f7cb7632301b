"""Slack messages, from a workspace export or from the Events API."""

import html
import json
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from slack_sdk.signature import SignatureVerifier
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from toolsift.errors import InvalidInputError

MAX_EVENT_BYTES = 2**20

# Other subtypes are joins, edits, bots and the like.
_WRITTEN_BY_PEOPLE = (None, "thread_broadcast", "file_share", "me_message")
# <@U1>, <#C1|general>, <!here> and <https://example.com|a link>
_MARKUP = re.compile(r"<([@#!]?)([^<>|]*)(?:\|([^<>]*))?>")
_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.json")


class Message(NamedTuple):
    """`id` is the channel's id and the message's `ts`, which together are unique in a workspace."""

    id: str
    channel: str
    author: str
    sent: date
    text: str


def read_message(
    event: Mapping[str, Any], channel_id: str, names: Mapping[str, str], zone: tzinfo | None
) -> Message | None:
    """Return what a person wrote, or None for any other event. `names` gives people's and channels' names by id."""
    match event:
        case {"type": "message", "user": str(user), "ts": str(ts), "text": str(text)} if text.strip():
            if event.get("subtype") in _WRITTEN_BY_PEOPLE and not event.get("bot_id"):
                plain = _MARKUP.sub(lambda tag: tag[1].replace("!", "@") + (tag[3] or names.get(tag[2], tag[2])), text)
                sent = datetime.fromtimestamp(float(ts), zone).date()
                return Message(
                    f"{channel_id}/{ts}",
                    names.get(channel_id, channel_id),
                    names.get(user, user),
                    sent,
                    html.unescape(plain),
                )
    return None


def read_export(path: Path, zone: tzinfo | None) -> Iterator[Message]:
    """Yield the messages of an export, zipped or not."""
    try:
        if path.is_dir():
            yield from _read_folder(path, zone)
        else:
            with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive:
                yield from _read_folder(zipfile.Path(archive), zone)
    except (OSError, zipfile.BadZipFile) as error:
        raise InvalidInputError(f"{path}: cannot be read as a Slack export: {error}") from error


def _read_folder(root: Path | zipfile.Path, zone: tzinfo | None) -> Iterator[Message]:
    if not (root / "channels.json").exists():
        raise InvalidInputError(f"{root}: not a Slack export: it has no channels.json")
    channels = [channel for name in ("channels.json", "groups.json", "mpims.json") for channel in _entries(root / name)]
    people = _entries(root / "users.json")
    names = {each["id"]: each.get("real_name") or each["name"] for each in (*channels, *people)}
    ids = {channel["name"]: channel["id"] for channel in channels}
    for folder in sorted((each for each in root.iterdir() if each.is_dir()), key=lambda each: each.name):
        for name in sorted(file.name for file in folder.iterdir() if _DAY_FILE.fullmatch(file.name)):
            # A direct message's folder is named by its id.
            events = (
                read_message(event, ids.get(folder.name, folder.name), names, zone) for event in _entries(folder / name)
            )
            yield from filter(None, events)


def _entries(file: Path | zipfile.Path) -> list[dict[str, Any]]:
    try:
        entries = json.loads(file.read_bytes()) if file.exists() else []
    except ValueError as error:
        raise InvalidInputError(f"{file}: not valid JSON: {error}") from error
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InvalidInputError(f"{file}: should be a list of objects, as Slack exports it")
    return entries


def events_app(signing_secret: str, zone: tzinfo | None, receive: Callable[[Message], None]) -> Starlette:
    """Serve the Events API at `/slack/events`. Slack wants its answer within 3 s, so `receive` should only store."""
    verifier = SignatureVerifier(signing_secret)

    async def respond(request: Request) -> Response:
        body = await request.body()
        try:
            is_signed = verifier.is_valid_request(body, dict(request.headers))
        except (ValueError, TypeError):  # A timestamp that is no number, or text that Slack would not send.
            is_signed = False
        if not is_signed:
            return Response(status_code=401)
        match json.loads(body):
            case {"type": "url_verification", "challenge": challenge}:
                return JSONResponse({"challenge": challenge})
            case {"type": "event_callback", "event": {"channel": str(channel)} as event}:
                if message := read_message(event, channel, {}, zone):
                    receive(message)
        return Response()

    return Starlette(routes=[Route("/slack/events", respond, methods=["POST"])], max_body_size=MAX_EVENT_BYTES)
