"""The reconstructor: a reverse model from a program's actions to its sentence.

A program with a missing or spurious part may be likely given the sentence, but the sentence is then unlikely given the
program. Beam search reranks by that likelihood (Yin and Neubig, 2019).
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treewright.models.config import ModelConfig
from treewright.models.tensors.ragged import Ragged
from treewright.preprocessing.schema import SCHEMA
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.transitions.asdl import END, REDUCE
from treewright.preprocessing.transitions.base import CLOSE, ActionKind, Slot, TransitionSystem, make_token_action

_OMITTED_SYMBOLS = {END.value, REDUCE.value}  # they would double a program's length and add little information


class SentenceProgramPair(NamedTuple):
    """A sentence and a program for it."""

    words: Sequence[str]
    column_words: Sequence[Sequence[str]]
    actions: Iterable[tuple[int, str, int]]  # (kind, value, position) per action


class SentenceTransitionSystem(TransitionSystem):
    """A transition system with one slot, which accepts words until END. It has no language, and so no trees."""

    def __init__(self) -> None:
        self.slots, self.opens = [Slot("word", {END.value: CLOSE}, ActionKind.TOKEN, 0, "word")], {}

    def actions(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a sentence has no tree")

    build = actions


def build_reconstructor_config(config: ModelConfig) -> ModelConfig:
    """Derive the reconstructor's config. Saved models do not store it, so a change requires a new model format."""
    return ModelConfig(
        **config.model_dump(include={"word_size", "encoder_size", "action_size", "decoder_size"}),
        decoder="sequence",
        encoder_dropout=0.2,
        min_word_count=max(2, config.min_token_count),
        min_token_count=max(2, config.min_word_count),
    )


def build_reversed_table(table: pa.Table, decoder: str) -> pa.Table:
    """Swap the source and target of each training row, preserving the row order."""
    tables = []
    for rows in table.to_batches(1000):  # as Python objects, a full corpus would be many times larger
        steps = pc.list_flatten(rows[decoder])
        actions = list(zip(*(steps.field(name).to_pylist() for name in ("kind", "value", "position")), strict=True))
        spans = Ragged(np.empty(0), np.asarray(pc.list_value_length(rows[decoder])))
        programs = (actions[start : start + length] for start, length in zip(spans.starts, spans.lengths, strict=True))
        tables.append(
            reverse_pairs(
                map(SentenceProgramPair, rows["words"].to_pylist(), rows["column_words"].to_pylist(), programs)
            )
        )
    return pa.concat_tables(tables) if tables else SCHEMA.empty_table()


def reverse_pairs(pairs: Iterable[SentenceProgramPair]) -> pa.Table:
    system, rows = SentenceTransitionSystem(), []
    for words, column_words, actions in pairs:
        program_tokens: list[str] = []
        for kind, value, position in actions:
            if kind == ActionKind.COLUMN:
                program_tokens += column_words[position]
            elif kind != ActionKind.SYMBOL or value not in _OMITTED_SYMBOLS:
                program_tokens.append(value)
        program = Sentence("", _escape_surrogates(program_tokens) or (END.value,), ())
        steps = system.trace([*(make_token_action(word, program) for word in _escape_surrogates(words)), END])
        rows.append({"words": program.words, "markers": [], "sequence": steps})
    return pa.Table.from_pylist(rows, SCHEMA)


def _escape_surrogates(words: Iterable[str]) -> tuple[str, ...]:
    """Escape lone surrogates, which command-line arguments can contain and Arrow rejects."""
    return tuple(word if word.isascii() else word.encode(errors="backslashreplace").decode() for word in words)
