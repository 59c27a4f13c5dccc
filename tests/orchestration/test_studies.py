"""Result tables. Trials run sequentially in this process, because starting Ray is slow."""

import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from scipy.stats import t

import treewright
from treewright.config.keys import flatten_config, get_config_fields, is_map
from treewright.evaluation.statistics import apply_holm_correction
from treewright.preprocessing.corpora.built_in import get_corpus_files
from treewright.studies import fingerprints
from treewright.studies.fingerprints import hash_recipe
from treewright.studies.results import EvaluationRecord, ResultsFile, pack_flags
from treewright.studies.specification import list_builtin_tables, load_table
from treewright.studies.summary import summarize_study
from treewright.utils.paths import get_home_directory

ROOT = Path(__file__).parents[2]
TWO_ROWS = """
preset: demo/tranx
margin: 2
rows:
  a: {published: {score: 92.9}}
  b: {set: {model.dropout: 0.1}}
claims: [{says: a wins, higher: a, lower: b}]
"""


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "table.yaml").write_text(text)
        return tmp_path / "table.yaml"

    return write


def make_result(cell, seed, correct_count, data="d", size=140):
    is_correct = np.arange(size) < correct_count
    return EvaluationRecord(
        preset=cell.preset,
        overrides={},
        seed=seed,
        beam=cell.beam,
        recipe=cell.recipe,
        data={"test": data},
        stanza=None,
        version="1",
        time="",
        dev={},
        parameters=1,
        train_seconds=10,
        score_seconds=1,
        processor="P",
        device="cpu",
        test={"examples": size, "exact_match": is_correct.mean()},
        marks={"exact_match": pack_flags(is_correct), "in_train": pack_flags(np.arange(size) < 100)},
    )


def test_results_page_matches_committed_results(run, tmp_path, monkeypatch):
    """After new results or a preset change, run the command on the page's last line."""
    monkeypatch.setenv("TREEWRIGHT_DATA", str(tmp_path))  # no corpora
    shutil.copytree(ROOT / "results", tmp_path / "results")
    command = shlex.split((ROOT / "docs/results.md").read_text().splitlines()[-1])
    assert run(*command[1:])[0] == 0
    assert set(list_builtin_tables()) - set(command) == {"tables/demo"}
    for file in [tmp_path / "docs/results.md", *tmp_path.glob("docs/images/*")]:
        assert file.read_text() == (ROOT / file.relative_to(tmp_path)).read_text(), shlex.join(command)


def test_tables_share_runs_with_equal_recipes():
    main, graphs, ablations, hops, noise = (
        load_table(f"tables/{name}").cells for name in ("main", "graphs", "ablations", "hops", "noise")
    )
    assert main["Graph2Tree", "GEO"].recipe == ablations["full model", "GEO"].recipe
    assert graphs["one layer cut", "GEO tree"].recipe in {cell.recipe for cell in hops.values()}
    assert noise["0", "dependency"].recipe == graphs["dependency", "GEO tree"].recipe
    assert len({cell.recipe for cell in ablations.values()}) == len(ablations)
    unpruned, pruned = (main["TRANX, parent feeding", f"WikiSQL {name}"] for name in ("match", "pruned match"))
    assert (unpruned.recipe, unpruned.beam, pruned.beam) == (pruned.recipe, {}, {"prune": True})


def test_recipe_keys_have_neutral_values():
    """Otherwise a later change of a default would make stale results appear current."""
    sections = ("corpus", "language", "text", "syntax", "graph", "model", "train", "beam")
    keys = {
        key
        for key, field in get_config_fields().items()
        if key.startswith(sections) and not (field.is_required() or is_map(field) or key in fingerprints.EXCLUDED_KEYS)
    }
    assert keys - flatten_config(yaml.safe_load(fingerprints.NEUTRAL_VALUES_FILE.read_text())).keys() == set(), (
        fingerprints.NEUTRAL_VALUES_FILE
    )


