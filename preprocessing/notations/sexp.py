"""S-expressions: `(play (artist "nina simone") shuffle)`."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from treewright.preprocessing.notations.base import Notation
from treewright.preprocessing.notations.nodes import ProgramNode, make_atom
from treewright.preprocessing.notations.style import (
    STRING,
    QuotingStyle,
    check_depth,
    unquote_string,
    uses_doubled_quotes,
)
from treewright.preprocessing.trees import ProgramError

_KEYWORD = re.compile(r":[^\W\d][\w-]*")


class SexpStyle(QuotingStyle):
    choices: ClassVar[dict[str, tuple[Any, ...]]] = {"open": ("(", "( "), "close": (")", " )")}

    open: Literal["(", "( "] = "("
    close: Literal[")", " )"] = ")"
    sequence: bool = Field(False, description="A program is several items with no brackets around them.")

    @classmethod
    def suggest(cls, targets: Sequence[str], sentences: Sequence[str]) -> Self:
        # Under Lisp's rules `'a` is a symbol, so `'` is a quote only where it is closed.
        single_quoted_count = sum(bool(re.search(r"[\s(]'(?:[^'()]|'')*+'(?![^\s)])", text)) for text in targets)
        style = cls(quote="'" if single_quoted_count > sum('"' in text for text in targets) else '"', sequence=True)
        sequence_count = sum(len(node.children) > 1 for text in targets if (node := style.read(text)))
        return style.model_copy(
            update={"sequence": sequence_count > 0.1 * len(targets), "double_quotes": uses_doubled_quotes(targets)}
        )

    def parse(self, text: str) -> ProgramNode:
        stack: list[list[ProgramNode]] = [[]]
        for string, token in re.findall(rf"((?={self.quote})(?:{STRING}))|([()]|[^\s()]+)", text, re.DOTALL):
            if token == "(":
                check_depth(len(stack))
                stack.append([])
            elif token == ")":
                if len(stack) == 1:
                    raise ProgramError("a `)` closes nothing; remove it, or add its `(`")
                items = stack.pop()
                name = items.pop(0).label if items and items[0].kind == "bare" else ""
                stack[-1].append(ProgramNode("call", name, _parse_keyword_arguments(items)))
            elif token.startswith(self.quote):
                raise ProgramError(f"the string that starts {token[:40]} is never closed; add its {self.quote}")
            else:
                stack[-1].append(
                    ProgramNode("string", unquote_string(string, doubled=True)) if string else make_atom(token)
                )
        if len(stack) > 1:
            raise ProgramError(f"{len(stack) - 1} `(` never closed; add the missing `)`")
        if len(stack[0]) != 1 and not (self.sequence and stack[0]):
            raise ProgramError(f"expected one expression but found {len(stack[0])}; put brackets around them")
        return ProgramNode("list", "", tuple(stack[0])) if self.sequence else stack[0][0]

    def spell(self, node: ProgramNode) -> str:
        if node.kind not in ("call", "list"):
            return self.quoted(node.label) if node.kind == "string" else node.label
        items = [node.label] if node.label else []
        items += [f":{child.key} {self.spell(child)}" if child.key else self.spell(child) for child in node.children]
        if node.kind == "list":
            return " ".join(items)
        return self.open + " ".join(items) + self.close if items else f"{self.open})"


def _parse_keyword_arguments(items: list[ProgramNode]) -> tuple[ProgramNode, ...]:
    """Convert trailing pairs such as `:city oslo` to named arguments."""

    def is_keyword(item: ProgramNode) -> bool:
        return item.kind == "bare" and bool(_KEYWORD.fullmatch(item.label))

    start = next((index for index, item in enumerate(items) if is_keyword(item)), len(items))
    keys, values = items[start::2], items[start + 1 :: 2]
    if len(keys) != len(values) or not all(map(is_keyword, keys)) or any(map(is_keyword, values)):
        return tuple(items)
    return (*items[:start], *(value._replace(key=key.label[1:]) for key, value in zip(keys, values, strict=True)))


class Sexp(Notation):
    Options = SexpStyle
