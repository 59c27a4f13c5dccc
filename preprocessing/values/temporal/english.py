"""English words and templates of the date grammar that CLDR does not provide. See `date_tokens` for the syntax."""

import re
from functools import lru_cache
from typing import Any

from treewright.preprocessing.values.temporal.tokens import Fields

# role -> {alternatives: value}
WORDS: dict[str, dict[str, Any]] = {
    "at": {"at|@|around|by|until|till|til|before|after": True},
    "for": {"for|to|from|between": True},
    "on": {"on": True},
    "currency": {"dollars|dollar|bucks|euros|euro|pounds|quid|cents|percent": True},
    "frequency": {"once|twice|times": True},
    "count_cue": {"for|of|at": True},
    "hour_cue": {"am|pm|a.m|p.m|a_m|p_m|o'clock|oclock|in|to|till|until|past|-|:": True},
    "of": {"of": True},
    "exclusion": {"except|except_on|except_for|not|not_on|instead_of|excluding": True},
    "in": {"in|of|during": True},
    "connector": {"at|@|on|in|of|the|for|around|about|by|before|after|early|late|'s|from|a|each|every": True},
    "conjunction": {"and|or|&|and_then|as_well_as": True},
    "range": {"to|through|thru|until|till|til": True},
    "range_start": {"from|between": True},
    "determiner": {"the|a|i|he|she|we|they|you|who|some|any|no|much|of|my": True},
    "function_word": {
        "please|with|so|if|but|is|it|i|we|will|was|that|then|too|instead|because|when": True,
        "near|thanks|as|be": True,
    },
    "clock_cue": {"alarm|alarms|alert|reminder|reminders|remind|wake|timer|reschedule": True},
    "weekday": {
        "mondays": 0,
        "tues|tuesdays": 1,
        "weds|wednesdays|wensday": 2,
        "thur|thurs|thursdays": 3,
        "fridays": 4,
        "saturdays": 5,
        "sundays": 6,
    },
    "weak_weekday": {"wed": 2, "sat": 5, "sun": 6},
    "month": {"febuary": 2, "sept|sept.": 9},
    "step": {
        "next|this_next|the_next|next_coming": 1,
        "this|this_coming|this_upcoming|coming|upcoming|the_coming|the_upcoming": 0,
        "last|this_past|this_last|past|previous|the_previous": -1,
    },
    "day_offset": {
        "todays": 0,
        "tomorrows|tmrw|tmr|tmw|2morrow": 1,
        "yesterdays": -1,
    },
    "period": {
        "morning|mornings|in_the_am": "morning",
        "afternoon|afternoons|in_the_pm|arvo": "afternoon",
        "evening|evenings|eve": "evening",
        "night|nights|nite": "night",
        "this_time|same_time|the_same_time|bedtime": "vague",
        "lunchtime|lunch_time": "noon",
        "dawn|sunrise|daybreak": "morning",
        "dusk|sunset|teatime|dinnertime|dinner_time": "evening",
    },
    "unit": {
        "yr|yrs": "year",
        "fortnight|fortnights": "fortnight",
        "wk|wks": "week",
        "hr|hrs|h": "hour",
        "min|mins": "minute",
        "sec|secs": "second",
    },
    "count": {"a|an": 1, "half_a|half_an|a_half|half": 0.5, "a_quarter_of_an|quarter_of_an|a_quarter": 0.25},
    "vague_count": {"a_few|few|a_couple|a_couple_of|couple_of|several|some": True},
    "and_a_half": {"and_a_half|and_half|1/2|and_1/2": True},
    "past": {"past|after": True},
    "to": {"to|till|til|before": True},
    "clock_fraction": {"quarter|a_quarter": 15},
    "oclock": {"o'clock|oclock|o_clock|'o_clock|o'_clock": True},
    "relation_sign": {"after|following": 1, "before|prior_to|ahead_of|earlier_than": -1},
    "span_unit": {"weekend|weekends|quarter|summer|winter|spring|fall|autumn|business_day|working_day|weekday": True},
}

_HOLIDAYS = {
    "christmas|xmas|christmas_day|xmas_day": (12, 25),
    "christmas_eve|xmas_eve": (12, 24),
    "boxing_day": (12, 26),
    "new_year's_eve|new_years_eve": (12, 31),
    "new_year's_day|new_years_day": (1, 1),
    "valentine's_day|valentines_day": (2, 14),
    "halloween": (10, 31),
}

_MOVABLE_HOLIDAYS = (
    "easter|easter_sunday|easter_monday|good_friday|black_friday|cyber_monday|bank_holiday_monday|palm_sunday"
    "|ash_wednesday|thanksgiving|labor_day|labour_day|memorial_day|mother's_day|mothers_day|father's_day|fathers_day"
)
# A day that the grammar cannot compute. It still owns the clock time next to it, which is therefore not today's.
_UNKNOWN_DAY: Fields = {"day_offset": 0, "is_invalid": True}

