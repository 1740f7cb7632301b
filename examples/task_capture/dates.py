"""A task's dates. The rules are applied here, not left to the model."""

import re
import unicodedata
from datetime import date, timedelta

# "1/5" in a message of late December is next January, while "6/1" on 4 June is three days ago.
_LONGEST_AGO = timedelta(days=183)


def resolve_dates(start: str | None, end: str | None, sent: date) -> tuple[date, date | None]:
    """Read yyyymmdd, or mmdd in the year of the message. The message of a `ValueError` is for the model."""
    last = _read(end, sent) if end else None
    first = _read(start, sent) if start else sent
    if last and last < first:
        raise ValueError(f"end_date {last:%Y%m%d} is before start_date {first:%Y%m%d}")
    return first, last


def _read(text: str, sent: date) -> date:
    if not (match := re.fullmatch(r"(\d{4})?(\d\d)(\d\d)", unicodedata.normalize("NFKC", text).strip())):
        raise ValueError(f"{text!r} is not a date as yyyymmdd; give null if there is none")
    month, day = int(match[2]), int(match[3])
    earliest = sent - _LONGEST_AGO
    has_passed = earliest.year == sent.year and (month, day) < (earliest.month, earliest.day)
    try:
        return date(int(match[1] or sent.year + has_passed), month, day)
    except ValueError:
        raise ValueError(f"{text} is not a day of the calendar") from None
