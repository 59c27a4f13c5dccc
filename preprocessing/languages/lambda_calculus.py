"""Lambda calculus as GEO and ATIS write it: `( lambda $0 e ( and ( state:t $0 ) ( next_to:t $0 s0 ) ) )`."""

import re
from collections.abc import Callable, Hashable
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import Field

from treewright.preprocessing.languages.logic import LogicalForms, LogicOptions, Term, Variable, flatten_conjuncts
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.trees import ProgramError, Tree

# The logical operators, with their constructors and fields. Any other head is a predicate.
_OPERATORS: dict[str, tuple[str, tuple[str, ...]]] = {
    "lambda": ("Lambda", ("variable", "type", "body")),
    **{head: (head.title(), ("variable", "domain", "body")) for head in ("argmax", "argmin", "sum")},
    **{head: (head.title(), ("variable", "body")) for head in ("count", "exists", "max", "min", "the")},
    "not": ("Not", ("argument",)),
    "and": ("And", ("arguments",)),
    "or": ("Or", ("arguments",)),
    "=": ("Equal", ("left", "right")),
    "<": ("LessThan", ("left", "right")),
    ">": ("GreaterThan", ("left", "right")),
}
_HEADS = {constructor: head for head, (constructor, _) in _OPERATORS.items()}
_LEAF_FIELDS = {"Variable": "variable", "Entity": "entity", "Number": "number"}
_LEAF_TYPES = {"var": "Variable", "entity": "Entity", "number": "Number"}
_ATOM = re.compile(r"[^\s()]+")


class LambdaOptions(LogicOptions):
    outer_brackets: bool = Field(True, description="Write the outermost brackets. Forms are read with or without.")


class LambdaCalculus(LogicalForms):
    grammar_file = Path(__file__).with_suffix(".asdl")
    Options = LambdaOptions
    connectives = ("and", "or")

    def read(self, text: str) -> Tree:
        items: list[Any] = []
        stack: list[list[Any]] = []
        for token in text.replace("(", " ( ").replace(")", " ) ").split():
            if token == "(":
                stack.append(items)
                items = []
            elif token != ")":
                items.append(token)
            elif stack:
                stack[-1].append(_build_application(items))
                items = stack.pop()
            else:
                raise ProgramError("a `)` closes nothing; remove it, or add its `(`")
        if stack:
            raise ProgramError(f"{len(stack)} `(` never closed; add the missing `)`")
        if not items:
            raise ProgramError("the logical form is empty")
        return _build_expression(items[0]) if len(items) == 1 else _build_application(items)

    def write(self, tree: Tree) -> str:
        text = _serialize(tree)
        return text if self.options.outer_brackets or tree.constructor in _LEAF_FIELDS else text[2:-2]

    def to_tokens(self, tree: Tree) -> list[str]:
        tokens = _serialize(tree).split()
        return tokens[1:-1] or tokens  # the outermost brackets are redundant and would add two decoder steps

    def accepts(self, primitive: str, token: str) -> bool:
        if not _ATOM.fullmatch(token):
            return False
        if primitive in _LEAF_TYPES:
            return _build_expression(token).constructor == _LEAF_TYPES[primitive]
        return primitive != "pred" or token not in _OPERATORS

    def mask(self, tree: Tree, sentence: Sentence) -> Tree:
        tree = super().mask(tree, sentence)
        return self.read(_serialize(tree)) if sentence.markers else tree  # a number's placeholder is an entity

    def without_names(self, tree: Tree) -> Tree:
        """Rename each bound variable to `#` and its de Bruijn index."""
        nameless: Tree = _rename_variables(tree, (), lambda name: (name, "#"), _to_de_bruijn)
        return nameless

    def with_names(self, tree: Tree, like: Tree) -> Tree:
        """Number binders in order, starting from the number of the first binder in `like`."""
        first_variable = next((node["variable"] for node in like.walk() if "variable" in node.fields), "$0")
        if not (match := re.fullmatch(r"(\$\D*)([0-9]{1,9})", first_variable)):
            raise ProgramError("the variables are not numbered, so there is no telling what to call a new one")
        names = (f"{match[1]}{number}" for number in count(int(match[2])))
        named: Tree = _rename_variables(tree, (), lambda _: (name := next(names), name), _from_de_bruijn)
        return named

    def head(self, tree: Tree) -> str:
        return _HEADS.get(tree.constructor) or tree[_LEAF_FIELDS.get(tree.constructor, "predicate")]

    def canonical(self, tree: Tree) -> Hashable:
        """tranX's rule: conjuncts with different heads may swap, and variables keep their names."""
        return _serialize(self.sort_conjuncts(tree))

    def term(self, tree: Tree, bound: tuple[str, ...] = ()) -> Term:
        """A bound variable is represented by its de Bruijn index."""
        if tree.constructor == "Variable":
            name = tree["variable"]
            return ("(bound)", str(bound.index(name))) if name in bound else Variable(name)
        if tree.constructor in _LEAF_FIELDS:
            return self.head(tree)
        arguments = _get_arguments(tree)
        if "variable" in tree.fields:
            bound = (arguments.pop(0), *bound)
        return self.head(tree), *(self.term(item, bound) if isinstance(item, Tree) else item for item in arguments)


