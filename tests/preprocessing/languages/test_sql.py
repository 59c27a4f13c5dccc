import bz2
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from treewright.preprocessing.config import LanguageConfig, TextConfig
from treewright.preprocessing.corpora.wikisql import read_wikisql, score_predictions
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.languages.sql import build_tree
from treewright.preprocessing.languages.sql_engine import Query
from treewright.preprocessing.sentences import Table
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.transitions.asdl import AsdlSystem
from treewright.preprocessing.trees import AbstentionError, ProgramError, Tree
from treewright.utils.errors import TreewrightError

SQL = load_language(LanguageConfig(name="sql"))
SYSTEM = AsdlSystem(SQL)
TABLE = Table(
    'the "firms"',
    ("Name", 'Staff "2020"', "City"),
    ("text", "real", "text"),
    (("AT&T", 18797, "Évry"), ("O'Neil; --", 40, "Salmonella spp."), ("Zed", "50,114", None)),
)
STAFF = '"Staff ""2020"""'


def make_sentence(text="a question", table=TABLE):
    return tokenize_sentence(text, TextConfig(split="words", lowercase=True), table)


def make_query(select, where=None):
    return SQL.read_checked(f"SELECT {select} FROM t" + (f" WHERE {where}" if where else ""))


def decode(tree, sentence):
    return SQL.unmask(SYSTEM.build(SYSTEM.actions(SQL.mask(tree, sentence), sentence), sentence), sentence)


@pytest.mark.parametrize(
    ("text", "where", "literal", "answer"),
    [
        ("who has 18,797 staff?", f"{STAFF} = '18,797'", "= 18797", "AT&T"),
        ("is it At&t?", "name = 'at&t'", "'AT&T'", "AT&T"),
        ("who is in salmonella spp.?", "[City] = 'Salmonella spp.'", "'Salmonella spp.'", "O'Neil; --"),
        ("find o'neil; --", '`Name` == "O\'Neil; --";', "'O''Neil; --'", "O'Neil; --"),
    ],
)
def test_write_resolves_copied_values_and_sqlite_runs_the_output(text, where, literal, answer):
    tree = decode(make_query("name", where), make_sentence(text))
    written = SQL.write(tree)
    assert literal in written
    assert SQL.execute(SQL.read(written + ";"), make_sentence(text)) == [answer]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f'CREATE TABLE "the ""firms""" (Name text, {STAFF} real, City text)')
        database.executemany('INSERT INTO "the ""firms""" VALUES (?, ?, ?)', TABLE.rows)
        assert database.execute(written).fetchall() == [(answer,)]
    assert SQL.execute(tree, make_sentence(text)) == [answer]


def test_sqlite_compares_a_number_by_value_in_a_column_declared_with_no_type():
    written = SQL.write(decode(make_query("Name", f"{STAFF} > '100'"), make_sentence("who has over 100?")))
    assert SQL.write(SQL.read(written)) == written
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f'CREATE TABLE "the ""firms""" (Name, {STAFF}, City)')
        database.executemany('INSERT INTO "the ""firms""" VALUES (?, ?, ?)', TABLE.rows[:2])
        assert database.execute(written).fetchall() == [("AT&T",)]


@pytest.mark.parametrize("table", [TABLE, replace(TABLE, types=None)])
@pytest.mark.parametrize(
    ("select", "where", "answer"),
    [
        (f"SUM({STAFF})", None, [68951]),
        (f"max({STAFF})", f"{STAFF} < 50000", [18797]),
        ("Name", f"{STAFF} > 100 AND {STAFF} < 20000", ["AT&T"]),
        ("Name", f"{STAFF} = 50114", ["Zed"]),
        ("Name", "City = 'éVRY '", ["AT&T"]),
        ("COUNT(City)", None, [2]),
        (f"AVG({STAFF})", "Name = 'x'' OR ''1'' = ''1'", [None]),
    ],
)
def test_execute_returns_expected_answer(table, select, where, answer):
    assert SQL.execute(make_query(select, where), make_sentence(table=table)) == answer


def test_execute_is_thread_safe():
    def compute_sum(number):
        return SQL.execute(make_query("SUM(n)"), make_sentence(table=Table("t", ("n",), None, ((number % 50,), (1,)))))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compute_sum, range(300))) == [[number % 50 + 1] for number in range(300)]


def test_execute_handles_missing_rows_and_rejects_invalid_table():
    assert SQL.execute(make_query("Name"), make_sentence(table=replace(TABLE, rows=None))) is None
    with pytest.raises(ProgramError, match="needs 3 cells"):
        SQL.execute(make_query("Name"), make_sentence(table=replace(TABLE, rows=(("a",),))))
    with pytest.raises(ProgramError, match="no column 'Town'"):
        SQL.execute(make_query("Town"), make_sentence())
    with pytest.raises(ProgramError, match="needs the table"):
        SQL.mask(make_query("Name"), make_sentence(table=None))


