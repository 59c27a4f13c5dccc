"""Typed abstract syntax trees."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from treewright.preprocessing.asdl import Field, Grammar
from treewright.utils.errors import ExampleError

MAX_DEPTH = 100


class ProgramError(ExampleError):
    """A text, tree or action sequence is not a program of its language."""


class AbstentionError(ProgramError):
    """A program needs a value that its sentence does not provide. If it is the best program, the parser abstains."""


class Tree:
    """A constructor and its fields: `Tree("Not", argument=Tree("Entity", name="s0"))`.

    A field value is a tree, or a string if its type is primitive; a list of those under `*` and `+`; or None under `?`.
    """

    __slots__ = ("constructor", "fields")

    def __init__(self, constructor: str, /, **fields: Any) -> None:
        self.constructor = constructor
        self.fields = fields

    def __getitem__(self, field: str) -> Any:
        return self.fields[field]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self.constructor == other.constructor and self.fields == other.fields

    def __repr__(self) -> str:
        return f"{self.constructor}({', '.join(f'{name}={value!r}' for name, value in self.fields.items())})"

    def walk(self) -> Iterator["Tree"]:
        """Yield this node and its descendants in pre-order."""
        stack: list[Any] = [self]
        while stack:
            value = stack.pop()
            if isinstance(value, Tree):
                yield value
                stack += reversed(value.fields.values())
            elif isinstance(value, list):
                stack += reversed(value)


def get_field_values(value: Any) -> list[Any]:
    """Return a field's values as a list, for any cardinality."""
    return value if isinstance(value, list) else [] if value is None else [value]


def check_tree(tree: Tree, grammar: Grammar) -> None:
    """Raise ProgramError unless the tree is well typed."""
    _check_node(tree, Field("root", grammar.root), "", grammar, 1)


def _check_node(node: Any, parent_field: Field, owner: str, grammar: Grammar, depth: int) -> None:
    """Runs for every prediction, so messages are formatted only on error."""
    if depth > MAX_DEPTH:
        raise ProgramError(f"the program nests deeper than the limit of {MAX_DEPTH}")
    constructor = grammar.constructors.get(node.constructor) if isinstance(node, Tree) else None
    if constructor is None or constructor.type != parent_field.type:
        actual = node.constructor if isinstance(node, Tree) else repr(node)
        valid_names = ", ".join(option.name for option in grammar.types[parent_field.type])
        raise ProgramError(
            f"{f'{owner}.{parent_field.name}' if owner else 'the root'} takes one of {valid_names}, not {actual}"
        )
    name, values = constructor.name, node.fields
    if values.keys() != constructor.field_names:
        raise ProgramError(f"{name} has the fields {[field.name for field in constructor.fields]}, not {list(values)}")
    for field in constructor.fields:
        field_value = values[field.name]
        if field.repeated != isinstance(field_value, list):
            raise ProgramError(f"{name}.{field.name} takes {'a list' if field.repeated else 'no list'}")
        children = field_value if field.repeated else () if field_value is None else (field_value,)
        if not children and field.cardinality in ("", "+"):
            raise ProgramError(f"{name}.{field.name} cannot be empty")
        for child in children:
            if field.type not in grammar.primitives:
                _check_node(child, field, name, grammar, depth + 1)
            elif not isinstance(child, str):
                raise ProgramError(f"{name}.{field.name} takes a string, not {child!r}")


def map_primitives(tree: Tree, grammar: Grammar, transform: Callable[[Field, str], str]) -> Tree:
    """Return a copy of `tree` with each primitive value replaced by `transform(field, value)`."""
    copy = Tree(tree.constructor)
    for field in grammar.constructors[tree.constructor].fields:
        field_value = tree.fields[field.name]
        if isinstance(field_value, Tree):
            field_value = map_primitives(field_value, grammar, transform)
        elif isinstance(field_value, list):
            field_value = [
                map_primitives(item, grammar, transform) if isinstance(item, Tree) else transform(field, item)
                for item in field_value
            ]
        elif field_value is not None:
            field_value = transform(field, field_value)
        copy.fields[field.name] = field_value
    return copy


def compute_tree_key(tree: Tree, grammar: Grammar) -> Hashable:
    """Return a key that is equal for trees that differ only in the order of `@unordered` children."""
    parts: list[Hashable] = [tree.constructor]
    for field in grammar.constructors[tree.constructor].fields:
        keys = [
            compute_tree_key(item, grammar) if isinstance(item, Tree) else item
            for item in get_field_values(tree[field.name])
        ]
        parts.append(tuple(sorted(keys, key=repr) if field.unordered else keys))
    return tuple(parts)
