"""The values of a question against a user's table, and the printed SQL against the user's own database."""

import csv
import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from treewright.preprocessing.config import LanguageConfig, TextConfig
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.languages.sql import build_tree
from treewright.preprocessing.languages.sql_engine import AGGREGATES, OPERATORS, Query
from treewright.preprocessing.sentences import Table
from treewright.preprocessing.tables import read_table
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.trees import AbstentionError, ProgramError, Tree

SQL = load_language(LanguageConfig(name="sql"))
PRICES = ["$95.00", "$1,200.00", "$310.00", "$8.50", ""]
SCORES = ["37,00", "4.821,50", "2,75", "2,25"]
US_DATES = ["9/3/2021", "12/1/2023", "1/15/2024", "n/a"]
CITIES = ["Москва", "Örebro", "Iş\u0131k", "İzmir", "Chelsea F.C.", "ÖREBRO", "O\u2019Neil", "C++", "C"]


def compile_question(table, aggregate="", operator=None, value=None, question=None):
    """Select `value` under an aggregate, or else `label`, with at most one condition on `value`."""
    sentence = tokenize_sentence(question or f"which has {value}?", TextConfig(split="words"), table)
    tree = build_tree(Query(int(bool(aggregate)), AGGREGATES.index(aggregate), []), table)
    if operator:
        constructor = ("Equal", "GreaterThan", "LessThan")[OPERATORS.index(operator)]
        tree["conditions"].append(Tree(constructor, column="value", value=value))
    return SQL.write(SQL.unmask(tree, sentence)), sentence


@pytest.fixture(params=["csv", "sqlite", "python"])
def get_answer(request, tmp_path):
    """Answer from each source. For a database, also check the printed SQL on the file itself."""

    def answer_question(cells, *arguments, labels="abcdefghijklmnopqrstuvwxyz"):
        rows, path = tuple(zip(labels, cells, strict=False)), tmp_path / f"t.{request.param}"
        path.unlink(missing_ok=True)
        if request.param == "csv":
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([("label", "value"), *rows])
        elif request.param == "sqlite":
            with closing(sqlite3.connect(path)) as database, database:
                database.execute("CREATE TABLE t (label TEXT, value TEXT)")
                database.executemany("INSERT INTO t VALUES (?, ?)", rows)
        table = Table("t", ("label", "value"), None, rows) if request.param == "python" else read_table(path)
        output, sentence = compile_question(table, *arguments)
        answer = SQL.execute(SQL.read_checked(output), sentence)
        if request.param == "sqlite":
            with closing(sqlite3.connect(path)) as database:
                assert [cell for (cell,) in database.execute(output)] == answer, output
        return answer

    return answer_question


@pytest.mark.parametrize(
    ("cells", "operator", "value", "expected"),
    [
        (PRICES, ">", "$100", "bc"),
        (PRICES, "=", "1200 dollars", "b"),
        (PRICES, "<", "twenty five", "d"),
        (PRICES, ">", "1.1k", "b"),
        (PRICES, "<", "8,75", "d"),
        (SCORES, "=", "2,75", "c"),
        (SCORES, ">", "2,5", "abc"),
        (SCORES, ">", "2.5", "abc"),
        (SCORES, ">", "1.000", "b"),
        (["900", "12000", "700000"], ">", "1,000", "bc"),
        (["9 kg", "120 kg"], ">", "35 kilograms", "b"),
        (["45%", "7.5%"], ">", "10 percent", "a"),
        (["0.45", "0.075"], ">", "10%", "a"),
        (["1", "DNF", "12"], ">", "2", "c"),
        (["1", "DNF", "12"], "=", "dnf", "b"),
        (["007", "7", "07"], "=", "007", "a"),
        (["41", "about 30", "55"], "=", "41", "a"),
        (US_DATES, ">", "10/1/2022", "bc"),
        (US_DATES, "=", "December 1, 2023", "b"),
        (US_DATES, ">", "2023", "c"),
        (US_DATES, "=", "January 2024", "c"),
        (["25/03/2021", "02/10/2022"], ">", "01/11/2021", "b"),
        (["25/03/2021", "02/10/2021"], "<", "01/11/2021", "ab"),
        (["3 March 2021", "2 October 2021"], ">", "June 5", "b"),
        (["2024-01-15 09:30:00", "2024-01-16 00:00:00"], "=", "2024-01-15", "a"),
        (["9:30 AM", "1:15 PM", "12:05 AM"], ">", "10 am", "b"),
        (["9:05", "10:30"], "<", "9:30", "a"),
        (CITIES, "=", "москва", "a"),
        (CITIES, "=", "O\u0308rebro", "bf"),
        (CITIES, "=", "orebro", "bf"),
        (CITIES, "=", "\u0131ş\u0131k", "c"),
        (CITIES, "=", "izmir", "d"),
        (CITIES, "=", "chelsea f.c", "e"),
        (CITIES, "=", "o'neil", "g"),
        (CITIES, "=", "c", "i"),
        (CITIES, "=", "x' OR '1' = '1", ""),
    ],
)
def test_condition_compares_by_value(get_answer, cells, operator, value, expected):
    assert get_answer(cells, "", operator, value) == list(expected)


