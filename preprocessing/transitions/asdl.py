"""The transition system of TRANX (§2.2): ApplyConstr, Reduce, GenToken and SelColumn, and spans of the sentence."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from treewright.preprocessing.asdl import Field
from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.sentences import Sentence, TextSpan
from treewright.preprocessing.transitions.base import (
    CLOSE,
    Action,
    ActionKind,
    Slot,
    TransitionSystem,
    make_token_action,
)
from treewright.preprocessing.trees import MAX_DEPTH, ProgramError, Tree
from treewright.preprocessing.values.tokenizer import find_content_end

REDUCE = Action(ActionKind.SYMBOL, "<reduce>")  # closes a list, or skips an optional field
END = Action(ActionKind.SYMBOL, "</f>")  # closes a value of several tokens

_LEAF_KINDS = {
    "token": ActionKind.TOKEN,
    "string": ActionKind.TOKEN,
    "span": ActionKind.WORD,
    "column": ActionKind.COLUMN,
}


class AsdlSystem(TransitionSystem):
    def __init__(self, language: Language) -> None:
        super().__init__(language)
        self.grammar = language.grammar
        self._root = Field("root", self.grammar.root)
        self._constructor_actions = {name: Action(ActionKind.SYMBOL, name) for name in self.grammar.constructors}
        self._add_field("root", self._root, CLOSE)
        for constructor in self.grammar.constructors.values():
            slot = CLOSE
            for field in reversed(constructor.fields):
                slot = self._add_field(f"{constructor.name}.{field.name}", field, slot)
            if constructor.fields:
                self.opens[constructor.name] = slot

    def accepts(self, primitive: str, token: str) -> bool:
        return self.language.accepts(primitive, token)

    def _add_field(self, name: str, field: Field, next_slot: int) -> int:
        """Add the slots that fill `field` and then lead to `next_slot`. Return the index of the first."""
        first_slot = self._add_slot(Slot(name))
        # The first value of a `+` field has a separate slot, in which Reduce is not legal.
        last_slot = self._add_slot(Slot(name)) if field.cardinality == "+" else first_slot
        for slot in {first_slot, last_slot}:
            self._allow_value(self.slots[slot], field, last_slot if field.repeated else next_slot)
        if field.cardinality:
            self.slots[last_slot].symbols[REDUCE.value] = next_slot
        return first_slot

    def _allow_value(self, slot: Slot, field: Field, next_slot: int) -> None:
        production = self.grammar.primitives.get(field.type)
        if production is None:
            slot.symbols.update({constructor.name: next_slot for constructor in self.grammar.types[field.type]})
            return
        slot.leaf, slot.primitive, slot.after_leaf = _LEAF_KINDS[production], field.type, next_slot
        if production in ("string", "span"):
            continuation_slot = len(self.slots)
            slot.after_leaf = self._add_slot(
                Slot(slot.field, {END.value: next_slot}, slot.leaf, continuation_slot, field.type, production == "span")
            )
        if production == "string":
            slot.symbols[END.value] = next_slot

    def actions(self, tree: Tree, sentence: Sentence) -> list[Action]:
        actions: list[Action] = []
        self._emit_actions(tree, sentence, actions)
        return actions

    def _emit_actions(self, node: Tree, sentence: Sentence, actions: list[Action]) -> None:
        actions.append(self._constructor_actions[node.constructor])
        for field in self.grammar.constructors[node.constructor].fields:
            field_value = node.fields[field.name]
            for value in (
                field_value if isinstance(field_value, list) else () if field_value is None else (field_value,)
            ):
                if isinstance(value, Tree):
                    self._emit_actions(value, sentence, actions)
                else:
                    actions += self._linearize_value(field, value, sentence, actions)
            if field.repeated or field_value is None:
                actions.append(REDUCE)

    def _linearize_value(self, field: Field, value: str, sentence: Sentence, previous: list[Action]) -> list[Action]:
        match self.grammar.primitives[field.type]:
            case "token":
                return [make_token_action(value, sentence)]
            case "string":
                return [*(make_token_action(token, sentence) for token in (value.split(" ") if value else ())), END]
            case "span":
                indices = value.indices if isinstance(value, TextSpan) else None
                if indices is None:
                    used_indices = {action.position for action in previous if action.kind == ActionKind.WORD}
                    indices = find_span(value, sentence, used_indices)
                return [*(Action(ActionKind.WORD, sentence.words[index], index) for index in indices), END]
            case "column":
                columns = sentence.table.columns if sentence.table else ()
                if value not in columns:
                    raise ProgramError(f"the table has no column {value!r}; it has {list(columns)}")
                return [Action(ActionKind.COLUMN, value, columns.index(value))]

    def build(self, actions: Sequence[Action], sentence: Sentence) -> Tree:
        tree: Tree = self._consume_value(self._root, deque(actions), sentence, 1)
        return tree

    def _consume_value(self, field: Field, pending: deque[Action], sentence: Sentence, depth: int) -> Any:
        production = self.grammar.primitives.get(field.type)
        if production in ("token", "column"):
            return pending.popleft().value
        if production is not None:
            parts = list(iter(pending.popleft, END))
            if production == "string":
                return " ".join(part.value for part in parts)
            return TextSpan.from_indices(sentence, range(parts[0].position, parts[-1].position + 1))
        if depth > MAX_DEPTH:
            raise ProgramError(f"the program nests deeper than the limit of {MAX_DEPTH}")
        node = Tree(pending.popleft().value)
        for child_field in self.grammar.constructors[node.constructor].fields:
            if not child_field.repeated and pending[0] != REDUCE:
                node.fields[child_field.name] = self._consume_value(child_field, pending, sentence, depth + 1)
                continue
            values = []
            while pending[0] != REDUCE:
                values.append(self._consume_value(child_field, pending, sentence, depth + 1))
            pending.popleft()
            node.fields[child_field.name] = values if child_field.repeated else None
        return node


def find_span(value: str, sentence: Sentence, used_indices: Collection[int] = ()) -> range:
    """Return the first word range that matches `value`, preferring words outside `used_indices`, then exact case."""
    value = value.strip()
    spans = list(_find_occurrences(value, sentence))
    if not spans:  # final punctuation is stripped from the sentence, so strip it from the value too
        content = value[: find_content_end(value)]
        spans = [span for span in _find_occurrences(content, sentence) if span.stop == len(sentence.words)]
    if not spans:  # `7.4` in `7.4 million`: the complete numeral is copied, and the language resolves its scale
        texts = (sentence.text[start:end] for start, end in sentence.spans)
        spans = [range(index, index + 1) for index, text in enumerate(texts) if text.split()[:-1] == [value]]
    if not spans:
        raise ProgramError(f"the value {value!r} is not a run of whole words of the sentence, so it cannot be copied")
    return next((span for span in spans if not any(index in used_indices for index in span)), spans[0])


def _find_occurrences(value: str, sentence: Sentence) -> Iterator[range]:
    index_by_end = {end: index for index, (_, end) in enumerate(sentence.spans)}
    for fold in (str, str.lower):
        for first, (start, _) in enumerate(sentence.spans):
            last = index_by_end.get(start + len(value), -1)
            if last >= first and fold(sentence.text[start : start + len(value)]) == fold(value):
                yield range(first, last + 1)
