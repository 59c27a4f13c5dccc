# ruff: noqa: RUF001
"""The names of units in a locale: CLDR's, the English ones, and common abbreviations."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from treewright.preprocessing.values.numerals.terms import (
    LETTER,
    NumberVocabulary,
    TermKind,
    WordSense,
    normalize_phrase,
)
from treewright.preprocessing.values.quantities.definitions import CURRENCIES, RATE_DURATIONS, UNITS, Unit

_CENT_CURRENCIES = ("usd", "eur", "cad", "aud", "nzd", "sgd", "hkd", "zar", "chf")
# By language, the names that CLDR lacks: `unit=name,name`. English names apply in every locale.
_EXTRA_NAMES = {
    "en": "millisecond=msec,msecs,millis; second=secs; minute=mins,mn; hour=hrs; week=wks; month=mos; year=yrs; "
    "meter=metre,metres; kilometer=kilometre,kilometres,kms; centimeter=centimetre,centimetres; "
    "millimeter=millimetre,millimetres; foot=',′; inch=\",″; gram=gramme,grammes,gm,gms; kilogram=kilo,kilos,kgs; "
    "microgram=mcg; pound=lbs; tonne=tonne,tonnes; liter=litre,litres; milliliter=millilitre,millilitres; "
    "fluid-ounce=oz,ounce,ounces; byte=b; megabyte=meg,megs; gigabyte=gig,gigs; kilobit=kbit; megabit=mbit; "
    "gigabit=gbit; kibibyte=kib,kibibyte,kibibytes; mebibyte=mib,mebibyte,mebibytes; gibibyte=gib,gibibyte,gibibytes; "
    "tebibyte=tib,tebibyte,tebibytes; degree=°,º,deg,degree,degrees; celsius=c,celsius,centigrade; "
    "fahrenheit=f,fahrenheit; kilometer-per-hour=kph,kmh,kmph; mile-per-hour=mph; nautical-mile-per-hour=knot,knots; "
    "usd=buck,bucks,us$; gbp=quid; gbp-cent=p,penny,pence; usd-cent=penny,pennies; inr=rs; inr-cent=paisa,paise; "
    + "; ".join(f"{code}-cent=cent,cents,¢,c,ct" for code in _CENT_CURRENCIES),
    "de": "second=sek; day=tagen; month=monaten; year=jahren; meter=metern; kilometer=kilometern; chf-cent=rappen",
    "es": "second=seg; eur-cent=céntimo,céntimos; usd-cent=centavo,centavos; mxn-cent=centavo,centavos",
    "fr": "day=journée,journées; year=année,années; eur-cent=centime,centimes; chf-cent=centime,centimes",
    "it": "eur-cent=centesimo,centesimi",
    "ja": "month=ヶ月,カ月; day=日間; minute=分間; jpy=円; usd=ドル; degree=度; kilometer=キロ; kilogram=キロ",
    "ko": "krw=원; usd=달러; degree=도",
    "nl": "hour=uren; year=jaren",
    "pt": "second=seg; brl-cent=centavo,centavos; eur-cent=cêntimo,cêntimos",
    "ru": "second=сек; rub=руб; rub-cent=копейка,копейки,копеек,коп",
    "zh": "minute=分,分鐘; hour=小時,钟头; week=星期; cny=元,块,块钱; degree=度; kilogram=公斤; kilometer=千米",
}
# These are units only next to a digit or where no word follows, as is any Latin letter but the frequent symbols.
_ORDINARY_WORDS = frozenset(
    ["in", "mi", "mo", "as", "al", "ca", "da", "de", "di", "po", "se", "try", "real", "won", "с"]
)
_FREQUENT_SYMBOLS = "cfghlms"
_NOUN_FIRST_LANGUAGES = ("ca", "es", "fr", "it", "pt", "ro")
_UNINFLECTED_LANGUAGES = ("en", "de", "nl", "zh", "yue", "ja", "ko", *_NOUN_FIRST_LANGUAGES)
_UNDELIMITED_LANGUAGES = ("zh", "yue", "ja", "ko", "th")
_WORD_END = re.compile(rf"(?!'?{LETTER}|[²³])")
_LONG_WORD = re.compile(r"[a-z]{5,10}\b")
_DURATION_NAMES = ("seconds", "minutes", "hours")
_CASE_ENDING = re.compile(rf"'?{LETTER}{{0,5}}(?!{LETTER})")


class UnitVocabulary:
    """The unit names of one locale, keyed by `normalize_phrase`."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.units: dict[str, list[Unit]] = {}  # the most usual meaning first
        self.stems: dict[str, str] = {}  # the names that take a case ending, by stem
        self.rates: dict[str, str] = {"an hour": "hour"}  # `per hour` and `/h`, with the name of the duration
        self._phrases = NumberVocabulary(language)
        self._phrases.add_phrase("an hour", WordSense(TermKind.IGNORED))

    def add_phrase(self, phrase: str) -> str:
        """Make `phrase` matchable, and return its key."""
        key = normalize_phrase(phrase).removesuffix(".")
        self._phrases.add_phrase(key, WordSense(TermKind.IGNORED))
        return key

    def add_name(self, name: str, unit: Unit, is_inflected: bool = False) -> None:
        key = self.add_phrase(name)
        if key and unit not in self.units.setdefault(key, []):
            self.units[key].append(unit)
        if is_inflected and len(key) > 2:
            self.stems.setdefault(self.add_phrase(re.sub("[aeiаья]$", "", key)), key)

    def match_phrases(self, text: str, start: int) -> Iterator[tuple[str, int]]:
        """Yield the key and end of each name or rate at `start` of the normalized `text`: words, stems, then typos."""
        terms = self._phrases.match_terms(text, start)
        matches = [(" ".join(text[start : term.end].replace("-", " ").split()), term.end) for term in terms]
        for key, end in matches:
            is_undelimited = self.language in _UNDELIMITED_LANGUAGES and not (key + text[end : end + 1]).isascii()
            if is_undelimited or _WORD_END.match(text, end):
                yield key, end
        for key, end in matches:
            if key in self.stems and (ending := _CASE_ENDING.match(text, end)):
                yield self.stems[key], ending.end()
        if self.language == "en" and (word := _LONG_WORD.match(text, start)) and (name := _correct_typo(word[0])):
            yield name, word.end()


