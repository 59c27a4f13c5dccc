"""Splitting a word into its stem and a regular affix of the locale."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

from treewright.preprocessing.values.affix_rules import PREFIX_RULES, SUFFIX_RULES, AffixRule

MAX_WORD_LENGTH = 100  # a longer word is not split


class AffixMatch(NamedTuple):
    """In `konyhában`, the suffix `ban` with the ending `a` replaces the letters from offset 5 on."""

    offset: int  # where the stem meets the affix
    affix: str
    ending: str = ""


@lru_cache(maxsize=16384)
def find_regular_suffix(key: str, locale: str) -> AffixMatch | None:
    """Return the match that leaves the shortest stem of the word whose `fold_text` is `key`."""
    rules = _compile_suffix_rules(_get_language(locale)) if len(key) <= MAX_WORD_LENGTH else []
    matches = (AffixMatch(match.start(), match[1], ending) for rule, ending in rules if (match := rule.search(key)))
    return min(matches, key=lambda match: match.offset, default=None)


def find_regular_prefix(key: str, locale: str) -> AffixMatch | None:
    """Return the longest prefix of the word whose `fold_text` is `key`."""
    matches = (rule.match(key) for rule in _compile_prefix_rules(_get_language(locale)))
    return max((AffixMatch(match.end(), match[0]) for match in matches if match), default=None)


def list_regular_affixes(locale: str) -> tuple[list[str], list[str]]:
    """Return the prefixes and the suffixes of `locale`."""
    prefixes, suffixes = (
        sorted({affix for rule in rules.get(_get_language(locale), ()) for affix in rule.affixes.split()})
        for rules in (PREFIX_RULES, SUFFIX_RULES)
    )
    return prefixes, suffixes


@cache
def list_stem_endings(locale: str) -> frozenset[str]:
    return frozenset(rule.ending for rule in SUFFIX_RULES.get(_get_language(locale), ()) if rule.ending)


def _get_language(locale: str) -> str:
    return locale.partition("_")[0]


@cache
def _compile_suffix_rules(language: str) -> list[tuple[Any, str]]:
    import regex  # `re` has no lookbehind of variable length

    return [
        (regex.compile(rf"(?={rule.replaced}({_join_affixes(rule)})\Z)(?<={rule.context})"), rule.ending)
        for rule in SUFFIX_RULES.get(language, ())
    ]


@cache
def _compile_prefix_rules(language: str) -> list[Any]:
    import regex

    return [regex.compile(f"(?:{_join_affixes(rule)})(?={rule.context})") for rule in PREFIX_RULES.get(language, ())]


def _join_affixes(rule: AffixRule) -> str:
    return "|".join(sorted(rule.affixes.split(), key=len, reverse=True))
