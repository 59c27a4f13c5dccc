"""Join adjacent parts into expressions."""

from dataclasses import dataclass, field
from itertools import pairwise

from treewright.preprocessing.values.temporal.matches import Duration
from treewright.preprocessing.values.temporal.parts import DatePart, TaggedSentence
from treewright.preprocessing.values.temporal.tokens import Fields

_MAX_CONNECTOR_COUNT = 3
_MAX_PART_COUNT = 10
# The slots that each field fills. Parts that fill the same slot belong to different expressions.
_SLOTS = {
    "year": {"year"},
    "year_offset": {"year"},
    "month": {"month"},
    "month_offset": {"month", "year"},
    "week_offset": {"week"},
    "day": {"day"},
    "weekday": {"weekday"},
    "weekday_ordinal": {"day"},
    "day_offset": {"day", "weekday", "week", "month", "year"},
    "offset": {"offset"},
    "hour": {"hour"},
    "meridiem": {"meridiem"},
    "period": {"period"},
}
DATE_FIELDS = frozenset(_SLOTS) - {"hour", "meridiem", "period"}


@dataclass(slots=True)
class TemporalExpression:
    """Parts that together state one date, clock time or both."""

    parts: list[DatePart]
    fields: Fields = field(default_factory=dict)
    is_date_invalid: bool = False
    is_clock_invalid: bool = False
    is_count: bool = False  # the hour is a bare number that can also be a count

    @property
    def has_date(self) -> bool:
        return not DATE_FIELDS.isdisjoint(self.fields)

    @property
    def has_clock(self) -> bool:
        return "hour" in self.fields and not self.is_count


def is_instant(fields: Fields) -> bool:
    """Whether `fields` is an offset in hours, minutes or seconds, which states both the day and the clock time."""
    return "offset" in fields and not (fields["offset"].days or fields["offset"].months)


def join_parts(sentence: TaggedSentence) -> list[TemporalExpression]:
    """Find the parts of `sentence` and join them into expressions, in order."""
    parts = sentence.find_parts()
    if not parts:
        return []
    _resolve_day_ranges(sentence, parts)
    groups: list[list[DatePart]] = []
    for part, following in zip(parts, [*parts[1:], None], strict=True):
        if groups and _can_join(sentence, groups[-1], part, following):
            groups[-1].append(part)
        elif "is_suffix" not in part.fields:
            groups.append([part])
    has_clock_cue = any("clock_cue" in roles for roles in sentence.lattice)
    return [
        expression for group in groups if (expression := _build_expression(sentence, group, has_clock_cue)) is not None
    ]


def _skip_connectors(sentence: TaggedSentence, start: int) -> set[int]:
    """Return the token indices that are at most a few connectors ("on", "at", "the", a comma) after `start`."""
    indices = {start}
    for _ in range(_MAX_CONNECTOR_COUNT):
        indices |= {end for index in indices for end in sentence.find_ends(index, "connector")}
    return indices


def find_coordination(sentence: TaggedSentence, start: int, end: int) -> str | None:
    """Return "range" or "conjunction" if the tokens from `start` to `end` are such a word with connectors."""
    for role in ("range", "conjunction"):
        for index in (start, *sentence.find_ends(start, "conjunction")):
            if any(end in _skip_connectors(sentence, role_end) for role_end in sentence.find_ends(index, role)):
                return role
    return None


def _is_bare_number(part: DatePart) -> bool:
    return "is_weak" in part.fields and "hour" in part.fields


def _resolve_day_ranges(sentence: TaggedSentence, parts: list[DatePart]) -> None:
    """Read the bare number of "3 to 5 May" and "May 3-5" as a day of the month."""
    for left, right in pairwise(parts):
        for part, other in ((left, right), (right, left)):
            is_number = _is_bare_number(part) and "minute" not in part.fields
            if not (is_number or part.fields.keys() == {"day", "is_weak"}) or "day" not in other.fields:
                continue
            if is_number and ("at" in sentence.preceding_roles[part.start] - {"range"} and part is left):
                continue
            if find_coordination(sentence, left.end, right.start) and sentence.is_phrase_end(part.end):
                roles = sentence.preceding_roles[part.start]
                if not is_number or part is left or "range" in roles or "conjunction" in roles:
                    part.fields = {"day": part.fields["hour" if is_number else "day"]}


def _can_join(sentence: TaggedSentence, group: list[DatePart], part: DatePart, following: DatePart | None) -> bool:
    previous, fields = group[-1], part.fields
    if len(group) == _MAX_PART_COUNT or part.start not in _skip_connectors(sentence, previous.end):
        return False
    stated = {name: value for member in group for name, value in member.fields.items()}
    if "is_prefix" in previous.fields:
        # "For 3 days from 5 May" states a length and a start; "a week from Friday" states one day.
        if "is_start" in previous.fields and "for" in sentence.preceding_roles[previous.start]:
            is_weeks = previous.fields["relation"].days % 7 == 0 < previous.fields["relation"].days
            return "day_offset" in fields or (is_weeks and "weekday" in fields)
        return "is_start" not in previous.fields or "hour" not in fields
    if "is_suffix" in fields:
        return "meridiem" not in fields or ("hour" in previous.fields and part.start == previous.end)
    if "is_prefix" in fields:
        return following is not None and following.start == part.end and "is_start" not in fields
    if fields.keys() == {"duration"} or previous.fields.keys() == {"duration"}:
        return False
    if "is_weak" in fields and "year" in fields:
        if fields["year"] % 100 == 0 and not sentence.is_phrase_end(part.end):
            return False  # "3 May, 1500 dollars"
        return ("month" in stated and "year" not in stated) or (following is not None and "month" in following.fields)
    if "is_weak" in previous.fields and "year" in previous.fields and "month" not in stated:
        return "month" in fields and (part.start == previous.end or "in" in sentence.preceding_roles[previous.start])
    if "is_weak" in fields and not _supports_weak_part(sentence, part, previous):
        return False
    if "is_weak" in previous.fields and len(group) == 1 and not _supports_weak_part(sentence, previous, part):
        return False
    if _is_bare_number(previous) and len(group) == 1 and following and "hour" in following.fields:
        # In "for 2 tomorrow at 7 pm", the date belongs to the clock time that follows it.
        is_followed = following.start in _skip_connectors(sentence, part.end)
        if is_followed and "at" not in sentence.preceding_roles[previous.start]:
            return False
    if is_instant(stated) or is_instant(fields):
        return False
    return all(
        _SLOTS[name].isdisjoint(_SLOTS[other]) for name in fields.keys() & _SLOTS for other in stated.keys() & _SLOTS
    )


