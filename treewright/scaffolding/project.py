"""The `init` command: infer a config and a grammar from a file of pairs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treewright.config.loader import load_config
from treewright.config.output_checks import check_output_is_not_input
from treewright.preprocessing.config import MAX_WORDS, CorpusConfig, LanguageConfig, SplitName
from treewright.preprocessing.corpora.splits import find_files, read_split
from treewright.preprocessing.induction.argument_report import classify_arguments
from treewright.preprocessing.induction.arguments import Use
from treewright.preprocessing.induction.conventions import (
    extend_conventions,
    infer_conventions,
    infer_split_connectors,
    read_use,
    read_uses,
)
from treewright.preprocessing.induction.grammar_induction import extend_grammar, infer_grammar
from treewright.preprocessing.induction.notation_detection import DetectedNotation, detect_notation
from treewright.preprocessing.induction.unsupported_data import describe_unsupported_file
from treewright.preprocessing.languages.base import Language, load_language
from treewright.preprocessing.lexicon.pair_tokenizer import PairTokenizer
from treewright.preprocessing.notations.base import Notation
from treewright.preprocessing.notations.json.language import JsonStyle
from treewright.preprocessing.notations.schemas.tool_schemas import Schema, read_tool_schemas
from treewright.preprocessing.notations.style import Style
from treewright.preprocessing.readers.columns import ColumnLog, Columns
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.shards import Reject
from treewright.preprocessing.tokenization import MAX_CHARACTERS
from treewright.preprocessing.values.locales import rank_locales
from treewright.scaffolding.config_template import (
    GRAMMAR_FILENAME,
    RECIPES,
    build_starter_config,
    compute_limits,
    update_config,
)
from treewright.scaffolding.corpus_statistics import (
    CorpusStatistics,
    compute_corpus_statistics,
    estimate_held_out_producible,
)
from treewright.utils.errors import TreewrightError
from treewright.utils.redaction import redact_secrets
from treewright.utils.storage import Location

CONFIG_FILENAME = "config.yaml"
PathName = str | os.PathLike[str]


@dataclass(frozen=True)
class InitResult:
    config: Path
    grammar: Path | None
    notation: str
    kept: int
    rejected: int
    train: CorpusStatistics
    dev: CorpusStatistics | None
    test_rows: int | None
    added: list[str] = field(default_factory=list)  # productions that an update added to the grammar
    unused: list[str] = field(default_factory=list)  # calls in the grammar or schema that no pair uses
    locale: str = "en"
    held_out_producible: float | None = None  # on the dev set, or by cross-validation
    arguments: dict[str, list[str]] = field(default_factory=dict)  # each is copied, parsed or closed, or several
    columns: dict[str, Columns] = field(default_factory=dict)  # the selected columns, by file
    undescribed: list[str] = field(default_factory=list)  # calls in the pairs that the schema omits


def init(
    pairs: PathName,
    output: PathName,
    *,
    text: str | None = None,
    target: str | None = None,
    dev: PathName | None = None,
    test: PathName | None = None,
    schema: PathName | None = None,
    lexicon: PathName | None = None,
    notation: str | None = None,
    recipe: str | None = None,
    update: bool = False,
    force: bool = False,
) -> InitResult:
    """Write `config.yaml` and `grammar.asdl` for the file `pairs` to `output`. With `update`, extend existing ones."""
    output_directory = Path(output)
    config_file = output_directory / CONFIG_FILENAME
    corpus_arguments = {"train": pairs, "dev": dev, "test": test, "text_column": text, "target_column": target}
    corpus_keys = {key: os.fspath(value) for key, value in corpus_arguments.items() if value is not None}
    if update and not config_file.is_file():
        raise TreewrightError(f"{config_file}: there is nothing to update; check --output, or leave out --update")
    if recipe is not None and recipe not in RECIPES:
        raise TreewrightError(f"--recipe is {recipe!r}; choose {' or '.join(RECIPES)}")
    if update and (notation or lexicon or recipe):
        flag = "notation" if notation else "lexicon" if lexicon else "recipe"
        raise TreewrightError(f"--update keeps the {flag}; leave out --{flag}, or start again with --force")
    existing_config = load_config(config_file) if update else None
    corpus = (
        existing_config.corpus.model_copy(update=corpus_keys)
        if existing_config
        else CorpusConfig.model_validate(corpus_keys)
    )
    column_log = ColumnLog()
    records = _read_records(corpus, "train", column_log)
    valid_pairs = [pair for pair in records if isinstance(pair, Pair) and len(pair.target) <= MAX_CHARACTERS]

    added: list[str] = []
    tools: dict[str, Schema] = {}
    config_changes: dict[str, Any] = {}  # config keys that an update changes
    if existing_config:
        text_config = existing_config.text.model_copy(update={"max_words": MAX_WORDS})
        language, detected = (
            load_language(existing_config.language),
            DetectedNotation(existing_config.language.name, existing_config.language.options, text_config),
        )
        grammar_file = Path(existing_config.language.grammar) if existing_config.language.grammar else None
        if isinstance(language, Notation):
            tools = _load_tool_schemas(schema, language.options, valid_pairs)
            style = language.options.with_schemas(tools, [pair.target for pair in valid_pairs])
            style, text_config = extend_conventions(style, valid_pairs, text_config)
            detected = detected._replace(text=text_config)
            if style != language.options:
                config_changes["language.options"] = style.model_dump(exclude_defaults=True)
                language = type(language)(language.grammar, style)
            for key, value in text_config.model_dump(mode="json", exclude={"max_words"}).items():
                config_changes |= (
                    {f"text.{key}": value} if getattr(text_config, key) != getattr(existing_config.text, key) else {}
                )
            grammar, added = extend_grammar(language, read_uses(style, valid_pairs, text_config), tools)
            language = type(language)(grammar, style)
    else:
        with _explain_unsupported_format(Location.from_uri(records[0].source)):
            if not valid_pairs:
                reasons = [(row.source, row.line, getattr(row, "reason", "it is too long")) for row in records]
                _check_rejected_fraction(reasons, 1, "")
            inducer = _GrammarInducer(valid_pairs, notation, schema, lexicon)
        detected, tools, grammar_file = inducer.detected, inducer.tools, output_directory / GRAMMAR_FILENAME
        language = inducer.infer_language(valid_pairs)
    if schema and not isinstance(language, Notation):
        raise TreewrightError(
            f"--schema describes tools and intents, but these targets are {detected.name}; leave it out"
        )

    statistics, symbols = compute_corpus_statistics(records, language, detected.text)
    _check_rejected_fraction(
        [(row.source, row.line, row.reason) for row in statistics.problems], statistics.rows, detected.name
    )
    dev_statistics = held_out_producible = None
    if corpus.dev:
        dev_statistics, _ = compute_corpus_statistics(
            _read_records(corpus, "dev", column_log), language, detected.text, set().union(*symbols.tokens.values())
        )
        held_out_producible = dev_statistics.producible
    elif not existing_config:
        held_out_producible = estimate_held_out_producible(valid_pairs, detected.text, symbols, inducer.infer_language)
    test_row_count = len(_read_records(corpus, "test", column_log)) if corpus.test else None

    contents_by_path = (
        {grammar_file: language.grammar.source} if grammar_file and (added or not existing_config) else {}
    )
    if existing_config is None:
        contents_by_path[config_file] = build_starter_config(
            corpus, detected, statistics, symbols.constructors, output_directory, recipe or "fast"
        )
    else:
        changed_corpus_keys = {
            key: value
            for key, value in corpus_keys.items()
            if not _is_corpus_key_unchanged(key, value, existing_config.corpus)
        }
        config_changes |= compute_limits(statistics, existing_config)
        if changed_corpus_keys or config_changes:
            source = config_file.read_text(encoding="utf-8-sig")
            contents_by_path[config_file] = update_config(
                source, CorpusConfig.model_validate(changed_corpus_keys), config_changes, output_directory
            )
    for file in contents_by_path:
        check_output_is_not_input(file, [corpus.train, corpus.dev, corpus.test, schema, lexicon])
    _write_files(contents_by_path, replace=update or force)

    unused, arguments, used_calls = [], {}, set()
    if isinstance(language, Notation):
        used_constructors = set().union(*symbols.constructors.values())
        calls = {name: call.text for name, call in language.spellings.cases.items() if call.kind == "call"}
        used_calls = {text for name, text in calls.items() if name in used_constructors}
        unused = [name for name in dict.fromkeys([*calls.values(), *tools]) if name and name not in used_calls]
        arguments = classify_arguments(language.spellings)
    return InitResult(
        config_file,
        grammar_file,
        detected.name,
        statistics.kept,
        len(statistics.problems),
        statistics,
        dev_statistics,
        test_row_count,
        added,
        unused,
        detected.text.locale,
        held_out_producible,
        arguments,
        column_log.by_file,
        sorted(used_calls - tools.keys() - {""}) if tools else [],
    )


def _read_records(corpus: CorpusConfig, split: SplitName, column_log: ColumnLog) -> list[Pair | Reject]:
    pattern = getattr(corpus, split)
    if not (files := find_files(pattern)):
        raise TreewrightError(f"no file matches {redact_secrets(pattern)}; name a file of pairs, or a glob")
    with _explain_unsupported_format(files[0]):
        if records := list(read_split(corpus, split, column_log)):
            return records
        raise TreewrightError(
            f"{redact_secrets(pattern)}: the file holds no pairs; each row needs a sentence and a program"
        )


@contextmanager
def _explain_unsupported_format(file: Location) -> Iterator[None]:
    """If the block fails and `file` has a recognized format without pairs, raise an error that names the format."""
    try:
        yield
    except TreewrightError:
        if description := describe_unsupported_file(file.uri):
            raise TreewrightError(f"{file}: {description}") from None
        raise


class _GrammarInducer:
    """Detects a corpus's notation and conventions once, then infers a grammar from any subset of its pairs."""

    def __init__(
        self, pairs: Sequence[Pair], notation: str | None, schema: PathName | None, lexicon: PathName | None
    ) -> None:
        detected = detect_notation(pairs, notation)
        locales = rank_locales([pair.text for pair in pairs], [pair.target for pair in pairs])
        text_options = {"locale": locales[0], "max_words": MAX_WORDS, "lexicon": lexicon and os.fspath(lexicon)}
        self.detected = detected._replace(text=detected.text.model_copy(update=text_options))
        self.tools: dict[str, Schema] = {}
        if detected.style is None:
            return
        style, text_config = infer_conventions(detected.style, pairs, self.detected.text, locales)
        self.tools = _load_tool_schemas(schema, style, pairs)
        style, tokenizer = style.with_schemas(self.tools, [pair.target for pair in pairs]), PairTokenizer(text_config)
        self._uses = {id(pair): read_use(style, pair, tokenizer) for pair in pairs}
        if not self._get_uses(pairs):
            _check_rejected_fraction(
                [(pair.source, pair.line, str(self._uses[id(pair)])) for pair in pairs], 1, detected.name
            )
        style = style.model_copy(update={"split_connectors": infer_split_connectors(self._get_uses(pairs))})
        self.detected = DetectedNotation(detected.name, style.model_dump(exclude_defaults=True), text_config, style)

    def infer_language(self, pairs: Sequence[Pair]) -> Language:
        name, options, _, style = self.detected
        grammar = infer_grammar(style, self._get_uses(pairs), self.tools) if style else None
        return load_language(LanguageConfig(name=name, options=options), grammar)

    def _get_uses(self, pairs: Sequence[Pair]) -> list[Use]:
        return [use for pair in pairs if isinstance(use := self._uses[id(pair)], Use)]


