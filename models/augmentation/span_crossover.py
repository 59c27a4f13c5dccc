"""Span crossover: data augmentation for languages that copy spans of the sentence.

Two pairs that copy a value into the same program position are crossed over there: the words and actions up to that
value come from one pair, and the rest from the other. Values are then replaced by others observed for the same
argument.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, product
from random import Random
from typing import NamedTuple

from treewright.preprocessing.transitions.asdl import END, REDUCE, AsdlSystem
from treewright.preprocessing.transitions.base import Action, ActionKind, OracleStep

MAX_CROSSOVERS = 3  # per generated pair
VALUE_SWAP_PROBABILITY = 0.5  # per copied value
MIN_TRIGGER_CORRELATION = 0.35  # from this correlation, a word counts as a constructor's trigger
COMMON_ACTION_FRACTION = 0.9  # a constructor in at least this fraction of programs needs no trigger word
_CLOSING_SYMBOLS = {END.value, REDUCE.value}

Words = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _CopiedValue:
    """A span of copied words. The sentence and the program refer to the same instance."""

    words: Words
    argument: tuple[str, ...]


class _Pair(NamedTuple):
    sentence: list[str | _CopiedValue]
    program: list[Action | _CopiedValue]

    def split_after(self, value: _CopiedValue) -> tuple["_Pair", "_Pair"]:
        word_index, action_index = self.sentence.index(value) + 1, self.program.index(value) + 1
        return (
            _Pair(self.sentence[:word_index], self.program[:action_index]),
            _Pair(self.sentence[word_index:], self.program[action_index:]),
        )


def sample_crossovers(
    rows: dict[Words, list[OracleStep]], system: AsdlSystem, count: int, random: Random
) -> Iterator[tuple[Words, list[Action]]]:
    """Sample `count` augmented pairs, or none if no row copies a value."""
    usable_rows = {}
    for words, steps in rows.items():
        copied = [step.position for step in steps if step.kind == ActionKind.WORD]
        if len(set(copied)) == len(copied):  # overlapping values cannot be swapped independently
            usable_rows[words] = steps
    sampler = _CrossoverSampler(system, usable_rows)
    return (sampler.sample_pair(random) for _ in range(count if sampler.values else 0))


class _CrossoverSampler:
    def __init__(self, system: AsdlSystem, rows: dict[Words, list[OracleStep]]) -> None:
        self.system, self.triggers = system, _TriggerWords(rows)
        self.pairs: list[_Pair] = []
        self.suffixes: dict[_CopiedValue, list[_Pair]] = {}  # candidate suffixes per crossover point
        suffixes: defaultdict[tuple[str, ...], list[_Pair]] = defaultdict(list)
        values: defaultdict[tuple[str, ...], set[Words]] = defaultdict(set)
        votes = Counter[tuple[str, ...]]()
        for words, steps in rows.items():
            pair, value_steps = self._build_template(words, steps)
            for value, step_indices in value_steps.items():
                values[value.argument].add(value.words)
                votes[value.argument] += 1 if self._triggers_other_action(words, steps, step_indices) else -1
                if self._is_crossover_point(words, steps, step_indices):
                    # An opening quote or bracket requires a suffix that closes it.
                    preceding_token = "".join(words[: steps[step_indices[0]].position][-1:])
                    # Crossover must neither drop nor duplicate these actions.
                    common_actions = sorted(
                        {step.value for step in steps[: step_indices[0]]} & self.triggers.common_actions
                    )
                    crossover_key = (
                        "" if preceding_token.isalnum() else preceding_token,
                        *common_actions,
                        *self._get_field_path(steps, step_indices[0]),
                    )
                    suffixes[crossover_key].append(pair.split_after(value)[1])
                    self.suffixes[value] = suffixes[crossover_key]
            self.pairs.append(pair)
        self.values = {argument: sorted(observed) for argument, observed in values.items()}
        self.fixed_arguments = {
            argument for argument, observed in values.items() if votes[argument] > 0 and len(observed) > 1
        }

    def sample_pair(self, random: Random) -> tuple[Words, list[Action]]:
        pair = random.choice(self.pairs)
        for _ in range(random.randint(0, MAX_CROSSOVERS)):
            if crossover_points := [
                item for item in pair.sentence if isinstance(item, _CopiedValue) and item in self.suffixes
            ]:
                prefix = pair.split_after(crossover_point := random.choice(crossover_points))[0]
                suffix = random.choice(self.suffixes[crossover_point])
                pair = _Pair(prefix.sentence + suffix.sentence, prefix.program + suffix.program)
        words: list[str] = []
        copy_actions = defaultdict(list)  # a pair crossed with itself can contain a value twice
        for item in pair.sentence:
            if isinstance(item, str):
                words.append(item)
                continue
            is_swapped = random.random() < VALUE_SWAP_PROBABILITY and item.argument not in self.fixed_arguments
            value_words = random.choice(self.values[item.argument]) if is_swapped else item.words
            copy_actions[item].append(
                [Action(ActionKind.WORD, word, index) for index, word in enumerate(value_words, len(words))]
            )
            words += value_words
        segments = (copy_actions[item].pop(0) if isinstance(item, _CopiedValue) else [item] for item in pair.program)
        return tuple(words), [action for segment in segments for action in segment]

    def _build_template(self, words: Words, steps: list[OracleStep]) -> tuple[_Pair, dict[_CopiedValue, list[int]]]:
        """Return the pair's template, and the indices of the steps that copy each of its values."""
        pair, value_steps = _Pair(list(words), []), {}
        for is_copy, group in groupby(range(len(steps)), lambda index: steps[index].kind == ActionKind.WORD):
            step_indices = list(group)
            if not is_copy:
                pair.program.extend(Action(ActionKind(steps[index].kind), steps[index].value) for index in step_indices)
                continue
            parent_constructor = self.system.grammar.constructors[steps[steps[step_indices[0]].parent].value]
            depth = 2 if len(parent_constructor.fields) == 1 else 1  # a single-field wrapper may serve many arguments
            value = _CopiedValue(
                tuple(steps[index].value for index in step_indices),
                self._get_field_path(steps, step_indices[0])[:depth],
            )
            value_steps[value] = step_indices
            pair.program.append(value)
        for value, step_indices in sorted(value_steps.items(), key=lambda item: -steps[item[1][0]].position):
            start = steps[step_indices[0]].position
            pair.sentence[start : start + len(step_indices)] = [value]
        return pair, value_steps

    def _get_field_path(self, steps: list[OracleStep], index: int) -> tuple[str, ...]:
        """Return the fields on the path from step `index` to the root."""
        return tuple(self.system.slots[steps[ancestor].slot].field for ancestor in _get_path_to_root(steps, index))

    def _triggers_other_action(self, words: Words, steps: list[OracleStep], step_indices: list[int]) -> bool:
        """Whether the value alone triggers another action, as a city may its country. Such a value is not swapped."""
        value_positions, ancestors = (
            {steps[index].position for index in step_indices},
            _get_path_to_root(steps, step_indices[0]),
        )
        other_steps = (
            step for index, step in enumerate(steps) if index not in ancestors and step.kind != ActionKind.WORD
        )
        trigger_positions = (
            self.triggers.find_positions(step.value, words)
            for step in other_steps
            if not self.triggers.needs_no_trigger(step)
        )
        return any(positions and value_positions.issuperset(positions) for positions in trigger_positions)

    def _is_crossover_point(self, words: Words, steps: list[OracleStep], step_indices: list[int]) -> bool:
        """Whether actions before the value depend only on earlier words, and actions after it only on later words."""
        first, last = steps[step_indices[0]].position, steps[step_indices[-1]].position
        value_ancestors = {
            ancestor
            for index, step in enumerate(steps)
            if step.kind == ActionKind.WORD
            for ancestor in _get_path_to_root(steps, index)[1:]
        }
        # Steps under these nodes move with the nodes' values.
        other_ancestors = value_ancestors.difference(_get_path_to_root(steps, step_indices[0]))
        for index, step in enumerate(steps):
            moves_with_value = step.kind != ActionKind.WORD and not other_ancestors.isdisjoint(
                _get_path_to_root(steps, index)
            )
            if (
                index in step_indices
                or index in value_ancestors
                or moves_with_value
                or self.triggers.needs_no_trigger(step)
            ):
                continue
            positions = (
                [step.position] if step.kind == ActionKind.WORD else self.triggers.find_positions(step.value, words)
            )
            if not any(position < first if index < step_indices[0] else position > last for position in positions):
                return False
        return True


