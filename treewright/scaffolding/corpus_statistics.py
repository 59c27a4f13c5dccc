"""Corpus statistics, including the fraction of programs that a model of the language can produce."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median_low

from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.holdout import Holdout
from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.lexicon.pair_tokenizer import PairTokenizer
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.shards import Reject
from treewright.preprocessing.tokenization import MAX_CHARACTERS, tokenize_sentence
from treewright.preprocessing.transitions.base import MAX_ACTIONS, Action, ActionKind
from treewright.preprocessing.transitions.registry import create_transition_system, generate_actions_per_system
from treewright.utils.errors import ExampleError
from treewright.utils.progress import track_progress

FOLD_COUNT, HELD_OUT_SIZE = 5, 1000


@dataclass(frozen=True)
class RowProblem:
    source: str
    line: int
    reason: str


@dataclass(frozen=True)
class TargetConflict:
    """One sentence with different target programs."""

    text: str
    lines: list[int]


@dataclass(frozen=True)
class LengthSummary:
    shortest: int
    median: int
    longest: int

    @classmethod
    def from_lengths(cls, lengths: Sequence[int]) -> "LengthSummary":
        return cls(min(lengths), median_low(lengths), max(lengths)) if lengths else cls(0, 0, 0)


@dataclass
class CorpusStatistics:
    rows: int
    kept: int = 0
    duplicates: int = 0  # rows that repeat an earlier row
    producible: float = 0.0  # fraction of rows whose target a model can produce
    spelt_exactly: float = 0.0  # fraction that it can reproduce character for character
    words: LengthSummary = field(default_factory=lambda: LengthSummary.from_lengths(()))
    actions: LengthSummary = field(default_factory=lambda: LengthSummary.from_lengths(()))
    longest_program: int = 0  # maximum action count over all decoders
    conflicts: list[TargetConflict] = field(default_factory=list)
    problems: list[RowProblem] = field(default_factory=list)  # rows that are excluded from training
    altered: list[RowProblem] = field(default_factory=list)  # training rows whose oracle output is not the target


@dataclass
class TrainingSymbols:
    """The constructors and tokens of the target programs, by sentence."""

    constructors: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    tokens: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


def compute_corpus_statistics(
    records: Sequence[Pair | Reject],
    language: Language,
    text_config: TextConfig,
    training_tokens: set[str] | None = None,
) -> tuple[CorpusStatistics, TrainingSymbols]:
    """Round-trip each pair through the oracle. For held-out pairs, pass the `training_tokens`."""
    statistics, splitter, symbols = CorpusStatistics(len(records)), PairTokenizer(text_config), TrainingSymbols()
    systems = [create_transition_system(decoder, language) for decoder in language.decoders]
    pairs_by_sentence: defaultdict[tuple[str, ...], defaultdict[Hashable, list[Pair]]] = defaultdict(
        lambda: defaultdict(list)
    )
    word_counts, action_counts, counts = [], [], Counter[str]()
    with track_progress("Checking pairs", len(records)) as update_progress:
        for pair in records:
            update_progress(1)
            try:
                if isinstance(pair, Reject):
                    raise ExampleError(pair.reason)
                if len(pair.target) > MAX_CHARACTERS:
                    raise ExampleError(f"the program is longer than the limit of {MAX_CHARACTERS:,} characters")
                sentence, gold = splitter.split(pair), language.read_checked(pair.target)
                masked = language.mask(gold, sentence)
                oracle_sequences = list(generate_actions_per_system(systems, masked, sentence))
                for system, actions in zip(systems, oracle_sequences, strict=True):
                    if system is systems[0] or len(actions) > MAX_ACTIONS:
                        system.trace(actions)
            except ExampleError as error:
                statistics.problems.append(RowProblem(pair.source, pair.line, str(error)))
                continue
            word_counts.append(len(sentence.words))
            action_counts.append(len(oracle_sequences[0]))
            statistics.longest_program = max(statistics.longest_program, *map(len, oracle_sequences))
            pairs_by_sentence[*sentence.words, *sentence.markers.values()][language.canonical(gold)].append(pair)
            symbols.constructors[pair.text].update(node.constructor for node in masked.walk())
            symbols.tokens[pair.text].update(
                action.value for action in oracle_sequences[0] if action.kind == ActionKind.TOKEN
            )
            try:
                if training_tokens is not None:
                    _check_tokens(oracle_sequences[0], training_tokens)
                if language.resolves_dates:
                    sentence = replace(sentence, reference_time=language.infer_reference_time(gold, sentence))
                output = language.write(language.unmask(systems[0].build(oracle_sequences[0], sentence), sentence))
                if output != pair.target and not language.judge(gold, language.read(output), sentence)["exact_match"]:
                    raise ExampleError(f"it would be written {output}")
                counts.update(["producible", *(["exact"] if output == pair.target else [])])
            except ExampleError as error:
                statistics.altered.append(RowProblem(pair.source, pair.line, str(error)))
    for pairs_by_program in pairs_by_sentence.values():
        statistics.duplicates += sum(len(pairs) - 1 for pairs in pairs_by_program.values())
        distinct_pairs = [pairs[0] for pairs in pairs_by_program.values()]
        if len(distinct_pairs) > 1 and not _are_targets_equivalent(distinct_pairs, language, text_config):
            statistics.conflicts.append(TargetConflict(distinct_pairs[0].text, [pair.line for pair in distinct_pairs]))
    statistics.kept, statistics.words, statistics.actions = (
        len(word_counts),
        LengthSummary.from_lengths(word_counts),
        LengthSummary.from_lengths(action_counts),
    )
    statistics.producible, statistics.spelt_exactly = (
        counts[key] / max(statistics.rows, 1) for key in ("producible", "exact")
    )
    return statistics, symbols


def _check_tokens(actions: Sequence[Action], training_tokens: set[str]) -> None:
    for kind, value, position in actions:
        if kind == ActionKind.TOKEN and position < 0 and value not in training_tokens:
            raise ExampleError(f"{value!r} is neither a word of the sentence nor in any training program")


def estimate_held_out_producible(
    pairs: Sequence[Pair],
    text_config: TextConfig,
    symbols: TrainingSymbols,
    infer_language: Callable[[Sequence[Pair]], Language],
) -> float | None:
    """Return the producible fraction of pairs that are held out from `infer_language`; None if there are too few.

    A small corpus is cross-validated. For a large corpus, a single fold of about `HELD_OUT_SIZE` pairs is evaluated.
    """
    fold_count = max(FOLD_COUNT, len(pairs) // HELD_OUT_SIZE)
    producible_count, row_count, remaining_texts = 0.0, 0, {pair.text for pair in pairs}
    for fold in range(1, fold_count + 1):
        texts = set(filter(Holdout(fold / fold_count, seed=0).contains, remaining_texts))
        remaining_texts -= texts
        held_out = [pair for pair in pairs if pair.text in texts]
        training = [pair for pair in pairs if pair.text not in texts]
        if held_out and any(pair.text in symbols.constructors for pair in training):
            training_tokens = set().union(*(symbols.tokens.get(pair.text, ()) for pair in training))
            statistics, _ = compute_corpus_statistics(held_out, infer_language(training), text_config, training_tokens)
            producible_count, row_count = (
                producible_count + statistics.producible * statistics.rows,
                row_count + statistics.rows,
            )
        if row_count >= HELD_OUT_SIZE / 2:
            break
    return producible_count / row_count if row_count else None


def _are_targets_equivalent(pairs: Sequence[Pair], language: Language, text_config: TextConfig) -> bool:
    first_tree, sentence = language.read(pairs[0].target), tokenize_sentence(pairs[0].text, text_config)
    return all(language.judge(first_tree, language.read(pair.target), sentence)["exact_match"] for pair in pairs[1:])
