import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treewright.preprocessing.config import ExampleConfig, TextConfig
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.lexicon.entries import Entry, read_entries
from treewright.preprocessing.lexicon.mentions import PhraseMatcher
from treewright.preprocessing.readers.file_formats import FileError
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.tokenization import tokenize_sentence

ENTRIES = [Entry("New York", "new_york:c", "city"), Entry("Boeing 747", "747", "plane"), Entry("NA", "007", "code")]


def find_values(text, *entries, split="spaces"):
    phrases = PhraseMatcher([Entry(phrase, value, "x") for phrase, value in entries])
    return [mention.value for mention in phrases.find(tokenize_sentence(text, TextConfig(split=split)))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "phrase,value,type\nNew York,new_york:c,city\nBoeing 747,747,plane\nNA,007,code\n"),
        ("a.tsv", "New York\tnew_york:c\tcity\nBoeing 747\t747\tplane\n\nNA\t007\tcode"),
        (
            "a.csv",
            (
                "\ufeffOur names;;;\r\nType;Note;Value;Phrase\r\nCity;big;new_york:c;New York \r\n"
                "plane;;747;Boeing 747\r\ncode;;007;NA\r\ncode;twice;007;NA\r\n"
            ),
        ),
        ("a.json", json.dumps([dict(zip(("Phrase", "value", "type"), entry, strict=False)) for entry in ENTRIES])),
    ],
)
def test_read_entries_is_independent_of_file_format(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_entries(str(tmp_path / name)) == ENTRIES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("phrase,value,type\n", "is empty"),
        ("phrase,value,type\nOslo,,city\n", r"csv:2: an entry needs"),
        ("name,value,type\nOslo,oslo,city\n", r"csv:1: this looks like a header"),
        ("Oslo,oslo,city\nParis, Texas,paris_tx,city\nLima,lima,city\n", r"csv:2: the row has 4 cells"),
        ("{date},1,day\n", r"csv:1: .*\{number\}"),
        ("{number} euros,{time},price\n", r"csv:1: the value uses \{time\}"),
    ],
)
def test_read_entries_reports_line_of_invalid_entry(tmp_path, content, message):
    (tmp_path / "names.csv").write_text(content)
    with pytest.raises(FileError, match=message):
        read_entries(str(tmp_path / "names.csv"))


@pytest.mark.parametrize("split", ["spaces", "words", "code"])
@pytest.mark.parametrize(
    ("text", "phrase", "found"),
    [
        ("To ST LOUIS?", "St. Louis", True),
        ("Boston\u2019s airport", "boston", True),
        ("jobs in (C++).", "c++", True),
        ("jobs in C++", "c", False),
        ("I'd go", "d", False),
        ("Newark", "new", False),
        ("to Montre\u0301al", "Montréal", True),
    ],
)
def test_phrases_match_whole_words_in_any_case(text, phrase, found, split):
    assert find_values(text, (phrase, "v"), split=split) == ["v"] * found


def test_phrases_match_in_unsegmented_script():
    assert find_values("我要去北京吧", ("北京", "PEK"), split="words") == ["PEK"]


@pytest.mark.parametrize(
    ("phrase", "value", "text", "expected"),
    [
        ("{number}", "{number}", "pay 1,200.50 or 50k, not b52 or -3", ["1200.50", "50000", "-3"]),
        ("{number}", "{number}", "Two hundred and five thousand, or twenty-one", ["205000", "21"]),
        ("{number}", "{number}", "someone at 10:30 in room 007", ["007"]),
        ("${number}", "{number}:do", "under $300.", ["300:do"]),
        ("{ordinal}", "{ordinal}", "the 3rd, twelfth, twentieth or twenty first", ["3", "12", "20", "21"]),
        ("{time}", "{time}", "5:30 p.m., 12am, noon, 1845 or 0600", ["17:30", "00:00", "12:00", "18:45", "06:00"]),
        ("{time}", "{hhmm}", "at five o'clock", ["1700", "500"]),
        ("{time}", "{hhmm}", "by 8 Monday evening", ["2000"]),
        ("{time}", "{hhmm}", "at 9\u00a0pm", ["2100"]),
        ("{time}", "{hhmm}", "at 25:99", []),
        ("{quoted}", "'{quoted}'", """it's called "Bob's" or \u201ca b\u201d""", [r"'Bob\'s'", "'a b'"]),
    ],
)
def test_phrase_templates_extract_numbers_times_and_quoted_text(phrase, value, text, expected):
    assert find_values(text, (phrase, value)) == expected


