import csv
import io
import random

import pytest

from treewright.preprocessing.readers.file_formats import FileError, read_rows


def write_and_read_rows(tmp_path, content, name="a.csv"):
    (tmp_path / name).write_text(content)
    return list(read_rows(str(tmp_path / name)))


def make_lines(separator, row_count=60):
    return [f"set a timer for {index} minutes{separator}timer({index})\n" for index in range(row_count)]


@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize("indices", [[0], [30], [59], [3, 4], [1, 20, 40]])
def test_read_rows_rejects_one_row_per_unclosed_quote(tmp_path, separator, indices):
    lines = ['"' * (index in indices) + line for index, line in enumerate(make_lines(separator))]
    rows = write_and_read_rows(tmp_path, "".join(lines))
    assert [row.line for row in rows] == list(range(1, 61))
    assert [row.line - 1 for row in rows if row.error] == indices
    assert all(row.cells[1] == f"timer({row.line - 1})" for row in rows if not row.error)


def test_read_rows_recovers_when_an_unclosed_quote_exceeds_the_field_limit(tmp_path):
    rows = write_and_read_rows(tmp_path, '"' + "".join(make_lines(",", 6000)))
    assert (len(rows), sum(bool(row.error) for row in rows)) == (6000, 1)


def test_read_rows_keeps_a_multiline_cell_after_an_unclosed_quote(tmp_path):
    rows = write_and_read_rows(tmp_path, 'text,target\n"oops,f(a)\nb,f(b)\n"two\nlines",f(c)\nd,f(d)\n')
    assert [(row.line, row.cells) for row in rows[2:]] == [
        (3, ["b", "f(b)"]),
        (4, ["two\nlines", "f(c)"]),
        (6, ["d", "f(d)"]),
    ]


@pytest.mark.parametrize(
    "rows",
    [
        '"Hey Jude,play(1)\nb,f(b)\nc,f(c)\na nail of 5",nail(5)\n',
        'a,"f(a)\nb,f(b)"\n',
        '"first line\nsecond "quoted" line",f(a)\n',
        '"first line\nsecond line\nthird line,f(a)\n',
    ],
)
def test_read_rows_fails_with_the_line_of_an_ambiguous_quote(tmp_path, rows):
    with pytest.raises(FileError, match=r"a\.csv:3: .*quote"):
        write_and_read_rows(tmp_path, f"text,target\nz,f(z)\n{rows}y,f(y)\n")


def test_read_rows_keeps_valid_multiline_cells(tmp_path):
    generator = random.Random(0)
    sentences = ["Hi, Bob", "Dear Ann,", "set a timer", 'play "Blue"', "yes, please (now)"]
    programs = ["x, y = g(b)", "f(a, b)", "for a, b in c:", "    g(a,", "pass"]
    for _ in range(100):
        expected = [["text", "target"], ["stop", "stop()"]]
        for _ in range(4):
            expected.append(
                [
                    "\n".join(generator.choices(lines, k=generator.randint(1, 3))).strip()
                    for lines in (sentences, programs)
                ]
            )
        csv.writer(stream := io.StringIO(), lineterminator="\n").writerows(expected)
        assert [row.cells for row in write_and_read_rows(tmp_path, stream.getvalue())] == expected


def test_read_rows_unquotes_a_spreadsheet_tsv_despite_one_malformed_row(tmp_path):
    rows = write_and_read_rows(
        tmp_path, '"play ""Blue"""\tplay(1)\n' * 4 + '"Hey Jude\tplay(2)\nstop\tstop()\n', "a.tsv"
    )
    assert [row.cells[:1] for row in rows] == [['play "Blue"']] * 4 + [[], ["stop"]]
