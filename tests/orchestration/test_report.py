import json
import re
import shutil
from contextlib import nullcontext
from html import unescape
from types import SimpleNamespace

import pytest

import treewright
from treewright import TreewrightError
from treewright.evaluation.statistics import compute_t_interval, compute_wilson_interval
from treewright.orchestration.distributed.training_job import TrainingJob
from treewright.orchestration.tuning import sweep
from treewright.orchestration.tuning.search_space import Trial
from treewright.reports import figures
from treewright.reports.run_loader import find_run_record
from treewright.utils.paths import get_home_directory

MARKUP = "<img/src=x><script>{{7*7}}</script>"


def extract_section(page, name):
    match = re.search(rf'<section id="{name}">(.*?)</section>', page, re.DOTALL)
    return match and match[1]


def extract_cells(html):
    rows = (re.findall(r"<td[^>]*>(.*?)</td>", row, re.DOTALL) for row in html.split("<tr>"))
    return [[" ".join(unescape(re.sub("<[^>]*>", " ", cell)).split()) for cell in row] for row in rows if row]


def test_report_renders_self_contained_run_page(run, weak, client, tmp_path):
    evaluation_log = get_home_directory() / "test-scorings.jsonl"
    before = evaluation_log.exists() and evaluation_log.read_text()
    code, out = run("report", weak.run_id, "--output", "page.html", "--json")
    page = (tmp_path / "page.html").read_text()
    assert code == 0
    assert json.loads(out)["artifact"] == f"runs:/{weak.run_id}/report-dev.html"
    assert "report-dev.html" in [artifact.path for artifact in client.list_artifacts(weak.run_id)]
    assert "Scores on dev" in page
    assert (evaluation_log.exists() and evaluation_log.read_text()) == before
    assert extract_section(page, "curves").count("<svg") == 2
    assert extract_section(page, "errors").count("<article>") == round(50 * (1 - weak.dev_scores["exact_match"]))
    for name in ("by-length", "by-constructor"):
        assert sum(int(row[1]) for row in extract_cells(extract_section(page, name))) == 50
    assert not re.search(r'<script|<link|src=|href="[^#]|url\([^#]', page)


def test_report_resolves_run_by_id_directory_model_or_uri(weak, tmp_path):
    for name in (weak.run_id, weak.model.parent, weak.model, weak.model_uri):
        assert find_run_record(name).run_id == weak.run_id
    assert find_run_record(shutil.copytree(weak.model, tmp_path / "moved")).run_id is None
    with pytest.raises(TreewrightError, match="no such run"):
        find_run_record(tmp_path)
    with pytest.raises(TreewrightError, match="MLFLOW_TRACKING_URI"):
        find_run_record("0" * 32)


def test_report_escapes_user_text(weak, tmp_path):
    pairs = [{"text": f"{MARKUP} \x1b[2J", "target": f"( book {MARKUP} )"}, {"text": "a", "target": f"( ( {MARKUP}"}]
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    model = shutil.copytree(weak.model, tmp_path / "<img>")
    page = treewright.report(model, tmp_path / "pairs.jsonl").report.read_text()
    assert not re.search("<img|<script|\x1b", page)
    assert f"{MARKUP} \\x1b[2J" in unescape(extract_section(page, "errors"))
    assert sorted(row[0] for row in extract_cells(extract_section(page, "by-constructor"))) == ["(unreadable)", "Apply"]


def test_report_reads_test_split_only_on_request(weak, tmp_path):
    model = shutil.copytree(weak.model, tmp_path / "model")
    (tmp_path / "pairs.tsv").write_text("find all novels\t( novel a )\nfind all essays\t( essay a )\n")
    card = json.loads((model / "model.json").read_text())
    card["recipe"]["corpus"] = {"train": str(tmp_path / "pairs.tsv"), "test": str(tmp_path / "pairs.tsv")}
    (model / "model.json").write_text(json.dumps(card))
    default_page = treewright.report(model).report.read_text()
    assert "trained with no dev set" in default_page
    assert "find all" not in default_page
    assert "find all essays" in treewright.report(model, split="test").report.read_text()


@pytest.fixture(scope="module")
def swept(tiny, tmp_path_factory):
    """A real sweep with no dev set, whose trials run in this process instead of on Ray."""
    from treewright.orchestration.tuning import ray_tune as trials

    def run_in_process(controller, *_):
        while task := controller.get_next_task():
            patch.setattr(trials.tune, "report", lambda report: controller.hear(task.number, report))
            trials._run_trial({"task": task})
            controller.close(task.number)

    pairs = tmp_path_factory.mktemp("sweep") / "pairs.tsv"
    pairs.write_text("".join(f"{kind} {n}\t( {kind} b{n % 2} )\n" for kind in ("novel", "essay") for n in range(15)))
    cluster = SimpleNamespace(share=lambda *_: type("Share", (), {"workers": 1, "fits": lambda _: 1})())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweep, "open_ray_cluster", lambda: nullcontext(cluster))
        patch.setattr(trials, "run_trials", run_in_process)
        patch.setattr(TrainingJob, "from_here", lambda job: job)
        space = {"sweep.space.model.dropout": [0.0, 0.2], "sweep.space.train.batch_size": [4], "sweep.seeds": 2}
        corpus = {"corpus.name": None, "corpus.train": pairs, "sweep.holdout": 0.3}
        beam = {"beam.max_actions": 10, "beam.min_confidence": 1e-9}
        return treewright.sweep(tiny, space | corpus | beam | {"train.epochs": 3})


