"""Letter case by locale, and a matching key that ignores case."""

import re
import unicodedata

_DOTLESS_I = "\N{LATIN SMALL LETTER DOTLESS I}"
_DOT_ABOVE = "\N{COMBINING DOT ABOVE}"
_APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}"
_WORD_CHARACTER = r"(?:[^\W_]|[\u0300-\u036f])"
_WORD = re.compile(rf"{_WORD_CHARACTER}+(?:[{_APOSTROPHES}]{_WORD_CHARACTER}+)*")
# An elided prefix, as in O'Hare or L'Aquila. The minimum length excludes the suffixes of "I'll" and "o's".
_ELIDED_PREFIX = re.compile(rf"([odl][{_APOSTROPHES}])(?!clock$)(.{{3,}})")


def _is_turkic(locale: str) -> bool:
    return locale.partition("_")[0] in ("tr", "az")


def to_lower(text: str, locale: str) -> str:
    """Convert `text` to lower case. In Turkish and Azeri, the lower case of `I` is the dotless i."""
    text = text.replace("İ", "i").replace("I" + _DOT_ABOVE, "i")
    if _is_turkic(locale):
        text = re.sub(r"I(?![\u0300-\u036f])", _DOTLESS_I, text)
    return text.lower()


def to_upper(text: str, locale: str) -> str:
    """Convert `text` to upper case. In Turkish and Azeri, the upper case of `i` is `İ`."""
    if _is_turkic(locale):
        text = re.sub(r"i(?![\u0300-\u036f])", "İ", text)
    return text.upper()


def to_title(text: str, locale: str) -> str:
    """Capitalize each word of `text`. A word in mixed case, such as McAllen or iPhone, is unchanged."""
    return _WORD.sub(lambda match: _capitalize_word(match[0], locale), text)


def _capitalize_word(word: str, locale: str) -> str:
    if not (word.islower() or word.replace("ß", "").isupper()):
        return word
    word = to_lower(word, locale)
    if _is_turkic(locale):
        return to_upper(word[0], locale) + word[1:]
    if locale.partition("_")[0] == "nl" and word.startswith("ij"):
        return "IJ" + word[2:]
    if match := _ELIDED_PREFIX.fullmatch(word):
        return match[1].upper() + match[2].capitalize()
    return word.capitalize()


def fold_text(text: str) -> str:
    """Return a key under which case, Unicode normal form and the four Turkish i's are equal.

    The key of a concatenation of grapheme clusters is the concatenation of their keys.
    """
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFD", text).casefold().replace(_DOTLESS_I, "i").replace("i" + _DOT_ABOVE, "i")
    return unicodedata.normalize("NFC", folded)
