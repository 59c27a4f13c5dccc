"""Data recombination: augmented training pairs that reduce overfitting on a small corpus."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

import pyarrow as pa
import pyarrow.compute as pc

from treewright.models.augmentation.span_crossover import Words, sample_crossovers
from treewright.models.augmentation.subtree_substitution import substitute_subtrees
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.transitions.asdl import AsdlSystem
from treewright.preprocessing.transitions.base import (
    Action,
    ActionKind,
    OracleStep,
    TransitionSystem,
    make_token_action,
)
from treewright.preprocessing.trees import ProgramError

AUGMENTED_PAIRS_PER_ROW, MAX_AUGMENTED_PAIRS = 20, 10_000


def generate_recombined_rows(table: pa.Table, system: TransitionSystem, decoder: str, seed: int) -> pa.Table:
    """Return augmented rows with words and the oracle for `decoder`.

    Rows with a graph or a table are skipped, because those would not match the new sentence.
    """
    eligible_rows = table.filter(
        pc.field("labels").is_null() & pc.field("table").is_null() & pc.field("asdl").is_valid()
    )
    examples = zip(eligible_rows["words"].to_pylist(), eligible_rows["asdl"].to_pylist(), strict=True)
    rows = {tuple(words): [OracleStep(**step) for step in steps] for words, steps in examples}
    copies_spans = any(step.kind == ActionKind.WORD for steps in rows.values() for step in steps)
    asdl_system, augmented_rows = AsdlSystem(system.language), []
    sample_pairs = sample_crossovers if copies_spans else _sample_substitutions
    for words, actions in sample_pairs(
        rows, asdl_system, min(MAX_AUGMENTED_PAIRS, AUGMENTED_PAIRS_PER_ROW * len(rows)), Random(seed)
    ):
        sentence = Sentence.from_words(words)
        with suppress(ProgramError):  # the augmented program exceeds a limit
            if decoder == "asdl":
                actions = [
                    make_token_action(action.value, sentence) if action.kind == ActionKind.TOKEN else action
                    for action in actions
                ]
            else:
                actions = system.actions(asdl_system.build(actions, sentence), sentence)
            augmented_rows.append({"words": words, "markers": [], decoder: system.trace(actions)})
    return pa.Table.from_pylist(augmented_rows, table.schema)


def _sample_substitutions(
    rows: dict[Words, list[OracleStep]], system: AsdlSystem, count: int, random: Random
) -> Iterator[tuple[Words, list[Action]]]:
    pairs = (
        (words, system.build([Action(ActionKind(step.kind), step.value) for step in steps], Sentence.from_words(words)))
        for words, steps in rows.items()
    )
    for words, tree in substitute_subtrees(pairs, system.language, count, random):
        sentence = Sentence.from_words(words)
        with suppress(ProgramError):
            yield words, system.actions(system.language.mask(tree, sentence), sentence)  # masking may sort conjuncts
