"""Tokenize text for the date grammar, and match templates against the tokens.

A template is a sequence of elements separated by spaces. An element lists alternatives separated by `|`, and a final
`?` makes it optional. An alternative is literal text (`_` stands for a space), `{role}`, which stores the value of a
word or number with that role in the field of the same name, `{field:role}`, or `{:role}`, which stores nothing.
`~.` is a period between two digits with no space; likewise for other punctuation.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

Fields = dict[str, Any]
# For each token index, the words and numbers that start there: role -> [(end index, value)].
Lattice = list[dict[str, list[tuple[int, Any]]]]

# Thai, kana, Han and Hangul attach words to each other, so each character is a token.
_UNSPACED = "\u0e01-\u0e4e\u1100-\u11ff\u3005-\u3007\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u09e3\u0b82-\u0bcd\u0c00-\u0c63"
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_TOKEN = re.compile(
    rf"\d+|{_LETTER}+(?:[{_MARKS}]+{_LETTER}*)*|[\u1100-\u115f][\u1160-\u11ff]*|"
    r"[^\s\u061c\u200b-\u200f][\u0300-\u036f\u3099\u309a]*"
)
_ALPHANUMERIC = re.compile(rf"[^\W{_UNSPACED}]|[{_MARKS}]")
_FOLDED_CHARACTERS = {
    **dict.fromkeys(range(0x300, 0x370)),  # accents are often omitted in typing
    **str.maketrans("\u2019\u02bc\u2010\u2013\u2014\u0131", "''---i"),
}


class DateToken(NamedTuple):
    text: str  # folded
    start: int
    end: int


@lru_cache(maxsize=4096)
def _fold_token(token: str) -> str:
    return unicodedata.normalize("NFKD", token).casefold().translate(_FOLDED_CHARACTERS)


def split_tokens(text: str) -> list[DateToken]:
    """Split `text` into digit runs, words and single other characters, without case or accents."""
    if text.isascii():
        return [DateToken(match[0], *match.span()) for match in _TOKEN.finditer(text.lower())]
    return [DateToken(_fold_token(match[0]), *match.span()) for match in _TOKEN.finditer(text)]


def split_phrase(phrase: str) -> tuple[str, ...]:
    return tuple(_fold_token(token) for token in _TOKEN.findall(phrase.replace("_", " ")))


def is_spaced_word(token: str) -> bool:
    """Whether `token` is a word of a script that separates words with spaces."""
    return token[:1].isalpha() and bool(_ALPHANUMERIC.match(token))


def is_inside_word(text: str, offset: int) -> bool:
    """Whether `offset` has a letter or digit of a script that uses spaces on both sides, as in "B12"."""
    return offset > 0 and bool(_ALPHANUMERIC.match(text, offset) and _ALPHANUMERIC.match(text, offset - 1))


class TemplateTrie:
    """Templates that share their prefixes, so that matching costs the same however many there are."""

    __slots__ = ("constants", "literals", "roles")

    def __init__(self) -> None:
        self.literals: dict[str, TemplateTrie] = {}
        self.roles: dict[str, dict[str, TemplateTrie]] = {}  # role -> field -> child
        self.constants: list[Fields] = []

    def add_template(self, template: str, constants: Fields) -> None:
        """Add `template`; a match has the fields that it stores and `constants`."""
        nodes = [self]
        for element in template.split():
            paths = [_parse_alternative(alternative) for alternative in element.removesuffix("?").split("|")]
            children = [node._add_path(path) for node in nodes for path in paths]
            nodes = children + nodes if element.endswith("?") else children
        for node in nodes:
            if node is not self and constants not in node.constants:
                node.constants.append(constants)

    def _add_path(self, path: tuple[tuple[str | None, str], ...]) -> "TemplateTrie":
        node = self
        for role, key in path:
            children = node.literals if role is None else node.roles.setdefault(role, {})
            node = children.get(key) or children.setdefault(key, TemplateTrie())
        return node

    def find_matches(self, tokens: list[DateToken], lattice: Lattice, start: int) -> Iterator[tuple[int, Fields]]:
        """Yield the end index and the fields of each template that matches from token index `start`."""
        stack: list[tuple[TemplateTrie, int, Fields]] = [(self, start, {})]
        while stack:
            node, index, fields = stack.pop()
            for constants in node.constants:
                yield index, fields | constants
            if index == len(tokens):
                continue
            if child := node.literals.get(tokens[index].text):
                stack.append((child, index + 1, fields))
            if node.roles:
                for role, edges in lattice[index].items():
                    if children := node.roles.get(role):
                        for field, child in children.items():
                            for end, value in edges:
                                stack.append((child, end, {**fields, field: value} if field else fields))


def _parse_alternative(alternative: str) -> tuple[tuple[str | None, str], ...]:
    """Return the (role, field) of a placeholder, or (None, token) for each token of literal text."""
    if alternative.startswith("~"):
        return ((alternative, ""),)
    if alternative.startswith("{"):
        field, _, role = alternative[1:-1].partition(":")
        return ((role or field, field),)
    return tuple((None, token) for token in split_phrase(alternative))
