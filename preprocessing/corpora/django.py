"""DJANGO (Oda et al., 2015): lines of Python, each with a description, split by position as in TRANX."""

from collections.abc import Iterator
from pathlib import Path

from treewright.preprocessing.config import SplitName
from treewright.preprocessing.readers.file_formats import FileError
from treewright.preprocessing.sentences import Pair

_LINE_RANGES = {"train": slice(0, 16_000), "dev": slice(16_000, 17_000), "test": slice(17_000, None)}


def read_django(directory: Path, split: SplitName) -> Iterator[Pair]:
    code_file = directory / "all.code"
    texts, targets = _read_stripped_lines(directory / "all.anno"), _read_stripped_lines(code_file)
    if len(texts) != len(targets):
        raise FileError(
            f"{code_file} has {len(targets)} lines and all.anno has {len(texts)}; download the corpus again"
        )
    for index in range(len(texts))[_LINE_RANGES[split]]:
        yield Pair(texts[index], targets[index], str(code_file), index + 1)


def _read_stripped_lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return [line.strip() for line in file]
    except (OSError, UnicodeDecodeError) as error:
        raise FileError(f"{path}: cannot read it ({error}); download the corpus again") from None
