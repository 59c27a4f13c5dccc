"""Conversion of a raw sentence to its most probable readings, in a model's vocabulary."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from pydantic import Field

from treewright.preprocessing.config import Config, TextConfig
from treewright.preprocessing.lexicon.entries import Entry
from treewright.preprocessing.lexicon.language_model import BOUNDARY_TOKEN, START, UNKNOWN, Context, TrigramModel
from treewright.preprocessing.lexicon.mentions import TERM_PATTERN, Mention, PhraseMatcher
from treewright.preprocessing.lexicon.quantities import VARIABLE_PATTERN
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.values.casing import fold_text
from treewright.utils.errors import TreewrightError

READING_SCORE_MARGIN = 7.0  # a reading whose log-probability is this far below the best is not decoded
_BEAM_WIDTH = 16  # partial readings retained per word
_UNKNOWN_WORD_LOG_PROBABILITY = math.log(1e-7)  # log-probability of a specific unknown word
_LENGTH_BONUS = 2.5  # per additional word of a phrase: long matches are rarely accidental
_VARIABLE_LOG_PROBABILITY = math.log(1e-2)  # log-probability of a specific variable value
_DOMINANCE_RATIO = 10  # a phrase means one value if training used it this many times (1 + the uses of the others)


class Lexicon(Config):
    """What a model knows of raw text. It is saved in the model's folder."""

    entries: list[Entry] = Field(default_factory=list)
    unnumbered: tuple[str, ...] = ()  # types whose placeholder has no number
    rewrites: dict[str, str] = Field(default_factory=dict)  # unknown stem -> the corpus's word for it
    trigrams: dict[str, int] = Field(default_factory=dict)  # counts over the training sentences' symbols
    user_entry_count: int = 0  # the entries of `text.lexicon`, which precede those of a built-in lexicon
    literal_words: tuple[str, ...] = ()  # training words that only resemble placeholders, as `s3` with a type `s`
    closed_arguments: dict[str, bool] = Field(default_factory=dict)  # see `learn_closed_arguments`
    reuses_markers: bool = True  # False if no training program has a placeholder more often than its sentence


class Ambiguity(NamedTuple):
    marker: str
    phrase: str
    values: tuple[str, ...]


class Reading(NamedTuple):
    sentence: Sentence
    score: float  # log-probability, normalized over the readings of its text
    ambiguities: tuple[Ambiguity, ...] = ()


class WordNormalizer:
    """Maps words into a vocabulary. A word that is already in the vocabulary is never changed."""

    def __init__(self, config: TextConfig, words: Collection[str], lexicon: Lexicon) -> None:
        self.config, self.words, self.rewrites = config, frozenset(words), lexicon.rewrites
        self.types = {entry.type for entry in lexicon.entries}
        self._symbols = {
            entity_type: entity_type if entity_type in lexicon.unnumbered else f"{entity_type}0"
            for entity_type in self.types
        }
        self._literal_words = frozenset(lexicon.literal_words)
        self.markers = {word for word in self.words if self.type_of(word)}

    def type_of(self, word: str) -> str | None:
        """Return the type of which `word` is a placeholder, or None."""
        if word in self._literal_words:
            return None
        entity_type = word.rstrip("0123456789")
        return (
            entity_type
            if entity_type in self.types and (entity_type != word or self._symbols[entity_type] == word)
            else None
        )

    def symbol(self, word: str) -> str:
        """Return the trigram symbol of `word`: one per placeholder type, and one for all unknown words."""
        entity_type = self.type_of(word)
        return (
            self._symbols[entity_type] if entity_type else word if word in self.words and " " not in word else UNKNOWN
        )

    def get_type_symbol(self, entity_type: str) -> str:
        return self._symbols[entity_type]

    @cached_property
    def stem(self) -> Callable[[str], str]:
        import snowballstemmer

        language = self.config.stem or "english"
        if language not in snowballstemmer.algorithms():
            raise TreewrightError(
                f"text.stem: no stemmer for '{language}'; use one of {', '.join(snowballstemmer.algorithms())}"
            )
        # A stemmer is stateful, so threads cannot share one.
        return lru_cache(maxsize=65536)(lambda word: str(snowballstemmer.stemmer(language).stemWord(word)))

    def normalize_word(self, word: str) -> str:
        if word in self.words:
            return word
        if (lowercased := word.lower().replace("\u2019", "'")) in self.words:
            return lowercased
        stem = self.stem(lowercased) if len(lowercased) < 100 else lowercased
        return stem if stem in self.words else self.rewrites.get(stem, word)

    def normalize_sentence(self, sentence: Sentence, cut: bool) -> Sentence:
        """Normalize unknown words. With `cut`, they are first split at punctuation, which is dropped."""
        if not self.config.stem or self.words.issuperset(sentence.words):
            return sentence
        words = []
        for word, (start, end) in zip(sentence.words, sentence.spans, strict=True):
            if word in sentence.markers:
                words.append((word, (start, end)))
            elif cut and word not in self.words:
                terms = TERM_PATTERN.finditer(sentence.text, start, end)
                words += [(self.normalize_word(term[0]), term.span()) for term in terms]
            else:
                words.append((self.normalize_word(word), (start, end)))
        if not 0 < len(words) <= self.config.max_words:
            return sentence
        return replace(sentence, words=tuple(word for word, _ in words), spans=tuple(span for _, span in words))


