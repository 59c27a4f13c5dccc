"""Conversion of records to rows: tokens, graph and oracle. Training and prediction share the sentence code."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from treewright.preprocessing.config import ExampleConfig
from treewright.preprocessing.graphs import load_graph_builder
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.lexicon.pair_tokenizer import PairTokenizer
from treewright.preprocessing.notations.errors import MissingProductionError
from treewright.preprocessing.schema import SCHEMA, sentence_to_columns
from treewright.preprocessing.sentences import Pair, Sentence, Table
from treewright.preprocessing.shards import Reject, Split
from treewright.preprocessing.syntax.provider import ParseSource
from treewright.preprocessing.tokenization import MAX_CHARACTERS, tokenize_sentence
from treewright.preprocessing.transitions.base import Action, OracleStep
from treewright.preprocessing.transitions.registry import create_transition_system, generate_actions_per_system
from treewright.preprocessing.trees import Tree
from treewright.utils.errors import ExampleError
from treewright.utils.hashing import compute_digest
from treewright.utils.timeout import Deadline, RecordTimeoutError

RECORD_TIMEOUT_SECONDS = 60.0
_STAGE_BATCH_SIZE = 100  # pairs per stage batch; bounds the number of trees in memory
_Oracles = dict[str, list[OracleStep]]  # by decoder


class SentenceReader:
    """Tokenizes sentences, parses them if the graph builder needs parses, and builds their graphs."""

    def __init__(self, config: ExampleConfig, cache: bool = False) -> None:
        """With `cache`, stanza's parses are stored on disk. Prediction disables it, so that no sentence is stored."""
        self.config = config
        self.builder = load_graph_builder(config.graph) if config.graph else None
        self.parses = ParseSource(config.syntax, tuple(self.builder.layers) if self.builder else (), cache)

    @property
    def syntax(self) -> str | None:
        """Fingerprint of the required stanza models, which are downloaded if missing; None if stanza is not used."""
        if self.parses.layers and self.config.syntax.stanza:
            return self.parses.fingerprint(self.parses.layers)
        return None

    def read(self, texts: Sequence[str], tables: Sequence[Table | None] | None = None) -> list[Sentence | ExampleError]:
        """Return a tokenized sentence with its graph, or an error, for each of `texts`."""
        results: list[Sentence | ExampleError] = []
        for text, table in zip(texts, [None] * len(texts) if tables is None else tables, strict=True):
            try:
                results.append(tokenize_sentence(text, self.config.text, table))
            except ExampleError as error:
                results.append(error)
        return self.add_graphs(results)

    def add_graphs(
        self, sentences: Sequence[Sentence | ExampleError], deadline: Deadline | None = None
    ) -> list[Sentence | ExampleError]:
        """Return `sentences` with graphs attached. Errors pass through; `deadline` limits each graph's build time."""
        results = list(sentences)
        if self.builder is None:
            return results
        valid_sentences = {
            index: sentence for index, sentence in enumerate(sentences) if isinstance(sentence, Sentence)
        }
        all_parses = self.parses.parse([sentence.words for sentence in valid_sentences.values()])
        build = self.builder.build
        for (index, sentence), parses in zip(valid_sentences.items(), all_parses, strict=True):
            if isinstance(parses, ExampleError):
                results[index] = parses
                continue
            try:
                graph = deadline.call(build, sentence, parses) if deadline else build(sentence, parses)
                results[index] = replace(sentence, graph=graph)
            except ExampleError as error:
                results[index] = error
        return results


@dataclass(frozen=True)
class RowBatch:
    table: pa.Table
    rejects: list[Reject]
    unreachable: int  # rejects whose program is valid, but which a decoder cannot produce from the sentence
    syntax: str | None  # fingerprint of the stanza models, if they produced any parse
    from_stanza: int  # rows that the parse files did not cover
    parsed: int  # sentences that stanza parsed, excluding cache hits


class _NoOracleError(ExampleError):
    """A program has no oracle."""


@dataclass(slots=True)
class _PartialExample:
    """A pair being converted to a row. Each stage sets one field, or `error`."""

    pair: Pair
    error: ExampleError | None = None
    seconds: float = 0.0
    sentence: Sentence = field(init=False)
    tree: Tree = field(init=False)
    masked_tree: Tree = field(init=False)
    actions: list[list[Action]] = field(init=False)  # for each decoder
    oracles: _Oracles = field(init=False)


