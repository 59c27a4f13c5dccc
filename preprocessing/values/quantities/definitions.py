"""The units of measure and of money, and the exact ratios between them."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

MONEY = "money"
ANY_CURRENCY = "currency"
# ISO 4217 codes. The first to have a shared name, such as `dollar`, is its default meaning.
_CURRENCIES = (
    "usd eur gbp jpy inr chf cad aud nzd sgd hkd cny krw rub uah pln czk huf sek nok dkk try brl mxn ils zar thb"
)
CURRENCIES = tuple(_CURRENCIES.split())
_CURRENCIES_WITHOUT_CENTS = ("jpy", "krw")
# By dimension, groups of units that convert exactly, under their CLDR names. A month has no fixed number of days, a
# gallon and a ton depend on the country, and a temperature converts differently if it is a difference.
_SIZES = {
    "duration": (
        "second=1 millisecond=1e-3 microsecond=1e-6 minute=60 hour=3600 day=86400 week=604800 fortnight=1209600",
        "month=1 year=12 decade=120 century=1200",
    ),
    "length": (
        (
            "meter=1 millimeter=1e-3 centimeter=1e-2 kilometer=1e3 inch=0.0254 foot=0.3048 yard=0.9144 mile=1609.344 "
            "nautical-mile=1852"
        ),
    ),
    "mass": (
        "gram=1 microgram=1e-6 milligram=1e-3 kilogram=1e3 tonne=1e6 ounce=28.349523125 pound=453.59237",
        "ton=1",
    ),
    "volume": (
        "liter=1 milliliter=1e-3 centiliter=1e-2 deciliter=0.1",
        "gallon=8 quart=2 pint=1",
        "cup=48 fluid-ounce=6 tablespoon=3 teaspoon=1",
    ),
    "digital": (
        (
            "byte=1 kilobyte=1e3 megabyte=1e6 gigabyte=1e9 terabyte=1e12 bit=1/8 kilobit=125 megabit=125e3 "
            "gigabit=125e6 kibibyte=1024 mebibyte=1048576 gibibyte=1073741824 tebibyte=1099511627776"
        ),
    ),
    "temperature": ("celsius=1", "fahrenheit=1", "kelvin=1", "degree=1"),
    MONEY: (f"{ANY_CURRENCY}=1 {ANY_CURRENCY}-cent=0.01",),
}
RATE_DURATIONS = ("second", "minute", "hour")


class Unit(NamedTuple):
    name: str
    dimension: str
    base: str  # units convert only if they have the same base
    size: Fraction


def _define_units() -> Iterator[Unit]:
    units = {}
    for dimension, groups in _SIZES.items():
        for group in groups:
            for name, _, size in (entry.partition("=") for entry in group.split()):
                units[name] = Unit(name, dimension, group.partition("=")[0], Fraction(size))
    yield from units.values()
    for length in (unit for unit in units.values() if unit.dimension == "length"):
        for duration in RATE_DURATIONS:
            yield Unit(f"{length.name}-per-{duration}", "speed", "speed", length.size / units[duration].size)
    for code in CURRENCIES:
        yield Unit(code, MONEY, code, Fraction(1))
        if code not in _CURRENCIES_WITHOUT_CENTS:
            yield Unit(f"{code}-cent", MONEY, code, Fraction(1, 100))


UNITS = {unit.name: unit for unit in _define_units()}
_BINARY_UNITS = {"kilobyte": "kibibyte", "megabyte": "mebibyte", "gigabyte": "gibibyte", "terabyte": "tebibyte"}


def get_unit(name: str) -> Unit:
    """Raises ValueError if `name` is no unit."""
    if name not in UNITS:
        from difflib import get_close_matches

        examples = get_close_matches(name, UNITS) or ["minute", "meter", "gram", "usd"]
        raise ValueError(f"unknown unit {name!r}; use a name such as {', '.join(examples)}")
    return UNITS[name]


def compute_ratio(source: Unit, target: Unit) -> Fraction | None:
    """Return the number of `target` units in one `source` unit, or None if that is not fixed."""
    if target.name in _BINARY_UNITS.values():  # where sizes are binary, `2 GB` is 2048 MB
        source = UNITS[_BINARY_UNITS.get(source.name, source.name)]
    if target.base == ANY_CURRENCY and source.dimension == MONEY:
        is_convertible = target.size == 1 or source.base not in _CURRENCIES_WITHOUT_CENTS
    else:
        is_convertible = source.base == target.base or (source.name, target.dimension) == ("degree", "temperature")
    return source.size / target.size if is_convertible else None
