"""The `show` command: draw one example's model inputs and targets."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treewright.config.loader import ConfigSource, Overrides, load_config
from treewright.config.option_checks import reject_load_options
from treewright.config.output_checks import check_output
from treewright.config.schema import RunConfig
from treewright.models.config import Recipe
from treewright.models.inference.options import check_table_applies
from treewright.models.serialization.model_card import CARD_FILE, GRAMMAR_FILE
from treewright.orchestration.tracking.model_loading import is_uri, load, resolve_model_directory
from treewright.prediction import resolve_table
from treewright.preprocessing.config import CorpusConfig, DecoderKind, SplitName
from treewright.preprocessing.corpora.splits import add_bundled_parses, has_split, read_split
from treewright.preprocessing.example_builder import RowBuilder, SentenceReader
from treewright.preprocessing.holdout import Holdout
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.schema import sentences_from_rows
from treewright.preprocessing.sentences import Pair, Sentence, Table
from treewright.preprocessing.shards import Reject
from treewright.preprocessing.transitions.base import Action, ActionKind, TransitionSystem
from treewright.preprocessing.transitions.registry import create_transition_system
from treewright.preprocessing.trees import AbstentionError, Tree
from treewright.utils.atomic_files import write_atomically
from treewright.utils.errors import ExampleError, TreewrightError
from treewright.utils.output import FilePath, resolve_local_output
from treewright.visualization.example_figure import Drawing, build_step_rows

if TYPE_CHECKING:
    from treewright.models.parser import Parser


def show(
    source: ConfigSource,
    text: str | None = None,
    *,
    target: str | None = None,
    example: int | None = None,
    split: str | None = None,
    overrides: Overrides = (),
    table: FilePath | Table | None = None,
    table_name: str | None = None,
    svg: FilePath | None = None,
    **load_options: Any,
) -> Drawing:
    """Draw `text`, or example number `example` (1-based) of `split`, as the config or model `source` processes it.

    The program for `text` is `target` if passed; otherwise a model's prediction or, for a config, the program in
    `split` (default `train`). `svg` is an output path for the image. Other keywords are passed to `load`.
    """
    if (text is not None and example is not None) or (text is None and target is not None):
        raise TreewrightError("give a sentence, with --target if you like, or else --example NUMBER")
    if isinstance(source, RunConfig) or not (is_uri(source) or Path(source, CARD_FILE).expanduser().is_file()):
        reject_load_options(load_options, "a config is shown without a trained model")
        parser, recipe = None, load_config(source, overrides).recipe
    elif overrides:
        raise TreewrightError("a trained model takes only the keys of its search, such as beam.width; show a config")
    else:
        parser = load(model_directory := resolve_model_directory(source), **load_options)
        recipe = parser.card.recipe
    if text is None or target is not None:
        reject_load_options({"beam": load_options.get("beam")}, "a known program is drawn, and nothing is decoded")
    if split is not None and text is not None and (parser or target is not None):
        raise TreewrightError("--split does not apply: the sentence is not looked up in the corpus; remove the option")
    if table is not None:
        check_table_applies(parser.language if parser else load_language(recipe.examples.language))
    if svg is not None:
        check_output(resolve_local_output(svg), [table], recipe)
    if parser and recipe.examples.language.grammar:  # the original file may have been modified or deleted
        language_config = recipe.examples.language.model_copy(update={"grammar": str(model_directory / GRAMMAR_FILE)})
        recipe = recipe.model_copy(
            update={"examples": recipe.examples.model_copy(update={"language": language_config})}
        )
    drawing = _build_drawing(recipe, parser, text, target, resolve_table(table, table_name), split or "train", example)
    if svg is not None:
        write_atomically(resolve_local_output(svg), drawing.svg().encode())
    return drawing


def _build_drawing(
    recipe: Recipe,
    parser: "Parser | None",
    text: str | None,
    target: str | None,
    table: Table | None,
    split: str,
    example: int | None,
) -> Drawing:
    holdout = Holdout.from_corpus(recipe.corpus, parser.card.format if parser else None)
    if text is None:
        pair = _get_pair_by_number(
            _read_records(recipe.corpus, split, holdout), split, 1 if example is None else example
        )
        text, target, table = pair.text, pair.target, table or pair.table
    elif target is None and parser:
        (parse,) = parser.parse([text], [table])
        if parse.sentence is None:
            raise ExampleError(parse.error)
        if not parse.candidates:
            return Drawing(parse.sentence, note=parse.error)
        best_candidate = parse.candidates[0]
        steps = build_step_rows(parser.network.automaton.system, best_candidate.actions, parse.sentence)
        return Drawing(parse.sentence, best_candidate.output, best_candidate.tree, steps, predicted=True)
    elif target is None:
        records = _read_records(recipe.corpus, split, holdout)
        matching_pairs = (record for record in records if isinstance(record, Pair) and record.text == text)
        if matching_pair := next(matching_pairs, None):
            target, table = matching_pair.target, table or matching_pair.table
    example_config = add_bundled_parses(recipe.corpus, recipe.examples)
    if target is None:
        note = f"this sentence is not in {split}; --target gives it a program"
        return Drawing(_read_sentence(SentenceReader(example_config), text, table), note=note)
    return _draw_training_pair(RowBuilder(example_config), recipe.model.decoder, Pair(text, target, table=table))


def _read_sentence(reader: SentenceReader, text: str, table: Table | None) -> Sentence:
    (sentence,) = reader.read([text], [table])
    if isinstance(sentence, ExampleError):
        raise sentence
    return sentence


def _draw_training_pair(row_builder: RowBuilder, decoder: DecoderKind, pair: Pair) -> Drawing:
    """Draw the row that `prepare` produces for `pair`. For a rejected pair, draw the valid parts and the reason."""
    system, rows, tree = create_transition_system(decoder, row_builder.language), row_builder.make([pair]), None
    with suppress(ExampleError):
        tree = row_builder.language.read_checked(pair.target)
    if rows.rejects:
        note = f"this pair cannot be trained on: {rows.rejects[0].reason}"
        return Drawing(_read_sentence(row_builder.reader, pair.text, pair.table), pair.target, tree, note=note)
    (sentence,) = sentences_from_rows(rows.table)
    actions = [
        Action(ActionKind(step["kind"]), step["value"], step["position"]) for step in rows.table[decoder][0].as_py()
    ]
    reason = _describe_abstention(system, actions, sentence, tree) if tree else None
    return Drawing(sentence, pair.target, tree, build_step_rows(system, actions, sentence), note=reason)


def _describe_abstention(
    system: TransitionSystem, actions: list[Action], sentence: Sentence, target_tree: Tree
) -> str | None:
    """Explain oracle actions that build an abstention instead of `target_tree`."""
    sentence = replace(sentence, reference_time=system.language.infer_reference_time(target_tree, sentence))
    with suppress(ExampleError):
        try:
            system.language.unmask(system.build(actions, sentence), sentence)
        except AbstentionError as error:
            return f"the oracle actions abstain: {error}"
    return None


def _get_pair_by_number(records: Iterator[Pair | Reject], split: str, number: int) -> Pair:
    skipped_count = sum(1 for _ in islice(records, number - 1 if number > 0 else None))
    if (record := next(records, None)) is None:
        raise TreewrightError(f"there is no example {number}: {split} has {skipped_count}, numbered from 1")
    if isinstance(record, Reject):
        raise ExampleError(f"{record.source}:{record.line}: {record.reason}")
    return record


def _read_records(corpus: CorpusConfig, split: str, holdout: Holdout) -> Iterator[Pair | Reject]:
    if split not in ("train", "dev"):
        raise TreewrightError(f"--split is train or dev, not '{split}': a test set is only for scoring")
    split_name: SplitName = "dev" if split == "dev" else "train"
    if has_split(corpus, "dev") or not corpus.holdout:
        return read_split(corpus, split_name)
    return (
        record
        for record in read_split(corpus, "train")
        if holdout.contains(record.group or record.text) == (split_name == "dev")
    )
