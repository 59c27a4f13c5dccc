"""Commands report their columns, keep their inputs, and reject options that cannot apply."""

import json
import logging
import shutil

import pytest

import treewright
from treewright.preprocessing.corpora.built_in import CORPORA

PAIR = "list books\t( book $0 )\n"


@pytest.fixture
def project(weak, tmp_path):
    """A model whose recipe names a file of each kind."""
    model = shutil.copytree(weak.model, tmp_path / "model")
    shutil.copytree(weak.model, tmp_path / "other")
    (tmp_path / "data").mkdir()
    for name in ("data/a.tsv", "dev.tsv", "rules.txt", "parses.mrg", "vectors.txt", "config.yaml", "in.txt"):
        (tmp_path / name).write_text(PAIR)
    card = json.loads((model / "model.json").read_text())
    recipe = card["recipe"]
    recipe["corpus"] |= {"train": f"{tmp_path}/data/*", "dev": f"{tmp_path}/dev.tsv"}
    recipe["examples"]["language"]["grammar"] = f"{tmp_path}/rules.txt"
    recipe["examples"]["syntax"]["brackets"] = [f"{tmp_path}/parses.mrg"]
    recipe["model"]["word_vectors"] = f"{tmp_path}/vectors.txt"
    (model / "model.json").write_text(json.dumps(card))
    return tmp_path


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "link"),
    [
        ("predict model hello --output", "out.jsonl"),
        ("predict model --input in.txt --workers 1 --output", "out.jsonl"),
        ("evaluate model in.txt --predictions", "out.jsonl"),
        ("report model in.txt --output", "out.html"),
        ("show model hello --svg", "out.svg"),
    ],
)
def test_output_never_replaces_a_known_file(run, project, command, link):
    before = read_tree(project)
    names = ["data/a.tsv", "dev.tsv", "rules.txt", "parses.mrg", "vectors.txt", "config.yaml"]
    for name in [*names, "model/weights.safetensors", "other/vocabulary.json"]:
        (project / link).symlink_to(name)
        for output in [link, name] if link == "out.jsonl" else [link]:
            assert "the output would replace" in run(*command.split(), output)[0], name
        (project / link).unlink()
    assert "matches corpus.train" in run(*command.split(), f"data/{link}")[0]
    assert read_tree(project) == before


def test_output_never_replaces_a_built_in_corpus(run, weak, tmp_path):
    (tmp_path / "out.svg").symlink_to(CORPORA["demo"].bundled / "test.tsv")
    assert "would replace the input" in run("show", weak.model, "hello", "--svg", "out.svg")[0]


def test_output_replaces_an_earlier_result(run, project):
    (project / "out.jsonl").write_text("stale")
    assert run("predict", "model", "list books", "--output", "out.jsonl") == (0, "")
    assert json.loads((project / "out.jsonl").read_text())["text"] == "list books"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict MODEL hello --table in.tsv", "--table (table=) does not apply"),
        ("predict MODEL --input in.* --output out.jsonl --table in.tsv", "--table (table=) does not apply"),
        ("evaluate MODEL in.tsv --table in.tsv", "--table (table=) does not apply"),
        ("show MODEL hello --table in.tsv", "--table (table=) does not apply"),
        ("show demo/tranx hello --table in.tsv", "--table (table=) does not apply"),
        ("serve MODEL --allow-host invalid:name --table in.tsv", "--table (table=) does not apply"),
        ("predict MODEL hello beam.prune=true", "beam.prune=true does not apply"),
        ("predict MODEL --input in.* --output out.jsonl beam.prune=true", "beam.prune=true does not apply"),
        ("train demo/tranx beam.prune=true", "beam.prune=true does not apply"),
        ("sweep demo/tranx sweep.space.beam.prune=[false,true]", "beam.prune=true does not apply"),
        ("evaluate MODEL beam.reconstruction=1", "the model has no reconstructor"),
        ("predict MODEL hello --text question", "selects a column of --input"),
        ("predict MODEL hello seed=1", "only the keys of its search"),
        ("evaluate MODEL --text 1", "columns of a file of pairs"),
        ("evaluate MODEL in.tsv --raw", "does not apply to"),
        ("evaluate MODEL --predictions file:///out.jsonl", "cannot be a URI"),
        ("prepare demo/tranx corpus.text_column=2", "do not apply to the built-in corpus"),
        ("compare MODEL MODEL --json --show 3", "--show does not apply"),
        ("report tables/main --device cuda", "--device does not apply"),
        ("show demo/tranx beam.width=2", "beam.width does not apply"),
        ("show MODEL --example 2 beam.width=2", "beam.width does not apply"),
        ("show MODEL hello --split dev", "--split does not apply"),
    ],
)
def test_command_rejects_an_option_that_cannot_apply(run, weak, tmp_path, arguments, message):
    (tmp_path / "in.tsv").write_text(PAIR)
    code, out = run(*(weak.model if word == "MODEL" else word for word in arguments.split()))
    assert message in code
    assert (out, [file.name for file in tmp_path.iterdir()]) == ("", ["in.tsv"])


def test_commands_report_their_columns(tiny, weak, tmp_path, caplog):
    file = tmp_path / "pairs.csv"
    file.write_text("source,message,program\nweb,list books,( book $0 )\n")
    caplog.set_level(logging.INFO, "treewright")
    overrides = {"corpus.train": file}
    for call in [
        lambda: treewright.prepare(tiny, overrides, splits=["train"]),
        lambda: treewright.prepare(tiny, overrides, splits=["train"]),  # from the manifest
        lambda: treewright.show(tiny, overrides=overrides),
        lambda: treewright.evaluate(weak.model, file),
        lambda: list(treewright.predict(weak.model, file=file)),
        lambda: treewright.predict_in_bulk(weak.model, [file], tmp_path / "out.jsonl"),
    ]:
        caplog.clear()
        call()
        assert caplog.text.count(f"{file}: sentences from column 'message'") == 1
    columns = treewright.prepare(tiny, overrides, splits=["train"]).columns
    assert columns == {str(file): {"text": "message", "target": "program"}}


def test_evaluate_takes_columns_and_counts_variants_as_seen(run, weak, tmp_path):
    text, target = (CORPORA["demo"].bundled / "train.tsv").read_text().splitlines()[0].split("\t")
    rows = [("prompt", "reply", "program"), ("what next", text.upper(), target), ("and then", f"no {text}", target)]
    (tmp_path / "pairs.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    assert "'prompt', 'reply', so" in run("evaluate", weak.model, "pairs.tsv")[0]
    scores = json.loads(run("evaluate", weak.model, "pairs.tsv", "--text", "reply", "--json")[1])
    assert (scores["examples"], scores["unseen_examples"]) == (2, 1)
