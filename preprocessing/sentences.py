"""The source side of an example, before and after tokenization."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate

from treewright.preprocessing.column_format import ColumnFormat

CellValue = str | int | float | None


@dataclass(frozen=True, slots=True)
class Table:
    """The table that a question refers to. Column names are distinct; `types` and `rows` may be unknown.

    If `formats` is None, column types are inferred on the first query, as for a file.
    """

    name: str
    columns: tuple[str, ...]
    types: tuple[str, ...] | None = None  # "text" or "real" per column
    rows: tuple[tuple[CellValue, ...], ...] | None = None
    formats: tuple[ColumnFormat, ...] | None = field(default=None, compare=False, repr=False, kw_only=True)
    # (column index, cell) of each totals row that is still in `rows`, as for a database, and that queries exclude
    excluded_cells: tuple[tuple[int, CellValue], ...] = field(default=(), compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Pair:
    """One record of a corpus."""

    text: str
    target: str
    source: str = ""  # file and line, for messages
    line: int = 0
    table: Table | None = None
    group: str | None = None  # a held-out split never divides a group; defaults to `text`


@dataclass(frozen=True, slots=True)
class Graph:
    """Nodes are the sentence's words in order, then one node per label. Edges are directed (source, target)."""

    labels: tuple[str, ...]
    edges: tuple[tuple[int, int], ...]


@dataclass(frozen=True, slots=True)
class Sentence:
    """A tokenized sentence: the encoder's input and the decoder's copy source."""

    text: str
    words: tuple[str, ...]
    spans: tuple[tuple[int, int], ...]  # character offsets of each word in `text`
    markers: dict[str, str] = field(default_factory=dict)  # placeholder token -> its value
    table: Table | None = None
    column_words: tuple[tuple[str, ...], ...] = ()  # each column's name as words, at least one
    graph: Graph | None = None
    locale: str = "en"  # for numerals and dates. Shards store neither this field nor `reference_time`
    reference_time: datetime | None = None  # for relative dates; None is the current time

    def get_offsets(self, indices: range) -> tuple[int, int]:
        """Return the start and end in `text` of a non-empty range of words."""
        return self.spans[indices[0]][0], self.spans[indices[-1]][1]

    @property
    def size(self) -> int:
        """Total number of words, syntax nodes and column words in the encoder's input."""
        return len(self.words) + len(self.graph.labels if self.graph else ()) + sum(map(len, self.column_words))

    @classmethod
    def from_words(cls, words: Sequence[str]) -> "Sentence":
        """Build a sentence whose text is `words` joined by spaces."""
        ends = accumulate(len(word) + 1 for word in words)
        spans = tuple((end - len(word) - 1, end - 1) for word, end in zip(words, ends, strict=True))
        return cls(" ".join(words), tuple(words), spans)


class TextSpan(str):
    """A string value in a tree that records the words from which it is copied."""

    words: tuple[str, ...]
    indices: range | None  # None if the words are not yet located in a sentence

    @classmethod
    def from_words(cls, words: Sequence[str]) -> "TextSpan":
        span = cls(" ".join(words))
        span.words, span.indices = tuple(words), None
        return span

    @classmethod
    def from_indices(cls, sentence: Sentence, indices: range, value: str | None = None) -> "TextSpan":
        """`value` defaults to the substring of `sentence.text` that `indices` covers."""
        span = cls(sentence.text[slice(*sentence.get_offsets(indices))] if value is None else value)
        span.words, span.indices = sentence.words[indices.start : indices.stop], indices
        return span