class _PartialReading(NamedTuple):
    score: float
    context: Context
    mentions: tuple[Mention, ...]


class RawTextReader:
    """Scores a reading as P(words and placeholders) times P(phrase | placeholder type) for each phrase."""

    def __init__(self, lexicon: Lexicon, config: TextConfig, words: Collection[str]) -> None:
        self.lexicon, self.config, self.speller = lexicon, config, WordNormalizer(config, words, lexicon)
        # If no training sentence has a lexicon phrase, the training text already contained the placeholders.
        self._accepts_markers = bool(config.built_in_lexicon) or not any(entry.uses for entry in lexicon.entries)
        self._user_entry_count = lexicon.user_entry_count if config.built_in_lexicon else len(lexicon.entries)

    def read(self, tokenized: Sentence) -> list[Reading] | None:
        """Return up to `text.max_readings` readings, most probable first; None if the text is already prepared."""
        if self._accepts_markers and not self.speller.markers.isdisjoint(tokenized.words):
            sentence = self.speller.normalize_sentence(tokenized, cut=False)
            return None if sentence.words == tokenized.words else [Reading(sentence, 0.0)]
        sentence = self.speller.normalize_sentence(tokenized, cut=self.config.split == "spaces")
        mentions = self._phrases.find(sentence)
        if not self._accepts_markers:
            sentence = self._escape_placeholders(sentence)
        readings = self._rank_readings(sentence, mentions) if mentions else [Reading(sentence, 0.0)]
        is_prepared = readings[0].sentence.words == tokenized.words and self.speller.words.issuperset(tokenized.words)
        # A model that was trained on raw pairs has no prepared text: there, every reading is decoded.
        return None if is_prepared and self.config.built_in_lexicon else readings

    def _escape_placeholders(self, sentence: Sentence) -> Sentence:
        """Replace each input word that the network would read as a placeholder by an unknown word that maps to it."""
        words, placeholders = list(sentence.words), dict(sentence.markers)
        for index, word in enumerate(sentence.words):
            if word not in sentence.markers and not self.speller.markers.isdisjoint((word, fold_text(word))):
                text, escaped = sentence.text[slice(*sentence.spans[index])], f"{word}x"
                while (
                    escaped in self.speller.words
                    or escaped in sentence.words
                    or placeholders.get(escaped, text) != text
                ):
                    escaped += "x"
                words[index], placeholders[escaped] = escaped, text
        return replace(sentence, words=tuple(words), markers=placeholders)

    def _rank_readings(self, sentence: Sentence, mentions: Sequence[Mention]) -> list[Reading]:
        readings: dict[tuple[str, ...], Reading] = {}
        paths = self._search_paths(sentence, mentions)
        ambiguous_values = self._find_ambiguous_values(sentence, mentions)
        for path in paths:
            if len(readings) == self.config.max_readings or path.score < paths[0].score - READING_SCORE_MARGIN:
                break
            masked = self._phrases.mark(sentence, path.mentions, self.lexicon.unnumbered)
            ambiguities = tuple(
                Ambiguity(word, masked.text[slice(*span)], values)
                for word, span in zip(masked.words, masked.spans, strict=True)
                if word in masked.markers and (values := ambiguous_values.get((span, self.speller.type_of(word))))
            )
            readings.setdefault(masked.words, Reading(masked, path.score - paths[0].score, ambiguities))
        log_total = math.log(sum(math.exp(reading.score) for reading in readings.values()))
        return [reading._replace(score=reading.score - log_total) for reading in readings.values()]

    def _find_ambiguous_values(
        self, sentence: Sentence, mentions: Iterable[Mention]
    ) -> dict[tuple[tuple[int, int], str | None], tuple[str, ...]]:
        """Return, by character offsets and type, the user's values that training counts do not disambiguate."""
        uses: defaultdict[tuple[tuple[int, int], str], Counter[str]] = defaultdict(Counter)
        for mention in mentions:
            if mention.entry < self._user_entry_count:
                entry = self.lexicon.entries[mention.entry]
                uses[sentence.get_offsets(range(mention.first, mention.stop)), entry.type][mention.value] += entry.uses
        ambiguous_values: dict[tuple[tuple[int, int], str | None], tuple[str, ...]] = {}
        for key, counts in uses.items():
            selected_count, *other_counts = counts.values()  # `_search_paths` selects the first mention
            if other_counts and selected_count < _DOMINANCE_RATIO * (1 + sum(other_counts)):
                ambiguous_values[key] = tuple(counts)
        return ambiguous_values

    def _search_paths(self, sentence: Sentence, mentions: Iterable[Mention]) -> list[_PartialReading]:
        # The network sees only the type, so it cannot choose between two values with the same words and type.
        edges: defaultdict[int, dict[tuple[int, str], Mention]] = defaultdict(dict)
        for mention in mentions:
            edges[mention.first].setdefault((mention.stop, self.lexicon.entries[mention.entry].type), mention)
        paths: defaultdict[int, list[_PartialReading]] = defaultdict(list, {0: [_PartialReading(0.0, START, ())]})
        for index, symbol in enumerate([*map(self.speller.symbol, sentence.words), BOUNDARY_TOKEN]):
            beam = sorted(paths.pop(index), reverse=True)[:_BEAM_WIDTH]
            paths[index + 1] += self._extend_paths(
                beam, symbol, _UNKNOWN_WORD_LOG_PROBABILITY if symbol == UNKNOWN else 0.0
            )
            for (stop, entity_type), mention in edges[index].items():
                paths[stop] += self._extend_paths(
                    beam, self.speller.get_type_symbol(entity_type), self._score_mention(mention), mention
                )
        return sorted(paths[len(sentence.words) + 1], reverse=True)

    def _extend_paths(
        self, paths: Iterable[_PartialReading], symbol: str, step_score: float, *mention: Mention
    ) -> Iterator[_PartialReading]:
        for score, context, mentions in paths:
            score += step_score + self._trigrams.log_probability(context, symbol)
            yield _PartialReading(score, (context[1], symbol), mentions + mention)

    def _score_mention(self, mention: Mention) -> float:
        entry = self.lexicon.entries[mention.entry]
        adjustment = (
            _VARIABLE_LOG_PROBABILITY
            if VARIABLE_PATTERN.search(entry.phrase)
            else _LENGTH_BONUS * (mention.stop - mention.first - 1)
        )
        pseudocount, total = self._smoothing[entry.type]
        return math.log((entry.uses + pseudocount) / total) + adjustment

    @cached_property
    def _smoothing(self) -> Mapping[str, tuple[float, float]]:
        """Map each type to (pseudocount per entry, total count). Witten-Bell: the added mass is 1 + entries used."""
        uses: defaultdict[str, list[int]] = defaultdict(list)
        for entry in self.lexicon.entries:
            uses[entry.type].append(entry.uses)
        smoothing_mass = {entity_type: 1 + sum(map(bool, counts)) for entity_type, counts in uses.items()}
        return {
            entity_type: (smoothing_mass[entity_type] / len(counts), smoothing_mass[entity_type] + sum(counts))
            for entity_type, counts in uses.items()
        }

    @cached_property
    def _phrases(self) -> PhraseMatcher:
        return PhraseMatcher(self.lexicon.entries, self.config.locale)

    @cached_property
    def _trigrams(self) -> TrigramModel:
        return TrigramModel(self.lexicon.trigrams)
