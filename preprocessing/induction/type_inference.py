"""Type inference from example programs.

Every argument of every call has a type variable. Variables at which the same call occurs are unified, so a value
observed at one is allowed at all of them: this is how the grammar generalizes to unseen combinations. If calls nest
positionally, as in s-expressions, all variables that contain such calls are unified into one type.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from treewright.preprocessing.induction.argument_units import ArgumentExamples, apply_units
from treewright.preprocessing.induction.arguments import Use, ValueSet, infer_value_set
from treewright.preprocessing.induction.candidate_formats import find_candidate_formats
from treewright.preprocessing.notations.annotations import SurfaceForm
from treewright.preprocessing.notations.nodes import LITERAL_NODE_KINDS
from treewright.preprocessing.notations.schemas.tool_schemas import Schema
from treewright.preprocessing.notations.spans.formats import Format
from treewright.preprocessing.notations.style import Style

CONNECTIVES = {"and", "or", "union", "intersection", "intersect", "all_of", "any_of"}
_SCHEMA_TEMPLATES = {  # by JSON Schema `format`, for an argument that has no example
    "date": "{date:yyyy-MM-dd}",
    "time": "{time:HH:mm:ss}",
    "date-time": "{datetime:yyyy-MM-dd'T'HH:mm:ss}",
}


@dataclass(eq=False)
class TypeVariable:
    """A union-find node for the type of one argument."""

    hint: str  # base name for the type
    owner: str = ""  # prefix that disambiguates the type name
    literals: list[Use] = field(default_factory=list)
    cases: list["ConstructorDraft"] = field(default_factory=list)
    values: ValueSet = field(default_factory=ValueSet)
    is_open: bool | None = None  # None: infer from `literals`
    held: str | None = None  # the field's primitive type before the grammar was extended
    closed: bool = False
    known: str | None = None  # the existing type name, when a grammar is extended
    parent: "TypeVariable | None" = None

    @property
    def representative(self) -> "TypeVariable":
        """The representative of this variable's union-find set."""
        root = self
        while root.parent:
            root = root.parent
        if root is not self:
            self.parent = root
        return root

    def join(self, other: "TypeVariable") -> None:
        """Unify with `other`, unless either type is closed or both already exist in the grammar."""
        first, second = sorted((self.representative, other.representative), key=lambda variable: variable.known is None)
        if first is not second and not (second.known or first.closed or second.closed):
            second.parent = first


class FieldDraft(NamedTuple):
    key: str | None
    place: TypeVariable
    cardinality: str = ""
    unordered: bool = False


class ConstructorDraft(NamedTuple):
    spelling: SurfaceForm
    hint: str
    arguments: list[FieldDraft]
    closed: bool = False


