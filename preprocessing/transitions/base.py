"""The pushdown automaton that all three decoders use.

A decoder's state is a slot. An action moves to the next slot of the same node, or closes the node and returns to the
slot on top of the stack. Some actions first open a child node. Beam search stores the same tables as tensors.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.trees import ProgramError, Tree

CLOSE = -1  # sentinel slot index: the node is complete
MAX_ACTIONS = 8192


class ActionKind(IntEnum):
    SYMBOL = 0  # defined by the system: a constructor, or a special token such as Reduce
    TOKEN = 1  # a value, generated from the vocabulary or copied from any of its positions in the sentence
    WORD = 2  # one position of the sentence, as part of a span
    COLUMN = 3  # one column of the table (the paper's SelColumn)


class Action(NamedTuple):
    kind: ActionKind
    value: str
    position: int = -1  # index of the word or column; for a token, that of the first equal word, or -1

    def __str__(self) -> str:
        return self.value if self.kind == ActionKind.SYMBOL else f"{self.kind.name.capitalize()}[{self.value}]"


class OracleStep(NamedTuple):
    """An action with its automaton state. `parent` and `previous` are step indices, -1 if there is none."""

    kind: ActionKind
    value: str
    position: int
    slot: int
    parent: int  # the step that opened the node that this step fills
    previous: int  # the step whose recurrent state this step continues from


# A corpus has millions of these, and the NamedTuple constructor, which is Python code, takes twice as long.
_new_action, _new_step = partial(tuple.__new__, Action), partial(tuple.__new__, OracleStep)
_TOKEN = ActionKind.TOKEN  # enum member lookup is slow too


@dataclasses.dataclass(slots=True)
class Slot:
    field: str  # the frontier field; slots of one field share an embedding
    symbols: dict[str, int] = dataclasses.field(default_factory=dict)  # each legal symbol, and the slot after it
    leaf: ActionKind | None = None  # the other kind of action that is legal here
    after_leaf: int = CLOSE
    primitive: str = ""  # the type of the tokens that are legal here
    contiguous: bool = False  # a WORD in this slot must directly follow the previous one
    restarts: bool = False  # the decoder's input is a start token instead of the previous action


class TransitionSystem(ABC):
    """Slot 0 is the initial slot. Trees are masked: they contain the sentence's placeholders, not their values."""

    branches = False  # after a child closes, its parent continues from the step that opened the child

    def __init__(self, language: Language) -> None:
        self.language = language
        self.slots: list[Slot] = []
        self.opens: dict[str, int] = {}  # each symbol that opens a child, and the child's first slot

    @abstractmethod
    def actions(self, tree: Tree, sentence: Sentence) -> list[Action]:
        """Return the oracle actions for `tree`, depth first."""

    @abstractmethod
    def build(self, actions: Sequence[Action], sentence: Sentence) -> Tree:
        """Return the tree of a complete, legal action sequence. Raises ProgramError if it is not a program."""

    def accepts(self, primitive: str, token: str) -> bool:
        """Whether a word may be copied as a token of this type."""
        return True

    def oracle(self, tree: Tree, sentence: Sentence) -> list[OracleStep]:
        return self.trace(self.actions(tree, sentence))

    def trace(self, actions: Sequence[Action]) -> list[OracleStep]:
        """Run the automaton to get each action's Step. Raises ProgramError unless `actions` are legal and complete."""
        if len(actions) > MAX_ACTIONS:
            raise ProgramError(f"the program takes {len(actions)} actions, past the limit of {MAX_ACTIONS}")
        steps: list[OracleStep] = []
        return_states = {-1: (CLOSE, -1)}  # by the step that opened a node: the slot and parent to return to
        slot, parent, previous = 0, -1, -1
        symbol, slots, opens = ActionKind.SYMBOL, self.slots, self.opens
        for index, (kind, value, position) in enumerate(actions):
            if slot == CLOSE:
                raise ProgramError(f"action {index + 1} comes after the program is complete")
            current_slot = slots[slot]
            is_symbol = kind == symbol
            next_slot = (
                current_slot.symbols.get(value)
                if is_symbol
                else current_slot.after_leaf
                if kind == current_slot.leaf
                else None
            )
            if next_slot is None:
                raise ProgramError(f"action {index + 1}, {actions[index]}, is not legal in {current_slot.field}")
            steps.append(_new_step((kind, value, position, slot, parent, previous)))
            if next_slot == CLOSE:
                previous = parent if self.branches else index
                slot, parent = return_states[parent]
            else:
                previous, slot = index, next_slot
            if is_symbol and value in opens:
                return_states[index] = slot, parent
                slot, parent = opens[value], index
        if slot != CLOSE:
            raise ProgramError(f"the actions end with {self.slots[slot].field} still open")
        return steps

    def _add_slot(self, slot: Slot) -> int:
        self.slots.append(slot)
        return len(self.slots) - 1


def make_token_action(token: str, sentence: Sentence) -> Action:
    """Return a TOKEN action whose `position` is the first occurrence of `token` in `sentence`, or -1."""
    return _new_action((_TOKEN, token, sentence.words.index(token) if token in sentence.words else -1))
