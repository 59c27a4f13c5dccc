"""Linearize typed trees for the sequence and tree decoders: `get_weather :city ( new york ) :unit celsius`.

Copied words keep their form in the sentence, so these decoders can copy too. Their output is validated against the
grammar.
"""

from collections import deque
from collections.abc import Sequence

from treewright.preprocessing.asdl import Constructor, Grammar
from treewright.preprocessing.sentences import TextSpan
from treewright.preprocessing.trees import MAX_DEPTH, ProgramError, Tree, check_tree, get_field_values

_ESCAPE_BY_BRACKET = {"(": "<open>", ")": "<close>"}  # for brackets inside a span
_BRACKET_BY_ESCAPE = {name: bracket for bracket, name in _ESCAPE_BY_BRACKET.items()}


def _needs_field_names(constructor: Constructor) -> bool:
    return len(constructor.fields) > 1 and any(field.cardinality for field in constructor.fields)


def to_tokens(tree: Tree, grammar: Grammar) -> list[str]:
    constructor = grammar.constructors[tree.constructor]
    tokens = [constructor.name]
    for field in constructor.fields:
        values = get_field_values(tree[field.name])
        tokens += [f":{field.name}"] if values and _needs_field_names(constructor) else []
        for value in values:
            if isinstance(value, Tree):
                tokens += ["(", *to_tokens(value, grammar), ")"] if value.fields else [value.constructor]
            elif grammar.primitives[field.type] == "span":
                words = value.words if isinstance(value, TextSpan) else value.split()
                tokens += ["(", *(_ESCAPE_BY_BRACKET.get(word, word) for word in words), ")"]
            else:
                tokens.append(f"'{value}")
    return tokens


def from_tokens(tokens: Sequence[str], grammar: Grammar) -> Tree:
    pending = deque([*tokens, ")"])

    def pop_token() -> str:
        if not pending:
            raise ProgramError("the tokens end inside a bracket")
        return pending.popleft()

    def get_constructor(name: str) -> Constructor:
        if name not in grammar.constructors:
            raise ProgramError(f"{name!r} stands where a constructor belongs")
        return grammar.constructors[name]

    def parse_value(type_name: str, depth: int) -> Tree | str:
        token, production = pop_token(), grammar.primitives.get(type_name)
        if production is None:
            return parse_node(depth + 1) if token == "(" else Tree(get_constructor(token).name)
        if production == "span" and token == "(":
            return " ".join(_BRACKET_BY_ESCAPE.get(word, word) for word in iter(pop_token, ")"))
        if production == "span" or not token.startswith("'"):
            raise ProgramError(f"{token!r} stands where a value belongs")
        return token[1:]

    def parse_node(depth: int) -> Tree:
        if depth > MAX_DEPTH:
            raise ProgramError(f"the program nests deeper than the limit of {MAX_DEPTH}")
        constructor, fields = get_constructor(pop_token()), {}
        for field in constructor.fields:
            values: list[Tree | str] = []
            if not _needs_field_names(constructor) or (pending and pending[0] == f":{field.name}" and pop_token()):
                while pending and pending[0][:1] not in (")", ":") and (field.repeated or not values):
                    values.append(parse_value(field.type, depth))
            fields[field.name] = values if field.repeated else next(iter(values), None)
        if (token := pop_token()) != ")":
            raise ProgramError(f"{constructor.name} has no place for {token!r}")
        return Tree(constructor.name, **fields)

    tree = parse_node(1)
    if pending:
        raise ProgramError("tokens follow the end of the program")
    check_tree(tree, grammar)
    return tree
