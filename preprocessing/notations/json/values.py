"""JSON text as nodes, and nodes as Python values."""

import ast
import json
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

from treewright.preprocessing.notations.nodes import NUMBER, ProgramNode, make_atom
from treewright.preprocessing.trees import MAX_DEPTH, ProgramError

ROOT = "$"  # the parent key of the outermost value


def parse_json(text: str, *, allow_python: bool = False) -> ProgramNode:
    """Read JSON, or with `allow_python` also a Python literal. Numbers keep their spelling."""
    try:
        value = json.loads(
            _python_to_json(text) if allow_python else text,
            object_pairs_hook=tuple,
            parse_int=_parse_number,
            parse_float=_parse_number,
            parse_constant=_parse_number,
        )
    except json.JSONDecodeError as error:
        raise ProgramError(f"not valid JSON ({error.msg}, at character {error.pos + 1}); correct it") from None
    return _value_to_node(value, 1)


def node_to_value(node: ProgramNode) -> Any:
    if node.kind == "string":
        return node.label
    if node.kind in ("number", "bare"):
        if not (NUMBER.fullmatch(node.label) or (node.kind == "bare" and node.label in ("true", "false", "null"))):
            raise ProgramError(f"expected a number but found {node.label!r}")
        return json.loads(node.label)
    if node.kind == "list":
        return [node_to_value(child) for child in node.children]
    _check_unique_keys(child.key for child in node.children)
    return {child.key: node_to_value(child) for child in node.children}


def get_fields(node: ProgramNode) -> dict[str, ProgramNode]:
    return {child.key: child for child in node.children if child.key is not None}


def get_parent_key(child: ProgramNode, inherited_key: str) -> str:
    """The key that `child` is stored under. A list's items inherit the list's."""
    return inherited_key if child.key is None else child.key


def _python_to_json(text: str) -> str:
    try:
        expression = ast.parse(text.strip(), mode="eval")
        converted = json.dumps(ast.literal_eval(expression))
    except (ValueError, SyntaxError, TypeError, MemoryError):
        return text
    for part in ast.walk(expression):
        if isinstance(part, ast.Dict):
            _check_unique_keys(key.value for key in part.keys if isinstance(key, ast.Constant))
    return converted


def _parse_number(text: str) -> ProgramNode:
    if not NUMBER.fullmatch(text):
        raise ProgramError(f"{text[:40]} is not a number that JSON can hold; put it in quotes")
    return make_atom(text)


def _check_unique_keys(keys: Iterable[Hashable]) -> None:
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise ProgramError(f"the key {repeated[0]!r} occurs twice in one object; remove one")


def _value_to_node(value: Any, depth: int, key: str | None = None) -> ProgramNode:
    if depth >= MAX_DEPTH:
        raise ProgramError(f"the program nests deeper than the limit of {MAX_DEPTH}")
    text = (key or "") + (value if isinstance(value, str) else "")
    if not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text):
        raise ProgramError("a string contains an unpaired surrogate (\\ud800 to \\udfff); remove it")
    if isinstance(value, ProgramNode):
        return value._replace(key=key)
    if isinstance(value, tuple):
        _check_unique_keys(name for name, _ in value)
        return ProgramNode("object", "", tuple(_value_to_node(item, depth + 1, name) for name, item in value), key)
    if isinstance(value, list):
        return ProgramNode("list", "", tuple(_value_to_node(item, depth + 1) for item in value), key)
    return (
        ProgramNode("string", value, key=key)
        if isinstance(value, str)
        else ProgramNode("bare", json.dumps(value), key=key)
    )
