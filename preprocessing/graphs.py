"""Input graphs of a graph encoder: word nodes and syntax nodes (Graph2Tree §3)."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from treewright.plugins.loader import PluginError, find_class, parse_options
from treewright.preprocessing.config import Config, GraphConfig
from treewright.preprocessing.sentences import Graph, Sentence
from treewright.preprocessing.syntax.parses import NO_PARENT, Layer, Parse
from treewright.utils.errors import ExampleError

BUILT_IN_GRAPH_BUILDERS = {
    "words": f"{__name__}:GraphBuilder",
    "dependency": f"{__name__}:DependencyGraph",
    "constituency": f"{__name__}:ConstituencyGraph",
    "both": f"{__name__}:CombinedGraph",
}
MAX_NODES = 2**15 - 1  # shards store node indices as int16


class Draft:
    """A graph under construction. Nodes 0 to `words - 1` are the words."""

    def __init__(self, words: int) -> None:
        self.words = words
        self.labels: list[str] = []
        self.edges: list[tuple[int, int]] = []

    def add_node(self, label: str) -> int:
        """Add a syntax node and return its index."""
        self.labels.append(label)
        return self.words + len(self.labels) - 1

    def add_edge(self, source: int, target: int) -> None:
        self.edges.append((source, target))


class GraphBuilder:
    """Builds a graph of word nodes only. Other builders subclass it and override `extend`."""

    layers: ClassVar[tuple[Layer, ...]] = ()  # the parses that `extend` receives
    Options: ClassVar[type[Config]] = Config  # schema of `graph.options`

    def __init__(self, config: GraphConfig, options: Any) -> None:
        self.config = config
        self.options = options

    def extend(self, graph: Draft, sentence: Sentence, parses: Mapping[Layer, Parse]) -> None:
        """Add nodes and edges to the word chain in `graph`. Raise ExampleError to reject the sentence."""

    def build(self, sentence: Sentence, parses: Mapping[Layer, Parse]) -> Graph:
        graph = Draft(len(sentence.words))
        if self.config.word_order:
            for word_index in range(1, graph.words):
                graph.edges += (word_index - 1, word_index), (word_index, word_index - 1)
        self.extend(graph, sentence, parses)
        node_count = graph.words + len(graph.labels)
        if node_count > MAX_NODES:
            raise ExampleError(f"the graph has {node_count} nodes, past the limit of {MAX_NODES}")
        for edge in graph.edges:
            if not (0 <= edge[0] < node_count and 0 <= edge[1] < node_count):
                raise PluginError(
                    f"graph.kind: {self.config.kind} made the edge {edge} in a graph of {node_count} nodes"
                )
        return Graph(tuple(graph.labels), tuple(dict.fromkeys(graph.edges)))


class DependencyGraph(GraphBuilder):
    """Each relation is a node between its two words: head, label, dependent."""

    layers: ClassVar[tuple[Layer, ...]] = ("dependency",)

    def extend(self, graph: Draft, sentence: Sentence, parses: Mapping[Layer, Parse]) -> None:
        for word_index, (head, label) in enumerate(zip(*parses["dependency"], strict=True)):
            if head != NO_PARENT:
                node = graph.add_node(label)
                graph.add_edge(head, node)
                graph.add_edge(node, word_index)


class ConstituencyGraph(GraphBuilder):
    """The tree's leaves are the words. Children of a removed node attach to its nearest retained ancestor."""

    layers: ClassVar[tuple[Layer, ...]] = ("constituency",)

    def extend(self, graph: Draft, sentence: Sentence, parses: Mapping[Layer, Parse]) -> None:
        parents, labels = parses["constituency"]
        heights, child_counts = _compute_heights(parents, range(graph.words)), Counter(parents)
        graph_indices = {word_index: word_index for word_index in range(graph.words)}
        for node, label in enumerate(labels, graph.words):
            if heights[node] > self.config.cut and (self.config.unary or child_counts[node] > 1):
                graph_indices[node] = graph.add_node(label)
        for node, graph_index in graph_indices.items():
            parent = parents[node]
            while parent != NO_PARENT and parent not in graph_indices:
                parent = parents[parent]
            if parent != NO_PARENT:
                graph.add_edge(graph_indices[parent], graph_index)


class CombinedGraph(DependencyGraph, ConstituencyGraph):
    layers = ("dependency", "constituency")

    def extend(self, graph: Draft, sentence: Sentence, parses: Mapping[Layer, Parse]) -> None:
        DependencyGraph.extend(self, graph, sentence, parses)
        ConstituencyGraph.extend(self, graph, sentence, parses)


def load_graph_builder(config: GraphConfig) -> GraphBuilder:
    builder_class: type[GraphBuilder] = find_class(config.kind, BUILT_IN_GRAPH_BUILDERS, GraphBuilder, "graph.kind")
    if not set(builder_class.layers) <= set(CombinedGraph.layers):
        raise PluginError(f"graph.kind: the `layers` of {config.kind} must be a tuple of {CombinedGraph.layers}")
    return builder_class(config, parse_options(builder_class.Options, config.options, "graph.options"))


def _compute_heights(parents: tuple[int, ...], leaves: Iterable[int]) -> list[int]:
    """Return the length of the longest path from each node down to a word."""
    heights = [0] * len(parents)
    for node in leaves:
        while (parent := parents[node]) != NO_PARENT and heights[parent] <= heights[node]:
            heights[parent] = heights[node] + 1
            node = parent
    return heights
