import csv
import io
import json
import random

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treewright.preprocessing.corpora.pairs import read_pairs
from treewright.preprocessing.readers.file_formats import FileError
from treewright.preprocessing.readers.records import read_records
from treewright.preprocessing.shards import Reject

PAIRS = [
    ('play "Blue", loudly', "play(\"Blue\", 'loud')"),
    ("007", "agent(007)"),
    ("NA", "null"),
    ("明天北京的天气; 谢谢", "weather('北京', _)"),
    ("a smile :)", "f(g(a, b), c)"),
]
ROWS_WITH_HEADER = [("text", "target"), *PAIRS]


def format_csv(rows, **options):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n"} | options).writerows(rows)
    return stream.getvalue()


def make_records(keys=("text", "target")):
    return [dict(zip(keys, pair, strict=True)) for pair in PAIRS]


def write_and_read_pairs(tmp_path, name, content, *columns):
    file = tmp_path / name
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_pairs(file, *columns))


def to_tuples(pairs):
    return [(pair.reason,) if isinstance(pair, Reject) else (pair.text, pair.target) for pair in pairs]


FILE_VARIANTS = {
    "clean.csv": format_csv(ROWS_WITH_HEADER),
    "headerless.csv": format_csv(PAIRS),
    "semicolons.csv": format_csv(ROWS_WITH_HEADER, delimiter=";"),
    "headerless-semicolons.csv": format_csv(PAIRS, delimiter=";"),
    "pipes.txt": format_csv(ROWS_WITH_HEADER, delimiter="|"),
    "hint.csv": "sep=;\n" + format_csv(ROWS_WITH_HEADER, delimiter=";"),
    "windows.csv": "\ufeff" + format_csv(ROWS_WITH_HEADER, lineterminator="\r\n", quoting=csv.QUOTE_ALL),
    "title.csv": format_csv([["Pairs, March"], [], ["exported by", "me"], (" TEXT ", "Target"), ("", ""), *PAIRS]),
    "other-names.csv": format_csv([("id", "Logical Form", "Utterance"), *((1, b, a) for a, b in PAIRS)]),
    "one-known-name.csv": format_csv([("question", "funql"), *PAIRS]),
    "swapped.csv": format_csv([pair[::-1] for pair in PAIRS]),
    "empty-columns.csv": format_csv([("", *row, "", "") for row in ROWS_WITH_HEADER]),
    "joined.csv": format_csv([*ROWS_WITH_HEADER[:3], ROWS_WITH_HEADER[0], *ROWS_WITH_HEADER[3:]]),
    "raw.tsv": "".join(f"{text}\t{target}\n" for text, target in PAIRS),
    "excel.tsv": format_csv(ROWS_WITH_HEADER, delimiter="\t"),
    "lines.jsonl": "\n\n".join(map(json.dumps, make_records())),
    "lines.json": "\n".join(map(json.dumps, make_records(("Question", "Program")))),
    "array.json": "\ufeff" + json.dumps(make_records(), indent=1),
    "array.jsonl": json.dumps(make_records(), indent=1),
    "wrapped.json": json.dumps({"version": [1], "data": make_records()}),
    "lists.json": json.dumps(PAIRS),
}


@pytest.mark.parametrize("name", FILE_VARIANTS)
def test_read_pairs_is_independent_of_file_format(tmp_path, name):
    assert to_tuples(write_and_read_pairs(tmp_path, name, FILE_VARIANTS[name])) == PAIRS


def test_read_pairs_keeps_quotes_in_plain_tsv(tmp_path):
    pairs = [('"hello" in french', 'translate("hello", "")'), ("say hi", '"hi"'), ('a 5" nail', "nail(5)")]
    for rows in (pairs, pairs[1:2] + [("stop", "stop()")] * 2):
        assert to_tuples(write_and_read_pairs(tmp_path, "a.tsv", "".join(f"{a}\t{b}\n" for a, b in rows))) == rows


