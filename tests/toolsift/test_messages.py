from hypothesis import given
from hypothesis import strategies as st

from toolsift.messages import HISTORY_TURNS, QUERY_CHARACTERS, message_text, query_of, shorten
from toolsift.selection import Query, Turn
from toolsift.tokens import estimate_tokens


def test_text_is_read_from_parts_and_nothing_from_images_or_null():
    parts = [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {}}, "junk", {"text": "b"}]
    assert message_text({"content": parts}) == "a\nb"
    assert message_text({"content": None}) == ""


def test_a_turn_that_ends_in_a_tool_result_keeps_the_users_request():
    roles = {"system": "Be brief", "user": "Find Kyoto", "assistant": None, "tool": "id 7"}
    messages = [{"role": role, "content": content} for role, content in roles.items()]
    assert query_of(messages) == Query("Find Kyoto", (Turn("tool", "id 7"),))


def test_a_long_conversation_is_read_through_a_bounded_window():
    query = query_of([{"role": "user", "content": f"{at} {'x' * 9000} end"} for at in range(100)])
    assert len(query.text) <= QUERY_CHARACTERS
    assert (query.text[:3], query.text[-3:]) == ("99 ", "end")
    assert [turn.content[:2] for turn in query.history] == [str(at) for at in range(99 - HISTORY_TURNS, 99)]


@given(st.text(st.characters()), st.integers(3, 40))
def test_shortened_text_fits_and_can_be_encoded(text, characters):
    assert len(shorten(text, characters).encode().decode()) <= characters


def test_four_ascii_characters_or_one_han_character_are_a_token():
    assert [estimate_tokens(value) for value in ("", "abcde", "天気予報", "天気 now", {"a": 1})] == [0, 2, 4, 3, 2]
