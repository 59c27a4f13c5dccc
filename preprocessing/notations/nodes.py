"""Untyped program syntax trees, before a grammar is applied."""

import json
import re
import unicodedata
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")

# A `filler` is the text between slots. It comes from the sentence and is not part of the typed tree.
NodeKind = Literal["call", "list", "object", "string", "bare", "number", "filler"]
COMPOUND_NODE_KINDS = ("call", "list", "object")
LITERAL_NODE_KINDS = ("string", "bare", "number")


class ProgramNode(NamedTuple):
    kind: NodeKind
    label: str = ""  # a call's name, or a literal's value without its quotes
    children: tuple["ProgramNode", ...] = ()
    key: str | None = None  # the argument name in the parent; None for a positional argument
    offsets: tuple[int, int] | None = None  # a copied literal's start and end in the sentence's text, if known

    def __str__(self) -> str:
        if self.kind in LITERAL_NODE_KINDS:
            return f"value {json.dumps(self.label, ensure_ascii=False) if self.kind == 'string' else self.label}"
        return f"'{self.label}'" if self.label else "group" if self.kind == "call" else self.kind

    @property
    def positional(self) -> list["ProgramNode"]:
        return [child for child in self.children if child.key is None and child.kind != "filler"]

    @property
    def named(self) -> dict[str, list["ProgramNode"]]:
        children_by_key: dict[str, list[ProgramNode]] = {}
        for child in self.children:
            if child.key is not None:
                children_by_key.setdefault(child.key, []).append(child)
        return children_by_key

    def walk(self) -> Iterator["ProgramNode"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def identity(self) -> Hashable:
        """Return a key that ignores the order of named arguments, whitespace in literals and trailing zeros."""
        if self.kind in COMPOUND_NODE_KINDS:
            named = sorted(self.named.items())
            keyed = tuple((key, *(child.identity() for child in children)) for key, children in named)
            return self.kind, self.label, tuple(child.identity() for child in self.positional), keyed
        if self.kind == "string":
            return "string", remove_whitespace(unicodedata.normalize("NFC", self.label))
        return repr(json.loads(self.label)) if NUMBER.fullmatch(self.label) else remove_whitespace(self.label)


def make_atom(text: str, key: str | None = None) -> ProgramNode:
    """Return the node for an unquoted value: a number or a bare word."""
    return ProgramNode("number" if NUMBER.fullmatch(text) else "bare", text, key=key)


def remove_whitespace(text: str) -> str:
    return "".join(text.split())
