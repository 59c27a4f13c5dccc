"""Choosing the columns of sentences and programs, by their names and their values."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from treewright.preprocessing.readers.delimited import has_brackets
from treewright.preprocessing.readers.file_formats import FileError, is_blank

logger = logging.getLogger(__name__)

Columns = dict[str, str]  # a column's name or number for each role: `text`, and `target` if programs are read
RequestedColumns = Mapping[str, str | None]  # None asks for detection

# The usual names for each role, in tiers of falling priority.
NAMES = {
    "text": (
        "text",
        "sentence utterance question input source src prompt nl instruction request",
        "query command description message",
    ),
    "target": (
        "target",
        "program logicalform lf parse semanticparse output tgt mr code snippet completion toolcall toolcalls call sql",
        "query command form label answer answers actions calls functioncall tree json",
    ),
}
_SENTENCE_NAMES = {"text", "sentence", "utterance", "question", "nl"}  # these rarely mean anything else
_METADATA_NAMES = {"source", "src", "description"}  # these often do
_ANNOTATION_NAMES = {"note", "notes", "comment", "comments", "remark", "remarks"}


@dataclass
class ColumnLog:
    """The columns read from each file. Each distinct choice is logged once, so a glob does not flood the log."""

    by_file: dict[str, Columns] = field(default_factory=dict)
    _logged: set[str] = field(default_factory=set)

    def add(self, file: str, columns: Columns) -> None:
        self.by_file[file] = columns
        if (description := format_columns(columns)) not in self._logged:
            self._logged.add(description)
            logger.info("%s: %s", file, description)


def format_columns(columns: Columns) -> str:
    contents = {"text": "sentences", "target": "programs"}
    return ", ".join(
        f"{contents[role]} from column {name if name.isdecimal() else repr(name)}" for role, name in columns.items()
    )


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name


def match_names(names: Sequence[str], role: str, requested: str | None = None) -> list[str]:
    """The names equal to `requested` or, without it, those in the highest tier of the role's usual names."""
    if requested in names:
        return [name for name in names if name == requested]
    tiers = [[normalize_name(requested)]] if requested else [tier.split() for tier in NAMES[role]]
    return next((matches for tier in tiers if (matches := [n for n in names if normalize_name(n) in tier])), [])


def format_column_fix(requested: RequestedColumns, identifier: str = "name or number") -> str:
    if missing := [repr(name) for name in requested.values() if name]:
        return f"it has no column {' or '.join(missing)}"
    flags = " and ".join(f"--{role}" for role in requested)
    keys = ", ".join(f"corpus.{role}_column" for role in requested)
    return f"it is not clear which to read; pass the {identifier} with {flags} ({keys} in a config)"


def choose_columns(
    path: str, header: Sequence[str], sample: Sequence[Mapping[str, Any]], requested: RequestedColumns
) -> Columns:
    """The column for each role in `requested`. Raises FileError, listing the candidates, if one is ambiguous."""
    counts = Counter(name for fields in sample for name in fields)
    names = [name for name in header if name] or list(counts)
    if not header and all(name.isdecimal() for name in names):  # a stray cell makes no column
        names = sorted((name for name in names if 2 * counts[name] >= len(sample)), key=int)
    values = {name: [row[name] for row in sample if not is_blank(row.get(name))] for name in names}
    columns: Columns = {}

    def list_unassigned() -> list[str]:
        return [name for name in names if name not in columns.values()]

    def assign(role: str, candidates: Sequence[str]) -> None:
        if len(candidates) == 1:
            columns[role] = candidates[0]
            return
        message = f"{path}: its columns are {', '.join(map(repr, names))}, and "
        if not candidates:
            raise FileError(message + format_column_fix({role: requested[role]}))
        open_roles = dict.fromkeys(other for other in requested if other not in columns)
        raise FileError(
            f"{message}the candidates for the {role} are {', '.join(map(repr, candidates))}, "
            f"so {format_column_fix(open_roles)}"
        )

    for role, name in requested.items():
        if name:
            matches = match_names(list_unassigned(), role, name)
            if not matches and name.isdecimal() and 0 < int(name) <= len(header or names):
                matches = [(header or names)[int(name) - 1] or name]
            assign(role, matches)
    if len(list_unassigned()) < len(requested) - len(columns):
        raise FileError(
            f"{path}: found one column, and pairs need two; separate the sentence from its program with a tab, "
            "or with a comma and put quotes around cells that hold commas"
        )
    if "target" in requested.keys() - columns.keys():
        if candidates := _list_target_candidates(list_unassigned(), values, "text" in columns):
            assign("target", candidates)
        elif not columns and len(names) == 2:  # a sentence and its program, in either order
            by_brackets = sorted(names, key=lambda name: _is_mostly(_is_program, values[name]))
            assign("text", match_names(names, "text") or by_brackets[:1])
    if "text" not in columns:
        assign("text", _list_text_candidates(list_unassigned(), values))
    if "target" in requested.keys() - columns.keys():
        varying = [name for name in list_unassigned() if len(set(map(str, values[name]))) > 1]
        is_only_program = len(varying) == 1 and _is_mostly(_is_program, values[varying[0]])
        assign("target", varying if is_only_program else list_unassigned())  # a constant, such as a domain, is metadata
    return {role: columns[role] for role in requested}


