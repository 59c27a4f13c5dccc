"""Draw a sentence graph. The layout depends only on the topology, so it also works for plug-in graphs."""

import math
from collections import defaultdict
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

from treewright.preprocessing.sentences import Graph, Sentence
from treewright.utils.output import escape_control_characters
from treewright.visualization.canvas import BOX_HEIGHT, Canvas, Point, SvgImage, compute_box_width
from treewright.visualization.trees import format_outline

LEVEL_HEIGHT, ARC_LEVEL_HEIGHT = 48, 32
WORD_SPACING = 18


class _Arc(NamedTuple):
    """A connection between two words: a direct edge, or a path through a `node` that has no other edges."""

    source: int
    target: int
    node: int | None


class _GraphTopology:
    """A graph's edges, partitioned into a chain of adjacent words, arcs, and the hierarchy above the words."""

    def __init__(self, sentence: Sentence) -> None:
        graph, word_count = sentence.graph or Graph((), ()), len(sentence.words)
        self.word_count, self.labels = word_count, (*sentence.words, *graph.labels)
        self.children: dict[int, list[int]] = defaultdict(list)
        parents: dict[int, list[int]] = defaultdict(list)
        self.chain: list[tuple[int, int]] = []
        self.arcs: list[_Arc] = []
        for source, target in graph.edges:
            if max(source, target) >= word_count:
                self.children[source].append(target)
                parents[target].append(source)
            elif abs(source - target) == 1:
                self.chain.append((source, target))
            else:
                self.arcs.append(_Arc(source, target, None))
        self.hierarchy_nodes: list[int] = []
        for node in range(word_count, len(self.labels)):
            match parents[node], self.children[node]:
                case [source], [target] if max(source, target) < word_count:
                    self.arcs.append(_Arc(source, target, node))
                    self.children[source].remove(node)
                    self.children[node].clear()
                case _:
                    self.hierarchy_nodes.append(node)
        self.heights = dict.fromkeys(range(word_count), 0)
        self.centers: dict[int, float] = {word: word for word in range(word_count)}  # x position, in word indices
        self._compute_heights_and_centers()
        self.roots = [
            node
            for node in self.hierarchy_nodes
            if all(self.heights[parent] <= self.heights[node] for parent in parents[node])
        ]

    def get_lower_children(self, node: int) -> list[int]:
        """Return the children of `node` from left to right, excluding any that would close a cycle."""
        lower_children = (child for child in self.children[node] if self.heights[child] < self.heights[node])
        return sorted(lower_children, key=self.centers.__getitem__)

    def _compute_heights_and_centers(self) -> None:
        visited, stack = set(self.heights), self.hierarchy_nodes[::-1]
        while stack:
            if (node := stack[-1]) not in visited:
                visited.add(node)
                stack += (child for child in self.children[node] if child not in visited)
            elif stack.pop() not in self.heights:
                measured_children = [child for child in self.children[node] if child in self.heights]
                self.heights[node] = 1 + max((self.heights[child] for child in measured_children), default=0)
                self.centers[node] = (
                    fmean(self.centers[child] for child in measured_children) if measured_children else 0
                )


def format_graph(sentence: Sentence) -> str:
    """Format the words with their indices, the hierarchy as an indented tree, and one line per remaining edge."""
    topology = _GraphTopology(sentence)

    def format_node(node: int) -> str:
        return escape_control_characters(topology.labels[node]) + (f" [{node}]" if node < topology.word_count else "")

    chain_edges = set(topology.chain)
    arrows = {(True, True): " ↔ ", (True, False): " → ", (False, True): " ← ", (False, False): "  "}
    separators = [
        "",
        *(
            arrows[(word - 1, word) in chain_edges, (word, word - 1) in chain_edges]
            for word in range(1, topology.word_count)
        ),
    ]
    lines = ["".join(separator + format_node(word) for word, separator in enumerate(separators))]
    visited: set[int] = set()

    def expand_once(node: int) -> list[int]:
        children = [] if node in visited else topology.get_lower_children(node)
        visited.add(node)
        return children

    for root in topology.roots:
        lines += format_outline(root, format_node, expand_once)
    for source, target, node in topology.arcs:
        lines.append(f"{format_node(source)} ─{'' if node is None else format_node(node) + '─'}→ {format_node(target)}")
    for source, targets in list(topology.children.items()):
        lines += (
            f"{format_node(source)} ─→ {format_node(target)}"
            for target in targets
            if topology.heights[target] >= topology.heights[source]
        )
    return "\n".join(lines)


