from xml.etree import ElementTree

import pytest

import treewright
from treewright import TreewrightError


def test_show_prints_corpus_example(run):
    code, out = run("show", "demo/graph2tree", "--split", "dev", "-n", "5", "graph.kind=both", "model.decoder=asdl")
    assert code == 0
    assert out.startswith("text     who is the author of heidi\ntarget   ( author_of heidi )\n")
    assert "author [3] ─nmod─→ heidi [5]" in out
    assert '   └─ entity: "heidi"' in out
    assert [line.split() for line in out.partition("Oracle actions\n")[2].splitlines()[1:]] == [
        ["1", "Apply", "root"],
        ["2", "Token[author_of]", "Apply.predicate", "1"],
        ["3", "Entity", "Apply.arguments", "1"],
        ["4", "Token[heidi]", "Entity.entity", "3", "[5]"],
        ["5", "<reduce>", "Apply.arguments", "1"],
    ]


def test_show_writes_corpus_sentence_as_svg(run, tmp_path):
    assert run("show", "demo/graph2tree", "who is the author of heidi", "--split", "dev", "--svg", "a.svg") == (0, "")
    texts = set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert {"( author_of heidi )", "NP", "Entity", "Token[heidi]"} <= texts


def test_show_renders_model_prediction(weak):
    drawing = treewright.show(weak.model, "find all novels about chess", beam={"max_actions": 200, "width": 5})
    (parse,) = treewright.load(weak.model, beam={"max_actions": 200, "width": 5}).parse(["find all novels about chess"])
    assert drawing.predicted
    assert drawing.program == parse.output
    assert [row.action for row in drawing.steps] == [str(action) for action in parse.candidates[0].actions]


def test_show_explains_missing_oracle():
    table = treewright.Table("people", ("name", "age"))
    query = "SELECT name FROM people WHERE age > 40"
    good, bad = (treewright.show("wikisql/tranx", text, target=query, table=table) for text in ("over 40", "old"))
    assert [row.item for row in good.steps if row.item is not None] == [2, 3, 1]  # two words, then the columns
    assert bad.tree == good.tree
    assert not bad.steps
    assert "'40' is not a run of whole words" in str(bad)


def test_show_assigns_held_out_pairs_to_dev(tmp_path):
    (tmp_path / "pairs.tsv").write_text("".join(f"book {n}\t( book b{n} )\n" for n in range(6)))
    (tmp_path / "c.yaml").write_text("corpus: {train: pairs.tsv, holdout: 0.5}\nlanguage: {name: lambda}")
    splits = [
        split
        for n in range(6)
        for split in ("train", "dev")
        if treewright.show(tmp_path / "c.yaml", f"book {n}", split=split).tree
    ]
    assert len(splits) == 6
    assert set(splits) == {"train", "dev"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"example": 401}, "train has 400"),
        ({"example": 0}, "numbered from 1"),
        ({"split": "test"}, "only for scoring"),
        ({"target": "( a b )"}, "give a sentence"),
        ({"text": " "}, "empty"),
    ],
)
def test_show_rejects_invalid_options(options, message):
    with pytest.raises(TreewrightError, match=message):
        treewright.show("demo/tranx", **options)