def test_retrained_best_model_inherits_calibration(swept):
    retrained, trial = (treewright.load(model).card for model in (swept.best.model, f"{swept.trials[0].models}/seed-0"))
    assert (retrained.recipe.corpus.holdout, retrained.recipe.beam.min_confidence) == (0, 1e-9)
    assert trial.calibration
    assert retrained.calibration == trial.calibration


def test_report_renders_sweep_heat_map_and_scores(swept):
    result = treewright.report(swept.best.model, rows="train.batch_size")
    page = result.report.read_text()
    assert result.run_id == swept.run_id
    ordered = sorted(swept.trials, key=lambda trial: trial.setting["model.dropout"])
    assert extract_cells(extract_section(page, "heat")) == [
        ["{:.3f} {:.3f} to {:.3f}".format(trial.score, *compute_t_interval(trial.seed_scores, 1)) for trial in ordered]
    ]
    # The best trial was retrained with the held-out pairs, so a trial's model is scored on them.
    assert swept.best.retrained
    assert f"exact_match <b>{100 * max(swept.trials[0].seed_scores):.1f}%" in page
    assert "also in train <b>0.0%" in page


def test_report_distinguishes_abstentions_from_failures(swept, tmp_path):
    result = treewright.report(swept.best.model, output=tmp_path / "shy.html", beam={"min_confidence": 1})
    scores = extract_section(result.report.read_text(), "scores")
    assert "answered <b>0.0%" in scores
    assert "no output <b>0.0%" in scores


def test_report_reads_sweep_from_mlflow_without_run_directory(swept, monkeypatch):
    monkeypatch.setattr("treewright.reports.run_loader.list_run_directories", list)
    run_record = find_run_record(swept.run_id)
    assert [trial.score for trial in run_record.trials] == [trial.score for trial in swept.trials]
    best = run_record.trials[0]
    assert run_record.curve(best.run_id, "dev_exact_match").keys() == {2, 3}
    last = run_record.client.get_run(best.run_id).data.metrics
    assert run_record.curve(best.run_id, "loss")[3] == pytest.approx((last["seed0/loss"] + last["seed1/loss"]) / 2)


def test_heat_map_defaults_to_hops_and_cuts_with_best_trial_per_cell():
    def make_trial(rate, cut, hops, score):
        return Trial(0, {"rate": rate, "graph.cut": cut, "model.hops": hops}, score=score)

    trials = [make_trial(1, 0, 10, 0.9), make_trial(2, 0, 10, 0.7), make_trial(1, 1, 2, 0.5), make_trial(1, 0, 2, None)]
    assert figures.select_heat_map_axes(trials, None, None) == ("model.hops", "graph.cut")
    assert figures.select_heat_map_axes(trials, None, "model.hops") == ("graph.cut", "model.hops")
    heat = figures.build_heat_map(trials, "model.hops", "graph.cut", lambda _: None)
    summary = [(hops, [cell and (cell.trial.score, cell.trials) for cell in row]) for hops, row in heat.rows.items()]
    assert summary == [("2", [(None, 1), (0.5, 1)]), ("10", [(0.9, 2), None])]
    with pytest.raises(TreewrightError, match="'seed' was not swept"):
        figures.select_heat_map_axes(trials, "seed", None)


def test_heat_map_bins_continuous_range():
    trials = [Trial(n, {"rate": n / 100}, score=1 - n / 100) for n in range(20)]
    heat = figures.build_heat_map(trials, None, "rate", lambda _: None)
    assert heat.columns[0] == "0\N{EN DASH}0.03"
    assert [cell.trial.number for cell in heat.rows[""]] == [0, 4, 8, 12, 16]


def test_confidence_intervals_match_reference_values():
    assert compute_wilson_interval(0.8, 50) == pytest.approx((0.6696, 0.8876), abs=1e-4)
    assert compute_t_interval([0.7, 0.8, 0.75], 1) == pytest.approx((0.6258, 0.8742), abs=1e-4)
    assert compute_t_interval([0.1, 0.9], 1) == (0, 1)


def test_score_breakdown_groups_by_length_and_name():
    groups = figures.compute_accuracy_by_length([3, 3, 3, 3, 9, 20], [True, True, True, False, False, True])
    assert [group[:3] for group in groups] == [("3", 4, 0.75), ("9", 1, 0), ("20", 1, 1)]
    groups = figures.compute_accuracy_by_name(list("aabcd"), [True, False, True, True, False], most=2)
    assert [group[:3] for group in groups] == [("a", 2, 0.5), ("b", 1, 1), ("2 others", 2, 0.5)]


def test_diff_highlights_only_changed_tokens():
    gold, output = figures.diff_programs("f(x, 'a')\n  g(y)", "f(z, 'a')\n  g(y, 1)")
    assert gold == [("f(", False), ("x", True), (", 'a')\n  g(y", False), (")", False)]
    assert [text for text, differs in output if differs] == ["z", ", 1"]
    assert "".join(text for text, _ in output) == "f(z, 'a')\n  g(y, 1)"
