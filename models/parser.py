"""The inference API of a saved model: sentences to programs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treewright.models.config import BeamConfig
from treewright.models.inference.calibration import add_confidence, find_uncalibrated_keys
from treewright.models.inference.decoding import decode_sentences
from treewright.models.inference.options import ReferenceTime, check_table_applies, parse_reference_time
from treewright.models.inference.reading_selection import choose_reading, find_value_error
from treewright.models.inference.results import Parse
from treewright.models.serialization.model_card import ModelError, check_plugins_allowed, read_card
from treewright.models.serialization.model_directory import ModelBundle, hash_pairs, read_model
from treewright.models.tensors.devices import choose_device
from treewright.plugins.loader import parse_options
from treewright.preprocessing.holdout import LAST_UNNORMALIZED_FORMAT
from treewright.preprocessing.lexicon.readings import RawTextReader, Reading
from treewright.preprocessing.overlap import normalize_pair
from treewright.preprocessing.sentences import Sentence, Table
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.utils.errors import ExampleError, TreewrightError

if TYPE_CHECKING:
    from treewright.preprocessing.example_builder import SentenceReader

MAX_K = 1000
DEV_SET_REQUIRED_HINT = "they are calibrated on dev pairs, so train with corpus.dev or corpus.holdout=0.1"


class Parser:
    def __init__(self, model: ModelBundle, beam: BeamConfig | None = None, any_syntax: bool = False) -> None:
        self.card, self.network, self._trained_on, lexicon = model
        text_config = self.card.recipe.examples.text
        self._raw_reader = RawTextReader(lexicon, text_config, self.network.vocabulary.words) if lexicon else None
        self.language = self.network.automaton.system.language
        self.beam = beam or self.card.recipe.beam
        self._any_syntax = any_syntax
        if self.beam.min_confidence and not self.card.calibration:
            raise ModelError(f"beam.min_confidence: this model has no confidences; {DEV_SET_REQUIRED_HINT}")
        changed_keys = find_uncalibrated_keys(self.beam, self.card.recipe)
        self.calibration = None if changed_keys else self.card.calibration
        if self.beam.min_confidence and changed_keys:
            raise ModelError(
                f"beam.min_confidence={self.beam.min_confidence:g}: the confidence is not calibrated for "
                f"{', '.join(changed_keys)}; train with that search, or set beam.min_confidence=0"
            )
        if self.beam.coverage and not self.network.vocabulary.holding_odds:
            raise ModelError("beam.coverage: this model was saved without the counts that it needs; train it again")

    @classmethod
    def load(
        cls,
        folder: str | Path,
        *,
        device: str = "cpu",
        beam: Mapping[str, Any] | None = None,
        plugins: bool = False,
        any_syntax: bool = False,
    ) -> "Parser":
        """Load a model directory.

        Args:
            beam: Overrides of the model's `beam` config keys.
            plugins: Import, and so execute, the Python files that the model names.
            any_syntax: Accept stanza models other than those used in training, or missing parse files.
        """
        card = read_card(folder)
        check_plugins_allowed(folder, card, plugins)
        beam_config = parse_options(BeamConfig, card.recipe.beam.model_dump() | dict(beam or {}), "beam")
        model = read_model(Path(folder), card)
        model.network.to(choose_device(device))
        return cls(model, beam_config, any_syntax)

    def parse(
        self,
        texts: Sequence[str],
        tables: Sequence[Table | None] | None = None,
        k: int = 1,
        with_attention: bool = False,
        reference_time: ReferenceTime | Sequence[ReferenceTime | None] | None = None,
    ) -> list[Parse]:
        """Return one `Parse` per text, in order, with up to `k` programs. A failed text does not affect the others.

        Relative dates count from `reference_time`: one local time, or one per text. The default is the current time.
        """
        if isinstance(texts, str):
            raise TreewrightError("parse takes a list of sentences; for one, call parse([sentence])[0]")
        if tables and any(table is not None for table in tables):
            check_table_applies(self.language, "tables")
        times = self._list_reference_times(reference_time, len(texts))
        if self._raw_reader:
            tables = tables or [None] * len(texts)
            return self._add_confidences(self._parse_raw(self._raw_reader, texts, tables, times, k, with_attention))
        sentences = [
            replace(sentence, reference_time=time) if time and isinstance(sentence, Sentence) else sentence
            for sentence, time in zip(self._sentence_reader.read(texts, tables), times, strict=True)
        ]
        return self._add_confidences(self._decode_or_report_errors(texts, sentences, k, with_attention))

    def _list_reference_times(
        self, reference_time: ReferenceTime | Sequence[ReferenceTime | None] | None, count: int
    ) -> list[datetime | None]:
        # Read the clock once, so that the dates of one call are consistent across midnight.
        default = datetime.now() if self.language.resolves_dates else None

        def resolve_time(value: ReferenceTime | None) -> datetime | None:
            return default if value is None else parse_reference_time(value, self.language, "reference_time")

        if isinstance(reference_time, str) or not isinstance(reference_time, Sequence):
            return [resolve_time(reference_time)] * count
        if len(reference_time) != count:
            raise TreewrightError(f"reference_time has {len(reference_time)} values; pass one per text ({count})")
        return list(map(resolve_time, reference_time))

    def parse_again(self, sentences: Sequence[Sentence], k: int = 1) -> list[Parse]:
        """`parse` for a shard's sentences, whose placeholders were assigned using the gold programs.

        Only the text, table and reference time are reused, and the graph if a reading has the same words.
        """
        if not self._raw_reader:
            return self.parse_sentences(sentences, k)
        texts, tables = [sentence.text for sentence in sentences], [sentence.table for sentence in sentences]
        times = [sentence.reference_time for sentence in sentences]
        return self._add_confidences(self._parse_raw(self._raw_reader, texts, tables, times, k, False, sentences))

    def _add_confidences(self, parses: list[Parse]) -> list[Parse]:
        calibration, vocabulary = self.calibration, self.network.vocabulary
        if calibration is None:
            return parses
        return [add_confidence(parse, calibration, vocabulary, self.beam.min_confidence) for parse in parses]

    def _parse_raw(
        self,
        raw_reader: RawTextReader,
        texts: Sequence[str],
        tables: Sequence[Table | None],
        reference_times: Sequence[datetime | None],
        k: int,
        with_attention: bool,
        stored_sentences: Sequence[Sentence] = (),
    ) -> list[Parse]:
        """Decode all readings of all `texts` in one call, and merge each text's readings."""
        sentences: list[Sentence | ExampleError] = []
        sentence_texts: list[str] = []
        all_readings: list[list[Reading] | None] = []  # per text; None if it is decoded without the lexicon
        for text, table, time in zip(texts, tables, reference_times, strict=True):
            try:
                sentence = tokenize_sentence(text, raw_reader.config, table)
                sentence = replace(sentence, reference_time=time) if time else sentence
                readings = raw_reader.read(sentence)
            except ExampleError as error:
                sentences.append(error)
                readings = None
            else:
                sentences += [reading.sentence for reading in readings] if readings else [sentence]
            sentence_texts += [text] * (len(sentences) - len(sentence_texts))
            all_readings.append(readings)
        if self.card.recipe.examples.graph:
            sentences = self._attach_graphs(sentences, stored_sentences)
        parses = iter(self._decode_or_report_errors(sentence_texts, sentences, k, with_attention))
        find_error = partial(find_value_error, raw_reader, self.network.automaton.system)
        merge_readings = partial(
            choose_reading, speller=raw_reader.speller, k=k, one_reading=with_attention, find_error=find_error
        )
        return [
            merge_readings([(reading, next(parses)) for reading in readings]) if readings else next(parses)
            for readings in all_readings
        ]

    def _attach_graphs(
        self, sentences: Sequence[Sentence | ExampleError], stored_sentences: Sequence[Sentence]
    ) -> list[Sentence | ExampleError]:
        graphs = {sentence.words: sentence.graph for sentence in stored_sentences}
        unparsed_sentences = [
            sentence for sentence in sentences if isinstance(sentence, Sentence) and sentence.words not in graphs
        ]
        parsed_sentences = iter(self._sentence_reader.add_graphs(unparsed_sentences) if unparsed_sentences else ())
        return [
            sentence
            if isinstance(sentence, ExampleError)
            else (
                replace(sentence, graph=graphs[sentence.words]) if sentence.words in graphs else next(parsed_sentences)
            )
            for sentence in sentences
        ]

    def _decode_or_report_errors(
        self, texts: Sequence[str], sentences: Sequence[Sentence | ExampleError], k: int, with_attention: bool
    ) -> list[Parse]:
        parses = iter(
            self._decode([sentence for sentence in sentences if isinstance(sentence, Sentence)], k, with_attention)
        )
        return [
            Parse(text, error=str(sentence)) if isinstance(sentence, ExampleError) else next(parses)
            for text, sentence in zip(texts, sentences, strict=True)
        ]

    def parse_sentences(
        self,
        sentences: Sequence[Sentence],
        k: int = 1,
        with_attention: bool = False,
        advance: Callable[[int], None] | None = None,
    ) -> list[Parse]:
        """`parse` for sentences that already have words and graphs. `advance` receives counts of decoded sentences."""
        locale = self.card.recipe.examples.text.locale
        localized = [
            sentence if sentence.locale == locale else replace(sentence, locale=locale) for sentence in sentences
        ]
        return self._add_confidences(self._decode(localized, k, with_attention, advance))

    def _decode(
        self,
        sentences: Sequence[Sentence],
        k: int,
        with_attention: bool,
        update_progress: Callable[[int], None] | None = None,
    ) -> list[Parse]:
        if not 1 <= k <= MAX_K:
            raise TreewrightError(f"k is {k}; ask for 1 to {MAX_K} programs a sentence")
        usable = [bool(sentence.column_words) or not self.network.automaton.reads_columns for sentence in sentences]
        usable_sentences = [sentence for sentence, is_usable in zip(sentences, usable, strict=True) if is_usable]
        parses = iter(decode_sentences(self.network, usable_sentences, self.beam, k, with_attention, update_progress))
        missing_table_error = (
            "this model answers questions about a table; give one with --table (in Python, tables=[...])"
        )
        return [
            next(parses) if is_usable else Parse(sentence.text, error=missing_table_error)
            for sentence, is_usable in zip(sentences, usable, strict=True)
        ]

    def trained_on(self, text: str, target: str) -> bool:
        """Return whether this pair was in the training data, verbatim or, from model format 4, after normalization."""
        pairs = [(text, target)]
        if self.card.format > LAST_UNNORMALIZED_FORMAT:
            pairs.append(normalize_pair(text, target, self.card.recipe.examples.text, self.language))
        keys = hash_pairs(pairs)
        return bool((self._trained_on.searchsorted(keys, "right") > self._trained_on.searchsorted(keys)).any())

    def check_syntax(self, syntax: str | None) -> None:
        """Reject a stanza fingerprint `syntax` that differs from training's, since accuracy would silently drop."""
        if syntax and self.card.syntax and syntax != self.card.syntax and not self._any_syntax:
            raise ModelError(
                f"this model was trained on parses from the stanza models {self.card.syntax}, but those here are "
                f"{syntax}; point STANZA_RESOURCES_DIR at the same models, or pass --any-syntax (any_syntax=True)"
            )

    @cached_property
    def _sentence_reader(self) -> "SentenceReader":
        from treewright.preprocessing.corpora.splits import add_bundled_parses
        from treewright.preprocessing.example_builder import SentenceReader
        from treewright.preprocessing.syntax.provider import remove_missing_files

        examples = add_bundled_parses(self.card.recipe.corpus, self.card.recipe.examples)
        reader = SentenceReader(remove_missing_files(examples) if self._any_syntax else examples)
        if self.card.syntax:
            self.check_syntax(reader.syntax)
        elif examples == self.card.recipe.examples and not self._any_syntax:  # a bundled corpus has stanza's parses
            reader.parses.require_files()
        return reader
