import random
import time
import unicodedata
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from babel.dates import format_date

from treewright.preprocessing.values.dates import find_temporal_matches, parse_date

REFERENCE_TIME = datetime(2027, 1, 13, 10, 0)  # a Wednesday
FORMATS = {"date": "%Y-%m-%d", "time": "%H:%M", "datetime": "%Y-%m-%d %H:%M"}


def resolve_matches(text, kind, locale="en", **options):
    values = [match.resolve(REFERENCE_TIME, **options) for match in find_temporal_matches(text, locale, kind)]
    return [value and value.strftime(FORMATS[kind]) for value in values]


def get_spans(text, kind):
    return [text[match.start : match.end] for match in find_temporal_matches(text, "en", kind)]


def split_cases(table):
    return [tuple(line.strip().split(" = ")) for line in table.strip().splitlines()]


DATES = split_cases("""
    2027-03-05 = 2027-03-05
    10/1/2022 = 2022-10-01
    13/1/2022 = 2022-01-13
    5-Mar-27 = 2027-03-05
    17 June = 2027-06-17
    Jan. 5 = 2028-01-05
    May 3rd, 2028 = 2028-05-03
    the twenty third of May = 2027-05-23
    May third twenty twenty eight = 2028-05-03
    3rd May 28 = 2028-05-03
    February 29 = 2028-02-29
    the 5th = 2027-02-05
    wednesday = 2027-01-13
    next wednesday = 2027-01-20
    last wednesday = 2027-01-06
    this friday = 2027-01-15
    friday next week = 2027-01-22
    next week on monday = 2027-01-18
    friday in two weeks = 2027-01-29
    tonight = 2027-01-13
    the day after tomorrow = 2027-01-15
    the day before yesterday = 2027-01-11
    in 3 days = 2027-01-16
    two weeks ago = 2026-12-30
    a week from friday = 2027-01-22
    the day before 3 May = 2027-05-02
    3 May next year = 2028-05-03
    the last friday of June = 2027-06-25
    the second tuesday of next month = 2027-02-09
    the last day of February = 2027-02-28
    christmas eve = 2027-12-24
""")
TIMES = split_cases("""
    6:45 pm = 18:45
    6:45pm = 18:45
    645pm = 18:45
    6.45pm = 18:45
    6 p.m. = 18:00
    8 p m = 20:00
    12 am = 00:00
    six thirty = 06:30
    seven oh five = 07:05
    nine forty five pm = 21:45
    half past six = 06:30
    half past 6pm = 18:30
    quarter to 7 = 06:45
    quarter to 1 = 12:45
    quarter to 12 in the morning = 11:45
    ten to seven = 06:50
    7 o'clock = 07:00
    noon = 12:00
    midnight = 00:00
    7 in the evening = 19:00
    2 at night = 02:00
    18h30 = 18:30
    7 = 07:00
    10 minutes before 7pm = 18:50
    in 20 minutes = 10:20
    in an hour and a half = 11:30
    in 1 hour and 5 minutes = 11:05
""")
TRANSLATED_DATETIMES = split_cases("""
    en_GB = 10/1/2022 at half seven = 2022-01-10 07:30
    de = am 3. Mai um halb acht = 2027-05-03 07:30
    de = übermorgen um 18 Uhr = 2027-01-15 18:00
    de = um 5 am Montagabend = 2027-01-18 17:00
    de = zwei Tage vor dem 3. März = 2027-03-01 00:00
    fr = vendredi prochain à 18h30 = 2027-01-15 18:30
    fr = le 1er février à 8 heures moins le quart = 2027-02-01 07:45
    es = mañana a las 7 de la mañana = 2027-01-14 07:00
    es = pasado mañana a las cinco y media de la tarde = 2027-01-15 17:30
    it = domani alle 7 e mezza = 2027-01-14 07:30
    pt = amanhã às 7 da noite = 2027-01-14 19:00
    nl = morgen om half acht = 2027-01-14 07:30
    ru = 3 мая 2028 года в 7 вечера = 2028-05-03 19:00
    pl = 3 maja o 18 = 2027-05-03 18:00
    tr = yarın saat 18:30 = 2027-01-14 18:30
    zh = 3月5日下午3点半 = 2027-03-05 15:30
    zh = 下周三晚上八点十五分 = 2027-01-20 20:15
    ja = 来週の金曜日の午後3時半 = 2027-01-22 15:30
    ko = 내일 오후 3시 30분에 = 2027-01-14 15:30
""")  # noqa: RUF001


@pytest.mark.parametrize(
    ("kind", "phrase", "expected"), [("date", *case) for case in DATES] + [("time", *case) for case in TIMES]
)
def test_find_temporal_matches_reads_whole_phrase(kind, phrase, expected):
    text = f"move it, {phrase}!"
    assert get_spans(text, kind) == [phrase]
    assert resolve_matches(text, kind) == [expected]