@lru_cache(maxsize=4096)
def _correct_typo(word: str) -> str | None:
    """Return the duration that `word` spells with swapped letters, or with one letter too many or too few."""
    for name in (name for name in _DURATION_NAMES if name[0] == word[0] and name[-1] == word[-1]):
        shorter, longer = sorted((word, name), key=len)
        deletions = (longer[:index] + longer[index + 1 :] for index in range(len(longer)))
        if sorted(word) == sorted(name) or shorter in deletions:
            return name
    return None


def is_ordinary_word(name: str) -> bool:
    """Whether the unit name `name` often has another meaning, as in `5 in the morning`."""
    return name in _ORDINARY_WORDS or (len(name) == 1 and "a" <= name <= "z" and name not in _FREQUENT_SYMBOLS)


@cache
def load_unit_vocabulary(locale: str) -> UnitVocabulary:
    from babel import Locale

    vocabulary = UnitVocabulary(locale.partition("_")[0])
    for locale_data in map(Locale.parse, dict.fromkeys([locale, "en"])):
        _add_measures(vocabulary, locale_data)
        for entry in filter(None, _EXTRA_NAMES.get(locale_data.language, "").split("; ")):
            unit_name, _, names = entry.partition("=")
            for name in names.split(","):
                vocabulary.add_name(name, UNITS[unit_name])
        _add_currencies(vocabulary, locale_data)
    return vocabulary


def _add_measures(vocabulary: UnitVocabulary, locale: Any) -> None:
    patterns_by_unit = locale._data["unit_patterns"]  # babel's public functions only format with these
    for length in ("long", "short", "narrow"):
        is_inflected = length == "long" and locale.language not in _UNINFLECTED_LANGUAGES
        for unit in UNITS.values():
            cldr_name = "temperature-generic" if unit.name == "degree" else f"{unit.dimension}-{unit.name}"
            for form, pattern in patterns_by_unit.get(cldr_name, {}).get(length, {}).items():
                if not pattern.startswith("{0}") or (length != "long" and unit.name.endswith("bit")):
                    continue  # without case, `Mb` is `MB`
                if form != "per":
                    vocabulary.add_name(pattern.removeprefix("{0}"), unit, is_inflected)
                elif unit.name in RATE_DURATIONS:
                    vocabulary.rates[vocabulary.add_phrase(pattern.removeprefix("{0}"))] = unit.name


def _add_currencies(vocabulary: UnitVocabulary, locale: Any) -> None:
    from babel.numbers import get_currency_name, get_currency_symbol

    for code in CURRENCIES:
        symbol = get_currency_symbol(code.upper(), locale)
        for name in (code, symbol, *(symbol[-1:] if not symbol[-1].isalpha() else "")):
            vocabulary.add_name(name, UNITS[code])
        for name in dict.fromkeys(get_currency_name(code.upper(), count, locale) for count in (1, 2, 5)):
            words = [word for word in re.split(r"[\s-]", name) if not word.isupper()] or [name]
            noun = words[0 if locale.language in _NOUN_FIRST_LANGUAGES else -1]  # the `dollars` of `US dollars`
            vocabulary.add_name(name, UNITS[code])
            vocabulary.add_name(noun, UNITS[code], locale.language not in _UNINFLECTED_LANGUAGES)
