"""How a span of the sentence becomes a literal of the program: copied with a change of case, or parsed."""

import re
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import NamedTuple, cast

from treewright.preprocessing.notations.nodes import NUMBER, NodeKind, ProgramNode
from treewright.preprocessing.notations.spans.case_conventions import CASE_CONVERSIONS, convert_case
from treewright.preprocessing.notations.spans.matcher import SpanMatcher
from treewright.preprocessing.notations.spans.spacing import apply_spacing
from treewright.preprocessing.values.date_patterns import detect_patterns, format_temporal
from treewright.preprocessing.values.dates import TemporalKind, infer_reference_time
from treewright.preprocessing.values.numbers import format_number
from treewright.preprocessing.values.quantities.definitions import Unit, compute_ratio, get_unit
from treewright.preprocessing.values.tokenizer import FINAL_PUNCTUATION

NUMBER_CONVERSIONS = ("number", "float", "ordinal", "fraction")
TEMPORAL_CONVERSIONS = ("date", "time", "datetime", "pm_time", "pm_datetime")
PUNCTUATION = "{punctuation}"
NO_DEFAULT_UNIT = "none"
_WORD_SEPARATOR = re.compile(r"[A-Za-z] [A-Za-z]")
_TEMPLATE = re.compile(
    rf"""(?P<prefix>.*)\{{(?:
      (?P<case>{"|".join(map(re.escape, CASE_CONVERSIONS))}|digits)(?:/(?P<joiner>.?))?
    | (?P<number>{"|".join(NUMBER_CONVERSIONS)})(?:\*(?P<scale>-?\d{{1,12}}(?:\.\d{{1,12}})?))?
      (?::\.(?P<decimals>\d))? (?:[ ]in[ ](?P<unit>[\w-]+) (?:,[ ]default[ ](?P<default_unit>[\w-]+))?)?
    | (?P<temporal>{"|".join(TEMPORAL_CONVERSIONS)}):(?P<pattern>[^{{}}]+)
    )\}}(?P<suffix>.*)""",
    re.DOTALL | re.VERBOSE,
)
# A value that is the same at both of these times does not depend on the reference time.
_PROBE_TIMES = (datetime(2003, 2, 5, 4, 10), datetime(2008, 9, 20, 15, 35))


class Template(NamedTuple):
    prefix: str
    conversion: str
    suffix: str
    joiner: str | None  # replaces spaces
    scale: Decimal  # multiplies a number
    pattern: str  # the CLDR pattern of a date or time
    keeps_punctuation: bool
    decimals: int | None  # a fixed number of decimal places
    unit: Unit | None  # to which a quantity is converted
    default_unit: Unit | None  # of a bare number

    @property
    def temporal_kind(self) -> TemporalKind:
        return cast(TemporalKind, self.conversion.removeprefix("pm_"))


@cache
def parse_template(template: str) -> Template:
    """Raises ValueError if `template` has no valid placeholder."""
    match = _TEMPLATE.fullmatch(template.removesuffix(PUNCTUATION))
    if match is None:
        placeholders = [
            *CASE_CONVERSIONS,
            "digits",
            *NUMBER_CONVERSIONS,
            "number in UNIT",
            *(f"{name}:PATTERN" for name in TEMPORAL_CONVERSIONS),
        ]
        raise ValueError(f"{template!r} has no placeholder; use one of {', '.join(f'{{{x}}}' for x in placeholders)}")
    if match["pattern"]:
        format_temporal(_PROBE_TIMES[0], match["pattern"], "en")
    conversion = match["number"] or match["temporal"] or match["case"]
    scale, pattern, keeps_punctuation = Decimal(match["scale"] or 1), match["pattern"], template.endswith(PUNCTUATION)
    prefix, suffix, decimals = match["prefix"], match["suffix"], int(match["decimals"]) if match["decimals"] else None
    units = _parse_units(match["unit"], match["default_unit"]) if match["unit"] else (None, None)
    return Template(prefix, conversion, suffix, match["joiner"], scale, pattern, keeps_punctuation, decimals, *units)


def _parse_units(name: str, default_name: str | None) -> tuple[Unit, Unit | None]:
    unit, default = get_unit(name), None if default_name == NO_DEFAULT_UNIT else get_unit(default_name or name)
    if default and compute_ratio(default, unit) is None:
        raise ValueError(f"the default unit {default.name!r} does not convert to {name!r}; use {name} or none")
    return unit, default


