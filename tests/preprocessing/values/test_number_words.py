import random

import pytest
from unicode_rbnf import FormatPurpose, RbnfEngine

from treewright.preprocessing.values.numbers import find_numbers, parse_number
from treewright.preprocessing.values.numerals.phrases import CLDR_LANGUAGES


@pytest.mark.parametrize("language", ["en", *sorted(CLDR_LANGUAGES)])
def test_parse_number_reads_cldr_cardinals(language):
    engine = RbnfEngine.for_language("no" if language == "nb" else language)
    generator = random.Random(0)
    for _ in range(60):
        number = generator.randrange(10 ** generator.randint(1, 6)) * 10 ** generator.randint(0, 3)
        text = engine.format_number(number).text
        assert parse_number(text, language) == number, text


@pytest.mark.parametrize("language", ["en", "fr", "es", "pt", "de", "nl", "it", "zh", "ja", "ru", "tr", "sv"])
def test_find_numbers_reads_cldr_ordinals(language):
    engine = RbnfEngine.for_language(language)
    for number in [*range(1, 32), 99, 100, 101, 123, 250, 1000]:
        text = engine.format_number(number, FormatPurpose.ORDINAL).text
        assert [(match.value, match.is_ordinal) for match in find_numbers(text, language)] == [(number, True)], text
