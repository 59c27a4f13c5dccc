"""Conversion between Python source and trees, including fragments. Code is parsed, never executed."""

import ast
import keyword
import re
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import takewhile
from textwrap import dedent, indent
from typing import Any, NamedTuple

from treewright.preprocessing.asdl import Grammar
from treewright.preprocessing.languages.python_ast import node_to_tree, tree_to_node
from treewright.preprocessing.trees import ProgramError, Tree

MAX_CHARACTERS = 1_000_000

_FILE = "<treewright program>"
warnings.filterwarnings("ignore", module=_FILE)  # invalid escapes in a corpus are not actionable for the user


class _Completion(NamedTuple):
    """The text that completes a fragment to a statement, and the accessor of the fragment's node in that statement."""

    constructor: str | None  # None: the statement's class name plus `Header`
    before: str = ""
    after: str = ""
    find: Callable[[Any], Any] = lambda statement: statement


_COMPLETIONS = {
    "elif": _Completion("ElifHeader", "if _: pass\n", find=lambda statement: statement.orelse[0]),
    "else": _Completion("ElseHeader", "if _: pass\n"),
    "try": _Completion("TryHeader", after="\nfinally: pass"),
    "except": _Completion("ExceptHeader", "try: pass\n", find=lambda statement: statement.handlers[0]),
    "finally": _Completion("FinallyHeader", "try: pass\n"),
    "case": _Completion("CaseHeader", "match _:\n", find=lambda statement: statement.cases[0]),
}
_BARE_HEADERS = {"ElseHeader": "else:", "TryHeader": "try:", "FinallyHeader": "finally:"}
_BODY_PLACEHOLDER = "treewright_hole"  # placeholder for a missing body


