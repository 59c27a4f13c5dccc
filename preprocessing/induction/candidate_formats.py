"""The formats in which a sentence states a literal of its program."""

import re
from decimal import Decimal

from treewright.preprocessing.notations.nodes import NUMBER, NodeKind, ProgramNode
from treewright.preprocessing.notations.spans.case_conventions import CASE_CONVERSIONS
from treewright.preprocessing.notations.spans.formats import NUMBER_CONVERSIONS, PUNCTUATION, Format
from treewright.preprocessing.notations.spans.matcher import SpanMatcher
from treewright.preprocessing.values.date_patterns import detect_patterns

# A change of sign, and the ratios between common units of time, money and measure.
_SCALES = (
    "-1",
    "7",
    "12",
    "24",
    "60",
    "100",
    "1000",
    "1024",
    "1440",
    "3600",
    "60000",
    "86400",
    "0.01",
    "0.001",
    "0.000001",
)
_TEMPORAL_FIELDS = ("time:H", "pm_time:H", "time:h", "time:m", "date:d", "date:M", "date:y")
_MAX_COUNT_DIGITS = 4  # a longer string of digits is a code


def find_candidate_formats(node: ProgramNode, matcher: SpanMatcher) -> list[Format]:
    """Return every format that reproduces the literal `node` from the sentence."""
    return [form for form in _list_formats(node, matcher) if form.find_sources(node, matcher, exact=True)]


def is_stated(node: ProgramNode, matcher: SpanMatcher) -> bool:
    """Scaled numbers do not count: `1.500` times 1000 would hide that the period groups digits."""
    return any(form.parts.scale == 1 and form.find_sources(node, matcher) for form in _list_formats(node, matcher))


def _list_formats(node: ProgramNode, matcher: SpanMatcher) -> list[Format]:
    kind: NodeKind = "string" if node.kind == "string" else "bare"
    if matcher.find_markers(node.label):
        return [Format("number", "{number}") if node.kind == "number" else Format(kind)]
    formats = _list_number_formats(node, matcher) if node.kind == "number" else _list_parsed_formats(node, matcher)
    return formats + _list_text_formats(node, matcher, kind)


def find_temporal_field_formats(node: ProgramNode, matcher: SpanMatcher) -> list[Format]:
    """Return the formats in which the number `node` is one field of a date or time, such as the hour of `7:30 pm`."""
    formats = [Format("number", f"{{{field}}}") for field in _TEMPORAL_FIELDS if node.label.isdecimal()]
    return [form for form in formats if form.find_sources(node, matcher)]


def _list_number_formats(node: ProgramNode, matcher: SpanMatcher) -> list[Format]:
    value, stated = Decimal(node.label), {match.value for match in matcher.number_spans.values() if match.value}
    scales = [] if value in stated else [scale for scale in _SCALES if value / Decimal(scale) in stated]
    conversions = [*NUMBER_CONVERSIONS, *(f"{name}*{scale}" for scale in scales for name in ("number", "float"))]
    return [Format("number", f"{{{conversion}}}") for conversion in conversions]


def _list_parsed_formats(node: ProgramNode, matcher: SpanMatcher) -> list[Format]:
    formats = [Format(node.kind, "{number}")] if _is_count(node) else []
    formats += _list_embedded_number_formats(node, matcher)
    for kind, pattern, _ in detect_patterns(node.label, matcher.sentence.locale):
        conversions = [kind] if kind == "date" else [kind, f"pm_{kind}"]
        formats += [Format(node.kind, f"{{{conversion}:{pattern}}}") for conversion in conversions]
    return formats


def _is_count(node: ProgramNode) -> bool:
    return bool(NUMBER.fullmatch(node.label)) and len(node.label.partition(".")[0]) <= _MAX_COUNT_DIGITS


def _list_embedded_number_formats(node: ProgramNode, matcher: SpanMatcher) -> list[Format]:
    """For strings such as `45px`, `PT45M`, `45.00` or `+14155550199`."""
    match = re.fullmatch(r"([^\d\s{}]{0,8}?)(-?\d+(?:\.(\d{1,9}))?)([^\d\s{}]{0,8})", node.label)
    if match is None:
        return []
    prefix, digits, decimals, suffix = match.groups()
    templates = [f"{prefix}{{number}}{suffix}"] if prefix or suffix else []
    templates += [f"{prefix}{{number:.{len(decimals)}}}{suffix}"] if decimals else []
    codes = [code for code in matcher.digit_spans.values() if digits.endswith(code) and len(digits) - len(code) <= 3]
    templates += [f"{prefix}{digits.removesuffix(code)}{{digits}}{suffix}" for code in codes]
    return [Format(node.kind, template) for template in dict.fromkeys(templates)]


def _list_text_formats(node: ProgramNode, matcher: SpanMatcher, kind: NodeKind) -> list[Format]:
    label, formats = node.label, []
    parts = re.fullmatch(r"([^\W\d][\w.]*[.:]|[:@#$])?(.+?)(:\w+)?", label)  # as in `texas:s` and `en.city.oslo`
    affixes = [("", ""), *([(parts[1] or "", parts[3] or "")] if parts else [])]
    affixes += [("", label[label.find(mark) :]) for mark in ":@" if mark in label[1:]]
    affixes += [(match[0], "")] if (match := re.match(r"[a-z]+://(www\.)?", label)) else []
    for prefix, suffix in dict.fromkeys(affixes):
        core = label[len(prefix) : len(label) - len(suffix)]
        joiners = ["", *(f"/{joiner}" for joiner in "_-" if joiner in core or " " not in core), "/"]
        is_found = any(any(matcher.find(text)) for text in {core, core.replace("_", " "), core.replace("-", " ")})
        if not is_found or re.search(r"[{}]", prefix + suffix):
            continue
        # A literal without final punctuation is evidence for keeping it too, if its sentence has none.
        endings = ("", PUNCTUATION) if kind == "string" and not suffix else ("",)
        formats += [
            Format(kind, f"{prefix}{{{case}{joiner}}}{suffix}{ending}")
            for ending in endings
            for joiner in joiners[: 1 if ending or (" " in core and kind == "string") else None]
            for case in CASE_CONVERSIONS
        ]
    return formats
