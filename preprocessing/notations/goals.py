"""Prolog goals under an inferred grammar: `answer(_15,(job(_15),loc(_15,_16),const(_16,'san jose')))`.

Variable names are arbitrary, and a variable that only binds a constant is redundant. The model therefore predicts
`answer(A, And(job(A), loc+const(A, "san jose")))`, which is a third as long, and serialization restores the rest.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, count
from string import ascii_uppercase
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from treewright.preprocessing.config import LanguageConfig
from treewright.preprocessing.languages.base import Language, load_language
from treewright.preprocessing.languages.prolog import PrologOptions
from treewright.preprocessing.notations.base import Notation
from treewright.preprocessing.notations.nodes import NUMBER, NodeKind, ProgramNode
from treewright.preprocessing.notations.spans.matcher import SpanMatcher
from treewright.preprocessing.notations.style import Style, unquote_string
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.trees import ProgramError, Tree

_DEFAULT_VARIABLE_PATTERN: str = PrologOptions.model_fields["variables"].default


@cache
def _load_prolog(variables: str, compact: bool) -> Language:
    options = {"variables": variables, "compact": compact, "rename_variables": True}
    return load_language(LanguageConfig(name="prolog", options=options))


class GoalStyle(Style):
    """A variable is a call with no arguments, which no predicate can be."""

    literal: ClassVar[NodeKind] = "string"

    variables: str = Field(
        _DEFAULT_VARIABLE_PATTERN, description="A regular expression for variables; `IBM` is no match."
    )
    rename: bool = Field(True, description="Name the variables A, B, C in order of use.")
    binder: str | None = Field(None, description="The predicate that gives a variable its value, such as `const`.")
    reorder: bool = Field(False, description="Put conjuncts in the sentence's order, as the corpus has none.")
    comma: Literal[",", ", ", " , "] = Field(",", description="The last puts spaces around brackets too.")
    quote: Literal["needed", "standard", "always"] = Field("needed", description="When a constant has quotes.")
    padded: bool = Field(False, description="Put spaces inside the quotes, as a tokeniser does.")
    end: Literal["", "."] = ""

    @property
    def prolog(self) -> Language:
        return _load_prolog(self.variables, self.comma != " , ")

    @classmethod
    def suggest(cls, targets: Sequence[str], sentences: Sequence[str]) -> Self:
        def matches_majority(pattern: str) -> bool:
            return 2 * sum(bool(re.search(pattern, target)) for target in targets) > len(targets)

        # A capitalized name is a variable if it links two goals and no sentence mentions it.
        repeated_names, mentioned_names = set(), set()
        for target, text in zip(targets, sentences, strict=True):
            names = Counter(re.findall(r"(?<=[(,]) ?([A-Z]\w*) ?(?=[,)])", target))
            repeated_names |= {name for name, frequency in names.items() if frequency > 1}
            mentioned_names |= {
                name for name, frequency in names.items() if frequency == 1 and name.lower() in text.lower()
            }
        extra_variables = sorted(
            name for name in repeated_names - mentioned_names if not re.fullmatch(_DEFAULT_VARIABLE_PATTERN, name)
        )
        style = cls(variables="|".join([_DEFAULT_VARIABLE_PATTERN, *extra_variables]), rename=False)
        nodes = [node for target in targets if (node := style.read(target))]
        binders = Counter(
            goal.label for node in nodes for descendant in node.walk() for _, goal in _find_bindings(descendant, node)
        )
        binder = next((name for name, frequency in binders.most_common(1) if 4 * frequency > len(nodes)), None)
        first_variable_counts = Counter(name for node in nodes for name in _list_variables(node)[:1])
        conjunctions = (
            descendant.children for node in nodes for descendant in node.walk() if descendant.label == "And"
        )
        order_counts = Counter(
            (first.label, second.label) for goals in conjunctions for first, second in combinations(goals[:20], 2)
        )
        inversion_count = sum(
            min(frequency, order_counts[second, first])
            for (first, second), frequency in order_counts.items()
            if first < second and binder not in (first, second)
        )
        words = [word for target in targets for word in re.findall(r"[(,] ?('?[^\s(),']+'?) ?(?=[,)])", target)]
        words = [word for word in words if not (re.fullmatch(style.variables, word) or NUMBER.fullmatch(word))]
        unquoted_words = [word for word in words if word[0] != "'"]
        settings: dict[str, Any] = {
            "rename": bool(binder)
            or max(first_variable_counts.values(), default=0) < 0.9 * first_variable_counts.total(),
            "binder": binder,
            "reorder": 50 * inversion_count > order_counts.total(),
            "comma": " , " if matches_majority(r"\w \(") else "," if matches_majority(r",\S") else ", ",
            "quote": "always"
            if 10 * len(unquoted_words) < len(words)
            else "standard"
            if all(map(_is_standard_atom, unquoted_words))
            else "needed",
            "padded": any(" ' " in target for target in targets)
            and not any(re.search(r"'\w", target) for target in targets),
            "end": "." * matches_majority(r"\.\Z"),
        }
        return style.model_copy(update=settings)

    def parse(self, text: str) -> ProgramNode:
        node = _tree_to_node(self.prolog.read_checked(text))
        node = self._fold_bindings(node, node)
        return _rename_variables(node) if self.rename else node

    def _fold_bindings(self, node: ProgramNode, program: ProgramNode) -> ProgramNode:
        if node.kind == "string" and self.padded:
            return node._replace(label=node.label.strip())
        goals = list(node.children)
        for consumer, goal in _find_bindings(node, program):
            if goal.label == self.binder and consumer in goals and goal in goals:
                arguments = (*consumer.children[:-1], goal.children[1])
                goals[goals.index(consumer)] = ProgramNode("call", f"{consumer.label}+{goal.label}", arguments)
                goals.remove(goal)
        children = tuple(self._fold_bindings(child, program) for child in goals)
        return children[0] if node.label == "And" and len(children) == 1 else node._replace(children=children)

    def _unfold_bindings(self, node: ProgramNode, fresh_names: Iterator[str]) -> list[ProgramNode]:
        """Expand `node` into one goal, or two if it is a folded binding."""
        goals_by_child = [self._unfold_bindings(child, fresh_names) for child in node.children]
        if node.kind == "call" and node.label == "And":
            return [node._replace(children=tuple(goal for goals in goals_by_child for goal in goals))]
        children = tuple(map(_make_conjunction, goals_by_child))
        if not (self.binder and children and node.label.endswith(f"+{self.binder}")):
            return [node._replace(children=children)]
        variable, name = ProgramNode("call", next(fresh_names)), node.label.removesuffix(f"+{self.binder}")
        return [
            ProgramNode("call", name, (*children[:-1], variable)),
            ProgramNode("call", self.binder, (variable, children[-1])),
        ]

    def spell(self, node: ProgramNode) -> str:
        used_names = _list_variables(node)
        node = _make_conjunction(
            self._unfold_bindings(node, (name for name in _generate_variable_names() if name not in used_names))
        )
        tokens = self.prolog.to_tokens(self._build_goal(_rename_variables(node) if self.rename else node))
        if self.comma == " , ":
            return " ".join([*tokens, *self.end])
        return "".join(self.comma if token == "," else token for token in tokens) + self.end

    def write(self, node: ProgramNode) -> str:
        self.parse(text := self.spell(node))
        return text

    def _build_goal(self, node: ProgramNode) -> Tree:
        if not node.children:
            raise ProgramError(f"{node.label} stands where a goal belongs")
        if node.label == "And":
            return Tree("And", arguments=[self._build_goal(child) for child in node.children])
        if node.label == "Not":
            return Tree("Not", argument=self._build_goal(node.children[0]))
        if node.label != "Or":
            return Tree("Apply", predicate=node.label, arguments=[self._build_term(child) for child in node.children])
        first, rest = self._build_goal(node.children[0]), node.children[1:]
        return Tree("Or", left=first, right=self._build_goal(node._replace(children=rest))) if rest else first

    def _build_term(self, node: ProgramNode) -> Tree:
        if node.kind == "call":
            return (
                Tree("Nested", goal=self._build_goal(node)) if node.children else Tree("Variable", variable=node.label)
            )
        text, is_valid_unquoted = node.label, self.prolog.accepts("literal", node.label) and node.label[0] not in "'\""
        if node.kind == "number" and not NUMBER.fullmatch(text):
            raise ProgramError(f"{text!r} stands where a number belongs")
        omits_quotes = {
            "needed": is_valid_unquoted and not NUMBER.fullmatch(text),
            "standard": _is_standard_atom(text),
            "always": False,
        }
        if node.kind == "string" and not omits_quotes[self.quote]:
            text = "'" + re.sub(r"['\\]", r"\\\g<0>", text).replace("\n", r"\n") + "'"
            text = f"' {text[1:-1]} '" if self.padded else text
        return Tree("Literal", literal=text)


def _is_standard_atom(atom: str) -> bool:
    return bool(re.fullmatch(r"[a-z]\w*", atom))


def _tree_to_node(tree: Tree) -> ProgramNode:
    match tree.constructor:
        case "Nested":
            return _tree_to_node(tree["goal"])
        case "Variable":
            return ProgramNode("call", tree["variable"])
        case "Literal" if (text := tree["literal"])[0] in "'\"":
            return ProgramNode("string", unquote_string(text[0] + text[1:-1].replace(2 * text[0], text[0]) + text[0]))
        case "Literal":
            return ProgramNode("number" if NUMBER.fullmatch(tree["literal"]) else "string", tree["literal"])
        case "Apply" if tree["predicate"] in ("And", "Or", "Not"):
            raise ProgramError(f"a predicate cannot be named {tree['predicate']}; write it in lower case")
    children = tree["arguments"] if "arguments" in tree.fields else tree.fields.values()
    return ProgramNode("call", tree.fields.get("predicate", tree.constructor), tuple(map(_tree_to_node, children)))


def _make_conjunction(goals: list[ProgramNode]) -> ProgramNode:
    return goals[0] if len(goals) == 1 else ProgramNode("call", "And", tuple(goals))


def _list_variables(node: ProgramNode) -> list[str]:
    return [
        descendant.label
        for descendant in node.walk()
        if descendant.kind == "call" and not descendant.children and descendant.label != "_"
    ]


def _find_bindings(node: ProgramNode, program: ProgramNode) -> Iterator[tuple[ProgramNode, ProgramNode]]:
    """Yield each pair like (`loc(A, B)`, `const(B, oslo)`) in the conjunction `node` that has B's only two uses."""
    goals = [goal for goal in node.children if goal.children] if node.label == "And" else []
    variable_counts = Counter(_list_variables(program) if goals else ())
    for goal in goals:
        variable = goal.children[0]
        if (
            len(goal.children) == 2
            and _list_variables(goal) == [variable.label]
            and variable_counts[variable.label] == 2
        ):
            yield from (
                (consumer, goal) for consumer in goals if consumer is not goal and consumer.children[-1] == variable
            )


