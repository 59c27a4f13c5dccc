import json

import pytest

import treewright
from treewright.config.schema import TrackingConfig
from treewright.models.config import Recipe
from treewright.models.training.trainer import Trainer
from treewright.orchestration.tracking.model_logging import log_model
from treewright.orchestration.tracking.runs import Tracker
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.sentences import Pair

PEOPLE = {"name": "people", "columns": ["name", "age"], "rows": [["Ada", 36], ["Bo", 52]]}
QUESTION = "who is older than 40"


@pytest.fixture(scope="module")
def sql_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sql")
    recipe = Recipe(
        examples={"language": {"name": "sql"}, "text": {"split": "words"}},
        model={"word_size": 16, "encoder_size": 32, "action_size": 16, "decoder_size": 32, "min_word_count": 1},
        train={"epochs": 60, "learning_rate": 0.03, "device": "cpu"},
    )
    pair = Pair(QUESTION, "SELECT name FROM people WHERE age > 40", table=treewright.Table("people", ("name", "age")))
    Trainer(recipe, build_split([pair], recipe.examples), None).run(directory)
    return directory


def test_predict_reports_missing_table_once(run, sql_model, tmp_path):
    (tmp_path / "in.txt").write_text(f"{QUESTION}\n" * 3)
    code, out = run("predict", sql_model, "--input", "in.txt")
    assert ("give one with --table" in code, out) == (True, "")


def test_predict_abstains_on_column_without_order(sql_model):
    table = treewright.Table("people", ("name", "age"), None, (("Ada", "36"), ("Bo", "about 52"), ("Cy", "70")))
    (record,) = treewright.predict(sql_model, [QUESTION], table=table, k=3)
    assert "column 'age' has 'about 52' among its numbers" in record["error"]


def test_evaluate_scores_pairs_file_against_table(run, sql_model, tmp_path):
    (tmp_path / "people.csv").write_text("name,age\nAda,36\nBo,52\n")
    (tmp_path / "pairs.tsv").write_text(
        "".join(f"{QUESTION}\tSELECT name FROM people WHERE age > {age}\n" for age in (40, 50, 30, 60))
    )
    scores = json.loads(run("evaluate", sql_model, "pairs.tsv", "--table", "people.csv", "--json")[1])
    assert (scores["exact_match"], scores["execution"]) == (0.25, 0.5)
    assert "give one with --table" in run("evaluate", sql_model, "pairs.tsv")[0]
    assert run("evaluate", sql_model, "pairs.tsv", "--table", "people.csv", "--predictions", "people.csv")[0]
    assert "Ada" in (tmp_path / "people.csv").read_text()

    failed = treewright.evaluate(sql_model, "pairs.tsv", table="people.csv", top_k=2, beam={"max_actions": 1}).scores
    assert [failed[name] for name in ("failed", "exact_match", "execution", "exact_match_at_2")] == [1, 0, 0, 0]


def test_pyfunc_answers_sql_and_isolates_invalid_table(client, sql_model):
    import mlflow.pyfunc
    import pandas

    run = Tracker(TrackingConfig(experiment="sql")).open_run("sql", None)
    with run.running():
        uri = log_model(run, sql_model)

    model = mlflow.pyfunc.load_model(client.get_logged_model(uri.removeprefix("models:/")).artifact_location)
    tables = ["{oops", json.dumps(PEOPLE), '{"rows": []}', json.dumps(PEOPLE | {"rows": None})]
    rows = model.predict(pandas.DataFrame({"table": tables, "text": QUESTION}))
    query = """SELECT "name" FROM "people" WHERE "age" > 40"""
    assert list(rows["output"]) == [None, query, None, query.replace("40", "'40'")]
    assert list(rows["answer"]) == [None, '["Bo"]', None, None]
    assert ["must be JSON" in (error or "") for error in rows["error"]] == [True, False, True, False]
    assert list(rows.columns) == model.metadata.signature.outputs.input_names()
