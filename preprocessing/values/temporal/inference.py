"""Infer the reference time and the date direction of training pairs, which do not record when they were written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import pairwise

from treewright.preprocessing.values.temporal.matches import (
    DIRECTION_STEPS,
    DateDirection,
    Duration,
    PartialDate,
    TemporalKind,
    TemporalMatch,
    add_months,
)

Observation = tuple[TemporalMatch, datetime]

_DAY = timedelta(1)
_SECOND = timedelta(seconds=1)
# Another direction replaces "future" only on this much evidence.
_MIN_OBSERVATION_COUNT = 8
_MIN_EXPLAINED_RATIO = 1.1
_MIN_REFERENCE_DAY_RATIO = 8


def infer_reference_time(
    observations: Sequence[Observation], direction: DateDirection, kind: TemporalKind
) -> datetime | None:
    """Find a reference time under which each match resolves to its datetime, at the precision of `kind`.

    Either value of `afternoon` is accepted for each match. Returns None if there is no such reference time.
    """
    # Each observation allows one interval. If the intervals intersect, an endpoint is in the intersection.
    ranges = [_find_reference_range(match, target, direction) for match, target in observations]
    candidates = [endpoint for endpoints in ranges if endpoints for endpoint in endpoints]
    if not candidates:
        candidates = [observations[0][1] if observations else datetime(2000, 1, 1)]
    # The reference time nearest to a target is the most plausible one.
    targets = [target.replace(tzinfo=None) for _, target in observations]
    for candidate in dict.fromkeys(targets + candidates):
        if all(_is_explained(match, target, candidate, direction, kind) for match, target in observations):
            return candidate
    return None


def infer_direction(observations: Sequence[Observation]) -> DateDirection:
    """Select the direction under which one reference day explains the most observations; "future" on weak evidence."""
    observations = [(match, target) for match, target in observations if match.needs_reference and match.kind != "time"]
    scores = {direction: _score_direction(observations, direction) for direction in DIRECTION_STEPS}
    future_count, future_day_count = scores["future"]
    best = max(scores, key=lambda direction: (scores[direction], direction == "current"))
    best_count, best_day_count = scores[best]
    if best_count >= max(future_count + 2, future_count * _MIN_EXPLAINED_RATIO) and 2 * best_count > len(observations):
        return best
    if best_count >= _MIN_OBSERVATION_COUNT and best_day_count >= _MIN_REFERENCE_DAY_RATIO * future_day_count:
        return best
    return "future"


def _score_direction(observations: Sequence[Observation], direction: DateDirection) -> tuple[int, int]:
    """Return the largest number of observations that one reference day explains, and the number of such days."""
    changes: Counter[int] = Counter()
    for match, target in observations:
        endpoints = _find_reference_range(match, target, direction)
        if endpoints and any(_is_explained(match, target, endpoint, direction, match.kind) for endpoint in endpoints):
            changes[endpoints[0].toordinal()] += 1
            changes[endpoints[1].toordinal() + 1] -= 1
    day_counts: Counter[int] = Counter()
    explained_count = 0
    for day, next_day in pairwise(sorted(changes)):
        explained_count += changes[day]
        day_counts[explained_count] += next_day - day
    return max(day_counts.items(), default=(0, 0))


def _is_explained(
    match: TemporalMatch, target: datetime, reference_time: datetime, direction: DateDirection, kind: TemporalKind
) -> bool:
    for afternoon in (False, True) if match.clock_time and match.clock_time.is_ambiguous else (False,):
        value = match.resolve(reference_time, direction, afternoon)
        if (
            value is not None
            and (kind == "time" or value.date() == target.date())
            and (kind == "date" or value.time() == target.time())
        ):
            return True
    return False


def _find_reference_range(
    match: TemporalMatch, target: datetime, direction: DateDirection
) -> tuple[datetime, datetime] | None:
    """Return the first and last reference times that can resolve `match` to `target`; None if it sets no limit."""
    if not match.needs_reference:
        return None
    months, days, seconds = match.offset or Duration()
    target = target.replace(tzinfo=None)
    try:
        anchor = target - timedelta(days, seconds)
        if match.partial_date is not None:
            if match.clock_time is not None:
                anchor -= timedelta(match.clock_time.elapsed.days)
            first, last = _find_day_range(match.partial_date, add_months(anchor.date(), -months), direction)
        elif match.clock_time is None:
            return anchor, (anchor + _DAY - _SECOND if match.kind == "date" else anchor)
        elif direction == "future":
            return target - _DAY + _SECOND, target
        elif direction == "past":
            return target, target + _DAY - _SECOND
        else:
            first = last = target.date()
    except (OverflowError, ValueError):  # the year is outside 1 to 9999
        return None
    return datetime.combine(first, time.min), datetime.combine(last, time(23, 59, 59))


def _find_day_range(partial_date: PartialDate, day: date, direction: DateDirection) -> tuple[date, date]:
    """Invert `PartialDate.resolve`: return the first and last reference days that can resolve to `day`."""
    step = partial_date.get_search_step(direction)
    if partial_date.is_day_of_month:
        month_count = 12 if partial_date.month else 1
        if step == 0 or (partial_date.year_offset, partial_date.month_offset) != (None, None):
            first = day.replace(month=1 if partial_date.month else day.month, day=1)
            first = add_months(first, -12 * (partial_date.year_offset or 0) - (partial_date.month_offset or 0))
            return first, add_months(first, month_count) - _DAY
        # The adjacent occurrence on the reference's side of `day` limits the range.
        recurring = replace(
            partial_date, step=-step, weekday=partial_date.weekday if partial_date.day is None else None
        )
        neighbor = recurring.resolve(day, direction) or day - step * _DAY
    elif partial_date.weekday is None:
        return day, day
    elif step == 0 or partial_date.week_offset is not None:
        first = day - timedelta(day.weekday() + 7 * (partial_date.week_offset or 0))
        return first, first + 6 * _DAY
    else:
        neighbor = day - 7 * step * _DAY
    exclusion = timedelta(partial_date.step or 0)
    endpoints = (day - exclusion, neighbor + step * _DAY - exclusion)
    return min(endpoints), max(endpoints)