def test_recipe_digest_depends_only_on_settings_and_content(tmp_path):
    sections = ("text", "model", "train", "beam")
    neutral = {key: value for key, value in fingerprints.load_neutral_values().items() if key.startswith(sections)}
    neutral = {key: value for key, value in neutral.items() if key != "model.options"}
    base = treewright.RunConfig(language={"name": "lambda"})

    def compute_digest(**keys):
        return hash_recipe(treewright.load_config(base, neutral | keys))

    assert compute_digest(model={"hops": 5}) == "1bb7e1d8e066dddf"  # must not change between releases
    assert compute_digest() == compute_digest(
        seed=3, train={"device": "cpu", "threads": 4}, graph={"cut": 2}, tracking={"uri": "x"}
    )
    for name, text in {"a": "x\ty\n", "b": "x\ty\n", "c": "x\tz\n"}.items():
        (tmp_path / name).write_text(text)
    a, b, c = (compute_digest(corpus={"train": tmp_path / name}) for name in "abc")
    assert a == b != c


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("preset: demo/tranx\nrows:\n  a: {}\n  a: {}", "table.yaml:4: 'a' is there twice"),
        ("preset: demo/tranx\nrows: {a: {model.hops: 2}}", "config keys go under `set`"),
        ("preset: demo/tranx\nrows: {model.hop: [1]}", "row '1', column 'score': .*nearest known one is 'model.hops'"),
        ("rows: {a: {system: tranx}}", "a `preset`, or a `corpus` and a `system`"),
        ("preset: demo/tranx\nrows: {a: {published: {GEO: 1}}}", "'GEO' is not one of 'score'"),
        ("preset: demo/tranx\nplot: x\nrows: {a: {}}", "named by numbers"),
        (TWO_ROWS.replace("lower: b", "lower: c"), "'c' is not one of 'a', 'b'"),
    ],
)
def test_load_table_rejects_invalid_definition(table, text, message):
    with pytest.raises(treewright.TreewrightError, match=message):
        load_table(table(text))


def test_load_table_accepts_documented_example(table, tmp_path):
    shutil.copy(ROOT / "examples/encoder.py", tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/config.yaml").write_text("extends: demo/tranx")
    example = (ROOT / "docs/tables.md").read_text().partition("```yaml")[2].partition("```")[0]
    cells = load_table(table(example)).cells
    assert [cell.config.corpus.name for cell in cells.values()] == ["geo", "demo"] * 2
    assert cells["convolutions", "mine"].config.model.encoder == f"{tmp_path}/encoder.py:Convolutions"
    moved = shutil.copytree(tmp_path, tmp_path.with_name("moved"))
    assert load_table(moved / "table.yaml").cells["convolutions", "mine"].recipe == cells["convolutions", "mine"].recipe
    (moved / "encoder.py").write_text((tmp_path / "encoder.py").read_text() + "WIDTH = 2\n")
    assert load_table(moved / "table.yaml").cells["convolutions", "mine"].recipe != cells["convolutions", "mine"].recipe


def test_results_file_survives_truncation_and_concurrent_writers(table, tmp_path):
    cell, file = load_table(table(TWO_ROWS)).cells["a", "score"], ResultsFile(tmp_path / "r.jsonl")
    file.path.write_text(make_result(cell, 99, 1).model_dump_json()[:50])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: ResultsFile(file.path).append([make_result(cell, seed, seed)]), range(12)))
    assert sorted((result.seed, result.unpack_flags("exact_match").sum()) for result in file.read()) == [
        (n, n) for n in range(12)
    ]
    for other in ("what is x\t( x )\n", '{"text": "what is x"}\n'):
        file.path.write_text(other)
        with pytest.raises(treewright.TreewrightError, match=r"r\.jsonl:1: this is no line of results"):
            treewright.run_table("tables/demo", results=file.path)
        assert file.path.read_text() == other


@pytest.mark.parametrize(("right", "verdict"), [(130, "at or above"), (128, "reproduced"), (127, "short")])
def test_reproduction_status_uses_rounded_scores(table, right, verdict):
    study = load_table(table(TWO_ROWS))
    assert (
        summarize_study(study, [make_result(study.cells["a", "score"], 0, right)]).cells["a", "score"].verdict
        == verdict
    )


