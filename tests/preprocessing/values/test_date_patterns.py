import random
from datetime import datetime, timedelta

import pytest

from treewright.preprocessing.values.date_patterns import detect_patterns, format_temporal

PATTERNS = [
    "yyyy-MM-dd", "yyyy-MM-dd'T'HH:mm:ss", "yyyy-MM-dd HH:mm", "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'",
    "yyyy-MM-dd'T'HH:mm:ss'-05:00'", "MM/dd/yyyy", "dd/MM/yyyy", "M/d/yy", "dd.MM.yyyy", "yyyy/MM/dd", "yyyyMMdd",
    "yyyyMMdd'T'HHmmss'Z'", "MMMM d, yyyy", "d MMM yyyy", "dd-MMM-yy", "EEEE, MMMM d",
    "EEE, dd MMM yyyy HH:mm:ss 'GMT'",
    "MMMM d, yyyy 'at' h:mm a", "MM-dd", "HH:mm", "H:mm", "HH:mm:ss", "HHmm", "h:mm a", "h:mm aaaaa", "hh:mma",
    "HH'h'mm", "yyyy年M月d日",
]  # fmt: skip


@pytest.mark.parametrize("pattern", PATTERNS)
def test_detect_patterns_inverts_format_temporal(pattern):
    generator = random.Random(0)
    for _ in range(25):
        literal = format_temporal(
            datetime(2020, 1, 1) + timedelta(seconds=generator.randrange(3 * 10**8)), pattern, "en"
        )
        detected = detect_patterns(literal, "en")
        assert pattern in [candidate for _, candidate, _ in detected], literal
        assert {format_temporal(value, candidate, "en") for _, candidate, value in detected} == {literal}


@pytest.mark.parametrize(
    ("literal", "locale", "expected"),
    [
        ("2027-11-15", "en", ("date", "yyyy-MM-dd", datetime(2027, 11, 15))),
        ("03/04/2027", "en", ("date", "MM/dd/yyyy", datetime(2027, 3, 4))),
        ("03/04/2027", "en_GB", ("date", "dd/MM/yyyy", datetime(2027, 4, 3))),
        ("5. März 2027", "de", ("date", "d. MMMM yyyy", datetime(2027, 3, 5))),
        ("18:30", "en", ("time", "HH:mm", datetime(2000, 1, 1, 18, 30))),
        ("12:30 am", "en", ("time", "h:mm aaaaa", datetime(2000, 1, 1, 0, 30))),
        ("5pm", "en", ("time", "haaaaa", datetime(2000, 1, 1, 17))),
        ("2027-03-05 18:30", "en", ("datetime", "yyyy-MM-dd HH:mm", datetime(2027, 3, 5, 18, 30))),
    ],
)
def test_detect_patterns_ranks_likeliest_first(literal, locale, expected):
    assert detect_patterns(literal, locale)[0] == expected


@pytest.mark.parametrize(
    "literal", ["", "kitchen", "42", "room 12", "2027-02-30", "25:00", "1.2.3", "3.5", "12.50", "{3 May}", "12345678"]
)
def test_detect_patterns_rejects_other_strings(literal):
    assert detect_patterns(literal, "en") == []


def test_format_temporal_accepts_one_field_patterns():
    value = datetime(2027, 3, 5, 18, 7)
    assert [format_temporal(value, pattern, "en") for pattern in "HhmdMy"] == ["18", "6", "7", "5", "3", "2027"]


@pytest.mark.parametrize("pattern", ["", "yyyy-MM-ddTHH", "HH 'h", "ddd", "--"])
def test_format_temporal_rejects_invalid_pattern(pattern):
    with pytest.raises(ValueError, match="pattern"):
        format_temporal(datetime(2027, 3, 5), pattern, "en")
