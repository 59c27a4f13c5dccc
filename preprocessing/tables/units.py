"""Names of units and currencies, from CLDR."""

import unicodedata
from collections import defaultdict
from functools import cache

PERCENT = "%"
_MAJOR_CURRENCIES = ("USD", "EUR", "GBP", "JPY", "INR", "CHF")
_WORD_CODES = {"ALL", "BOB", "CUP", "GEL", "MAD", "MOP", "PEN", "SOS", "TOP"}  # "TOP 10" is not an amount


def get_unit_ids(name: str) -> frozenset[str]:
    """Return the CLDR units that `name` can denote: `pounds` is `mass-pound` or `currency-GBP`."""
    if not name:
        return frozenset()
    index = _load_unit_index()
    return frozenset(index.get(name) or index.get(name.rstrip(".")) or index.get(name.lower()) or ())


def is_currency(name: str) -> bool:
    return any(unit_id.startswith("currency-") for unit_id in get_unit_ids(name))


def is_same_unit(first: str, second: str) -> bool:
    if first == second:
        return True
    if first.casefold().rstrip("s.") == second.casefold().rstrip("s.") and max(len(first), len(second)) > 2:
        return True
    return bool(get_unit_ids(first) & get_unit_ids(second))


def is_same_dimension(first: str, second: str) -> bool:
    """Return whether both names are units of one dimension, such as mass or currency."""
    if not first or not second:
        return False
    dimensions = [{unit_id.partition("-")[0] for unit_id in get_unit_ids(name)} for name in (first, second)]
    return bool(dimensions[0] & dimensions[1])


@cache
def _load_unit_index() -> dict[str, set[str]]:
    from babel import Locale, localedata

    index: defaultdict[str, set[str]] = defaultdict(set)
    unit_patterns = localedata.LocaleDataDict(localedata.load("en"))["unit_patterns"]  # type: ignore[arg-type]
    for unit_id, lengths in unit_patterns.items():
        for patterns in lengths.values():
            for pattern in patterns.values():
                if isinstance(pattern, str) and pattern.startswith("{0}"):
                    index[unicodedata.normalize("NFKC", pattern.removeprefix("{0}")).strip()].add(unit_id)
    index["lbs"], index["t"] = index["lb"], index["t"] | index["tonnes"]
    english = Locale("en")
    for code in english.currencies.keys() - _WORD_CODES:
        index[code].add(f"currency-{code}")
    for locale in ("en", "en_AU", "en_CA", "en_ZA", "sv", "da", "pl", "cs", "hu", "ru", "uk", "tr", "th", "zh"):
        for code, symbol in Locale.parse(locale).currency_symbols.items():
            index[symbol].add(f"currency-{code}")
    for code in _MAJOR_CURRENCIES:
        noun = english.currencies[code].split()[-1].lower()
        for name in (noun, f"{noun}s", code.lower()):
            index[name].add(f"currency-{code}")
    index["l"], index["ml"] = index["L"], index["mL"]
    index["Rs"], index["Fr"] = index["INR"], index["CHF"]
    index.pop("", None)
    return dict(index)
