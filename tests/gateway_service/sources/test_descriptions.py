import pytest

from gateway_service.sources.descriptions import read_descriptions
from toolsift.errors import InvalidInputError
from toolsift.tools import Tool


def test_an_entry_replaces_the_description_and_adds_examples(tmp_path):
    path = tmp_path / "descriptions.yaml"
    path.write_bytes(
        "\ufefftools:\r\n  a: {description: 新しい, examples: 12:30}\r\n  b: {examples: [no]}\r\n  c:\r\n".encode()
    )
    descriptions = read_descriptions(path)
    assert [descriptions.apply(Tool(name, "old", examples=("own",))) for name in "abcd"] == [
        Tool("a", "新しい", examples=("own", "12:30")),
        Tool("b", "old", examples=("own", "no")),
        Tool("c", "old", examples=("own",)),
        Tool("d", "old", examples=("own",)),
    ]


def test_a_misspelt_key_is_named(tmp_path):
    path = tmp_path / "descriptions.yaml"
    path.write_text("tools: {a: {descripton: x}}")
    with pytest.raises(InvalidInputError, match=r"descriptions\.yaml: tools\.a: unknown key 'descripton'"):
        read_descriptions(path)
