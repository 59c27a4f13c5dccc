"""The two grammar-free systems (Dong and Lapata, 2016). They emit tokens, which the language's parser validates."""

from collections.abc import Sequence

from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.transitions.base import (
    CLOSE,
    Action,
    ActionKind,
    Slot,
    TransitionSystem,
    make_token_action,
)
from treewright.preprocessing.trees import ProgramError, Tree

SUBTREE = Action(ActionKind.SYMBOL, "<n>")
END = Action(ActionKind.SYMBOL, "</s>")


class SequenceSystem(TransitionSystem):
    """Emits a program as a flat token sequence."""

    def __init__(self, language: Language) -> None:
        super().__init__(language)
        self._add_slot(Slot("token", {}, ActionKind.TOKEN, after_leaf=1))
        self._add_slot(Slot("token", {END.value: CLOSE}, ActionKind.TOKEN, after_leaf=1))

    def actions(self, tree: Tree, sentence: Sentence) -> list[Action]:
        return self.arrange(self.spell(tree, sentence))

    def spell(self, tree: Tree, sentence: Sentence) -> list[Action]:
        """Return the program's tokens as actions, which are the same for both systems."""
        return [make_token_action(token, sentence) for token in self.language.to_tokens(tree)]

    def arrange(self, tokens: Sequence[Action]) -> list[Action]:
        return [*tokens, END]

    def build(self, actions: Sequence[Action], sentence: Sentence) -> Tree:
        brackets = {SUBTREE: "(", END: ")"}
        tokens = [brackets.get(action, action.value) for action in actions[:-1]]
        try:
            return self.language.from_tokens(tokens)
        except ProgramError:
            if (balanced := balance_brackets(tokens)) == tokens:
                raise
        return self.language.from_tokens(balanced)


def balance_brackets(tokens: list[str]) -> list[str]:
    """Correct the number of trailing closing brackets, which is often a sequence decoder's only error."""
    stripped = list(tokens)
    while stripped and stripped[-1] == ")":
        stripped.pop()
    return stripped + [")"] * (stripped.count("(") - stripped.count(")"))


class TreeSystem(SequenceSystem):
    """The hierarchical tree decoder: `<n>` represents a bracketed subsequence, decoded from that step's state."""

    branches = True

    def __init__(self, language: Language) -> None:
        super().__init__(language)
        self.opens[SUBTREE.value] = self._add_slot(
            Slot("token", {END.value: CLOSE}, ActionKind.TOKEN, 1, restarts=True)
        )
        for slot in self.slots:
            slot.symbols[SUBTREE.value] = 1

    def arrange(self, tokens: Sequence[Action]) -> list[Action]:
        actions = super().arrange(tokens)
        open_indices: list[int] = []
        for index, (_, value, _) in enumerate(tokens):
            if value == "(":
                open_indices.append(index)
            elif value == ")" and open_indices:  # an unmatched bracket stays a token
                actions[open_indices.pop()], actions[index] = SUBTREE, END
        return actions
