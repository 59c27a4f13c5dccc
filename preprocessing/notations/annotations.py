"""The annotations in a grammar's comments, and the source position of each declaration.

ASDL names are identifiers, but a program's names need not be: `next_to_t(expr a)  -- spelt: call "next_to:t"`.
"""

import json
import re
from typing import Any, NamedTuple, cast

from lark import Token

from treewright.preprocessing.asdl import Grammar, GrammarError, get_asdl_parser
from treewright.preprocessing.notations.nodes import COMPOUND_NODE_KINDS, LITERAL_NODE_KINDS, NodeKind
from treewright.preprocessing.notations.spans.formats import Format, parse_template
from treewright.preprocessing.notations.style import Style

COMMENT = re.compile(r"(?:--|#)[^\n]*")
_ANNOTATION = re.compile(r'(?:--|#)\s*(?P<closed>closed\s*(?:;\s*|$))?(?:spelt:\s*(?P<kind>\w*)\s*(?P<text>".*)?)?')
_STRING = r'"(?:[^"\\]|\\.)*"'
_TRIGGERS = re.compile(rf"{_STRING}\s+if\s+({_STRING}(?:\s*,\s*{_STRING})*)")


class SurfaceForm(NamedTuple):
    kind: str  # a NodeKind; "value" for a constructor that wraps a literal; "key" or "position" for a field
    text: str = ""

    def __str__(self) -> str:
        has_text = self.text or self.kind in ("call", "string", "key")
        return f"spelt: {self.kind} {json.dumps(self.text, ensure_ascii=False)}" if has_text else f"spelt: {self.kind}"


UNSTATED = SurfaceForm("unstated")  # marks the constructor for a value that the sentence does not mention


class GrammarAnnotations:
    def __init__(self, grammar: Grammar, style: Style) -> None:
        self.grammar = grammar
        self.cases: dict[str, SurfaceForm] = {}
        self.keys: dict[str, dict[str, str | None]] = {}  # by constructor and field; None if positional
        self.formats = {name: Format(style.literal) for name in grammar.primitives} | {"int": Format("number")}
        self.triggers: dict[str, list[str]] = {}  # by constant; the sentence must contain one of these phrases
        self.typed_formats: dict[str, list[Format]] = {}  # by type, the formats in which it parses a value
        self.closed_types: set[str] = set()  # not extensible: a missing value is a data error
        self.closed_constructors: set[str] = set()
        self.type_tokens: dict[str, Token] = {}
        self.constructor_tokens: dict[str, Token] = {}
        self.field_tokens: dict[str, list[list[Token | None]]] = {}  # each field's type, cardinality and name
        self._lines = grammar.source.split("\n")
        entries: list[Any] = get_asdl_parser().parse(grammar.source).children
        for entry in entries:
            if isinstance(entry, Token):
                continue
            if entry.data == "primitives":
                for name in entry.children[:-1]:
                    self._read_primitive(name, style)
            else:
                self._read_type(entry.children[0], entry.children[1], style)
        for constructor in grammar.constructors.values():
            primitive = constructor.fields[0].type if self.cases[constructor.name].kind == "value" else ""
            if grammar.primitives.get(primitive) == "span" and self.formats[primitive].is_typed:
                self.typed_formats.setdefault(constructor.type, []).append(self.formats[primitive])

    def _read_primitive(self, name: Token, style: Style) -> None:
        kind, template = self._parse_surface_form(name, LITERAL_NODE_KINDS) or (style.literal, "")
        try:
            parse_template(template or "{}")
        except ValueError as error:
            raise GrammarError(f"grammar line {name.line}: {error}") from None
        self.formats[str(name)] = Format(cast(NodeKind, kind), template or "{}")

    def _read_type(self, name: Token, body: Any, style: Style) -> None:
        declarations = [constructor.children for constructor in body.children] if body.data == "sum" else [(name, body)]
        self.type_tokens[str(name)] = name
        if declarations[0][0].line != name.line and self._parse_annotations(name)["closed"]:
            self.closed_types.add(str(name))
        for (token, fields), next_declaration in zip(declarations, [*declarations[1:], None], strict=True):
            constructor = self.grammar.constructors[token]
            owns_comment = next_declaration is None or next_declaration[0].line != token.line  # last on its line
            surface_form = (
                self._parse_surface_form(token, (*COMPOUND_NODE_KINDS, *LITERAL_NODE_KINDS, "value", UNSTATED.kind))
                if owns_comment
                else None
            )
            surface_form = surface_form or SurfaceForm("call" if fields else style.literal, constructor.name)
            field_signature = [
                (field.type in self.grammar.primitives, field.cardinality) for field in constructor.fields
            ]
            if (surface_form.kind == "value" and field_signature != [(True, "")]) or (
                surface_form.kind in (*LITERAL_NODE_KINDS, UNSTATED.kind) and field_signature
            ):
                expected = "one primitive field" if surface_form.kind == "value" else "no fields"
                raise GrammarError(
                    f"grammar line {token.line}: a case that is spelt `{surface_form.kind}` has {expected}"
                )
            if owns_comment and self._parse_annotations(token)["closed"]:
                self.closed_constructors.add(constructor.name)
            if (
                owns_comment
                and surface_form.kind in LITERAL_NODE_KINDS
                and (match := _TRIGGERS.match(self._parse_annotations(token)["text"] or ""))
            ):
                self.triggers[constructor.name] = json.loads(f"[{match[1]}]")
            self.cases[constructor.name], self.constructor_tokens[constructor.name] = surface_form, token
            self.field_tokens[constructor.name] = [field.children[:3] for field in fields.children] if fields else []
            self.keys[constructor.name] = {}
            for field, (start, *_) in zip(constructor.fields, self.field_tokens[constructor.name], strict=True):
                field_form = (
                    self._parse_surface_form(start, ("key", "position")) if start and start.line != token.line else None
                )
                kind, key = field_form or (
                    "key" if style.keyed and surface_form.kind != "list" else "position",
                    field.name,
                )
                self.keys[constructor.name][field.name] = key if kind == "key" else None

    def _parse_annotations(self, token: Token) -> dict[str, str | None]:
        annotations = _ANNOTATION.search(self._lines[(token.line or 1) - 1])
        return annotations.groupdict() if annotations else dict.fromkeys(_ANNOTATION.groupindex)

    def _parse_surface_form(self, token: Token, kinds: tuple[str, ...]) -> SurfaceForm | None:
        annotations = self._parse_annotations(token)
        if annotations["kind"] is None:
            return None
        try:
            text = json.JSONDecoder().raw_decode(annotations["text"])[0] if annotations["text"] else ""
        except ValueError:
            text = None
        if text is None or annotations["kind"] not in kinds:
            raise GrammarError(
                f'grammar line {token.line}: write `-- spelt: KIND "text"`, where KIND is one of {", ".join(kinds)}'
            )
        return SurfaceForm(annotations["kind"], text)
