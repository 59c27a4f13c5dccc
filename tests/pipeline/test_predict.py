import json

import pytest

from treewright.models.config import Recipe
from treewright.models.parser import Parser
from treewright.models.training.trainer import Trainer, train_model
from treewright.pipeline import predict
from treewright.pipeline.config import JobConfig
from treewright.pipeline.predict import predict_files
from treewright.pipeline.prepare import prepare
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.sentences import Pair
from treewright.utils.errors import TreewrightError

TEXTS = [f"where is c{number}" for number in range(12)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("predict")
    (directory / "train.tsv").write_text("".join(f"{text}\t( loc {text.split()[-1]} )\n" for text in TEXTS))
    recipe = Recipe(
        corpus={"train": str(directory / "train.tsv")},
        examples={"language": {"name": "lambda"}},
        model={"word_size": 16, "encoder_size": 32, "action_size": 16, "decoder_size": 32},
        train={"epochs": 30, "learning_rate": 0.02, "device": "cpu"},
    )
    train_model(recipe, prepare(recipe.corpus, recipe.examples).splits, directory / "model")
    return directory / "model"


@pytest.fixture
def inputs(tmp_path):
    records = [json.dumps({"text": text, "id": number}) + "\n" for number, text in enumerate(TEXTS)]
    (tmp_path / "day1.jsonl").write_text("".join(records[:7]) + '{"text": "", "id": -1}\n')
    (tmp_path / "day2.jsonl").write_text("".join(records[7:]))
    return [str(tmp_path / "day*.jsonl")]


def test_predict_files_matches_parser_output_in_order(model, inputs, tmp_path):
    result = predict_files(model, inputs, str(tmp_path / "out.jsonl"), JobConfig(workers=2, shard_rows=3))
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert (result.records, result.errors) == (13, 1)
    assert "day1.jsonl" in lines.pop(7)["error"]
    expected = [(number, parse.text, parse.output) for number, parse in enumerate(Parser.load(model).parse(TEXTS))]
    assert [(line["id"], line["text"], line["output"]) for line in lines] == expected
    assert not list(tmp_path.glob(".*"))


def test_predict_files_resumes_after_interruption_without_partial_output(model, inputs, tmp_path, monkeypatch):
    completed_units = []

    def stop_once(task, units, finished, *_):
        process_unit = task.start()
        for unit in units.keys() - finished():
            process_unit(unit)
            completed_units.append(unit)
            if len(completed_units) == 2:
                raise KeyboardInterrupt

    monkeypatch.setattr(predict, "run_job", stop_once)
    arguments = model, inputs, str(tmp_path / "out.jsonl"), JobConfig(shard_rows=3)
    with pytest.raises(KeyboardInterrupt):
        predict_files(*arguments)
    assert not (tmp_path / "out.jsonl").exists()
    assert predict_files(*arguments).records == 13
    assert len(completed_units) == 5


def test_predict_files_never_overwrites_input(model, inputs, tmp_path):
    with pytest.raises(TreewrightError, match="both an input and the output"):
        predict_files(model, inputs, str(tmp_path / "day2.jsonl"))


def test_predict_files_uses_model_lexicon(tmp_path):
    (tmp_path / "names.csv").write_text("phrase,value,type\nUtah,utah:s,state\nIowa,iowa:s,state\n")
    (tmp_path / "in.txt").write_text("where is Iowa\n")
    recipe = Recipe(
        examples={"language": {"name": "lambda"}, "text": {"lexicon": str(tmp_path / "names.csv")}},
        model={"word_size": 16, "encoder_size": 32, "action_size": 16, "decoder_size": 32, "min_word_count": 1},
        train={"epochs": 40, "learning_rate": 0.03, "device": "cpu"},
    )
    Trainer(recipe, build_split([Pair("where is Utah", "( loc utah:s )")], recipe.examples), None).run(
        tmp_path / "model"
    )
    predict_files(tmp_path / "model", [str(tmp_path / "in.txt")], str(tmp_path / "out.jsonl"))
    assert json.loads((tmp_path / "out.jsonl").read_text())["output"] == "( loc iowa:s )"


def test_predict_files_sends_plugin_and_parses_to_worker(tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    (disk / "mine.py").write_text("from tw_helper import Mine")
    (disk / "tw_helper.py").write_text("from treewright.models.encoders.graph import GraphEncoder as Mine")
    (disk / "trees").write_text("(ROOT (S (A where) (B is) (C c0)))")
    (tmp_path / "in.txt").write_text("where is c0\n")
    recipe = Recipe(
        examples={
            "language": {"name": "lambda"},
            "graph": {},
            "syntax": {"brackets": f"{disk}/trees", "stanza": False},
        },
        model={"encoder": f"{disk}/mine.py:Mine", "word_size": 16, "encoder_size": 16, "decoder_size": 32},
        train={"epochs": 30, "learning_rate": 0.03, "device": "cpu"},
    )
    Trainer(recipe, build_split([Pair("where is c0", "( loc c0 )")], recipe.examples), None).run(tmp_path / "model")

    def run_without_shared_disk(task, units, *_):
        disk.rename(tmp_path / "hidden")
        task.start()(*units)

    monkeypatch.setattr(predict, "run_job", run_without_shared_disk)
    predict_files(tmp_path / "model", [str(tmp_path / "in.txt")], str(tmp_path / "out.jsonl"), plugins=True)
    assert json.loads((tmp_path / "out.jsonl").read_text())["output"] == "( loc c0 )"
