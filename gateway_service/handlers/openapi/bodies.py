"""Choosing a request body's media type, and writing a value in it."""

import base64
import mimetypes
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiohttp.payload import BytesPayload, Payload

from gateway_service.handlers.openapi.styles import Style, to_json, to_text

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_BYTES = "application/octet-stream"
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+);base64,")


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def is_form(media_type: str) -> bool:
    return essence(media_type) in (FORM, MULTIPART)


def best_media_type(offered: Iterable[str]) -> str:
    """Prefer what a model writes best. JSON Patch comes after other JSON, as its body is not the resource."""

    def rank(media_type: str) -> list[bool]:
        plain = essence(media_type)
        json_patch = "json-patch" in plain
        return [
            plain == JSON,
            is_json(plain) and not json_patch,
            plain == "*/*",
            json_patch,
            plain == FORM,
            plain == MULTIPART,
        ]

    return max(offered, key=rank)


def concrete_media_type(media_type: str, *, is_text: bool) -> str:
    """Return the type to send for one that may be a range, such as `*/*`."""
    if "*" not in media_type:
        return media_type
    if media_type.startswith("text/"):
        return "text/plain"
    return _BYTES if is_text else JSON


@dataclass(frozen=True, slots=True)
class Encoding:
    """How a body is written. `styles`, `files` and `part_types` are about the fields of a form."""

    media_type: str
    styles: Mapping[str, Style] = field(default_factory=dict)
    files: frozenset[str] = frozenset()
    part_types: Mapping[str, str] = field(default_factory=dict)
    is_binary: bool = False

    def encode(self, value: Any) -> Payload:
        if essence(self.media_type) == MULTIPART:
            return self._multipart(value)
        if essence(self.media_type) == FORM and isinstance(value, dict):
            data = self.urlencode(value).encode()
        elif self.is_binary:
            data = _file(to_text(value))[0]
        else:
            data = (to_json(value) if is_json(self.media_type) else to_text(value)).encode()
        return BytesPayload(data, content_type=self.media_type)

    def urlencode(self, fields: Mapping[str, Any]) -> str:
        pairs = []
        for name, value in fields.items():
            if value is not None:
                # A field with no stated style is written as JSON if it is an object.
                pairs += self.styles.get(name, Style(as_json=isinstance(value, dict))).pairs(name, value)
        return "&".join(map("=".join, pairs))

    def _multipart(self, fields: Mapping[str, Any]) -> Payload:
        form = aiohttp.FormData(quote_fields=False, default_to_multipart=True)
        for name, value in fields.items():
            if name in self.styles and name not in self.files and value is not None:
                form.add_fields(*self.styles[name].pairs(name, value, str))
            else:
                for item in value if isinstance(value, list) else [value]:
                    self._add_part(form, name, item)
        return form()

    def _add_part(self, form: aiohttp.FormData, name: str, item: Any) -> None:
        stated = self.part_types.get(name)
        if item is None:
            return
        if name in self.files:
            data, media_type = _file(to_text(item))
            media_type = media_type or stated or _BYTES
            extension = "" if media_type == _BYTES else mimetypes.guess_extension(media_type) or ""
            form.add_field(name, data, content_type=media_type, filename=name + extension)
        else:
            form.add_field(
                name, to_text(item), content_type=stated or (JSON if isinstance(item, dict | list) else None)
            )


def _file(text: str) -> tuple[bytes, str | None]:
    """A file's content is given as text, or as a base64 `data:` URL, which also gives its type."""
    if match := _DATA_URL.match(text):
        return base64.b64decode(text[match.end() :]), match[1]
    return text.encode(), None
