"""Tokenization that keeps each value whole: a numeral, clock time, address, path or grapheme cluster is one token.

A span is a range of tokens, so no span can start or end inside such a value.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import Any

from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.values.casing import fold_text
from treewright.preprocessing.values.morphology import MAX_WORD_LENGTH, find_regular_prefix, find_regular_suffix
from treewright.preprocessing.values.numbers import NumberMatch, find_numbers, format_number

Token = tuple[str, int, int]  # the word that the encoder reads, and its start and end in the text

FINAL_PUNCTUATION = ".?!\u2026\u3002\uff1f\uff01\uff0e\u061f\u06d4\u0964"
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_PLAIN_NUMERAL = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_PHONE_NUMBER = re.compile(
    r"(?<![\w+.,-])(?:\+\d(?:[ ().-]{0,3}\d){7,14}|(?:\(\d{3}\) *|\d{3}-)\d{3}-\d{4})(?![\w-]|[.,]\d)"
)
_ARTICLE = re.compile(r"[Aa]\s+")
_ORDINAL_SUFFIXES = {1: "st", 2: "nd", 3: "rd"}


def find_content_end(text: str) -> int:
    """Return the offset at which the final punctuation of `text` starts, or its length if it has nothing else."""
    end = len(text)
    while end and (text[end - 1] in FINAL_PUNCTUATION or text[end - 1].isspace()):
        end -= 1
    if text[end - 1 : end + 2] in ("/..", "\\..") or text[end:].rstrip("?! ") == " ..":  # a parent directory
        return text.index("..", end) + 2
    return end or len(text)


def tokenize(text: str, config: TextConfig) -> Iterator[Token]:
    """Yield the tokens of `text`. A numeral's word is its value in plain digits: `twenty five` is `25`."""
    offset = 0
    for token in _find_whole_values(text, config.locale):
        yield from _split_words(text, offset, token[1], config)
        yield token
        offset = token[2]
    yield from _split_words(text, offset, len(text), config)


def find_addresses(text: str) -> list[Token]:
    """Find URLs, e-mail addresses, paths and file names."""
    if not re.search(r"[./\\@]\S", text):
        return []
    return [(match[0], *match.span()) for match in _compile_address_pattern().finditer(text)]


def split_graphemes(text: str) -> list[str]:
    return list(text) if text.isascii() else list(_compile(r"\X").findall(text))


def _find_whole_values(text: str, locale: str) -> list[Token]:
    tokens = find_addresses(text)
    address_offsets = {offset for _, start, end in tokens for offset in range(start, end)}
    for phone in _PHONE_NUMBER.finditer(text):
        if address_offsets.isdisjoint(offsets := range(*phone.span())):
            tokens.append((re.sub(r"\D", "", phone[0]), *phone.span()))
            address_offsets.update(offsets)
    for match in find_numbers(text, locale):
        numeral = text[match.start : match.end]
        if match.start in address_offsets or match.end - 1 in address_offsets:
            continue
        # The parts of `2 100` may be two values, so an ambiguous numeral is kept whole only if it has no space.
        if match.value is not None or len(numeral.split()) == 1:
            article = _ARTICLE.match(numeral)  # a span may start after it, as `half hour` does in `a half hour`
            tokens.append(
                (_normalize_numeral(numeral, match), match.start + len(article[0] if article else ""), match.end)
            )
    return sorted(tokens, key=lambda token: token[1])


def _normalize_numeral(numeral: str, match: NumberMatch) -> str:
    if match.value is None or match.is_common_word:
        return numeral
    digits = format_number(match.value)
    if match.is_ordinal:
        last_two = int(match.value) % 100
        return digits + _ORDINAL_SUFFIXES.get(last_two if last_two < 20 else last_two % 10, "th")
    is_plain = _PLAIN_NUMERAL.fullmatch(numeral) and float(numeral) == float(match.value)
    return numeral if is_plain else digits  # `007` and `19.50` are copied as typed


def _split_words(text: str, start: int, end: int, config: TextConfig) -> Iterator[Token]:
    has_affixes = config.prefixes or config.suffixes
    for match in _compile_word_pattern().finditer(text, start, end):
        word, offset = match[0], match.start()
        if has_affixes and match.lastgroup == "letters":
            parts = _split_affixes(word, config.prefixes, config.suffixes, config.locale)
            yield from ((part, offset + left, offset + right) for part, left, right in parts)
        else:
            yield word, offset, offset + len(word)