def test_report_tables_shows_current_results_and_counts_all(table, tmp_path):
    file = table(TWO_ROWS + "title: <b>|x")
    a, b = load_table(file).cells.values()
    stale = load_table(file, ["train.epochs=1"]).cells["a", "score"]
    lines = [
        make_result(a, 2, 140, "old"),
        make_result(stale, 2, 140),
        make_result(a, 0, 126),
        make_result(a, 1, 128),
        make_result(a, 0, 140),
    ]
    ResultsFile(tmp_path / "r").append([*lines, make_result(b, 0, 70)])

    def report():
        return treewright.report_tables(file, results=tmp_path / "r", output=tmp_path / "page.md")

    result = report()
    cell, page = result.cells[0], result.report.read_text()
    assert cell["scores"] == pytest.approx([90, 128 / 1.4])
    assert cell["interval"] == pytest.approx(t.interval(0.95, 1, 127 / 1.4, 1 / 1.4))
    assert cell["unseen"] == pytest.approx(100 * 27 / 40)
    assert result.claims[0]["verdict"] == "needs two seeds"
    assert "| **90.7** ± 1.0<br>92.9 short<br>2 of 3 seeds |" in page
    assert "| demo | d | 140 | 5 | 3 |" in page and "| old | 140 | 1 | 0 |" in page
    assert "33 s of CPU time" in page
    assert r"## \<b\>\|x" in page

    ResultsFile(tmp_path / "r").append([make_result(b, 1, 72)])
    (claim,) = report().claims
    assert (claim["verdict"], claim["difference"]) == ("holds", pytest.approx(40))
    table(TWO_ROWS.replace("higher: a, lower: b", "higher: b, lower: a"))
    assert report().claims[0]["verdict"] == "reversed"
    with pytest.raises(treewright.TreewrightError, match="would replace the input"):
        treewright.report_tables(file, results=tmp_path / "r", notes=result.report, output=result.report)


def test_report_tables_appends_costs_and_notes_sections(table, tmp_path):
    file = table(TWO_ROWS + "costs: true")
    a, b = load_table(file).cells.values()
    timed = [
        make_result(a, seed, 1).model_copy(update={"sentence_ms": time}) for seed, time in enumerate([2.0, 90.0, 3.0])
    ]
    ResultsFile(tmp_path / "r").append([make_result(a, 0, 140), *timed, make_result(b, 0, 70)])
    (tmp_path / "notes.md").write_text("- one more method\n\n## Mine\n\nText.\n\n## Too\n")
    result = treewright.report_tables(
        file, results=tmp_path / "r", notes=tmp_path / "notes.md", output=tmp_path / "p.md"
    )
    page = result.report.read_text()
    assert "| score | a | 0.0 M | 10 s | 3.0 ms |\n| score | b | 0.0 M | 10 s |  |" in page
    assert result.cells[0]["scores"][0] == 100
    assert page.index("10 s") < page.index("## Mine\n\nText.\n\n## Too\n\n## Method") < page.index("- one more method")


def test_holm_adjusts_p_values():
    assert apply_holm_correction([0.01, 0.04, 0.03, 0.005, 1]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 1])


def test_plot_has_one_line_per_column_with_results(table, tmp_path):
    columns = "{_x$<y$: , unrun: {set: {graph.cut: 0}}}"
    file = table(f"preset: demo/graph2tree\nplot: hops\nrows: {{model.hops: [1, 2]}}\ncolumns: {columns}")
    ResultsFile(tmp_path / "r").append([make_result(cell, 0, 70) for cell in load_table(file).part([], ["_x*"])])
    (plot,) = treewright.report_tables(file, results=tmp_path / "r", output=tmp_path / "page.md").plots
    assert {"_x$&lt;y$", "unrun"} & set(re.findall(r">([^<]+)</text>", plot.read_text())) == {"_x$&lt;y$"}
    assert f"(images/{plot.name})" in (tmp_path / "page.md").read_text()


