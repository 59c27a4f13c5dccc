"""Draw a program tree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from treewright.preprocessing.trees import Tree, get_field_values
from treewright.utils.output import escape_control_characters
from treewright.visualization.canvas import (
    BOX_HEIGHT,
    MUTED_COLOR,
    SMALL_FONT_SIZE,
    Canvas,
    SvgImage,
    compute_box_width,
    compute_text_width,
)

LEVEL_HEIGHT = 58
SIBLING_SPACING = 10

Node = TypeVar("Node")
Child = tuple[str, Tree | str]  # (field name, one value of the field)


def format_tree(tree: Tree) -> str:
    def format_label(child: Child) -> str:
        field, value = child
        return (f"{field}: " if field else "") + (value.constructor if isinstance(value, Tree) else f'"{value}"')

    root: Child = ("", tree)
    return "\n".join(format_outline(root, format_label, lambda child: _get_children(child[1])))


def format_outline(
    root: Node, get_label: Callable[[Node], str], get_children: Callable[[Node], Sequence[Node]]
) -> Iterator[str]:
    """Yield one indented line per node of the tree at `root`."""
    stack = [(root, "", "")]
    while stack:
        node, branch, indent = stack.pop()
        yield branch + escape_control_characters(get_label(node))
        for reverse_index, child in enumerate(reversed(get_children(node))):
            stack.append(
                (child, indent + ("├─ " if reverse_index else "└─ "), indent + ("│  " if reverse_index else "   "))
            )


def draw_tree(tree: Tree) -> SvgImage:
    canvas = Canvas()
    _draw_subtree(canvas, _compute_layout("", tree), 0, 0)
    return canvas.to_image("The program's tree")


def _get_children(value: Tree | str) -> list[Child]:
    fields = value.fields.items() if isinstance(value, Tree) else ()
    return [(name, child) for name, field_value in fields for child in get_field_values(field_value)]


def _get_label(value: Tree | str) -> str:
    return value.constructor if isinstance(value, Tree) else value


@dataclass
class _SubtreeLayout:
    field: str
    value: Tree | str
    children: list[tuple[float, "_SubtreeLayout"]]  # (x offset from this node, child)
    contour: list[tuple[float, float]]  # the subtree's (left, right) bounds at each depth


def _compute_layout(field: str, value: Tree | str) -> _SubtreeLayout:
    """Pack each subtree as close to its left siblings as their contours allow, and center the parent above them."""
    children: list[tuple[float, _SubtreeLayout]] = []
    children_contour: list[tuple[float, float]] = []
    for child in (_compute_layout(*child) for child in _get_children(value)):
        shift = max(
            (
                right + SIBLING_SPACING - left
                for (_, right), (left, _) in zip(children_contour, child.contour, strict=False)
            ),
            default=0,
        )
        children.append((shift, child))
        for depth, (left, right) in enumerate(child.contour):
            children_contour[depth : depth + 1] = [
                (children_contour[depth][0] if depth < len(children_contour) else left + shift, right + shift)
            ]
    middle = children[-1][0] / 2 if children else 0
    half_width = max(compute_box_width(_get_label(value)), compute_text_width(field, SMALL_FONT_SIZE)) / 2
    contour = [(-half_width, half_width), *((left - middle, right - middle) for left, right in children_contour)]
    return _SubtreeLayout(field, value, [(shift - middle, child) for shift, child in children], contour)


def _draw_subtree(canvas: Canvas, node: _SubtreeLayout, x: float, y: float) -> None:
    canvas.draw_box((x, y), _get_label(node.value), "constructor" if isinstance(node.value, Tree) else "value")
    top, fork, bottom = y + BOX_HEIGHT / 2, y + BOX_HEIGHT / 2 + 10, y + LEVEL_HEIGHT - BOX_HEIGHT / 2
    for offset, child in node.children:
        canvas.line((x, top), (x, fork), (x + offset, fork), (x + offset, bottom))
        start = (x + offset - compute_text_width(child.field, SMALL_FONT_SIZE) / 2, bottom - 7)
        canvas.text(start, child.field, MUTED_COLOR, SMALL_FONT_SIZE, plate=True)
        _draw_subtree(canvas, child, x + offset, y + LEVEL_HEIGHT)
