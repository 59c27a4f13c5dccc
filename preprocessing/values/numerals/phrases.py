# ruff: noqa: RUF001
"""Number words that CLDR's spell-out rules lack. English is complete here, so that it loads no library."""

from collections.abc import Iterator
from decimal import Decimal

from treewright.preprocessing.values.numerals.terms import LETTER, TermKind, WordSense

# The languages whose CLDR spellings the grammar reads without a wrong value.
_CLDR_LANGUAGES = (
    "af am ar az be bg bs ca cs cy da de el eo es et fa fi fo fr he hi hr hu hy id is it ja kk ko ky lb lt lv mk ms "
    "nb ne nl nn no pl pt ru sk sq sr sv ta tr uk vi yue zh"
)
CLDR_LANGUAGES = frozenset(_CLDR_LANGUAGES.split())

_ENGLISH_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_ENGLISH_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ENGLISH_IRREGULAR_ORDINALS = {
    "one": "first",
    "two": "second",
    "three": "third",
    "five": "fifth",
    "eight": "eighth",
    "nine": "ninth",
    "twelve": "twelfth",
}
_ENGLISH_SCALES = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}

_CHINESE = {
    "atom": "〇=0, 两=2, 兩=2, 廿=20, 卅=30",
    "scale": "十=10",
    "multiplier": "万=1e4, 萬=1e4, 亿=1e8, 億=1e8",
    "fraction": "半=0.5",
    "half_suffix": "个半, 個半",
    "unit_and_half": "分半, 小时半, 小時半, 天半, 年半, 度半",
    "minus": "零下",
    "percent_prefix": "百分之",
    "ordinal_prefix": "第",
    "reciprocal": "分之",
    "ignored": "唯一, 统一, 統一, 百叶, 零食, 零钱",
}
_NORWEGIAN = {"atom": "en=1, syv=7, tyve=20, tredve=30"}
# By language and `TermKind` name or "ordinal": comma-separated phrases, each with `=value` if its kind has one.
_PHRASES = {
    "en": {
        "atom": "fourty=40, ninty=90, nought=0",
        "scale": "dozen=12",
        "multiplier": "k=1e3, lakhs=1e5, mn=1e6, mln=1e6, millions=1e6, crores=1e7, bn=1e9, billions=1e9",
        "denominator": "quarter=4, quarters=4, halves=2, hundredths=100, thousandths=1000",
        "fraction": "half=0.5",
        "half_suffix": "and a half, and half",
        "article": "a, an",
        "zero_letter": "oh, o",
        "connector": "and",
        "point": "point, dot",
        "minus": "minus, negative",
        "below_zero": "below zero, degrees below zero",
        "percent": "percent, per cent, pct",
        "ignored": "plus or minus, k pop, o'clock, o clock",
    },
    "fr": {
        "atom": "quatre-vingt=80",
        "ordinal": "unième=1, second=2, seconde=2",
        "multiplier": "douzaine=12, douzaines=12",
        "denominator": "tiers=3, quart=4, quarts=4",
        "fraction": "demi=0.5, demie=0.5",
        "half_suffix": "et demi, et demie",
        "connector": "et",
        "percent": "pour cent, pourcent, pourcents",
        "ignored": "au moins, du moins, plus ou moins, heure moins, heures moins, midi moins, minuit moins",
    },
    "es": {
        "multiplier": "docena=12, docenas=12",
        "denominator": "tercio=3, tercios=3",
        "fraction": "medio=0.5, media=0.5",
        "half_suffix": "y medio, y media",
        "connector": "y",
        "point": "punto, coma",
        "below_zero": "bajo cero, grados bajo cero",
        "percent": "por ciento, porciento, por cien",
        "ignored": "al menos, lo menos, más o menos",
    },
    "pt": {
        "atom": "quatorze=14",
        "multiplier": "dúzia=12, dúzias=12",
        "denominator": "terço=3, terços=3",
        "fraction": "meio=0.5, meia=0.5",
        "half_suffix": "e meio, e meia",
        "connector": "e",
        "point": "ponto",
        "below_zero": "abaixo de zero, graus abaixo de zero, graus negativos",
        "percent": "por cento, porcento",
        "ignored": "pelo menos, ao menos, mais ou menos",
    },
    "it": {
        "multiplier": "dozzina=12, dozzine=12, mln=1e6, mld=1e9",
        "denominator": "terzi=3, quarti=4",
        "fraction": "mezzo=0.5, mezza=0.5, mezz=0.5",
        "half_suffix": "e mezzo, e mezza",
        "connector": "e",
        "below_zero": "sotto zero, gradi sotto zero",
        "percent": "per cento, percento",
        "ignored": "più o meno",
    },
    "de": {
        "atom": "zwo=2",
        "scale": "dutzend=12",
        "multiplier": "tsd=1e3, mio=1e6, mrd=1e9",
        "denominator": "drittel=3, viertel=4, fünftel=5, achtel=8, zehntel=10",
        "fraction": "halb=0.5, halbe=0.5, halben=0.5, halbes=0.5, halber=0.5, anderthalb=1.5, dreiviertel=0.75",
        "half_suffix": "einhalb, undeinhalb, und einhalb",
        "connector": "und",
        "below_zero": "unter null, grad unter null",
        "percent": "prozent",
    },
    "nl": {
        "atom": "één=1",
        "multiplier": "dozijn=12, mln=1e6, mld=1e9",
        "fraction": "half=0.5, halve=0.5, anderhalf=1.5, anderhalve=1.5",
        "half_suffix": "en een half, en een halve, eneenhalf, ëneenhalf, enhalf, ënhalf",
        "connector": "en",
        "below_zero": "onder nul, graden onder nul",
        "percent": "procent",
    },
    "ru": {
        "multiplier": "тыс=1e3, млн=1e6, млрд=1e9",
        "denominator": "трети=3, четверти=4, десятых=10, сотых=100, тысячных=1000",
        "fraction": "полтора=1.5, полторы=1.5",
        "half_suffix": "с половиной",
        "point": "целых, целая, запятая, точка",
        "percent": "процент, процента, процентов",
    },
    "pl": {
        "multiplier": "tys=1e3, mln=1e6, mld=1e9",
        "fraction": "pół=0.5, półtora=1.5, półtorej=1.5",
        "half_suffix": "i pół",
        "percent": "procent",
    },
    "cs": {"scale": "milion=1e6", "multiplier": "miliony=1e6, milionů=1e6", "point": "celá, celé, celých"},
    "uk": {
        "ordinal": ", ".join(
            f"{stem}{ending}={value}"
            for value, stem in enumerate(
                ("перш", "друг", "трет", "четверт", "п'ят", "шост", "сьом", "восьм", "дев'ят"), 1
            )
            for ending in (("ій", "я", "є", "ього") if value == 3 else ("ий", "а", "е", "ого"))
        )
    },
    "hu": {"denominator": "tized=10, század=100, ezred=1000"},
    "he": {"atom": "שנים עשר=12"},
    "da": {"atom": "treds=60"},
    "fa": {"half_suffix": "و نیم"},
    "no": _NORWEGIAN,
    "nb": _NORWEGIAN,
    "sv": {"atom": "förtio=40", "half_suffix": "och en halv, och ett halvt", "percent": "procent"},
    "tr": {"fraction": "yarım=0.5", "half_suffix": "buçuk", "point": "nokta", "percent_prefix": "yüzde"},
    "ar": {
        "atom": "أحد عشر=11, اثني عشر=12, مليونان=2e6, اثنين=2, اثنتين=2, مئتان=200, مئتين=200, "
        "مائتين=200, ألفان=2000, "
        "عشرين=20, ثلاثين=30, أربعين=40, خمسين=50, ستين=60, سبعين=70, ثمانين=80, تسعين=90, "
        "ثلاث=3, أربع=4, خمس=5, ست=6, سبع=7, ثماني=8, ثمان=8, تسع=9, عشر=10",
        "scale": "مئة=100",
        "multiplier": "ألفا=1e3, مليونا=1e6, ملايين=1e6",
        "half_suffix": "ونصف",
        "connector": "و",
        "point": "فاصلة",
        "minus": "سالب",
        "percent": "بالمئة, بالمائة, في المئة, في المائة",
    },
    "hi": {
        "atom": "पांच=5",
        "scale": "हजार=1e3",
        "fraction": "आधा=0.5, डेढ़=1.5, ढाई=2.5",
        "offset": "साढ़े=0.5, साढे=0.5, सवा=0.25, पौने=-0.25",
        "percent": "प्रतिशत",
    },
    "ko": {
        "multiplier": "억=1e8, 조=1e12",
        "unit_and_half": "시 반, 시반, 시간 반, 시간반, 분 반, 분반",
        "minus": "영하",
        "ordinal_suffix": "번째",
        "percent": "퍼센트, 프로",
        "reciprocal": "분의",
    },
    "ja": {
        "atom": "零=0",
        "scale": "十=10",
        "multiplier": "万=1e4, 億=1e8, 兆=1e12",
        "point": "点",
        "unit_and_half": "時半, 時間半, 分半, 年半",
        "minus": "氷点下, 零下",
        "percent": "パーセント",
        "ordinal_prefix": "第",
        "ordinal_suffix": "番目, つ目",
        "reciprocal": "分の",
        "ignored": "一緒, 一時停止, 唯一, 千葉, 九州, 六本木",
    },
    "zh": _CHINESE,
    "yue": _CHINESE,
}

