"""Serialize a `GrammarDraft` as human-readable ASDL."""

import json
import re
from collections.abc import Iterable

from treewright.preprocessing.asdl import BUILT_IN_PRIMITIVES
from treewright.preprocessing.induction.arguments import MAX_CONSTANTS
from treewright.preprocessing.induction.type_inference import ConstructorDraft, FieldDraft, GrammarDraft, TypeVariable
from treewright.preprocessing.notations.annotations import UNSTATED, GrammarAnnotations, SurfaceForm
from treewright.preprocessing.notations.nodes import LITERAL_NODE_KINDS
from treewright.preprocessing.notations.spans.formats import Format

MAX_LINE_WIDTH = 116
INDENT = " " * 8
_KEYWORDS = ("as", "attributes", "module", "primitive")


class NameAllocator:
    """Allocates unique ASDL identifiers."""

    def __init__(self, reserved_names: Iterable[str] = ()) -> None:
        self.used_names = {*reserved_names, *_KEYWORDS}

    def allocate(self, hint: str, fallback: str = "symbol") -> str:
        """Return an unused identifier derived from `hint`, or from `fallback` if `hint` has no word characters."""
        stem = hint if re.fullmatch(r"\w{1,60}", hint) else re.sub(r"\W+", "_", hint).strip("_")[:40] or fallback
        stem = f"_{stem}" if stem[0].isdecimal() else stem
        name, suffix = stem, 1
        while name in self.used_names:
            suffix += 1
            name = f"{stem}_{suffix}"
        self.used_names.add(name)
        return name


