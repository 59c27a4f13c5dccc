"""What the training pairs show about copied spans: which may share words, and which words are never a value."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treewright.models.vocabulary import Vocabulary, is_numeral
from treewright.preprocessing.asdl import Grammar
from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.sentences import TextSpan
from treewright.preprocessing.transitions.asdl import AsdlSystem
from treewright.preprocessing.transitions.base import ActionKind
from treewright.preprocessing.trees import AbstentionError, ProgramError, Tree, get_field_values

# Below these log-odds of being copied, a word occurs in about five training sentences and is a value in none.
CARRIER_LOG_ODDS = -2.5


def find_reusable_fields(table: pa.Table, language: Language) -> tuple[str, ...] | None:
    """Return the fields whose words a later span of the same pair copies again; None if no pair copies a span."""
    steps = pc.list_flatten(table["asdl"])
    kinds, positions, slots = (np.asarray(pc.struct_field(steps, name)) for name in ("kind", "position", "slot"))
    is_word = kinds == ActionKind.WORD
    if not is_word.any():
        return None
    rows = np.repeat(np.arange(table.num_rows), np.asarray(pc.list_value_length(table["asdl"]).fill_null(0)))
    word_keys = (rows[is_word] << 16) + positions[is_word]  # one key per word of the corpus
    order = np.argsort(word_keys, kind="stable")
    copied_again = order[:-1][np.diff(word_keys[order]) == 0]
    all_slots = AsdlSystem(language).slots
    return tuple(sorted({all_slots[slot].field for slot in np.unique(slots[is_word][copied_again])}))


def check_spans(tree: Tree, language: Language, vocabulary: Vocabulary) -> None:
    """Check the spans of a decoded `tree`.

    Raises:
        ProgramError: A word fills two fields. Only a decoder that copies tokens, and so has no span masks, does this.
        AbstentionError: A span has only carrier words, such as "the weather", so the sentence states no value.
    """
    consumed: set[int] = set()
    for field, argument, primitive, span in _walk_spans(tree, language.grammar):
        if not consumed.isdisjoint(span.indices or ()):
            raise ProgramError(f"{argument} copies {str(span)!r}, which another argument already holds")
        if field not in (vocabulary.reusable_fields or ()):
            consumed.update(span.indices or ())
        if primitive not in language.typed_primitives and all(
            _is_carrier_word(word, vocabulary) for word in span.words
        ):
            raise AbstentionError(f"the sentence states no value for {argument}")


def _is_carrier_word(word: str, vocabulary: Vocabulary) -> bool:
    return not is_numeral(word) and vocabulary.holding_odds[vocabulary.get_word_id(word)] < CARRIER_LOG_ODDS


def _walk_spans(tree: Tree, grammar: Grammar, parent_field: str = "") -> Iterator[tuple[str, str, str, TextSpan]]:
    """Yield each span in the order of decoding, after its field, the argument that users see, and its type."""
    fields = grammar.constructors[tree.constructor].fields
    for field in fields:
        name = f"{tree.constructor}.{field.name}"
        is_holder = parent_field and len(fields) == 1 and field.name == "value"
        for value in get_field_values(tree[field.name]):
            if isinstance(value, Tree):
                yield from _walk_spans(value, grammar, name)
            elif isinstance(value, TextSpan):
                yield name, parent_field if is_holder else name, field.type, value
