"""The regular case affixes and stem changes of nouns, by language. The table is model-labelled.

Patterns match text as `fold_text` returns it, so the Turkish dotless i is `i`. An affix that often ends an
uninflected noun, and a stem change with many exceptions, are omitted: `init` learns those from the training pairs.
"""

from typing import NamedTuple


class AffixRule(NamedTuple):
    affixes: str  # separated by spaces
    context: str  # a pattern for the letters before a suffix and `replaced`, or after a prefix
    replaced: str = ""  # the letters before a suffix that the uninflected noun lacks
    ending: str = ""  # what that noun has instead


_OPEN_SYLLABLES = "".join(map(chr, range(0xAC00, 0xD7A4, 28)))  # Hangul syllables without a final consonant
_KOREAN = (
    AffixRule("에 에서 에게 에는 에도 에서는 에서도 에서의 에서부터 에게서 까지 까지의 부터 한테 처럼 보다", "."),
    AffixRule("를 는", f"[{_OPEN_SYLLABLES}]"),
    AffixRule("을 은 으로 으로는 이랑", f"[^{_OPEN_SYLLABLES}]"),
    # These also end many nouns of two syllables.
    AffixRule("의", "..(?<!회|강)"),
    AffixRule("가", f".[{_OPEN_SYLLABLES}]"),
    AffixRule("이", f".[^{_OPEN_SYLLABLES}](?<!고양|어린|원숭|호랑|걸|놀|잡|볶)"),
)

_TR_VOWEL, _TR_CONSONANT = "[aeioöuü]", "[^aeioöuü]"
_TR_POSSESSIVE = f"{_TR_VOWEL}[sğ][iuü]|l[ae]ri"
_TURKISH = (
    AffixRule("ni nu nü na ne nda nde ndan nden ndaki ndeki", _TR_POSSESSIVE),
    AffixRule("nin nun nün", f"..[ae]|{_TR_POSSESSIVE}"),
    AffixRule("yi yu yü yla yle", f"..{_TR_VOWEL}"),
    AffixRule("ya ye", "..[aeoöuü]"),  # many names end in -iya or -iye
    AffixRule("daki deki dan den", "..[^çfhkpsşt]"),
    AffixRule("taki teki tan ten", ".[çfhkpşt]"),
    AffixRule("da de", f"{_TR_VOWEL}.*{_TR_VOWEL}[^çfhkpsşt]?(?<!an)"),
    AffixRule("ta te", f"{_TR_VOWEL}.*{_TR_VOWEL}.?[çfhkpşt]"),
    AffixRule("i u ü a e in un ün", f"{_TR_VOWEL}{_TR_CONSONANT}+{_TR_VOWEL}(?<!da)", "ğ", "k"),
    AffixRule("i in", f"{_TR_VOWEL}{_TR_CONSONANT}+a", "b", "p"),
)

_HU_VOWEL = "[aáeéiíoóöőuúüű]"
_HU_CASES = "ban ben ba be ból ből ról ről tól től hoz hez höz nak nek nál nél ra re ért"
_HU_FINAL_E_ACUTE = "tévé|kávé|büfé|kanapé"
_HUNGARIAN = (
    # A final a or e is lengthened before a suffix, and no noun ends in a short o.
    AffixRule(_HU_CASES, "..[^aeoö](?<!kam(?=ra))"),
    AffixRule(f"{_HU_CASES} val ig", "...", "á", "a"),
    AffixRule(f"{_HU_CASES} vel ig", f"...(?!.(?<={_HU_FINAL_E_ACUTE}))", "é", "e"),
    AffixRule("t", "...(?<!szt|kab|bar)", "á", "a"),
    AffixRule("t", f"...(?!.(?<={_HU_FINAL_E_ACUTE}))", "é", "e"),
    AffixRule("t n val vel", f"..[óőúű]|{_HU_FINAL_E_ACUTE}"),
    AffixRule("t val vel", "...i"),
    AffixRule("t", f"{_HU_VOWEL}.*{_HU_VOWEL}(?:ny|ly|[lrjz])(?<!ber|ker)"),
    AffixRule("ot öt et", f"{_HU_VOWEL}.*{_HU_VOWEL}.?[cdfgkmpt](?<!szig)"),
    AffixRule("on en ön", f"{_HU_VOWEL}.*{_HU_VOWEL}.?[dgklmprstyz]"),
    AffixRule("t n ben ban re ra", "^[bcdfghjklmnpqrstvwxz]{2,3}"),  # an initialism
)

_FI_VOWEL = "[aeiouyäö]"
_FI_CASES = "ssa ssä sta stä lla llä lta ltä lle ksi"
_FI_TWO_SYLLABLES = f"{_FI_VOWEL}[^aeiouyäö]+{_FI_VOWEL}+"
_FINNISH = (
    AffixRule(_FI_CASES, f"..{_FI_VOWEL}"),
    AffixRule("n", f"..{_FI_VOWEL}(?<!ne|[tsk]i|sta|vase)"),  # nominatives end in -nen, -tin and -stan
    AffixRule("a ä", "..[^aeiouyäö][oöuy]"),
    AffixRule("seen", "aa|oo|uu"),
    # The illative repeats the final vowel.
    *(AffixRule("n", f"..{vowel}(?<!espo|porvo|vanta|[ns]ma)", vowel) for vowel in "aiouyäö"),
    AffixRule(f"{_FI_CASES} n seen", "..e", "e"),
    AffixRule(f"{_FI_CASES} n seen", "..k", "kee", "e"),
    AffixRule(f"{_FI_CASES} n seen", "..t", "tee", "e"),
    AffixRule(f"{_FI_CASES} n en", f"{_FI_TWO_SYLLABLES}|.[aeou]i", "se", "nen"),
    AffixRule(f"{_FI_CASES} n en", f"..{_FI_VOWEL}", "kse", "s"),
    AffixRule(f"{_FI_CASES} n en", f"{_FI_TWO_SYLLABLES}.?i", "me", "n"),
    AffixRule(f"{_FI_CASES} n en", "..t", "time", "in"),
    # Consonant gradation, where loanwords and names rarely have the same letters.
    AffixRule(f"{_FI_CASES} n", f"{_FI_TWO_SYLLABLES}k(?<!meksik)", "o", "ko"),
    AffixRule(f"{_FI_CASES} n", f"{_FI_TWO_SYLLABLES}k", "ö", "kö"),
    AffixRule(f"{_FI_CASES} n", ".mp", "u", "pu"),
    AffixRule(f"{_FI_CASES} n", "sin|pun", "gi", "ki"),
    AffixRule(f"{_FI_CASES} n", ".ker", "ra", "ta"),
)

SUFFIX_RULES = {"fi": _FINNISH, "hu": _HUNGARIAN, "ko": _KOREAN, "tr": _TURKISH}
PREFIX_RULES = {
    "ar": (AffixRule("ب و ف وب", "ال..."),),  # before the article, which a value may include
    "he": (AffixRule("ב ל ה וב ול וה מה שב", "..."),),
}
