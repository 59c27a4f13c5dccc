import sqlite3
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treewright.preprocessing.readers.file_formats import FileError
from treewright.preprocessing.schema import table_from_json, table_to_json
from treewright.preprocessing.sentences import Table
from treewright.preprocessing.tables import read_table
from treewright.preprocessing.tables.table_typing import type_table

ROWS = (("Ana", 41, "0150", 1200.5), ("NA", None, "20001", -7), ("Zoë", 55, "15001", 3))
PEOPLE = Table("people", ("name", "age", "zip", "score"), ("text", "real", "text", "real"), ROWS)
ITEMS = "item,n\nA,10\nB,20\nC,35\n"
ITEM_ROWS = (("A", 10), ("B", 20), ("C", 35))


@pytest.fixture
def read_text(tmp_path):
    def read(content, **options):
        (tmp_path / "people.csv").write_bytes(content.encode())
        return read_table(tmp_path / "people.csv", **options)

    return read


def format_column(cells, separator=","):
    return f"item{separator}value\n" + "".join(f'x{separator}"{cell}"\n' for cell in cells)


@pytest.mark.parametrize(
    "content",
    [
        "name,age,zip,score\nAna,41,0150,1200.5\nNA,,20001,-7\nZoë,55,15001,3\n",
        '\ufeffStaff\r\n\r\nname, age, zip, score,\r\nAna,41,0150,"1,200.50"\r\nNA,n/a,20001,(7)\r\nZoë,55,15001,3',
        "name;age;zip;score\nAna;41;0150;1 200,5\nNA;#DIV/0!;20001;\N{MINUS SIGN}7\nZoë;55;15001;3\nTotal;96;;\n",
    ],
)
def test_read_table_converts_numbers_and_keeps_codes(read_text, content):
    assert read_text(content) == PEOPLE


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["$9.50", "$1,200.00", "-$35", "($4.25)", "$ -"], ",", [9.5, 1200, -35, -4.25, None]),
        (["12,50 €", "1.200 €", "7,- €"], ",", [12.5, 1200, 7]),
        (["CHF 1'200.50", "CHF 3"], ";", [1200.5, 3]),
        (["45%", "7.5 %", "0"], ",", [45, 7.5, 0]),
        (["9 kg", "120kg", "1 kilogram"], ",", [9, 120, 1]),
        (["$1.2M", "$950k", "$3 million", "$5m"], ",", [1_200_000, 950_000, 3_000_000, 5_000_000]),
        (["1.200", "950", "35.000"], ";", [1200, 950, 35000]),
        (["1.200", "2.300.400"], ",", [1200, 2_300_400]),
        (["1,250", "0,125"], ",", [1.25, 0.125]),
        (["1,200", "35,500"], ",", [1200, 35500]),
        (["1.250", "2.375"], ",", [1.25, 2.375]),
        (["120*", "35[1]", "1.5E+03"], ",", [120, 35, 1500]),
        *((cells, ",", cells) for cells in (["12A", "14A"], ["4K", "8K"], ["1/2", "3/4"], ["1st", "2nd"])),
        *((cells, ",", cells) for cells in (["12 Main St", "9 Main St"], ["+4712345678"], ["12345678901234567"])),
    ],
)
def test_read_table_parses_cells_by_column_convention(read_text, cells, separator, expected):
    assert [row[1] for row in read_text(format_column(cells, separator)).rows] == expected


def test_read_table_takes_convention_from_other_columns(read_text):
    table = read_text("pop;area;founded\n1.234;2,5;01/02/2020\n5.678;3;03/04/2020\n")
    assert [row[0] for row in table.rows] == [1234, 5678]
    assert table.formats[2].is_day_first


@pytest.mark.parametrize(
    ("cells", "separator", "message"),
    [
        (["1.234", "5.678"], ";", "column 'value' is ambiguous: '1.234' can be 1.234 or 1234; write"),
        (["1,234", "2,5", "3.5"], ",", "column 'value' is ambiguous: '1,234'"),
        (["01/02/2024", "03/04/2024"], ",", "column 'value' is ambiguous: '01/02/2024' .* YYYY-MM-DD"),
        (["13/02/2024", "02/13/2024", "03/04/2024"], ",", "column 'value' is ambiguous: '03/04/2024'"),
    ],
)
def test_read_table_rejects_ambiguous_column(read_text, cells, separator, message):
    with pytest.raises(FileError, match=message):
        read_text(format_column(cells, separator))


def test_read_table_locale_decides_ambiguous_column(read_text):
    table = read_text("n;day\n1.234;01/02/2024\n5.678;03/04/2024\n", locale="de")
    assert (table.rows[0][0], table.formats[1].is_day_first) == (1234, True)