@pytest.fixture
def trials(monkeypatch):
    """Replace Tune: record each report in `heard`, and raise KeyboardInterrupt at `stop_at`."""
    from treewright.orchestration.distributed.training_job import TrainingJob
    from treewright.orchestration.tuning import ray_tune as real
    from treewright.studies import runner

    state = SimpleNamespace(heard=[], stop_at=None)
    resources = type("Share", (), {"workers": 1, "gpus": 0, "fits": lambda self: 1})()

    def run_trials(controller, config, earlier, concurrency, retries, trainable):
        def record_report(report):
            controller.hear(task.number, report)
            state.heard.append((task.jobs[0].recipe.seed, report["epochs"][0][0] if report["epochs"] else "end"))
            if state.heard[-1] == state.stop_at:
                raise KeyboardInterrupt

        monkeypatch.setattr(real.tune, "report", record_report)
        while task := controller.get_next_task():
            trainable({"task": task})
            controller.close(task.number)

    monkeypatch.setattr(real, "run_trials", run_trials)
    monkeypatch.setattr(runner, "open_ray_cluster", lambda: nullcontext(SimpleNamespace(share=lambda *_: resources)))
    monkeypatch.setattr(TrainingJob, "from_here", lambda job: job)
    monkeypatch.setattr("treewright.models.training.trainer.SECONDS_BETWEEN_CHECKPOINTS", 0)
    return state


def test_run_table_resumes_trains_each_run_once_and_deletes_models(trials, tiny, table, tmp_path, run, runs_of):
    file = table(
        f"preset: {tiny}\nseeds: 2\nset: {{tracking.experiment: table}}\n"
        "columns: {greedy: , wide: {beam: {width: 2}}}\n"
        "rows: {sound: , again: {set: {train.threads: 1}}, broken: {seeds: 1, set: {train.max_actions: 1}}}"
    )
    results = ResultsFile(tmp_path / "runs.jsonl")
    for stop_point in [(0, 1), (0, "end")]:  # in training, and before scoring
        trials.stop_at = stop_point
        with pytest.raises(KeyboardInterrupt):
            treewright.run_table(file, results=results.path)
    trials.stop_at = None
    code, out = run("sweep", file, "--results", results.path, "--column", "GR*", "--json")
    assert "broken / greedy / seed 0: no training pair" in code
    result = json.loads(out)
    assert (result["runs"], result["trained"], result["left"]) == (3, 2, ["broken / greedy / seed 0"])
    assert trials.heard == [(0, 1), (0, 2), (0, "end"), (0, "end"), (1, 1), (1, 2), (1, "end")]
    lines = results.read()
    assert [(line.seed, line.beam) for line in lines] == [(s, beam) for s in (0, 1) for beam in ({}, {"width": 2})]
    assert all(line.sentence_ms > 0 for line in lines)
    assert not list(get_home_directory().glob("runs/cell-*/model"))
    children = [child for child in runs_of("table") if child.data.tags.get("mlflow.parentRunId") == result["run_id"]]
    assert sorted(child.info.status for child in children) == ["FAILED", "FINISHED", "FINISHED"]

    standalone = treewright.train(tiny)
    scored = treewright.evaluate(standalone.model)
    assert lines[0].unpack_flags("exact_match").tolist() == [record["exact_match"] for record in scored.records]
    (resumed,) = (child for child in children if child.info.run_name == "sound / greedy / seed 0")
    assert (
        resumed.data.metrics["loss"]
        == next(r for r in runs_of("treewright") if r.info.run_id == standalone.run_id).data.metrics["loss"]
    )

    assert treewright.run_table(file, results=results.path, rows=["again"]).run_id is None
    other = tmp_path / "test.tsv"
    other.write_bytes(get_corpus_files("demo", "test")[0].read_bytes() + b"\n")
    assert len(treewright.run_table(file, {"corpus.test": other}, results=results.path, dry_run=True).left) == 3
