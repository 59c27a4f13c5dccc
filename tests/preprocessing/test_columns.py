import pytest

from treewright.preprocessing.readers.file_formats import FileError
from treewright.preprocessing.readers.records import read_records

SENTENCES = ["set a timer for 5 minutes", "weather in Oslo"]
VALUES = {
    "sentence": SENTENCES,
    "prose": ["sent from the mobile app", "typed in the web chat"],
    "label": ["web", "app"],
    "formula": ["12 + 345", "6 * 7"],
    "number": ["1", "2"],
    "time": ["2024-01-01 10:00", "Jan 5 2024 10:05 AM"],
    "id": ["u17", "ann@example.org"],
    "program": ["timer(5)", "weather(Oslo)"],
}


def write_columns(tmp_path, columns):
    """`columns` is like `id:number query:sentence`. Without names, the file has no header."""
    names, _, kinds = zip(*(column.rpartition(":") for column in columns.split()), strict=True)
    rows = [names] * any(names) + list(zip(*(VALUES[kind] for kind in kinds), strict=True))
    (tmp_path / "a.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    return str(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("columns", "targets"),
    [
        ("id:number source:label query:sentence", False),
        ("source:label body:sentence", False),
        ("sentence:number input:sentence", False),
        ("question:sentence description:prose", False),
        ("time sentence", False),
        ("id time sentence", False),
        ("sentence program", False),
        ("program sentence", False),
        ("source:label message:sentence program:program", True),
        ("input:sentence output:program notes:prose", True),
        ("source:label question:sentence query:program", True),
        ("query:sentence funql:program", True),
        ("source:sentence target:program", True),
    ],
)
def test_read_records_finds_the_sentence_column(tmp_path, columns, targets):
    records = list(read_records(write_columns(tmp_path, columns), targets=targets))
    assert [record.text for record in records] == SENTENCES
    assert [record.target for record in records] == (VALUES["program"] if targets else ["", ""])


@pytest.mark.parametrize(
    ("columns", "targets", "candidates"),
    [
        ("id:number source:prose query:sentence", False, "text are 'source', 'query'"),
        ("input:label transcript:sentence", False, "text are 'input', 'transcript'"),
        ("input:formula channel:prose", False, "text are 'input', 'channel'"),
        ("source:label query:number", False, "text are 'source', 'query'"),
        ("text:prose utterance:sentence", False, "text are 'text', 'utterance'"),
        ("time label sentence", False, "text are '2', '3'"),
        ("prompt:prose reply:sentence program:program", True, "text are 'prompt', 'reply'"),
        ("text:sentence label:label funql:program", True, "target are 'label', 'funql'"),
    ],
)
def test_read_records_lists_the_candidates_of_an_ambiguous_column(tmp_path, columns, targets, candidates):
    with pytest.raises(FileError, match=f"candidates for the {candidates}, so .* --t"):
        list(read_records(write_columns(tmp_path, columns), targets=targets))


def test_read_records_prefers_a_named_column_to_repeated_categories(tmp_path):
    (tmp_path / "a.csv").write_text(
        "source,message\n" + "".join(f"mobile app,wake me at {hour}\n" for hour in range(8))
    )
    reported = []
    assert next(read_records(str(tmp_path / "a.csv"), targets=False, on_columns=reported.append)).text == "wake me at 0"
    assert reported == [{"text": "message"}]


def test_read_records_keeps_pairs_above_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("stop,stop()\ntext,target\ngo,go()\n")
    assert [record.text for record in read_records(str(tmp_path / "a.csv"))] == ["stop", "go"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id,query\n1,stop it\n2,"yes, please"\n', ["stop it", "yes, please"]),
        ("id;query\n1;stop it\n", ["stop it"]),
        ("yes, please\nno, thanks\n", ["yes, please", "no, thanks"]),
        ("yes,please\nstop it\n", ["yes,please", "stop it"]),
    ],
)
def test_read_records_splits_a_file_without_a_suffix_only_under_a_header(tmp_path, content, expected):
    (tmp_path / "stdin").write_text(content)
    assert [record.text for record in read_records(str(tmp_path / "stdin"), targets=False)] == expected


def test_read_records_takes_programs_beside_a_constant_column_as_the_target(tmp_path):
    rows = "".join(f"weather\train in {city}\t[IN:RAIN [SL:CITY {city} ] ]\n" for city in ("Oslo", "Lima"))
    (tmp_path / "a.tsv").write_text("domain\tutterance\tseqlogical\n" + rows)
    reported = []
    list(read_records(str(tmp_path / "a.tsv"), on_columns=reported.append))
    assert reported == [{"text": "utterance", "target": "seqlogical"}]
