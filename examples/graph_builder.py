"""A graph builder of your own: the dependency graph, plus a node for each stretch of neighbouring words.

    treewright train demo/graph2tree graph.kind=examples/graph_builder.py:WindowGraph graph.options.width=4

`graph.options.width` can be swept like any other key.
"""

from collections.abc import Mapping

from pydantic import Field, PositiveInt

from treewright.preprocessing.config import Config
from treewright.preprocessing.graphs import DependencyGraph, Draft
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.syntax.parses import Layer, Parse


class WindowOptions(Config):
    width: PositiveInt = Field(3, description="Words under each window node.")


class WindowGraph(DependencyGraph):
    Options = WindowOptions

    def extend(self, graph: Draft, sentence: Sentence, parses: Mapping[Layer, Parse]) -> None:
        super().extend(graph, sentence, parses)
        words = range(len(sentence.words))
        for start in words[:: self.options.width]:
            window = graph.add_node("window")
            for word in words[start : start + self.options.width]:
                graph.add_edge(window, word)