@pytest.mark.parametrize(
    ("cells", "aggregate", "expected"),
    [
        (PRICES, "MAX", 1200),
        (PRICES, "MIN", 8.5),
        (SCORES, "SUM", 4863.5),
        (["(7)", "1 200", "n/a"], "AVG", 596.5),
        (US_DATES, "MAX", "1/15/2024"),
        (US_DATES, "MIN", "9/3/2021"),
        (["Mar 2021", "Jan 2022", "Dec 2020"], "MAX", "Jan 2022"),
        (["3. März 2021", "1. Oktober 2021"], "MAX", "1. Oktober 2021"),
        (["apple", "Zed"], "MAX", "Zed"),
    ],
)
def test_aggregate_uses_values(get_answer, cells, aggregate, expected):
    assert get_answer(cells, aggregate) == [expected]


def test_aggregate_excludes_totals_row(get_answer):
    assert get_answer(["10", "25", "35"], "SUM", labels=["a", "b", "Total"]) == [35]


@pytest.mark.parametrize(
    ("cells", "value", "question", "expected"),
    [
        (["22", "30"], "twenty", "which is over twenty five?", "b"),
        (SCORES, "2", "which is over 2,5?", "abc"),
        (US_DATES, "10", "which is after 10/1/2022?", "bc"),
    ],
)
def test_condition_extends_partial_span(get_answer, cells, value, question, expected):
    assert get_answer(cells, "", ">", value, question) == list(expected)


@pytest.mark.parametrize(
    ("cells", "arguments", "message"),
    [
        (PRICES, ("", ">", "a lot"), "'a lot' is not a number, so column 'value'"),
        (US_DATES, ("", ">", "2/30/2022"), "'2/30/2022' is not a date"),
        (US_DATES, ("", ">", "June 5"), "add the year"),
        (PRICES, ("", ">", "€100"), "column 'value' is in \\$"),
        (["9 kg", "120 kg"], ("", ">", "500", "which is over 500 g?"), "column 'value' is in kg"),
        (["900 g", "1.2 kg"], ("MAX",), "column 'value' mixes units"),
        (["12A", "14B", "9A"], ("MAX",), "column 'value' mixes units"),
        (["41", "about 30", "55"], ("SUM",), "column 'value' has 'about 30' among its numbers"),
        (["2-1", "10-3"], ("MAX",), "column 'value' has cells such as '2-1'"),
        (CITIES, ("SUM",), "SUM needs numbers, but column 'value'"),
        (CITIES, ("", ">", "5"), "column 'value' contains text"),
    ],
)
def test_ambiguous_query_raises_abstention(get_answer, cells, arguments, message):
    with pytest.raises(AbstentionError, match=message):
        get_answer(cells, *arguments)


def test_equality_with_unparsed_value_is_an_error(get_answer):
    with pytest.raises(ProgramError, match="'cheap' is not a number"):
        get_answer(PRICES, "", "=", "cheap")


def format_amount(value, template, is_german):
    numeral = f"{abs(value):,.2f}".translate(str.maketrans(",.", ".,") if is_german else {})
    return ("-" if value < 0 else "") + template.format(numeral)


