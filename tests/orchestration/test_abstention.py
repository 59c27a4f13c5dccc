import json

import pytest

import treewright

UNSTATED, STATED = "pay the usual", "pay 5 dollars"
REASON = "the sentence states no value for pay.amount"


@pytest.fixture
def pairs_file(tmp_path):
    path = tmp_path / "pairs.jsonl"
    pairs = [{"text": text, "target": {"name": "pay", "arguments": {"amount": 5}}} for text in (UNSTATED, STATED)]
    path.write_text("\n".join(map(json.dumps, pairs)))
    return path


def test_predict_command_reports_abstention(date_model, pairs_file, tmp_path, run):
    exit_code, output = run("predict", date_model, UNSTATED, STATED)
    assert (exit_code, output.splitlines()) == (1, ["", '{"name": "pay", "arguments": {"amount": 5}}'])
    result = treewright.predict_in_bulk(date_model, [pairs_file], tmp_path / "output.jsonl")
    line = json.loads((tmp_path / "output.jsonl").read_text().splitlines()[0])
    assert (result.errors, line["confidence"], "output" in line) == (1, 0.0, False)
    assert line["error"].startswith(f"abstained: {REASON}")


def test_scoring_counts_abstention_as_wrong_and_not_failed(date_model, pairs_file, tmp_path):
    scores = treewright.evaluate(date_model, pairs_file).scores
    assert (scores["exact_match"], scores["failed"]) == (0.5, 0)
    assert treewright.compare(date_model, date_model, pairs_file).a == [0.5]
    report = treewright.report(date_model, pairs_file, output=tmp_path / "report.html").report
    assert f"abstained: {REASON}" in report.read_text()


def test_show_explains_model_abstention(date_model):
    assert treewright.show(date_model, UNSTATED).note.startswith(f"abstained: {REASON}")


@pytest.mark.parametrize("decoder", ["asdl", "tree", "sequence"])
def test_show_explains_unstated_oracle(date_config, decoder):
    overrides = [f"model.decoder={decoder}"]
    drawing = treewright.show(date_config, UNSTATED, overrides=overrides)
    assert drawing.steps
    assert all(f"the oracle actions abstain: {REASON}" in text for text in (str(drawing), drawing.svg()))
    assert treewright.show(date_config, "book a table tomorrow", overrides=overrides).note is None
