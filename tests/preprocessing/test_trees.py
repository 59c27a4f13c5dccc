import pytest

from treewright.preprocessing.asdl import parse_grammar
from treewright.preprocessing.trees import MAX_DEPTH, ProgramError, Tree, check_tree, compute_tree_key, map_primitives

GRAMMAR = parse_grammar("e = Leaf(int n) | Bag(e+ items @unordered) | Row(e* items) | Maybe(e? item)\nf = Other")


def make_leaf(n):
    return Tree("Leaf", n=n)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (Tree("Other"), "the root takes one of Leaf"),
        (make_leaf(1), "takes a string"),
        (make_leaf(None), "cannot be empty"),
        (Tree("Leaf"), "has the fields"),
        (Tree("Bag", items=[]), "cannot be empty"),
        (Tree("Row", items=make_leaf("1")), "takes a list"),
        (Tree("Maybe", item=[]), "takes no list"),
        (Tree("Row", items=["1"]), "Row.items takes one of"),
    ],
)
def test_check_tree_rejects_ill_typed_tree(tree, message):
    with pytest.raises(ProgramError, match=message):
        check_tree(tree, GRAMMAR)


def test_check_tree_enforces_max_depth():
    tree = None
    for _ in range(MAX_DEPTH):
        tree = Tree("Maybe", item=tree)
    check_tree(tree, GRAMMAR)
    with pytest.raises(ProgramError, match="deeper"):
        check_tree(Tree("Maybe", item=tree), GRAMMAR)


def test_tree_key_ignores_order_only_in_unordered_fields():
    def compute_key(constructor, numbers):
        return compute_tree_key(Tree(constructor, items=[make_leaf(n) for n in numbers]), GRAMMAR)

    assert compute_key("Bag", "12") == compute_key("Bag", "21") != compute_key("Bag", "112")
    assert compute_key("Row", "12") != compute_key("Row", "21")


def test_map_primitives_returns_copy():
    tree = Tree("Row", items=[make_leaf("1"), Tree("Maybe", item=None)])
    doubled = map_primitives(tree, GRAMMAR, lambda field, value: field.name + value)
    assert doubled == Tree("Row", items=[make_leaf("n1"), Tree("Maybe", item=None)])
    assert [node.fields.get("n") for node in tree.walk()] == [None, "1", None]
