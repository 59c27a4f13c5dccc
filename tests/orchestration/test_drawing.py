import itertools
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treewright.preprocessing.sentences import Graph, Sentence
from treewright.preprocessing.trees import Tree
from treewright.visualization.example_figure import Drawing, StepRow
from treewright.visualization.graphs import draw_graph, format_graph
from treewright.visualization.trees import draw_tree, format_tree

SVG = "{http://www.w3.org/2000/svg}"
QUICK_SETTINGS = settings(max_examples=60, derandomize=True, deadline=None)


def make_sentence(words, labels=(), edges=()):
    return Sentence(" ".join(words), tuple(words), ((0, 0),) * len(words), graph=Graph(tuple(labels), tuple(edges)))


def extract_boxes(image):
    """Each box's label, left, top, right and bottom."""
    boxes = []
    for group in ElementTree.fromstring(image.svg()).iterfind(f".//{SVG}g[@class]"):
        x, y, width, height = (float(group[0].get(name)) for name in ("x", "y", "width", "height"))
        boxes.append((group[1].text or "", x, y, x + width, y + height))
    return boxes


def find_overlaps(boxes):
    pairs = itertools.combinations(boxes, 2)
    return [(a, b) for a, b in pairs if a[1] < b[3] and b[1] < a[3] and a[2] < b[4] and b[2] < a[4]]


def test_tree_text_renders_outline():
    tree = Tree("And", arguments=[Tree("Not", argument=Tree("Entity", name="oslo")), Tree("True")], label=None)
    assert format_tree(tree).splitlines() == [
        "And",
        "├─ arguments: Not",
        "│  └─ argument: Entity",
        '│     └─ name: "oslo"',
        "└─ arguments: True",
    ]


def test_graph_text_renders_chain_phrases_and_arcs():
    chain, phrases, arc = [(0, 1), (1, 0), (1, 2)], [(3, 2), (3, 4), (4, 0), (4, 1)], [(2, 5), (5, 1)]
    assert format_graph(
        make_sentence(["old", "books", "sell"], ["S", "NP", "nsubj"], chain + phrases + arc)
    ).splitlines() == [
        "old [0] ↔ books [1] → sell [2]",
        "S",
        "├─ NP",
        "│  ├─ old [0]",
        "│  └─ books [1]",
        "└─ sell [2]",
        "sell [2] ─nsubj─→ books [1]",
    ]


TREES = st.recursive(
    st.text("ab語", max_size=12),
    lambda values: st.builds(lambda children: Tree("Node", children=children), st.lists(values, max_size=4)),
    max_leaves=20,
)


@QUICK_SETTINGS
@given(TREES)
def test_tree_svg_has_one_non_overlapping_box_per_node(value):
    tree = Tree("Root", body=value)
    boxes = extract_boxes(draw_tree(tree))
    assert len(boxes) == len(format_tree(tree).splitlines())
    assert not find_overlaps(boxes)


@QUICK_SETTINGS
@given(st.data(), st.integers(1, 5), st.integers(0, 5))
def test_graph_svg_includes_every_node_of_cyclic_graph(data, words, nodes):
    node_indices = st.integers(0, words + nodes - 1)
    edges = data.draw(st.lists(st.tuples(node_indices, node_indices), max_size=12, unique=True))
    example = make_sentence([f"w{n}" for n in range(words)], [f"n{n}" for n in range(nodes)], edges)
    labels = [*example.words, *example.graph.labels]
    boxes = extract_boxes(draw_graph(example))
    assert [box[0] for box in boxes] == labels
    assert not find_overlaps(boxes)
    assert all(label in format_graph(example) for label in labels)


def test_graph_rendering_exceeds_recursion_limit():
    example = make_sentence(["w"], ["n"] * 1500, [(node, node - 1) for node in range(1, 1501)])
    assert len(extract_boxes(draw_graph(example))) == 1501
    assert len(format_graph(example).splitlines()) == 1502


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('</text><script>x="&"</script>', '</text><script>x="&"</script>'),
        ("\x1b[2Ja\x00\x9b", r"\x1b[2Ja\x00\x9b"),
        ("a\nb\u202ec\ud800\uffff", r"a\nb\u202ec\ud800\uffff"),
        ("[bold]東京 می\u200cشود", "[bold]東京 می\u200cشود"),
    ],
)
def test_drawing_escapes_markup_and_control_characters(text, shown):
    drawing = Drawing(
        make_sentence([text], [text], [(1, 0)]), text, Tree("Name", value=text), [StepRow(1, text, "f", None, 0, 0)]
    )
    root = ElementTree.fromstring(drawing.svg().encode())
    assert {element.tag.removeprefix(SVG) for element in root.iter()} <= {
        "svg",
        "g",
        "rect",
        "text",
        "polyline",
        "path",
    }
    assert [element.text for element in root.iter(f"{SVG}text")].count(shown) == 6
    assert str(drawing).count(shown) == 7  # the word is in the row of words and in the outline
