"""A language defined by a style, which parses and serializes nodes, and a grammar, which assigns their types."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, ClassVar

from treewright.preprocessing.asdl import Constructor, Field, Grammar
from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.notations.annotations import UNSTATED, GrammarAnnotations, SurfaceForm
from treewright.preprocessing.notations.errors import ExtensionKind, MissingProductionError
from treewright.preprocessing.notations.linearization import from_tokens, to_tokens
from treewright.preprocessing.notations.nodes import LITERAL_NODE_KINDS, NUMBER, ProgramNode
from treewright.preprocessing.notations.spans.formats import Format
from treewright.preprocessing.notations.spans.matcher import SpanMatcher
from treewright.preprocessing.notations.spans.resolution import ValueResolver
from treewright.preprocessing.notations.style import Style
from treewright.preprocessing.sentences import Sentence, TextSpan
from treewright.preprocessing.trees import AbstentionError, ProgramError, Tree, get_field_values
from treewright.preprocessing.values.dates import TemporalKind, TemporalMatch, infer_reference_time


class ConcreteTree(Tree):
    """A tree that also stores what the grammar omits: the order of its keys, and the words between its slots."""

    __slots__ = ("node",)

    def __init__(self, tree: Tree, node: ProgramNode) -> None:
        super().__init__(tree.constructor, **tree.fields)
        self.node = node


class Notation(Language):
    """Copied literals have the sentence's surface form in a masked tree, and the program's form in other trees."""

    Options: ClassVar[type[Style]]
    options: Style

    def __init__(self, grammar: Grammar, options: Any) -> None:
        super().__init__(grammar, options)
        self.spellings = GrammarAnnotations(grammar, options)
        self.cases: dict[tuple[str, SurfaceForm], list[Constructor]] = {}
        for constructor in grammar.constructors.values():
            self.cases.setdefault((constructor.type, self.spellings.cases[constructor.name]), []).append(constructor)
        formats = {
            name: literal_format
            for name, literal_format in self.spellings.formats.items()
            if grammar.primitives[name] == "span"
        }
        self.typed_primitives = frozenset(name for name, literal_format in formats.items() if literal_format.is_typed)
        self.resolves_dates = any(literal_format.parts.pattern for literal_format in formats.values())

    def read(self, text: str) -> Tree:
        node = self.options.parse(text)
        return ConcreteTree(self.typed(node), node)

    def write(self, tree: Tree) -> str:
        return self.options.write(self.node(tree))

    def node(self, tree: Tree) -> ProgramNode:
        return tree.node if isinstance(tree, ConcreteTree) else self._tree_to_node(tree)

    def typed(self, node: ProgramNode, matcher: SpanMatcher | None = None) -> Tree:
        """Convert `node` to a typed tree. With `matcher`, each literal is copied from the sentence if possible."""
        return _TypeChecker(self, node, matcher).build_tree()

    def mask(self, tree: Tree, sentence: Sentence) -> Tree:
        node = self.node(tree)
        self.options.check_constraints(node)
        return self.typed(node, SpanMatcher(sentence, self.options))

    def unmask(self, tree: Tree, sentence: Sentence) -> Tree:
        matcher = SpanMatcher(sentence, self.options)
        tree = ValueResolver(self.grammar, self.spellings, matcher).resolve(tree)
        node = self._tree_to_node(tree, matcher=matcher)
        try:
            self.options.check_constraints(node)
        except ProgramError as error:  # the next candidate would replace the requested value
            raise AbstentionError(str(error)) from None
        return ConcreteTree(tree, self.options.arrange(node, matcher))

    def find_typed_spans(self, primitive: str, sentence: Sentence) -> Sequence[range]:
        return self.spellings.formats[primitive].find_typed_spans(SpanMatcher(sentence, self.options))

    def infer_reference_time(self, gold: Tree, sentence: Sentence) -> datetime | None:
        matcher = SpanMatcher(sentence, self.options)
        type_checker = _TypeChecker(self, self.node(gold), matcher)
        with suppress(ProgramError):
            type_checker.build_tree()
        observations: dict[TemporalKind, list[tuple[TemporalMatch, datetime]]] = {}
        for node, literal_format, span in type_checker.sources:
            if literal_format.parts.pattern and (value := literal_format.parse_temporal_literal(node, sentence.locale)):
                match = matcher.get_temporal_spans(kind := literal_format.parts.temporal_kind).get(span)
                if match and match.needs_reference:
                    observations.setdefault(kind, []).append((match, value))
        for kind in ("datetime", "date", "time"):  # the most informative first
            if kind in observations:
                return infer_reference_time(observations[kind], self.options.date_direction, kind)
        return None

    def accepts(self, primitive: str, token: str) -> bool:
        literal_format = self.spellings.formats.get(primitive)
        return (
            bool(NUMBER.fullmatch(token)) if literal_format and literal_format.kind == "number" else token[:1].isalnum()
        )

    def to_tokens(self, tree: Tree) -> list[str]:
        return to_tokens(tree, self.grammar)

    def from_tokens(self, tokens: Sequence[str]) -> Tree:
        return from_tokens(tokens, self.grammar)

    def canonical(self, tree: Tree) -> Hashable:
        return self._tree_to_node(tree, sort=True).identity()

    def _tree_to_node(self, tree: Tree, sort: bool = False, matcher: SpanMatcher | None = None) -> ProgramNode:
        surface_form: Any = self.spellings.cases[tree.constructor]
        children = []
        for field in self.grammar.constructors[tree.constructor].fields:
            nodes = [
                self._tree_to_node(item, sort, matcher)
                if isinstance(item, Tree)
                else ProgramNode(
                    self.spellings.formats[field.type].kind, str(item), offsets=_get_offsets(item, matcher)
                )
                for item in get_field_values(tree[field.name])
            ]
            if sort and field.unordered:
                nodes.sort(key=lambda node: repr(node.identity()))
            children += [node._replace(key=self.spellings.keys[tree.constructor][field.name]) for node in nodes]
        if surface_form.kind == "value":
            return children[0]._replace(key=None)
        return ProgramNode(surface_form.kind, surface_form.text, tuple(children))


def _get_offsets(value: str, matcher: SpanMatcher | None) -> tuple[int, int] | None:
    return matcher.get_offsets(value.indices) if matcher and isinstance(value, TextSpan) and value.indices else None


class _TypeChecker:
    """Matches one untyped program against the grammar."""

    def __init__(self, notation: Notation, root: ProgramNode, matcher: SpanMatcher | None) -> None:
        repeats_words = matcher is not None and len(set(matcher.word_keys)) < len(matcher.word_keys)
        self.root = notation.options.locate(root, matcher) if matcher and repeats_words else root
        self.sources: list[tuple[ProgramNode, Format, range]] = []  # each copied literal, its format and its words
        self.notation, self.matcher = notation, matcher
        self.grammar, self.spellings = notation.grammar, notation.spellings
        # Memoized, so that constructors with the same surface form do not repeat a search.
        self.cached_errors: dict[tuple[int, str], ProgramError] = {}

    def build_tree(self) -> Tree:
        tree: Tree = self.build_value(self.root, self.grammar.root, None, None)
        return tree

    def build_value(self, node: ProgramNode, type_name: str, owner: Constructor | None, field: Field | None) -> Any:
        errors = []
        if node.kind in LITERAL_NODE_KINDS:
            if (literal := self._build_literal(node, type_name)) is not None:
                return literal
        else:
            for constructor in self.notation.cases.get((type_name, SurfaceForm(node.kind, node.label)), ()):
                if (id(node), constructor.name) not in self.cached_errors:
                    source_count = len(self.sources)
                    try:
                        return self._build_compound(node, constructor)
                    except ProgramError as error:
                        del self.sources[source_count:]
                        self.cached_errors[id(node), constructor.name] = error
                errors.append(self.cached_errors[id(node), constructor.name])
        if errors:  # prefer the error of a constructor that accepted the arguments of `node`
            raise min(errors, key=lambda error: isinstance(error, MissingProductionError) and error.node is node)
        location = f"{owner.name}.{field.name}" if owner and field else "the program"
        if node.kind in LITERAL_NODE_KINDS and self.notation.options.copies_only:
            raise ProgramError(
                f"{location}: the {node} is not a run of whole words of the sentence; make the two agree"
            )
        if type_name in self.spellings.closed_types:
            raise ProgramError(f"{location} cannot be {node}; mend the row, or add that to the grammar")
        raise MissingProductionError(
            f"{node} for {location}" if owner else str(node), "value", node, type_name, owner, field
        )

    def _build_literal(self, node: ProgramNode, type_name: str) -> Tree | str | None:
        if type_name in self.grammar.primitives:
            return self._build_primitive(node, type_name)
        wrappers = self.notation.cases.get((type_name, SurfaceForm("value")), [])
        constants = self.notation.cases.get((type_name, SurfaceForm(node.kind, node.label)), [])

        def get_priority(constructor: Constructor) -> int:
            is_copied = bool(constructor.fields) and self.grammar.primitives[constructor.fields[0].type] == "span"
            return (0 if self.matcher else 3) if is_copied else 1 + len(constructor.fields)

        for constructor in sorted([*wrappers, *constants], key=get_priority):
            if not constructor.fields and self._is_triggered(constructor):
                return Tree(constructor.name)
            if constructor.fields and (value := self._build_primitive(node, constructor.fields[0].type)) is not None:
                return Tree(constructor.name, **{constructor.fields[0].name: value})
        unstated = self.notation.cases.get((type_name, UNSTATED))
        if unstated and any(self.spellings.formats[constructor.fields[0].type].holds(node) for constructor in wrappers):
            return Tree(unstated[0].name)
        return None

    def _is_triggered(self, constant: Constructor) -> bool:
        phrases = self.spellings.triggers.get(constant.name)
        return not (phrases and self.matcher) or self.matcher.has_phrase(phrases)

    def _build_primitive(self, node: ProgramNode, name: str) -> str | None:
        literal_format = self.spellings.formats[name]
        if self.matcher is None or self.grammar.primitives[name] != "span":
            return node.label if literal_format.holds(node) else None
        matcher = self.matcher
        spans = (
            list(matcher.find(node.label))
            if self.notation.options.copies_only
            else literal_format.find_sources(node, matcher)
        )
        if not spans:
            return None
        span = self._select_occurrence(node, spans, matcher) if len(spans) > 1 else spans[0]
        self.sources.append((node, literal_format, span))
        return TextSpan.from_indices(matcher.sentence, span)

    def _select_occurrence(self, node: ProgramNode, spans: list[range], matcher: SpanMatcher) -> range:
        """Prefer the span at `node.offsets`, then spans that no other literal uses or is likely to use."""
        used_indices = {index for _, _, span in self.sources for index in span}
        longer_labels = (
            descendant.label
            for descendant in self.root.walk()
            if descendant.kind in LITERAL_NODE_KINDS and len(descendant.label) > len(node.label)
        )
        reserved_indices = {index for label in longer_labels for index in next(matcher.find(label), ())}

        def score_span(span: range) -> tuple[bool, ...]:
            is_at_offsets = node.offsets == matcher.get_offsets(span)
            is_unused = used_indices.isdisjoint(span)
            return is_at_offsets, is_unused, reserved_indices.isdisjoint(span), matcher.is_whole_words(span)

        return max(spans, key=score_span)

    def _build_compound(self, node: ProgramNode, constructor: Constructor) -> Tree:
        keys, named, positional = self.spellings.keys[constructor.name], node.named, node.positional
        name = str(node)

        def make_error(
            missing: str, extension_kind: ExtensionKind, field: Field | None = None, error_node: ProgramNode = node
        ) -> ProgramError:
            if constructor.name in self.spellings.closed_constructors:
                return ProgramError(f"the grammar allows no {missing}; mend the row, or add that to the grammar")
            return MissingProductionError(missing, extension_kind, error_node, constructor.type, constructor, field)

        for key in named:
            if key not in keys.values():
                raise make_error(f"argument '{key}' of {name}", "field", error_node=named[key][0])
        # Each positional field takes its minimum count; surplus arguments go to the first fields that accept more.
        surplus_count = len(positional) - sum(
            keys[field.name] is None and field.cardinality in ("", "+") for field in constructor.fields
        )
        children_by_field: dict[Field, list[ProgramNode]] = {}
        for field in constructor.fields:
            if (field_key := keys[field.name]) is None:
                extra_count = max(0, surplus_count if field.repeated else min(surplus_count, field.cardinality == "?"))
                count, surplus_count = extra_count + (field.cardinality in ("", "+")), surplus_count - extra_count
                children_by_field[field], positional = positional[:count], positional[count:]
                continue
            children_by_field[field] = named.get(field_key, [])
            if not children_by_field[field] and field.cardinality in ("", "+"):
                raise make_error(f"{name} without '{field_key}'", "optional", field)
            if len(children_by_field[field]) > 1 and not field.repeated:
                raise make_error(f"{name} with several '{field_key}'", "repeated", field)
        if surplus_count:
            raise make_error(f"{name} with {len(node.positional)} arguments", "arity")
        fields = {}
        for field, children in children_by_field.items():
            values = [self.build_value(child, field.type, constructor, field) for child in children]
            fields[field.name] = values if field.repeated else next(iter(values), None)
        return Tree(constructor.name, **fields)
