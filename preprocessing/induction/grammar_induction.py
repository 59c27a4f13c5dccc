"""Infer a grammar from examples, or extend an existing grammar to cover new examples."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from treewright.preprocessing.asdl import Constructor, Field, Grammar, parse_grammar
from treewright.preprocessing.induction.arguments import Use, is_diverse
from treewright.preprocessing.induction.asdl_writer import AsdlWriter, NameAllocator, format_field_lines
from treewright.preprocessing.induction.type_inference import FieldDraft, GrammarDraft, TypeVariable
from treewright.preprocessing.notations.annotations import COMMENT
from treewright.preprocessing.notations.base import Notation
from treewright.preprocessing.notations.errors import MissingProductionError
from treewright.preprocessing.notations.schemas.tool_schemas import Schema
from treewright.preprocessing.notations.style import Style
from treewright.preprocessing.sentences import TextSpan
from treewright.preprocessing.trees import MAX_DEPTH, ProgramError, get_field_values

GRAMMAR_HEADER = """\
-- The model writes only what this grammar allows. Edit it freely; `treewright init --update` only adds to it.
-- `?` is optional, `*` any number, `+` at least one. A `span` is copied from the sentence.
-- `spelt:` gives the spelling where it is not the name, and `closed` forbids additions.
-- A constant with `if` needs one of those phrases in the sentence. `unstated` makes the parser abstain.