def draw_graph(sentence: Sentence) -> SvgImage:
    """Draw the words in a row with the hierarchy above. Arcs go below the words if there is a hierarchy, else above."""
    topology, canvas = _GraphTopology(sentence), Canvas()
    widths = [compute_box_width(label) for label in topology.labels]
    positions = _compute_positions(topology, widths)

    def get_edge_endpoints(source: int, target: int) -> tuple[Point, Point]:
        ends = [positions[source], positions[target]]
        for end, (node, other) in enumerate([(source, target), (target, source)]):
            (x, y), (other_x, other_y) = positions[node], positions[other]
            if y == other_y:
                ends[end] = x + math.copysign(widths[node] / 2, other_x - x), y
            else:
                ends[end] = x, y + math.copysign(BOX_HEIGHT / 2, other_y - y)
        return ends[0], ends[1]

    for edge in [
        *topology.chain,
        *((source, target) for source, targets in topology.children.items() for target in targets),
    ]:
        canvas.line(*get_edge_endpoints(*edge), arrow=True)
    # `levels` has the maximum arc level between each pair of adjacent words.
    arc_direction, levels = 1 if topology.hierarchy_nodes else -1, [0] * topology.word_count
    for source, target, node in sorted(topology.arcs, key=lambda arc: abs(arc.source - arc.target)):
        covered_intervals = slice(min(source, target), max(source, target, min(source, target) + 1))
        level = 1 + max(levels[covered_intervals])
        levels[covered_intervals] = [level] * len(levels[covered_intervals])
        start, end = positions[source][0], positions[target][0]
        start += math.copysign(max(3, min(12, widths[source] / 2 - 3) - 2 * (level - 1)), end - start)
        base_y, y = arc_direction * BOX_HEIGHT / 2, arc_direction * (6 + level * ARC_LEVEL_HEIGHT)
        canvas.line((start, base_y), (start, y), (end, y), (end, base_y), arrow=True)
        if node is not None:
            positions[node] = (start + end) / 2, y
    for node, position in sorted(positions.items()):
        canvas.draw_box(position, topology.labels[node], "word" if node < topology.word_count else "syntax", node)
    return canvas.to_image("The sentence's graph")


def _compute_positions(topology: _GraphTopology, widths: list[float]) -> dict[int, Point]:
    min_distances = [0.0] * topology.word_count  # from the previous word, to fit the label of an arc between the two
    for source, target, node in topology.arcs:
        if node is not None and abs(source - target) == 1:
            min_distances[max(source, target)] = widths[node] + 30
    positions: dict[int, Point] = {0: (0, 0)}
    for word in range(1, topology.word_count):
        positions[word] = (
            positions[word - 1][0] + max(min_distances[word], (widths[word - 1] + widths[word]) / 2 + WORD_SPACING),
            0,
        )
    for height, layer in groupby(
        sorted(topology.hierarchy_nodes, key=topology.heights.__getitem__), topology.heights.__getitem__
    ):
        child_xs = {node: [positions[child][0] for child in topology.get_lower_children(node)] or [0] for node in layer}
        right_bound = -math.inf
        for preferred_x, node in sorted(((min(xs) + max(xs)) / 2, node) for node, xs in child_xs.items()):
            positions[node] = max(preferred_x, right_bound + widths[node] / 2), -height * LEVEL_HEIGHT
            right_bound = positions[node][0] + widths[node] / 2 + 6
    return positions