def _load_tool_schemas(schema: PathName | None, style: Style, pairs: Sequence[Pair]) -> dict[str, Schema]:
    if schema is None:
        return {}
    nodes = filter(None, (style.read(pair.target) for pair in pairs))
    names = {
        descendant.label
        for node in nodes
        for descendant in node.walk()
        if descendant.kind == "call" and descendant.label
    }
    envelopes = (
        [(envelope.name, envelope.arguments) for envelope in style.calls.values()]
        if isinstance(style, JsonStyle)
        else []
    )
    return style.adapt_schemas(read_tool_schemas(os.fspath(schema), names, envelopes, style.literal))


def _check_rejected_fraction(problems: Sequence[tuple[str, int, str]], row_count: int, notation: str) -> None:
    if 2 * len(problems) > row_count:
        problem_lines = "".join(f"\n  {source}:{line}: {reason[:300]}" for source, line, reason in problems[:5])
        raise TreewrightError(
            f"Most rows cannot be used{f' as {notation}' * bool(notation)}:{problem_lines}\n"
            "Mend them, or check --text, --target and --notation."
        )


def _is_corpus_key_unchanged(key: str, value: str, corpus: CorpusConfig) -> bool:
    current_value = getattr(corpus, key)
    return bool(
        value == current_value
        or (current_value and not key.endswith("column") and Path(value).resolve() == Path(current_value).resolve())
    )


def _write_files(contents_by_path: dict[Path, str], *, replace: bool) -> None:
    for file, content in contents_by_path.items():
        if not replace and file.exists() and file.read_bytes() != content.encode():
            raise TreewrightError(
                f"{file} exists and may hold your edits; add to it with --update, or start again with --force"
            )
    for file, content in contents_by_path.items():
        Location.from_uri(str(file)).write(content.encode())
