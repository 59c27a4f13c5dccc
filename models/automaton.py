"""Integer tables for a transition system and vocabulary: the legal actions and transitions of each slot."""

from functools import cached_property

import numpy as np

from treewright.models.tensors.ragged import to_int_array
from treewright.models.vocabulary import Vocabulary, assign_ids
from treewright.preprocessing.transitions.base import Action, ActionKind, TransitionSystem


class Automaton:
    """Action ids are ordered: symbols, vocabulary tokens, the unknown token. `start` and `pointed` are input-only."""

    def __init__(self, system: TransitionSystem, vocabulary: Vocabulary, copying: bool) -> None:
        self.system = system
        slots = system.slots
        self.symbol_ids = assign_ids(sorted({symbol for slot in slots for symbol in slot.symbols}))
        self.leaf = len(self.symbol_ids)  # id of the first non-symbol action
        self.token_ids = assign_ids(vocabulary.tokens, self.leaf)
        self.actions = [Action(ActionKind.SYMBOL, symbol) for symbol in self.symbol_ids]
        self.actions += [Action(ActionKind.TOKEN, token) for token in vocabulary.tokens]
        self.unknown = len(self.actions)
        self.size = self.unknown + 1
        self.start, self.pointed = self.size, self.size + 1

        # Per slot, the next slot after each legal symbol. Per symbol that opens a node, the node's first slot.
        self.follow = [
            {self.symbol_ids[symbol]: next_slot for symbol, next_slot in slot.symbols.items()} for slot in slots
        ]
        self.opens = {index: system.opens[name] for name, index in self.symbol_ids.items() if name in system.opens}

        field_ids = assign_ids(dict.fromkeys(slot.field for slot in slots))
        self.field_count = len(field_ids)
        self.fields = to_int_array(field_ids[slot.field] for slot in slots)
        self.restarts = np.array([slot.restarts for slot in slots])
        self.contiguous = np.array([slot.contiguous for slot in slots])
        self.leaves = to_int_array(slot.leaf or ActionKind.SYMBOL for slot in slots)  # SYMBOL if only symbols are legal
        self.copies = (self.leaves == ActionKind.TOKEN) & copying
        self.points = self.copies | (self.leaves > ActionKind.TOKEN)

        # Per slot: whether later spans may not copy its words, and whether it requires a typed value, such as a number.
        reusable_fields = vocabulary.reusable_fields
        self.consumes_words = [
            slot.leaf == ActionKind.WORD and reusable_fields is not None and slot.field not in reusable_fields
            for slot in slots
        ]
        self.is_typed = np.array(
            [slot.leaf == ActionKind.WORD and slot.primitive in system.language.typed_primitives for slot in slots]
        )

        self.primitives = sorted({slot.primitive for slot in slots if slot.leaf == ActionKind.TOKEN})
        primitive_ids = assign_ids(self.primitives)
        self.primitive_id_by_slot = to_int_array(primitive_ids.get(slot.primitive, 0) for slot in slots)

        # Slots with the same legal actions share one row of `legal`.
        mask_keys = [(tuple(slot.symbols), slot.primitive if slot.leaf == ActionKind.TOKEN else None) for slot in slots]
        mask_ids = {mask_key: index for index, mask_key in enumerate(dict.fromkeys(mask_keys))}
        self.choice_of = to_int_array(mask_ids[mask_key] for mask_key in mask_keys)
        self.legal = np.zeros((len(mask_ids), self.size), bool)  # (mask_count, action_count)
        for (symbols, primitive), index in mask_ids.items():
            self.legal[index, [self.symbol_ids[symbol] for symbol in symbols]] = True
            if primitive is not None:
                self.legal[index, self.leaf + to_int_array(vocabulary.tokens_of_type.get(primitive, ()))] = True
                self.legal[index, self.unknown] = True

    @cached_property
    def reads_columns(self) -> bool:
        return bool((self.leaves == ActionKind.COLUMN).any())

    @property
    def has_selection_actions(self) -> bool:
        """Whether any action selects a position (a span word or a column) instead of a vocabulary entry."""
        return bool((self.leaves > ActionKind.TOKEN).any())
