# ruff: noqa: RUF001
import random
import re
import subprocess
import sys
import time
import unicodedata
from decimal import Decimal, localcontext

import pytest
from babel.numbers import format_decimal

from treewright.preprocessing.values.casing import to_upper
from treewright.preprocessing.values.numbers import find_numbers, format_number, get_number_symbols, parse_number

# Each match is marked as [text=value]. `?` is no value, `#` marks an ordinal and `%` a percentage.
ANNOTATED_SENTENCES = {
    "en": """
        [-18=-18] or [+4=4] or [−2.5=-2.5] or ([-3=-3]) or x=[-1=-1] or "[-7=-7]"
        set it to [minus 18=-18], [negative five=-5] or [minus two point five=-2.5]
        [5=5] minus [3=3], plus or minus [2=2]
        [-$5=-5] or $[-6=-6] or $[7.50=7.5]
        [5=5] degrees, not [6=-6] degrees below zero
        [3=3]-[5=5], [3=3] - [5=5], [2007=2007]-[08=8], covid-[19=19], [5=5%]%-[10=10%]%
        take [.5=0.5] mg or [-.25=-0.25] mg, wait...[5=5], no.[7=7]
        [1,500=1500] and [1,234,567.89=1234567.89] and [1,00,000=100000] and [1.234,56=1234.56]
        [16'400=16400], [2’750=2750], [1\xa0200=1200], [1\u202f200.5=1200.5], [10 000=10000], [1_000=1000]
        [2.5e-7=0.00000025] or [1E3=1000] or [1e999999=?]
        [50k=50000], [1.5k=1500], [2 million=2000000], [-1.5 billion=-1500000000], [5=5]m, [2700=2700]k
        $[5m=5000000] and [2 million 500 thousand=2500000] and [5 lakh=500000] and [5=5] k-pop songs
        [٤٢=42] and [４２=42] and [४२=42]
        [1/2=0.5], [½=0.5], [2 1/2=2.5], [2½=2.5], [2-1/2=2.5], [-3/4=-0.75], [1/3=0.3333333333333333]
        [20 and a half=20.5], [two and three quarters=2.75], [1 and 1/2=1.5], [two thirds=0.6666666666666666]
        the last [2 quarters=?], [3 quarters=0.75] of a cup
        [half=0.5] an hour, [a quarter=0.25] mile, [half a million=500000], [a million and a half=1500000]
        [two and a half thousand=2500], [half a dozen=6], [one fifth=0.2], a [third=3#] alarm
        [one point two five=1.25], [three point oh five=3.05], [point five=0.5], [one point five million=1500000]
        at this point [five=5] people made a [three=3] point shot
        [a hundred=100], [a dozen=12], [two dozen=24], [two hundred fifty=250], [one hundred and twenty=120]
        [twenty-five=25], [twentyfive=25], [fifteen hundred=1500], [two thousand, five hundred=2500]
        [nine hundred ninety nine thousand and one=999001]
        [one thousand=1000], [two thousand=2000]
        the [26th=26#], [twenty third=23#], [one hundred and first=101#], [twenty second=22#] and [hundredth=100#]
        the [first=1#] [two=2] songs, the [second=2#] [one=1]
        a [thirty=30] second timer, the [forty=40] second alarm, a [30=30] second break, [one=1] second
        [thirty second=?], [an hour and a half=?], [5 years and a half=?], a few hundred, [minus $5=-5]
        [4=4%]%, [7.5=7.5%] %, [ten=10%] percent, [5=5%] per cent
        [4=4]pm, [10=10]kg, [5=5]km, b52, v1.2.3, mp3, [5=5] o'clock, [five=5] o'clock
        [2,50=?] or [1 200=?] or [1.2.3=?] or [5:30=?] or [10/1/2022=?] or [2022-10-01=?] or [24/7=?] or [1,000,00=?]
        [192.168.100.200=?], [1h30=?], [10^3=?], [10²=?], [5'10=?]", [1,5 million=?]
        [two fifty=?], [nineteen eighty four=?], [seven oh five=?], [twenty 5=?], [one hundred two hundred=?]
        [1=1],[2=2],[3=3] or [3=3], [4=4] or [1.5=1.5],[2.5=2.5] or [5=5] [6=6]
        between [3=3] and [5=5], between [two=2] and [five=5], between [twenty=20] and [five=5]
        between [a hundred=100] and [two hundred=200], between [two hundred=200] and [five thousand=5000]
        between [3=?] and [5 million=5000000], or [3=?]-[5k=5000]
        [four=4] out of [6=6], [one=1] [30=30] minute timer, it is [5=5].
        someone often attends, hundreds of millions, a tent, oh and a point
        ﬁ ß İ 😀 [5=5]
    """,
    "de": """
        [20,5=20.5] oder [2.5=2.5] oder [1.500=1500] oder [1,500=1.5] oder [1,234.56=1234.56] oder [0.500=0.5]
        [fünf=5], [fuenf=5], [dreißig=30], [zweihundertdreiundvierzig=243], [hundertundeins=101], [2 Mio=2000000]
        [minus drei Komma fünf=-3.5], [zweieinhalb=2.5], [anderthalb=1.5], [eine halbe Million=500000]
        [einen=1] [fünf=5] Minuten Timer, [fünf und zwanzig=25], zwischen [drei=3] und [zwanzig=20], [zehn=10%] Prozent
        am [3.=3#] Mai, der [2.=2#] Titel, der [dritte=3#]. Stelle auf [3=3]. Danke
        [halb drei=?], Achtung, einstellen, Viertel, Klavier, [1.2.2022=?]
    """,
    "de_CH": "[16'400=16400], [2’750.50=2750.5], [20,5=20.5], [1,500=?]",
    "fr": """
        [1 200,5=1200.5] ou [1.500=?] ou [quatre-vingt-dix-sept=97] ou [vingt et un=21] ou [septante=70]
        le [1er=1#], le [2ème=2#], le [vingt et unième=21#], [deux virgule vingt-cinq=2.25], [deux et demi=2.5]
        [deux heures et demie=?]
        [dix=10%] pour cent, au moins [cinq=5], [moins cinq=-5], [50=50] cents, [deux cents=200], des millions
    """,
    "es": """
        [treinta y cinco=35], [veintidos=22], [ciento uno=101], [dos mil millones=2000000000], entre [dos=2] y [seis=6]
        el [décimo tercero=13#], [veinte=20] segundos, [mil y una=1001] noches
        el [1.º=1#], el [3er=3#], [cinco=5%] por ciento, al menos [tres=3], [un millón y medio=1500000]
    """,
    "uk": "[двадцять другий=22#]",
    "pt_BR": "[sete mil, cento e onze=7111]",
    "pt": "[cento e vinte e três=123], [dezasseis=16], [mil e quinhentos=1500], [dois=2] e [três=3], a [2ª=2#]",
    "it": "[centottanta=180], [duemilaventitré=2023], [dieci=10] cent, [venti=20%] per cento, il [terzo=3#]",
    "nl": "[tweeëntwintig=22], de [3e=3#], [tweeënhalf=2.5], [5=5] min [30=30], [twee honderd=200]",
    "ru": "[двадцать одну=21] минуту, [две целых пять сотых=2.05], [5 тыс=5000], [3-й=3#], [полтора=1.5]",
    "tr": "[yirmi beş=25], [yirmi beş=25]e, [altı=6], yüzde [elli=50%], %[20=20%], [iki buçuk=2.5], birlikte",
    "ar": "[خمسة وعشرين=25] دقيقة، [٣٫٥=3.5]، [١٬٥٠٠=1500]",
    "hi": "[दो लाख पचास हज़ार=250000] रुपये, [पांच=5], [साढ़े तीन=3.5]",
    "ko": "[이십오=25]분, [십오=15]일, [다섯=5] 개, [3만 5천=35000]원, [5=5]일, 오이, 사람, [세 번째=3#]",
    "zh": """
        设置[四十五=45]分钟，等[33=33]分钟，[3万=30000]，[3万5000=35000]，[一百零五=105]，[两百五=250]，[三万五=35000]
        [第三=3#]首，[第3=3#]首，[三点五=3.5]度，调到[-5=-5]度，[零下五=-5]度，[3=3]度-[5=5]度，百分之[五十=50%]
        [三点十五=?]分，[三点半=?]，[七=7]点，[三四=?]个，[二〇二四=2024]年，[两个半=2.5]小时，[四分之三=0.75]
    """,
    "ja": "[百五=105]円、[二万千=21000]、[３万５千=35000]、[三番目=3#]、[マイナス五=-5]度、[三時間半=?]、千葉",
}
MARKER = re.compile(r"\[([^=\]]+)=[^\]]+\]")
CASES = [(locale, line.strip()) for locale, lines in ANNOTATED_SENTENCES.items() for line in lines.strip().split("\n")]