@pytest.mark.parametrize(
    "content",
    [
        ITEMS + ",65\n",
        ITEMS + "Total sales,65\n",
        ITEMS + "Gesamt,65\nSource: accounts,\n",
        ITEMS + "Total,65\nAverage,21.67\nMax,35\nunaudited\n",
        ITEMS + "Total,500\n",
        ITEMS + "\n* Figures are estimates, not final\n",
        ITEMS + "All figures are in thousands of euros\n",
        "item,n\nTotal,65\nA,10\nB,20\nitem,n\nC,35\n",
        "item,n\nA,10\nB,20\nNorth total,30\nC,35\nSouth total,35\nGrand total,65\n",
        "```csv\n" + ITEMS + "```\n",
        ITEMS.replace("item,n\n", "item,n\n,(kg)\n"),
        "Sales report,\nExported:,2024-01-15\n" + ITEMS,
    ],
)
def test_read_table_drops_rows_that_are_not_data(read_text, content):
    table = read_text(content)
    assert (table.columns, table.rows) == (("item", "n"), ITEM_ROWS)


def test_read_table_drops_rounded_total(read_text):
    assert len(read_text("item,n\nA,33.3\nB,33.3\nC,33.3\nTotal,100.0\n").rows) == 3


@pytest.mark.parametrize(
    "content",
    [
        ITEMS + "D,65\n",
        ITEMS + "D,\n",
        ITEMS + ",7\n",
        ITEMS + "Total,12\n",
        ITEMS + "Total Recall,40\n",
        "item,n\nA,1\nB,2\nTotal Recall,3\nD,4\n",
        "brand,year,price\nShell,2024,1.75\nTotal,2024,1.79\nEsso,2024,1.8\nBP,2024,1.7\n",
        "rating,year,n\nGood,2024,7\nPoor,2024,1\nBad,2024,2\nAverage,2024,9\n",
    ],
)
def test_read_table_keeps_data_rows_that_resemble_totals(read_text, content):
    assert len(read_text(content).rows) == 4


def test_read_table_rejects_total_that_does_not_add_up(read_text):
    with pytest.raises(FileError, match="labeled 'Total', but it has 50 where the other rows sum to 65"):
        read_text(ITEMS + "Total,50\n")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",,n\nA,x,9\nB,y,100\n", ("column 1", "column 2", "n")),
        ("name,,\nA,x,9\nB,y,100\n", ("name", "column 2", "column 3")),
        (",,city\nA,x,Oslo\nB,y,Rome\n", ("column 1", "column 2", "city")),
        ("Report,,\nland,2020,2021\nA,5,9\nB,7,100\n", ("land", "2020", "2021")),
        ("Staff,,\nname,team,city\nA,x,Oslo\nB,y,Rome\n", ("name", "team", "city")),
        ("name,n,m\nA,,\nB,7,100\n", ("name", "n", "m")),
    ],
)
def test_read_table_finds_header_without_losing_rows(read_text, content, expected):
    table = read_text(content)
    assert (table.columns, [row[0] for row in table.rows]) == (expected, ["A", "B"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,A\n1,2\n", "two columns"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "people.csv:4"),
        ("A,10\nB,20\n", "add a header row"),
    ],
)
def test_read_table_rejects_malformed_file(read_text, content, message):
    with pytest.raises(FileError, match=message):
        read_text(content)


def test_read_table_restores_parquet_values(tmp_path):
    columns = {
        "binary": pa.array([b"hi there"]),
        "single": pa.array([19.99], pa.float32()),
        "double": pa.array([1234567.125]),
        "decimal": pa.array([Decimal("1.200")]),
        "day": pa.array([datetime(2020, 1, 2)]),
    }
    pq.write_table(pa.table(columns), tmp_path / "types.parquet")
    assert read_table(tmp_path / "types.parquet").rows == (("hi there", 19.99, 1234567.125, 1.2, "2020-01-02"),)


def test_read_table_selects_database_table_without_writing(tmp_path):
    path = tmp_path / "a #1?.db"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE people (name, age, zip, score)")
        database.executemany("INSERT INTO people VALUES (?, ?, ?, ?)", ROWS)
        database.execute('CREATE TABLE "odd "" name" (x)')
    content = path.read_bytes()
    assert read_table(path, "People") == PEOPLE
    assert read_table(path, 'odd " name').columns == ("x",)
    with pytest.raises(FileError, match="name one of its tables: people, odd"):
        read_table(path)
    assert path.read_bytes() == content


def test_type_table_treats_python_table_like_file(read_text):
    rows = (("A", "9,25 €"), (" B", np.float32(19.99)), ("C", float("nan")), ("Total", "29,24 €"))
    expected = read_text("item;n\nA;9,25 €\nB;19,99\nC;\nTotal;29,24 €\n")
    table = type_table(Table("people", ("item", "n"), None, rows))
    assert (table, table.formats) == (expected, expected.formats)
    assert table_from_json(table_to_json(table)).formats == table.formats