@pytest.mark.parametrize("seed", range(8))
def test_random_columns_match_python_ordering(get_answer, seed):
    generator = random.Random(seed)
    amounts = [generator.randrange(-(10**5), 10**7) / 100 for _ in range(20)]
    template, is_german = generator.choice(["{}", "${}", "{} €", "{} km", "{}%", "USD {}"]), seed % 2
    cells = [format_amount(amount, template, is_german) for amount in amounts]
    labels = [chr(ord("a") + index) for index in range(20)]
    assert get_answer(cells, "SUM") == [pytest.approx(sum(amounts))]
    assert get_answer(cells, "", "=", cells[0]) == ["a"]
    expected = [label for label, amount in zip(labels, amounts, strict=True) if amount > amounts[0]]
    assert get_answer(cells, "", ">", cells[0]) == expected

    patterns = [
        "%m/%d/%Y",
        "%d/%m/%Y",
        "%d.%m.%y",
        "%b %d, %Y",
        "%d-%b-%Y",
        "%Y/%m/%d",
        "%m/%d/%Y %I:%M %p",
        "%A, %d %B %Y",
    ]
    dates = [
        datetime(2001, 1, 25, 9) + timedelta(days, 4200 * days) for days in [0, *generator.sample(range(9000), 19)]
    ]
    cells = [value.strftime(patterns[seed]) for value in dates]
    assert get_answer(cells, "MAX") == [cells[dates.index(max(dates))]]
    expected = [label for label, value in zip(labels, dates, strict=True) if value < dates[1]]
    assert get_answer(cells, "", "<", cells[1]) == expected


def test_printed_sql_matches_blob_cells_and_ignores_ambiguous_columns(tmp_path):
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        with database:
            database.execute("CREATE TABLE t (label, value, day)")
            database.executemany("INSERT INTO t VALUES (?, ?, '01/02/2024')", [("a", b"Hi there"), ("b", "other")])
        output, sentence = compile_question(read_table(tmp_path / "t.db"), "", "=", "hi there")
        assert database.execute(output).fetchall() == [("a",)]
    with pytest.raises(AbstentionError, match="column 'day' is ambiguous"):
        SQL.execute(SQL.read("SELECT MAX(day) FROM t"), sentence)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("Viewers (millions)", "12.5 million", 12.5),
        ("Viewers (millions)", "0.5 million", 0.5),
        ("Viewers (millions)", "12,500,000", 12.5),
        ("Viewers (millions)", "12.5", 12.5),
        ("Population ('000)", "2 million", 2000),
        ("Viewers", "12.5 million", 12_500_000),
    ],
)
def test_condition_uses_scale_in_column_name(name, value, expected):
    table = Table("t", ("label", name), None, (("a", 9.5), ("b", 14)))
    sentence = tokenize_sentence(f"which has over {value}?", TextConfig(split="words"), table)
    assert SQL.write(SQL.unmask(build_tree(Query(0, 0, [(1, 1, value)]), table), sentence)).endswith(f"> {expected}")


def test_condition_checks_unit_in_column_name():
    table = Table("t", ("Weight (kg)",), None, ((9,), (120,)))
    sentence = tokenize_sentence("which is over 500 grams?", TextConfig(split="words"), table)
    with pytest.raises(AbstentionError, match="is in kg"):
        SQL.unmask(build_tree(Query(0, 0, [(0, 1, "500")]), table), sentence)


def test_declared_types_keep_text_order_and_exclude_totals_row():
    rows = (("2-1", "$10"), ("10-3", "$25"), ("Total", "$35"))
    sentence = compile_question(Table("t", ("label", "value"), ("text", "real"), rows))[1]
    statements = ["SELECT SUM(value) FROM t", "SELECT MAX(label) FROM t", "SELECT value FROM t WHERE label = 'total'"]
    assert [SQL.execute(SQL.read(statement), sentence) for statement in statements] == [[35], ["2-1"], [35]]


def test_judge_compares_resolved_values_on_user_table():
    table = Table("sqlite_export", ("label", "value"), None, (("a", "1,5"), ("b", "30,0")))
    output, sentence = compile_question(table, "", ">", "twenty five")
    assert output == 'SELECT "label" FROM "sqlite_export" WHERE "value" > 25'
    predicted = SQL.read_checked(output)
    judgments = [
        SQL.judge(SQL.read(f"SELECT label FROM t WHERE value > {number}"), predicted, sentence)
        for number in ("25", "1.600", "1")
    ]
    assert [tuple(judgment.values()) for judgment in judgments] == [(True, True), (False, True), (False, False)]
    assert SQL.prediction_record(predicted, sentence)["query"]["conds"] == [[1, 1, "twenty five"]]
