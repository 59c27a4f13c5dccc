import json
import math
import os
import shutil
import subprocess
import sys

import pyarrow.parquet
import pytest

import treewright
from treewright.cli import COMMANDS
from treewright.utils.paths import get_home_directory

QUESTION = "how many novels by wharton were published after 1900"


def list_imported_modules(*arguments):
    script = "import atexit, sys, treewright.cli; atexit.register(lambda: print(*sys.modules)); treewright.cli.main()"
    return set(subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)], text=True).split())


def test_cli_imports_only_required_modules(weak):
    assert not {"torch", "pydantic", "pyarrow", "numpy", "rich", "yaml"} & list_imported_modules("--help")
    modules = list_imported_modules("predict", weak.model, QUESTION, "--json")
    assert "torch" in modules
    assert not {"mlflow", "ray", "apache_beam", "stanza", "scipy", "pandas"} & modules


def test_commands_and_public_names_load(run):
    assert all(run(command, "--help")[0] == 0 for command in COMMANDS)
    assert all(getattr(treewright, name).__doc__ for name in treewright.__all__)


def test_json_output_has_documented_fields(run, tiny):
    code, out = run("train", tiny, "--json", "train.epochs=1", "seed=7")
    trained = json.loads(out)
    assert (code, trained["examples_per_second"] > 0, len(trained["run_id"])) == (0, True, 32)
    prepared = json.loads(run("prepare", tiny, "--json")[1])
    assert (prepared["kept"], prepared["rejected"], prepared["reused"]) == (450, 0, True)
    assert {"examples", "exact_match", "examples_per_second"} <= json.loads(
        run("evaluate", trained["model"], "--json")[1]
    ).keys()


