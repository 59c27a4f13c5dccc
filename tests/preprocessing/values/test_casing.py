# ruff: noqa: RUF001
import random
import unicodedata

import pytest

from treewright.preprocessing.values.casing import fold_text, to_lower, to_title, to_upper


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        ("CHICAGO", "en", "Chicago"),
        ("winston-salem", "en", "Winston-Salem"),
        ("o'hare", "en", "O'Hare"),
        ("O’HARE'S", "en", "O’Hare's"),
        ("mario's pizza", "en", "Mario's Pizza"),
        ("McAllen iPhone store", "en", "McAllen iPhone Store"),
        ("5TH avenue", "en", "5th Avenue"),
        ("izmir", "en", "Izmir"),
        ("izmir IŞIK", "tr", "İzmir Işık"),
        ("DİYARBAKIR'DA", "az_Latn", "Diyarbakır'da"),
        ("ijmuiden", "nl_BE", "IJmuiden"),
        ("GIEßEN", "de", "Gießen"),
        ("e\u0301ve\u0302que", "fr", "E\u0301ve\u0302que"),
        ("ΒΟΛΟΣ", "el", "Βολος"),
    ],
)
def test_to_title_capitalizes_words(text, locale, expected):
    assert to_title(text, locale) == expected


def test_to_lower_and_to_upper_follow_turkish_rules():
    assert (to_lower("IŞIK İZMİR", "tr"), to_upper("ışık izmir", "tr")) == ("ışık izmir", "IŞIK İZMİR")
    assert (to_lower("IŞIK İZMİR", "en"), to_upper("izmir", "en")) == ("işik izmir", "IZMIR")
    assert to_lower(unicodedata.normalize("NFD", "İÎI"), "tr") == unicodedata.normalize("NFD", "iîı")


@pytest.mark.parametrize(
    "variants",
    [("izmir", "İzmir", "IZMIR", "I\u0307zmir"), ("ışık", "Işık"), ("Café", "CAFE\u0301"), ("straße", "STRASSE")],
)
def test_fold_text_equates_variants(variants):
    assert len({fold_text(variant) for variant in variants}) == 1


def test_fold_text_keeps_accents():
    assert not fold_text("café").startswith(fold_text("cafe"))


def test_fold_text_distributes_over_concatenation():
    generator = random.Random(0)
    clusters = [*"aIİıiß Σς한é", "e\u0301", "I\u0307", "\u1112\u1161\u11ab", "か\u3099"]
    for _ in range(500):
        parts = generator.choices(clusters, k=4)
        assert fold_text("".join(parts)) == "".join(map(fold_text, parts))
