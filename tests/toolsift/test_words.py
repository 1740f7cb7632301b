import math

import pytest

from toolsift.selection import Query, Turn
from toolsift.tools import Tool
from toolsift.words import Bm25, WordIndex, parameter_text, split_name, words

TOOLS = [
    Tool("listInvoices", "List a customer's invoices."),
    Tool("get_weather", "天気予報を取得します"),
    Tool("refund", "", {"properties": {"paymentId": {"description": "The charge to reverse"}}}),
]


@pytest.mark.parametrize("name", ["getHTTPStatus", "get_http_status", "get-http.status", "Get HTTP Status"])
def test_every_naming_style_gives_the_same_words(name):
    assert split_name(name) == "get http status"
    assert words(name) == ["get", "http", "status"]


def test_unspaced_scripts_give_characters_and_pairs_and_full_width_letters_are_plain():
    assert words("the 天気はＡＰＩ") == ["天", "気", "天気", "気は", "api"]


def test_bm25_follows_its_formula():
    scores = Bm25([["a", "a", "b"], ["b"]]).scores(["a", "a", "unknown"])
    assert scores.tolist() == pytest.approx([math.log(2) * 2 * 2.2 / (2 + 1.2 * (0.25 + 0.75 * 3 / 2)), 0])


@pytest.mark.parametrize(
    ("query", "best"),
    [
        (Query("show the invoice"), "listInvoices"),
        (Query("明日の天気は？"), "get_weather"),
        (Query("reverse that charge"), "refund"),
        (Query("yes", (Turn("assistant", "Shall I refund it?"),)), "refund"),
    ],
)
def test_the_tool_that_shares_words_comes_first(query, best):
    assert WordIndex(TOOLS).rank(query, 2)[0].name == best


def test_tools_that_share_no_word_are_still_ranked_in_a_fixed_order():
    ranking = WordIndex(TOOLS).rank(Query("zzz"), 10)
    assert len(ranking) == 3
    assert ranking == WordIndex(reversed(TOOLS)).rank(Query("zzz"), 10)


def test_a_malformed_schema_gives_the_text_that_it_has():
    schema = {"description": 3, "enum": "x", "properties": {"sizeUnit": {"enum": ["cm", 1]}, "b": None}, "items": []}
    assert parameter_text(Tool("t", "", schema)) == "size unit cm b"
