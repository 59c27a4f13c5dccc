"""Tokenization of a sentence into words with character offsets."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import count, islice
from typing import Any

from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.sentences import Sentence, Table
from treewright.preprocessing.values.casing import to_lower, to_title
from treewright.preprocessing.values.tokenizer import UNSPACED_SCRIPTS, Token, find_content_end, tokenize
from treewright.utils.errors import ExampleError

MAX_CHARACTERS = 100_000
MAX_COLUMN_WORDS = 32

PLACEHOLDER_PATTERN = re.compile(r"(?:var|seq|str)_\d+")

_NON_WHITESPACE = re.compile(r"\S+")
_NAME = r"[^\W\d]\w*+"
_NAMES = re.compile(_NAME)
_DOTTED = re.compile(rf"\.*{_NAME}(?:\.{_NAME})*")
# A quote opens only at the start of a word and closes only at the end of one, so apostrophes do not match.
_CODE = re.compile(
    rf"""
    (?=\S)(?:
      [A-Za-z]++(?!\S)  # most words, which are so spared the other cases
    | (?P<ticks>`++)(?P<code>[^`]+)(?P=ticks)
    | (?<![\w`])(?:[bru]|br|rb)?(?P<quote>'{{3}}|"{{3}}|['"])(?P<quoted>.{{0,4000}}?)(?P=quote)(?![\w'"])
    | (?<!\w)[\u2018\u201c](?P<curled>.{{0,4000}}?)[\u2019\u201d](?!\w)
    | (?P<dotted>(?:(?<!\S)\.{{1,3}})?{_NAME}(?:\.{_NAME})*)
    | \d+\.\d+ | \w+ | [^\s\ufeff]
    )""",
    re.VERBOSE | re.DOTALL,
)


def tokenize_sentence(text: str, config: TextConfig, table: Table | None = None) -> Sentence:
    """Tokenize `text` into a Sentence without a graph. Raises ExampleError if it is empty or too long."""
    if len(text) > MAX_CHARACTERS:
        raise ExampleError(f"the sentence has {len(text):,} characters, past the limit of {MAX_CHARACTERS:,}")
    content = text[: find_content_end(text)] if config.normalize else text
    placeholders: dict[str, str] = {}
    all_tokens = _tokenize_code(content, placeholders) if config.split == "code" else _split_text(content, config)
    tokens = list(islice(all_tokens, config.max_words + 1))
    if not tokens:
        raise ExampleError("the sentence is empty")
    if len(tokens) > config.max_words:
        raise ExampleError(f"the sentence has more than {config.max_words} words; shorten it or raise text.max_words")
    if config.normalize and config.split == "code" and tokens[-1][0] != ",":
        # In pseudocode a period ends a statement and a comma opens a block, so the period is kept in a fixed form.
        tokens.append((".", len(content), len(content)))
    words, starts, ends = zip(*tokens, strict=True)
    words = _normalize_words(words, config)
    if config.normalize and config.split == "code" and words[0].partition(".")[0].istitle():
        # Code keeps its case when copied, but a sentence-initial capital is not part of a name.
        words = tuple(
            word[0].lower() + word[1:] if start == starts[0] else word
            for word, start in zip(words, starts, strict=True)
        )
    columns = tuple(_split_column_name(name, config) for name in table.columns) if table else ()
    spans = tuple(zip(starts, ends, strict=True))
    return Sentence(text, words, spans, placeholders, table, columns, locale=config.locale)


def _split_text(text: str, config: TextConfig) -> Iterator[Token]:
    if config.split == "words" and config.normalize:
        return tokenize(text, config)
    pattern = _NON_WHITESPACE if config.split == "spaces" else compile_token_pattern()
    return ((match[0], match.start(), match.end()) for match in pattern.finditer(text))


def _tokenize_code(text: str, placeholders: dict[str, str]) -> Iterator[Token]:
    """Replace quoted text by a placeholder. A dotted name is one token, followed by its parts: `a.b [ a b ]`."""
    for match in _CODE.finditer(text):
        start, end = match.span()
        kind = match.lastgroup  # each alternative's last group captures its value
        if kind and kind != "dotted":
            yield _assign_placeholder(match[kind], kind == "code", text, placeholders), start, end
            continue
        yield match[0], start, end
        if kind and "." in match[0]:
            yield "[", start, start
            yield from ((part[0], start + part.start(), start + part.end()) for part in _NAMES.finditer(match[0]))
            yield "]", end, end


def _assign_placeholder(value: str, back_quoted: bool, text: str, placeholders: dict[str, str]) -> str:
    """Return `var_N` for a back-quoted name, `seq_N` for back-quoted brackets, else `str_N`; one per distinct value."""
    kind = "str"
    if back_quoted:
        value = value.strip() or value
        if inner := re.fullmatch(r"""[bru]?(['"])((?:(?!\1).)*)\1""", value):
            value = inner[2]
        else:
            kind = "var" if _DOTTED.fullmatch(value) else "seq" if value[0] in "[({" else "str"
    placeholder = next(
        (placeholder for placeholder, existing_value in placeholders.items() if existing_value == value), None
    )
    if placeholder is None:
        names = (f"{kind}_{number}" for number in count())
        placeholder = next(name for name in names if name not in placeholders and name not in text)
        placeholders[placeholder] = value
    return placeholder


@cache
def compile_token_pattern() -> Any:
    """Match a run of letters, a run of digits, or one other character. Scripts without spaces match per character."""
    import regex  # `re` supports neither scripts nor combining marks

    return regex.compile(rf"(?V1)(?:[\p{{L}}--[{UNSPACED_SCRIPTS}]]\p{{M}}*)+|\d+|[^\s\p{{Cf}}]\p{{M}}*")


def _normalize_words(words: Iterable[str], config: TextConfig) -> tuple[str, ...]:
    words = (word if word.isascii() else unicodedata.normalize("NFC", word) for word in words)
    if config.capitalize:
        return tuple(to_title(word, config.locale) for word in words)
    return tuple(to_lower(word, config.locale) for word in words) if config.lowercase else tuple(words)


@lru_cache(maxsize=4096)
def _split_column_name(name: str, config: TextConfig) -> tuple[str, ...]:
    tokens = islice(_split_text(name.replace("_", " "), config), MAX_COLUMN_WORDS)
    return _normalize_words((word for word, _, _ in tokens), config) or ("_",)
