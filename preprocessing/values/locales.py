"""CLDR locale identifiers: validation, and the candidates for a corpus."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

DEFAULT_LOCALE = "en"
_FALLBACK_LOCALES = ("en", "de", "fr", "de_CH", "en_GB", "tr")
# The regions whose separators, number words or date order differ from those of the language's default region.
_REGIONAL_VARIANTS = {
    "ar": ("ar_EG", "ar_MA"),
    "de": ("de_CH", "de_AT"),
    "en": ("en_GB", "en_IN", "en_ZA"),
    "es": ("es_MX", "es_US"),
    "fr": ("fr_CH", "fr_CA"),
    "it": ("it_CH",),
    "pt": ("pt_PT",),
    "zh": ("zh_Hant",),
}
MAX_LOCALE_COUNT = 10
_MAX_SAMPLE_SIZE = 200
_MAX_SENTENCE_LENGTH = 200
_MAX_TARGET_LENGTH = 2000
_WEIGHT_THRESHOLDS = (0.01, 0.03, 0.1, 0.2, 0.4)
# Common in English and rare in other languages. Enough of them make loading the identifier unnecessary.
_ENGLISH_WORDS = ("the", "and", "with", "from", "what", "which", "how", "please", "this", "that", "you", "does")
_MIN_ENGLISH_WEIGHT = 1.5  # one word has at most 1
_MIN_SCORE_MARGIN = 10.0  # log-likelihood; a smaller lead does not rule out the other language


def validate_locale(locale: str) -> str:
    """Return the canonical form of `locale` (`de-ch` becomes `de_CH`), or raise ValueError."""
    if locale == DEFAULT_LOCALE:
        return locale
    from babel import Locale, UnknownLocaleError

    try:
        return str(Locale.parse(locale.strip().replace("-", "_")))
    except (ValueError, UnknownLocaleError):
        raise ValueError(
            f"locale {locale!r} is not a CLDR locale identifier; use one such as en, en_GB or de"
        ) from None


def _list_words(text: str) -> list[str]:
    import regex  # `re` splits words at combining marks

    # A Latin name in a script without spaces is a word of its own.
    pattern = r"(?V1)[\p{Latin}\p{Inherited}]+|[[\p{L}\p{M}]--\p{Latin}]+"
    return list(regex.findall(pattern, unicodedata.normalize("NFC", text).lower()))


def _weigh_words(sentences: Sequence[str], targets: Sequence[str]) -> dict[str, float]:
    """Weigh each word as evidence of the language, so that a few template words outweigh many names."""
    counts, uncopied_counts = Counter[str](), Counter[str]()
    indices = range(0, len(sentences), max(len(sentences) // _MAX_SAMPLE_SIZE, 1))[:_MAX_SAMPLE_SIZE]
    for index in indices:
        words = list(dict.fromkeys(_list_words(sentences[index][:_MAX_SENTENCE_LENGTH])))
        copied_words = set(_list_words(targets[index][:_MAX_TARGET_LENGTH] if targets else ""))
        counts.update(words)
        uncopied_counts.update(word for word in words if word not in copied_words)
    if targets and uncopied_counts.total() >= len(indices):
        counts, exponent = uncopied_counts, 1
    else:  # the targets repeat whole sentences, so only frequency separates template words from values
        exponent = 3
    # A short article, such as the Hungarian `a`, would leave every other word without weight.
    max_count = max((count for word, count in counts.items() if len(word.encode()) > 2), default=1)
    return {word: min(count / max_count, 1) ** exponent for word, count in counts.items()}


def _identify_languages(weights: dict[str, float]) -> list[str]:
    """Return the likeliest languages of the weighted words, with English first unless another is clearly likelier."""
    if not weights or sum(weights.get(word, 0) for word in _ENGLISH_WORDS) >= _MIN_ENGLISH_WEIGHT:
        return [DEFAULT_LOCALE]
    import py3langid  # type: ignore[import-untyped]
    from babel.localedata import exists

    # The identifier takes no weights, so average its scores over the words above each of several thresholds.
    scores: defaultdict[str, float] = defaultdict(float)
    for threshold in _WEIGHT_THRESHOLDS:
        sample = " ".join(word for word, weight in weights.items() if weight >= threshold)
        for language, score in py3langid.rank(f" {sample} "):
            if exists(language):
                scores[language] += score / len(_WEIGHT_THRESHOLDS)
    best_score = max(scores.values())
    languages = [language for language, score in scores.items() if best_score - score < _MIN_SCORE_MARGIN]
    languages.sort(key=lambda language: -scores[language])
    # In a near tie, such as Spanish and Galician, the more widely used language is likelier.
    return sorted(languages, key=lambda language: (language != DEFAULT_LOCALE, language not in _REGIONAL_VARIANTS))[:3]


def rank_locales(sentences: Sequence[str], targets: Sequence[str] = ()) -> list[str]:
    """Return the candidate locales for `sentences`, likeliest first. `targets` are their programs."""
    languages = _identify_languages(_weigh_words(sentences, targets))
    locales = [languages[0], *_REGIONAL_VARIANTS.get(languages[0], ()), *languages, *_FALLBACK_LOCALES]
    return list(dict.fromkeys(locales))[:MAX_LOCALE_COUNT]