def _get_trigger_prefixes(goal: ProgramNode) -> list[str]:
    """Return prefixes of trigger words for `goal`: `deve` for the constant `Developer`, `exp` for `req_exp(A)`."""
    prefixes = [
        descendant.label.lower()[:4] if descendant.kind == "string" else descendant.label.rpartition("_")[2]
        for descendant in goal.walk()
        if descendant.kind == "string" or ("_" in descendant.label and len(descendant.children) == 1)
    ]
    return [prefix for prefix in prefixes if len(prefix) > 2]


def _generate_variable_names() -> Iterator[str]:
    return (f"{letter}{suffix or ''}" for suffix in count() for letter in ascii_uppercase)


def _rename_variables(program: ProgramNode) -> ProgramNode:
    names = dict(zip(dict.fromkeys(_list_variables(program)), _generate_variable_names(), strict=False))

    def visit(node: ProgramNode) -> ProgramNode:
        if node.kind == "call" and not node.children:
            return node._replace(label=names.get(node.label, node.label))
        return node._replace(children=tuple(map(visit, node.children)))

    return visit(program)


class Goals(Notation):
    Options = GoalStyle
    options: GoalStyle

    def mask(self, tree: Tree, sentence: Sentence) -> Tree:
        """Sort conjuncts into a canonical training order: those without a trigger word, then in sentence order."""
        if not self.options.reorder:
            return super().mask(tree, sentence)
        matcher = SpanMatcher(sentence, self.options)

        def get_sort_key(goal: ProgramNode) -> tuple[int, str]:
            trigger_indices = (
                index
                for prefix in _get_trigger_prefixes(goal)
                for index, word in enumerate(sentence.words)
                if word.startswith(prefix)
            )
            fallback_index = next(trigger_indices, len(sentence.words) if goal.label == "Not" else -1)
            values = (descendant.label for descendant in goal.walk() if descendant.kind != "call")
            words = (word for value in values for word in (value, *value.split()))
            return next((span.start for word in words for span in matcher.find(word)), fallback_index), goal.label

        def sort_conjuncts(node: ProgramNode) -> ProgramNode:
            children = [sort_conjuncts(child) for child in node.children]
            # If goals share several variables, their order shows the data flow, so it is preserved.
            if node.label == "And" and len(set(_list_variables(node))) == 1:
                children.sort(key=get_sort_key)
                # A negation binds nothing, so it must not come first.
                children.insert(
                    0, children.pop(next((index for index, child in enumerate(children) if child.label != "Not"), 0))
                )
            return node._replace(children=tuple(children))

        return self.typed(sort_conjuncts(self.node(tree)), matcher)

    def judge(self, gold: Tree, predicted: Tree, sentence: Sentence) -> dict[str, bool]:
        """Compare the programs, ignoring conjunct order and variable names."""
        prolog = self.options.prolog
        metric_values = prolog.judge(prolog.read(self.write(gold)), prolog.read(self.write(predicted)), sentence)
        return {metric: metric_values[metric] for metric in ("exact_match", "equivalent")}
