"""The transition system for each value of `model.decoder`."""

from collections.abc import Iterable, Iterator

from treewright.preprocessing.config import DecoderKind
from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.transitions.asdl import AsdlSystem
from treewright.preprocessing.transitions.base import Action, TransitionSystem
from treewright.preprocessing.transitions.sequence import SequenceSystem, TreeSystem
from treewright.preprocessing.trees import Tree
from treewright.utils.errors import TreewrightError

_SYSTEMS: dict[DecoderKind, type[TransitionSystem]] = {
    "asdl": AsdlSystem,
    "tree": TreeSystem,
    "sequence": SequenceSystem,
}


def create_transition_system(decoder: DecoderKind, language: Language) -> TransitionSystem:
    if decoder not in language.decoders:
        raise TreewrightError(
            f"model.decoder: '{decoder}' cannot write this language; use {' or '.join(language.decoders)}"
        )
    return _SYSTEMS[decoder](language)


def generate_actions_per_system(
    systems: Iterable[TransitionSystem], tree: Tree, sentence: Sentence
) -> Iterator[list[Action]]:
    """Yield the oracle actions of each of `systems`, which share a language. `tree` is tokenized only once."""
    tokens: list[Action] = []
    for system in systems:
        if isinstance(system, SequenceSystem):
            tokens = tokens or system.spell(tree, sentence)
            yield system.arrange(tokens)
        else:
            yield system.actions(tree, sentence)
