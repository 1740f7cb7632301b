import csv
from datetime import date

from examples.task_capture.reports import write_reports
from examples.task_capture.slack import Message
from examples.task_capture.store import Task


def task(text, start=1, end=None):
    day = date(2023, 6, start)
    return Task(text, day, end and date(2023, 6, end), Message("C1/1", "general", "@me", day, 'line\n"two"'))


def test_the_csv_file_opens_as_utf_8_and_holds_no_formula(tmp_path):
    write_reports([task(text) for text in ("資料を作る", "=1+1", " +1", "＝1")], tmp_path)
    assert (tmp_path / "tasks.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "tasks.csv").open(encoding="utf-8-sig", newline="") as file:
        _, *rows = csv.reader(file)
    assert rows[0] == ["資料を作る", "20230601", "", "general", "'@me", 'line\n"two"']
    assert [row[0] for row in rows[1:]] == ["'=1+1", "' +1", "'＝1"]


def test_the_chart_places_each_bar_by_its_days_and_keeps_text_as_text(tmp_path):
    write_reports([task("<b>$rows</b>", 1, 5), task("b", 6, 10), task("open", 9)], tmp_path)
    page = (tmp_path / "gantt.html").read_text()
    assert "&lt;b&gt;$rows&lt;/b&gt;" in page
    assert '"bar" style="left:0.00%;width:50.00%"' in page
    assert '"bar" style="left:50.00%;width:50.00%"' in page
    assert '"bar open" style="left:80.00%;width:20.00%"' in page