class _TriggerWords:
    """Finds the trigger word of an action in a sentence, by word-action correlation over the corpus."""

    def __init__(self, rows: dict[Words, list[OracleStep]]) -> None:
        self.row_count = len(rows)
        self.words, self.actions, self.cooccurrences = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
        for words, steps in rows.items():
            actions = {step.value for step in steps if step.kind != ActionKind.WORD}
            self.words.update(set(words))
            self.actions.update(actions)
            self.cooccurrences.update(product(actions, set(words)))
        self.common_actions = {
            action
            for action, action_count in self.actions.items()
            if action_count >= COMMON_ACTION_FRACTION * self.row_count
        } - _CLOSING_SYMBOLS

    def needs_no_trigger(self, step: OracleStep) -> bool:
        return step.kind != ActionKind.WORD and (step.value in _CLOSING_SYMBOLS or step.value in self.common_actions)

    def find_positions(self, action: str, words: Words) -> list[int]:
        row_count, action_count = self.row_count, self.actions[action]

        def compute_correlation(word: str) -> float:
            word_count = self.words[word]
            denominator = math.sqrt(action_count * word_count * (row_count - action_count) * (row_count - word_count))
            return (row_count * self.cooccurrences[action, word] - action_count * word_count) / max(1, denominator)

        max_correlation = max(MIN_TRIGGER_CORRELATION, *map(compute_correlation, words))
        return [index for index, word in enumerate(words) if compute_correlation(word) == max_correlation]


def _get_path_to_root(steps: list[OracleStep], index: int) -> list[int]:
    """Return `index` and the indices of its ancestors, ending at the root."""
    return [index, *_get_path_to_root(steps, steps[index].parent)] if index >= 0 else []
