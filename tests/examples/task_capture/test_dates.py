from datetime import date

import pytest

from examples.task_capture.dates import resolve_dates

JUNE_4, DECEMBER_25 = date(2023, 6, 4), date(2023, 12, 25)


@pytest.mark.parametrize(
    ("start", "end", "sent", "dates"),
    [
        (None, None, JUNE_4, (JUNE_4, None)),
        ("", "20230611", JUNE_4, (JUNE_4, date(2023, 6, 11))),
        ("0605", "０６１１", JUNE_4, (date(2023, 6, 5), date(2023, 6, 11))),
        ("0601", None, JUNE_4, (date(2023, 6, 1), None)),
        (None, "0112", DECEMBER_25, (DECEMBER_25, date(2024, 1, 12))),
        (None, "0229", DECEMBER_25, (DECEMBER_25, date(2024, 2, 29))),
    ],
)
def test_what_is_missing_comes_from_the_day_of_the_message(start, end, sent, dates):
    assert resolve_dates(start, end, sent) == dates


@pytest.mark.parametrize(
    ("start", "end", "problem"),
    [
        (None, "20230631", "not a day of the calendar"),
        ("2023-06-11", None, "not a date as yyyymmdd"),
        ("20230612", "20230611", "before start_date"),
        (None, "20220611", "before start_date 20230604"),
    ],
)
def test_an_impossible_date_is_explained(start, end, problem):
    with pytest.raises(ValueError, match=problem):
        resolve_dates(start, end, JUNE_4)