# Homographs, besides the words for 1, 2nd and a half. In a language not listed, every short word counts as one.
COMMON_WORDS = {
    "en": "",
    "fr": "neuf cent",
    "es": "cuarto cuarta quinta once",
    "pt": "quarto quarta quinta sexta nono",
    "it": "sei venti quarto nono",
    "de": "acht achte achten elf sieben",
    "nl": "acht elf vier",
    "tr": "on yüz bin alti yedi kirk elli",
    "zh": "十 百 千 零 两 兩",
    "yue": "十 百 千 零 兩",
    "ja": "十 百 千",
}

# What may follow a number word within the same word: Korean counters and particles, Turkish case endings.
ATTACHED_SUFFIXES = {
    "ko": "분|초|시|개|도|원|명|번|살|년|월|일|층|장|권|잔|마리|달러|퍼센트|프로|점|미터|킬로|으?로|까지|부터",
    "tr": f"(?:y?[aeiuü]|[dt][ae]n?)(?!{LETTER})",
}


def _to_english_ordinal(word: str) -> str:
    return _ENGLISH_IRREGULAR_ORDINALS.get(word) or (word[:-1] + "ieth" if word.endswith("y") else word + "th")


def _list_english_words() -> Iterator[tuple[str, WordSense]]:
    units, tens = _ENGLISH_UNITS.split(), _ENGLISH_TENS.split()
    for number in range(100):
        words = (
            [units[number]] if number < 20 else [tens[number // 10 - 2], units[number % 10]][: 1 + bool(number % 10)]
        )
        ordinal = " ".join([*words[:-1], _to_english_ordinal(words[-1])])
        yield " ".join(words), WordSense(TermKind.ATOM, Decimal(number))
        yield ordinal, WordSense(TermKind.ATOM, Decimal(number), True)
        if 2 < number <= 20:
            yield ordinal + "s", WordSense(TermKind.DENOMINATOR, Decimal(number))
    for word, exponent in _ENGLISH_SCALES.items():
        yield word, WordSense(TermKind.SCALE, Decimal(10**exponent))
        yield word + "th", WordSense(TermKind.SCALE, Decimal(10**exponent), True)
        for vague_count in ("few", "several", "many", "couple", "couple of"):
            yield f"{vague_count} {word}", WordSense(TermKind.IGNORED)


def list_phrases(language: str) -> Iterator[tuple[str, WordSense]]:
    """Iterate over the phrases of `language` that do not come from CLDR."""
    if language == "en":
        yield from _list_english_words()
    for kind_name, entries in _PHRASES.get(language, {}).items():
        for entry in entries.split(", "):
            phrase, _, value = entry.partition("=")
            is_ordinal = kind_name == "ordinal"
            kind = TermKind.ATOM if is_ordinal else TermKind[kind_name.upper()]
            yield phrase, WordSense(kind, Decimal(f"{Decimal(value or 0):f}"), is_ordinal)