def format_match(match):
    value = "?" if match.value is None else format_number(match.value) + "#" * match.is_ordinal
    return value + "%" * match.is_percent


def annotate_text(text, locale):
    for match in reversed(find_numbers(text, locale)):
        text = f"{text[: match.start]}[{text[match.start : match.end]}={format_match(match)}]{text[match.end :]}"
    return text


@pytest.mark.parametrize(("locale", "expected"), CASES)
def test_find_numbers_returns_ranges_and_values(locale, expected):
    assert annotate_text(MARKER.sub(r"\1", expected), locale) == expected


@pytest.mark.parametrize(("locale", "annotated"), CASES)
def test_find_numbers_ignores_case_spacing_and_normal_form(locale, annotated):
    text = MARKER.sub(r"\1", annotated)
    expected = [format_match(match) for match in find_numbers(text, locale)]
    for variant in (to_upper(text, locale), text.replace(" ", "   "), unicodedata.normalize("NFD", text), text + "."):
        assert [format_match(match) for match in find_numbers(variant, locale)] == expected, variant


def test_find_numbers_returns_offsets_into_decomposed_text():
    text = unicodedata.normalize("NFD", "für fünf Äpfel")
    (match,) = find_numbers(text, "de")
    assert text[match.start : match.end] == unicodedata.normalize("NFD", "fünf")


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        *[(word, "en", True) for word in ("one", "second", "half")],
        *[(word, "en", False) for word in ("1", "2nd", "two", "one hundred", "twenty one")],
        ("une", "fr", True),
        ("ein", "de", True),
        ("一", "zh", True),
        ("十一", "zh", False),
    ],
)
def test_find_numbers_marks_common_words(text, locale, expected):
    assert [match.is_common_word for match in find_numbers(text, locale)] == [expected]


