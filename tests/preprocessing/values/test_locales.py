# ruff: noqa: RUF001
import sys

import pytest

from treewright.preprocessing.values.locales import MAX_LOCALE_COUNT, rank_locales, validate_locale
from treewright.preprocessing.values.numbers import parse_number


@pytest.mark.parametrize(("locale", "expected"), [("en", "en"), ("de-CH", "de_CH"), ("EN_gb", "en_GB"), ("zh", "zh")])
def test_validate_locale_returns_canonical_form(locale, expected):
    assert validate_locale(locale) == expected


@pytest.mark.parametrize("locale", ["", "german", "xx_YY", "../en", "de CH"])
def test_validate_locale_names_invalid_value(locale):
    with pytest.raises(ValueError, match=f"locale '{locale}'"):
        validate_locale(locale)


@pytest.mark.parametrize(
    ("templates", "expected"),
    [
        (["transfer {} dollars", "pay {} dollars"], ["en", "en_GB"]),
        (["take {} mg", "log {} mg"], ["en"]),
        (["{}", "{} {}"], ["en"]),
        (["stelle die Heizung auf {} Grad", "bitte {} Grad einstellen"], ["de", "de_CH"]),
        (["überweise {} Franken", "bitte {} Franken senden"], ["de", "de_CH"]),
        (["règle le chauffage à {} degrés", "attends {} minutes"], ["fr", "fr_CH"]),
        (["pon un temporizador de {} minutos", "sube el volumen a {}"], ["es", "es_MX"]),
        (["{} dakika sonra ışığı kapat", "sıcaklığı {} derece yap"], ["tr"]),
        (["设置{}分钟的计时器", "{}分钟后提醒我"], ["zh"]),
        (["{}分後に起こして", "音量を{}にして"], ["ja"]),
    ],
)
def test_rank_locales_starts_with_corpus_language(templates, expected):
    locales = rank_locales([template.replace("{}", str(number)) for number in range(10) for template in templates])
    assert locales[: len(expected)] == expected
    assert "en" in locales
    assert len(set(locales)) == len(locales) <= MAX_LOCALE_COUNT
    assert all(validate_locale(locale) == locale and parse_number("7", locale) == 7 for locale in locales)


NAMES = [
    ["Anna", "Bob", "Carla", "Dmitri", "Elena", "Farid", "Gina", "Hugo", "Ines", "Mona", "Olga", "Rosa", "Tara", "Uwe"],
    [
        "Maria Garcia",
        "Jose Rodriguez",
        "Luis Hernandez",
        "Carmen Lopez",
        "Juan Martinez",
        "Ana Gonzalez",
        "Pia Sanchez",
    ],
    ["München", "Köln", "Düsseldorf", "Nürnberg", "Zürich", "Würzburg", "Saarbrücken", "Göttingen", "Tübingen"],
]


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("repeats_sentence", [False, True])
@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("transfer 5 dollars to {}", "en"),
        ("call {}", "en"),
        ("überweise bitte 5 Franken an {}", "de"),
        ("envoie un message à {} tout de suite", "fr"),
        ("给{}转账五元", "zh"),
    ],
)
def test_rank_locales_ignores_language_of_values(template, expected, names, repeats_sentence):
    sentences = [template.format(name) for name in names]
    targets = sentences if repeats_sentence else [f'run(name="{name}")' for name in names]
    assert rank_locales(sentences, targets)[0] == expected


def test_rank_locales_ignores_english_words_in_values():
    titles = ["The Cat and the Hat", "The Way and the Will", "The Sun and the Sea"]
    assert rank_locales([f"spiele bitte den Film {title} ab" for title in titles], titles)[0] == "de"


def test_rank_locales_skips_identifier_for_plain_english(monkeypatch):
    monkeypatch.setitem(sys.modules, "py3langid", None)
    assert rank_locales(["what is the time", "please dim the lights", "what is on the list"], ["run()"] * 3)[0] == "en"


def test_rank_locales_accepts_empty_corpus():
    assert rank_locales([])[0] == "en"
