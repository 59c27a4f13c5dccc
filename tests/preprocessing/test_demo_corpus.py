"""The bundled corpus has the properties that its README states."""

import re
from importlib.resources import files

DEMO = files("treewright.preprocessing") / "corpora" / "demo"
SPLITS = {
    name: [line.split("\t") for line in (DEMO / f"{name}.tsv").read_text("utf-8").splitlines()]
    for name in ("train", "dev", "test")
}
PAIRS = [pair for pairs in SPLITS.values() for pair in pairs]
QUESTIONS = [question.split() for question, _ in PAIRS]


def extract_constants(form):
    """Names and numbers: all but brackets, the heads that follow them, variables and the variables' type."""
    return set(re.sub(r"\( \S+|\)|\$\d( e\b)?", " ", form).split())


def test_demo_questions_are_unique():
    assert [len(pairs) for pairs in SPLITS.values()] == [400, 50, 50]
    assert len({question for question, _ in PAIRS}) == len(PAIRS)


def test_demo_constants_occur_in_questions():
    for question, form in PAIRS:
        assert extract_constants(form) <= set(question.split()), question


def test_demo_dev_and_test_have_new_names_but_no_new_predicates():
    trained = {token for _, form in SPLITS["train"] for token in form.split()}
    for name in ("dev", "test"):
        new = [(set(form.split()) - trained, extract_constants(form)) for _, form in SPLITS[name]]
        assert all(tokens <= names for tokens, names in new)
        assert sum(bool(tokens) for tokens, _ in new) >= 5


def test_demo_questions_have_constituency_parses():
    trees = (DEMO / "parses.mrg").read_text("utf-8").splitlines()
    assert [re.findall(r"([^\s()]+)\)", tree) for tree in trees] == QUESTIONS
    assert all(tree.startswith("(ROOT ") and tree.count("(") == tree.count(")") for tree in trees)


def test_demo_questions_have_dependency_trees():
    blocks = (DEMO / "parses.conllu").read_text("utf-8").strip().split("\n\n")
    parses = [[line.split("\t") for line in block.splitlines() if not line.startswith("#")] for block in blocks]
    assert [[row[1] for row in rows] for rows in parses] == QUESTIONS
    for rows in parses:
        heads = [0, *(int(row[6]) for row in rows)]
        assert heads[1:].count(0) == 1
        ancestors = heads
        for _ in rows:
            ancestors = [heads[word] for word in ancestors]
        assert not any(ancestors), f"a cycle in {rows}"