def test_evaluate_keeps_every_example_and_logs_test_evaluations(run, strong, tmp_path):
    output = treewright.load(strong.model).parse([QUESTION])[0].output
    (tmp_path / "pairs.tsv").write_text(f"{QUESTION}\t( unclosed\n{QUESTION}\t{output}\n")
    evaluation_log = get_home_directory() / "test-scorings.jsonl"
    evaluation_log.unlink(missing_ok=True)
    assert json.loads(run("evaluate", strong.model, "--split=dev", "--json")[1])["examples"] == 50
    assert not evaluation_log.exists()
    options = ["--predictions", "out.jsonl", "--top-k", "2", "beam.width=1", "--json"]
    scores = json.loads(run("evaluate", strong.model, "pairs.tsv", *options)[1])
    assert (scores["examples"], scores["exact_match"]) == (2, 0.5)
    assert "exact_match_at_2" in scores
    assert [json.loads(line)["exact_match"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [
        False,
        True,
    ]
    assert json.loads(evaluation_log.read_text())["scores"] == scores


def test_predict_keeps_order_fields_and_bad_records(run, strong, tmp_path):
    records = [{"id": "007", "text": QUESTION, "score": 5}, {"id": "b", "text": ""}, {"id": "c", "text": "list books"}]
    (tmp_path / "in.jsonl").write_text("\n".join([*map(json.dumps, records[:2]), "{oops", json.dumps(records[2])]))
    assert run("predict", strong.model, "--input", "in.jsonl", "--output", "out.jsonl") == (0, "")
    text = (tmp_path / "out.jsonl").read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    assert [(line.get("id"), "error" in line) for line in lines] == [
        ("007", False),
        ("b", True),
        (None, True),
        ("c", False),
    ]
    assert (lines[0]["input_score"], lines[0]["score"] < 0) == (5, True)
    assert run("predict", strong.model, "--input", "in.jsonl") == (0, text)
    assert run("predict", strong.model, "--input", "in.jsonl", "--output", "-") == (0, text)
    assert run("predict", strong.model, "--input", "in.*", "--output", "bulk.jsonl") == (0, "")
    assert (tmp_path / "bulk.jsonl").read_text().replace(f" ({tmp_path}/in.jsonl)", "") == text  # errors name the file
    assert run("predict", strong.model, QUESTION) == (0, lines[0]["output"] + "\n")
    assert (
        len(json.loads(run("predict", strong.model, QUESTION, "-k", "3", "beam.width=8", "--json")[1])["candidates"])
        == 3
    )
    assert run("predict", strong.model, "", QUESTION) == (1, "\n" + lines[0]["output"] + "\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train geo/tranx train.epohcs=1", "nearest known one is 'train.epochs'"),
        ("train nothing.yaml", "neither a YAML file nor a preset"),
        ("prepare demo/tranx corpus.train=none.tsv", "no file matches"),
        ("prepare demo/tranx --split valid", "no split 'valid'"),
        ("predict nowhere hello", "nowhere: no such model"),
        ("predict models:/nobody@champion hello", "cannot fetch models:/nobody@champion"),
        ("predict MODEL", "give either sentences"),
        ("predict MODEL --input none.txt --output out.jsonl", "none.txt"),
        ("predict MODEL --input in.txt --output in.txt", "the output would replace"),
        ("predict MODEL hello --table in.txt --output in.txt", "the output would replace"),
        ("predict MODEL --input none.* --table in.txt --output in.txt", "the output would replace"),
        ("predict MODEL --input in.txt --workers 1 --output .", "a folder or a device"),
        ("predict MODEL hello --table-name people", "give the database with --table"),
        ("predict MODEL hello model.hops=2", "only the keys of its search"),
        ("evaluate MODEL in.* --predictions in.txt", "the output would replace"),
        ("evaluate MODEL none.tsv", "error: no file matches none.tsv"),
        ("init none.tsv --output out", "error: no file matches none.tsv"),
        ("prepare demo/tranx model.encoder=grph", "unknown name 'grph'"),
        ("prepare demo/tranx model.word_vectors=none.txt", "model.word_vectors: there is no file"),
        ("predict MODEL hello beam.widht=2", "beam.widht"),
        ("evaluate MODEL model.hops=2", "only the keys of its search"),
        ("evaluate MODEL in.txt --split dev", "not both"),
        ("evaluate MODEL --split valid --predictions out.jsonl", "no 'valid' split"),
        ("compare MODEL MODEL --measure bleu", "use exact_match"),
    ],
)
def test_cli_reports_user_error_and_writes_nothing(run, weak, tmp_path, arguments, message):
    (tmp_path / "in.txt").write_text("list books\n")
    code, out = run(*(weak.model if word == "MODEL" else word for word in arguments.split()))
    assert code.startswith("error: ")
    assert message in code
    assert out == ""
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("in.txt", "list books\n")]


def test_output_never_replaces_model_or_corpus(run, weak, tmp_path):
    model, pairs = shutil.copytree(weak.model, tmp_path / "model"), tmp_path / "train.tsv"
    pairs.write_text("list books\t( book $0 )\n")
    card = json.loads((model / "model.json").read_text())
    card["recipe"]["corpus"]["train"] = str(pairs)
    (model / "model.json").write_text(json.dumps(card))
    assert "the output would replace" in run("evaluate", model, "--predictions", "train.tsv")[0]
    assert "the output would replace" in run("predict", model, "hello", "--output", "model/model.json")[0]
    assert (pairs.read_text(), json.loads((model / "model.json").read_text())) == ("list books\t( book $0 )\n", card)


def test_show_leaves_no_file_if_svg_write_fails(run, tmp_path):
    (tmp_path / "taken.svg").mkdir()
    assert run("show", "demo/tranx", "--svg", "taken.svg")[0].startswith("error: taken.svg: ")
    assert [file.name for file in tmp_path.iterdir()] == ["taken.svg"]


def test_predict_serializes_non_finite_fields_as_valid_json(run, weak, tmp_path):
    columns = {"text": ["list books"], "gap": [math.nan], "limits": [[1.5, math.inf]]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "in.parquet")
    line = json.loads(run("predict", weak.model, "--input", "in.parquet")[1])
    assert (line["gap"], line["limits"]) == (None, [1.5, "Infinity"])


def test_piped_output_is_utf8_in_any_locale():
    command = [sys.executable, "-m", "treewright", "show", "demo/tranx", "books by Brontë"]
    assert "brontë [2]" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}).decode()
