"""Build the date grammar of a locale from CLDR data and the templates that CLDR lacks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from treewright.preprocessing.values.temporal import english
from treewright.preprocessing.values.temporal import templates as date_templates
from treewright.preprocessing.values.temporal import words as date_words
from treewright.preprocessing.values.temporal.numerals import load_locale
from treewright.preprocessing.values.temporal.tokens import Fields, TemplateTrie, split_phrase

if TYPE_CHECKING:
    from babel import Locale

_UNITS = ("year", "month", "week", "day", "hour", "minute", "second")
_WEEKDAY_KEYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_FIRST_CJK_CHARACTER = "\u3000"
_MONTH_PREFIX = re.compile(r"\b([^\W\da-zA-Z])MMM")
_PATTERN_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*|([^A-Za-z']+)")

_COMMON_WORDS: dict[str, dict[str, Any]] = {
    "meridiem": {"am|a.m|a.m.|a_m": "am", "pm|p.m|p.m.|p_m": "pm"},
    "connector": {",|(": True},
    "conjunction": {",|/": True},
    "range": {"-|~": True},
}
_ISO_TIME = "{year} ~- {month:integer} ~- {day:integer} t {hour:integer} ~: {minute:two_digits}"
_COMMON_TEMPLATES: list[tuple[str, Fields]] = [
    *(
        (template.replace("/", separator), constants)
        for separator in ("~/", "~-", "~.", "/")
        for template, constants in (
            ("{first:date_numeral} / {middle:date_numeral} / {last:date_numeral}", {"separator": separator[-1]}),
            ("{day:integer} / {month} / {short_year:two_digits}|{year}", {}),
        )
    ),
    ("{day:integer} - {month} - {short_year:two_digits}|{year}", {}),
    ("{month} - {day:integer} - {year}", {}),
    ("{year} - {month} - {day:integer}", {}),
    ("{day:integer} - {month}", {"is_compact": True}),
    ("{first:date_numeral} ~/ {middle:date_numeral}", {"separator": "/"}),
    ("24/7", {}),
    ("{day:small_numeral}|{day:ordinal} {month}", {}),
    ("{month} {day:small_numeral}", {}),
    ("{month} {year}", {}),
    ("{month}", {"is_weak": True, "after": "in"}),
    ("{year}", {"is_weak": True, "not_after": "at"}),
    ("' {short_year:two_digits}", {"is_weak": True}),
    ("{weekday}", {}),
    ("{weekday:weak_weekday}", {"is_weak": True, "not_after": "determiner"}),
    ("{weekday:weak_weekday}", {"after": "on"}),
    ("{step} {weekday}|{weekday:weak_weekday}", {}),
    ("{day_offset}|{week_offset}|{month_offset}|{year_offset}|{period}|{duration}", {}),
    ("{duration} {relation_sign}", {"is_prefix": True}),
    ("{:unit} {:relation_sign}", {"is_prefix": True, "is_invalid": True, "not_before": "clock"}),
    ("{:ordinal}|{:last} {weekday}", {"is_invalid": True}),
    ("{:ambiguous_day}", {"day_offset": 0, "is_invalid": True}),
    ("{hour:integer}|{hhmm}", {"is_weak": True}),
    ("{hour:integer} ~. {minute:two_digits}", {"is_weak": True}),
    ("{hour:integer} : {minute:two_digits}", {}),
    ("{hour:integer} ~: {minute:date_numeral}", {"is_invalid": True, "is_fallback": True}),
    ("{hour:integer} : {minute:two_digits} : {second:two_digits}", {}),
    ("{hour:integer} : {minute:two_digits} : {second:two_digits} ~. {fraction:numeral}", {}),
    ("{hour:integer} h {minute:two_digits}", {"is_24_hour": True, "not_before": "unit"}),
    ("{hour:integer} h", {"is_24_hour": True, "after": "at"}),
    ("{hour:integer}|{hhmm} -? {meridiem}", {}),
    ("{hour:integer} .|;|~,|~-? {minute:two_digits} {meridiem}", {"is_loose": True}),
    ("{hour:integer} : {meridiem}", {}),
    ("{hour:integer} ~; {minute:two_digits}", {}),
    ("{meridiem}", {"is_suffix": True}),
    *(
        (f"{_ISO_TIME} {seconds} {zone}", {"is_24_hour": True, **constants})
        for seconds in ("", "~: {second:two_digits}", "~: {second:two_digits} ~. {fraction:numeral}")
        for zone, constants in (
            ("z|+00:00?", {}),
            ("+|- {:two_digits} ~: {:two_digits}", {"is_invalid": True, "is_fallback": True}),
        )
    ),
]


@dataclass
class PhraseTrie:
    """Phrases by token, with the value of each role of the phrase that ends at this node."""

    children: dict[str, "PhraseTrie"] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    def add_phrase(self, phrase: str, role: str, value: Any) -> None:
        """Add `phrase`, unless it already has a value for `role`."""
        node = self
        for token in split_phrase(phrase):
            node = node.children.setdefault(token, PhraseTrie())
        node.values.setdefault(role, value)

    def list_tokens(self) -> list[str]:
        return [*self.children, *(token for child in self.children.values() for token in child.list_tokens())]

    def get_roles(self, phrase: str) -> dict[str, Any]:
        node = self
        for token in split_phrase(phrase):
            node = node.children.get(token) or PhraseTrie()
        return node.values


@dataclass(frozen=True)
class DateGrammar:
    phrases: PhraseTrie
    templates: TemplateTrie
    is_english: bool
    words: frozenset[str]  # the tokens of all phrases and templates

    def covers_words(self, text: str) -> bool:
        """Whether each word of `text`, apart from short suffixes such as "th", occurs in the grammar."""
        return all(token in self.words or token.isdecimal() or len(token) <= 2 for token in split_phrase(text))


@lru_cache(maxsize=16)
def load_grammar(locale: str) -> DateGrammar:
    data = load_locale(locale)
    if data.language == "en":
        words, templates = english.WORDS, english.TEMPLATES
    else:
        words, templates = date_words.WORDS.get(data.language, {}), date_templates.TEMPLATES.get(data.language, [])
        templates = [*templates, *_generate_cldr_templates(data)]
    phrases = PhraseTrie()
    for table in (words, _COMMON_WORDS):
        for role, entries in table.items():
            for alternatives, value in entries.items():
                for phrase in alternatives.split("|"):
                    phrases.add_phrase(phrase, role, value)
    for phrase, role, value in _generate_cldr_words(data):
        if role != "weekday" or "weak_weekday" not in phrases.get_roles(phrase):
            phrases.add_phrase(phrase, role, value)
    if "connector" in (roles := phrases.get_roles("am")):
        del roles["meridiem"]  # German "am" is a preposition
    trie = TemplateTrie()
    for template, constants in (*templates, *_COMMON_TEMPLATES):
        trie.add_template(template, constants)
    template_words = split_phrase(re.sub("{.*?}", " ", " ".join(template for template, _ in templates)))
    return DateGrammar(phrases, trie, data.language == "en", frozenset((*phrases.list_tokens(), *template_words)))


def _generate_cldr_words(data: "Locale") -> Iterator[tuple[str, str, Any]]:
    """Yield the (phrase, role, value) of the names of months, weekdays, relative days, parts of day and units."""
    for context in ("format", "stand-alone"):
        for width in ("wide", "abbreviated"):
            # Outside English, most abbreviated weekdays are also common words: "so", "mar", "mer", "ma".
            weekday_role = "weekday" if width == "wide" or data.language == "en" else "weak_weekday"
            for role, names in (("month", data.months), (weekday_role, data.days)):
                for value, name in names[context][width].items():
                    if len(name) > 1:
                        yield name.rstrip("."), role, value
                        if width == "abbreviated":
                            yield name.rstrip(".") + ".", role, value
    if prefix := _MONTH_PREFIX.search(data.date_formats["long"].pattern):  # Hebrew attaches "in" to the month
        for value, name in chain(*(data.months["format"][width].items() for width in ("wide", "abbreviated"))):
            yield prefix[1] + name, "month", value
    for key, name in sorted(data.day_periods["format"]["wide"].items(), key=lambda item: "night" in item[0]):
        if key[-1].isdigit():
            yield name, "period", key[:-1]
    for key, name in data.day_periods["format"]["abbreviated"].items():
        if key in ("am", "pm") and name[0] < _FIRST_CJK_CHARACTER:
            yield name, "meridiem", key
        elif key in ("am", "pm"):  # a word that precedes the hour, or stands alone
            yield name, "period", "morning" if key == "am" else "afternoon"
    # Babel has no public accessor for relative names and unit names.
    for unit in _UNITS:
        if unit in _UNITS[:4]:
            relative_names = data._data["date_fields"][unit].get("relative", {})
            for offset, name in relative_names.items():
                # Hindi has one word for yesterday and tomorrow.
                is_ambiguous = offset != 0 and relative_names.get(-offset) == name
                yield name, "ambiguous_day" if is_ambiguous else f"{unit}_offset", offset
        for key, pattern in data._data["unit_patterns"].get(f"duration-{unit}", {}).get("long", {}).items():
            if isinstance(pattern, str) and pattern.startswith("{0}") and key != "per":
                yield pattern[3:], "unit", unit
    yield "min", "unit", "minute"
    yield "h", "unit", "hour"


def _generate_cldr_templates(data: "Locale") -> Iterator[tuple[str, Fields]]:
    """Yield templates for the date formats, relative times and relative weekdays of the locale."""
    patterns = [data.date_formats[width] for width in ("long", "medium")]
    patterns += [data.datetime_skeletons[key] for key in ("MMMMd", "MMMd") if key in data.datetime_skeletons]
    for pattern in patterns:
        if template := _convert_date_pattern(pattern.pattern):
            yield template, {}
    if "." in data.date_formats["short"].pattern:
        yield "{first:date_numeral} ~. {middle:date_numeral} .", {"separator": "/", "not_after": "at"}
        yield "{first:date_numeral} . {middle:date_numeral} . {last:date_numeral}", {"separator": "."}
    fields = data._data["date_fields"]
    for unit in _UNITS:
        for tense, sign in (("future", 1), ("past", -1)):
            for pattern in fields[unit].get(tense, {}).values():
                prefix, placeholder, suffix = (_to_literal(text) for text in pattern.partition("{0}"))
                if placeholder and prefix not in ("+", "-"):
                    yield f"{prefix} {{count}} {suffix}", {"unit": unit, "sign": sign}
    for weekday, key in enumerate(_WEEKDAY_KEYS):
        for step, name in fields[key].get("relative", {}).items():
            # In some languages the name is "Friday next week", which the words of its parts already cover.
            if not _contains_week_name(name, fields["week"].get("relative", {}).get(step)):
                yield _to_literal(name), {"weekday": weekday, "step": step, "is_fallback": True}
    for key, name in data.day_periods["format"]["wide"].items():
        if key in ("noon", "midnight"):
            yield (
                _to_literal(name),
                {"hour": 12, "meridiem": "pm"} if key == "noon" else {"hour": 0, "is_midnight": True},
            )


def _contains_week_name(name: str, week_name: str | None) -> bool:
    return week_name is not None and week_name in name


def _convert_date_pattern(pattern: str) -> str | None:
    """Convert a CLDR date pattern to a template; None if it has other fields, or only numerals and punctuation."""
    elements = []
    for match in _PATTERN_FIELD.finditer(pattern):
        letter = match[2]
        if letter is None:
            elements.append(_to_literal(match[1] or match[3] or ""))
        elif letter in "ML":
            elements.append("{month}" if len(match[0]) > 2 else "{month:integer}")
        elif letter in "dy":
            elements.append("{day:integer}" if letter == "d" else "{year}")
        else:
            return None
    has_words = any(element == "{month}" or element[:1].isalpha() for element in elements)
    return " ".join(elements) if has_words else None


def _to_literal(text: str) -> str:
    return "_".join(text.split())