class RowBuilder:
    def __init__(
        self, config: ExampleConfig, cache: bool = False, record_seconds: float = RECORD_TIMEOUT_SECONDS
    ) -> None:
        self.reader = SentenceReader(config, cache)
        self.splitter = PairTokenizer(config.text)
        self.language = load_language(config.language)
        self.systems = {decoder: create_transition_system(decoder, self.language) for decoder in self.language.decoders}
        self.record_seconds = record_seconds

    def make(self, records: Sequence[Pair | Reject], first_row: int = 0) -> RowBatch:
        """Return one row or one reject per record, numbered from `first_row`."""
        parse_source = self.reader.parses
        initial_stanza_count, initial_parsed_count = parse_source.from_stanza, parse_source.parsed
        # Corpora repeat pairs.
        distinct_pairs = {_get_pair_key(record): record for record in records if isinstance(record, Pair)}
        with Deadline(self.record_seconds) as deadline:
            results_by_key = dict(
                zip(distinct_pairs, self._process_pairs(list(distinct_pairs.values()), deadline), strict=True)
            )
            processed = [
                results_by_key[_get_pair_key(record)] if isinstance(record, Pair) else (ExampleError(record.reason), {})
                for record in records
            ]
            sentences = self.reader.add_graphs([sentence for sentence, _ in processed], deadline)
        rows, rejects = [], []
        for index, (record, result) in enumerate(zip(records, sentences, strict=True)):
            metadata: dict[str, Any] = {
                "row": first_row + index,
                "source": record.source,
                "line": record.line,
                "target": record.target,
                "group": record.group or record.text,
            }
            if isinstance(result, ExampleError):
                texts = {
                    "text": record.text,
                    "target": record.target,
                    "group": metadata["group"],
                    "reason": str(result),
                }
                rejects.append(Reject(**metadata | {name: text[:MAX_CHARACTERS] for name, text in texts.items()}))
            else:
                rows.append(metadata | sentence_to_columns(result) | processed[index][1])
        return RowBatch(
            pa.Table.from_pylist(rows, SCHEMA),
            rejects,
            unreachable=sum(isinstance(result, _NoOracleError | MissingProductionError) for result in sentences),
            syntax=self.reader.syntax if parse_source.from_stanza > initial_stanza_count else None,
            from_stanza=parse_source.from_stanza - initial_stanza_count,
            parsed=parse_source.parsed - initial_parsed_count,
        )

    def _process_pairs(
        self, pairs: list[Pair], deadline: Deadline
    ) -> Iterator[tuple[Sentence | ExampleError, _Oracles]]:
        for start in range(0, len(pairs), _STAGE_BATCH_SIZE):
            examples = [_PartialExample(pair) for pair in pairs[start : start + _STAGE_BATCH_SIZE]]
            self._run_stages(examples, deadline)
            for example in examples:
                yield (example.error, {}) if example.error else (example.sentence, example.oracles)

    def _run_stages(self, examples: list[_PartialExample], deadline: Deadline) -> None:
        """Run each stage on all `examples` before the next stage, which keeps its code in the CPU cache."""
        oracle_stages = (self._mask_tree, self._compute_actions, self._trace_oracles, self._drop_unused_placeholders)
        for stage in (self._tokenize_text, self._parse_target, *oracle_stages, _check_characters):
            for example in examples:
                try:
                    deadline.call(stage, example, spent=example.seconds)
                    example.seconds = deadline.spent
                except ExampleError as error:
                    is_oracle_error = stage in oracle_stages and not isinstance(error, RecordTimeoutError)
                    example.error = _NoOracleError(str(error)) if is_oracle_error else error
            examples = [example for example in examples if example.error is None]

    def _tokenize_text(self, example: _PartialExample) -> None:
        if len(example.pair.target) > MAX_CHARACTERS:
            raise ExampleError(f"the program is longer than the limit of {MAX_CHARACTERS:,} characters")
        example.sentence = self.splitter.split(example.pair)

    def _parse_target(self, example: _PartialExample) -> None:
        example.tree = self.language.read_checked(example.pair.target)

    def _mask_tree(self, example: _PartialExample) -> None:
        example.masked_tree = self.language.mask(example.tree, example.sentence)

    def _compute_actions(self, example: _PartialExample) -> None:
        example.actions = list(
            generate_actions_per_system(self.systems.values(), example.masked_tree, example.sentence)
        )

    def _trace_oracles(self, example: _PartialExample) -> None:
        system_actions = zip(self.systems.items(), example.actions, strict=True)
        example.oracles = {decoder: system.trace(actions) for (decoder, system), actions in system_actions}

    def _drop_unused_placeholders(self, example: _PartialExample) -> None:
        if self.splitter.phrases and (
            unused_values := _find_unused_placeholder_values(example.sentence, example.oracles)
        ):
            example.sentence = self.splitter.split(example.pair, unused_values)
            for stage in (self._mask_tree, self._compute_actions, self._trace_oracles):
                stage(example)


def _get_pair_key(pair: Pair) -> Hashable:
    return pair.text, pair.target, pair.group, id(pair.table)


def _check_characters(example: _PartialExample) -> None:
    """Reject lone surrogates, which JSON escapes and string literals can express but UTF-8 cannot encode."""
    pair = example.pair
    try:
        values = (step.value for steps in example.oracles.values() for step in steps) if "\\" in pair.target else ()
        "".join([pair.text, pair.target, pair.group or "", *values]).encode()
    except UnicodeEncodeError:
        raise ExampleError("the record holds a lone surrogate, which is no character; remove it") from None


def _find_unused_placeholder_values(sentence: Sentence, oracles: _Oracles) -> set[str]:
    """Return the values whose placeholder is not in the oracle (a constructor, say). The encoder needs their words."""
    oracle_values = {step.value for step in next(iter(oracles.values()))}
    return {value for placeholder, value in sentence.markers.items() if placeholder not in oracle_values}


def build_split(pairs: Iterable[Pair | Reject], config: ExampleConfig) -> Split:
    """Build a split in memory, without Beam or files."""
    records = list(pairs)
    rows = RowBuilder(config).make(records)
    content = [(record.text, record.target, record.group, repr(getattr(record, "table", None))) for record in records]
    return Split(rows.table, rows.rejects, compute_digest([config.model_dump(), rows.syntax, content]), rows.syntax)
