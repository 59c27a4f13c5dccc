"""Draw an example: the sentence graph, the program tree and the action sequence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.transitions.base import Action, ActionKind, TransitionSystem, make_token_action
from treewright.preprocessing.trees import Tree
from treewright.utils.output import escape_control_characters
from treewright.visualization.canvas import MARGIN, MUTED_COLOR, TEXT_COLOR, Canvas, compute_text_width
from treewright.visualization.graphs import draw_graph, format_graph
from treewright.visualization.trees import draw_tree, format_tree

ROW_HEIGHT = 19


class StepRow(NamedTuple):
    """One action, formatted for display. `step` is 1-based."""

    step: int
    action: str
    field: str  # the frontier field
    parent: int | None  # the step that created the parent node
    depth: int
    item: int | None  # attention index (words, syntax nodes, columns) of the word or column that it may copy


def build_step_rows(system: TransitionSystem, actions: Sequence[Action], sentence: Sentence) -> list[StepRow]:
    column_offset = len(sentence.words) + len(sentence.graph.labels if sentence.graph else ())
    rows: list[StepRow] = []
    for action, step in zip(actions, system.trace(actions), strict=True):
        parent, depth = (None, 0) if step.parent < 0 else (step.parent + 1, rows[step.parent].depth + 1)
        position = make_token_action(step.value, sentence).position if step.kind == ActionKind.TOKEN else step.position
        item = None if position < 0 else position + column_offset * (step.kind == ActionKind.COLUMN)
        rows.append(StepRow(len(rows) + 1, str(action), system.slots[step.slot].field, parent, depth, item))
    return rows


@dataclass(frozen=True)
class Drawing:
    """A drawn example. `str()` returns terminal text, and a notebook displays it as SVG."""

    sentence: Sentence
    program: str | None = None
    tree: Tree | None = None
    steps: Sequence[StepRow] = ()
    predicted: bool = False  # `program` and `steps` come from a model instead of the oracle
    note: str | None = None  # why a part is missing

    def __str__(self) -> str:
        parts = ["\n".join(f"{name:<9}{escape_control_characters(value)}" for name, value in self._get_summary_rows())]
        parts.append(f"{self._get_graph_title()}\n{format_graph(self.sentence)}")
        if self.tree:
            parts.append(f"Tree\n{format_tree(self.tree)}")
        if self.steps:
            rows = self._build_action_table()
            widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
            lines = ("  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows)
            parts.append("\n".join([self._get_actions_title(), *lines]))
        return "\n\n".join(parts)

    def svg(self) -> str:
        canvas, y = Canvas(), 0.0
        for name, value in self._get_summary_rows():
            canvas.text((MARGIN, y), name, MUTED_COLOR)
            canvas.text((MARGIN + 80, y), value if len(value) <= 160 else value[:159] + "…")
            y += ROW_HEIGHT
        graph_image = draw_graph(self.sentence)
        canvas.text((MARGIN, y + ROW_HEIGHT), self._get_graph_title(), MUTED_COLOR)
        canvas.paste((0, y + ROW_HEIGHT + 6), graph_image)
        x, y = float(MARGIN), y + graph_image.height + 3 * ROW_HEIGHT
        if self.tree:
            tree_image = draw_tree(self.tree)
            canvas.text((x, y), "Tree", MUTED_COLOR)
            canvas.paste((0, y + 6), tree_image)
            x += tree_image.width + 30
        if self.steps:
            canvas.text((x, y), self._get_actions_title(), MUTED_COLOR)
            for column in zip(*self._build_action_table(), strict=True):
                for row_index, cell in enumerate(column):
                    text = cell.lstrip(" ")  # SVG drops leading spaces
                    start = (
                        x + compute_text_width(cell) - compute_text_width(text),
                        y + (row_index + 1.5) * ROW_HEIGHT,
                    )
                    canvas.text(start, text, TEXT_COLOR if row_index else MUTED_COLOR)
                x += max(map(compute_text_width, column)) + 18
        return canvas.to_image(self.sentence.text).svg()

    _repr_svg_ = svg

    def _get_summary_rows(self) -> list[tuple[str, str]]:
        sentence = self.sentence
        summary = {
            "text": sentence.text,
            "markers": ", ".join(f"{placeholder} = {value}" for placeholder, value in sentence.markers.items()),
            "columns": " | ".join(sentence.table.columns) if sentence.table else None,
            "output" if self.predicted else "target": self.program,
            "note": self.note,
        }
        return [(name, value) for name, value in summary.items() if value]

    def _get_graph_title(self) -> str:
        graph = self.sentence.graph
        return f"Graph: {len(graph.labels)} syntax nodes, {len(graph.edges)} edges" if graph else "Words (no graph)"

    def _get_actions_title(self) -> str:
        return "The model's actions" if self.predicted else "Oracle actions"

    def _build_action_table(self) -> list[tuple[str, ...]]:
        word_count = len(self.sentence.words)
        rows: list[tuple[str, ...]] = [("step", "action", "field", "parent", "copies")]
        for step, action, field, parent, depth, item in self.steps:
            copy_source = f"[{item}]" if item is not None and item < word_count else ""
            rows.append(
                (str(step), "  " * depth + escape_control_characters(action), field, str(parent or ""), copy_source)
            )
        return rows