@pytest.mark.parametrize(
    ("select", "where", "kept"),
    [
        ("Name", "City = 'nowhere'", False),
        ("Name", f"{STAFF} < 1", False),
        ("COUNT(Name)", "City = 'nowhere'", False),
        (f"MAX({STAFF})", f"Name = 'zed' AND {STAFF} < 1", True),
        ("City", "Name = 'zed'", True),
    ],
)
def test_has_answer_detects_empty_result(select, where, kept):
    assert SQL.has_answer(make_query(select, where), make_sentence()) == kept


def test_suits_requires_number_for_real_column():
    suits = [
        SQL.suits(make_query("Name", f"{STAFF} = '{value}'"), make_sentence())
        for value in ("18,797", "-.5", "4%", "many", "4 men")
    ]
    assert suits == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("gold", "predicted", "exact", "execution"),
    [
        (f"Name = 'AT&T' AND {STAFF} > 3", f"{STAFF} > '3' AND name = 'at&t'", True, True),
        ("Name = 'AT&T'", f"{STAFF} = '18,797'", False, True),
        ("Name = 'AT&T'", "Name = 'Zed'", False, False),
        ("Name = 'AT&T'", f"{STAFF} = 'many'", False, False),
        ("Name = 'Zed'", "Name = 'AT&T' AND Name = 'Zed'", False, True),  # reproduces a bug in the official scorer
    ],
)
def test_judge_matches_official_scorer(gold, predicted, exact, execution):
    judgment = SQL.judge(make_query("Name", gold), make_query("Name", predicted), make_sentence())
    assert judgment == {"exact_match": exact, "execution": execution}


@pytest.mark.parametrize(
    "text",
    [
        "DROP TABLE t",
        "SELECT * FROM t",
        "SELECT a FROM t WHERE b = 1 OR c = 2",
        "SELECT a FROM t; SELECT b FROM t",
        "SELECT a FROM t WHERE b >= 1",
        "SELECT a FROM t AND b = 1",
    ],
)
def test_read_rejects_unsupported_sql(text):
    with pytest.raises(ProgramError, match="cannot read the SQL"):
        SQL.read(text)


def test_wikisql_reader_and_predictions_use_official_format(tmp_path):
    table = {"id": "1-1", "header": ["No", "no", "No (2)"], "types": ["real"] * 3, "rows": [[1, 2, 3]], "caption": ""}
    question = {"table_id": "1-1", "question": "Is it 2?", "sql": {"sel": 2, "agg": 3, "conds": [[1, 0, 2]]}}
    (tmp_path / "data").mkdir()
    (tmp_path / "data/dev.tables.jsonl").write_text(json.dumps(table))
    (tmp_path / "data/dev.jsonl").write_text(json.dumps(question))
    (pair,) = read_wikisql(tmp_path, "dev")
    assert pair.table.columns == ("No", "no (2)", "No (2) (2)")
    assert SQL.read(pair.target)["conditions"] == [Tree("Equal", column="no (2)", value="2")]
    record = SQL.prediction_record(SQL.read(pair.target), make_sentence(pair.text, pair.table))
    assert record == {"query": {"sel": 2, "agg": 3, "conds": [[1, 0, "2"]]}}
    assert list(score_predictions(tmp_path, "dev", [record]).values()) == [1, 1, 1, 0]

    (tmp_path / "data/dev.jsonl").write_text(f"{json.dumps(question)}\n{json.dumps(question | {'table_id': '?'})}")
    with pytest.raises(TreewrightError, match=r"dev\.jsonl:2: not a record"):
        list(read_wikisql(tmp_path, "dev"))


def test_wikisql_sample_predictions_reproduce_official_scores(data_dir):
    directory = data_dir / "wikisql"
    records = [
        json.loads(line)
        for line in bz2.decompress((directory / "example.pred.dev.jsonl.bz2").read_bytes()).splitlines()
    ]
    correct_counts = {"execution": 4531, "exact_match": 3807, "exact_match_ordered": 3715, "exact_match_2017": 2979}
    assert score_predictions(directory, "dev", records) == {
        metric: count / 8421 for metric, count in correct_counts.items()
    }

    # Repeat through `judge`, which `evaluate` uses, and round-trip every gold query through actions.
    judgments, abstention_count, pruned_count = [], 0, 0
    for pair, record in zip(read_wikisql(directory, "dev"), records, strict=True):
        gold, sentence = SQL.read_checked(pair.target), make_sentence(pair.text, pair.table)
        assert SQL.suits(gold, sentence)
        try:
            assert SQL.canonical(decode(gold, sentence)) == SQL.canonical(gold)
        except AbstentionError:  # two tables write both 45,532 and 53.633 in one column
            abstention_count += 1
        else:
            pruned_count += not SQL.has_answer(gold, sentence)
        if not record["error"]:
            judgments.append(SQL.judge(gold, build_tree(Query(**record["query"]), pair.table), sentence))
    assert [sum(judgment[metric] for judgment in judgments) for metric in ("execution", "exact_match")] == [4531, 3807]
    assert abstention_count == 4
    assert pruned_count == 8
