"""Build the vocabulary of a language from CLDR's spell-out rules and `number_phrases`."""

import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import cache

from treewright.preprocessing.values.numerals import phrases as number_phrases
from treewright.preprocessing.values.numerals.integers import compose_count, split_word
from treewright.preprocessing.values.numerals.terms import (
    LETTER,
    NumberVocabulary,
    TermKind,
    WordSense,
    normalize_phrase,
)

_SCALES = tuple(10**exponent for exponent in (2, 3, 4, 5, 6, 7, 8, 9, 12))
_COUNTS = (*range(1, 10), 11, 21, 100)  # these select every plural form of a scale
_REMAINDERS = (*range(1, 11), 80)
_UNUSED_RULESETS = re.compile("year|days|financial|plural|verbose")
_GERMAN_TRANSCRIPTION = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})

Speller = Callable[[int | Decimal], list[str]]


def _add_spellings(vocabulary: NumberVocabulary, phrase: str, sense: WordSense) -> None:
    """Add `phrase` as it is spelled, and as people type it: without spaces or accents."""
    if not phrase or any(map(str.isdigit, phrase)):
        return
    spellings = [phrase]
    if len(phrase) > 3 and vocabulary.language != "vi" and not phrase.isascii():
        unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", phrase))
        spellings += [unaccented] if unaccented.isascii() else []
        spellings += [phrase.translate(_GERMAN_TRANSCRIPTION)] if vocabulary.language == "de" else []
    for spelling in spellings:
        vocabulary.add_phrase(spelling, sense)
        if sense.kind is TermKind.ATOM:
            vocabulary.add_phrase(spelling.replace(" ", ""), sense)


def _parse_phrase(vocabulary: NumberVocabulary, phrase: str) -> Decimal | None:
    """Return the value of `phrase` under the words learned so far."""
    terms, offset = [], 0
    while offset < len(phrase):
        word_terms = split_word(phrase, offset, vocabulary)
        if not word_terms:
            return None
        terms += word_terms
        offset = terms[-1].end + phrase.startswith(" ", terms[-1].end)
    value, end = compose_count(terms, 0, vocabulary.language)
    return value if terms and end == len(terms) else None


def _remove_prefix(vocabulary: NumberVocabulary, phrase: str, value: int) -> str | None:
    """Return the rest of `phrase` after its longest proper prefix that means `value`."""
    ends = (end for end in range(len(phrase) - 1, 0, -1) if _parse_phrase(vocabulary, phrase[:end]) == value)
    return next((phrase[end:].strip() for end in ends), None)


def _remove_suffix(vocabulary: NumberVocabulary, phrase: str, value: int) -> str | None:
    """Return the start of `phrase` before its longest suffix that is an atom for `value`."""
    for start in range(len(phrase)):
        if (sense := vocabulary.senses.get(phrase[start:])) and sense.value == value:
            return phrase[:start].strip()
    return None


def _learn_product(vocabulary: NumberVocabulary, phrase: str, count: int, scale: int, is_ordinal: bool, /) -> None:
    """Add the scale word in `phrase`, a spelling of `count * scale`, or else all of it: `quinientos`."""
    word = _remove_prefix(vocabulary, phrase, count)
    if word and (len(word) > 2 or not word.isascii()):
        kind = TermKind.SCALE if count == 1 else TermKind.MULTIPLIER
        _add_spellings(vocabulary, word, WordSense(kind, Decimal(scale), is_ordinal))
    elif count < 10:
        kind = TermKind.SCALE if count == 1 else TermKind.ATOM
        _add_spellings(vocabulary, phrase, WordSense(kind, Decimal(count * scale), is_ordinal))


def _learn_sum(vocabulary: NumberVocabulary, phrase: str, remainder: int, scale: int, is_ordinal: bool, /) -> None:
    """Add the unknown word in `phrase`, a spelling of `scale + remainder`: a connector, `ciento` or `unième`."""
    rest = _remove_prefix(vocabulary, phrase, scale)
    connector = _remove_suffix(vocabulary, rest or "", remainder)
    if connector and f" {connector}" in phrase:
        vocabulary.add_phrase(connector, WordSense(TermKind.CONNECTOR))
    elif not is_ordinal and (word := _remove_suffix(vocabulary, phrase, remainder)):
        word = _remove_prefix(vocabulary, word, 1) or word
        if word not in vocabulary.senses and f"{word} " not in phrase:
            vocabulary.bound_forms.add(word)
        _add_spellings(vocabulary, word, WordSense(TermKind.SCALE, Decimal(scale)))
    elif rest and len(rest) > 2:
        _add_spellings(vocabulary, rest, WordSense(TermKind.ATOM, Decimal(remainder), is_ordinal))