class AsdlWriter:
    def __init__(self, draft: GrammarDraft, base: GrammarAnnotations | None = None) -> None:
        self.style = draft.style
        self.members = {variables[0].representative: variables for variables in draft.finish()}
        grammar = base and base.grammar
        self.type_names = NameAllocator(
            [*BUILT_IN_PRIMITIVES, *(grammar.types if grammar else ()), *(base.formats if base else ())]
        )
        self.constructor_names = NameAllocator(grammar.constructors if grammar else ())
        self.span_primitives = {Format(self.style.literal): "span"}
        if base:
            self.span_primitives |= {
                base.formats[name]: name for name, production in base.grammar.primitives.items() if production == "span"
            }
        constructors = grammar.constructors.values() if grammar else ()
        self._existing_wrappers = {
            (constructor.type, constructor.fields[0].type)
            for constructor in constructors
            if base and base.cases[constructor.name].kind == "value"
        }
        self.primitives: list[str] = []
        self._type_by_variable: dict[TypeVariable, str] = {}
        self._pending_types: list[tuple[str, TypeVariable]] = []

    def type_of(self, variable: TypeVariable, *, composite: bool = False) -> str:
        """Return the name of the type of `variable`, and queue a new type for `definitions` to declare."""
        variable = variable.representative
        if variable.known:
            return variable.known
        if variable not in self._type_by_variable:
            members = self.members[variable]
            formats = list(
                dict.fromkeys(literal_format for member in members for literal_format in member.values.formats)
            )
            has_constructors = any(
                member.cases or member.held or member.values.constants or member.values.has_unstated
                for member in members
            )
            if len(formats) == 1 and not (composite or has_constructors):
                self._type_by_variable[variable] = self._declare_span_primitive(formats[0])
            else:
                hints = list(dict.fromkeys(member.hint for member in members))
                hint = hints[0].lower() if len(hints) < 3 else "expr"
                hint = f"{variable.owner}_{hint}" if variable.owner and hint in self.type_names.used_names else hint
                name = self._type_by_variable[variable] = self.type_names.allocate(hint, "value")
                self._pending_types.append((name, variable))
        return self._type_by_variable[variable]

    def definitions(self) -> str:
        """Return the declarations of the queued types and primitives, and of all that they reference."""
        blocks = []
        while self._pending_types:
            name, variable = self._pending_types.pop(0)
            constructors = "\n  | ".join(self.cases(variable, name))
            blocks.append(f"{name} ={'  -- closed' if variable.closed else ''}\n    {constructors}\n")
        return "\n".join([*blocks, *(["\n".join(self.primitives) + "\n"] if self.primitives else [])])

    def cases(self, variable: TypeVariable, type_name: str) -> list[str]:
        """Return one declaration per constructor of the type of `variable`."""
        members = self.members[variable.representative]
        constructors = sorted(
            (constructor for member in members for constructor in member.cases),
            key=lambda constructor: constructor.hint.casefold(),
        )
        lines = [self._format_compound(constructor, type_name) for constructor in constructors]
        wrapped_primitives = [member.held for member in members if member.held]
        wrapped_primitives += [
            self._declare_span_primitive(literal_format)
            for member in members
            for literal_format in member.values.formats
        ]
        lines += [
            self._format_wrapper(type_name, name)
            for name in dict.fromkeys(wrapped_primitives)
            if (type_name, name) not in self._existing_wrappers
        ]
        entries = [entry for member in members for entry in member.values.constants.items()]
        constants = list(dict.fromkeys(constant for constant, triggers in entries if not triggers))
        for kind in LITERAL_NODE_KINDS:
            same_kind_constants = [constant for constant in constants if constant.kind == kind]
            if len(same_kind_constants) > MAX_CONSTANTS and not variable.closed:
                name = self.type_names.allocate(f"{type_name}_{'number' if kind == 'number' else 'name'}")
                self.primitives.append(f"primitive {name}  -- {SurfaceForm(kind)}".removesuffix(' ""'))
                lines.append(self._format_wrapper(type_name, name))
                continue
            for constant in same_kind_constants:
                name = self._name_constant(constant, type_name)
                lines.append(name if constant == (self.style.literal, name) else f"{name}  -- {constant}")
        for constant, triggers in dict.fromkeys(entries):
            if constant not in constants:
                phrases = ", ".join(json.dumps(phrase, ensure_ascii=False) for phrase in triggers)
                lines.append(f"{self._name_constant(constant, type_name)}  -- {constant} if {phrases}")
        if any(member.values.has_unstated for member in members):
            lines.append(f"{self.constructor_names.allocate(f'{type_name}_unstated')}  -- {UNSTATED}")
        return lines

    def _name_constant(self, constant: SurfaceForm, type_name: str) -> str:
        is_name = re.search(r"\A\W?[^\W\d]", constant.text) and constant.text not in self.constructor_names.used_names
        return self.constructor_names.allocate(constant.text if is_name else f"{type_name} {constant.text}")

    def field(self, argument: FieldDraft, name: str, *, keyed: bool) -> tuple[str, str]:
        """Return the declaration and the trailing comment of the field `name`."""
        surface_form = SurfaceForm("position") if argument.key is None else SurfaceForm("key", argument.key)
        default_form = SurfaceForm("key", name) if keyed else SurfaceForm("position")
        text = f"{self.type_of(argument.place)}{argument.cardinality} {name}{' @unordered' * argument.unordered}"
        return text, "" if surface_form == default_form else f"  -- {surface_form}"

    def _format_compound(self, constructor: ConstructorDraft, type_name: str) -> str:
        names, fields = NameAllocator(), []
        positional_count = sum(argument.key is None for argument in constructor.arguments)
        for position, argument in enumerate(constructor.arguments, 1):
            positional_name = (
                "items" if argument.cardinality in ("*", "+") else f"arg{position if positional_count > 1 else ''}"
            )
            field_name = names.allocate(positional_name if argument.key is None else argument.key or "words", "field")
            fields.append(
                self.field(argument, field_name, keyed=self.style.keyed and constructor.spelling.kind != "list")
            )
        hint = constructor.hint if constructor.spelling.kind == "call" else f"{type_name}_{constructor.spelling.kind}"
        return self.format_declaration(
            self.constructor_names.allocate(hint), constructor.spelling, fields, constructor.closed
        )

    def format_declaration(
        self, name: str, surface_form: SurfaceForm, fields: list[tuple[str, str]], closed: bool
    ) -> str:
        annotations = [
            *(["closed"] if closed else []),
            *([] if surface_form == ("call", name) else [str(surface_form)]),
        ]
        comment = f"  -- {'; '.join(annotations)}" if annotations else ""
        line = f"{name}({', '.join(text for text, _ in fields)})"
        if len(line) <= MAX_LINE_WIDTH and not any(field_comment for _, field_comment in fields):
            return line + comment
        return f"{name}({comment}\n{format_field_lines(fields)}"

    def _format_wrapper(self, type_name: str, primitive: str) -> str:
        name = self.constructor_names.allocate(
            primitive if primitive.startswith(type_name) else f"{type_name}_{primitive}"
        )
        return f"{name}({primitive} value)  -- spelt: value"

    def _declare_span_primitive(self, literal_format: Format) -> str:
        if literal_format not in self.span_primitives:
            words = re.findall(r"[^\W_]+", re.sub(r":[^}]*}", "", literal_format.template).replace("/_", " snake"))
            noun = {"string": "text", "bare": "word"}.get(literal_format.kind, "number")
            name = self.span_primitives[literal_format] = self.type_names.allocate(
                "_".join(dict.fromkeys([*words, noun]))
            )
            self.primitives.append(f"primitive {name} as span  -- {SurfaceForm(*literal_format)}")
        return self.span_primitives[literal_format]


def format_field_lines(fields: list[tuple[str, str]]) -> str:
    """Format `fields` one per line, followed by the closing parenthesis."""
    lines = [
        f"{INDENT}{text}{',' * (position < len(fields))}{comment}\n"
        for position, (text, comment) in enumerate(fields, 1)
    ]
    return "".join(lines) + "    )"
