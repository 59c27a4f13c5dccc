import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

import treewright
from treewright.cli.common import JsonOption, format_cell, print_json, print_table

if TYPE_CHECKING:
    from treewright.scaffolding.corpus_statistics import CorpusStatistics, LengthSummary

MAX_LISTED_LINES = 20


def _make_option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


def init(
    pairs: Annotated[str, typer.Argument(metavar="FILE", help="Pairs as CSV, TSV, JSON, JSON Lines, Parquet or xlsx.")],
    output: Annotated[str, _make_option("DIR", "Where config.yaml and grammar.asdl go.")],
    text: Annotated[str | None, _make_option("COLUMN", "The sentences, by name or number.")] = None,
    target: Annotated[str | None, _make_option("COLUMN", "The programs, by name or number.")] = None,
    dev: Annotated[
        str | None, _make_option("FILE", "Pairs that choose the best epoch; else some are held out.")
    ] = None,
    test: Annotated[str | None, _make_option("FILE", "Pairs for `evaluate`.")] = None,
    schema: Annotated[str | None, _make_option("FILE", "A JSON Schema: required arguments and closed lists.")] = None,
    lexicon: Annotated[str | None, _make_option("FILE", "A table of phrases, values and types.")] = None,
    notation: Annotated[
        str | None, _make_option("NAME", "json, intents, sexp, calls, goals, lambda, prolog or python.")
    ] = None,
    recipe: Annotated[
        str | None, _make_option("NAME", "fast (the default), or accurate, which fine-tunes a pretrained encoder.")
    ] = None,
    update: Annotated[bool, typer.Option("--update", help="Add to DIR what FILE needs, and keep your edits.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the files in DIR.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Infer a grammar and a config from your own pairs."""
    options: dict[str, Any] = {"text": text, "target": target, "lexicon": lexicon, "recipe": recipe}
    result = treewright.init(
        pairs, output, **options, dev=dev, test=test, schema=schema, notation=notation, update=update, force=force
    )
    if as_json:
        print_json(result)
        return
    train_statistics, dev_statistics = result.train, result.dev
    summary_rows = [("notation", result.notation), ("locale", result.locale), *_summarize_statistics(train_statistics)]
    if dev_statistics:
        summary_rows.append(("dev", f"{dev_statistics.rows} rows, {dev_statistics.producible:.1%} producible"))
    elif result.held_out_producible is not None:
        summary_rows.append(
            ("held out", f"{result.held_out_producible:.1%} producible, which is the ceiling on accuracy")
        )
    if result.test_rows:
        summary_rows.append(("test", f"{result.test_rows} rows"))
    print_table([*summary_rows, ("grammar", result.grammar), ("config", result.config)])
    _print_section("Added to the grammar", result.added)
    names_by_mode: dict[str, list[str]] = {}
    for name, modes in result.arguments.items():
        names_by_mode.setdefault(" or ".join(modes), []).append(name)
    for mode, names in sorted(names_by_mode.items()):
        _print_section(f"Arguments that are {mode}", names)
    _print_section("In the grammar or schema but in no pair, so the model will not know them", result.unused)
    _print_section("In the pairs but not in the schema, so nothing constrains them", result.undescribed)
    for title, problems in [
        ("Rows left out", train_statistics.problems),
        ("Rows whose program the model cannot write as it is", train_statistics.altered),
        ("Dev rows that count as wrong", [*dev_statistics.problems, *dev_statistics.altered] if dev_statistics else []),
    ]:
        _print_section(title, [f"{problem.source}:{problem.line}: {problem.reason[:300]}" for problem in problems])
    conflicts = [
        f"lines {', '.join(map(str, conflict.lines))}: {conflict.text[:200]}" for conflict in train_statistics.conflicts
    ]
    _print_section("Sentences with conflicting programs", conflicts)
    print(f"\nNext: treewright train {format_cell(shlex.quote(str(result.config)))}")


def _summarize_statistics(statistics: "CorpusStatistics") -> list[tuple[str, str]]:
    def format_lengths(lengths: "LengthSummary", unit: str) -> str:
        return f"{lengths.shortest} to {lengths.longest} {unit}, median {lengths.median}"

    return [
        ("pairs", f"{statistics.kept} kept, {len(statistics.problems)} rejected"),
        ("duplicates", str(statistics.duplicates)),
        ("conflicts", str(len(statistics.conflicts))),
        ("sentences", format_lengths(statistics.words, "words")),
        ("programs", format_lengths(statistics.actions, "actions")),
        (
            "producible",
            f"{statistics.producible:.1%} of the training targets; {statistics.spelt_exactly:.1%} to the letter",
        ),
    ]


def _print_section(title: str, lines: Sequence[str]) -> None:
    if lines:
        overflow_note = (
            [f"and {len(lines) - MAX_LISTED_LINES} more; --json lists all"] if len(lines) > MAX_LISTED_LINES else []
        )
        print(f"\n{title}:", *(format_cell(line) for line in [*lines[:MAX_LISTED_LINES], *overflow_note]), sep="\n  ")
