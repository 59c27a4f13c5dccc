"""Parses that users supply: CoNLL-U and Penn bracket files, such as CoreNLP writes."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from treewright.preprocessing.syntax.parses import NO_PARENT, Layer, Parse, TreeBuilder, Words
from treewright.utils.errors import TreewrightError

# Treebank escapes, which parsers substitute for input tokens.
_TREEBANK_ESCAPES = {
    "-lrb-": "(",
    "-rrb-": ")",
    "-lsb-": "[",
    "-rsb-": "]",
    "-lcb-": "{",
    "-rcb-": "}",
    "``": '"',
    "''": '"',
}
_ESCAPE = re.compile("|".join(map(re.escape, _TREEBANK_ESCAPES)) + r"|\\(?=[/*])|\xa0")
_WORD_ID = re.compile(r"[0-9]{1,6}")
_OTHER_ID = re.compile(r"[0-9]+[-.][0-9]+")  # a multi-word token or an empty node
_BRACKET_TOKEN = re.compile(r"\([ \t]*[^() \t\n]*|\)|[^() \t\n]+")
_CORENLP_HEADING = re.compile(
    r"Sentence #\d|(Binary )?Constituency parse:|Sentiment-annotated binary tree:|Coreference set:"
)
_ROOT = re.compile(r"\s*\((ROOT|TOP)(?![^\s(])")


class ParseFileError(TreewrightError):
    """A parse file is missing or malformed."""


class ParseFileIndex:
    """Parses from files, indexed by their words. An exact match is preferred to a case-insensitive one."""

    def __init__(self, layer: Layer, paths: Iterable[str]) -> None:
        self._parses: dict[Words, dict[Words, Parse]] = {}
        read = read_conllu if layer == "dependency" else read_brackets
        for path in paths:
            file_parses: dict[Words, dict[Words, Parse]] = {}
            try:
                with Path(path).expanduser().open(encoding="utf-8-sig") as lines:
                    for words, parse in read(lines, path):
                        file_parses.setdefault(_normalize_words(words), {})[words] = parse
            except (OSError, UnicodeDecodeError) as error:
                raise ParseFileError(f"{path}: cannot read the parses ({error}); name a file saved as UTF-8") from None
            if not file_parses:
                raise ParseFileError(f"{path}: it holds no {layer} parse; name the parser's output")
            self._parses |= file_parses

    def find(self, words: Words) -> Parse | None:
        variants = self._parses.get(_normalize_words(words)) if self._parses else None
        return variants.get(words, next(reversed(variants.values()))) if variants else None


def _normalize_words(words: Words) -> Words:
    return tuple(_ESCAPE.sub(_unescape, word.casefold()) for word in words)


def _unescape(match: re.Match[str]) -> str:
    return " " if match[0] == "\xa0" else _TREEBANK_ESCAPES.get(match[0], "")


def read_conllu(lines: Iterable[str], origin: str) -> Iterator[tuple[Words, Parse]]:
    """Sentences of CoNLL-U or CoNLL-X (ten columns), or of CoreNLP's `conll` format (seven)."""
    rows: list[tuple[int, str, int, str]] = []
    for line_number, line in enumerate(lines, 1):
        if not line.strip() or line.startswith("#"):
            continue
        cells = [cell.strip() for cell in line.strip().split("\t" if "\t" in line.strip() else None)]
        if _OTHER_ID.fullmatch(cells[0]):
            continue
        head, label = cells[5:7] if len(cells) == 7 else cells[6:8] if len(cells) > 7 else ("", "")
        if not (_WORD_ID.fullmatch(cells[0]) and (head == "_" or _WORD_ID.fullmatch(head)) and label):
            raise ParseFileError(
                f"{origin}:{line_number}: not a word of a dependency parse; "
                "write tab-separated CoNLL-U with numbers in columns 1 (ID) and 7 (HEAD), and a relation in column 8"
            )
        if int(cells[0]) == 1 and rows:
            yield _build_dependency_parse(rows, origin)
            rows = []
        if int(cells[0]) != len(rows) + 1:
            raise ParseFileError(f"{origin}:{line_number}: word {cells[0]} is out of order; number it {len(rows) + 1}")
        # CoreNLP writes no head for a word that it omits from its graph, such as punctuation.
        rows.append((line_number, cells[1], NO_PARENT if head == "_" else int(head) - 1, label))
    if rows:
        yield _build_dependency_parse(rows, origin)


def _build_dependency_parse(rows: list[tuple[int, str, int, str]], origin: str) -> tuple[Words, Parse]:
    line_numbers, words, heads, labels = zip(*rows, strict=True)
    if len(words) > 1 and set(heads) == {NO_PARENT}:
        raise ParseFileError(
            f"{origin}:{line_numbers[0]}: no word of this sentence has a head; run a dependency parser"
        )
    rooted = {NO_PARENT}
    for word in range(len(words)):
        visited: set[int] = set()
        while word not in rooted:
            visited.add(word)
            if heads[word] >= len(words) or heads[word] in visited:
                cause = "closes a cycle" if heads[word] in visited else f"is past the sentence's {len(words)} words"
                raise ParseFileError(f"{origin}:{line_numbers[word]}: head {heads[word] + 1} {cause}; correct it")
            word = heads[word]
        rooted |= visited
    return words, Parse(heads, labels)


def read_brackets(lines: Iterable[str], origin: str) -> Iterator[tuple[Words, Parse]]:
    """Trees in Penn brackets, on one line or many. Of CoreNLP's text output, only the constituency parses are read."""
    tree, first_line, is_empty_element = TreeBuilder(), 0, False
    previous_line, is_corenlp = "", False
    for line_number, line in enumerate(lines, 1):
        if not tree.open_nodes:
            is_corenlp = is_corenlp or bool(_CORENLP_HEADING.match(line))
            starts_tree = (
                _starts_corenlp_parse(line, previous_line) if is_corenlp else line.lstrip().startswith(("(", ")"))
            )
            previous_line = line if line.strip() else previous_line
            if not starts_tree:
                continue
            first_line = line_number
        for token in _BRACKET_TOKEN.findall(line):
            if token.startswith("("):
                label = token[1:].strip()
                if tree.open_nodes and label == "ROOT" and tree.words:
                    raise _make_unclosed_error(origin, first_line)
                is_empty_element = label == "-NONE-"  # a treebank trace, which is not a word of the sentence
                tree.open(label)
            elif not tree.open_nodes:
                raise ParseFileError(
                    f"{origin}:{line_number}: {token[:40]!r} lies outside any tree; balance the brackets"
                )
            elif token == ")":
                is_empty_element = False
                tree.close()
                if not tree.open_nodes:
                    if tree.words:
                        yield tuple(tree.words), tree.parse()
                    tree = TreeBuilder()
            elif not is_empty_element:
                tree.word(token)
    if tree.open_nodes:
        raise _make_unclosed_error(origin, first_line)


def _starts_corenlp_parse(line: str, previous_line: str) -> bool:
    """The echoed sentence, coreference links, entity mentions, and binarized and sentiment trees may start with `(`."""
    if previous_line.startswith("Constituency parse:"):
        return line.lstrip().startswith("(")
    return not _CORENLP_HEADING.match(previous_line) and bool(_ROOT.match(line))  # older versions print no heading


def _make_unclosed_error(origin: str, line: int) -> ParseFileError:
    return ParseFileError(f"{origin}:{line}: the tree that starts here is never closed; add the missing ')'")
