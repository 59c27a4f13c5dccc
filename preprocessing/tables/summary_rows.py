"""Rows of a table that are not data: totals, subtotals, averages and footnotes."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple

from treewright.preprocessing.sentences import CellValue
from treewright.preprocessing.tables.errors import TableError
from treewright.preprocessing.tables.quantities import MAX_VALUE_LENGTH, Quantity

_TOTAL_WORDS = (
    r"(?:sub-? ?|grand |sous-)?tota(?:ls?|les?|al|ali|lt|ux)|sum(?:me|ma)?|somme|suma|soma|zwischensumme"
    r"|(?:ins)?gesamt(?:summe|ergebnis)?|razem|celkem|összesen|yhteensä|i alt|(?:genel )?toplam|итого|всего|разом"
    r"|σύνολο|المجموع|合计|总计|小计|合計|総計|總計|小計|합계|총계"
)
_AVERAGE_WORDS = r"average|avg|mean|durchschnitt|mittelwert|moyenne|promedio|média|среднее|平均"
_SUMMARY_WORD = re.compile(rf"\b(?:{_TOTAL_WORDS}|{_AVERAGE_WORDS})\b|^(?:over)?all\b", re.IGNORECASE)
_TOTAL_LABEL = re.compile(rf"\W*(?:{_TOTAL_WORDS}|overall)\W*", re.IGNORECASE)
_STATISTIC_LABEL = re.compile(rf"(?:{_AVERAGE_WORDS}|median|m(?:ax|in)(?:imum)?|count|std(?:ev)?)\W*", re.IGNORECASE)
_NOTE_PREFIX = re.compile(
    r"(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|quelle|hinweis|fuente|fonte|nota|источник|注|来源)\s?[:\uff1a]"
    r"|[*\u2020\u2021\u00a9\u00b9\u00b2\u00b3]|\[\w\] |\(?\d\) |# |\(\d+ rows?\b"
    r"|(?:generated|exported|printed|(?:last )?updated|downloaded)(?::| on| by| at| from| \d)"
    r"|page \d+ of|end of report",
    re.IGNORECASE,
)
_MIN_NOTE_WORDS = 4
_MAX_COMPARED_ROWS = 20_000
_MAX_TRAILING_ROWS = 8
_SAMPLE_ROW_COUNT = 500
_MIN_WEAK_LABEL_DIGITS = 3
_MIN_UNLABELED_DIGITS = 5  # significant digits that must agree before a row without a label counts as a total

Rows = Sequence[Sequence[CellValue]]
QuantityParser = Callable[[CellValue], Quantity | None]


class _Comparison(NamedTuple):
    """One number of a candidate row, against the same column of other rows."""

    value: Decimal
    total: Decimal
    maximum: Decimal
    is_sum: bool
    is_mean: bool


def find_summary_rows(rows: Rows, parse: QuantityParser, is_strict: bool = True) -> set[int]:
    """Return the indices of the rows that summarize or annotate the other rows.

    A label alone is not sufficient, since Total is also a company: the row's numbers must agree with the others.
    A last row that is labeled as a total and nearly is one raises TableError if `is_strict`, and otherwise is a total.
    """
    end = _find_notes_start(rows)
    labels = {index: label for index in range(end) if (label := _get_summary_label(rows[index]))}
    summaries: set[int] = set()
    # A row is compared with the rows since the last summary; only the last few also with the whole table. The budget
    # keeps time linear when many data rows have names such as "Total Wine".
    budget = _MAX_COMPARED_ROWS + 2 * end
    group_start = 0
    for index in sorted({*labels, *range(max(end - 3, 0), end)}):
        label = labels.get(index)
        scopes = []
        if label and (index - group_start <= budget or _TOTAL_LABEL.fullmatch(label)):
            scopes.append(range(group_start, index) if index else range(1, end))
            budget -= len(scopes[0])
        if index >= end - _MAX_TRAILING_ROWS and range(index) not in scopes:
            scopes.append(range(index))
        skipped = summaries if index else labels
        row_sets = ([rows[other] for other in scope if other not in skipped] for scope in scopes)
        is_last = index >= end - _MAX_TRAILING_ROWS and all(
            _is_sparse(rows[later]) or _is_statistic(rows[later]) or (label and later in labels)
            for later in range(index + 1, end)
        )
        if any(_is_summary(rows[index], label, others, is_last, parse) for others in row_sets):
            summaries.add(index)
        if index in summaries or (label and budget < 0):
            group_start = index + 1

    # After the final total come only more statistics and notes.
    first_trailing = max(summaries, default=end) + 1
    if first_trailing > 1 and all(_is_sparse(row) or _is_statistic(row) for row in rows[first_trailing:end]):
        end = min(end, first_trailing)
    if end > 1 and end - 1 not in summaries and _TOTAL_LABEL.fullmatch(labels.get(end - 1, "")):
        others = [rows[index] for index in range(end - 1) if index not in summaries]
        if _is_inexact_total(rows[end - 1], labels[end - 1], others, parse, is_strict):
            end -= 1
    return summaries | set(range(end, len(rows)))


def _find_notes_start(rows: Rows) -> int:
    def is_marked(row: Sequence[CellValue]) -> bool:
        return bool(_NOTE_PREFIX.match(str(next((cell for cell in row if cell is not None), ""))))

    body = rows[: max(1, min(len(rows) // 2, 1000))]
    if not rows or (len(rows[0]) > 1 and all(map(_is_sparse, body))):
        return len(rows)
    has_marked_data = any(map(is_marked, body))
    max_word_count = max(len(str(row[0]).split()) for row in body)
    has_sparse_data = any(map(_is_sparse, body))
    end = len(rows)
    for index in range(len(rows) - 1, 0, -1):
        row = rows[index]
        text, is_sparse = str(row[0]), _is_sparse(row)
        is_prose = len(text.split()) >= max(_MIN_NOTE_WORDS, 2 * max_word_count + 1) or (
            ": " in text and not any(": " in str(other[0]) for other in body)
        )
        # An unquoted comma splits a note into cells; "*Oslo,10" is data.
        if is_marked(row) and not has_marked_data and (is_sparse or len(row) == 1 or is_prose):
            end = index
        elif not is_sparse:
            break
        elif is_prose and not has_sparse_data:
            end = index
    return end


def _is_sparse(row: Sequence[CellValue]) -> bool:
    """Return whether only the first of several cells is filled, and with text; or one text is merged across all."""
    is_merged = len(row) > 2 and isinstance(row[0], str) and " " in row[0] and len(set(row)) == 1
    return is_merged or (len(row) > 1 and isinstance(row[0], str) and all(cell is None for cell in row[1:]))


def _is_statistic(row: Sequence[CellValue]) -> bool:
    return any(isinstance(cell, str) and _STATISTIC_LABEL.fullmatch(cell) for cell in row[:2])


def _get_summary_label(row: Sequence[CellValue]) -> str | None:
    """Return the first or second filled cell of `row` if it contains a word such as `total`."""
    cells = [cell for cell in row if cell is not None][:2]
    texts = (cell for cell in cells if isinstance(cell, str) and len(cell) <= MAX_VALUE_LENGTH)
    return next((text for text in texts if _SUMMARY_WORD.search(text)), None)


def _is_summary(
    row: Sequence[CellValue], label: str | None, others: Rows, is_last: bool, parse: QuantityParser
) -> bool:
    if label is None and not is_last:
        return False
    if len(others) > _SAMPLE_ROW_COUNT and not _exceeds_sample(row, others[:_SAMPLE_ROW_COUNT], label, parse):
        return False
    comparisons = _compare_columns(row, others, parse)
    sums = [comparison for comparison in comparisons if comparison.is_sum]
    digit_count = sum(len(comparison.value.normalize().as_tuple().digits) for comparison in sums)
    is_majority = bool(sums) and 2 * len(sums) >= len(comparisons)
    if label is not None:
        if re.search(_AVERAGE_WORDS, label, re.IGNORECASE) and is_last and len(others) > 2:  # it is also a rating
            mean_count = sum(comparison.is_mean for comparison in comparisons)
            if mean_count and 2 * mean_count >= len(comparisons):
                return True
        is_bare = bool(_TOTAL_LABEL.fullmatch(label))
        if (is_bare or label.lower().endswith("total")) and is_last:
            return bool(sums) or (len(row) > 1 and row[0] == row[1])  # a merged cell is exported as a repeated one
        if len(others) < 2:
            return label.lower().endswith("total") and label.lower() != "total" and 0 < len(sums) == len(comparisons)
        if is_bare or label.lower().endswith("total"):
            return is_majority or digit_count >= _MIN_UNLABELED_DIGITS
        # "Total Recall" is a title, and 30 can be 10 + 20 by chance.
        return is_majority and (is_last or digit_count >= _MIN_WEAK_LABEL_DIGITS)
    if len(others) < 2 or not sums:
        return False
    has_text = any(cell is not None and parse(cell) is None for cell in row)
    if not has_text and row[0] is None and others[0][0] is not None:
        return is_majority
    is_exact = len(sums) == len(comparisons) and all(comparison.value == comparison.total for comparison in sums)
    return len(others) > 3 and is_exact and digit_count >= _MIN_UNLABELED_DIGITS


def _exceeds_sample(row: Sequence[CellValue], sample: Rows, label: str | None, parse: QuantityParser) -> bool:
    """Return whether `row` can summarize a large table, which is cheaper than summing that table."""
    if label and (_TOTAL_LABEL.fullmatch(label) or _STATISTIC_LABEL.fullmatch(label)):
        return True
    comparisons = _compare_columns(row, sample, parse)
    return 2 * sum(abs(comparison.value) >= abs(comparison.total) for comparison in comparisons) >= len(comparisons)


def _is_inexact_total(
    row: Sequence[CellValue], label: str, others: Rows, parse: QuantityParser, is_strict: bool
) -> bool:
    """Decide on a last row that is labeled as a total and is not the sum, as under a list of the ten largest."""
    comparisons = _compare_columns(row, others, parse)
    if any(comparison.value > comparison.total or comparison.is_mean for comparison in comparisons):
        return len(others) > 1
    for comparison in comparisons:
        if comparison.value > comparison.maximum:
            if not is_strict:
                return True
            raise TableError(
                f"the last row is labeled {label!r}, but it has {comparison.value} where the other rows sum to "
                f"{comparison.total}; delete the row if it is a total, or move it up if it is data"
            )
    return False


def _compare_columns(row: Sequence[CellValue], others: Rows, parse: QuantityParser) -> list[_Comparison]:
    comparisons = []
    for column_index, cell in enumerate(row):
        if (quantity := parse(cell)) is None:
            continue
        quantities = [parsed for other in others if (parsed := parse(other[column_index])) is not None]
        if not quantities:
            continue
        separators = ".," if any(parsed.is_ambiguous for parsed in (quantity, *quantities)) else "."
        readings = [
            _compare_values(quantity.get_value(separator), [parsed.get_value(separator) for parsed in quantities])
            for separator in separators
        ]
        best = max(readings, key=lambda reading: (reading.is_sum, reading.is_mean))
        if best.value or best.maximum:
            comparisons.append(best)
    return comparisons


def _compare_values(value: Decimal, others: list[Decimal]) -> _Comparison:
    def get_resolution(number: Decimal) -> Decimal:
        return Decimal(1).scaleb(min(int(number.as_tuple().exponent), 0))

    total = sum(others, Decimal(0))
    # Each number may have been rounded. The relative bound keeps small integers exact.
    rounding_error = (get_resolution(total) * len(others) + get_resolution(value)) / 2
    tolerance = max(min(rounding_error, abs(value) / 50), abs(value) * Decimal("1e-9"))
    is_mean = abs(total / len(others) - value) <= max(get_resolution(value) / 2, abs(value) * Decimal("1e-9"))
    is_constant = min(others) == max(others)
    return _Comparison(value, total, max(others), abs(total - value) <= tolerance, is_mean and not is_constant)