@pytest.mark.parametrize("locale", ANNOTATED_SENTENCES)
def test_find_numbers_returns_ordered_ranges_for_random_text(locale):
    generator = random.Random(0)
    text = MARKER.sub(r" \1 ", ANNOTATED_SENTENCES[locale])
    fragments = [*text.split(), *text, *"0123456789.,-/:e'%$½", "1,5", "1e308"]
    for _ in range(1000):
        sample = "".join(generator.choice(fragments) + generator.choice(["", " ", " "]) for _ in range(6))
        previous_end = 0
        for match in find_numbers(sample, locale):
            assert previous_end <= match.start < match.end <= len(sample), sample
            assert match.value is None or match.value.is_finite(), sample
            previous_end = match.end


@pytest.mark.parametrize(
    ("unit", "locale"),
    [(unit, "en") for unit in ("1", "1,", "1-", "1 ", "111 ", "1a", " ", "one ", "point one ", "million ", "a ")]
    + [("ein", "de"), ("hundert", "de"), ("一", "zh"), ("万", "zh")],
)
def test_find_numbers_takes_linear_time(unit, locale):
    def measure_seconds(count):
        start = time.process_time()
        find_numbers(f"1{unit * count}.5x", locale)
        return time.process_time() - start

    measure_seconds(1)
    assert measure_seconds(16_000) < 24 * measure_seconds(2_000) + 0.05


def test_find_numbers_imports_no_library_for_english():
    script = (
        "import sys; from treewright.preprocessing.values import locales, numbers;"
        "numbers.find_numbers('twenty 5', locales.validate_locale('en'));"
        "print([name for name in ('babel', 'unicode_rbnf', 'py3langid') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.parametrize("locale", ["en", "en_IN", "en_ZA", "de", "de_AT", "de_CH", "fr", "fr_CH", "es_MX", "pt_PT"])
def test_parse_number_reads_babel_output(locale):
    generator = random.Random(0)
    for _ in range(200):
        value = Decimal(generator.randint(-(10**9), 10**9) // 10 ** generator.randint(0, 8)).scaleb(
            -generator.randint(0, 3)
        )
        assert parse_number(format_decimal(value, locale=locale), locale) == value


@pytest.mark.parametrize("text", ["", "five apples", "4%", "$5", "1 2", "2,50", "9" * 65])
def test_parse_number_rejects_other_text(text):
    assert parse_number(text, "en") is None


def test_parse_number_is_exact_in_any_decimal_context():
    with localcontext(prec=3):
        assert parse_number(f" -{'1234567890' * 4} ", "en") == Decimal("-" + "1234567890" * 4)


def test_get_number_symbols_follows_locale():
    assert [get_number_symbols(locale) for locale in ("en", "de", "es_MX")] == [(".", ","), (",", "."), (".", ",")]


@pytest.mark.parametrize(
    ("value", "expected"),
    [("1.5E+3", "1500"), ("2.50", "2.5"), ("-18.0", "-18"), ("1e-9", "0.000000001"), ("-0.0", "0")],
)
def test_format_number_returns_plain_digits(value, expected):
    assert format_number(Decimal(value)) == expected
