# ruff: noqa: RUF001
"""Values inside words whose affixes the training pairs lack. The word forms are model-labelled."""

import json
import random
import unicodedata

import pytest

from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.notations.spans.matcher import CopyOptions, SpanMatcher
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.values.tokenizer import tokenize

FORMS = {
    "ko": "침실의:침실 침실을:침실 표시등이:표시등 기온은:기온 차고를:차고 서울에서부터:서울 부산으로:부산",
    "tr": "lambasını:lambası perdeyi:perde odasındaki:odası mutfağı:mutfak dolabı:dolap salonda:salon mutfakta:mutfak",
    "hu": "konyhában:konyha pincébe:pince szelepet:szelep Szolnokon:Szolnok ajtón:ajtó tévét:tévé lámpát:lámpa "
    "termosztátot:termosztát függönyt:függöny TVn:TV KONYHÁBAN:KONYHA",
    "fi": "eteisen:eteinen eteiseen:eteinen ullakon:ullakko olohuoneessa:olohuone parvekkeella:parveke saunaan:sauna "
    "kerroksessa:kerros tuulettimen:tuuletin valaisimen:valaisin Helsingissä:Helsinki Espoon:Espoo lampun:lamppu "
    "auton:auto Mikan:Mika Meksikon:Meksiko",
    "he": "לסלון:סלון מהמטבח:מטבח",
    "ar": "بالمطبخ:المطبخ",
}
UNINFLECTED = {
    "ko": "고양이 하와이 오슬로 제주도 마을 회의",
    "tr": "perde oda lambası Türkiye Hollanda Tekirdağ",
    "hu": "szoba kamra kamera termosztát Budapest István hőmérséklet",
    "fi": "eteinen tuuletin valaisin Pakistan Italia",
    "he": "מטבח",
    "ar": "بيروت",
}


def make_config(locale):
    return TextConfig(split="words", locale=locale, suffixes=("xx",))


def call(room):
    return json.dumps({"name": "run", "arguments": {"room": room}}, ensure_ascii=False)


@pytest.mark.parametrize("normal_form", ["NFC", "NFD"])
@pytest.mark.parametrize("locale", FORMS)
def test_span_matcher_restores_stem_of_regular_form(locale, normal_form):
    for form, stem in (entry.split(":") for entry in FORMS[locale].split()):
        matcher = SpanMatcher(
            tokenize_sentence(unicodedata.normalize(normal_form, form), make_config(locale)), CopyOptions()
        )
        assert len(matcher.sentence.words) == 2, form
        assert [unicodedata.normalize("NFC", matcher.get_text(span)) for span in matcher.find(stem)] == [stem]


@pytest.mark.parametrize("locale", UNINFLECTED)
def test_tokenize_keeps_uninflected_noun_whole(locale):
    assert [word for word, _, _ in tokenize(UNINFLECTED[locale], make_config(locale))] == UNINFLECTED[locale].split()


def test_tokenize_applies_no_rule_unless_an_affix_is_listed():
    assert list(tokenize("konyhában", TextConfig(split="words", locale="hu"))) == [("konyhában", 0, 9)]


@pytest.mark.parametrize("locale", FORMS)
def test_tokenize_partitions_any_word(locale):
    generator, letters = random.Random(0), [letter for letter in FORMS[locale] + "İßẞ" if letter.isalpha()]
    endings = [entry.split(":")[0][-4:] for entry in FORMS[locale].split()]
    for _ in range(300):
        word = "".join(generator.choices(letters, k=generator.randint(1, 6))) + generator.choice(endings)
        parts = [word[start:end] for _, start, end in tokenize(word, make_config(locale))]
        assert all(parts)
        assert "".join(parts) == word


def test_init_enables_regular_affixes_after_one_example(init_project):
    forms = {"keittiö": "keittiössä", "sauna": "sauna", "autotalli": "autotalli"}
    project = init_project([(f"kytke kaikki valot päälle {form}", call(room)) for room, form in forms.items()])
    assert project.config.text.suffixes == ("ssä",)
    for room, form in {"eteinen": "eteisessä", "ullakko": "ullakolla", "olohuone": "olohuoneessa"}.items():
        assert project.decode_oracle(f"kytke kaikki valot päälle {form}", call(room)) == call(room)
