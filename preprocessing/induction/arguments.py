"""Deciding from an argument's examples whether its values are copied, parsed or a closed set of constants.

An open argument never memorizes a value. Where its sentence does not state one, a training pair teaches a constant
that needs a trigger phrase, a default, or else that the parser must abstain.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from treewright.preprocessing.induction.candidate_formats import find_temporal_field_formats
from treewright.preprocessing.notations.annotations import SurfaceForm
from treewright.preprocessing.notations.nodes import ProgramNode
from treewright.preprocessing.notations.spans.case_conventions import CASE_CONVERSIONS
from treewright.preprocessing.notations.spans.formats import Format
from treewright.preprocessing.notations.spans.matcher import SpanMatcher

MAX_CONSTANTS = 24  # of a closed type; more are left to the model's vocabulary
MIN_COPY_FRACTION = 0.1  # of a closed argument's literals; fewer are in their sentences by chance
MIN_OPEN_FRACTION = 0.01  # the same for each further format of an open argument
MIN_DEFAULT_COUNT, MIN_DEFAULT_FRACTION = 5, 0.1  # a value that so many sentences leave unstated is a default
MAX_TRIGGER_WORDS, MAX_TRIGGERS, MIN_TRIGGER_PRECISION = 4, 8, 0.9
_MAX_COMPARED_SENTENCES = 5000
_CASE_RANKS = {"lower?": 3, "upper?": 2, "title?": 1, "": 0}

Words = tuple[str, ...]


class Use(NamedTuple):
    """A part of a program, with its sentence."""

    node: ProgramNode
    matcher: SpanMatcher


@dataclass
class ValueSet:
    """The literals that one argument can hold."""

    formats: list[Format] = field(default_factory=list)
    constants: dict[SurfaceForm, tuple[str, ...]] = field(default_factory=dict)  # each with any trigger phrases
    has_unstated: bool = False  # some pair has a value that is neither in its sentence nor a constant


def infer_value_set(
    uses: Sequence[Use],
    candidates: Sequence[list[Format]],
    format_counts: Counter[Format],
    is_open: bool | None = None,
    other_sentences: Sequence[Words] = (),
) -> ValueSet:
    """Infer one argument's values.

    Args:
        uses: The argument's literals.
        candidates: For each of `uses`, the formats that reproduce it.
        format_counts: The number of literals in the corpus that each format reproduces, which breaks ties.
        is_open: None to decide from how often the values repeat.
        other_sentences: Sentences besides those of `uses` in which no trigger phrase may occur.
    """
    if sum(use.node.kind == "number" and not forms for use, forms in zip(uses, candidates, strict=True)) > 1:
        candidates = [forms + find_temporal_field_formats(*use) for use, forms in zip(uses, candidates, strict=True)]
    formats, unmatched = _select_formats(uses, candidates, format_counts, MIN_COPY_FRACTION)
    if not (_is_open(uses, formats, unmatched) if is_open is None else is_open):
        return ValueSet(formats, dict.fromkeys(sorted({_get_spelling(use) for use in unmatched}), ()))
    formats, unmatched = _select_formats(uses, candidates, format_counts, MIN_OPEN_FRACTION)
    values = ValueSet(formats)
    groups: defaultdict[SurfaceForm, list[Use]] = defaultdict(list)
    for use in unmatched:
        groups[_get_spelling(use)].append(use)
    phrases = _PhraseIndex(uses, other_sentences)
    for spelling, group in sorted(groups.items()):
        sentences = [use.matcher.sentence.words for use in group]
        triggers, uncovered = phrases.find_triggers(spelling, sentences) if len(sentences) > 1 else ((), sentences)
        is_default = len(uncovered) >= max(MIN_DEFAULT_COUNT, MIN_DEFAULT_FRACTION * len(uses))
        if is_default or _is_symbol(group[0].node):
            values.constants[spelling] = ()
            continue
        values.constants |= {spelling: triggers} if triggers else {}
        values.has_unstated |= bool(uncovered)
    for node, _ in uses:  # any value of the argument's kind is then in the grammar
        if not _is_symbol(node) and not any(form.holds(node) for form in formats):
            formats.append(Format(node.kind, "{number}" if node.kind == "number" else "{}"))
    return values


def _get_spelling(use: Use) -> SurfaceForm:
    return SurfaceForm(use.node.kind, use.node.label)


def _is_symbol(node: ProgramNode) -> bool:
    """Whether a literal is syntax, such as `null`, `_` or `$0`, and so never a value of the sentence."""
    is_keyword = node.label.lower() in ("true", "false", "null", "none", "nil") or not node.label[:1].isalnum()
    return not node.label or (node.kind == "bare" and is_keyword)


def is_diverse(counts: Counter[str]) -> bool:
    """Whether the copied values with these `counts` are too many, or repeat too rarely, to be a closed set."""
    return len(counts) > min(MAX_CONSTANTS, max(4, counts.total() / 4))


def _is_open(uses: Sequence[Use], formats: Sequence[Format], unmatched: Sequence[Use]) -> bool:
    counts = Counter(use.node.label for use in uses if not _is_symbol(use.node))
    unmatched_count = sum(not _is_symbol(use.node) for use in unmatched)
    if formats and 2 * unmatched_count <= counts.total():
        return is_diverse(counts) or any(form.is_typed for form in formats)
    singleton_count = sum(count == 1 for count in counts.values())
    return singleton_count >= max(8, counts.total() / 2)


def _select_formats(
    uses: Sequence[Use], candidates: Sequence[list[Format]], format_counts: Counter[Format], min_fraction: float
) -> tuple[list[Format], list[Use]]:
    """Greedily select the few formats that reproduce most literals. Returns them, and the other literals."""
    remaining = list(zip(uses, candidates, strict=True))
    unstated_labels = {use.node.label for use, forms in remaining if not forms}
    has_case = any(use.node.label.lower() != use.node.label.upper() for use in uses)
    numbers = [Decimal(use.node.label) for use in uses if use.node.kind == "number"]
    are_fractions = all(abs(number) <= 1 for number in numbers) and any(number % 1 for number in numbers)
    formats: list[Format] = []
    while True:
        labels: defaultdict[Format, list[str]] = defaultdict(list)
        for use, forms in remaining:
            for form in forms:
                labels[form].append(use.node.label)
        ranks = {
            form: (
                len(matched),
                form.kind == "number",
                _rank_format(form, has_case, are_fractions),
                format_counts[form],
            )
            for form, matched in labels.items()
            if len(matched) >= max(min_fraction * len(uses), min(2, 1 + len(formats)))
            # One or two values that other sentences leave unstated are constants, even where they are stated.
            and (len(set(matched)) > 2 or set(matched) - unstated_labels)
            and (len(set(matched)) > 1 or not _can_match_by_chance(form))
        }
        if not ranks:
            return formats, [use for use, _ in remaining]
        formats.append(best := max(ranks, key=ranks.__getitem__))
        remaining = [(use, forms) for use, forms in remaining if best not in forms and not best.find_sources(*use)]


def _can_match_by_chance(form: Format) -> bool:
    parts = form.parts
    if form.kind == "number":
        return parts.scale != 1 or bool(parts.pattern)
    return bool(parts.prefix or parts.suffix) and (form.is_typed or parts.suffix.startswith("@"))


def _rank_format(form: Format, has_case: bool, are_fractions: bool) -> int:
    """Among formats that reproduce the same literals, prefer the one that normalizes most of what users may type."""
    parts = form.parts
    if parts.pattern:
        is_normal_form = re.fullmatch(r"y+-MM-dd.*|HH:mm(:ss)?", parts.pattern)
        return 5 if is_normal_form else -2
    if parts.conversion in CASE_CONVERSIONS:
        case_rank = _CASE_RANKS.get(parts.conversion, -1) if has_case or not parts.conversion else -1
        # A value of one word says nothing about a joiner, but a bare value cannot hold a space.
        has_needless_joiner = parts.joiner is not None and (form.kind == "string" or parts.joiner == "-")
        return case_rank - 10 * (parts.keeps_punctuation or has_needless_joiner)
    if form.kind != "number" and form.is_typed:  # such as `{number}px`: copying is safer, where it does as well
        return -2
    return {"number": 6, "fraction": 7 if are_fractions else -1}.get(parts.conversion, 0)


class _PhraseIndex:
    """The n-grams of an argument's sentences, and the values with which each occurs."""

    def __init__(self, uses: Sequence[Use], other_sentences: Sequence[Words]) -> None:
        self._values: defaultdict[Words, set[SurfaceForm]] = defaultdict(set)
        for words in other_sentences[:: len(other_sentences) // _MAX_COMPARED_SENTENCES + 1]:
            self._values[words] = set()
        for use in uses[:: len(uses) // _MAX_COMPARED_SENTENCES + 1]:
            self._values[use.matcher.sentence.words].add(_get_spelling(use))
        self._sentences: defaultdict[Words, list[Words]] = defaultdict(list)

    def find_triggers(self, value: SurfaceForm, sentences: list[Words]) -> tuple[tuple[str, ...], list[Words]]:
        """Return the phrases that two or more of `sentences` share and other values lack, and the sentences left."""
        triggers: list[str] = []
        while len(triggers) < MAX_TRIGGERS:
            counts = Counter(phrase for words in sentences for phrase in _list_phrases(words))
            shared = sorted(
                ((count, len(phrase), phrase) for phrase, count in counts.items() if count > 1), reverse=True
            )
            trigger = next((phrase for count, _, phrase in shared if self._predicts(phrase, value, count)), None)
            if trigger is None:
                break
            triggers.append(" ".join(trigger))
            sentences = [words for words in sentences if trigger not in _list_phrases(words)]
        return tuple(triggers), sentences

    def _predicts(self, phrase: Words, value: SurfaceForm, count: int) -> bool:
        if not self._sentences:
            for words in self._values:
                for own_phrase in _list_phrases(words):
                    self._sentences[own_phrase].append(words)
        other_count = sum(value not in self._values[words] for words in self._sentences.get(phrase, ()))
        return count >= MIN_TRIGGER_PRECISION * (count + other_count)


def _list_phrases(words: Words) -> Iterable[Words]:
    """The short n-grams, and the whole sentence, which is the only safe trigger if it is the only example."""
    lengths = range(1, MAX_TRIGGER_WORDS + 1)
    return {words, *(words[start : start + length] for length in lengths for start in range(len(words) - length + 1))}
