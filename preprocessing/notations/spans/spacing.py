"""The spaces that a corpus's programs add to, or remove from, the text that they copy."""

import unicodedata
from collections.abc import Iterator, Mapping
from itertools import pairwise

from treewright.preprocessing.tokenization import compile_token_pattern


def find_joints(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the shape, start and end of each separator between two pieces of `text`, which may be empty.

    The shape is `9pm` for any digits followed by `pm`, and `a ?` for any word, a space and a question mark.
    """
    for left, right in pairwise(compile_token_pattern().finditer(text)):
        pieces = left[0].lower(), right[0].lower()
        has_digits = any(map(str.isdecimal, pieces))
        shapes = (
            "9" if piece.isdecimal() else "a" if piece[0].isalpha() and not has_digits else piece for piece in pieces
        )
        yield (" " if left.end() < right.start() else "").join(shapes), left.end(), right.start()


def apply_spacing(text: str, spacing: Mapping[str, str]) -> str:
    """Return `text` in normal form C, with single spaces, and with the separator that `spacing` gives each shape."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if not spacing or ("a a" not in spacing and text.isascii() and text.replace(" ", "").isalpha()):
        return text
    parts, offset = [], 0
    for shape, start, end in find_joints(text):
        if shape in spacing:
            parts += [text[offset:start], spacing[shape]]
            offset = end
    return "".join(parts) + text[offset:]
