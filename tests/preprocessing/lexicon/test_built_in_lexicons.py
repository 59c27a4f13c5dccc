import shutil
from collections import Counter

import pytest

from treewright.preprocessing.config import CorpusConfig, LanguageConfig, TextConfig
from treewright.preprocessing.corpora.built_in import CORPORA
from treewright.preprocessing.corpora.raw_questions import read_raw_pairs
from treewright.preprocessing.corpora.splits import read_split
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.lexicon.builder import build_lexicon
from treewright.preprocessing.lexicon.readings import RawTextReader
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.utils.storage import Location

QUESTIONS = {
    "geo": [
        ("Which states border Texas?", "which state border s0", ["texas:s"]),
        ("Which states border Mississippi?", "which state border s0", ["mississippi:s"]),
        ("How long is the Mississippi?", "how long is the r0", ["mississippi_river:r"]),
        ("How many people live in New York City?", "how mani peopl live in c0", ["new_york_ny:c"]),
        ("Where is Portland, Maine?", "where is c0", ["portland_me:c"]),
        ("Which states have cities named Salem?", "which state have citi n0", ["salem:n"]),
        ("What is the tallest mountain in the U.S.?", "what is the highest mountain in the co0", ["usa:co"]),
    ],
    "atis": [
        ("Flights from Boston to Denver", "flight from ci0 to ci1", ["boston:ci", "denver:ci"]),
        ("May I fly on May 23rd after 6:45 pm?", "may i fli on mn0 dn0 after ti0", ["may:mn", "23:dn", "1845:ti"]),
        ("Evening fares under $275", "even fare under do0", ["275:do"]),
        ("Where does Delta flight 4711 stop?", "where doe al0 flight fn0 stop", ["dl:al", "4711:fn"]),
    ],
    "jobs": [
        ("Are there C++ jobs in San Jose?", "are there languageid0 job in locid0", ["c++", "'san jose'"]),
        ("Which jobs pay $72,500?", "which job pay num_salary", ["72500"]),
        ("What jobs require 7 years of experience?", "what job requir year0 year of experi", ["7"]),
        ('What jobs use "Rust 2"?', "what job use languageid0", ["'Rust 2'"]),
    ],
}
ALLOWED = {
    "geo": ["geosents600-typed.ccg.dev", "geography-db.txt"],
    "atis": ["atis_train.tsv", "lexicon.txt"],
    "jobs": ["job_prolog_train.tsv", "jobqueries640_lexicon"],
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_lexicon_built_from_training_files_reads_raw_and_prepared_text(name, data_dir, tmp_path, monkeypatch):
    pairs = [(pair.text, pair.target) for pair in read_split(CorpusConfig(name=name), "train")]
    (tmp_path / name / "raw").mkdir(parents=True)
    for file in ALLOWED[name]:
        shutil.copy(data_dir / name / "raw" / file, tmp_path / name / "raw")
    monkeypatch.setenv("TREEWRIGHT_DATA", str(tmp_path))
    config, sentences = TextConfig(stem="english", built_in_lexicon=name), [text.split() for text, _ in pairs]
    words = [word for word, count in Counter(word for sentence in sentences for word in sentence).items() if count > 1]
    reader = RawTextReader(build_lexicon(config, pairs, sentences, words), config, words)

    for text, expected, values in QUESTIONS[name]:
        best = reader.read(tokenize_sentence(text, config))[0].sentence
        assert (" ".join(best.words), list(best.markers.values())) == (expected, values)
    readings_by_text = {text: reader.read(tokenize_sentence(text, config)) for text, _ in pairs}
    changed = [
        text
        for text, readings in readings_by_text.items()
        if readings and [" ".join(r.sentence.words) for r in readings] != [text]
    ]
    assert len(changed) == (name == "jobs")  # one prepared JOBS question has a numeric salary


@pytest.mark.parametrize(("name", "rows"), [("geo", 600), ("atis", 4473), ("jobs", 500)])
def test_read_raw_returns_prepared_notation(name, rows, data_dir):
    language = load_language(LanguageConfig(name="prolog" if name == "jobs" else "lambda"))
    pairs = list(read_raw_pairs(name, "train"))
    assert [language.write(language.read_checked(pair.target)) for pair in pairs] == [pair.target for pair in pairs]
    assert len(pairs) == rows
    assert not any(substring in pair.target for pair in pairs for substring in ("const (", " _", ":_"))
    for file, (_, checksum) in CORPORA[name].raw_sources.items():
        assert Location.from_uri(data_dir / name / file).sha256() == checksum


def test_read_raw_repairs_malformed_atis_test_forms(tmp_path, monkeypatch):
    (tmp_path / "atis/raw").mkdir(parents=True)
    (tmp_path / "atis/raw/atis_test.tsv").write_text(
        "a\t( _lambda $v1 e ( _exists $v0 ( _to $v0 $v1 st_paul:_ci ) )\nno form\n"
    )
    monkeypatch.setenv("TREEWRIGHT_DATA", str(tmp_path))
    pair, reject = read_raw_pairs("atis", "test")
    assert pair.target == "( lambda $0 e ( exists $1 ( to $1 $0 st_paul:ci ) ) )"
    assert (reject.row, reject.line) == (1, 2)
