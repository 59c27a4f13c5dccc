# ruff: noqa: RUF001
import random
import time
from decimal import Decimal

import pytest

from treewright.preprocessing.values.quantities.definitions import get_unit
from treewright.preprocessing.values.units import find_quantities


def convert_all(text, unit_name, locale="en"):
    unit = get_unit(unit_name)
    return [quantity.convert(unit) for quantity in find_quantities(text, locale, unit)]


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("2 hours", "minute", "120"),
        ("2hrs", "minute", "120"),
        ("2 huors", "minute", "120"),
        ("10 - miniutes", "second", "600"),
        ("2 and one-half hours", "minute", "150"),
        ("30 SECONDS", "minute", "0.5"),
        ("a 30 second timer", "second", "30"),
        ("a thirty-second timer", "second", "30"),
        ("5 more minutes", "second", "300"),
        ("2 hours 30 minutes", "minute", "150"),
        ("1 hr., 5 mins and 3 secs", "second", "3903"),
        ("1h30m", "minute", "90"),
        ("1h 30m", "minute", "90"),
        ("1hour30min", "minute", "90"),
        ("1h30", "minute", "90"),
        ("1 hour 30", "minute", "90"),
        ("an hour", "minute", "60"),
        ("another minute", "second", "60"),
        ("half an hour", "minute", "30"),
        ("a half-hour", "minute", "30"),
        ("a quarter of an hour", "minute", "15"),
        ("a quarter hour", "minute", "15"),
        ("three quarters of an hour", "minute", "45"),
        ("an hour and a half", "minute", "90"),
        ("an hour and a quarter", "minute", "75"),
        ("an hour and ten minutes", "minute", "70"),
        ("two hours and a half", "minute", "150"),
        ("two and a half hours", "minute", "150"),
        ("minus 1 hour 30 minutes", "minute", "-90"),
        ("2 years", "month", "24"),
        ("2 m", "second", "120"),
        ("2 m", "centimeter", "200"),
        ("3 miles", "kilometer", "4.828032"),
        ("5'11\"", "inch", "71"),
        ("5 ft 3 in tall", "inch", "63"),
        ("36 km/h", "meter-per-second", "10"),
        ("60 miles an hour", "mile-per-hour", "60"),
        ("2 pounds 4 oz", "ounce", "36"),
        ("1.5 L", "milliliter", "1500"),
        ("2 GB", "megabyte", "2000"),
        ("2 GB", "mebibyte", "2048"),
        ("21°C", "celsius", "21"),
        ("21 degrees", "celsius", "21"),
        ("50 cents", "usd", "0.5"),
        ("$5.25", "usd-cent", "525"),
        ("-$5", "usd", "-5"),
        ("EUR 5", "eur", "5"),
        ("5 pounds", "gbp-cent", "500"),
        ("two dollars fifty", "usd", "2.5"),
        ("5 euros and 20 cents", "currency", "5.2"),
    ],
)
def test_quantity_converts_exactly(text, unit, expected):
    assert convert_all(text, unit) == [Decimal(expected)]


@pytest.mark.parametrize(
    ("locale", "text", "minutes"),
    [
        ("de", "eine halbe Stunde", 30),
        ("de", "1,5 Std.", 90),
        ("de", "zwei Stunden und zehn Minuten", 130),
        ("fr", "une heure et demie", 90),
        ("fr", "un quart d’heure", 15),
        ("es", "una hora y media", 90),
        ("it", "mezz'ora", 30),
        ("ru", "на 1 минуту", 1),
        ("ru", "2 часа 5 минут", 125),
        ("hu", "2 órára", 120),
        ("tr", "2 saatlik", 120),
        ("zh", "定两个小时三十分钟的闹钟", 150),
        ("zh", "一个半小时", 90),
        ("ja", "1時間半", 90),
        ("ko", "1시간 30분으로", 90),
    ],
)
def test_quantity_uses_the_locales_names(locale, text, minutes):
    assert convert_all(text, "minute", locale) == [minutes]


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("2 months", "second"),
        ("1 month 2 days", "day"),
        ("20 seconds", "minute"),
        ("5 kg", "minute"),
        ("5 km/h", "meter"),
        ("5 euros", "usd"),
        ("€5", "usd"),
        ("$5 CAD", "usd"),
        ("5 Canadian dollars", "usd"),
        ("500 yen", "currency-cent"),
        ("70 degrees F", "celsius"),
        ("2 gallons", "liter"),
        ("2,50 hours", "minute"),
        ("1:30 hours", "minute"),
        ("1 hour 30 please", "minute"),
        ("3x4 m", "meter"),
    ],
)
def test_quantity_has_no_value_without_an_exact_conversion(text, unit):
    (quantity,) = find_quantities(text, "en", get_unit(unit))
    assert quantity.convert(get_unit(unit), default=get_unit(unit)) is None


@pytest.mark.parametrize(
    "text", ["5 in the morning", "5 pm", "add a second timer", "2 mice", "2 houses", 'type "5" now', "5 m²"]
)
def test_find_quantities_ignores_ordinary_words(text):
    assert not [part for quantity in find_quantities(text, "en") for part in quantity.parts if part.unit]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in 2 hours for 30 minutes", [120, 30]),
        ("5 minutes and 10 minutes", [5, 10]),
        ("between 2 hours and 150 minutes", [120, 150]),
        ("1 to 2 hours", [60, 120]),
        ("10 minutes 3 times", [10, None]),
    ],
)
def test_find_quantities_keeps_separate_values_apart(text, expected):
    assert convert_all(text, "minute") == expected


def test_find_quantities_returns_ordered_ranges_for_random_text():
    generator = random.Random(0)
    words = [
        "1",
        "30",
        "2.5",
        "a",
        "an",
        "half",
        "and",
        "hour",
        "hours",
        "m",
        "in",
        "$",
        "€",
        "cents",
        "°",
        "F",
        "per",
        "-",
        ",",
        "'",
        '"',
        "quarter",
        "of",
        "second",
        "½",
        "分",
        "半",
        "Straße",
    ]
    for _ in range(2000):
        text = "".join(word + generator.choice(["", " ", " "]) for word in generator.choices(words, k=8))
        offset = 0
        for quantity in find_quantities(text, generator.choice(["en", "en", "zh"])):
            assert offset <= quantity.start <= quantity.parts[0].start < quantity.parts[-1].end <= quantity.end, text
            offset = quantity.end
        assert offset <= len(text)


@pytest.mark.parametrize("fragment", ["1 hour 5 minutes ", "1h", "a ", " ", "1 hour and a half "])
def test_find_quantities_takes_linear_time(fragment):
    find_quantities("1 hour", "en")
    start = time.process_time()
    find_quantities("1 hour" + fragment * (40_000 // len(fragment)) + "x 5", "en")
    assert time.process_time() - start < 2


def test_get_unit_suggests_a_name():
    with pytest.raises(ValueError, match="unknown unit 'minutes'; use a name such as minute"):
        get_unit("minutes")
