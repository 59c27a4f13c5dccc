import re
from pathlib import Path

import pytest

from treewright.plugins.loader import PluginError
from treewright.preprocessing.config import GraphConfig, TextConfig
from treewright.preprocessing.graphs import load_graph_builder
from treewright.preprocessing.syntax.parses import Parse
from treewright.preprocessing.syntax.treebank_files import read_brackets
from treewright.preprocessing.tokenization import tokenize_sentence

ROOT = Path(__file__).parents[2]
PLUGIN = f"{ROOT}/examples/graph_builder.py:WindowGraph"
SENTENCE = tokenize_sentence("which states border texas", TextConfig())
TREE = "(ROOT (SBARQ (WHNP (WDT which) (NNS states)) (SQ (VP (VBP border) (NP (NNP texas))))))"
PARSES = {
    "dependency": Parse((1, 2, -1, 2), ("det", "nsubj", "root", "obj")),
    "constituency": next(read_brackets([TREE], "tree"))[1],
}
CHAIN = {(0, 1), (1, 0), (1, 2), (2, 1), (2, 3), (3, 2)}


def build_graph(**settings):
    return load_graph_builder(GraphConfig(**settings)).build(SENTENCE, PARSES)


def get_named_edges(graph):
    names = SENTENCE.words + graph.labels
    return {f"{names[source]}>{names[target]}" for source, target in graph.edges}


def format_mermaid(graph):
    words = len(SENTENCE.words)
    lines = ["graph TD", *(f"  n{node}[{word}]" for node, word in enumerate(SENTENCE.words))]
    lines += [f"  n{node}([{label}])" for node, label in enumerate(graph.labels, words)]
    for source, target in graph.edges:
        if max(source, target) >= words:
            lines.append(f"  n{source} --> n{target}")
        elif source < target:
            lines.append(f"  n{source} <-.-> n{target}")
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("settings", "edges"),
    [
        ({"kind": "words"}, ""),
        ({"kind": "dependency"}, "states>det det>which border>nsubj nsubj>states border>obj obj>texas"),
        (
            {"cut": 0},
            "SBARQ>WHNP SBARQ>SQ WHNP>WDT WHNP>NNS WDT>which NNS>states SQ>VP VP>VBP VP>NP VBP>border NP>NNP NNP>texas",
        ),
        ({"cut": 1}, "SBARQ>WHNP SBARQ>SQ WHNP>which WHNP>states SQ>VP VP>border VP>NP NP>texas"),
        ({"cut": 2}, "SBARQ>which SBARQ>states SBARQ>SQ SQ>VP VP>border VP>texas"),
        ({"cut": 9}, ""),
        ({"cut": 0, "unary": False}, "SBARQ>WHNP SBARQ>VP WHNP>which WHNP>states VP>border VP>texas"),
    ],
)
def test_graph_has_syntax_and_word_order_edges(settings, edges):
    syntax_only, chained = build_graph(**settings, word_order=False), build_graph(**settings)
    assert get_named_edges(syntax_only) == set(edges.split())
    assert set(chained.edges) == set(syntax_only.edges) | CHAIN
    assert set(syntax_only.labels) == set(re.findall(r"\w+", edges)) - set(SENTENCE.words)


def test_graph_kind_both_is_union_of_dependency_and_constituency():
    assert get_named_edges(build_graph(kind="both")) == get_named_edges(
        build_graph(kind="dependency")
    ) | get_named_edges(build_graph())


def test_example_graph_plugin_validates_options():
    assert build_graph(kind=PLUGIN, options={"width": 2}).labels == ("det", "nsubj", "obj", "window", "window")
    with pytest.raises(PluginError, match=r"graph\.options\.widht.*width"):
        build_graph(kind=PLUGIN, options={"widht": 2})


def test_graph_builder_rejects_edge_to_missing_node(tmp_path):
    (tmp_path / "bad.py").write_text(
        "from treewright.preprocessing.graphs import GraphBuilder\n"
        "class Bad(GraphBuilder):\n"
        "    def extend(self, graph, sentence, parses): graph.add_edge(0, 4)\n"
    )
    with pytest.raises(PluginError, match=r"edge \(0, 4\)"):
        build_graph(kind=f"{tmp_path}/bad.py:Bad")


def test_documented_graphs_match_built_graphs():
    diagrams = re.findall(
        r"`(graph\.kind=[^`]*)`\n\n```mermaid\n(.*?)\n```", (ROOT / "docs/graphs.md").read_text(), re.DOTALL
    )
    assert len(diagrams) == 7
    for keys, diagram in diagrams:
        assert diagram == format_mermaid(build_graph(**dict(re.findall(r"graph\.(\w+)=(\S+)", keys)))), keys