def _learn_numbers(vocabulary: NumberVocabulary, spell: Speller, is_ordinal: bool) -> None:
    """Add the numbers below 100 as atoms, then each word of a larger number that the grammar cannot read yet."""
    for number in range(is_ordinal, 10 if vocabulary.is_unspaced else 100):
        for phrase in spell(number):
            _add_spellings(vocabulary, phrase, WordSense(TermKind.ATOM, Decimal(number), is_ordinal))
    scales = _SCALES[:2] if is_ordinal else _SCALES
    # Keyed by number, so that 10,000 is one 万 and not ten 千.
    samples = {count * scale: (_learn_product, count, scale) for scale in scales for count in _COUNTS}
    for scale in scales[:3]:
        samples |= {scale + remainder: (_learn_sum, remainder, scale) for remainder in _REMAINDERS}
    for number in sorted(samples):
        learn, operand, scale = samples[number]
        for phrase in spell(number) if not is_ordinal or number < 2000 else []:
            if _parse_phrase(vocabulary, phrase) != number:
                learn(vocabulary, phrase, operand, scale, is_ordinal)


def _load_spellers(locale: str) -> list[Speller]:
    """Return functions that give every CLDR spelling of a cardinal and of an ordinal."""
    from unicode_rbnf import RbnfEngine
    from unicode_rbnf.engine import RbnfError

    language, supported = locale.partition("_")[0], RbnfEngine.get_supported_languages()
    # Regional words are read everywhere (septante, dezanove), but the locale's own meaning has priority.
    names = [name for name in supported if name.partition("_")[0] == ("no" if language == "nb" else language)]
    engines = [RbnfEngine.for_language(name) for name in sorted(names, key=lambda name: name != locale)]

    def create_speller(is_ordinal: bool) -> Speller:
        rulesets = [
            (engine, name)
            for engine in engines
            for name, ruleset in engine.rulesets.items()
            if name.startswith("spellout") and not ruleset.is_private and not _UNUSED_RULESETS.search(name)
            if ("ordinal" in name) == is_ordinal
        ]

        def spell(number: int | Decimal) -> list[str]:
            phrases = []
            for engine, name in rulesets:
                try:
                    phrases.append("".join(engine.iter_format_number(number, name)))
                except RbnfError:  # the ruleset does not cover this number
                    continue
            return [normalize_phrase(phrase) for phrase in dict.fromkeys(phrases) if not re.search(r"\d", phrase)]

        return spell

    return [create_speller(False), create_speller(True)]


def _learn_cldr_words(vocabulary: NumberVocabulary, locale: str) -> None:
    spell_cardinal, spell_ordinal = _load_spellers(locale)
    _learn_numbers(vocabulary, spell_cardinal, is_ordinal=False)
    if not vocabulary.is_unspaced:  # there an ordinal is a cardinal with a prefix
        _learn_numbers(vocabulary, spell_ordinal, is_ordinal=True)
    for phrase in spell_cardinal(-2):
        if word := _remove_suffix(vocabulary, phrase, 2):
            _add_spellings(vocabulary, word, WordSense(TermKind.MINUS))
    for phrase in spell_cardinal(Decimal("2.5")):
        if word := _remove_suffix(vocabulary, _remove_prefix(vocabulary, phrase, 2) or "", 5):
            _add_spellings(vocabulary, word, WordSense(TermKind.POINT))


@cache
def load_vocabulary(locale: str) -> NumberVocabulary:
    """Return the number words of `locale`. A language without verified spell-out rules has none."""
    language = locale.partition("_")[0]
    vocabulary = NumberVocabulary(language)
    for phrase, sense in number_phrases.list_phrases(language):
        _add_spellings(vocabulary, normalize_phrase(phrase), sense)
    if language in number_phrases.CLDR_LANGUAGES:
        _learn_cldr_words(vocabulary, locale)
    if language in number_phrases.COMMON_WORDS:
        vocabulary.common_words.update(normalize_phrase(number_phrases.COMMON_WORDS[language]).split())
    else:
        vocabulary.common_words.update(word for word in vocabulary.senses if len(word) <= 3)
    if suffixes := number_phrases.ATTACHED_SUFFIXES.get(language):
        vocabulary.word_end = re.compile(f"(?!{LETTER})|{suffixes}")
    return vocabulary
