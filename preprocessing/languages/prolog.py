r"""Prolog goals as JOBS writes them: `job ( ANS ) , \+ req_deg ( ANS )`, or `answer(A,(job(A),const(A,'c++')))`."""

import re
from collections.abc import Hashable
from itertools import count
from pathlib import Path
from string import ascii_uppercase

from pydantic import Field, field_validator

from treewright.preprocessing.languages.logic import (
    LogicalForms,
    LogicOptions,
    Term,
    Variable,
    is_alpha_equivalent,
    serialize_term,
)
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.trees import ProgramError, Tree, map_primitives

_NOT = "\\+"
_ATOM = re.compile(r"""'(?:[^'\\\n]|\\.|'')*+'|"(?:[^"\\\n]|\\.|"")*+"|[^\s(),;'"\\\[\]]*[^\s(),;'"\\\[\].]""")
_TOKEN = re.compile(rf"{_ATOM.pattern}|\\\+|['\"].*|\.+|\S")
_END = ""


class PrologOptions(LogicOptions):
    compact: bool = Field(False, description="Write `job(A),loc(A,austin)`, with no spaces. Both are read.")
    variables: str = Field(
        r"ANS|[A-Z]\d*|_\w*", description="A regular expression for variables. Other names, like `IBM`, are constants."
    )
    rename_variables: bool = Field(
        False, description="Train on variables named A, B, C in order of use, and ignore names in `exact_match`."
    )

    @field_validator("variables")
    @classmethod
    def _validate_pattern(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None
        return pattern


class Prolog(LogicalForms):
    grammar_file = Path(__file__).with_suffix(".asdl")
    Options = PrologOptions
    connectives = (",", ";")

    def read(self, text: str) -> Tree:
        parser = _PrologParser(text.strip().removesuffix("."), re.compile(self.options.variables))
        tree = parser.parse_disjunction()
        parser.expect(_END)
        return tree

    def write(self, tree: Tree) -> str:
        return ("" if self.options.compact else " ").join(self.to_tokens(tree))

    def to_tokens(self, tree: Tree) -> list[str]:
        tree = _unwrap(tree)
        match tree.constructor:
            case "Variable" | "Literal":
                return list(tree.fields.values())
            case "Nested":
                return self._to_bracketed_tokens(tree["goal"], "And", "Or")
            case "Apply":
                return [
                    tree["predicate"],
                    "(",
                    *_join_with_commas([self.to_tokens(item) for item in tree["arguments"]]),
                    ")",
                ]
            case "And":
                return _join_with_commas([self._to_bracketed_tokens(item, "And", "Or") for item in tree["arguments"]])
            case "Not":
                tokens = self._to_bracketed_tokens(tree["argument"], "And", "Or")
                # With no space after it, `\+(a,b)` would be a call with two arguments.
                return (
                    [_NOT, "(", *tokens, ")"] if self.options.compact and tokens[0] in ("(", _NOT) else [_NOT, *tokens]
                )
        if self.options.compact:
            return [
                *self._to_bracketed_tokens(tree["left"], "And", "Or"),
                ";",
                *self._to_bracketed_tokens(tree["right"], "And", "Not"),
            ]
        return [
            *self._to_bracketed_tokens(tree["left"], "Apply", "Or"),
            ";",
            *self._to_bracketed_tokens(tree["right"], "Apply", "And"),
        ]

    def _to_bracketed_tokens(self, goal: Tree, *constructors: str) -> list[str]:
        tokens = self.to_tokens(goal)
        return ["(", *tokens, ")"] if _unwrap(goal).constructor in constructors else tokens

    def accepts(self, primitive: str, token: str) -> bool:
        is_variable = bool(re.fullmatch(self.options.variables, token))
        return bool(_ATOM.fullmatch(token)) and is_variable == (primitive == "var")

    def mask(self, tree: Tree, sentence: Sentence) -> Tree:
        tree = super().mask(tree, sentence)
        if not self.options.rename_variables:
            return tree
        variables = dict.fromkeys(node["variable"] for node in tree.walk() if node.constructor == "Variable")
        unused_names = (f"{letter}{suffix or ''}" for suffix in count() for letter in ascii_uppercase)
        names = {name: name if name == "_" else next(unused_names) for name in variables}
        return map_primitives(tree, self.grammar, lambda field, value: names[value] if field.type == "var" else value)

    def head(self, tree: Tree) -> str:
        return str(tree.fields.get("predicate", f"~{tree.constructor}"))  # connectives sort last

    def canonical(self, tree: Tree) -> Hashable:
        """tranX's rule: conjunct order is ignored; the order of `;` operands and variable names are significant."""
        return serialize_term(self.term(tree), (",",))

    def matches(self, gold: Tree, predicted: Tree) -> bool:
        if self.options.rename_variables:
            return is_alpha_equivalent(self.term(gold), self.term(predicted), (",",))
        return super().matches(gold, predicted)

    def term(self, tree: Tree) -> Term:
        tree = _unwrap(tree)
        match tree.constructor:
            case "Variable":
                return ("(anonymous)",) if tree["variable"] == "_" else Variable(tree["variable"])
            case "Literal":
                literal: str = tree["literal"]
                return literal[1:-1] if literal.startswith("'") else literal
            case "Nested":
                return self.term(tree["goal"])
            case "Not":
                return _NOT, self.term(tree["argument"])
            case "Or":
                return ";", self.term(tree["left"]), self.term(tree["right"])
        return tree.fields.get("predicate", ","), *map(self.term, tree["arguments"])


def _unwrap(tree: Tree) -> Tree:
    """Replace a conjunction of one goal by that goal."""
    while tree.constructor == "And" and len(tree["arguments"]) == 1:
        tree = tree["arguments"][0]
    return tree


def _join_with_commas(parts: list[list[str]]) -> list[str]:
    return [token for part in parts for token in (",", *part)][1:]


class _PrologParser:
    """A recursive descent parser. Precedence from lowest to highest: `;`, `,`, negation."""

    def __init__(self, text: str, variables: re.Pattern[str]) -> None:
        self.pending: list[str] = [_END, _END, *reversed(_TOKEN.findall(text))]
        self.variables = variables

    def accept(self, token: str) -> bool:
        if is_match := self.pending[-1] == token:
            self.pending.pop()
        return is_match

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.make_error(f"`{token}`" if token else "`,` or the end")

    def make_error(self, expected: str) -> ProgramError:
        actual = f"`{self.pending[-1][:40]}`" if self.pending[-1] else "the end"
        return ProgramError(f"expected {expected} but found {actual}; write goals as `job(A), \\+ loc(A, 'new york')`")

    def parse_disjunction(self) -> Tree:
        goals = [self.parse_goal()]
        while self.accept(","):
            goals.append(self.parse_goal())
        left = goals[0] if len(goals) == 1 else Tree("And", arguments=goals)
        return Tree("Or", left=left, right=self.parse_disjunction()) if self.accept(";") else left

    def parse_goal(self) -> Tree:
        if self.accept(_NOT):
            return Tree("Not", argument=self.parse_goal())
        if self.accept("("):
            tree = self.parse_disjunction()
        else:
            predicate = self.parse_atom("a predicate")
            self.expect("(")
            tree = Tree("Apply", predicate=predicate, arguments=[self.parse_argument()])
            while self.accept(","):
                tree["arguments"].append(self.parse_argument())
        self.expect(")")
        return tree

    def parse_argument(self) -> Tree:
        if self.pending[-1] in ("(", _NOT) or self.pending[-2] == "(":
            return Tree("Nested", goal=self.parse_goal())
        name = self.parse_atom("an argument")
        return Tree("Variable", variable=name) if self.variables.fullmatch(name) else Tree("Literal", literal=name)

    def parse_atom(self, expected: str) -> str:
        if not _ATOM.fullmatch(self.pending[-1]):
            raise self.make_error(expected)
        return self.pending.pop()