def test_read_pairs_skips_workbook_title_and_notes_sheet(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Pairs")
    for row in [["Pairs"], [], ["Text", "Target"], *PAIRS, [42, 7]]:
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    pairs = list(read_pairs(tmp_path / "a.xlsx"))
    assert to_tuples(pairs) == [*PAIRS, ("42", "7")]
    assert pairs[0].line == 4

    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(FileError, match="'Pairs', 'Pairs Copy'"):
        list(read_pairs(tmp_path / "a.xlsx"))


def test_read_pairs_preserves_types_and_keys_of_nested_targets(tmp_path):
    targets = [{"name": "a", "arguments": {"n": 1}}, {"name": "b", "arguments": {"on": True, "code": "007"}}]
    rows = [{"text": "x", "target": target} for target in targets]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert [json.loads(pair.target) for pair in read_pairs(tmp_path / "a.parquet")] == targets
    assert [pair.target for pair in write_and_read_pairs(tmp_path, "a.json", json.dumps(rows))] == list(
        map(json.dumps, targets)
    )


@pytest.mark.parametrize(
    ("name", "content", "line", "cause"),
    [
        ("a.csv", 'text,target\n"two\nlines",f(a)\nb,f(a, b)\nc,f(c)\n', 4, "3 cells, not 2"),
        ("a.csv", 'text,target\na,f(a)\n"hi" there,f(b)\nc,f(c)\n', 3, "not valid CSV"),
        ("a.tsv", "a b c d\tf(a)\n\nno program\nc\tf(c)\n", 3, "is empty"),
        ("a.jsonl", '{"text": "a", "target": "f"}\n{"text": \n{"text": "c", "target": "g"}', 2, "not JSON"),
        ("a.json", '[{"text": "a", "target": "f"},\n\n{"text": "b"},\n{"text": "c", "target": "g"}]', 3, "is empty"),
        (
            "a.jsonl",
            '{"text": "a", "target": "f"}\n{"text": "\\ud800", "target": "f"}\n{"text": "c", "target": "g"}',
            2,
            "half",
        ),
    ],
)
def test_read_pairs_isolates_invalid_row(tmp_path, name, content, line, cause):
    first, bad, last = write_and_read_pairs(tmp_path, name, content)
    assert (isinstance(first, Reject), bad.line, last.text) == (False, line, "c")
    assert cause in bad.reason


@pytest.mark.parametrize(
    ("name", "content", "columns", "cause"),
    [
        ("a.csv", "Frage,Antwort\nwie spät ist es?,zeit()\n", (), "looks like a header"),
        ("a.csv", "question,sentence,target\na,b,f()\n", (), "not clear which"),
        ("a.tsv", "a?\tb\tf()\n", (), "--text and --target"),
        ("a.csv", "text,target\na,f()\n", ("query",), "no column 'query'"),
        ("a.txt", "just words\nmore words\n", (), "found one column"),
        ("a.csv", "text,target\né,f()\n".encode("cp1252"), (), "UTF-8"),
        ("a.csv", "text,target\na,f()\n".encode("utf-16-le"), (), "UTF-8"),
        ("a.json", '[{"text": "a",\n]', (), r"a.json:2: not valid JSON"),
        ("a.parquet", "text,target\n", (), "not a Parquet file"),
        ("a.xlsx", "text,target\n", (), "not a workbook"),
    ],
)
def test_read_pairs_rejects_ambiguous_or_unreadable_file(tmp_path, name, content, columns, cause):
    with pytest.raises(FileError, match=cause):
        write_and_read_pairs(tmp_path, name, content, *columns)


def test_read_pairs_selects_columns_by_name_or_number(tmp_path):
    assert to_tuples(write_and_read_pairs(tmp_path, "a.csv", "Frage,Antwort\nwann?,zeit()\n", "frage", "ANTWORT")) == [
        ("wann?", "zeit()")
    ]
    assert to_tuples(write_and_read_pairs(tmp_path, "a.tsv", "a?\tb\tf()\n", "2", "3")) == [("b", "f()")]


def test_read_records_keeps_extra_fields_without_targets(tmp_path):
    (tmp_path / "a.csv").write_text("id,Question\n007,why?\n")
    (tmp_path / "a.txt").write_text('yes, please\n"quoted", too\n')
    assert [(r.text, r.others) for r in read_records(str(tmp_path / "a.csv"), targets=False)] == [
        ("why?", {"id": "007"})
    ]
    assert [r.text for r in read_records(str(tmp_path / "a.txt"), targets=False)] == ["yes, please", '"quoted", too']


def test_read_pairs_never_crashes_on_mutated_file(tmp_path):
    rng, outcomes = random.Random(0), set()
    for name, content in FILE_VARIANTS.items():
        for _ in range(25):
            characters = list(content)
            for _ in range(rng.randint(1, 6)):
                index = rng.randrange(len(characters))
                characters[index : index + rng.choice([0, 1, 9])] = rng.choice([*'",;\t\n{}[]:\\0', ""])
            try:
                outcomes |= {type(pair).__name__ for pair in write_and_read_pairs(tmp_path, name, "".join(characters))}
            except FileError:
                outcomes.add("FileError")
    assert outcomes == {"Pair", "Reject", "FileError"}
