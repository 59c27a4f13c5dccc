"""Shared by the two logical form languages: conjunct ordering and the three comparison metrics."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable
from typing import Any, ClassVar

from pydantic import Field

from treewright.preprocessing.config import Config
from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.trees import ProgramError, Tree

# A form for comparison: a constant, a Variable, or a tuple of a head and its arguments.
Term = str | tuple[Any, ...]


class Variable(str):
    """A variable name, which the `equivalent` metric may rename."""


class LogicOptions(Config):
    order_conjuncts: bool = Field(False, description="Train on conjuncts sorted by head. No score depends on it.")
    first_heads: tuple[str, ...] = Field((), description="Heads that `order_conjuncts` puts first, in this order.")


class LogicalForms(Language):
    """Trees have `And` with `arguments`, and `Not` with `argument`."""

    connectives: ClassVar[tuple[str, ...]]  # heads of commutative terms

    @abstractmethod
    def term(self, tree: Tree) -> Term:
        """Convert `tree` to a Term, with constants as strings and free variables as Variable."""

    @abstractmethod
    def head(self, tree: Tree) -> str:
        """Return the sort key of a conjunct."""

    def mask(self, tree: Tree, sentence: Sentence) -> Tree:
        tree = super().mask(tree, sentence)
        return self.sort_conjuncts(tree, self.options.first_heads) if self.options.order_conjuncts else tree

    def unmask(self, tree: Tree, sentence: Sentence) -> Tree:
        for value in sentence.markers.values():
            if not any(self.accepts(primitive, value) for primitive in self.grammar.primitives):
                raise ProgramError(f"the value {value[:60]!r} is not one constant; quote it, or join its words")
        return super().unmask(tree, sentence)

    def sort_conjuncts(self, tree: Tree, first_heads: tuple[str, ...] = ()) -> Tree:
        """The sort is stable and compares only heads, so the result is an exact match of `tree`."""

        def get_sort_key(conjunct: Tree) -> tuple[int, str]:
            head = self.head(conjunct)
            return first_heads.index(head) if head in first_heads else len(first_heads), head

        def visit(value: Any) -> Any:
            if isinstance(value, list):
                return [visit(item) for item in value]
            if not isinstance(value, Tree):
                return value
            fields = {name: visit(field_value) for name, field_value in value.fields.items()}
            if value.constructor in ("And", "Or") and "arguments" in fields:
                fields["arguments"].sort(key=get_sort_key)
            return Tree(value.constructor, **fields)

        result: Tree = visit(tree)
        return result

    def judge(self, gold: Tree, predicted: Tree, sentence: Sentence) -> dict[str, bool]:
        is_exact_match = self.matches(gold, predicted)
        return {
            "exact_match": is_exact_match,
            "equivalent": is_exact_match
            or is_alpha_equivalent(self.term(gold), self.term(predicted), self.connectives),
            "negation_forgiven": is_exact_match or self.matches(_remove_negations(gold), _remove_negations(predicted)),
        }

    def matches(self, gold: Tree, predicted: Tree) -> bool:
        return self.canonical(gold) == self.canonical(predicted)


def _remove_negations(value: Any) -> Any:
    """Remove every negation. A negated conjunction is merged into the enclosing conjunction."""
    if isinstance(value, list):
        return [_remove_negations(item) for item in value]
    if not isinstance(value, Tree):
        return value
    if value.constructor == "Not":
        return _remove_negations(value["argument"])
    fields = {name: _remove_negations(field_value) for name, field_value in value.fields.items()}
    if value.constructor == "And":
        fields["arguments"] = flatten_conjuncts(fields["arguments"])
    return Tree(value.constructor, **fields)


def flatten_conjuncts(arguments: list[Tree]) -> list[Tree]:
    """Return `arguments` with each nested conjunction replaced by its arguments."""
    return [part for item in arguments for part in (item["arguments"] if item.constructor == "And" else [item])]


def serialize_term(term: Term, unordered: tuple[str, ...], names: dict[str, Any] | None = None) -> str:
    """Serialize `term` with the arguments of `unordered` heads sorted, and variables renamed by `names` if passed."""
    if isinstance(term, Variable):
        return f"?{term if names is None else names[term]}"
    if isinstance(term, str):
        return repr(term)
    parts = [serialize_term(part, unordered, names) for part in term[1:]]
    return f"({serialize_term(term[0], unordered, names)} {' '.join(sorted(parts) if term[0] in unordered else parts)})"


def is_alpha_equivalent(left: Term, right: Term, unordered: tuple[str, ...]) -> bool:
    """Whether a one-to-one renaming of variables makes two terms equal.

    Uses color refinement: variables are partitioned by usage until a fixed point, and only ties are searched by
    backtracking.
    """
    color_ids: dict[Hashable, int] = {}

    def refine_colors(term: Term, colors: dict[str, Any]) -> dict[str, Any]:
        while True:
            uses = {name: (colors[name], serialize_term(term, unordered, colors | {name: "this"})) for name in colors}
            refined_colors = {name: color_ids.setdefault(use, len(color_ids)) for name, use in uses.items()}
            if len(set(refined_colors.values())) == len(set(colors.values())):
                return refined_colors
            colors = refined_colors

    def search_bijection(left_colors: dict[str, Any], right_colors: dict[str, Any]) -> bool:
        left_colors, right_colors = refine_colors(left, left_colors), refine_colors(right, right_colors)
        if serialize_term(left, unordered, left_colors) != serialize_term(right, unordered, right_colors):
            return False
        color_counts = Counter(left_colors.values())
        if color_counts != Counter(right_colors.values()):
            return False
        tied_name = next((name for name in left_colors if color_counts[left_colors[name]] > 1), None)
        return tied_name is None or any(
            search_bijection(left_colors | {tied_name: "chosen"}, right_colors | {name: "chosen"})
            for name in right_colors
            if right_colors[name] == left_colors[tied_name]
        )

    return search_bijection(dict.fromkeys(_list_variables(left), "any"), dict.fromkeys(_list_variables(right), "any"))


def _list_variables(term: Term) -> list[str]:
    if isinstance(term, str):
        return [term] if isinstance(term, Variable) else []
    return [name for part in term for name in _list_variables(part)]
