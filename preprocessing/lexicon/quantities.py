"""The template variables that a phrase may contain: numbers, ordinals, times and quoted text."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

from treewright.preprocessing.values.numbers import NumberMatch, find_numbers, format_number, parse_number

_HOUR_WORDS = "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_TIME = (
    rf"(?:(?P<hour>[01]?\d|2[0-4])(?:[:.]?(?P<minute>[0-5]\d))?|(?P<hour_word>{_HOUR_WORDS})"
    r"(?: ++(?P<minute_word>fifteen|thirty|forty[ -]++five))?)(?: *+o['\u2019 ]*+clock)?"
    r"(?: *+(?P<half>[ap])\.?m\b\.?)?"
    r"(?: ++(?P<named>noon|midnight))?|(?P<alone>noon|midnight)"
)
_QUOTED = r'"[^"]{1,500}"|\u201c[^\u201d]{1,500}\u201d|[\'\u2018].{1,500}?[\'\u2019]'
_PART_OF_DAY = re.compile(r" ++(?:\w+ ++){0,2}?(?:(morning)|afternoon|evening|(?:to)?night)\b", re.IGNORECASE)
_QUANTITY_HINT = re.compile(rf"[0-9\"'\u2018\u201c]|\b(?:{_HOUR_WORDS}|noon|midnight)", re.IGNORECASE)
# A template never starts or ends inside a word or a number, such as `b52`, `i'd` or `1,500`.
_START_BOUNDARY = r"(?<![a-z\d])(?<!\d[.,:])"
_END_BOUNDARY = r"(?![a-z\d]|[.,:]\d)"
_MAX_PREFIX_LENGTH = 400  # characters searched before a number; twice the longest phrase

Fields = dict[str, str]


def _format_match(text: str, number: NumberMatch, value: Decimal) -> str:
    """Format `value`, keeping the zeros of a numeral as typed: `007`, `19.50`."""
    numeral = text[number.start : number.end]
    if re.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?", numeral) and Decimal(numeral) == value:
        return numeral
    return format_number(value) if any(map(str.isalpha, numeral)) else f"{value:f}"


def _parse_time(match: re.Match[str]) -> list[Fields]:
    """`5 o'clock` is either of two times. The one between 7 am and 7 pm is returned first."""
    if name := match["alone"] or match["named"]:
        hours = [12 if name.casefold() == "noon" else 0]
    elif not 0 < (hour := int(match["hour"] or parse_number(match["hour_word"], "en") or 0)) <= 12:
        hours = [hour]
    elif match["half"]:
        hours = [hour % 12 + 12 * (match["half"].casefold() == "p")]
    elif part := _PART_OF_DAY.match(match.string, match.end("quantity")):
        hours = [hour % 12 + 12 * (not part[1] and not (hour == 12 and "night" in part[0].casefold()))]
    elif (match["hour"] or "").startswith("0"):
        hours = [hour]
    else:
        hours = sorted([hour % 12, hour % 12 + 12], key=lambda candidate: not 7 <= candidate < 19)
    minute = int(match["minute"] or parse_number(match["minute_word"] or "", "en") or 0)
    return [{"time": f"{hour:02}:{minute:02}", "hhmm": str(100 * hour + minute)} for hour in hours]


class TemplateVariable(NamedTuple):
    fields: tuple[str, ...]  # the template variables that it fills in a value
    pattern: str = ""  # empty if the value layer finds it
    parse: Callable[[re.Match[str]], list[Fields]] | None = None  # every interpretation of a match, most probable first


TEMPLATE_VARIABLES = {
    "number": TemplateVariable(("number",)),
    "ordinal": TemplateVariable(("ordinal",)),
    "time": TemplateVariable(("time", "hhmm"), _TIME, _parse_time),
    "quoted": TemplateVariable(("quoted",), _QUOTED, lambda match: [{"quoted": match["quantity"][1:-1]}]),
}
VARIABLE_PATTERN = re.compile(
    rf"\{{({'|'.join(field for kind in TEMPLATE_VARIABLES.values() for field in kind.fields)})\}}"
)


class PhraseTemplate:
    """A phrase with a template variable, such as `{number} dollars`."""

    def __init__(self, phrase: str, locale: str) -> None:
        prefix, self.name, suffix = VARIABLE_PATTERN.split(phrase)
        self.locale = locale
        prefix, suffix = (r"\s*".join(map(re.escape, re.split(r"\s+", part))) for part in (prefix, suffix))
        # `(?a:...)` limits the boundaries to ASCII letters, as scripts without spaces need.
        prefix, suffix = f"(?a:{_START_BOUNDARY}){prefix}", f"{suffix}(?a:{_END_BOUNDARY})"
        self._prefix = re.compile(prefix + r"\Z", re.IGNORECASE)
        self._suffix = re.compile(suffix, re.IGNORECASE)
        self._pattern = re.compile(
            f"{prefix}(?P<quantity>(?a:{TEMPLATE_VARIABLES[self.name].pattern})){suffix}", re.IGNORECASE
        )

    def find_matches(self, text: str) -> Iterator[tuple[int, int, Fields]]:
        """Iterate over the range and the variables of each match. A range with several meanings is repeated."""
        parse = TEMPLATE_VARIABLES[self.name].parse
        if parse is None:
            yield from self._find_number_matches(text)
        elif _QUANTITY_HINT.search(text):
            for match in self._pattern.finditer(re.sub(r"\s", " ", text)):
                for fields in parse(match):
                    yield *match.span(), fields

    def _find_number_matches(self, text: str) -> Iterator[tuple[int, int, Fields]]:
        for number in find_numbers(text, self.locale):
            if number.value is None or number.is_ordinal != (self.name == "ordinal"):
                continue
            suffix = self._suffix.match(text, number.end)
            prefix = suffix and self._prefix.search(text, max(number.start - _MAX_PREFIX_LENGTH, 0), number.start)
            if prefix and suffix:
                yield prefix.start(), suffix.end(), {self.name: _format_match(text, number, number.value)}


def fill_variables(value: str, fields: Fields) -> str:
    """Substitute `fields` into `value`. Inside quotes they are escaped, so that input cannot end the literal."""

    def fill(variable: re.Match[str]) -> str:
        quote = next((character for character in "'\"" if value.count(character, 0, variable.start()) % 2), None)
        return re.sub(rf"[\\{quote}]", r"\\\g<0>", fields[variable[1]]) if quote else fields[variable[1]]

    return VARIABLE_PATTERN.sub(fill, value)