"""


def infer_grammar(style: Style, uses: Sequence[Use], tools: Mapping[str, Schema]) -> Grammar:
    draft = GrammarDraft(style, tools, {})
    draft.collect_calls(uses)
    root = draft.place("program", uses, tools.get(""), root=True)
    writer = AsdlWriter(draft)
    writer.type_of(root, composite=True)
    return parse_grammar(GRAMMAR_HEADER + writer.definitions())


def extend_grammar(notation: Notation, uses: Sequence[Use], tools: Mapping[str, Schema]) -> tuple[Grammar, list[str]]:
    """Return the grammar extended to cover `uses`, and a description of each addition. Nothing is removed."""
    added: dict[str, None] = {}
    covered = _CoveredPairs()
    for _ in range(4 * MAX_DEPTH):  # each pass finds at most one missing production per example
        errors = [(error, use) for use in uses if (error := covered.add(notation, use))]
        if not errors:
            break
        added |= dict.fromkeys(error.missing for error, _ in errors)
        uses = [use for _, use in errors]
        source = _GrammarEditor(notation, tools, covered).add_productions(
            [(error, Use(error.node, use.matcher)) for error, use in errors]
        )
        notation = type(notation)(parse_grammar(source), notation.options)
    return notation.grammar, list(added)


class _CoveredPairs:
    """The pairs that need no addition to the grammar."""

    def __init__(self) -> None:
        self.sentences: list[tuple[str, ...]] = []
        self.copied_values: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # by constructor, field

    def add(self, notation: Notation, use: Use) -> MissingProductionError | None:
        """Record `use` if the grammar covers it; otherwise return the error for its first missing production."""
        try:
            tree = notation.typed(*use)
        except ProgramError as error:
            return error if isinstance(error, MissingProductionError) else None
        self.sentences.append(use.matcher.sentence.words)
        for node in tree.walk():
            for name, value in node.fields.items():
                spans = (item.lower() for item in get_field_values(value) if isinstance(item, TextSpan))
                self.copied_values[node.constructor, name].update(spans)
        return None


class _GrammarEditor:
    """Edits a grammar's source, preserving its comments and layout."""

    def __init__(self, notation: Notation, tools: Mapping[str, Schema], covered: _CoveredPairs) -> None:
        self.grammar, self.spellings, self.style = notation.grammar, notation.spellings, notation.options
        self.source = self.grammar.source
        self.uncommented_source = COMMENT.sub(lambda comment: " " * len(comment[0]), self.source)
        constructors = reversed(self.grammar.constructors.values())
        self.constructor_by_call = {
            surface_form.text: constructor
            for constructor in constructors
            if (surface_form := self.spellings.cases[constructor.name]).kind == "call"
        }
        self.draft = GrammarDraft(
            self.style,
            tools,
            {label: constructor.type for label, constructor in self.constructor_by_call.items()},
            covered.sentences,
        )
        self.covered = covered
        self.edits: list[tuple[int, int, str]] = []

    def add_productions(self, errors: list[tuple[MissingProductionError, Use]]) -> str:
        """Return the grammar source with the productions that `errors` report as missing."""
        new_values: defaultdict[str, list[Use]] = defaultdict(list)
        redeclared_calls: defaultdict[str, dict[Constructor, None]] = defaultdict(dict)
        new_arities: defaultdict[Constructor, list[Use]] = defaultdict(list)
        new_keys: defaultdict[Constructor, defaultdict[str, list[Use]]] = defaultdict(lambda: defaultdict(list))
        field_changes: defaultdict[tuple[Constructor, Field], list[tuple[MissingProductionError, Use]]] = defaultdict(
            list
        )
        for error, use in errors:
            node = use.node
            if (
                error.owner
                and error.field
                and (error.extension_kind != "value" or error.type_name in self.grammar.primitives)
            ):
                field_changes[error.owner, error.field].append((error, use))
            elif error.owner and error.extension_kind == "arity":
                new_arities[error.owner].append(use)
            elif error.owner and error.extension_kind == "field":
                new_keys[error.owner][node.key or ""].append(use)
            elif node.kind == "call" and node.label in self.constructor_by_call:
                redeclared_calls[error.type_name][self.constructor_by_call[node.label]] = None
            else:
                new_values[error.type_name].append(use)

        for constructor, uses in new_arities.items():
            self.draft.collect_calls(Use(child, use.matcher) for use in uses for child in use.node.children)
            variable = self.draft.place(constructor.type, [], known=constructor.type)
            variable.cases.append(self.draft.case(self.spellings.cases[constructor.name], constructor.name, uses))
        for name, uses in new_values.items():
            wrappers = [
                constructor
                for constructor in self.grammar.types[name]
                if self.spellings.cases[constructor.name].kind == "value"
            ]
            variable = self._create_variable(name, uses, known=name)
            variable.is_open = self._is_open(
                [(constructor, constructor.fields[0]) for constructor in wrappers], variable.literals
            )
        new_fields = {
            constructor: [
                FieldDraft(key, self._create_variable(key or "words", uses), "?") for key, uses in uses_by_key.items()
            ]
            for constructor, uses_by_key in new_keys.items()
        }
        widened_fields = {
            field_key: self._create_variable(f"{field_key[0].name}_{field_key[1].name}", uses)
            for field_key, field_errors in field_changes.items()
            if (uses := [use for error, use in field_errors if error.extension_kind == "value"])
        }

        for (constructor, field), variable in widened_fields.items():
            variable.held, variable.is_open = field.type, self._is_open([(constructor, field)], variable.literals)

        writer = AsdlWriter(self.draft, self.spellings)
        for (constructor, field), field_errors in field_changes.items():
            name = (
                writer.type_of(widened_fields[constructor, field])
                if (constructor, field) in widened_fields
                else field.type
            )
            self._change_field(constructor, field, name, {error.extension_kind for error, _ in field_errors})
        for constructor, arguments in new_fields.items():
            names = NameAllocator(field.name for field in constructor.fields)
            fields = [
                writer.field(argument, names.allocate(argument.key or "words", "field"), keyed=self.style.keyed)
                for argument in arguments
            ]
            self._add_fields(constructor, fields)
        for name in self.grammar.types:
            lines = [
                line for variable in writer.members if variable.known == name for line in writer.cases(variable, name)
            ]
            self._add_constructors(
                name,
                lines + [self._redeclare_constructor(constructor, writer) for constructor in redeclared_calls[name]],
            )
        if definitions := writer.definitions():
            end = self.uncommented_source.rfind("}") if "}" in self.uncommented_source else len(self.source)
            self.edits.append((end, end, "\n" * (1 + (self.source[end - 1] != "\n")) + definitions))
        source = self.source
        for start, end, text in reversed(sorted(self.edits, key=lambda edit: edit[:2])):  # noqa: C413
            source = source[:start] + text + source[end:]
        return source

    def _create_variable(self, hint: str, uses: list[Use], known: str | None = None) -> TypeVariable:
        self.draft.collect_calls(uses)
        return self.draft.place(hint, uses, known=known)

    def _is_open(self, fields: Iterable[tuple[Constructor, Field]], uses: list[Use]) -> bool | None:
        """Return True if the open-valued `fields` accept all `uses`; otherwise None, to infer it from `uses`."""
        formats = []
        for constructor, field in fields:
            literal_format = self.spellings.formats[field.type]
            is_typed = self.grammar.primitives[field.type] == "span" and literal_format.is_typed
            formats += (
                [literal_format]
                if is_typed or is_diverse(self.covered.copied_values[constructor.name, field.name])
                else []
            )
        return all(any(literal_format.holds(use.node) for literal_format in formats) for use in uses) or None

    def _change_field(self, constructor: Constructor, field: Field, type_name: str, extension_kinds: set[str]) -> None:
        is_optional = "optional" in extension_kinds or field.cardinality in ("?", "*")
        is_repeated = "repeated" in extension_kinds or field.repeated
        cardinality = ("*" if is_optional else "+") if is_repeated else "?" if is_optional else ""
        tokens = [
            token for token in self.spellings.field_tokens[constructor.name][constructor.fields.index(field)] if token
        ]
        text = f"{type_name}{cardinality} {field.name}{' @unordered' * ('repeated' in extension_kinds)}"
        self.edits.append((tokens[0].start_pos or 0, tokens[-1].end_pos or 0, text))

    def _find_declaration_end(self, constructor: Constructor) -> int:
        """Return the source offset at which the declaration of `constructor` ends."""
        name_end = self.spellings.constructor_tokens[constructor.name].end_pos or 0
        brackets = re.compile(r"[\s=]*\([^)]*\)").match(self.uncommented_source, name_end)
        return brackets.end() if brackets else name_end

    def _find_line_end(self, offset: int) -> int:
        """Return the end of the line at `offset`, or `offset` itself if more declarations follow on that line."""
        rest = self.uncommented_source[offset:].partition("\n")[0]
        return offset if rest.strip() else offset + len(rest)

    def _add_fields(self, constructor: Constructor, fields: list[tuple[str, str]]) -> None:
        end = self._find_declaration_end(constructor)
        start, stop = len(self.uncommented_source[: end - 1].rstrip()), self._find_line_end(end)
        comma = "," if constructor.fields else ""
        if "\n" in self.uncommented_source[start:end] or any(comment for _, comment in fields):
            comments = (self.source[start : end - 1] + self.source[end:stop]).rstrip()
            self.edits.append((start, stop, f"{comma}{comments}\n{format_field_lines(fields)}"))
        else:
            self.edits.append((start, start, f"{comma} " * bool(comma) + ", ".join(text for text, _ in fields)))

    def _add_constructors(self, type_name: str, lines: list[str]) -> None:
        if not lines:
            return
        last_constructor = self.grammar.types[type_name][-1]
        token = self.spellings.constructor_tokens[last_constructor.name]
        if token.start_pos == self.spellings.type_tokens[type_name].start_pos:  # name a product type's only constructor
            bracket_offset = self.uncommented_source.index("(", token.end_pos)
            self.edits.append((bracket_offset, bracket_offset, last_constructor.name))
        offset = self._find_line_end(self._find_declaration_end(last_constructor))
        self.edits.append(
            (
                offset,
                offset,
                "".join(f"\n  | {line}" for line in lines)
                + "\n" * (self.uncommented_source[offset : offset + 1] != "\n"),
            )
        )

    def _redeclare_constructor(self, constructor: Constructor, writer: AsdlWriter) -> str:
        """Return a declaration of `constructor` under a new name, for use in another type."""
        fields = []
        for field in constructor.fields:
            key = self.spellings.keys[constructor.name][field.name]
            variable = TypeVariable(field.name, known=field.type)
            argument = FieldDraft(key, variable, field.cardinality, field.unordered)
            fields.append(writer.field(argument, field.name, keyed=self.style.keyed))
        is_closed = constructor.name in self.spellings.closed_constructors
        return writer.format_declaration(
            writer.constructor_names.allocate(constructor.name),
            self.spellings.cases[constructor.name],
            fields,
            is_closed,
        )