@pytest.mark.parametrize(("locale", "text", "expected"), TRANSLATED_DATETIMES)
def test_find_temporal_matches_reads_other_locales(locale, text, expected):
    assert resolve_matches(text, "datetime", locale) == [expected]


@pytest.mark.parametrize(
    "locale",
    [
        "en_GB",
        "de",
        "fr",
        "es",
        "pt",
        "ru",
        "uk",
        "pl",
        "cs",
        "fi",
        "hu",
        "tr",
        "sv",
        "el",
        "ar",
        "he",
        "hi",
        "vi",
        "zh",
        "ja",
        "ko",
    ],
)
def test_find_temporal_matches_reads_cldr_formats(locale):
    for month in range(1, 13):
        value = datetime(2028, month, month + 2)
        for width in ("long", "medium"):
            text = format_date(value, width, locale)
            assert resolve_matches(text, "date", locale) == [f"{value:%Y-%m-%d}"], text


def test_find_temporal_matches_ignores_case_spacing_and_normal_form():
    generator = random.Random(0)
    cases = [("en", "date", *case) for case in DATES] + [("en", "time", *case) for case in TIMES]
    cases += [(locale, "datetime", text, expected) for locale, text, expected in TRANSLATED_DATETIMES]
    for locale, kind, text, expected in cases * 3:
        variant = generator.choice([str.upper, str.lower, str.title])(text).replace(" ", " " * generator.randint(1, 3))
        variant = unicodedata.normalize(generator.choice(["NFC", "NFD"]), variant) + generator.choice(["", ".", "?"])
        assert resolve_matches(variant, kind, locale) == [expected], variant


@pytest.mark.parametrize("text", ["tomorrow at 5pm", "5pm tomorrow"])
def test_find_temporal_matches_selects_span_by_kind(text):
    assert [get_spans(f"call at {text}", kind) for kind in FORMATS] == [["tomorrow"], ["5pm"], [text]]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        *(
            ("date", text)
            for text in ("31 June", "2022-02-30", "13/13/2022", "next week", "May 2028", "Friday 3 May 2027")
        ),
        *(("date", text) for text in ("friday after next", "the friday before 3 May", "3 business days after friday")),
        *(("date", text) for text in ("3 May in two years", "two fridays from now", "in a few days", "good friday")),
        *(("time", text) for text in ("25:00", "7:75", "13 am", "a few minutes before 7pm")),
        *(("datetime", text) for text in ("tomorrow morning", "this weekend at 5pm", "2027-03-05T10:00+02:00")),
    ],
)
def test_find_temporal_matches_leaves_invalid_phrase_whole_and_unresolved(kind, text):
    assert get_spans(text, kind) == [text]
    assert resolve_matches(text, kind) == [None]


@pytest.mark.parametrize(
    "text",
    [
        "you may sit",
        "these 5 may be wrong",
        "march 5 miles",
        "I sat in the sun",
        "the 5th floor",
        "play the first",
        "call June",
        "version 1.2.3",
        "192.168.1.1",
        "555-123-4567",
        "pay $5",
        "seat 5a",
        "open 24/7",
        "for 20 minutes",
    ],
)
def test_find_temporal_matches_ignores_ordinary_words_and_numbers(text):
    assert get_spans(text, "datetime") == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("table for 2 tomorrow", ["2027-01-14 00:00"]),
        ("table for 2 tomorrow at 7pm", ["2027-01-14 19:00"]),
        ("alarm for 7 tomorrow", ["2027-01-14 07:00"]),
        ("tonight at 1", ["2027-01-14 01:00"]),
        ("3 nights from 5 May", ["2027-05-05 00:00"]),
        ("3 May, 1500 dollars", ["2027-05-03 00:00"]),
        ("from 3 to 5 May", ["2027-05-03 00:00", "2027-05-05 00:00"]),
        ("December 30 to January 2, 2029", ["2028-12-30 00:00", "2029-01-02 00:00"]),
        ("friday from 5 to 7 pm", ["2027-01-15 17:00", "2027-01-15 19:00"]),
        ("friday from 9 to 5 pm", ["2027-01-15 09:00", "2027-01-15 17:00"]),
        ("7 am on monday and tuesday", ["2027-01-18 07:00", "2027-01-19 07:00"]),
        ("move friday's 5pm meeting to 6pm", ["2027-01-15 17:00", "2027-01-15 18:00"]),
        ("thrusday at 5 am", ["2027-01-14 05:00"]),
        ("the 6th of Augest at 3 pm", [None, None]),
        ("once a week on friday", ["2027-01-15 00:00"]),
        ("table for 4 May 18th", ["2027-05-18 00:00"]),
        ("on 4 May 18 people", ["2027-05-04 00:00"]),
        ("will there be sun on 4 May", ["2027-05-04 00:00"]),
        ("the first monday after 3 May", [None]),
        ("the friday before my trip at 5pm", [None, None]),
        ("tomorrow 7", [None]),
        ("3 May 10 pm", ["2027-05-03 22:00"]),
        ("on friday wake me up at 7", ["2027-01-15 07:00", "2027-01-15 07:00"]),
    ],
)
def test_find_temporal_matches_uses_context(text, expected):
    assert resolve_matches(text, "datetime") == expected