@lru_cache(maxsize=16384)
def _split_affixes(word: str, prefixes: tuple[str, ...], suffixes: tuple[str, ...], locale: str) -> tuple[Token, ...]:
    """Split `word` wherever a listed affix, or a regular one of `locale`, meets the stem. The model selects a span."""
    if len(word) > MAX_WORD_LENGTH:
        return ((word, 0, len(word)),)
    graphemes, key = split_graphemes(word), fold_text(word)
    prefix, suffix = find_regular_prefix(key, locale), find_regular_suffix(key, locale)
    prefix_keys, suffix_keys = _fold_affixes(prefixes), _fold_affixes(suffixes)
    changes_stem = suffix is not None and key[suffix.offset :] != suffix.affix
    regular_offsets = [match.offset for match in (prefix, suffix) if match]
    min_stem_length, boundaries = get_min_stem_length(word), {0: 0}  # offsets in `word`, to those in `key`
    for count, offset in enumerate(accumulate(map(len, graphemes[:-1])), 1):
        key_offset = len(fold_text(word[:offset]))
        ends_prefix = len(graphemes) - count >= min_stem_length and key[:key_offset] in prefix_keys
        starts_suffix = count >= min_stem_length and key[key_offset:] in suffix_keys
        is_in_suffix = suffix is not None and changes_stem and key_offset > suffix.offset
        if key_offset in regular_offsets or ((ends_prefix or starts_suffix) and not is_in_suffix):
            boundaries[offset] = key_offset
    tokens = [(word[start:end], start, end) for start, end in pairwise([*boundaries, len(word)])]
    if suffix and changes_stem and boundaries[tokens[-1][1]] == suffix.offset:
        (stem, start, end), _ = tokens[-2:]  # the encoder reads `konyhában` as `konyha` and `ban`
        tokens[-2:] = (stem + suffix.ending, start, end), (suffix.affix, end, len(word))
    return tuple(tokens)


def get_min_stem_length(word: str) -> int:
    """In grapheme clusters. One Hangul cluster is a syllable."""
    return 1 if _compile(r"\p{Hangul}").match(word) else 2


@lru_cache(maxsize=16)
def _fold_affixes(affixes: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(fold_text, affixes))


@cache
def _compile(pattern: str) -> Any:
    import regex  # `re` knows neither scripts nor grapheme clusters

    return regex.compile(pattern, regex.VERSION1 | regex.VERBOSE)


@cache
def _compile_word_pattern() -> Any:
    """A run of letters, a run of digits, or one other grapheme cluster. Scripts without spaces go by cluster."""
    letter = rf"[\p{{L}}--[{UNSPACED_SCRIPTS}]]"
    return _compile(
        rf"""(?P<letters>{letter}(?:{letter}|\p{{M}}|[\u00ad\u200c\u200d](?={letter}))*+)
        | \d++(?!\p{{M}}) | (?![\s\p{{Cf}}])\X"""
    )


@cache
def _compile_address_pattern() -> Any:
    """Each alternative starts only where a run of its characters does, which keeps the search linear."""
    name = rf"[[\w\-]--[{UNSPACED_SCRIPTS}]]"
    character = r"""[^\s<>()"\u201c\u201d\u3000-\u303f\uff00-\uff20]"""
    group = rf"\({character}{{0,200}}+\)"
    # The rest of an address. Punctuation at its end belongs to the sentence.
    rest = rf"(?:{character}|{group}){{0,2000}} (?:[{character}--[.,;:!?'\u2019\]}}]]|{group}|(?<=[/\\])\.\.)"
    return _compile(
        rf"""(?<!{name}|[.+/\\]) (?:
          (?:[a-zA-Z][a-zA-Z0-9+]{{1,15}}://|[wW]{{3}}\.) {rest}
        | (?:{name}|[.+%']){{1,100}}+ @ {name}++ (?:\.{name}++)++
        | (?:~?/|\.{{1,2}}[/\\]|[a-zA-Z]:[/\\]|\\\\) (?=[\p{{L}}._]|\d++/) {rest}
        | (?:{name}++[./\\]){{0,40}} {name}++ \. (?![aApP]\.?[mM]\b) [a-zA-Z][a-zA-Z0-9]{{1,3}} (?!{name})
          (?:[/:]{rest}|/)?
        )"""
    )
