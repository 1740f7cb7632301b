"""The tasks as a CSV file and as a Gantt chart."""

import csv
import html
import io
import unicodedata
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from string import Template

from .store import Task

_COLUMNS = ("task", "start_date", "end_date", "channel", "author", "message")
_MAX_TICKS = 10
_PAGE = Template(Path(__file__).with_name("gantt.html").read_text(encoding="utf-8"))


def write_reports(tasks: Sequence[Task], folder: Path) -> None:
    # Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark.
    for name, content in (("tasks.csv", _csv(tasks).encode("utf-8-sig")), ("gantt.html", _gantt(tasks).encode())):
        draft = folder / f".{name}.draft"
        draft.write_bytes(content)
        draft.replace(folder / name)


def _csv(tasks: Sequence[Task]) -> str:
    text = io.StringIO()
    # Quoted, so that a spreadsheet that splits on semicolons cannot start a cell inside a message.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    for task, start, end, message in tasks:
        cells = task, f"{start:%Y%m%d}", f"{end:%Y%m%d}" if end else "", message.channel, message.author, message.text
        writer.writerow(map(_as_text, cells))
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, in full-width characters too."""
    return f"'{cell}" if unicodedata.normalize("NFKC", cell).lstrip().startswith(("=", "+", "-", "@")) else cell


def _gantt(tasks: Sequence[Task]) -> str:
    days = [day for task in tasks for day in (task.start, task.end) if day] or [date.today()]
    first, span = min(days), (max(days) - min(days)).days + 1

    def place(start: date, length: int) -> str:
        return f"left:{(start - first).days / span:.2%};width:{length / span:.2%}"

    step = -(-span // _MAX_TICKS)
    ticks = (first + timedelta(days=at) for at in range(0, span - step + 1, step))
    axis = "".join(f'<span style="{place(day, step)}">{day:%Y-%m-%d}</span>' for day in ticks)
    rows = []
    for task, start, end, message in tasks:
        bar = place(min(start, end), abs((end - start).days) + 1) if end else place(start, span - (start - first).days)
        rows.append(
            f'<tr><th scope="row" title="{html.escape(message.text)}">{html.escape(task)}</th>'
            f"<td>{start}</td><td>{end or ''}</td>"
            f'<td class="track"><i class="{"bar" if end else "bar open"}" style="{bar}"></i></td></tr>'
        )
    return _PAGE.substitute(axis=axis, rows="\n".join(rows))
