"""Numbers written in digits: separators, signs, exponents, fractions and ordinal suffixes."""

import math
import re
import unicodedata
from decimal import Decimal
from functools import cache

from treewright.preprocessing.values.numerals.terms import LETTER, NAN, Term, TermKind

MAX_NUMERAL_LENGTH = 64
MAX_EXPONENT = 308  # the range of a double
VULGAR_FRACTIONS = r"\xbc-\xbe\u2150-\u215e"
_LATIN = r"a-z\xdf-\xf6\xf8-\u024f"
_CURRENCY = r"$\xa2-\xa5\u20a0-\u20bf"
_UNSPACED_SCRIPTS = r"\u0e00-\u0e7f\u3000-\u9fff\uac00-\ud7af\uff0c"
# Any other denominator is more likely a date, a season or a score: 10/12, 2007/08, 24/7.
_DENOMINATORS = (2, 3, 4, 5, 6, 8, 10, 16, 32, 64, 100, 1000)

_NUMERAL = re.compile(
    rf"""(?:(?P<integer>\d{{1,3}})(?:[\s-]+|(?!\d)))?(?P<fraction>[{VULGAR_FRACTIONS}]|[1-9]\d?/[1-9]\d{{0,3}}(?![.,/:-]?\d))
    |(?P<sequence>\d+(?:-\d+){{2,}})(?![.,]?\d)
    |(?P<digits>(?:[1-9]\d{{0,2}}(?:\s+\d{{3}}(?![\d:/]))+|(?<!_)[1-9]\d{{0,2}}(?:_\d{{3}}(?!\d))+|\d+)
     (?:[.,:/'\u066b\u066c]\d+)*)
     (?:e(?P<exponent>[-+]?\d+)(?![{_LATIN}\d]|[.,]\d))?""",
    re.VERBOSE,
)
# A power or a code makes the digits before it a fragment: 10^3, 10², 1h30, 3x4.
_CONTINUATION = re.compile(rf"(?:\^-?\d+|[\xb2\xb3\xb9\u2070-\u207b]|[{_LATIN}]{{1,3}}\d+(?:[.,:]\d+)*)+")
_IDENTIFIER_DIGITS = re.compile(rf"(?<=[{_LATIN}])\d+(?:[.,:]\d+)*")
_OPENING = rf"(?:^|(?<=[\s(\[{{=<>~*/,;:{_CURRENCY}{_UNSPACED_SCRIPTS}])|(?<=[\"'\u2018\u201c\xab])(?<![\w.].))"
_PREFIX = re.compile(rf"{_OPENING}(?:(?P<sign>[-+\u2013])[{_CURRENCY}]?)?(?P<point>\.|(?<![^\s-]),)?\Z")
_CURRENCY_SIGN = re.compile(f"[{_CURRENCY}]")
_CURRENCY_SCALE = re.compile(rf"(?:mm?|b)(?!{LETTER})")
_THOUSANDS_SUFFIX = re.compile(rf"k(?!{LETTER})")
_GROUPED_INTEGER = re.compile(r"\d+|[1-9]\d{0,2}(?:_\d{3})+|[1-9]\d?(?:_\d\d)+_\d{3}")
_IP_ADDRESS = re.compile(r"(?:[12]?\d?\d\.){3}[12]\d\d")
_ORDINAL_SUFFIXES = {
    "ca": "r|n|t|è|a",
    "de": "te[mnrs]?",
    "es": r"\.?(?:er|[rdtvmn]?[oa])",
    "fr": "ers?|[eè]res?|re|i?[eè]mes?|e|nde",
    "it": "[oa]|-?esim[oa]",
    "nl": "e|de|ste",
    "pt": "[oa]",
    "ru": "-?(?:[ыои]?й|а?я|о?е|о?го|о?му?|у?ю)",  # noqa: RUF001
    "sv": ":[ae]",
    "tr": "'?[iuü]?nc[iuü]",
    "uk": "-(?:й|а|е|го|му?)",  # noqa: RUF001
}
# German capitalizes nouns, so only the word before or a month tells `3.` from the end of a sentence.
_GERMAN_DETERMINER = re.compile(
    r"\b(?:d(?:e[mnrs]|ie|as)|[ai]m|zu[mr]|vom|beim|ins|jede[mnrs]?|[msd]eine?[mnrs]?)\s+\Z"
)
_GERMAN_MONTH = re.compile(r"\.\s*(?:januar|februar|märz|april|mai|ju[nl]i|august|(?:septem|okto|novem|dezem)ber)\b")
_PERIOD_BEFORE_WORD = re.compile(rf"\.\s*{LETTER}")


def divide_integers(numerator: Decimal, denominator: Decimal) -> Decimal:
    """Divide with the precision of a double, so that 1/3 equals the float that a program would contain."""
    return Decimal(repr(float(numerator) / float(denominator))).normalize() if denominator else NAN


def _parse_with_separators(digits: str, decimal: str, group: str) -> Decimal | None:
    integer, _, fraction = digits.partition(decimal)
    integer = integer.replace(group, "_")
    if _GROUPED_INTEGER.fullmatch(integer) and (not fraction or fraction.isdigit()):
        return Decimal(integer.replace("_", "") + "." + fraction)
    return None


