"""Matching of lexicon phrases in a sentence, and their replacement by placeholders."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from treewright.preprocessing.lexicon.entries import Entry
from treewright.preprocessing.lexicon.quantities import VARIABLE_PATTERN, PhraseTemplate, fill_variables
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.values.locales import DEFAULT_LOCALE

# Thai and Lao, Tibetan, Myanmar, Khmer, kana and Han: a phrase may start or end at any of their characters.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])"
_INITIALS = r"[A-Za-z](?:\.[A-Za-z])+(?!\w)"  # `U.S.` is `us`
TERM_PATTERN = re.compile(rf"[{_UNSPACED}]|{_INITIALS}|{_LETTER}+(?:(?:['\u2019_]|(?<=\d)[.,:](?=\d)){_LETTER}+)*[+#]*")


class Mention(NamedTuple):
    first: int  # the word range is [first, stop)
    stop: int
    value: str
    entry: int  # index in the lexicon's entries


def _normalize_term(term: str) -> str:
    if term[1:2] == "." and term[0].isalpha():
        term = term.replace(".", "")
    return unicodedata.normalize("NFKC", term).casefold().replace("\u2019", "'").removesuffix("'s")


class PhraseMatcher:
    """Matches phrases at word boundaries, ignoring case and the punctuation between words."""

    def __init__(self, entries: Sequence[Entry], locale: str = DEFAULT_LOCALE) -> None:
        self.entries = entries
        self._by_terms: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
        templates = defaultdict(list)
        for entry_index, entry in enumerate(entries):
            if VARIABLE_PATTERN.search(entry.phrase):
                templates[entry.phrase].append(entry_index)
            else:
                self._by_terms[tuple(map(_normalize_term, TERM_PATTERN.findall(entry.phrase)))].append(entry_index)
        self._prefixes = {terms[:length] for terms in self._by_terms for length in range(1, len(terms) + 1)}
        self._templates = [
            (PhraseTemplate(phrase, locale), entry_indices) for phrase, entry_indices in templates.items()
        ]

    def find(self, sentence: Sentence) -> list[Mention]:
        """Return all mentions, including overlapping ones, in descending order of their entries' `uses`."""
        matches = sorted(self._find_matches(sentence.text), key=lambda match: (-self.entries[match[3]].uses, match[3]))
        if not matches:
            return []
        starts, text, mentions = [start for start, _ in sentence.spans], sentence.text, []
        for start, end, value, entry in matches:
            first, stop = bisect_right(starts, start) - 1, bisect_left(starts, end)
            if first < 0 or sentence.spans[first][1] <= start:
                first += 1
            if first >= stop or any(word in sentence.markers for word in sentence.words[first:stop]):
                continue
            if not TERM_PATTERN.search(f"{text[starts[first] : start]} {text[end : sentence.spans[stop - 1][1]]}"):
                mentions.append(Mention(first, stop, value, entry))
        return mentions

    def _find_matches(self, text: str) -> Iterator[tuple[int, int, str, int]]:
        terms = list(TERM_PATTERN.finditer(text))
        keys = tuple(_normalize_term(term[0]) for term in terms)
        for first in range(len(keys)):
            stop = first + 1
            while stop <= len(keys) and keys[first:stop] in self._prefixes:
                for entry_index in self._by_terms.get(keys[first:stop], ()):
                    yield terms[first].start(), terms[stop - 1].end(), self.entries[entry_index].value, entry_index
                stop += 1
        for template, entry_indices in self._templates:
            for start, end, fields in template.find_matches(text):
                for entry_index in entry_indices:
                    yield start, end, fill_variables(self.entries[entry_index].value, fields), entry_index

    def align(self, sentence: Sentence, target: str) -> list[Mention]:
        """Return disjoint mentions whose values occur in `target`, preferring longer ones, then unselected values."""
        pending = [mention for mention in self.find(sentence) if contains_value(target, mention.value)]
        selected: list[Mention] = []
        while pending:
            selected_values = {mention.value for mention in selected}
            best = min(
                pending,
                key=lambda mention: (
                    mention.first - mention.stop,
                    mention.value in selected_values,
                    -len(mention.value),
                ),
            )
            selected.append(best)
            pending = [mention for mention in pending if mention.stop <= best.first or mention.first >= best.stop]
        return sorted(selected)

    def mark(self, sentence: Sentence, mentions: Iterable[Mention], unnumbered: Collection[str] = ()) -> Sentence:
        """Replace `mentions` by placeholders, numbered per type in sentence order. Equal values share a placeholder."""
        words, spans, placeholders, next_index = list[str](), list[tuple[int, int]](), dict(sentence.markers), 0
        assigned: dict[tuple[str, str], str] = {}
        for first, stop, value, entry in mentions:
            entity_type = self.entries[entry].type
            if (entity_type, value) not in assigned:
                names = (f"{entity_type}{number}" for number in count())
                if entity_type in unnumbered and entity_type not in placeholders:
                    assigned[entity_type, value] = entity_type
                else:
                    assigned[entity_type, value] = next(
                        name for name in names if name not in (*placeholders, *sentence.words)
                    )
                placeholders[assigned[entity_type, value]] = value
            words += [*sentence.words[next_index:first], assigned[entity_type, value]]
            spans += [*sentence.spans[next_index:first], (sentence.spans[first][0], sentence.spans[stop - 1][1])]
            next_index = stop
        words += sentence.words[next_index:]
        return replace(sentence, words=tuple(words), spans=(*spans, *sentence.spans[next_index:]), markers=placeholders)


def contains_value(program: str, value: str) -> bool:
    """Whether `value` is a complete token of `program`: `c` is not in `c++`, nor `york:s` in `new_york:s`."""
    return value in program and bool(re.search(rf"(?<![\w$.]){re.escape(value)}(?![\w+#]|\.\d)", program))
