import random
from datetime import datetime, timedelta

import pytest

from treewright.preprocessing.values.dates import find_temporal_matches, infer_direction, infer_reference_time

DATE_PHRASES = [
    "tomorrow", "friday", "next monday", "last sunday", "this tuesday", "friday next week", "3 May", "29 February",
    "the 5th", "the 31st", "the 2nd of next month", "3 May next year", "in 3 days", "in a month", "2 years ago",
    "a week from friday", "the last friday of June", "the day before 1 March", "3 May 2020",
    "next 3 May", "in 30 hours",
]  # fmt: skip
TIME_PHRASES = ["5pm", "at 7", "in 20 minutes", "2 hours ago", "midnight"]
PHRASES = {
    "date": DATE_PHRASES,
    "time": TIME_PHRASES,
    "datetime": [*DATE_PHRASES, *TIME_PHRASES, "tonight at 1", "friday at 7:30"],
}


def find_match(text, kind="date"):
    (match,) = find_temporal_matches(text, "en", kind)
    return match


@pytest.mark.parametrize("kind", PHRASES)
@pytest.mark.parametrize("direction", ["future", "past", "current"])
def test_infer_reference_time_explains_values_of_any_reference(kind, direction):
    generator = random.Random(0)
    for _ in range(300):
        reference_time = datetime(2023, 1, 1) + timedelta(minutes=generator.randrange(3_000_000))
        matches = [find_match(text, kind) for text in generator.sample(PHRASES[kind], generator.randint(1, 3))]
        observations = [(match, value) for match in matches if (value := match.resolve(reference_time, direction))]
        inferred = infer_reference_time(observations, direction, kind)
        assert inferred is not None, (reference_time, observations)
        for match, value in observations:
            resolved = match.resolve(inferred, direction)
            assert resolved.time() == value.time() if kind == "time" else resolved == value


@pytest.mark.parametrize(
    "pairs",
    [
        [("friday", datetime(2027, 1, 14))],
        [("3 May", datetime(2027, 5, 4))],
        [("31 June", datetime(2027, 7, 1))],
        [("today", datetime(2027, 1, 14)), ("tomorrow", datetime(2027, 1, 14))],
        [("today", datetime(2027, 1, 1)), ("friday", datetime(2027, 1, 15))],
    ],
)
def test_infer_reference_time_rejects_inconsistent_targets(pairs):
    assert infer_reference_time([(find_match(text), target) for text, target in pairs], "future", "date") is None


def test_infer_reference_time_accepts_afternoon():
    match = find_match("at 7", "time")
    assert infer_reference_time([(match, datetime(2000, 1, 1, 19))], "future", "time") is not None
    assert infer_reference_time([(match, datetime(2000, 1, 1, 18))], "future", "time") is None


def generate_observations(direction, reference_time, count, extra_phrases=()):
    generator = random.Random(1)
    days = [datetime(2027, 1, 1) + timedelta(generator.randrange(365)) for _ in range(count)]
    matches = [find_match(text) for text in [*(f"{day.day} {day:%B}" for day in days), *extra_phrases]]
    return [(match, match.resolve(reference_time, direction)) for match in matches]


@pytest.mark.parametrize("direction", ["future", "past", "current"])
def test_infer_direction_recovers_direction_of_anchored_corpus(direction):
    observations = generate_observations(
        direction, datetime(2027, 6, 16), 30, ["tomorrow", "today", "monday", "friday"]
    )
    assert infer_direction(observations) == direction


def test_infer_direction_selects_current_for_one_calendar_year():
    assert infer_direction(generate_observations("current", datetime(2027, 6, 16), 60)) == "current"


@pytest.mark.parametrize(("direction", "count"), [("future", 60), ("past", 60), ("current", 3), ("current", 0)])
def test_infer_direction_defaults_to_future_without_evidence(direction, count):
    assert infer_direction(generate_observations(direction, datetime(2027, 6, 16), count)) == "future"


def test_infer_direction_defaults_to_future_when_references_vary():
    match = find_match("friday")
    assert infer_direction([(match, datetime(2027, 1, 1) + timedelta(7 * week)) for week in range(40)]) == "future"
