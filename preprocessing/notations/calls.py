"""Function calls: `f(a, g('b c'), _)`, with keyword arguments and lists."""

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

# An unquoted value may contain spaces, as in `cityid(new york, _)`, or be an operator, as in `filter(age, >=, 3)`.
_WORD = r"""[^\s()\[\]{},;='"][^\s()\[\]{},;="]*+"""
_TOKEN = re.compile(rf"({STRING})|([<>!=]=|{_WORD}(?: ++{_WORD})*+)|(\S)", re.DOTALL)
_Token = tuple[str, str, str]  # (string, unquoted value, punctuation); only one is non-empty
_CLOSING_BRACKETS = {"(": ")", "[": "]"}


class CallStyle(QuotingStyle):
    choices: ClassVar[dict[str, tuple[Any, ...]]] = {
        "open": ("(", "( ", " (", " ( "),
        "close": (")", " )"),
        "comma": (", ", ",", " , "),
        "equals": ("=", " = "),
        "quote": ("'", '"'),
        "swap_quotes": (False, True),
        "end": ("", ".", " .", ";"),
        "between": ("; ", ";", " ; ", ", ", ",", " , ", " ", "\n"),
    }

    open: Literal["(", "( ", " (", " ( "] = "("
    close: Literal[")", " )"] = ")"
    comma: Literal[", ", ",", " , "] = ", "
    equals: Literal["=", " = "] = "="
    end: Literal["", ".", " .", ";"] = ""
    sequence: bool = Field(False, description="A program may be several calls.")
    between: Literal["; ", ";", " ; ", ", ", ",", " , ", " ", "\n"] = Field("; ", description="What separates them.")

    @classmethod
    def suggest(cls, targets: Sequence[str], sentences: Sequence[str]) -> Self:
        programs = [node.children for text in targets if (node := cls(sequence=True).read(text))]
        return cls(sequence=sum(len(items) > 1 for items in programs) > 1, double_quotes=uses_doubled_quotes(targets))

    def parse(self, text: str) -> ProgramNode:
        tokens: list[_Token] = [("", "", ""), *reversed(_TOKEN.findall(re.sub(r"(?<=\)) ?[.;]\Z", "", text.strip())))]
        items = [_parse_value(tokens, 1)]
        while self.sequence and any(tokens[-1]) and items[-1].kind == "call":
            _accept_token(tokens, ";") or _accept_token(tokens, ",")
            items.append(_parse_value(tokens, 1))
        if any(tokens[-1]) or (len(items) > 1 and not all(item.kind == "call" and item.label for item in items)):
            raise _make_syntax_error("the end", tokens)
        if items[0].kind == "bare" and " " in items[0].label:
            raise ProgramError("expected a call, such as `play('blue')`, but found only words")
        return ProgramNode("list", "", tuple(items)) if self.sequence else items[0]

    def spell(self, node: ProgramNode) -> str:
        items = node.children if self.sequence else [node]
        return self.between.join(map(self._serialize_node, items)) + (
            self.end if items and items[-1].kind == "call" else ""
        )

    def _serialize_node(self, node: ProgramNode) -> str:
        key = "" if node.key is None else node.key + self.equals
        if node.kind not in ("call", "list"):
            return key + (self.quoted(node.label) if node.kind == "string" else node.label)
        start, close = self.open if node.label else self.open.lstrip(), str(self.close)
        if node.kind == "list":
            start, close = start.replace("(", "["), close.replace(")", "]")
        arguments = self.comma.join(map(self._serialize_node, node.children))
        return key + node.label + start + (arguments + close if arguments else close.strip())


def _accept_token(tokens: list[_Token], punctuation: str) -> bool:
    if is_match := tokens[-1][2] == punctuation:
        tokens.pop()
    return is_match


def _make_syntax_error(expected: str, tokens: list[_Token]) -> ProgramError:
    actual = f"`{''.join(tokens[-1])[:40]}`" if any(tokens[-1]) else "the end"
    return ProgramError(f"expected {expected} but found {actual}; write calls as `f(a, g('b c'), key=1)`")


def _parse_value(tokens: list[_Token], depth: int) -> ProgramNode:
    check_depth(depth)
    string, word, punctuation = tokens[-1]
    if not (string or word or punctuation in ("(", "[", "=")):
        raise _make_syntax_error("a value", tokens)
    tokens.pop()
    if string:
        return ProgramNode("string", unquote_string(string, doubled=True))
    if punctuation in _CLOSING_BRACKETS:
        return ProgramNode(
            "call" if punctuation == "(" else "list",
            "",
            _parse_arguments(tokens, _CLOSING_BRACKETS[punctuation], depth),
        )
    if word and " " not in word and _accept_token(tokens, "("):
        return ProgramNode("call", word, _parse_arguments(tokens, ")", depth))
    return make_atom(word or punctuation)


def _parse_arguments(tokens: list[_Token], closing_bracket: str, depth: int) -> tuple[ProgramNode, ...]:
    arguments: list[ProgramNode] = []
    while not _accept_token(tokens, closing_bracket):
        argument = _parse_value(tokens, depth + 1)
        if argument.kind == "bare" and closing_bracket == ")" and _accept_token(tokens, "="):
            argument = _parse_value(tokens, depth + 1)._replace(key=argument.label)
        elif arguments and arguments[-1].key:
            raise ProgramError(f"an argument without a name follows `{arguments[-1].key}=`; put it first")
        arguments.append(argument)
        if tokens[-1][2] != closing_bracket and not _accept_token(tokens, ","):
            raise _make_syntax_error(f"`,` or `{closing_bracket}`", tokens)
    return tuple(arguments)


class Calls(Notation):
    Options = CallStyle