def _parse_digits(digits: str, decimal: str, group: str) -> Decimal:
    """Return the value of `digits` under the locale's separators, or under the only others that fit. Else NaN."""
    if len(digits) > MAX_NUMERAL_LENGTH:
        return NAN
    if digits.isdigit():
        return Decimal(digits)
    if _IP_ADDRESS.fullmatch(digits):
        return NAN
    decimal = "," if decimal == "," else "."
    if "\u066b" in digits or "\u066c" in digits:
        digits = digits.replace("\u066b", decimal).replace("\u066c", "'")
    parts = digits.split()
    if len(parts) > 1 and not (group.isspace() or "\xa0" in digits or parts[-1].startswith("000")):
        return NAN  # `1 200` may be two numbers
    digits = "'".join(parts).replace("_", "'")
    other = "." if decimal == "," else ","
    if "'" in digits:
        candidates = [(decimal, "'"), (other, "'")]
    elif (decimal in digits and other in digits) or digits.count(",") > 1:
        candidates = [(".", ","), (",", ".")]
    elif decimal in digits:
        candidates = [(decimal, other)]
    elif _parse_with_separators(digits, decimal, other) is not None:
        candidates = [(decimal, other)] if other == group else []
    else:
        candidates = [] if other == group == "," else [(other, decimal)]  # under `en`, `2,50` may be a list
    values = (_parse_with_separators(digits, *separators) for separators in candidates)
    return next((value for value in values if value is not None), NAN)


def _parse_fraction(match: re.Match[str]) -> Decimal:
    numerator, denominator = map(int, re.findall(r"\d+", unicodedata.normalize("NFKC", match["fraction"])))
    is_usual = numerator < denominator and denominator in _DENOMINATORS and math.gcd(numerator, denominator) == 1
    if not is_usual and "/" in match["fraction"]:
        return NAN
    return divide_integers(Decimal(int(match["integer"] or 0) * denominator + numerator), Decimal(denominator))


def _split_list(digits: str, decimal: str) -> list[str]:
    """Return the items of a comma-separated list such as `1,2,3`, or nothing if `digits` may be one mistyped number."""
    items = digits.split(",")
    is_list = len(items) > 2 or (decimal == "." and all("." in item for item in items))
    if not is_list or not all(re.fullmatch(r"(?:0|[1-9]\d*)(?:\.\d+)?", item) for item in items):
        return []
    return [] if len(items) < 2 or any(len(item.partition(".")[0]) == 3 for item in items[1:-1]) else items


@cache
def _compile_ordinal_suffix(language: str) -> re.Pattern[str]:
    suffixes = filter(None, [r"st|nd|rd|th|\.?[ºª]|ᵉʳ?", _ORDINAL_SUFFIXES.get(language)])
    return re.compile(rf"(?:{'|'.join(suffixes)})(?![{_LATIN}\u0400-\u04ff])")


def _match_ordinal_suffix(text: str, start: int, end: int, language: str) -> int:
    """Return the end of the ordinal suffix after the integer `text[start:end]`, or `end` if it has none."""
    if suffix := _compile_ordinal_suffix(language).match(text, end):
        return suffix.end()
    if language == "de" and end - start <= 3 and _PERIOD_BEFORE_WORD.match(text, end):
        return end + bool(_GERMAN_MONTH.match(text, end) or _GERMAN_DETERMINER.search(text, max(start - 32, 0), start))
    return end


def read_numerals(
    text: str, start: int, previous_end: int, language: str, symbols: tuple[str, str]
) -> tuple[list[Term], int]:
    """Read the numeral, or the list of numerals, whose first digit is `text[start]`.

    Args:
        text: Normalized text.
        start: Offset of a digit or a vulgar fraction.
        previous_end: End of the previous numeral, or -1.
        language: Selects the ordinal suffixes.
        symbols: The locale's decimal and group separators.

    Returns:
        The terms, and the offset at which scanning continues.
    """
    if identifier := _IDENTIFIER_DIGITS.match(text, start):
        return [], identifier.end()
    match = _NUMERAL.match(text, start)
    assert match is not None
    end, digits = match.end(), match["digits"]
    prefix = _PREFIX.search(text, max(start - 3, previous_end, 0), start)
    sign, point = prefix.groups() if prefix else (None, None)
    term_start = prefix.start() if prefix else start
    if sign and previous_end == term_start - 1 >= 0 and text[previous_end].isalpha():
        sign, term_start = None, start  # a range with a unit, in a script without spaces

    terms = []
    if not digits:
        value = _parse_fraction(match) if match["fraction"] and not point else NAN
    elif point:
        is_valid = digits.isdigit() and point == "."
        value = _parse_digits("0." + digits, ".", ",") if is_valid else NAN
    else:
        value = _parse_digits(digits, *symbols)
        if value.is_nan() and not match["exponent"]:
            for item in _split_list(digits, symbols[0]):
                terms.append(Term(start, start + len(item), TermKind.NUMERAL, _parse_digits(item, *symbols)))
                start += len(item) + 1
    if terms:
        value, end = terms[0].value, terms[0].end
    if exponent := match["exponent"]:
        value = value.scaleb(int(exponent)) if len(exponent) < 5 and abs(int(exponent)) <= MAX_EXPONENT else NAN
    if sign and sign != "+":
        value = -value
    term = Term(term_start, end, TermKind.NUMERAL, value)
    if terms:
        return [term, *terms[1:]], match.end()
    if end == len(text) or text[end] == " ":
        return [term], end

    if continuation := _CONTINUATION.match(text, end):
        term = term._replace(end=continuation.end(), value=NAN)
    elif digits and not point and (suffix_end := _match_ordinal_suffix(text, start, end, language)) > end:
        term = term._replace(end=suffix_end, is_ordinal=True)
    elif _THOUSANDS_SUFFIX.match(text, end):
        return [term, Term(end, end + 1, TermKind.MULTIPLIER, Decimal(1000))], end + 1
    elif start and _CURRENCY_SIGN.match(text, start - 1) and (scale := _CURRENCY_SCALE.match(text, end)):
        multiplier = Decimal(10**9 if scale[0] == "b" else 10**6)
        return [term, Term(end, scale.end(), TermKind.MULTIPLIER, multiplier)], scale.end()
    return [term], term.end
