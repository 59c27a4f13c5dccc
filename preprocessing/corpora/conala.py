"""CoNaLa (Yin et al., 2018): Python snippets from Stack Overflow. Snippets of one question stay in one split."""

from collections.abc import Iterator
from pathlib import Path

from treewright.preprocessing.config import SplitName
from treewright.preprocessing.readers.file_formats import FileError, read_rows
from treewright.preprocessing.sentences import Pair


def read_conala(directory: Path, split: SplitName) -> Iterator[Pair]:
    path = str(directory / f"conala-{split}.json")
    for row in read_rows(path):
        match row.cells:
            case {"intent": str(intent), "snippet": str(snippet), "question_id": question_id, **others}:
                yield Pair(
                    str(others.get("rewritten_intent") or intent), snippet, path, row.line, group=str(question_id)
                )
            case _:
                cause = row.error or "a record needs intent, snippet and question_id"
                raise FileError(f"{path}:{row.line}: {cause}; download the corpus again")
