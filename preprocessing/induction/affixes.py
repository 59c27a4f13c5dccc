"""Inferring the affixes that attach to a corpus's values. Listing any also enables the locale's regular affixes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from treewright.preprocessing.induction.arguments import Use
from treewright.preprocessing.notations.spans.matcher import SpanMatcher, make_key
from treewright.preprocessing.values.morphology import find_regular_prefix, find_regular_suffix
from treewright.preprocessing.values.tokenizer import get_min_stem_length, split_graphemes

MAX_AFFIXES = 200
MIN_AFFIXED_FRACTION = 0.02  # of the pairs; below it, a value inside a word is a coincidence
_MAX_ENDING_LENGTH = 2


def infer_affixes(literals: Iterable[Use], pair_count: int) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the `text` keys that split values off their words, and the stem ending that each suffix replaces."""
    prefixes: defaultdict[str, set[str]] = defaultdict(set)
    suffixes: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))  # then by ending
    regular_affixes: dict[str, set[str]] = {"prefixes": set(), "suffixes": set()}
    affixed_values = []
    for node, matcher in literals:
        if node.kind == "number" or any(matcher.find(node.label)):
            continue
        if regular_affix := _find_regular_affix(node.label, matcher):
            regular_affixes[regular_affix[0]].add(regular_affix[1])
            affixed_values.append(node.label)
        elif parts := _split_off_affixes(node.label, matcher):
            prefix, suffix, ending = parts
            prefixes[prefix].add(node.label)
            suffixes[suffix][ending].add(node.label)
            affixed_values += [] if ending else [node.label]
    fraction, value_count = len(affixed_values) / max(pair_count, 1), len(set(affixed_values))
    if fraction < MIN_AFFIXED_FRACTION or value_count < 2:  # one regular affix is no coincidence, though
        return {name: tuple(sorted(affixes)) for name, affixes in regular_affixes.items()}, {}
    # Where affixes are frequent the language has many, and one example of each is all that a small corpus can give.
    min_count = 1 if fraction >= 5 * MIN_AFFIXED_FRACTION and value_count > 3 else 2
    endings, suffix_counts = {}, Counter[str]()
    for suffix, values in suffixes.items():
        ending = max(values, key=lambda ending: len(values[ending]))
        is_consistent = len(values[ending]) >= max(2, 0.9 * sum(map(len, values.values())))
        if suffix and ending and is_consistent:
            endings[suffix] = ending
        suffix_counts[suffix] = len(values[endings.get(suffix, "")])
    prefix_counts = Counter({prefix: len(values) for prefix, values in prefixes.items()})
    keys = {}
    for name, counts in (("prefixes", prefix_counts), ("suffixes", suffix_counts)):
        frequent = {affix for affix, count in counts.most_common(MAX_AFFIXES) if affix and count >= min_count}
        keys[name] = tuple(sorted(frequent | regular_affixes[name]))
    return keys, {suffix: ending for suffix, ending in endings.items() if suffix in keys["suffixes"]}


def _find_regular_affix(value: str, matcher: SpanMatcher) -> tuple[str, str] | None:
    """Return the `text` key and the affix by which a rule of the locale gives `value` from the sentence."""
    key, locale = make_key(value), matcher.sentence.locale
    for start, end in pairwise(matcher.index_by_key_offset):
        word = matcher.key[start:end]
        prefix, suffix = find_regular_prefix(word, locale), find_regular_suffix(word, locale)
        if (
            suffix
            and len(key) >= suffix.offset
            and (matcher.key[: start + suffix.offset] + suffix.ending).endswith(key)
        ):
            return "suffixes", suffix.affix
        if prefix and len(key) >= len(word) - prefix.offset and matcher.key.startswith(key, start + prefix.offset):
            return "prefixes", prefix.affix
    return None


def _split_off_affixes(value: str, matcher: SpanMatcher) -> tuple[str, str, str] | None:
    """Return the prefix and suffix around `value` in the sentence, and the ending that the suffix replaces."""
    key, boundaries = make_key(value), sorted(matcher.index_by_key_offset)
    for ending_length in range(_MAX_ENDING_LENGTH + 1):
        stem = key[: len(key) - ending_length]
        min_length = 3 if stem.isascii() or ending_length else get_min_stem_length(stem)
        if len(split_graphemes(stem)) < min_length or (start := matcher.key.find(stem)) < 0:
            continue
        end = start + len(stem)
        prefix = matcher.key[max(offset for offset in boundaries if offset <= start) : start]
        suffix = matcher.key[end : min(offset for offset in boundaries if offset >= end)]
        if all(affix[0].isalpha() for affix in (prefix, suffix) if affix) and (suffix or not ending_length):
            return prefix, suffix, value[len(value) - ending_length :].lower()
    return None
