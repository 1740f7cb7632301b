"""Reading tools and labelled requests from files, as people and spreadsheets save them."""

import csv
import difflib
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from selector_service.evaluation.cases import Case, Dataset
from toolsift.errors import InvalidInputError
from toolsift.messages import query_of
from toolsift.tools import Json, Tool

TOOLS_FILE = "tools.json"
CASES_FILE = "cases.jsonl"

_COLUMNS = {
    **dict.fromkeys(("request", "query", "prompt", "text", "question"), "request"),
    **dict.fromkeys(("tools", "tool", "expected", "expected_tools", "expected_tool", "label"), "tools"),
    **dict.fromkeys(("lang", "language"), "lang"),
}
_BETWEEN_NAMES = re.compile(r"""[\s,;|、"'\[\]]+""")
_NO_TOOL = ("none", "-", "not available")


def read_datasets(folder: Path) -> list[Dataset]:
    """Read a folder that has `tools.json` and `cases.jsonl`, or each such folder in it."""
    folders = [folder] if (folder / TOOLS_FILE).exists() else sorted(p.parent for p in folder.glob(f"*/{TOOLS_FILE}"))
    if not folders:
        raise InvalidInputError(f"{folder}: found no {TOOLS_FILE} in it or in its folders")
    return [read_dataset(at.resolve().name, read_tools(at / TOOLS_FILE), at / CASES_FILE) for at in folders]


def read_tools(path: Path) -> tuple[Tool, ...]:
    """Read a JSON array of OpenAI tools."""
    try:
        entries = orjson.loads(_text(path))
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InvalidInputError("should be a JSON array of OpenAI tools")
        return tuple(map(Tool.from_openai, entries))
    except (orjson.JSONDecodeError, InvalidInputError) as error:
        raise InvalidInputError(f"{path}: {error}") from error


def read_dataset(name: str, tools: Sequence[Tool], path: Path) -> Dataset:
    """Read labelled requests for `tools` from CSV or JSON Lines."""
    text = _text(path)
    names = {tool.name.casefold(): tool.name for tool in tools} | {tool.name: tool.name for tool in tools}
    cases: list[Case] = []
    for line, row in (_json_rows if text.lstrip().startswith("{") else _csv_rows)(text, path):
        try:
            cases.append(_case(row, str(len(cases) + 1), names))
        except InvalidInputError as error:
            raise InvalidInputError(f"{path}, line {line}: {error}") from error
    if not cases:
        raise InvalidInputError(f"{path}: holds no requests")
    return Dataset(name, tuple(tools), tuple(cases))


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{path}: is not UTF-8; save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')") from error


def _json_rows(text: str, path: Path) -> Iterator[tuple[int, Json]]:
    for line, content in enumerate(text.split("\n"), 1):
        if content.strip():
            try:
                yield line, {_column(key): value for key, value in orjson.loads(content).items()}
            except (orjson.JSONDecodeError, AttributeError) as error:
                raise InvalidInputError(f"{path}, line {line}: each line should be one JSON object") from error


def _csv_rows(text: str, path: Path) -> Iterator[tuple[int, Json]]:
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
        except csv.Error as error:
            raise InvalidInputError(f"{path}, line {reader.line_num}: {error}") from error
        for at, (_, row) in enumerate(rows):
            header = [_column(cell) for cell in row]
            if "request" in header and "tools" in header:
                return _under(header, rows[at + 1 :], path)
    raise InvalidInputError(f"{path}: needs a header row with 'request' and 'tools', or one JSON object on each line")


def _under(header: list[str], rows: list[tuple[int, list[str]]], path: Path) -> Iterator[tuple[int, Json]]:
    if header.count("request") + header.count("tools") > 2:
        raise InvalidInputError(f"{path}: more than one column could be the request or its tools; rename the other")
    for line, row in rows:
        if any(map(str.strip, row[len(header) :])):
            raise InvalidInputError(f"{path}, line {line}: has more cells than the header; put the request in quotes")
        if [_column(cell) for cell in row] != header:
            yield line, dict(zip(header, row, strict=False))


def _column(heading: str) -> str:
    name = "_".join(unicodedata.normalize("NFKC", heading).casefold().split())
    return _COLUMNS.get(name, name)


def _case(row: Json, number: str, names: Mapping[str, str]) -> Case:
    match row:
        case {"messages": [*messages]} if all(isinstance(message, dict) for message in messages):
            query = query_of(messages)
        case {"request": str(request)}:
            query = query_of([{"role": "user", "content": request.strip()}])
        case _:
            raise InvalidInputError("needs a 'request', or a list of 'messages'")
    if not query.text.strip():
        raise InvalidInputError("the request is empty")
    if "tools" not in row:
        raise InvalidInputError("has no 'tools'; give it, empty when no tool applies")
    identity, group, lang = (str(row.get(key) or "").strip() for key in ("id", "group", "lang"))
    needed, candidates = (_tool_names(row.get(key), names) for key in ("tools", "candidates"))
    return Case(identity or number, query, needed, group, lang.lower(), candidates)


def _tool_names(value: Any, names: Mapping[str, str]) -> frozenset[str]:
    if not isinstance(value, list):
        text = unicodedata.normalize("NFKC", str(value or "")).strip()
        value = [text] if text in names else [] if text.casefold() in _NO_TOOL else _BETWEEN_NAMES.split(text)
    return frozenset(_tool_name(str(name).strip(), names) for name in value if name)


def _tool_name(given: str, names: Mapping[str, str]) -> str:
    if name := names.get(given) or names.get(given.casefold()):
        return name
    close = difflib.get_close_matches(given, set(names.values()), n=1)
    raise InvalidInputError(f"no tool is named {given!r}" + (f"; did you mean {close[0]!r}?" if close else ""))