def _rename_variables(
    value: Any,
    bound: tuple[str, ...],
    bind: Callable[[str], tuple[str, str]],
    resolve: Callable[[str, tuple[str, ...]], str],
) -> Any:
    """`bind` returns a binder's lookup name and output name; `resolve` renames a use. Flattens nested conjunctions."""
    if isinstance(value, list):
        return [_rename_variables(item, bound, bind, resolve) for item in value]
    if not isinstance(value, Tree):
        return value
    if value.constructor == "Variable":
        return Tree("Variable", variable=resolve(value["variable"], bound))
    fields = dict(value.fields)
    if "variable" in fields:
        lookup_name, fields["variable"] = bind(fields["variable"])
        bound = (lookup_name, *bound)
    fields = {name: _rename_variables(field_value, bound, bind, resolve) for name, field_value in fields.items()}
    if value.constructor == "And":
        fields["arguments"] = flatten_conjuncts(fields["arguments"])
    return Tree(value.constructor, **fields)


def _to_de_bruijn(name: str, bound: tuple[str, ...]) -> str:
    return f"#{bound.index(name)}" if name in bound else name


def _from_de_bruijn(name: str, bound: tuple[str, ...]) -> str:
    if name[0] != "#":
        return name
    if int(name[1:]) >= len(bound):
        raise ProgramError("a variable has no binder")
    return bound[int(name[1:])]


def _build_expression(item: Tree | str) -> Tree:
    if isinstance(item, Tree):
        return item
    if item[0] == "$":
        return Tree("Variable", variable=item)
    return Tree("Number", number=item) if item[0].isdigit() else Tree("Entity", entity=item)


def _build_application(items: list[Any]) -> Tree:
    if len(items) < 2 or isinstance(items[0], Tree):
        raise ProgramError("brackets hold a name and then its arguments, as in `( state $0 )`")
    head, *arguments = items
    if head not in _OPERATORS:
        return Tree("Apply", predicate=head, arguments=[_build_expression(item) for item in arguments])
    constructor, names = _OPERATORS[head]
    if names == ("arguments",):
        return Tree(constructor, arguments=[_build_expression(item) for item in arguments])
    fields = dict(zip(names, arguments, strict=False))
    variable = fields.get("variable", "$")
    if len(arguments) != len(names) or isinstance(fields.get("type"), Tree) or str(variable)[0] != "$":
        usage = " ".join("$0" if name == "variable" else name.upper() for name in names)
        raise ProgramError(f"`{head}` is written `( {head} {usage} )`")
    for name in names:
        if name not in ("variable", "type"):
            fields[name] = _build_expression(fields[name])
    return Tree(constructor, **fields)


def _get_arguments(tree: Tree) -> list[Any]:
    if "arguments" in tree.fields:
        return list(tree["arguments"])
    return [tree[name] for name in _OPERATORS[_HEADS[tree.constructor]][1]]


def _serialize(item: Tree | str) -> str:
    if isinstance(item, str):
        return item
    if item.constructor in _LEAF_FIELDS:
        return str(item[_LEAF_FIELDS[item.constructor]])
    return f"( {_HEADS.get(item.constructor) or item['predicate']} {' '.join(map(_serialize, _get_arguments(item)))} )"
