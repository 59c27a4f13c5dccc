"""Complete each date or clock time of a sentence with the fields that its other expressions state."""

from itertools import pairwise

from treewright.preprocessing.values.temporal.expressions import (
    DATE_FIELDS,
    TemporalExpression,
    find_coordination,
    is_instant,
    join_parts,
)
from treewright.preprocessing.values.temporal.parts import TaggedSentence

_CLOCK_FIELDS = frozenset(
    ("hour", "minute", "second", "fraction", "minute_offset", "minutes_before", "meridiem", "is_24_hour", "is_midnight")
)
_DAY_FIELDS = frozenset(("day", "weekday", "day_offset", "offset", "week_offset"))


def find_expressions(sentence: TaggedSentence) -> list[TemporalExpression]:
    """Find the expressions of `sentence`, in order, with the fields that they share."""
    expressions = join_parts(sentence)
    _share_coordinated_fields(sentence, expressions)
    _share_distant_fields(expressions)
    return expressions


def _share_coordinated_fields(sentence: TaggedSentence, expressions: list[TemporalExpression]) -> None:
    """Complete "the 3rd to the 5th of May", "Monday and Tuesday at 5" and "tomorrow from 3 to 5 pm"."""
    links = [
        (left, right, role)
        for left, right in pairwise(expressions)
        if (role := find_coordination(sentence, left.parts[-1].end, right.parts[0].start))
    ]
    for left, right, role in reversed(links):
        _inherit_fields(left, right, role)
    for left, right, role in links:
        _inherit_fields(right, left, role)


def _inherit_fields(target: TemporalExpression, source: TemporalExpression, role: str) -> None:
    fields, other = target.fields, source.fields
    is_forward = target.parts[0].start > source.parts[0].start
    names: set[str] = set()
    if "day" in fields and "day" in other:
        is_ordered = (other.get("month", 0), other["day"]) <= (fields.get("month", 0), fields["day"])
        if "month" not in fields and "month_offset" not in fields:
            # In "the 30th to 2 June" the first day is in the previous month.
            if role == "range" and (other["day"] <= fields["day"]) != is_forward and "month" in other:
                target.is_date_invalid = True
            names = {"month", "month_offset", "year", "year_offset"}
        elif "year" not in fields and "year_offset" not in fields and "month" in other:
            names = {"year", "year_offset"}
            if "year" in other and role == "range" and is_ordered != is_forward:
                fields["year"] = other["year"] + (1 if is_forward else -1)
    elif "weekday" in fields and "weekday" in other and "step" not in fields:
        names = {"week_offset"}
    if "hour" in fields and source.has_clock:
        target.is_count = False
        if not target.has_date:
            names |= DATE_FIELDS | {"step", "relation"}
            target.is_date_invalid |= source.is_date_invalid
        # "5 to 7 pm" are both pm, but "9 to 5 pm" are not.
        is_ordered = (other["hour"] % 12 <= fields["hour"] % 12) == is_forward
        if is_ordered and not is_forward and fields.keys().isdisjoint(("meridiem", "period", "is_24_hour")):
            names |= {"meridiem", "period"} if fields["hour"] <= 12 else set()
    elif source.has_clock and source.has_date and "period" not in fields:
        # The clock time applies to each day of a list only if it is outside the list: "at 7 on Monday and Friday".
        is_outside = "hour" not in source.parts[-1 if is_forward else 0].fields
        if is_outside and (role == "conjunction" or "weekday" in fields):
            names |= _CLOCK_FIELDS | {"period"}
    for name in names & other.keys():
        fields.setdefault(name, other[name])


def _share_distant_fields(expressions: list[TemporalExpression]) -> None:
    """Apply the only date or part of day of a sentence to its clock times: "tomorrow, wake me up at 7"."""
    dates = [expression for expression in expressions if expression.has_date and not is_instant(expression.fields)]
    clocks = [expression for expression in expressions if expression.has_clock]
    periods = [expression for expression in expressions if expression.fields.get("period", "vague") != "vague"]
    if len(clocks) == len(periods) == 1 and "meridiem" not in clocks[0].fields:
        clocks[0].fields.setdefault("period", periods[0].fields["period"])
    if len(dates) != 1 or "is_excluded" in dates[0].fields or dates[0].fields.keys().isdisjoint(_DAY_FIELDS):
        return
    day = dates[0]
    names = DATE_FIELDS | {"step", "is_date_period"} | (set() if day.has_clock else {"relation"})
    for clock in clocks:
        clock.fields = {name: day.fields[name] for name in names & day.fields.keys()} | clock.fields
        clock.is_date_invalid |= day.is_date_invalid
    if clocks and not day.has_clock and not day.is_count:
        # The date is not at midnight. It has the sentence's clock time, or no one value if there are several.
        if len(clocks) == 1:
            day.fields, day.is_clock_invalid = clocks[0].fields, clocks[0].is_clock_invalid
        else:
            day.fields.setdefault("period", "vague")
