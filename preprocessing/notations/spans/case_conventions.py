"""Converting copied text to the case that a corpus's targets use."""

import re

from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.values.casing import to_lower, to_title, to_upper
from treewright.preprocessing.values.tokenizer import find_addresses

# With `?`, a conversion spares names whose case is part of them, such as `iPhone`, `Hunter2X` or `README.md`.
CASE_CONVERSIONS = ("", "lower?", "upper?", "title?", "lower", "upper", "title", "sentence")
MAX_ACRONYM_LENGTH = 3


def convert_case(text: str, conversion: str, sentence: Sentence) -> str:
    """Apply one of `CASE_CONVERSIONS` to `text`, which is copied from `sentence`."""
    if not conversion:
        return text
    locale, is_shouted = sentence.locale, sentence.text.isupper()
    addresses = [address for address, _, _ in find_addresses(text)]
    if any(re.search(r"[/\\]", address) for address in addresses):
        return text  # URLs and paths are case-sensitive
    if conversion.endswith("?") and not is_shouted:
        has_file_name = "@" not in text and re.search(r"\w\.[^\W\d]\w", text)
        if has_file_name or any(map(_has_own_case, re.findall(r"[^\W_]+", text))):
            return text
    match conversion.removesuffix("?"):
        case "lower":
            return to_lower(text, locale)
        case "upper":
            return to_upper(text, locale)
        case "sentence":
            return to_upper(text[0], locale) + (to_lower(text[1:], locale) if text.isupper() else text[1:])
    words = text.split()
    if is_shouted or (text.isupper() and max(map(len, re.findall(r"\w*", text))) > MAX_ACRONYM_LENGTH):
        return to_title(text, locale)
    if words[0][0].isupper() and words[-1][0].isupper():
        is_shouted_word = (word.isupper() and len(word) > MAX_ACRONYM_LENGTH and word.isalpha() for word in words)
        if not any(is_shouted_word):
            return text  # `Rio de Janeiro`, `AC/DC`
    return " ".join(
        word if word.isupper() and len(word) <= MAX_ACRONYM_LENGTH else to_title(word, locale) for word in words
    )


def _has_own_case(word: str) -> bool:
    is_code = word[0].isalpha() and not word.isalpha() and word.isascii()
    return is_code or (not word.isupper() and any(map(str.isupper, word[1:])))
