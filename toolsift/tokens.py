"""Token counts estimated without a tokenizer, so that nothing is downloaded."""

import orjson

_ASCII_PER_TOKEN = 4


def estimate_tokens(value: object) -> int:
    """Estimate the tokens of a text, or of any other value written as compact JSON.

    Four ASCII characters count as one token, and so does one character of Japanese or Chinese.
    """
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    if text.isascii():
        return -(-len(text) // _ASCII_PER_TOKEN)
    # Those scripts take three bytes a character in UTF-8, two more than ASCII.
    wide = (len(text.encode(errors="replace")) - len(text)) // 2
    return wide - (wide - len(text)) // _ASCII_PER_TOKEN
