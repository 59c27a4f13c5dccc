"""Grammars in the Abstract Syntax Description Language (Wang et al., 1997)."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

from lark import Lark, Token, UnexpectedInput, UnexpectedToken

from treewright.utils.errors import TreewrightError

# How a primitive value is produced: one token, several tokens, a span of the sentence, or a column of its table.
Production = Literal["token", "string", "span", "column"]

BUILT_IN_PRIMITIVES: dict[str, Production] = {
    "identifier": "token",
    "int": "token",
    "constant": "token",
    "object": "token",
    "string": "string",
    "span": "span",
    "column": "column",
}

_SYNTAX = r"""
start: "module" NAME "{" _entry* "}" | _entry*
_entry: primitives | definition
primitives: "primitive" NAME ("," NAME)* [alias]
alias: "as" NAME
definition: NAME "=" (fields | sum) [attributes]
sum: constructor ("|" constructor)*
constructor: NAME [fields]
attributes: "attributes" fields
fields: "(" (field ("," field)*)? ")"
field: NAME [CARDINALITY] [NAME] [UNORDERED]
CARDINALITY: "?" | "*" | "+"
UNORDERED: "@unordered"
NAME: /[^\W\d]\w*/
%ignore /\s+/
%ignore /(--|#)[^\n]*/
"""


class GrammarError(TreewrightError):
    """An ASDL grammar is invalid or unreadable."""


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    cardinality: str = ""  # "" exactly one, "?" at most one, "*" any number, "+" at least one
    unordered: bool = False  # the order of its values is not significant

    @cached_property
    def repeated(self) -> bool:
        return self.cardinality in ("*", "+")


@dataclass(frozen=True)
class Constructor:
    """One alternative of a type. A product type has one constructor, which has the type's name."""

    name: str
    type: str
    fields: tuple[Field, ...]

    @cached_property
    def field_names(self) -> frozenset[str]:
        return frozenset(field.name for field in self.fields)


@dataclass(frozen=True, eq=False)
class Grammar:
    source: str
    root: str  # the first type declared
    types: dict[str, tuple[Constructor, ...]]
    constructors: dict[str, Constructor]
    primitives: dict[str, Production]
    attributes: dict[str, tuple[Field, ...]]  # ASDL annotations such as line numbers; never generated


def read_grammar(path: str | Path) -> Grammar:
    try:
        source = Path(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise GrammarError(f"{path}: cannot read the grammar ({error}); name an ASDL file saved as UTF-8") from None
    return parse_grammar(source, str(path))


def parse_grammar(source: str, origin: str = "<grammar>") -> Grammar:
    """Parse ASDL `source`. `origin` is the file name in error messages."""
    try:
        entries = [entry for entry in get_asdl_parser().parse(source).children if not isinstance(entry, Token)]
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken):
            token = repr(str(error.token)) if error.token else "end of file"
        else:
            token = repr(source[error.pos_in_stream or 0])
        raise GrammarError(
            f"{origin}:{error.line}: unexpected {token}; write a type as `expr = Name(identifier id) | Not(expr value)`"
        ) from None
    return _GrammarBuilder(origin).build(source, entries)


@cache
def get_asdl_parser() -> Lark:
    return Lark(_SYNTAX, parser="lalr")


class _GrammarBuilder:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.primitives = dict(BUILT_IN_PRIMITIVES)
        self.declared: dict[str, Token] = {}

    def build(self, source: str, entries: list[Any]) -> Grammar:
        definitions = [entry.children for entry in entries if entry.data == "definition"]
        if not definitions:
            raise GrammarError(f"{self.origin}:1: the grammar declares no type; add one, such as `expr = Leaf`")
        for entry in entries:
            if entry.data == "primitives":
                self._declare_primitives(entry.children[:-1], entry.children[-1])
        for name, _, _ in definitions:
            self._declare_type(name)
            self.primitives.pop(name, None)  # a grammar may redefine `constant`

        types: dict[str, tuple[Constructor, ...]] = {}
        constructors: dict[str, Constructor] = {}
        for name, body, _ in definitions:
            alternatives = [child.children for child in body.children] if body.data == "sum" else [(name, body)]
            for constructor_name, fields in alternatives:
                if constructor_name in constructors:
                    raise self._make_error(
                        constructor_name, f"constructor '{constructor_name}' is declared twice; rename one"
                    )
                constructors[str(constructor_name)] = Constructor(
                    str(constructor_name), str(name), self._build_fields(fields)
                )
            types[str(name)] = tuple(constructors[constructor_name] for constructor_name, _ in alternatives)
        self._check_finite(types)
        attributes = {
            str(name): self._build_fields(attribute_node.children[0])
            for name, _, attribute_node in definitions
            if attribute_node
        }
        return Grammar(source, next(iter(types)), types, constructors, self.primitives, attributes)

    def _declare_type(self, name: Token) -> None:
        if name in self.declared:
            raise self._make_error(
                name, f"type '{name}' is already declared on line {self.declared[name].line}; keep one"
            )
        self.declared[str(name)] = name

    def _declare_primitives(self, names: list[Token], alias: Any) -> None:
        base_primitive = alias.children[0] if alias else "identifier"
        if base_primitive not in BUILT_IN_PRIMITIVES:
            raise self._make_error(
                base_primitive, f"unknown primitive '{base_primitive}'; use one of {', '.join(BUILT_IN_PRIMITIVES)}"
            )
        for name in names:
            self._declare_type(name)
            self.primitives[str(name)] = BUILT_IN_PRIMITIVES[base_primitive]

    def _build_fields(self, node: Any) -> tuple[Field, ...]:
        fields: dict[str, Field] = {}
        for type_name, cardinality, name, unordered in (field.children for field in (node.children if node else ())):
            if type_name not in self.declared and type_name not in self.primitives:
                suggestions = get_close_matches(type_name, [*self.declared, *self.primitives], n=1)
                fix = (
                    f"did you mean '{suggestions[0]}'?"
                    if suggestions
                    else f"declare it, or add `primitive {type_name}`"
                )
                raise self._make_error(
                    type_name, f"unknown type '{type_name}'; this grammar declares {', '.join(self.declared)}; {fix}"
                )
            field = Field(str(name or type_name), str(type_name), str(cardinality or ""), bool(unordered))
            if field.name in fields:
                raise self._make_error(type_name, f"two fields are named '{field.name}'; give each its own name")
            if field.unordered and not field.repeated:
                raise self._make_error(type_name, f"'{field.name}' holds one value, so remove @unordered or add *")
            fields[field.name] = field
        return tuple(fields.values())

    def _check_finite(self, types: dict[str, tuple[Constructor, ...]]) -> None:
        """Reject a type that has no finite tree, because decoding it could never terminate."""
        infinite_types = dict(types)

        def is_finite(constructor: Constructor) -> bool:
            return all(
                field.cardinality in ("?", "*") or field.type not in infinite_types for field in constructor.fields
            )

        while finite_types := [
            name for name, constructors in infinite_types.items() if any(map(is_finite, constructors))
        ]:
            for name in finite_types:
                del infinite_types[name]
        for name in infinite_types:
            raise self._make_error(self.declared[name], f"every '{name}' is infinite; add a constructor that ends it")

    def _make_error(self, token: Any, message: str) -> GrammarError:
        return GrammarError(f"{self.origin}:{token.line}: {message}")
