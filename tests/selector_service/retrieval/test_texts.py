import pytest
from hypothesis import given
from hypothesis import strategies as st

from selector_service.retrieval.texts import MAX_CLAUSES, clauses, distinctive

OPENING = "This operation is part of the Warehouse platform, which manages stock for shops, and will "


def test_an_opening_that_tools_share_is_cut_at_a_word():
    endings = ["count items", "count shelves", "close a bin"]
    assert distinctive([*(OPENING + ending for ending in endings), "Send mail"]) == [*endings, "Send mail"]


def test_a_short_opening_or_one_of_only_two_tools_stays():
    descriptions = ["Get a user", "Get a team", "Get a file", OPENING + "add", OPENING + "take"]
    assert distinctive(descriptions) == descriptions


def test_markup_is_dropped():
    assert distinctive(["<p>See **the** [guide](https://example.com/a).</p>\n"]) == ["See the guide ."]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Check the weather and email it to me", ["Check the weather", "email it to me"]),
        ("查一下天气，然后发邮件给我", ["查一下天气", "发邮件给我"]),
        ("天気を調べて。それからメールして", ["天気を調べて", "メールして"]),
        ("add 3 and 5", ["add 3 and 5"]),
    ],
)
def test_a_request_is_split_between_its_jobs(text, parts):
    assert clauses(text) == parts


@given(st.lists(st.sampled_from(["lorem ", "ipsum. ", ", ", "\n", "天気", "。", " and ", "x" * 300]), max_size=80))
def test_any_text_gives_a_bounded_number_of_clauses_that_keep_its_words(pieces):
    text = "".join(pieces)
    parts = clauses(text)
    assert 1 <= len(parts) <= MAX_CLAUSES
    assert all("".join(parts).count(letter) == text.count(letter) for letter in "lp天x")