class GrammarDraft:
    """A grammar under construction. Add variables with `place` and constructors with `case`, then call `finish`."""

    def __init__(
        self,
        style: Style,
        tools: Mapping[str, Schema],
        existing_call_types: Mapping[str, str],
        covered_sentences: Sequence[tuple[str, ...]] = (),
    ) -> None:
        """`existing_call_types` gives each call's type in the existing grammar, which covers `covered_sentences`."""
        self.style, self.tools, self._covered_sentences = style, tools, covered_sentences
        self.variables: list[TypeVariable] = []
        self._expression_variable: TypeVariable | None = None
        self._variable_by_call = {
            label: self.place(name, [], known=name) for label, name in existing_call_types.items()
        }
        self._calls: defaultdict[str, list[Use]] = defaultdict(list)
        self._existing_call_types = existing_call_types

    def collect_calls(self, uses: Iterable[Use]) -> None:
        """Collect each new call in the subtrees of `uses`. A call has one constructor for all its occurrences."""
        for use in uses:
            if use.node.kind == "call":
                if use.node.label in self._existing_call_types:
                    continue
                self._calls[use.node.label].append(use)
            self.collect_calls(Use(child, use.matcher) for child in use.node.children)

    def place(
        self, hint: str, uses: Sequence[Use], schema: Schema | None = None, known: str | None = None, root: bool = False
    ) -> TypeVariable:
        """Create the type variable of an argument with values `uses`. `known` is its existing type name, if any."""
        variable = TypeVariable(
            hint, literals=[use for use in uses if use.node.kind in LITERAL_NODE_KINDS], known=known
        )
        self.variables.append(variable)
        variable.is_open = False if root else True if schema and schema.is_open else None
        if schema and schema.values:
            variable.literals, variable.values, variable.closed = (
                [],
                ValueSet([], dict.fromkeys(schema.values, ())),
                True,
            )
            return variable
        for label in dict.fromkeys(use.node.label for use in uses if use.node.kind == "call"):
            self._variable_by_call.setdefault(label, variable).join(variable)
        if not (root or self.style.keyed) and any(node.kind == "call" and node.children for node, _ in uses):
            self._expression_variable = self._expression_variable or variable
            self._expression_variable.join(variable)
        for kind in ("list", "object"):
            group = [use for use in uses if use.node.kind == kind]
            if group or (schema and schema.kind == kind and not uses):
                variable.cases.append(self.case(SurfaceForm(kind), f"{hint}_{kind}", group, schema))
        if not (uses or variable.cases or known):
            is_number = schema and schema.kind == "number"
            template = _SCHEMA_TEMPLATES.get(schema.json_schema.get("format", ""), "{}") if schema else "{}"
            variable.values.formats.append(Format("number", "{number}") if is_number else Format("string", template))
        return variable

    def case(
        self, surface_form: SurfaceForm, hint: str, uses: Sequence[Use], schema: Schema | None = None
    ) -> ConstructorDraft:
        """Infer a constructor's fields from its occurrences `uses` and from `schema`."""
        arguments = self._infer_positional_fields(surface_form, hint, uses, schema)
        uses_by_key: defaultdict[str, list[Use]] = defaultdict(list)
        max_counts, occurrence_counts, relative_positions = Counter[str](), Counter[str](), defaultdict(list)
        for node, matcher in uses:
            for index, (key, children) in enumerate((children_by_key := node.named).items()):
                uses_by_key[key] += [Use(child, matcher) for child in children]
                max_counts[key], occurrence_counts[key] = (
                    max(max_counts[key], len(children)),
                    occurrence_counts[key] + 1,
                )
                relative_positions[key].append((index + 1) / (len(children_by_key) + 1))
        keys = sorted(uses_by_key, key=lambda key: fmean(relative_positions[key]))
        properties = schema.properties if schema else None
        is_closed = properties is not None and not (schema and schema.allows_additional)
        if properties is not None:
            keys = [key for key in dict.fromkeys([*keys, *properties]) if key in properties or not is_closed]
        for key in keys:
            # An argument is not required just because every example has it. A nested intent's wrapper is not a call.
            is_required = (
                key in schema.required
                if schema
                else surface_form == ("call", "") and occurrence_counts[key] == len(uses)
            )
            cardinality = ("+" if is_required else "*") if max_counts[key] > 1 else "" if is_required else "?"
            variable = self.place(key or "words", uses_by_key[key], (properties or {}).get(key))
            variable.owner = hint.removesuffix("_object")
            arguments.append(FieldDraft(key, variable, cardinality, unordered=max_counts[key] > 1))
        return ConstructorDraft(surface_form, hint, arguments, closed=is_closed)

    def _infer_positional_fields(
        self, surface_form: SurfaceForm, hint: str, uses: Sequence[Use], schema: Schema | None
    ) -> list[FieldDraft]:
        rows = [[Use(child, matcher) for child in node.positional] for node, matcher in uses]
        min_count, max_count = min(map(len, rows), default=0), max(map(len, rows), default=0)
        item_schema = schema.items if schema else None
        if not (max_count or item_schema):
            return []
        columns = [[row[index] for row in rows if len(row) > index] for index in range(max_count)]
        is_connective = surface_form.text.lower() in CONNECTIVES
        if (
            surface_form.kind == "list"
            or is_connective
            or max_count - min_count > 1
            or (min_count and max_count > min_count and _is_last_argument_repeated(columns))
        ):
            variable = self.place(
                f"{hint.removesuffix('_list')}_item", [use for row in rows for use in row], item_schema
            )
            return [FieldDraft(None, variable, "+" if min_count else "*", unordered=is_connective)]
        return [
            FieldDraft(
                None,
                self.place(f"{hint}_arg{index + 1 if max_count > 1 else ''}", column),
                "?" if index >= min_count else "",
            )
            for index, column in enumerate(columns)
        ]

    def finish(self) -> list[list[TypeVariable]]:
        """Unify the remaining variables, and return the variables of each type in creation order."""
        for label, uses in self._calls.items():
            hint = label or ("nested" if self.style.keyed else "group")
            constructor = self.case(SurfaceForm("call", label), hint, uses, self.tools.get(label))
            if label in self._variable_by_call:  # false if a schema excluded the argument that contained the call
                self._variable_by_call[label].cases.append(constructor)
        candidate_formats = {
            variable: [self._find_formats(use) for use in variable.literals] for variable in self.variables
        }
        if not self.style.copies_only:
            examples = [
                ArgumentExamples(variable.owner, variable.hint, variable.literals, candidate_formats[variable])
                for variable in candidate_formats
            ]
            candidate_formats = dict(zip(candidate_formats, apply_units(examples), strict=True))
        format_counts = Counter(
            literal_format
            for formats_by_literal in candidate_formats.values()
            for formats in formats_by_literal
            for literal_format in formats
        )
        variable_by_constant: dict[SurfaceForm, TypeVariable] = {}
        for variable in self.variables:
            if variable.representative.known and not variable.known:
                continue  # the grammar may cover these literals; if not, MissingProductionError reports them
            if variable.literals:
                variable.values = infer_value_set(
                    variable.literals,
                    candidate_formats[variable],
                    format_counts,
                    variable.is_open,
                    self._covered_sentences,
                )
            for constant in variable.values.constants:
                if constant.kind == "bare" and not self.style.keyed:  # `$0` and `all` unify types, as calls do
                    variable_by_constant.setdefault(constant, variable).join(variable)
        types: dict[TypeVariable, list[TypeVariable]] = {}
        for variable in self.variables:
            types.setdefault(variable.representative, []).append(variable)
        return list(types.values())

    def _find_formats(self, use: Use) -> list[Format]:
        if self.style.copies_only:
            return [Format("string")]
        formats = find_candidate_formats(*use)
        return (
            [literal_format for literal_format in formats if literal_format.kind != "bare"]
            if self.style.keyed
            else formats
        )


def _is_last_argument_repeated(columns: list[list[Use]]) -> bool:
    """Return whether a sometimes absent last argument repeats the previous one, instead of being an optional field."""
    previous, last = (
        {(use.node.kind, use.node.kind == "call" and use.node.label) for use in column} for column in columns[-2:]
    )
    return bool(previous & last) and (any(kind == "call" for kind, _ in last) or ("string", False) not in last)
