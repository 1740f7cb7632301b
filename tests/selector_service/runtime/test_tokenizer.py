import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, normalizers, processors

from selector_service.runtime import tokenizer as saved
from tests.support.checkpoints import small_tokenizer


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Two tokenizers with one vocabulary and different rules, each beside its saved and loaded copy."""
    plain = small_tokenizer().backend_tokenizer
    extended = Tokenizer.from_str(plain.to_str())
    extended.normalizer = normalizers.Lowercase()
    extended.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    extended.add_tokens([AddedToken("|||", lstrip=True), "   "])
    extended.add_special_tokens(["<turn>"])
    result = []
    for tokenizer in (plain, extended):
        folder = tmp_path_factory.mktemp("tokenizer")
        saved.save_tokenizer(tokenizer, folder)
        result.append((tokenizer, saved.load_tokenizer(folder)))
    return result


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=8) | st.sampled_from(["|||", "   ", "<turn>", "[MASK]", " The train"])).map("".join))
def test_a_loaded_tokenizer_gives_the_ids_of_the_original(pairs, text):
    for original, loaded in pairs:
        assert loaded.encode(text).ids == original.encode(text).ids


def test_tokenizers_with_one_vocabulary_hold_it_once(pairs):
    (_, first), (_, second) = pairs
    first.model.fuse_unk = True
    assert second.model.fuse_unk
    first.model.fuse_unk = False