def test_find_temporal_matches_reads_weekday_before_vague_time():
    assert resolve_matches("friday after lunch", "date") == ["2027-01-15"]
    assert resolve_matches("friday after lunch", "datetime") == [None]


def test_find_temporal_matches_excludes_day_from_bare_hours():
    assert get_spans("on 3 May for 7, 25 or 7.5", "time") == ["7"]


@pytest.mark.parametrize("phrase", ["1 ", "1:", "3 May ", "a week after ", "1 day 2 hours ", "monday and ", "at the "])
def test_find_temporal_matches_takes_linear_time(phrase):
    start = time.process_time()
    find_temporal_matches(phrase * 3000, "en", "datetime")
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5 January", ["2028-01-05 00:00", "2027-01-05 00:00", "2027-01-05 00:00"]),
        ("3 May", ["2027-05-03 00:00", "2026-05-03 00:00", "2027-05-03 00:00"]),
        ("monday", ["2027-01-18 00:00", "2027-01-11 00:00", "2027-01-11 00:00"]),
        ("9 am", ["2027-01-14 09:00", "2027-01-13 09:00", "2027-01-13 09:00"]),
    ],
)
def test_resolve_fills_missing_fields_by_direction(text, expected):
    directions = ("future", "past", "current")
    assert [resolve_matches(text, "datetime", direction=direction)[0] for direction in directions] == expected


def test_resolve_applies_afternoon_only_to_ambiguous_hours():
    text = "7:30, at 7, quarter to 12, 07:30, 19:00, 7 am"
    assert resolve_matches(text, "time", afternoon=True) == ["19:30", "19:00", "23:45", "07:30", "19:00", "07:00"]


def test_resolve_adds_elapsed_time_across_daylight_saving():
    (match,) = find_temporal_matches("in 2 hours", "en", "datetime")
    assert match.resolve(datetime(2027, 3, 14, 1, tzinfo=ZoneInfo("America/New_York"))) == datetime(2027, 3, 14, 4)


def test_resolve_returns_none_outside_the_calendar():
    assert resolve_matches("in 99999 years", "date") == [None]


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [("3 May 2028", "date", False), ("3 May", "date", True), ("5pm", "time", False), ("5pm", "datetime", True)],
)
def test_needs_reference_depends_on_stated_fields(text, kind, expected):
    assert find_temporal_matches(text, "en", kind)[0].needs_reference is expected


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        (" 2027-03-05 ", "en", datetime(2027, 3, 5)),
        ("2027-03-05T10:00:00+02:00", "en", datetime(2027, 3, 5, 8)),
        ("2027-03-05 10:00:00 UTC", "en", datetime(2027, 3, 5, 10)),
        ("2027-03-05 05:30 pm", "en", datetime(2027, 3, 5, 17, 30)),
        ("9/3/2021", "en", datetime(2021, 9, 3)),
        ("9/3/21 12:05 AM", "en_GB", datetime(2021, 3, 9, 0, 5)),
        ("09.03.2021", "de", datetime(2021, 3, 9)),
        ("Friday, March 5, 2027", "en", datetime(2027, 3, 5)),
        ("July 4, 1700", "en", datetime(1700, 7, 4)),
        ("March 5th, 2027 at 12:30 pm", "en", datetime(2027, 3, 5, 12, 30)),
        ("5 Mar 27", "en", datetime(2027, 3, 5)),
        ("5-Mar-99", "en", datetime(1999, 3, 5)),
        ("5. März 2027, 18:30", "de", datetime(2027, 3, 5, 18, 30)),
        ("2027年3月5日", "zh", datetime(2027, 3, 5)),
        *(
            (text, "en", None)
            for text in (
                "",
                "2027",
                "1234.56",
                "3 May",
                "May 2027",
                "tomorrow",
                "2/30/2021",
                "1.2.3",
                "due 3 May 2027",
                "3 May 2027 late",
            )
        ),
        ("9/3/2021", "zh", None),
    ],
)
def test_parse_date_reads_only_whole_absolute_dates(text, locale, expected):
    assert parse_date(text, locale) == expected


@pytest.mark.parametrize(("text", "hour"), [("book me on the 8am flight", 8), ("leave after 1600 hours", 16)])
def test_find_temporal_matches_prefers_a_clock_time_to_a_day_or_duration(text, hour):
    (match,) = find_temporal_matches(text, "en", "time")
    assert match.resolve(datetime(2027, 1, 9, 4)).hour == hour
