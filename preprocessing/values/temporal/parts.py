"""Find the parts of dates and clock times in a sentence: "next Friday", "3 May", "6:45", "in the evening"."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations
from typing import Any

from treewright.preprocessing.values.numbers import NumberMatch, find_numbers
from treewright.preprocessing.values.temporal.english import correct_day_name
from treewright.preprocessing.values.temporal.grammar import DateGrammar, load_grammar
from treewright.preprocessing.values.temporal.matches import Duration
from treewright.preprocessing.values.temporal.numerals import expand_year, order_date_numerals
from treewright.preprocessing.values.temporal.tokens import (
    DateToken,
    Fields,
    Lattice,
    is_inside_word,
    is_spaced_word,
    split_tokens,
)

_UNIT_DURATIONS = {
    "year": Duration(months=12),
    "month": Duration(months=1),
    "fortnight": Duration(days=14),
    "week": Duration(days=7),
    "day": Duration(days=1),
    "hour": Duration(seconds=3600),
    "minute": Duration(seconds=60),
    "second": Duration(seconds=1),
}
_MAX_NUMERAL_LENGTH = 9
_MAX_DURATION_TERMS = 4
_MIN_MISSPELLING_LENGTH = 6
_MAX_SPOKEN_TOKENS = 6
_FIVE_MINUTES = (5, 10, 20, 25)  # the minutes of "ten to seven"
_NUMERAL_PUNCTUATION = frozenset(".,:/")
_QUANTITY_SYMBOLS = frozenset("$€£¥₹%°#")
_NOUN_PHRASE_ROLES = frozenset(("clock_cue", "count", "currency", "determiner", "span_unit", "vague_count"))
_CONDITIONS = ("after", "not_after", "before", "not_before", "is_final", "is_compact", "is_fallback", "is_loose")


class PaddedInteger(int):
    """A numeral with a leading zero. As an hour, it is on the 24-hour clock."""


@dataclass(slots=True)
class DatePart:
    """The fields that the tokens from index `start` to `end` state."""

    start: int
    end: int
    fields: Fields


class TaggedSentence:
    """The tokens of a sentence, and the roles in the date grammar of the words and numbers among them."""

    def __init__(self, text: str, locale: str) -> None:
        self.text = text
        self.locale = locale
        self.grammar: DateGrammar = load_grammar(locale)
        self.tokens: list[DateToken] = split_tokens(text)
        self.lattice: Lattice = [{} for _ in range(len(self.tokens) + 1)]
        self.preceding_roles: list[set[str]] = [set() for _ in self.lattice]
        self._tag_tokens()
        self._tag_number_words()
        self._tag_durations()

    def _add_edge(self, start: int, end: int, role: str, value: Any) -> None:
        self.lattice[start].setdefault(role, []).append((end, value))
        self.preceding_roles[end].add(role)

    def _tag_tokens(self) -> None:
        tokens, first_words = self.tokens, self.grammar.phrases.children
        for start, token in enumerate(tokens):
            node, end = first_words.get(token.text), start + 1
            if node is None and self.grammar.is_english and len(token.text) >= _MIN_MISSPELLING_LENGTH:
                node = first_words.get(correct_day_name(token.text))
            while node is not None:
                for role, value in node.values.items():
                    self._add_edge(start, end, role, value)
                node = node.children.get(tokens[end].text) if end < len(tokens) else None
                end += 1
            if token.text.isdecimal():
                if len(token.text) <= _MAX_NUMERAL_LENGTH:
                    self._tag_numeral(start, token.text)
            elif self._joins_digits(start):
                self._add_edge(start, start + 1, "~" + token.text, None)

    def _joins_digits(self, index: int) -> bool:
        _, start, end = self.tokens[index]
        return end - start == 1 and self.text[start - 1 : start].isdecimal() and self.text[end : end + 1].isdecimal()

    def _tag_numeral(self, index: int, digits: str) -> None:
        value = PaddedInteger(digits) if len(digits) > 1 and int(digits[0]) == 0 else int(digits)
        roles: dict[str, Any] = {"numeral": digits, "count": value}
        if len(digits) <= 2:
            roles |= {"integer": value, "small_numeral": value, "date_numeral": digits}
            if len(digits) == 2:
                roles["two_digits"] = roles["spoken_minute"] = value
            if value in _FIVE_MINUTES:
                roles["five_minutes"] = value
        elif len(digits) <= 4:
            roles["hhmm"] = digits
            if 1000 <= value < 3000:
                roles |= {"year": value, "date_numeral": digits}
        self.preceding_roles[index + 1].add("numeral")
        self.lattice[index].update({role: [(index + 1, value)] for role, value in roles.items()})

    def _tag_number_words(self) -> None:
        numbers = find_numbers(self.text, self.locale)
        if not numbers:
            return
        starts = {token.start: index for index, token in enumerate(self.tokens)}
        ends = {token.end: index + 1 for index, token in enumerate(self.tokens)}
        for number in numbers:
            start, end = starts.get(number.start), ends.get(number.end)
            if start is None or end is None or number.is_percent:
                continue
            self._tag_number(start, end, number)
            is_integer = number.value is not None and number.value == int(number.value)
            if not is_integer and 1 < end - start <= _MAX_SPOKEN_TOKENS and is_spaced_word(self.tokens[start].text):
                self._tag_number_sequence(start, end)
        for start, roles in enumerate(self.lattice):
            for century_end, century in roles.get("spoken", ()):
                for end, year in self.lattice[century_end].get("spoken", ()):
                    if century in (19, 20) and year >= 10:
                        self._add_edge(start, end, "spoken_year", 100 * century + year)

    def _tag_number_sequence(self, start: int, end: int) -> None:
        """Tag the numbers inside "six thirty" or "twenty twenty eight", which are not one number."""
        for first, last in combinations(range(start, end + 1), 2):
            phrase = self.text[self.tokens[first].start : self.tokens[last - 1].end]
            numbers = find_numbers(phrase, self.locale)
            if numbers and (numbers[0].start, numbers[0].end) == (0, len(phrase)):
                self._tag_number(first, last, numbers[0]._replace(is_common_word=True))

    def _tag_number(self, start: int, end: int, number: NumberMatch) -> None:
        value, has_digits = number.value, self.tokens[start].text.isdecimal()
        if value is None or not 0 <= value < 10**6:
            return
        if number.is_ordinal:
            roles = [] if not 0 < value < 100 else ["ordinal", "numeric_ordinal" if has_digits else "spoken_ordinal"]
        elif has_digits or value % 1:
            roles = ["count"] if end > start + 1 else []
        else:
            roles = ["count"]
            roles += ["integer", "spoken"] if value < 100 else ["year"] if 1900 <= value < 2100 else []
            roles += ["spoken_hhmm"] if value in range(100, 2500, 100) else []
            roles += ["spoken_minute"] if 10 <= value < 60 else []
            roles += ["five_minutes", "spoken_five_minutes"] if value in _FIVE_MINUTES else []
            roles += ["common_word"] if number.is_common_word else []
        for role in roles:
            self._add_edge(start, end, role, value if value % 1 else int(value))

    def _tag_durations(self) -> None:
        """Tag "2 hours", "an hour and a half" and "1 hour and 30 minutes", from the last token to the first."""
        for start in reversed(range(len(self.tokens))):
            for count_end, count in self.lattice[start].get("count", ()):
                choices = [(count_end, Decimal(count))]
                choices += [(end, Decimal(count) + Decimal("0.5")) for end in self.find_ends(count_end, "and_a_half")]
                for index, amount in choices:
                    for end, unit in self.lattice[index].get("unit", ()):
                        self._tag_duration(start, end, amount, unit)

    def _tag_duration(self, start: int, end: int, amount: Decimal, unit: str) -> None:
        duration = _compute_duration(amount, unit)
        self._add_edge(start, end, "duration", duration)
        for half_end in self.find_ends(end, "and_a_half"):
            self._add_edge(start, half_end, "duration", _compute_duration(amount + Decimal("0.5"), unit))
        for index in (end, *self.find_ends(end, "conjunction")):
            for rest_end, rest in self.lattice[index].get("duration", ())[:_MAX_DURATION_TERMS]:
                if duration is None or rest is None:
                    self._add_edge(start, rest_end, "duration", None)
                elif rest < _UNIT_DURATIONS[unit]:
                    self._add_edge(start, rest_end, "duration", Duration(*map(sum, zip(duration, rest, strict=True))))

    def find_ends(self, index: int, role: str) -> list[int]:
        """List the end indices of the words with `role` that start at `index`."""
        return [end for end, _ in self.lattice[index].get(role, ())]

    def is_phrase_end(self, index: int) -> bool:
        """Whether the token at `index` cannot be a noun that a preceding number counts, as in "the 5th floor"."""
        if index == len(self.tokens) or not is_spaced_word(self.tokens[index].text):
            return True
        roles = self.lattice[index]
        return "unit" not in roles and not _NOUN_PHRASE_ROLES.issuperset(roles)

    def _has_role(self, index: int, role: str) -> bool:
        roles = self.lattice[index]
        if role == "clock":
            word = self.tokens[index].text if index < len(self.tokens) else ""
            is_day = any("month" in self.lattice[end] for end in self.find_ends(index, "integer"))
            return word in ("noon", "midnight") or (
                ("integer" in roles or "hhmm" in roles) and "ordinal" not in roles and not is_day
            )
        if role == "word":
            return index < len(self.tokens) and self.tokens[index].text.isalpha()
        return role in roles

    def _is_boundary(self, index: int, offset: int) -> bool:
        """Whether a part can start or end at `offset`, before token `index`, without splitting a word or numeral."""
        if "meridiem" in self.lattice[index] and self.text[offset - 1 : offset].isdecimal():
            return True
        return not is_inside_word(self.text, offset) and not any(
            0 <= neighbor < len(self.tokens)
            and self.tokens[neighbor].text in _NUMERAL_PUNCTUATION
            and self._joins_digits(neighbor)
            for neighbor in (index - 1, index)
        )

    def _satisfies_conditions(self, start: int, end: int, fields: Fields) -> bool:
        preceding, tokens = self.preceding_roles[start], self.tokens
        return not (
            ("after" in fields and fields["after"] not in preceding)
            or fields.get("not_after") in preceding
            or ("before" in fields and not self._has_role(end, fields["before"]))
            or ("not_before" in fields and self._has_role(end, fields["not_before"]))
            or ("is_final" in fields and not self.is_phrase_end(end))
            or ("is_compact" in fields and " " in self.text[tokens[start].start : tokens[end - 1].end])
            or ("is_loose" in fields and fields["minute"] <= 12 and "~-" in self.lattice[start + 1])  # "9-11 am"
            or not self._is_boundary(start, tokens[start].start)
            or not self._is_boundary(end, tokens[end - 1].end)
            or (start > 0 and tokens[start - 1].text in _QUANTITY_SYMBOLS and "numeral" in self.lattice[start])
            or (end < len(tokens) and tokens[end].text in _QUANTITY_SYMBOLS and "numeral" in self.lattice[end - 1])
        )

    def find_parts(self) -> list[DatePart]:
        """Select the non-overlapping parts that cover the most tokens, with as few parts as possible."""
        templates, tokens = self.grammar.templates, self.tokens
        first_roles = templates.roles.keys()
        scores = [0.0] * (len(tokens) + 1)
        choices: list[DatePart | None] = [None] * len(tokens)
        for start in reversed(range(len(tokens))):
            scores[start] = scores[start + 1]
            if tokens[start].text not in templates.literals and first_roles.isdisjoint(self.lattice[start]):
                continue
            for end, fields in templates.find_matches(tokens, self.lattice, start):
                score = scores[end] + _score_part(end - start, fields)
                if score > scores[start] and self._satisfies_conditions(start, end, fields):
                    normalized = _normalize_fields(fields, self.locale)
                    if normalized is not None:
                        scores[start], choices[start] = score, DatePart(start, end, normalized)
        parts, index = [], 0
        while index < len(tokens):
            part = choices[index]
            index = part.end if part else index + 1
            if part and part.fields:
                parts.append(part)
        return parts


def _score_part(token_count: int, fields: Fields) -> float:
    """Score a part by its length. The other terms break ties, in favor of a part that its context supports."""
    score = token_count - 0.1 + 0.04 * ("after" in fields) + 0.02 * ("before" in fields or "is_final" in fields)
    score -= 0.3 * ("is_weak" in fields) + 0.01 * ("is_fallback" in fields) + 0.01 * ("is_invalid" in fields)
    if not fields:  # a template that only prevents another reading
        return score + 0.01
    if "is_vague" in fields:
        return score - 0.5
    # A duration on its own only keeps its count from being read as an hour.
    return score - 0.05 * (len(fields) == 1 and "duration" in fields) + 0.005 * ("year" in fields)


def _compute_duration(amount: Decimal, unit: str) -> Duration | None:
    """Return `amount` units; None for a fraction of a day or month, which has no exact calendar value."""
    values = [amount * length for length in _UNIT_DURATIONS[unit]]
    return None if any(value % 1 for value in values) else Duration(*map(int, values))


def _normalize_fields(template_fields: Fields, locale: str) -> Fields | None:
    """Convert the fields of a template to those of a part; None if the text is not a date or time after all."""
    fields = {name: value for name, value in template_fields.items() if name not in _CONDITIONS}
    if fields.pop("is_vague", False):
        fields |= {"is_invalid": True, "day_offset": 0}
    if "first" in fields:
        first, middle, last = fields.pop("first"), fields.pop("middle"), fields.pop("last", None)
        if len(middle) > 2 or (last is None and (len(first) > 2 or not 0 < min(int(first), int(middle)) <= 12)):
            return None
        if last is not None and len(first) < 4 and (len(last) == 1 or int(middle) > 31):
            return None  # a version or telephone number
        if last is not None and len(first) == len(last) == 4:
            return None
        numerals = order_date_numerals(first, middle, last, locale)
        fields |= {"day": 1, "month": 1, "is_invalid": True} if numerals is None else {}
        names = ("year", "month", "day")
        fields |= {name: value for name, value in zip(names, numerals or (), strict=False) if value is not None}
    if "short_year" in fields:
        fields["year"] = expand_year(fields.pop("short_year"))
    if digits := str(fields.pop("hhmm", "")):
        fields |= {"hour": int(digits[:-2]), "minute": int(digits[-2:])}
        if len(digits) == 4 and int(digits[0]) == 0:
            fields["is_24_hour"] = True
    if isinstance(fields.get("hour"), PaddedInteger):
        fields["is_24_hour"] = True
    if "is_weak" in fields and "hour" in fields and (fields["hour"] > 24 or fields.get("minute", 0) > 59):
        return None
    if "unit" in fields:
        amount = Decimal(fields.pop("count", 1)) + (Decimal("0.5") if fields.pop("and_a_half", False) else 0)
        fields["duration"] = _compute_duration(amount, fields.pop("unit"))
    for sign_name, name in (("sign", "offset"), ("relation_sign", "relation")):
        if sign := fields.pop(sign_name, None):
            duration = fields.pop("duration", Duration())
            fields |= {"is_invalid": True} if duration is None else {}
            fields[name] = Duration(*(sign * value for value in duration or Duration()))
    return fields
