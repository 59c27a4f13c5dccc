import time
from dataclasses import replace
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest

from treewright.preprocessing.config import CorpusConfig, ExampleConfig
from treewright.preprocessing.corpora.splits import add_bundled_parses, find_files, read_split
from treewright.preprocessing.example_builder import RowBuilder, SentenceReader, build_split
from treewright.preprocessing.holdout import Holdout
from treewright.preprocessing.sentences import Pair, Table
from treewright.preprocessing.shards import open_split
from treewright.utils import timeout

DEMO = CorpusConfig(name="demo")
LAMBDA = ExampleConfig(language={"name": "lambda"})


def test_row_sentence_matches_inference_sentence():
    config = add_bundled_parses(DEMO, ExampleConfig(language={"name": "lambda"}, graph={"kind": "both"}))
    pairs = list(read_split(DEMO, "dev"))
    split = build_split(pairs, config)
    assert split.sentences() == SentenceReader(config).read([pair.text for pair in pairs])
    assert split.syntax is None


def test_row_preserves_table_and_placeholders():
    table = Table("t", ("first name", "age"), ("text", "real"), (("Zoë", 3), (None, 2.5)))
    config = ExampleConfig(language={"name": "python"}, text={"split": "code"})
    pair = Pair("print 'a b'", "print('a b')", table=table)
    (sentence,) = build_split([pair], config).sentences()
    assert sentence == SentenceReader(config).read([pair.text], [table])[0]
    assert (sentence.table, sentence.markers) == (table, {"str_0": "a b"})


def test_row_conversion_isolates_invalid_record():
    good = Pair("a", "( f x )")
    bad = [Pair("", "x"), Pair("a", "( f"), Pair("a " * 10**6, "x"), Pair("a", "( f " * 10**6), Pair("\ud800", "x")]
    split = build_split([good, *bad, good], LAMBDA)
    assert split.table["row"].to_pylist() == [0, 6]
    assert [reject.row for reject in split.rejects] == [1, 2, 3, 4, 5]


def test_row_conversion_isolates_lone_surrogate_in_literal():
    split = build_split([Pair("a", r"x = '\ud800'"), Pair("a", "x")], ExampleConfig(language={"name": "python"}))
    assert split.table["row"].to_pylist()[-1] == 1
    assert split.table.num_rows + len(split.rejects) == 2


def test_row_conversion_rejects_record_on_timeout(monkeypatch):
    converter = RowBuilder(LAMBDA, record_seconds=0.3)
    read = converter.language.read

    def stall(text):
        while text == "stall":
            pass
        return read(text)

    monkeypatch.setattr(converter.language, "read", stall)
    rows = converter.make([Pair("a", "stall"), Pair("b", "x")])
    assert rows.table["text"].to_pylist() == ["b"]
    assert "0.3 seconds" in rows.rejects[0].reason


def test_record_timeout_spans_all_stages(monkeypatch):
    converter, now, busy_wait_deadline = RowBuilder(LAMBDA, record_seconds=0.3), [0.0], time.monotonic() + 5
    monkeypatch.setattr(timeout, "time", SimpleNamespace(monotonic=lambda: now[0]))
    read = converter.language.read

    def read_slowly(text):
        now[0] += 0.2
        return read(text)

    def mask_slowly(tree, sentence):
        now[0] += 0.2 * (sentence.text == "slow twice")
        while sentence.text == "slow twice" and time.monotonic() < busy_wait_deadline:
            pass
        return tree

    monkeypatch.setattr(converter.language, "read", read_slowly)
    monkeypatch.setattr(converter.language, "mask", mask_slowly)
    rows = converter.make([Pair("slow twice", "x"), Pair("slow once", "x")])
    assert rows.table["text"].to_pylist() == ["slow once"]
    assert "0.3 seconds" in rows.rejects[0].reason
    assert not rows.unreachable


def test_holdout_assignment_is_stable_as_corpus_grows():
    pairs = [Pair(f"question {number // 2}", "x" if number % 10 else "(") for number in range(1000)]
    rest, held_out = build_split(pairs, LAMBDA).hold_out(Holdout(0.2, seed=0))
    texts = set(held_out.table["text"].to_pylist())
    assert not texts & set(rest.table["text"].to_pylist())
    assert held_out.rejects
    assert {reject.text for reject in held_out.rejects} <= texts
    assert held_out.table.num_rows + len(held_out.rejects) == pytest.approx(200, abs=50)
    assert rest.table.num_rows + held_out.table.num_rows == 900
    smaller = build_split(pairs[:500], LAMBDA)
    early = texts & {pair.text for pair in pairs[:500]}
    assert set(smaller.hold_out(Holdout(0.2, seed=0))[1].table["text"].to_pylist()) == early
    assert set(smaller.hold_out(Holdout(0.2, seed=1))[1].table["text"].to_pylist()) != early
    grouped = build_split([replace(pair, group="one") for pair in pairs], LAMBDA).hold_out(Holdout(0.5, seed=0))
    assert sorted(part.table.num_rows for part in grouped) == [0, 900]


def test_open_split_reads_format_1():
    split = open_split(str(Path(__file__).parent / "fixtures/split-format-1"))
    assert [(sentence.words, sentence.graph.edges) for sentence in split.sentences()] == [
        (("list", "books"), ((0, 1), (1, 0)))
    ]
    assert [step["value"] for step in split.table["sequence"][0].as_py()] == ["book", "$0", "</s>"]
    assert [(reject.source, reject.line) for reject in split.rejects] == [("pairs.tsv", 2)]


def test_find_files_expands_globs(tmp_path):
    directory = tmp_path / "data [v2]"
    for name in ("b.tsv", "a.tsv", "deep/c.tsv", "a.csv", "odd[1].txt"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    for pattern, names in {"*.tsv": "a.tsv b.tsv", "**/*.tsv": "a.tsv b.tsv c.tsv", "odd[1].txt": "odd[1].txt"}.items():
        assert [file.name for file in find_files(f"{directory}/{pattern}")] == names.split()


def test_row_is_independent_of_failures_in_batch():
    """Pairs pass through each stage in batches, and fail at different stages."""
    random, converter = Random(0), RowBuilder(LAMBDA)
    kinds = [("", "x"), ("a {}", "( f"), ("a {}", f"( and {'x ' * 9000})"), *[("b {}", "( f x{} )")] * 30]
    pairs = [Pair(*(part.format(random.randrange(500)) for part in random.choice(kinds))) for _ in range(300)]
    batched, individual = converter.make(pairs), [converter.make([pair], row) for row, pair in enumerate(pairs)]
    assert batched.table.to_pylist() == [row for result in individual for row in result.table.to_pylist()]
    assert batched.rejects == [reject for result in individual for reject in result.rejects]
    assert 0 < batched.unreachable == sum(result.unreachable for result in individual) < len(batched.rejects)
