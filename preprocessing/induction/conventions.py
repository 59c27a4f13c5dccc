"""Inferring a corpus's conventions for values: its locale, affixes, spacing and the direction of its dates."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import accumulate
from typing import Any

from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.induction.affixes import infer_affixes
from treewright.preprocessing.induction.arguments import Use
from treewright.preprocessing.induction.candidate_formats import is_stated
from treewright.preprocessing.induction.notation_detection import sample_evenly
from treewright.preprocessing.lexicon.pair_tokenizer import PairTokenizer
from treewright.preprocessing.notations.nodes import LITERAL_NODE_KINDS
from treewright.preprocessing.notations.spans.compounds import QUOTE, find_split_connectors
from treewright.preprocessing.notations.spans.matcher import SpanMatcher, make_key
from treewright.preprocessing.notations.spans.spacing import find_joints
from treewright.preprocessing.notations.style import Style
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.values.date_patterns import detect_patterns
from treewright.preprocessing.values.dates import DateDirection, TemporalMatch, infer_direction
from treewright.preprocessing.values.locales import rank_locales
from treewright.utils.errors import ExampleError

_LOCALE_SAMPLE_SIZE, _SPACING_SAMPLE_SIZE, _CONVENTION_SAMPLE_SIZE = 1000, 5000, 10_000


def read_use(style: Style, pair: Pair, splitter: PairTokenizer) -> Use | ExampleError:
    try:
        return Use(style.parse(pair.target), SpanMatcher(splitter.split(pair), style))
    except ExampleError as error:
        return error
    except RecursionError:
        return ExampleError("the program nests too deeply")


def read_uses(style: Style, pairs: Sequence[Pair], text: TextConfig) -> list[Use]:
    """Return the program and sentence of each pair that can be read."""
    splitter = PairTokenizer(text)
    return [use for pair in pairs if isinstance(use := read_use(style, pair, splitter), Use)]


def infer_conventions(
    style: Style, pairs: Sequence[Pair], text: TextConfig, locales: Sequence[str]
) -> tuple[Style, TextConfig]:
    """Return `style` and `text` with the conventions that reproduce the targets. `locales` are the candidates."""
    if style.copies_only:  # such programs hold no converted value, so they say nothing about the locale
        locales = locales[:1]
    text = _select_locale(style, sample_evenly(pairs, _LOCALE_SAMPLE_SIZE), text, locales)
    uses = read_uses(style, sample_evenly(pairs, _CONVENTION_SAMPLE_SIZE), text)
    affixes, stem_endings = infer_affixes(_list_literals(uses), len(uses))
    options = {
        "spacing": infer_spacing(uses[:: len(uses) // _SPACING_SAMPLE_SIZE + 1]),
        "stem_endings": stem_endings,
        "initialism_period": _infer_initialism_period(uses),
        "date_direction": infer_date_direction(uses),
    }
    return style.model_copy(update=options), text.model_copy(update=affixes)


def extend_conventions(style: Style, pairs: Sequence[Pair], text: TextConfig) -> tuple[Style, TextConfig]:
    """Add the affixes and connectors that `pairs` need. The locale changes only if another reproduces more of them."""
    locales = dict.fromkeys([text.locale, *rank_locales([pair.text for pair in pairs])])
    new_style, new_text = infer_conventions(style, pairs, text, list(locales))
    affixes = {
        key: tuple(dict.fromkeys(getattr(text, key) + getattr(new_text, key))) for key in ("prefixes", "suffixes")
    }
    text = new_text.model_copy(update=affixes)
    options: dict[str, Any] = {"stem_endings": new_style.stem_endings | style.stem_endings}
    if style.split_connectors is not None:
        connectors = infer_split_connectors(read_uses(style, pairs, text))
        options["split_connectors"] = list(dict.fromkeys([*style.split_connectors, *connectors]))
    return style.model_copy(update=options), text


def _select_locale(style: Style, pairs: Sequence[Pair], text: TextConfig, locales: Sequence[str]) -> TextConfig:
    """Return `text` with the first of `locales` under which the sentences state the most literals."""

    def count_unstated(subset: Sequence[Pair], config: TextConfig) -> list[int]:
        splitter = PairTokenizer(config)
        uses = (read_use(style, pair, splitter) for pair in subset)
        literals = (_list_literals([use] if isinstance(use, Use) else []) for use in uses)
        return [sum(not is_stated(*use) for use in pair_literals) for pair_literals in literals]

    best, *others = (text.model_copy(update={"locale": locale}) for locale in locales)
    counts = count_unstated(pairs, best) if others else [0] * len(pairs)
    failed_pairs = [pair for pair, count in zip(pairs, counts, strict=True) if count]
    best_count = sum(counts)
    for config in others if best_count else ():
        # The pairs that the first locale fails on give a lower bound, which rules out most locales cheaply.
        if sum(count_unstated(failed_pairs, config)) < best_count > (count := sum(count_unstated(pairs, config))):
            best, best_count = config, count
    return best


def infer_spacing(uses: Sequence[Use]) -> dict[str, str]:
    """Return the separators that literals nearly always add (`4pm` to `4 pm`) or remove, by their shape."""
    separators: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for node, matcher in uses:
        for part in node.walk():
            span = next(matcher.find(part.label), None) if part.kind in ("string", "filler") else None
            if span is None:
                continue
            text = matcher.get_text(span) + matcher.get_final_punctuation(span)
            *space_offsets, length = accumulate(len(make_key(word)) for word in part.label.split())
            offset = position = 0  # in the key, and in the text
            for shape, start, _ in find_joints(text):
                offset, position = offset + len(make_key(text[position:start])), start
                if offset < length:
                    separators[shape][" " if offset in space_offsets else ""] += 1
    changes = {shape: "" if " " in shape else " " for shape in sorted(separators)}
    return {
        shape: separator
        for shape, separator in changes.items()
        if separators[shape][separator] >= max(2, 0.9 * separators[shape].total())
    }


def infer_split_connectors(uses: Sequence[Use]) -> list[str]:
    """Return the connectors at which some literal cuts a compound, and has no whole occurrence."""
    connectors: set[str] = set()
    for node, matcher in _list_literals(uses):
        spans = list(matcher.find(node.label))
        if not spans and node.kind == "number":
            spans = [span for span, match in matcher.number_spans.items() if match.value == Decimal(node.label)]
        cuts = [find_split_connectors(span, matcher.sentence) for span in spans]
        if cuts and all(cuts) and (node.kind != "number" or cuts[0] != {QUOTE}):
            connectors |= cuts[0]
    return sorted(connectors)


def _infer_initialism_period(uses: Sequence[Use]) -> bool:
    votes = [
        node.label.endswith(".")
        for use in uses
        if use.matcher.precedes_initialism_period(range(len(use.matcher.sentence.words)))
        for node, matcher in _list_literals([use])
        if any(map(matcher.precedes_initialism_period, matcher.find(node.label)))
    ]
    return 2 * sum(votes) >= len(votes)


def infer_date_direction(uses: Sequence[Use]) -> DateDirection:
    """Judge by the pairs that have one date in the program and one in the sentence."""
    observations: list[tuple[TemporalMatch, datetime]] = []
    for use in uses:
        locale = use.matcher.sentence.locale
        readings = (detect_patterns(node.label, locale) for node, _ in _list_literals([use]) if node.kind != "number")
        dates = [reading[0][2] for reading in readings if reading and reading[0][0] != "time"]
        matches = list(use.matcher.get_temporal_spans("date").values()) if len(dates) == 1 else []
        if len(matches) == 1 and matches[0].needs_reference:
            observations.append((matches[0], dates[0]))
    return infer_direction(observations) if observations else "future"


def _list_literals(uses: Sequence[Use]) -> Iterator[Use]:
    return (Use(part, matcher) for node, matcher in uses for part in node.walk() if part.kind in LITERAL_NODE_KINDS)