def _supports_weak_part(sentence: TaggedSentence, part: DatePart, neighbor: DatePart) -> bool:
    """Whether `neighbor` shows that `part`, which can also be an ordinary word or number, belongs with it."""
    fields = neighbor.fields
    if "weekday" in part.fields:
        is_clock = "hour" in fields and ("is_weak" not in fields or "at" in sentence.preceding_roles[neighbor.start])
        gap = sentence.tokens[min(part.end, neighbor.end) : max(part.start, neighbor.start)]
        is_adjacent_day = "day" in fields and not any(token.text.isalpha() for token in gap)
        return is_clock or is_adjacent_day or fields.keys() == {"period"}
    if part.start > neighbor.start and ("hour" in part.fields or "day" in part.fields):
        return sentence.is_phrase_end(part.end) or "at" in sentence.preceding_roles[part.start]
    return True


def _build_expression(
    sentence: TaggedSentence, parts: list[DatePart], has_clock_cue: bool
) -> TemporalExpression | None:
    """Merge the fields of `parts`; None if they state no date, clock time or part of day."""
    while parts and "is_prefix" in parts[-1].fields and "weekday" not in parts[-1].fields:
        parts.pop()
    if not parts or (len(parts) == 1 and not _is_standalone(sentence, parts[0])):
        return None
    expression = TemporalExpression(parts)
    fields = expression.fields
    if "exclusion" in sentence.preceding_roles[parts[0].start]:
        fields["is_excluded"] = True
    for index, part in enumerate(parts):
        relation = fields.get("relation")
        fields.update(part.fields)
        if relation and "relation" in part.fields:
            fields["relation"] = Duration(*map(sum, zip(relation, part.fields["relation"], strict=True)))
        if "is_invalid" in part.fields:
            is_modifier = "is_prefix" in part.fields or "is_suffix" in part.fields
            expression.is_clock_invalid |= "hour" in part.fields or (is_modifier and len(parts) == 2)
            expression.is_date_invalid |= "hour" not in part.fields or "day" in part.fields
        if _is_bare_number(part):
            roles = sentence.preceding_roles[part.start]
            neighbors = parts[max(index - 1, 0) : index + 2]
            expression.is_count = not (
                "at" in roles
                or any("meridiem" in other.fields or other.fields.keys() == {"period"} for other in neighbors)
                or (has_clock_cue and sentence.is_phrase_end(part.end) and ("for" in roles or len(parts) > 1))
                or ("minute" in part.fields and len(parts) > 1)
            )
            if expression.is_count and index and parts[index - 1].end == part.start:
                fields.setdefault("period", "vague")  # "tomorrow 7" is not tomorrow at midnight
        # In "Friday night at 1" the night starts on Friday; in "Friday at 1 at night" the clock time is on Friday.
        if "period" in part.fields and (
            "day_offset" in part.fields or not index or "hour" not in parts[index - 1].fields
        ):
            fields["is_date_period"] = True
    # An unreadable clock time after a date, as in "tomorrow at 9!45", must not leave the date at midnight.
    next_roles = sentence.lattice[parts[-1].end]
    has_unread_clock = any("numeral" in sentence.lattice[end] for end, _ in next_roles.get("at", ()))
    if has_unread_clock and "hour" not in fields and next_roles.keys().isdisjoint(("range", "relation_sign")):
        fields.setdefault("period", "vague")
    return expression


def _is_standalone(sentence: TaggedSentence, part: DatePart) -> bool:
    """Whether `part` is a date or time with no other part."""
    fields = part.fields
    if "is_weak" not in fields:
        return fields.keys() != {"duration"}
    roles = sentence.preceding_roles[part.start]
    if "hour" in fields:
        if "at" in roles:
            return True
        if "minute" in fields:
            return sentence.is_phrase_end(part.end) and (
                "for" in roles or part.end - part.start > 1 or len(sentence.tokens) == 1
            )
        return "common_word" not in sentence.lattice[part.start] or "for" in roles or len(sentence.tokens) == 1
    if (
        not 1 <= fields.get("day", 0) <= 31
        or "of" in sentence.lattice[part.end]
        or not sentence.is_phrase_end(part.end)
    ):
        return False
    # "The first" is a date only after a preposition.
    is_spelled = "spoken_ordinal" in sentence.preceding_roles[part.end]
    return not is_spelled or not roles.isdisjoint(("on", "for", "at")) or part.end - part.start == len(sentence.tokens)
