"""A date or clock time as a sentence states it, and its value under a reference time."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, NamedTuple

TemporalKind = Literal["date", "time", "datetime"]
# How a missing year, month or week is filled: the next occurrence (counting the reference day), the previous one,
# or the reference's own year, month or week. Weeks start on Monday.
DateDirection = Literal["future", "past", "current"]

DIRECTION_STEPS: dict[DateDirection, int] = {"future": 1, "past": -1, "current": 0}
_MAX_LEAP_YEAR_GAP = 8


class Duration(NamedTuple):
    """A calendar offset. Months and days have no fixed length in seconds, so the three are stored separately."""

    months: int = 0
    days: int = 0
    seconds: int = 0


def add_months(value: date, month_count: int) -> date:
    """Add `month_count` months, limiting the day to the length of the resulting month."""
    year, month_index = divmod(value.year * 12 + value.month - 1 + month_count, 12)
    return date(year, month_index + 1, min(value.day, monthrange(year, month_index + 1)[1]))


@dataclass(frozen=True, slots=True)
class PartialDate:
    """The stated fields of a date. With no field set, it is the reference day."""

    year: int | None = None
    month: int | None = None
    day: int | None = None  # -1 is the last day of the month
    weekday: int | None = None  # Monday is 0
    weekday_ordinal: int | None = None  # 2 in "the second Friday of June"; -1 is the last
    step: int | None = None  # 1 for "next", -1 for "last", 0 for "this"
    week_offset: int | None = None
    month_offset: int | None = None
    year_offset: int | None = None

    @property
    def is_day_of_month(self) -> bool:
        return self.day is not None or self.weekday_ordinal is not None

    def get_search_step(self, direction: DateDirection) -> int:
        """Return the sign of the search from the reference day: 0 selects its own week, month or year."""
        if self.step is None:
            return DIRECTION_STEPS[direction]
        return self.step or int(direction == "future")

    def resolve(self, today: date, direction: DateDirection) -> date | None:
        """Fill the missing fields from `today`; None if the date does not exist or is not on the stated weekday."""
        step = self.get_search_step(direction)
        # "Next Friday" and "last Friday" exclude the reference day.
        boundary = today + timedelta(self.step) if self.step else today
        if self.is_day_of_month:
            result = self._find_day_of_month(today, boundary, step)
            return result if result and self.weekday in (None, result.weekday()) else None
        if self.weekday is None:
            return today
        if self.week_offset is not None or step == 0:
            return today + timedelta(self.weekday - today.weekday() + 7 * (self.week_offset or 0))
        return boundary + timedelta(step * (step * (self.weekday - boundary.weekday()) % 7))

    def _find_day_of_month(self, today: date, boundary: date, step: int) -> date | None:
        year = self.year or today.year + (self.year_offset or 0)
        month_index = year * 12 + (self.month or today.month) - 1 + (self.month_offset or 0)
        if step == 0 or (self.year, self.year_offset, self.month_offset) != (None, None, None):
            return self._select_day(month_index)
        for attempt in range(_MAX_LEAP_YEAR_GAP + 1):
            result = self._select_day(month_index + attempt * step * (12 if self.month else 1))
            if result and (result - boundary).days * step >= 0:
                return result
        return None

    def _select_day(self, month_index: int) -> date | None:
        year, month = month_index // 12, month_index % 12 + 1
        first_weekday, day_count = monthrange(year, month)
        day = day_count if self.day == -1 else self.day or 0
        if self.weekday_ordinal is not None and self.weekday is not None:
            days = range(1 + (self.weekday - first_weekday) % 7, day_count + 1, 7)
            day = days[-1] if self.weekday_ordinal == -1 else days[0] + 7 * (self.weekday_ordinal - 1)
        return date(year, month, day) if 1 <= day <= day_count else None


@dataclass(frozen=True, slots=True)
class ClockTime:
    """A time of day, as the time since the start of the stated day: "1 am tonight" is 25 hours."""

    elapsed: timedelta
    is_ambiguous: bool = False  # the hour is 1 to 11, with no am, pm or part of day

    def get_elapsed(self, afternoon: bool) -> timedelta:
        return self.elapsed + timedelta(hours=12) if afternoon and self.is_ambiguous else self.elapsed


@dataclass(frozen=True, slots=True)
class TemporalMatch:
    """A date, clock time or both at `text[start:end]`. With neither field nor an offset, it has no value."""

    start: int
    end: int
    kind: TemporalKind
    partial_date: PartialDate | None = None
    clock_time: ClockTime | None = None
    offset: Duration | None = None  # added last; on its own, it is added to the reference time

    @property
    def needs_reference(self) -> bool:
        """Whether the value, at the precision of `kind`, depends on the reference time."""
        if self.partial_date is not None:
            return self.partial_date.year is None
        if self.clock_time is not None:
            return self.kind != "time"
        return self.offset is not None

    def resolve(
        self, reference_time: datetime, direction: DateDirection = "future", afternoon: bool = False
    ) -> datetime | None:
        """Compute the value as a naive datetime on the wall clock of `reference_time`.

        Args:
            reference_time: When the sentence was written.
            direction: How a missing year, month, week or day is filled.
            afternoon: Read an hour from 1 to 11 that has no am, pm, part of day or leading zero as pm.

        Returns:
            None if the match is invalid or ambiguous. A date is at midnight; a time is on the reference day.
        """
        try:
            value = self._compute_value(reference_time, direction, afternoon)
        except (OverflowError, ValueError):  # the year is outside 1 to 9999
            return None
        if value is None or self.kind == "datetime":
            return value
        if self.kind == "date":
            return datetime.combine(value, time.min)
        return datetime.combine(reference_time, value.time())

    def _compute_value(self, reference_time: datetime, direction: DateDirection, afternoon: bool) -> datetime | None:
        months, days, seconds = self.offset or Duration()
        if self.partial_date is None and self.clock_time is None:
            if self.offset is None:
                return None
            value = reference_time.replace(microsecond=0)
            if value.tzinfo is None:
                return value + timedelta(days, seconds)
            # Elapsed time is added in UTC, so that it is correct across a daylight saving transition.
            value = (value + timedelta(days)).astimezone(UTC) + timedelta(seconds=seconds)
            return value.astimezone(reference_time.tzinfo).replace(tzinfo=None)
        today = reference_time.date()
        day = self.partial_date.resolve(today, direction) if self.partial_date else today
        if day is None:
            return None
        value = datetime.combine(add_months(day, months) if months else day, time.min) + timedelta(days, seconds)
        if self.clock_time is not None:
            value += self.clock_time.get_elapsed(afternoon)
        if self.partial_date is None:
            value = datetime.combine(today, value.time())
            step = DIRECTION_STEPS[direction]
            if (value - reference_time.replace(tzinfo=None)) * step < timedelta():
                value += timedelta(step)
        return value