TEMPLATES: list[tuple[str, Fields]] = [
    *((names, {"month": month, "day": day}) for names, (month, day) in _HOLIDAYS.items()),
    (_MOVABLE_HOLIDAYS, _UNKNOWN_DAY),
    ("the? next|following|previous|same day|morning|evening|night", _UNKNOWN_DAY),
    ("the? {day:ordinal} day? of? {month}", {}),
    ("{month} , {day:ordinal}", {}),
    ("the? {day:integer} of {month}", {}),
    ("{month} the? {day:ordinal}", {}),
    ("{month} {day:spoken}", {}),
    ("{month} the? {day:ordinal}|{day:integer} ,? {year:spoken_year}", {}),
    ("the? {day:ordinal} of? {month} ,? {year:spoken_year}", {}),
    # In "for 4 May 18th" the first number is a count; in "on 4 May 18 people" the second is.
    ("{month} {day:integer}|{day:ordinal}", {"is_final": True}),
    ("{day:integer} {month}", {"after": "on"}),
    (
        "the? {day:small_numeral}|{day:numeric_ordinal} {month} {short_year:two_digits}",
        {"is_final": True, "not_after": "count_cue", "not_before": "hour_cue"},
    ),
    ("{month} the {day:integer}", {"is_final": True}),
    ("{day:spoken} {month}", {}),
    ("the? {day:ordinal}", {"is_weak": True}),
    ("the {day:small_numeral}", {"is_weak": True, "after": "on", "is_final": True, "not_before": "meridiem"}),
    ("the? {day:ordinal} day? of the|each|every month", {}),
    ("the? {day:ordinal} day? of {step} {month}", {}),
    ("the? {day:ordinal} day? of {month_offset}", {}),
    ("the? {:numeric_ordinal} of", _UNKNOWN_DAY),
    ("{weekday} the {day:numeric_ordinal}", {"not_before": "in"}),
    *(
        (f"the? {day} {month}", constants)
        for day, constants in (
            ("last day", dict[str, Any](day=-1)),
            ("last {weekday}", {"weekday_ordinal": -1}),
            ("{weekday_ordinal:ordinal} {weekday}", {}),
        )
        for month in ("of|in {month}|{month_offset}", "of|in {step} {month}", "of|in? the|each|every? month")
    ),
    ("the? last {weekday} of", {"is_invalid": True}),
    ("{step} {month}", {}),
    ("the? {:ordinal} {weekday}", {"is_invalid": True}),
    ("the? last|{:ordinal} {:unit}|{:span_unit}|{:weekday} of|in the? {:month}|year|{:year}", {"is_vague": True}),
    ("the? end|start|beginning|middle|rest of", {"is_invalid": True, "is_prefix": True}),
    ("the? week|weekend of", {"is_invalid": True, "is_prefix": True}),
    ("the? eve of", {"is_invalid": True, "is_prefix": True}),
    ("the? following|preceding {weekday}", {"is_invalid": True}),
    ("{weekday} week|fortnight", {"is_invalid": True}),
    ("{day_offset} week|fortnight", {"is_invalid": True}),
    ("the? {weekday} after next", {"is_invalid": True}),
    ("the? {weekday} before last", {"is_invalid": True}),
    ("after|before breakfast|lunch|dinner|work|school|class|dark", {"period": "vague"}),
    ("next next {weekday}", {"is_invalid": True}),
    (
        "the? {:ordinal}|last? {weekday} {:relation_sign}",
        {"is_invalid": True, "is_prefix": True, "not_before": "clock"},
    ),
    ("the? week after next", {"week_offset": 2}),
    ("the? week before last", {"week_offset": -2}),
    ("the? month after next", {"month_offset": 2}),
    ("the? year after next", {"year_offset": 2}),
    ("the? following|previous week|month|year", {"week_offset": 0, "is_invalid": True}),
    ("this coming|upcoming week", {"week_offset": 1, "is_invalid": True}),
    ("{week_offset:step} weekend", {}),
    ("the weekend", {"week_offset": 0, "is_invalid": True}),
    ("tonight|tonite|tonights", {"day_offset": 0, "period": "night"}),
    ("this {period}", {"day_offset": 0}),
    ("last night", {"day_offset": -1, "period": "night"}),
    ("right? now", {"sign": 1}),
    ("after {hhmm} hours|hrs", {"is_24_hour": True, "is_final": True}),
    ("in|within|after about? {duration} time|'_time|'s_time?", {"sign": 1, "not_before": "relation_sign"}),
    ("in? {duration} from now|right_now", {"sign": 1}),
    ("{:unit}|while from now", {"sign": 1, "is_invalid": True}),
    ("{duration} ago", {"sign": -1}),
    ("in {:vague_count} {:unit}", {"sign": 1, "is_invalid": True}),
    ("{:vague_count} {:unit} ago|from_now", {"sign": 1, "is_invalid": True}),
    ("in? {duration} {relation_sign}", {"is_prefix": True}),
    ("in? {duration} from", {"relation_sign": 1, "is_prefix": True, "is_start": True}),
    (
        "a|one week on",
        {"relation_sign": 1, "unit": "week", "is_prefix": True, "before": "weekday", "not_after": "frequency"},
    ),
    ("a|one week", {"relation_sign": 1, "unit": "week", "is_prefix": True, "before": "day_offset", "not_after": "for"}),
    *((f"the? {unit} {{relation_sign}}", {"unit": unit, "is_prefix": True}) for unit in ("day", "week")),
    ("{:count} {weekday} ago|from_now|from_today", {"is_invalid": True}),
    ("{:count} night|nights|mornings|afternoons|evenings", {"not_after": "at"}),
    ("the? {period} {relation_sign}", {"is_invalid": True, "is_prefix": True, "not_before": "clock"}),
    ("the? {:span_unit} {:relation_sign}", {"is_invalid": True, "is_prefix": True, "not_before": "clock"}),
    ("{:vague_count} {:unit} from|{:relation_sign}", {"is_invalid": True, "is_prefix": True}),
    ("{:count} business|working|work days|day from|{:relation_sign}", {"is_invalid": True, "is_prefix": True}),
    ("{:count} nights|weekdays {:relation_sign}", {"is_invalid": True, "is_prefix": True}),
    ("plus|minus {:duration}", {"is_invalid": True, "is_suffix": True}),
    # "May" and "march" as verbs.
    ("{:integer}|{:ordinal}|{:step} may be|have|not|need|also|take|seem|help|work|come|cause", {"not_after": "on"}),
    (
        "march|may {:count} {:unit}|miles|mile|km|kilometers|steps|times|blocks|people|of_us|of_you",
        {"not_after": "numeral"},
    ),
    ("this may", {"not_after": "connector", "before": "word", "not_before": "connector"}),
    ("{hour:integer} {:oclock}", {}),
    *(
        (f"{clock} {letter}", {"meridiem": f"{letter}m", "is_compact": True, "after": role})
        for role in ("at", "for", "connector")  # without one, "5a" is a seat or an apartment
        for clock in ("{hour:integer} ~: {minute:two_digits}", "{hour:integer}|{hhmm}")
        for letter in "ap"
    ),
    ("{hour:spoken} -? {minute:spoken_minute}", {"not_before": "currency"}),
    ("{hour:spoken} oh|o|zero {minute:spoken}", {}),
    ("{hour:small_numeral} {minute:spoken_minute}", {"is_weak": True}),
    ("12|twelve|12_pm|12:00_pm? noon|midday", {"hour": 12, "meridiem": "pm"}),
    ("12 : 00 noon|midday", {"hour": 12, "meridiem": "pm"}),
    ("12|twelve|12:00|12_am? midnight", {"hour": 0, "is_midnight": True}),
    ("{hhmm} hours|hrs|h", {"is_24_hour": True, "after": "at"}),
    ("{hhmm} hours|hrs", {"is_24_hour": True, "after": "for"}),
    ("{hour:two_digits} hours|hrs", {"is_24_hour": True, "after": "at", "is_final": True}),
    ("{hour:integer} : {minute:two_digits} hours|hrs", {"is_24_hour": True}),
    ("{hhmm:spoken_hhmm} hours", {"is_24_hour": True, "after": "at"}),
    ("half past? {hour:integer}", {"minute_offset": 30}),
    ("half past noon", {"hour": 12, "meridiem": "pm", "minute_offset": 30}),
    ("half past midnight", {"hour": 0, "is_midnight": True, "minute_offset": 30}),
    *(
        (f"{minutes} {hour}", constants | hour_constants)
        for minutes, constants in (
            ("{minute_offset:clock_fraction} {:past}", {}),
            ("{minute_offset:integer} minutes|minute|mins|min? past", {}),
            ("{minute_offset:five_minutes} after", {"not_after": "for"}),
            ("{minutes_before:clock_fraction} {:to}|of", {}),
            ("{minutes_before:integer} minutes|minute|mins|min to|till|til", {}),
            ("{minutes_before:five_minutes} {:to}", {"after": "at"}),
            ("{minutes_before:spoken_five_minutes} {:to}", {"not_after": "range_start"}),
        )
        for hour, hour_constants in (
            ("{hour:integer} {:oclock}?", dict[str, Any]()),
            ("noon|midday", {"hour": 12, "meridiem": "pm"}),
            ("midnight", {"hour": 0, "is_midnight": True}),
        )
    ),
]


_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday", "tomorrow", "yesterday")
_DAY_NAME_SHAPE = re.compile(r"[mtwfsy][a-z]{2,8}days?|tom[a-z]{3,7}")
_MIN_SIMILARITY = 0.8


@lru_cache(maxsize=1024)
def correct_day_name(word: str) -> str:
    """Return the day name that `word` misspells ("thrusday", "tommorow"), or `word` if there is not exactly one."""
    if not _DAY_NAME_SHAPE.fullmatch(word):
        return word
    from difflib import get_close_matches

    names = get_close_matches(word.removesuffix("s"), _DAY_NAMES, cutoff=_MIN_SIMILARITY)
    return names[0] if len(names) == 1 else word
