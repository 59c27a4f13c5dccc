"""The files and records of each split of a built-in or user corpus."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import get_args

from treewright.preprocessing.config import CorpusConfig, ExampleConfig, SplitName
from treewright.preprocessing.corpora.built_in import (
    CORPORA,
    CorpusError,
    find_corpus,
    get_corpus_directory,
    get_corpus_files,
)
from treewright.preprocessing.readers.columns import ColumnLog
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.shards import Reject
from treewright.utils.redaction import redact_secrets
from treewright.utils.storage import Location

SPLITS: tuple[SplitName, ...] = get_args(SplitName)
_TRAIN_NAMES = {"train", "training"}
_EVALUATION_NAMES = {"dev", "val", "valid", "validation", "eval", "test"}


def has_split(corpus: CorpusConfig, split: SplitName) -> bool:
    return bool(getattr(corpus, split)) or (corpus.name is not None and split in find_corpus(corpus.name).splits)


def get_split_files(corpus: CorpusConfig, split: SplitName) -> list[Location]:
    """Return a split's files, downloading them if needed. A path in `corpus` overrides the built-in files."""
    if pattern := getattr(corpus, split):
        if not (files := find_files(pattern)):
            raise CorpusError(
                f"corpus.{split}: no file matches {redact_secrets(pattern)}; name a file of pairs, or a glob"
            )
        return files if files == [Location.from_uri(pattern)] else _exclude_other_splits(corpus, split, files)
    if corpus.name is None or not has_split(corpus, split):
        alternative_fix = "" if corpus.name else f", or corpus.name to one of {', '.join(CORPORA)}"
        raise CorpusError(f"the corpus has no {split} split; set corpus.{split} to a file of pairs{alternative_fix}")
    return [Location.from_uri(file) for file in get_corpus_files(corpus.name, split)]


def _exclude_other_splits(corpus: CorpusConfig, split: SplitName, matches: list[Location]) -> list[Location]:
    """A file that a split names exactly belongs to it. Among globs, the precedence is test, dev, train."""
    excluded: list[Location] = []
    for other_split in SPLITS:
        is_later = SPLITS.index(other_split) > SPLITS.index(split)
        if pattern := getattr(corpus, other_split):
            excluded += find_files(pattern) if is_later else [Location.from_uri(pattern)]
        elif is_later and corpus.name:
            directory, names = get_corpus_directory(corpus.name), find_corpus(corpus.name).files
            excluded += [Location.from_uri(directory / name.format(other_split)) for name in names]
    identities = {file.get_identity() for file in excluded}
    files = [file for file in matches if file.get_identity() not in identities]
    pattern = redact_secrets(getattr(corpus, split))
    if not files:
        raise CorpusError(
            f"corpus.{split}: every file that matches {pattern} belongs to another split; "
            "use patterns that match different files"
        )
    if split == "train" and (file := _find_evaluation_file(files)):
        raise CorpusError(
            f"corpus.train: {pattern} matches {file}, which is named like a dev or test set; name it with --dev or "
            "--test (corpus.dev, corpus.test in a config), narrow the glob, or rename the file to train on it"
        )
    return files


def _find_evaluation_file(files: list[Location]) -> Location | None:
    """A file such as `test.csv`, or `timer_eval.tsv` beside `timer_train.tsv`. `ab_test.csv` alone is not one."""
    root = os.path.commonpath([file.parent.path for file in files])
    paths = {file: file.path.removeprefix(root).casefold() for file in files}
    words = {file: set(re.findall(r"[a-z]+", path)) for file, path in paths.items()}
    has_train_file = any(names & _TRAIN_NAMES for names in words.values())
    for file, path in paths.items():
        names = words[file] if has_train_file else set(re.split(r"[/.]", path))
        if names & _EVALUATION_NAMES and not words[file] & _TRAIN_NAMES:
            return file
    return None


def read_split(corpus: CorpusConfig, split: SplitName, column_log: ColumnLog | None = None) -> Iterator[Pair | Reject]:
    """Every record of a split, in order. A reject's `row` is its index in the whole split.

    The columns read from a user's files are logged, and collected in `column_log` if it is passed.
    """
    files, column_log = get_split_files(corpus, split), column_log or ColumnLog()
    records: Iterator[Pair | Reject]
    if getattr(corpus, split):
        records = (record for file in files for record in _read_user_file(file, corpus, column_log))
    else:
        records = find_corpus(corpus.name or "").read([Path(file.path) for file in files], split)
    for row, record in enumerate(records):
        yield replace(record, row=row) if isinstance(record, Reject) else record


def add_bundled_parses(corpus: CorpusConfig, examples: ExampleConfig) -> ExampleConfig:
    """Return `examples` with the corpus's bundled parse files added, if any. The user's parse files override them."""
    directory = find_corpus(corpus.name).bundled if corpus.name else None
    if directory is None:
        return examples
    files = {
        "conllu": (str(directory / "parses.conllu"), *examples.syntax.conllu),
        "brackets": (str(directory / "parses.mrg"), *examples.syntax.brackets),
    }
    return examples.model_copy(update={"syntax": examples.syntax.model_copy(update=files)})


def find_files(pattern: str) -> list[Location]:
    """Return the files that match a path, URI or glob, sorted by name. `**` matches nested directories."""
    location = Location.from_uri(pattern)
    if location.is_file():
        return [location]
    if location.local:
        # Brackets and stars in the base directory's name are literal, not part of the pattern.
        base_directory = next(directory for directory in Path(location.path).parents if directory.is_dir())
        names = glob.glob(str(Path(location.path).relative_to(base_directory)), root_dir=base_directory, recursive=True)
        matches = [Location.from_uri(base_directory / name) for name in sorted(names)]
    elif "*" in location.path:
        glob_root = Location(location.root, location.path.partition("*")[0]).parent
        matches = [file for file in glob_root.children(recursive=True) if matches_glob(file, location)]
    else:
        matches = []
    return [file for file in matches if file.is_file()]


def matches_glob(file: Location, pattern: Location) -> bool:
    """Whether `file`, which need not exist, has a path that `pattern` matches."""
    return (
        fnmatchcase(file.path, pattern.path.replace("**/", "*"))
        and ("**" in pattern.path or file.path.count("/") == pattern.path.count("/"))
        and not file.name.startswith(".")
    )


def _read_user_file(file: Location, corpus: CorpusConfig, column_log: ColumnLog) -> Iterator[Pair | Reject]:
    from treewright.preprocessing.corpora.pairs import read_pairs

    with file.as_local() as path:
        for record in read_pairs(path, corpus.text_column, corpus.target_column, partial(column_log.add, str(file))):
            yield record if file.local else replace(record, source=str(file))
