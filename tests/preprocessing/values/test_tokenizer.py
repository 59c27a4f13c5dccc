import random
import unicodedata

import pytest

from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.tokenization import tokenize_sentence

SCOTLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"


def split_words(text, split="words", **keys):
    return "|".join(tokenize_sentence(text, TextConfig(split=split, **keys)).words)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pay 1,500 or twenty five, not 2.5.", "pay|1500|or|25|,|not|2.5"),
        ("the third one at minus 18", "the|3rd|one|at|-18"),
        ("agent 007 owes 19.50 by 5:30pm", "agent|007|owes|19.50|by|5:30|pm"),
        ("a hundred for a half hour", "a|100|for|a|0.5|hour"),
        ("add 2 100 watt bulbs", "add|2|100|watt|bulbs"),
        ("mail ana.li+x@example.co.uk!", "mail|ana.li+x@example.co.uk"),
        ("see (https://example.org/a_(b)?q=1), now", "see|(|https://example.org/a_(b)?q=1|)|,|now"),
        (r"copy ~/a/2.txt to C:\tmp\x and/or report2.pdf", r"copy|~/a/2.txt|to|C:\tmp\x|and|/|or|report2.pdf"),
        ("go to ../..", "go|to|../.."),
        ("go to ..", "go|to|.|."),
        (f"go {SCOTLAND}{FAMILY} 1\ufe0f\u20e3", f"go|{SCOTLAND}|{FAMILY}|1"),
        ("?!", "?|!"),
    ],
)
def test_tokenize_keeps_values_whole(text, expected):
    assert split_words(text) == expected


def test_tokenize_splits_at_every_listed_affix():
    assert split_words("대구에서 방에 에서", suffixes=("에", "에서")) == "대구|에서|방|에|에서"
    assert split_words("Konyhában ban", suffixes=("ban", "ában")) == "Konyh|á|ban|ban"
    assert split_words("unlock un", prefixes=("un",)) == "un|lock|un"


@pytest.mark.parametrize(
    ("split", "text", "expected"),
    [
        ("spaces", "who wrote emma ?", "who|wrote|emma"),
        ("code", "Self.cache gets Foo.", "self.cache|[|self|cache|]|gets|Foo|."),
        ("code", "HttpError is raised", "HttpError|is|raised|."),
        ("code", "if x is set,", "if|x|is|set|,"),
    ],
)
def test_split_sentence_drops_final_punctuation_and_initial_capital(split, text, expected):
    assert split_words(text, split) == expected


def test_split_sentence_converts_case_by_locale():
    assert split_words("IŞIK İzmir", lowercase=True, locale="tr") == "\u0131ş\u0131k|izmir"
    assert split_words("who wrote EMMA", capitalize=True) == "Who|Wrote|Emma"


def test_split_sentence_words_ignore_case_spacing_and_normal_form():
    generator = random.Random(0)
    fragments = [
        "Zoë",
        "twenty",
        "five",
        "2.5",
        "1,500",
        "50k",
        "3rd",
        "a@b.io",
        "7:30",
        "pm",
        "北京",
        "and",
        "half",
        "-4",
    ]
    for _ in range(300):
        words = generator.choices(fragments, k=generator.randint(1, 8))
        variant = generator.choice(["  ", " ", "\t"]).join(words).lower() + generator.choice(["", ".", "?", " ?", "!"])
        variant = unicodedata.normalize(generator.choice(["NFC", "NFD"]), variant.capitalize())
        assert split_words(variant, lowercase=True) == split_words(" ".join(words), lowercase=True)
