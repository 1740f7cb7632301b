import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selector_service.evaluation.files import read_dataset
from toolsift.errors import InvalidInputError
from toolsift.tools import Tool

TOOLS = [Tool("get_weather"), Tool("sendEmail")]


def read(folder, content):
    (folder / "requests").write_bytes(content.encode() if isinstance(content, str) else content)
    return [(case.query.text, sorted(case.tools)) for case in read_dataset("mine", TOOLS, folder / "requests").cases]


@pytest.mark.parametrize(
    "content",
    [
        'request,tools\n"天気, by mail",get_weather sendEmail\nthanks,\n',
        '\ufeffQuery;Expected Tools\r\n\r\n天気, by mail;"GET_WEATHER; sendemail"\r\n;\r\nthanks;None\r\n',
        "My requests\n\ntools\trequest\t\nget_weather|sendEmail\t 天気, by mail \t\n\tthanks\t",
        'request, tools\r"天気, by mail", "[""get_weather"", ""sendEmail""]"\rthanks, -',
        '\ufeff{"request": "天気, by mail", "tools": ["get_weather", "sendEmail"]}\r\n\r\n'
        '{"messages": [{"role": "user", "content": "thanks"}], "Tools": null}',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert read(tmp_path, content) == [("天気, by mail", ["get_weather", "sendEmail"]), ("thanks", [])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("request,tools\nrain?,get_wether", "line 2: no tool is named 'get_wether'; did you mean 'get_weather'"),
        ("request,tools\nrain, or not?,get_weather", "line 2: has more cells than the header"),
        ("request,tools\nrain? get_weather", "line 2: has no 'tools'"),
        ('request,tools\n"rain?,get_weather\nmail,sendEmail', "line 3: has no 'tools'"),
        ("request,tools\n,get_weather", "line 2: the request is empty"),
        ("rain?,get_weather", "needs a header row"),
        ("request,text,tools\na,b,", "more than one column"),
        ("request,tools\n", "holds no requests"),
        ('{"request": "a", "tools": []}\n[1]', "line 2: each line should be one JSON object"),
        ("request,tools\n天気,".encode("shift_jis"), "save it as UTF-8"),
    ],
)
def test_a_faulty_file_gets_its_line_and_cause(tmp_path, content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(tmp_path, content)


@settings(max_examples=50)
@given(st.lists(st.text('ab,;\t"\n{天 ').map(str.strip).filter(bool), min_size=1), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_writes_is_read_back(tmp_path_factory, requests, delimiter):
    path = tmp_path_factory.mktemp("csv") / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("request", "tools"), *((r, "sendEmail") for r in requests)])
    assert read(path.parent, path.read_bytes()) == [(request, ["sendEmail"]) for request in requests]
