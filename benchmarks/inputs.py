"""Input sentences and files for the benchmarks."""

import csv
import itertools
import random
from collections.abc import Iterable, Sequence
from pathlib import Path

import treewright
from benchmarks.case import BenchmarkCase
from treewright.config.schema import RunConfig
from treewright.preprocessing.config import CorpusConfig, SplitName
from treewright.preprocessing.corpora.splits import read_split
from treewright.preprocessing.sentences import Pair


def load_case_config(case: BenchmarkCase, *defaults: str) -> RunConfig:
    preset, *overrides = case.config(*defaults)
    return treewright.load_config(preset, overrides)


def read_shuffled_pairs(corpus: CorpusConfig, split: SplitName) -> list[Pair]:
    pairs = [pair for pair in read_split(corpus, split) if isinstance(pair, Pair)]
    random.Random(0).shuffle(pairs)
    return pairs


def write_csv(path: Path, rows: Iterable[tuple[str, str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "target"), *rows])
    return path


def write_distinct_pairs(path: Path, pairs: Sequence[Pair], row_count: int) -> Path:
    """Write `row_count` pairs, each with a unique last word so that deduplication and caches have no effect."""
    numbered = zip(itertools.cycle(pairs), range(row_count), strict=False)
    return write_csv(path, ((f"{pair.text} w{index}x", pair.target) for pair, index in numbered))