class Format(NamedTuple):
    """`city.{lower/_}` turns `New York` into `city.new_york`, and `{number in minute}` turns `2 hours` into `120`."""

    kind: NodeKind
    template: str = "{}"

    @property
    def parts(self) -> Template:
        return parse_template(self.template)

    @property
    def is_typed(self) -> bool:
        """Whether the span has to be a number, date or time. A string of just `{number}` copies other text."""
        parts = self.parts
        is_numeric = parts.conversion in ("digits", *NUMBER_CONVERSIONS) and self.template != "{number}"
        return self.kind == "number" or is_numeric or bool(parts.pattern)

    def holds(self, node: ProgramNode) -> bool:
        return node.kind == self.kind or (node.kind, self.kind) == ("number", "bare")

    def find_typed_spans(self, matcher: SpanMatcher) -> list[range]:
        """Return the spans that state a value of this typed format."""
        spans = dict.fromkeys([*self._list_candidates(matcher), *matcher.marker_spans])
        return [span for span in spans if self.render(span, matcher) is not None or self._has_dimension(span, matcher)]

    def _has_dimension(self, span: range, matcher: SpanMatcher) -> bool:
        """Whether `span` is a quantity like this format's unit. If it does not convert, selecting it abstains."""
        unit = self.parts.unit
        quantity = unit and matcher.get_quantity_spans(unit).get(span)
        return bool(unit and quantity and (stated := quantity.parts[0].unit) and stated.dimension == unit.dimension)

    def render(self, span: range, matcher: SpanMatcher, reference_time: datetime | None = None) -> str | None:
        """Return the literal for `span`, or None if the span states no value of this format."""
        if (value := matcher.marker_spans.get(span)) is not None:
            return value if self.kind != "number" or NUMBER.fullmatch(value) else None
        parts = self.parts
        if parts.pattern:
            value = self._render_temporal(span, matcher, reference_time or matcher.sentence.reference_time)
        elif parts.conversion == "digits":
            value = matcher.digit_spans.get(span)
            if value and parts.prefix.startswith("+") and matcher.get_text(span).startswith("+"):
                return f"+{value}{parts.suffix}"  # it has its own country code
        elif self.kind == "number" or parts.conversion in NUMBER_CONVERSIONS:
            value = self._render_number(span, matcher)
        if value is None and not self.is_typed:
            value = self._render_text(span, matcher)
            if "://" in parts.prefix and "://" in value:
                return value + parts.suffix
        return None if value is None else parts.prefix + value + parts.suffix

    def find_sources(self, node: ProgramNode, matcher: SpanMatcher, exact: bool = False) -> list[range]:
        """Return the spans that give the literal `node`; unless `exact`, up to the sentence's final punctuation."""
        if not self.holds(node):
            return []
        if markers := matcher.find_markers(node.label):
            return markers
        parts, core = self.parts, self._strip_affixes(node) or node.label
        if parts.pattern:
            return self._find_temporal_sources(node, matcher)
        spans = list(self._list_candidates(matcher))
        if not self.is_typed:
            for text in dict.fromkeys([core.replace(parts.joiner or " ", " "), core, node.label]):
                spans += matcher.find(text)
        return [span for span in dict.fromkeys(spans) if self._matches(node, span, matcher, exact)]

    def parse_temporal_literal(self, node: ProgramNode, locale: str) -> datetime | None:
        """Return the date or time that the literal `node` spells in this format's pattern."""
        expected = self.parts.temporal_kind, self.parts.pattern
        readings = detect_patterns(self._strip_affixes(node) or "", locale) if self.kind != "number" else []
        return next((value for kind, pattern, value in readings if (kind, pattern) == expected), None)

    def _strip_affixes(self, node: ProgramNode) -> str | None:
        prefix, suffix = self.parts.prefix, self.parts.suffix
        has_affixes = node.label.startswith(prefix) and node.label.endswith(suffix)
        return node.label[len(prefix) : len(node.label) - len(suffix)] if has_affixes else None

    def _list_candidates(self, matcher: SpanMatcher) -> Iterable[range]:
        if self.parts.pattern:
            return matcher.get_temporal_spans(self.parts.temporal_kind)
        if self.parts.conversion == "digits":
            return matcher.digit_spans
        if self.parts.unit:
            return matcher.get_quantity_spans(self.parts.unit)
        return matcher.number_spans if self.kind == "number" or self.parts.conversion in NUMBER_CONVERSIONS else ()

    def _matches(self, node: ProgramNode, span: range, matcher: SpanMatcher, exact: bool) -> bool:
        if (value := self.render(span, matcher)) is None:
            return False
        expected = node.label
        if not (exact or self.is_typed) and span.stop == len(matcher.sentence.words):
            value, expected = (text.rstrip(FINAL_PUNCTUATION + " ") for text in (value, expected))
        if self.kind == "bare" and " " not in expected and " " in value:  # it would be several tokens
            return False
        if exact and value != expected and " " not in expected and _WORD_SEPARATOR.search(value):
            return False  # `HomePage` needs a joiner, although scoring ignores spaces
        return (
            value == expected or ProgramNode(node.kind, value).identity() == ProgramNode(node.kind, expected).identity()
        )

    def _find_temporal_sources(self, node: ProgramNode, matcher: SpanMatcher) -> list[range]:
        """A relative date is a source if it gives the literal at some reference time. Absolute dates come first."""
        kind, value = self.parts.temporal_kind, self.parse_temporal_literal(node, matcher.sentence.locale)
        sources = []
        for span, match in sorted(matcher.get_temporal_spans(kind).items(), key=lambda item: item[1].needs_reference):
            times: Iterable[datetime | None] = _PROBE_TIMES
            if value and match.needs_reference:
                times = [infer_reference_time([(match, value)], matcher.options.date_direction, kind)]
            if all(time and self.render(span, matcher, time) == node.label for time in times):
                sources.append(span)
        return sources

    def _render_temporal(self, span: range, matcher: SpanMatcher, reference_time: datetime | None) -> str | None:
        parts = self.parts
        match = matcher.get_temporal_spans(parts.temporal_kind).get(span)
        if match is None:
            return None
        afternoon = parts.conversion.startswith("pm_")
        value = match.resolve(reference_time or datetime.now(), matcher.options.date_direction, afternoon)
        if value is None:
            return None
        drops_minutes = value.minute and parts.temporal_kind != "date" and "m" not in parts.pattern
        if drops_minutes and self.kind != "number":  # as numbers, the hour and the minute are two arguments
            return None
        return format_temporal(value, parts.pattern, matcher.sentence.locale)

    def _render_number(self, span: range, matcher: SpanMatcher) -> str | None:
        parts, match = self.parts, matcher.number_spans.get(span)
        if parts.unit:
            quantity = matcher.get_quantity_spans(parts.unit).get(span)
            converted = quantity.convert(parts.unit, parts.default_unit) if quantity else None
            return None if converted is None else self._format_number(converted * parts.scale, matcher.get_text(span))
        if match is None or match.value is None:
            return None
        if match.is_ordinal and match.is_common_word and parts.conversion != "ordinal":  # "wait a second"
            return None
        value = match.value * parts.scale / (100 if match.is_percent and parts.conversion == "fraction" else 1)
        typed = matcher.sentence.text[match.start : match.end]
        if not self.is_typed and any(map(str.isdecimal, typed)):
            return None  # `007`, `1E5` and `50K` may be identifiers, and are copied as text
        return self._format_number(value, typed)

    def _format_number(self, value: Decimal, typed: str) -> str | None:
        parts = self.parts
        if parts.decimals is not None:
            digits = f"{value:.{parts.decimals}f}"
            return digits if Decimal(digits) == value else None
        is_plain = NUMBER.fullmatch(typed) and Decimal(typed) == value and "e" not in typed.lower()
        digits = typed if is_plain else format_number(value)
        return f"{digits}.0" if parts.conversion == "float" and "." not in digits else digits

    def _render_text(self, span: range, matcher: SpanMatcher) -> str:
        parts = self.parts
        text = matcher.get_text(span) + (matcher.get_final_punctuation(span) if parts.keeps_punctuation else "")
        if parts.conversion in CASE_CONVERSIONS:
            text = convert_case(text, parts.conversion, matcher.sentence)
        text = apply_spacing(text, matcher.options.spacing if self.kind == "string" else {})
        return text if parts.joiner is None else parts.joiner.join(text.split())
