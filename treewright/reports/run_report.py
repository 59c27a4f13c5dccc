"""The `report` command: one self-contained HTML page about a run or a sweep."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from treewright.config.keys import flatten_config
from treewright.config.option_checks import reject_load_options
from treewright.config.output_checks import check_output
from treewright.evaluation.evaluator import check_columns_apply, score_model, select_evaluation_split
from treewright.evaluation.statistics import Interval, compute_t_interval, compute_wilson_interval
from treewright.models.serialization.model_card import read_card
from treewright.orchestration.tracking.model_loading import ModelSource, load
from treewright.orchestration.tracking.runs import (
    TrackingError,
    resolve_tracking_uri,
    translate_mlflow_errors,
    use_global_store,
)
from treewright.orchestration.tuning.controller import format_setting
from treewright.orchestration.tuning.search_space import Trial
from treewright.preprocessing.corpora.splits import has_split
from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.preprocessing.trees import Tree
from treewright.reports import figures
from treewright.reports.run_loader import RunRecord, find_best_trial_model, find_run_record
from treewright.utils.atomic_files import write_atomically
from treewright.utils.errors import ExampleError, TreewrightError
from treewright.utils.hashing import hash_json
from treewright.utils.output import FilePath, escape_control_characters, resolve_local_output
from treewright.utils.paths import get_home_directory
from treewright.utils.redaction import redact_secrets
from treewright.visualization.canvas import THEME_PATH
from treewright.visualization.trees import draw_tree

if TYPE_CHECKING:
    from treewright.models.evaluation import Evaluation
    from treewright.models.parser import Parser

logger = logging.getLogger(__name__)

MAX_ERRORS, MAX_TREES = 500, 50


@dataclass(frozen=True)
class ReportResult:
    report: Path
    run_id: str | None
    artifact: str | None  # MLflow artifact URI, if the report was logged


def report(
    run: ModelSource,
    file: FilePath | None = None,
    *,
    split: str | None = None,
    text_column: str | None = None,
    target_column: str | None = None,
    output: FilePath | None = None,
    rows: str | None = None,
    columns: str | None = None,
    **load_options: Any,
) -> ReportResult:
    """Write the HTML report for `run` (the id, directory or model of a run or sweep) and log it to that run.

    Errors are analyzed on the dev set, unless `split` or `file` is passed. `rows` and `columns` are the swept keys on
    the heat map's axes. Other keywords are passed to `load`.
    """
    if output is not None and Path(output).suffix.lower() not in (".html", ".htm"):
        raise TreewrightError(f"{output}: the report is a web page, so name a file that ends in .html")
    check_columns_apply(file, text_column, target_column)
    run_record = find_run_record(run)
    axes = figures.select_heat_map_axes(run_record.trials, rows, columns)
    uses_dev_set = file is None and split in (None, "dev")
    model_directory = run_record.model
    if uses_dev_set and not (model_directory and _has_dev_set(model_directory)):
        model_directory = find_best_trial_model(run_record) or model_directory
    if output is not None:
        output = resolve_local_output(output)
        check_output(output, [file], read_card(model_directory).recipe if model_directory else None)
    if not (model_directory and (_has_dev_set(model_directory) or not uses_dev_set)):
        reject_load_options({"beam": load_options.get("beam")}, "this report scores no pairs")
    parser = load(model_directory, **load_options) if model_directory else None
    context: dict[str, Any] = {"subject": run_record, "model": model_directory, "analysis": None, "notice": None}
    dataset_name = Path(file).name if file is not None else split or "dev"

    if not (model_directory and parser):
        if not uses_dev_set:
            raise TreewrightError(f"run {run_record.run_id} has no model to score; name a finished run, or a model")
        context["notice"] = "This run has no model, so there are no errors to show."
    elif split is None and uses_dev_set and not _has_dev_set(model_directory):
        context["notice"] = (
            "This model was trained with no dev set, so no errors are shown. Train with corpus.holdout=0.1, "
            "name a file of pairs, or ask for the test set with --split test."
        )
        logger.warning("%s", context["notice"])
    else:
        corpus, split_name = select_evaluation_split(
            parser.card.recipe.corpus, file, split, "dev", text_column, target_column
        )
        context["analysis"] = _analyze_errors(parser, score_model(parser, model_directory, corpus, split_name))
    main_metric = parser.language.main_measure if parser else "exact_match"
    context |= {
        "pairs": redact_secrets(dataset_name),
        "measure": main_metric,
        "charts": _build_charts(run_record, main_metric),
    }
    context |= _summarize_sweep(run_record, axes, parser)
    context["settings"] = run_record.params or (
        flatten_config(parser.card.recipe.model_dump(mode="json")) if parser else {}
    )
    context["is_delivered"] = model_directory == run_record.model

    stem = "-".join(re.findall(r"\w+", f"report {context['pairs'][:40]}"))
    if output is None:
        output = (
            get_home_directory()
            / "reports"
            / (run_record.run_id or hash_json(str(model_directory))[:32])
            / f"{stem}.html"
        )
    path, html = Path(os.path.abspath(Path(output).expanduser())), _render_page(context)
    write_atomically(path, html.encode())
    return ReportResult(path, run_record.run_id, _log_report(run_record, html, f"{stem}.html"))


def _has_dev_set(model_directory: Path) -> bool:
    corpus = read_card(model_directory).recipe.corpus
    return has_split(corpus, "dev") or bool(corpus.holdout)


def _build_charts(run_record: RunRecord, main_metric: str) -> dict[str, Any]:
    run_ids_by_label = {
        format_setting(trial.setting): trial.run_id for trial in run_record.trials[: len(figures.CURVE_COLORS)]
    }
    run_ids = list(run_ids_by_label.values()) or [run_record.run_id]
    charts = {}
    for title, metric in {"Training loss": "loss", f"Dev {main_metric}": f"dev_{main_metric}"}.items():
        if any(curves := [run_record.curve(run_id, metric) for run_id in run_ids]):
            charts[title] = Markup(figures.plot_curves(curves, log=metric == "loss"))
    return {"drawn": charts, "legend": list(zip(run_ids_by_label, figures.CURVE_COLORS, strict=False))}


def _summarize_sweep(
    run_record: RunRecord, axes: tuple[str | None, str | None], parser: "Parser | None"
) -> dict[str, Any]:
    scores = parser.card.dev_scores if parser else {}
    is_fraction = parser is not None and parser.language.main_measure != "bleu"

    def compute_interval(trial: Trial) -> Interval | None:
        if trial.score is not None and len(trial.seed_scores) > 1:
            return compute_t_interval(trial.seed_scores, 1 if is_fraction else 100)
        if trial.score is not None and is_fraction and scores.get("examples"):
            return compute_wilson_interval(trial.score, round(scores["examples"]))
        return None

    return {
        "heat": axes[1] and figures.build_heat_map(run_record.trials, axes[0], axes[1], compute_interval),
        "trials": [(trial, compute_interval(trial)) for trial in run_record.trials],
        "seeds": int(run_record.params.get("sweep.seeds", 1)),
    }


def _analyze_errors(parser: "Parser", evaluation: "Evaluation") -> dict[str, Any]:
    language, records = parser.language, evaluation.records
    boolean_metrics = [key for key, value in records[0].items() if isinstance(value, bool) and key in evaluation.scores]
    main_metric = language.main_measure if language.main_measure in boolean_metrics else "exact_match"
    is_correct = [record[main_metric] for record in records]
    gold_trees = [_try_read_program(language, record["target"]) for record in records]

    def count_words(text: str) -> int:
        with suppress(ExampleError):
            return len(tokenize_sentence(text, parser.card.recipe.examples.text).words)
        return len(text.split())

    error_indices = [index for index, correct in enumerate(is_correct) if not correct]
    return {
        "scores": evaluation.scores,
        "measure": main_metric,
        "overall": [
            figures.compute_group_accuracy(metric, [record[metric] for record in records]) for metric in boolean_metrics
        ],
        "by_length": figures.compute_accuracy_by_length(
            [count_words(record["text"]) for record in records], is_correct
        ),
        "by_constructor": figures.compute_accuracy_by_name(
            [gold.constructor if gold else "(unreadable)" for gold in gold_trees], is_correct
        ),
        "wrong": len(error_indices),
        "errors": [
            _describe_error(language, index + 1, records[index], gold_trees[index], rank < MAX_TREES)
            for rank, index in enumerate(error_indices[:MAX_ERRORS])
        ],
    }


def _describe_error(
    language: Language, number: int, record: dict[str, Any], gold: Tree | None, include_trees: bool
) -> dict[str, Any]:
    target, output = record["target"], record["output"]
    with suppress(ExampleError):
        target = language.write(gold) if gold else target  # normalize the formatting, so that only errors differ
    diff_segments = figures.diff_programs(target, output) if output is not None else ([(target, False)], [])
    trees = {"gold": gold, "model": _try_read_program(language, output)} if include_trees else {}
    images = {name: Markup(draw_tree(tree).svg()) for name, tree in trees.items() if tree}
    return {
        "number": number,
        "text": record["text"],
        "sides": diff_segments,
        "cause": record.get("error"),
        "trees": images,
    }


def _try_read_program(language: Language, program: str | None) -> Tree | None:
    with suppress(ExampleError):
        return None if program is None else language.read_checked(program)
    return None


def _render_page(context: dict[str, Any]) -> str:
    def escape_value(value: Any) -> Any:
        return value if isinstance(value, Markup) else "\n".join(map(escape_control_characters, str(value).split("\n")))

    environment = Environment(autoescape=True, undefined=StrictUndefined, finalize=escape_value, trim_blocks=True)
    environment.filters |= {"spelt": figures.format_value, "redact": redact_secrets}
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    return template.render(context, theme=Markup(THEME_PATH.read_text("utf-8")))


def _log_report(run_record: RunRecord, html: str, artifact_name: str) -> str | None:
    if run_record.run_id is None:
        return None
    try:
        with (
            translate_mlflow_errors("log the report", resolve_tracking_uri()),
            use_global_store(resolve_tracking_uri()),
        ):
            run_record.client.log_text(run_record.run_id, html, artifact_name)
    except TrackingError as error:
        logger.warning("%s", error)
        return None
    return f"runs:/{run_record.run_id}/{artifact_name}"