def parse_python(source: str, mode: str = "exec") -> Any:
    try:
        return ast.parse(source, _FILE, mode)
    except (SyntaxError, ValueError) as error:
        raise ProgramError(f"not valid Python: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):
        raise ProgramError("the program nests deeper than Python can parse") from None


def read_source(text: str, grammar: Grammar) -> Tree:
    if len(text) > MAX_CHARACTERS:
        raise ProgramError(f"the program has {len(text):,} characters, past the limit of {MAX_CHARACTERS:,}")
    source = dedent(text) if text.lstrip("\r\n")[:1].isspace() else text
    node, header, body = _parse_statement(source.strip())
    try:
        if header == "Decorator":
            return Tree(header, value=node_to_tree(node, "expr", grammar))
        tree = node_to_tree(node, "stmt", grammar, header)
        return (
            Tree("Clause", header=tree, body=[node_to_tree(item, "stmt", grammar) for item in body]) if body else tree
        )
    except ValueError as error:  # an integer with more digits than Python prints
        raise ProgramError(f"not valid Python: {error}") from None


def _parse_statement(source: str) -> tuple[Any, str | None, list[ast.stmt]]:
    """Return the node of `source` and, for a fragment, its constructor and its body, if any."""
    # Syntax errors are slow to raise, and no complete statement ends with a colon, except in a comment.
    ends_with_colon = source.endswith(":") and "#" not in source
    if ends_with_colon and (fragment := _parse_fragment(source)):
        return fragment
    try:
        module = parse_python(source)
    except ProgramError:
        if not ends_with_colon and (fragment := _parse_fragment(source)):
            return fragment
        raise
    if not module.body:
        raise ProgramError("the program is empty")
    return module.body[0] if len(module.body) == 1 else module, None, []


def _parse_fragment(source: str) -> tuple[Any, str, list[ast.stmt]] | None:
    """Parse one decorator, or one clause with or without a body. Return None for more, so that nothing is dropped."""
    first_word = re.split(r"\W", source, maxsplit=1)[0]
    constructor, before, after, find = _COMPLETIONS.get(first_word, _Completion(None))
    ending = (
        "\ndef _(): pass"
        if source[0] == "@"
        else f"\n case {_BODY_PLACEHOLDER}: pass"
        if first_word == "match"
        else f"\n {_BODY_PLACEHOLDER}"
    )
    for clause in (source + ending, source):
        try:
            (statement,) = parse_python(before + (indent(clause, " ") if first_word == "case" else clause) + after).body
        except (ProgramError, ValueError):
            continue
        if source[0] == "@":
            return (statement.decorator_list[0], "Decorator", []) if len(statement.decorator_list) == 1 else None
        node = find(statement)
        # Count the clauses, including the one that `before` or `after` added.
        parts = ("handlers", "cases", "orelse", "finalbody")
        blocks = [getattr(statement, "body", None), *(getattr(statement, part, None) for part in parts)]
        clause_count = sum(len(block) if index in (1, 2) else 1 for index, block in enumerate(blocks) if block)
        if clause_count != 1 + (constructor not in (None, "CaseHeader")) or (first_word == "elif" and node.orelse):
            return None
        body = getattr(node, {"else": "orelse", "finally": "finalbody", "match": "cases"}.get(first_word, "body"))
        if clause is not source:
            is_placeholder = first_word == "match" or (
                isinstance(body[0], ast.Expr) and getattr(body[0].value, "id", "") == _BODY_PLACEHOLDER
            )
            if len(body) > 1 or not is_placeholder or getattr(node, "decorator_list", None):
                return None
            body = []
        if first_word == "except" and isinstance(statement, ast.TryStar):
            constructor = "ExceptStarHeader"
        return node, constructor or f"{type(node).__name__}Header", body
    return None


def write_source(tree: Tree, grammar: Grammar) -> str:
    try:
        source = _unparse(tree, grammar)
    except (ValueError, SyntaxError) as error:  # such as bytes beyond Latin-1, or a backslash inside f"{...}"
        raise ProgramError(f"not valid Python: {error}") from None
    if not _is_python(_NAME.sub("x", source)):
        _parse_statement(source)
    return source


# Identifiers do not affect syntactic validity, and most programs are equal without them, which improves cache hits.
_KEYWORDS = "|".join([*keyword.kwlist, *keyword.softkwlist])
_NAME = re.compile(rf"\b(?!(?:{_KEYWORDS})\b)[A-Za-z_]\w*+(?!['\"])", re.ASCII)


@lru_cache(maxsize=1024)
def _is_python(source: str) -> bool:
    try:
        _parse_statement(source)
    except ProgramError:
        return False
    return True


def _unparse(tree: Tree, grammar: Grammar) -> str:
    name = tree.constructor
    if name == "Decorator":
        return f"@{ast.unparse(tree_to_node(tree['value'], grammar))}"
    if name == "Clause":
        if not tree["header"].constructor.endswith("Header"):
            raise ProgramError("a clause starts with a header")
        block = _unparse(Tree("If", test=Tree("True"), body=tree["body"], orelse=[]), grammar)
        return _unparse(tree["header"], grammar) + block.removeprefix("if True:")
    source = _BARE_HEADERS.get(name) or ast.unparse(tree_to_node(tree, grammar)).strip()
    if name == "ExceptStarHeader":
        return source.replace("except", "except*", 1)
    return f"el{source}" if name == "ElifHeader" else source


_OPENING_QUOTE = re.compile(r"""[bf]?('{3}|"{3}|['"])""")
_UNQUOTED = re.compile(r"\n *|\d+(?:\.\d+)?(?:e[+-]?\d+)?j?|\w+|\.\.\.|->|(?:\*\*|//|<<|>>|[-+*/%&|^@<>=!:])=?|\S")
_TOKEN = re.compile(
    r"(?P<open>[bf]?(?P<quote>'{3}|\"{3}|['\"]))(?P<body>(?:\\.|[^\\])*?)(?P=quote)|" + _UNQUOTED.pattern, re.DOTALL
)


def tokenize_source(source: str) -> list[str]:
    """Tokenize `write_source` output. A string becomes its quotes and words; a newline token includes its indent."""
    if "'" not in source and '"' not in source:
        return _UNQUOTED.findall(source)
    tokens = []
    for match in _TOKEN.finditer(source):
        if match["open"]:
            tokens += [match["open"], *(match["body"].split(" ") if match["body"] else ()), match["quote"]]
        else:
            tokens.append(match[0])
    return tokens


def detokenize_source(tokens: Sequence[str]) -> str:
    parts = []
    pending = iter(tokens)
    for token in pending:
        if opening := _OPENING_QUOTE.fullmatch(token):
            parts.append(f"{token}{' '.join(takewhile(opening[1].__ne__, pending))}{opening[1]} ")
        else:
            parts.append(token if token.startswith("\n") else f"{token} ")
    return "".join(parts)