def _list_target_candidates(names: Sequence[str], values: Mapping[str, list[Any]], has_text: bool) -> list[str]:
    """The columns that are named like programs, with any other that contradicts a vague name."""
    matches = match_names(names, "target")
    if not matches or normalize_name(matches[0]) not in NAMES["target"][-1].split():
        return matches
    others = [name for name in names if name not in matches]
    if not (has_text or match_names(others, "text")):  # `query` or `command` names the sentences
        matches = [name for name in matches if not match_names([name], "text")]
    if not matches or any(_is_mostly(_is_program, values[name]) for name in matches):
        return matches
    return matches + [n for n in others if _is_mostly(_is_program, values[n]) and not match_names([n], "text")]


def _list_text_candidates(names: Sequence[str], values: Mapping[str, list[Any]]) -> list[str]:
    """The columns that may hold the sentences. A name alone is not enough: `source` may hold `web` or `app`."""

    def select(candidates: Sequence[str], vocabulary: set[str]) -> list[str]:
        return [name for name in candidates if normalize_name(name) in vocabulary]

    def is_categorical(name: str) -> bool:
        return 4 * len(set(map(str, values[name]))) <= len(values[name])

    textual = [name for name in names if _is_mostly(_is_text, values[name])]
    textual = [
        name for name in textual if normalize_name(name) in _SENTENCE_NAMES or not _is_mostly(_is_program, values[name])
    ] or textual
    textual = [name for name in textual if normalize_name(name) not in _ANNOTATION_NAMES] or textual
    prose = [name for name in textual if _is_mostly(_is_prose, values[name])]
    if candidates := select(prose, _SENTENCE_NAMES) or select(names, {"text"}):
        return candidates
    named = [name for name in names if match_names([name], "text") and normalize_name(name) not in _METADATA_NAMES]
    if all(name.isdecimal() for name in names):  # no header: a one-word cell may be part of a sentence with a comma
        return textual or list(names)
    # A named column stays a candidate unless its values are clearly no sentences: row numbers, ids or programs.
    plausible = [name for name in named if name in textual or not _is_mostly(_is_token_or_program, values[name])]
    if set(plausible) & set(prose):
        prose = [name for name in prose if not is_categorical(name)]
    candidates = plausible + prose or named + textual or list(names)
    return [name for name in names if name in candidates]


def _is_mostly(predicate: Callable[[Any], bool], values: Sequence[Any]) -> bool:
    return 2 * sum(map(predicate, values)) > len(values)


def _is_text(value: Any) -> bool:
    """False for numbers, timestamps, identifiers, addresses and nested values."""
    if not isinstance(value, str):
        return False
    if value.isascii() and len(value.split()) == 1 and re.search(r"[\d@/]", value):
        return False
    return sum(map(str.isalpha, value)) > sum(map(str.isdigit, value))


def _is_prose(value: Any) -> bool:
    """Several words, or a script that may be written without spaces."""
    return _is_text(value) and (len(value.split()) > 1 or max(value) >= "\N{THAI CHARACTER KO KAI}")


def _is_program(value: Any) -> bool:
    return has_brackets(str(value))


def _is_token_or_program(value: Any) -> bool:
    return len(str(value).split()) == 1 or _is_program(value)
