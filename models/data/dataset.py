"""Bulk conversion of a shard's string columns into a vocabulary and integer arrays, and batching of those."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from treewright.models.automaton import Automaton
from treewright.models.config import ModelConfig
from treewright.models.data.coverage import compute_copy_log_odds
from treewright.models.data.span_constraints import find_reusable_fields
from treewright.models.data.targets import TargetArrays, TargetBatch
from treewright.models.sources import SourceArrays, SourceBatch, SourceTokens
from treewright.models.tensors.ragged import IntArray, Ragged, to_int_array
from treewright.models.vocabulary import NUMERAL, PREFIX, SUFFIX, PretrainedSpec, Vocabulary, is_numeral
from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.transitions.base import ActionKind, TransitionSystem
from treewright.preprocessing.values.casing import fold_text
from treewright.preprocessing.values.morphology import list_regular_affixes

# CPU costs, in units of one decoder row; fitted to timings of the papers' presets.
_WORD_COST, _NODE_COST, _DECODER_STEP_COST, _ENCODER_STEP_COST = 0.5, 2, 7, 5
_AFFIX_DROPOUT = 0.2  # affixes are too frequent for word dropout to train the id of an unknown one


class Batch(NamedTuple):
    sources: SourceBatch
    targets: TargetBatch
    reverse: "Batch | None" = None  # the reversed pairs, for a reconstructor


def build_vocabulary(
    table: pa.Table,
    system: TransitionSystem,
    config: ModelConfig,
    pretrained: PretrainedSpec | None = None,
    text: TextConfig | None = None,
) -> Vocabulary:
    """Build the vocabulary of the training rows in `table`.

    `text` is the config that tokenized the sentences, or None if the rows' words are not sentences.
    """
    words = [*pc.list_flatten(table["words"]).chunks, *pc.list_flatten(table["column_words"], recursive=True).chunks]
    steps = pc.list_flatten(table[config.decoder])
    steps = steps.filter(pc.equal(pc.struct_field(steps, "kind"), int(ActionKind.TOKEN)))
    occurrences = pa.table({name: pc.struct_field(steps, name) for name in ("slot", "value")})
    tokens = _select_frequent(occurrences["value"], config.min_token_count)
    occurrences = occurrences.append_column(
        "token", pc.index_in(occurrences["value"], pa.array(tokens, pa.string()))
    ).drop_null()
    if config.copying:  # a placeholder token is valid only if the sentence has it, so it is never generated
        markers = pa.chunked_array([chunk.keys for chunk in table["markers"].chunks], pa.string())
        occurrences = occurrences.filter(pc.invert(pc.is_in(occurrences["value"], pc.unique(markers))))
    tokens_of_type: dict[str, set[int]] = {}
    for occurrence in occurrences.group_by(["slot", "token"], use_threads=False).aggregate([]).to_pylist():
        tokens_of_type.setdefault(system.slots[occurrence["slot"]].primitive, set()).add(occurrence["token"])
    ignores_case = text is not None and text.normalize
    select_words = _select_folded_words if ignores_case else _select_frequent
    vocabulary_words = select_words(pa.chunked_array(words, pa.string()), config.min_word_count)
    if text and text.normalize and text.split == "words" and any(map(is_numeral, vocabulary_words)):
        vocabulary_words.append(NUMERAL)
    affix_classes = _classify_affixes(text) if text else {}
    vocabulary_words += sorted(set(affix_classes.values()))
    return Vocabulary(
        words=vocabulary_words,
        holding_odds=tuple(compute_copy_log_odds(table, config.decoder, vocabulary_words, ignores_case)),
        labels=_select_frequent(pc.list_flatten(table["labels"]), 1),
        tokens=tokens,
        tokens_of_type={name: sorted(token_ids) for name, token_ids in sorted(tokens_of_type.items())},
        pretrained=pretrained,
        ignores_case=ignores_case,
        affix_classes=affix_classes,
        reusable_fields=find_reusable_fields(table, system.language) if text and text.normalize else None,
    )


class Dataset:
    def __init__(
        self,
        table: pa.Table,
        vocabulary: Vocabulary,
        automaton: Automaton,
        config: ModelConfig,
        augmented: pa.Table | None = None,
        augmented_fraction: float = 0.0,
    ) -> None:
        """In each epoch, rows sampled from `augmented` replace up to `augmented_fraction` of the rows of `table`."""
        self.size: int = table.num_rows
        # Cap the fraction, so that a few augmented pairs do not displace the original ones.
        self._augmented_fraction = (
            min(augmented_fraction, augmented.num_rows / (augmented.num_rows + self.size)) if augmented else 0.0
        )
        table = pa.concat_tables([table, augmented]) if augmented else table
        self.sources = _build_source_arrays(table, vocabulary, automaton.reads_columns, config.needs_source_tokens)
        self.targets = _build_target_arrays(table, config.decoder, automaton)
        original_words = self.sources.words.values[: self.sources.words.lengths[: self.size].sum()]
        counts = np.bincount(original_words, minlength=len(vocabulary.words) + 1)
        self._masking_probability = config.word_dropout / (config.word_dropout + counts.clip(min=1))
        self._unknown_ids = to_int_array(map(vocabulary.get_unknown_id, ["", *vocabulary.words]))  # by word id
        if config.word_dropout:
            affix_ids = to_int_array(map(vocabulary.get_word_id, vocabulary.affix_classes))
            self._masking_probability[affix_ids] = self._masking_probability[affix_ids].clip(min=_AFFIX_DROPOUT)
        self._copy_dropout = config.copy_dropout

    def plan(self, batch_size: int, random: np.random.Generator) -> list[IntArray]:
        """Return one epoch's batches of indices. Sorting by noisy length limits padding and varies the batches."""
        lengths = self.targets.steps.lengths + self.sources.words.lengths
        example_indices = np.arange(self.size)
        if self._augmented_fraction:
            augmented = random.integers(self.size, len(lengths), self.size)
            example_indices = np.where(random.random(self.size) < self._augmented_fraction, augmented, example_indices)
        order = example_indices[np.argsort(lengths[example_indices] * random.lognormal(0.0, 0.2, self.size))]
        batches = np.array_split(order, -(-self.size // batch_size))
        return [batches[batch_index] for batch_index in random.permutation(len(batches))]

    def split_across_workers(self, example_indices: IntArray, worker_count: int) -> list[IntArray]:
        """Split a batch into `worker_count` parts of similar cost. Similar program lengths keep time steps few."""
        if worker_count == 1:
            return [example_indices]
        example_indices = example_indices[np.argsort(-self.targets.steps.lengths[example_indices], kind="stable")]
        step_counts, word_counts = (
            self.targets.steps.lengths[example_indices],
            self.sources.words.lengths[example_indices],
        )
        costs = (
            step_counts
            + _WORD_COST * word_counts
            + (_NODE_COST * self.sources.labels.lengths[example_indices] if self.sources.labels else 0)
        )
        min_boundaries = np.arange(1, worker_count)
        boundaries = min_boundaries * len(example_indices) // worker_count
        for _ in range(2):  # a part's maximum program and sentence lengths depend on the boundaries
            starts = np.append(0, boundaries).clip(max=len(example_indices) - 1)
            step_costs = _DECODER_STEP_COST * step_counts[starts] + _ENCODER_STEP_COST * np.maximum.reduceat(
                word_counts, starts
            )
            budgets = ((costs.sum() + step_costs.sum()) / worker_count - step_costs).clip(min=0)
            boundaries = (costs.cumsum() - costs / 2).searchsorted(budgets.cumsum()[:-1])
            # Examples beyond the minimum of one per worker.
            extra_counts = np.maximum.accumulate(boundaries - min_boundaries).clip(
                0, max(0, len(example_indices) - worker_count)
            )
            boundaries = min_boundaries + extra_counts
        return np.split(example_indices, boundaries)

    def batch(
        self,
        example_indices: IntArray,
        loss_weight: float,
        random: np.random.Generator | None = None,
        fixed_size: int | None = None,
    ) -> Batch:
        """Build a batch in which each example has weight `loss_weight`.

        `random` enables word dropout. `fixed_size` pads to that batch size and to bucketed lengths, for CUDA graphs.
        """
        example_indices = example_indices[np.argsort(-self.targets.steps.lengths[example_indices], kind="stable")]
        loss_weights = np.full(len(example_indices), loss_weight)
        bucket = fixed_size is not None
        if fixed_size is not None:
            padding = (0, fixed_size - len(example_indices))
            example_indices, loss_weights = np.pad(example_indices, padding, mode="edge"), np.pad(loss_weights, padding)
        sources = self.sources.batch(example_indices, bucket)
        words = sources.words.numpy()
        is_masked = np.zeros(words.shape, bool)
        if random:  # all occurrences of a word in a sentence share one sample
            samples = np.take_along_axis(
                random.random(words.shape), self.targets.first_occurrences.padded(example_indices, bucket), 1
            )
            is_masked = (samples < self._masking_probability[words]) & (words >= 0)
            if self._copy_dropout:
                batch_indices, _, step_indices = self.targets.steps.locate(example_indices)
                positions, drops_copies = (
                    self.targets.positions[step_indices],
                    random.random(len(example_indices)) < self._copy_dropout,
                )
                copied = (
                    drops_copies[batch_indices]
                    & (positions >= 0)
                    & (self.targets.kinds[step_indices] != ActionKind.COLUMN)
                )
                is_masked[batch_indices[copied], positions[copied]] = True
            words[is_masked] = self._unknown_ids[words[is_masked]]
        column_count = 0 if sources.columns is None else sources.columns.shape[1]
        return Batch(sources, self.targets.batch(example_indices, loss_weights, is_masked, column_count, bucket))


def _classify_affixes(text: TextConfig) -> dict[str, str]:
    """Return PREFIX or SUFFIX for each affix that the tokenizer splits off."""
    if not (text.normalize and text.split == "words" and (text.prefixes or text.suffixes)):
        return {}
    prefixes, suffixes = list_regular_affixes(text.locale)
    groups = {PREFIX: [*prefixes, *text.prefixes], SUFFIX: [*suffixes, *text.suffixes]}
    return {fold_text(affix): word_class for word_class, affixes in groups.items() for affix in affixes}


def _select_frequent(strings: pa.ChunkedArray, min_count: int) -> list[str]:
    counts = pc.value_counts(strings)
    return sorted(counts.field("values").filter(pc.greater_equal(counts.field("counts"), min_count)).to_pylist())


def _select_folded_words(words: pa.ChunkedArray, min_count: int) -> list[str]:
    """Return the most frequent form of each word that occurs `min_count` times, whatever its case."""
    forms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry in pc.value_counts(words).to_pylist():
        forms[fold_text(entry["values"])][entry["values"]] = entry["counts"]
    return sorted(counts.most_common(1)[0][0] for counts in forms.values() if counts.total() >= min_count)


def _get_list_lengths(lists: pa.ChunkedArray) -> NDArray[Any]:
    return np.asarray(pc.list_value_length(lists))


def _factorize_strings(strings: pa.ChunkedArray) -> tuple[list[str], NDArray[Any]]:
    """Return the unique strings, and each string's index among them."""
    unique_strings = pc.unique(strings)
    return unique_strings.to_pylist(), np.asarray(pc.index_in(strings, unique_strings))


def _encode_lists(lists: pa.ChunkedArray, get_id: Callable[[str], int]) -> Ragged:
    names, codes = _factorize_strings(pc.list_flatten(lists))
    return Ragged(to_int_array(map(get_id, names)).astype(np.int32)[codes], _get_list_lengths(lists))


def _build_source_arrays(
    table: pa.Table, vocabulary: Vocabulary, with_columns: bool, with_tokens: bool
) -> SourceArrays:
    def get_source_tokens(example_indices: IntArray) -> tuple[SourceTokens, ...]:
        return tuple(
            SourceTokens(table["words"][index].as_py(), table["column_words"][index].as_py() or ())
            for index in example_indices
        )

    labels = edges = columns = column_words = None
    if not table["labels"].null_count:
        labels = _encode_lists(table["labels"], vocabulary.get_label_id)
        endpoints = [np.asarray(pc.list_flatten(table[name])) for name in ("edge_from", "edge_to")]
        edges = Ragged(np.stack(endpoints, axis=1), _get_list_lengths(table["edge_from"]))
    if with_columns:
        column_words = _encode_lists(pc.list_flatten(table["column_words"]), vocabulary.get_word_id)
        columns = Ragged(np.arange(len(column_words.lengths)), _get_list_lengths(table["column_words"]))
    words = _encode_lists(table["words"], vocabulary.get_word_id)
    return SourceArrays(words, labels, edges, columns, column_words, get_source_tokens if with_tokens else None)


def _find_first_occurrences(sentences: pa.ChunkedArray) -> Ragged:
    """For each word of each sentence, return the position of its first occurrence in that sentence."""
    names, codes = _factorize_strings(pc.list_flatten(sentences))
    words = Ragged(codes, _get_list_lengths(sentences))
    sentence_indices, positions, _ = words.locate(np.arange(len(sentences)))
    _, first_indices, inverse = np.unique(sentence_indices * len(names) + codes, return_index=True, return_inverse=True)
    return Ragged(positions[first_indices][inverse].astype(np.int16), words.lengths)


def _build_target_arrays(table: pa.Table, decoder: str, automaton: Automaton) -> TargetArrays:
    flat_steps = pc.list_flatten(table[decoder])
    kinds, positions, slots, parents, previous = (
        np.asarray(pc.struct_field(flat_steps, name)) for name in ("kind", "position", "slot", "parent", "previous")
    )
    values, codes = _factorize_strings(pc.struct_field(flat_steps, "value"))
    actions = np.full(len(codes), automaton.unknown, np.int32)
    for kind, ids in ((ActionKind.SYMBOL, automaton.symbol_ids), (ActionKind.TOKEN, automaton.token_ids)):
        actions[kinds == kind] = to_int_array(ids.get(value, automaton.unknown) for value in values)[
            codes[kinds == kind]
        ]

    # Beam search copies only words that the language accepts, so other words are not copy targets.
    positions = np.where(automaton.points[slots], positions, np.int16(-1))
    copied = np.flatnonzero((kinds == ActionKind.TOKEN) & (positions >= 0))
    keys, inverse = np.unique(
        automaton.primitive_id_by_slot[slots[copied]] * len(values) + codes[copied], return_inverse=True
    )
    accepts = automaton.system.accepts
    is_rejected = [not accepts(automaton.primitives[key // len(values)], values[key % len(values)]) for key in keys]
    positions[copied[np.array(is_rejected, bool)[inverse]]] = -1

    steps = Ragged(actions, _get_list_lengths(table[decoder]))
    time_steps = np.zeros(len(actions), np.int16)
    for step_index in range(1, int(steps.lengths.max())):
        starts = steps.starts[steps.lengths > step_index]
        time_steps[starts + step_index] = time_steps[starts + previous[starts + step_index]] + 1
    return TargetArrays(
        automaton,
        steps,
        kinds,
        positions,
        slots,
        parents,
        previous,
        time_steps,
        _find_first_occurrences(table["words"]),
    )