@pytest.mark.parametrize(
    ("locale", "phrase", "text", "expected"),
    [
        ("en", "{number} dollars", "pay 1,500.50 dollars or 007 dollars", ["1500.50", "007"]),
        ("en", "{number} dollars", "pay two and a half thousand dollars", ["2500"]),
        ("en", "{number} dollars", "pay two fifty dollars or 2,50 dollars", []),
        ("de", "{number} Euro", "zahle 1.500 Euro , 19,50 Euro oder fünfzig Euro", ["1500", "19.50", "50"]),
        ("fr", "ÉTAGE {number}", "étage vingt et un", ["21"]),
    ],
)
def test_phrases_read_numbers_by_locale(locale, phrase, text, expected):
    mentions = PhraseMatcher([Entry(phrase, "{number}", "x")], locale).find(tokenize_sentence(text, TextConfig()))
    assert [mention.value for mention in mentions] == expected


def test_alignment_replaces_only_mentions_used_by_program(tmp_path):
    (file := tmp_path / "names.csv").write_text(
        "york,york:c,city\nnew york,new_york:c,city\nnew york,new_york:s,state\nmay,may:m,month\n"
        "{number} euros,{number}:eu,price\nfly,fly,verb\n"
    )
    config = ExampleConfig(language={"name": "lambda"}, text={"lexicon": str(file)})
    pair = Pair("May I fly York to New York, for 90 euros, from York", "(fly_to york:c new_york:c 90:eu)")
    split = build_split([pair], config)
    (sentence,) = split.sentences()
    assert " ".join(sentence.words) == "May I fly city0 to city1 for price0 from city0"
    assert sentence.markers == {"city0": "york:c", "city1": "new_york:c", "price0": "90:eu"}
    steps = [step["value"] for step in split.table["asdl"][0].as_py()]
    assert steps[:8] == ["Apply", "fly_to", "Entity", "city0", "Entity", "city1", "Entity", "price0"]


def test_alignment_skips_value_that_is_constructor(tmp_path):
    (file := tmp_path / "names.csv").write_text("how many,count,operator\n")
    config = ExampleConfig(language={"name": "lambda"}, text={"lexicon": str(file)})
    (sentence,) = build_split([Pair("how many towns", "(count $0 (town $0))")], config).sentences()
    assert sentence.words == ("how", "many", "towns")


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from([*"\"'.,:-$ \n5\u0663\u017f`", "new", " york", "12", "pm", "k", "one", "a.b"]), min_size=1
    ),
    st.sampled_from(["spaces", "words", "code"]),
)
def test_placeholders_preserve_span_order_for_any_text(parts, split):
    text = f"x {''.join(parts)}"
    entries = [Entry("new york", "v", "c")] + [Entry(f"{{{x}}}", f"{{{x}}}", x) for x in ("number", "time", "quoted")]
    phrases, sentence = PhraseMatcher(entries), tokenize_sentence(text, TextConfig(split=split))
    mentions = phrases.align(sentence, " ".join(mention.value for mention in phrases.find(sentence)))
    marked = phrases.mark(sentence, mentions)
    assert len(marked.words) == len(marked.spans) == len(sentence.words) - sum(m.stop - m.first - 1 for m in mentions)
    assert set(marked.markers) <= set(marked.words)
    assert [start for start, _ in marked.spans] == sorted(start for start, _ in marked.spans) or split == "code"
