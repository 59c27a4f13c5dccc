"""Read and write f-strings independently of the interpreter's version.

From Python 3.12, `ast.unparse` may reuse the enclosing quote inside a replacement field, and its escaping of format
specifications differs between patch releases. Here the outermost quote never occurs unescaped in the body, so the
first such quote ends the literal, as `tokenize_source` assumes.
"""

import ast
import sys
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from treewright.preprocessing.trees import ProgramError

_QUOTES = ("'", '"', '"""', "'''")  # in order of preference
_TEXT_BRACES = str.maketrans({"{": "{{", "}": "}}"})
_SPECIFICATION_BRACES = str.maketrans({"{": r"\x7b", "}": r"\x7d"})  # doubling is no escape there
_HAS_PEP_701 = sys.version_info >= (3, 12)  # an expression may contain backslashes and the enclosing quote

_Segment = tuple[str, bool]  # source text, and whether it is literal text, in which quotes can be escaped


def normalize_fstring_parts(node: Any) -> list[ast.expr]:
    """The parts of an f-string or a format specification, with adjacent text merged and empty text removed.

    Python 3.12 adds empty constants and splits text at a named escape. 3.13.0 may parse a specification as a constant.
    """
    parts: list[ast.expr] = []
    values: list[Any] = node.values if isinstance(node, ast.JoinedStr) else [node]
    for is_text, group in groupby(values, lambda part: isinstance(part, ast.Constant)):
        if not is_text:
            parts += group
        elif text := "".join(part.value for part in group):
            parts.append(ast.Constant(text))
    return parts


def make_fstring_node(parts: Sequence[ast.expr]) -> ast.Name:
    """A node that `ast.unparse` writes verbatim as the f-string of `parts`, the values of a `JoinedStr`."""
    node = ast.Name("f" + _enclose(_write_parts(parts, _TEXT_BRACES, is_nested=False), is_nested=False))
    node.fstring_parts = parts  # type: ignore[attr-defined]  # an enclosing f-string writes them again
    return node


class _NestedLiterals(ast.NodeTransformer):
    """Replace the string literals of a replacement field by their source text."""

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not isinstance(node.value, str):
            return node
        return ast.Name(_enclose([(_escape_text(node.value, is_nested=True), True)], is_nested=True))

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not hasattr(node, "fstring_parts"):
            return node
        return ast.Name("f" + _enclose(_write_parts(node.fstring_parts, _TEXT_BRACES, is_nested=True), is_nested=True))


def _write_parts(parts: Sequence[Any], brace_escapes: dict[int, str], is_nested: bool) -> list[_Segment]:
    segments = []
    for part in parts:
        if isinstance(part, ast.Constant):
            segments.append((_escape_text(str(part.value), is_nested).translate(brace_escapes), True))
            continue
        field = ast.unparse(ast.FormattedValue(_NestedLiterals().visit(part.value), part.conversion, None))
        segments.append((field.removesuffix("}"), False))
        if part.format_spec:
            segments += [(":", False), *_write_parts(part.format_spec.values, _SPECIFICATION_BRACES, is_nested)]
        segments.append(("}", False))
    return segments


def _escape_text(text: str, is_nested: bool) -> str:
    unescaped = "\n\t" if is_nested and not _HAS_PEP_701 else ""
    escaped = "".join(char if char in unescaped else repr(char)[1:-1] for char in text)
    return escaped.replace(_QUOTES[-1], r"\x27" * 3) if is_nested and _HAS_PEP_701 else escaped


def _enclose(segments: Sequence[_Segment], is_nested: bool) -> str:
    """Quote the segments. Quotes in literal text are escaped only if no delimiter avoids it."""
    body = "".join(text for text, _ in segments)
    code = " ".join(text for text, is_literal in segments if not is_literal)
    quotes = [quote for quote in _QUOTES if quote not in code and (len(quote) == 3 or "\n" not in body)]
    if is_nested and _HAS_PEP_701:  # reuse a quote if necessary, so that the last is free for the outermost literal
        quotes = [quote for quote in quotes if quote != _QUOTES[-1]] or ['"']
    if not quotes:
        raise ProgramError("the literals nested in an f-string use all four kinds of quotes, so none can enclose it")
    for quote in quotes:
        if quote not in body and not body.endswith(quote[0]):
            return f"{quote}{body}{quote}"
    quote, char = quotes[0], quotes[0][0]
    body = "".join(text.replace(char, f"\\{char}") if is_literal else text for text, is_literal in segments)
    return f"{quote}{body}{quote}"
