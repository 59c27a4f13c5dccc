"""An SVG canvas. It builds XML elements, so labels cannot inject markup, and it needs no style sheet."""

import math
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from rich.cells import cell_len

from treewright.utils.output import escape_control_characters

THEME_PATH = Path(__file__).with_name("theme.css")
FONT_FAMILY = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
FONT_SIZE, SMALL_FONT_SIZE = 13, 10
BOX_HEIGHT = 24
MARGIN = 10
MAX_LABEL_LENGTH = 40
TEXT_COLOR, MUTED_COLOR, LINE_COLOR = "#1c2530", "#66717f", "#a3adba"
BOX_COLORS = {  # (fill, stroke)
    "word": ("#ffffff", "#a3adba"),
    "syntax": ("#eef0fb", "#8f99d6"),
    "constructor": ("#e3f3ee", "#4ea78c"),
    "value": ("#fdf3dc", "#d6ab4f"),
}

Point = tuple[float, float]


def compute_text_width(text: str, size: int = FONT_SIZE) -> float:
    return cell_len(escape_control_characters(text)) * size * 0.61


def truncate_label(label: str) -> str:
    return label if len(label) <= MAX_LABEL_LENGTH else label[: MAX_LABEL_LENGTH - 1] + "…"


def compute_box_width(label: str) -> float:
    return compute_text_width(truncate_label(label)) + 16


class SvgImage(NamedTuple):
    element: Element
    width: int
    height: int

    def svg(self) -> str:
        return tostring(self.element, encoding="unicode")


class Canvas:
    """An unbounded canvas; the image is cropped to its content. Boxes and text are drawn over lines."""

    def __init__(self) -> None:
        self._lines = Element("g", {"fill": "none", "stroke": LINE_COLOR, "stroke-width": "1.2"})
        self._foreground = Element("g", {"fill": TEXT_COLOR})
        self._bounding_points: list[Point] = []

    def draw_box(self, center: Point, label: str, kind: str, item: int | None = None) -> None:
        """Draw a labeled box. `item` is the graph node's index, which the web page uses to shade it by attention."""
        (x, y), width, (fill, stroke) = center, compute_box_width(label), BOX_COLORS[kind]
        group = _add_element(self._foreground, "g", **{"class": kind}, **({} if item is None else {"data_item": item}))
        left, top = x - width / 2, y - BOX_HEIGHT / 2
        _add_element(group, "rect", x=left, y=top, width=width, height=BOX_HEIGHT, rx=6, fill=fill, stroke=stroke)
        _add_element(group, "text", x=x, y=y + 4.5, text_anchor="middle").text = escape_control_characters(
            truncate_label(label)
        )
        if len(label) > MAX_LABEL_LENGTH:
            _add_element(group, "title").text = escape_control_characters(label)
        self._bounding_points += (left, top), (left + width, top + BOX_HEIGHT)

    def text(
        self, start: Point, text: str, color: str = TEXT_COLOR, size: int = FONT_SIZE, plate: bool = False
    ) -> None:
        """Draw `text` with its baseline starting at `start`. `plate` adds an opaque background that hides lines."""
        (x, y), width = start, compute_text_width(text, size)
        if plate:
            _add_element(
                self._foreground, "rect", x=x - 1, y=y - size + 1, width=width + 2, height=size + 2, fill="#ffffff"
            )
        _add_element(self._foreground, "text", x=x, y=y, fill=color, font_size=size).text = escape_control_characters(
            text
        )
        self._bounding_points += (x, y - size), (x + width, y + 4)

    def line(self, *points: Point, arrow: bool = False) -> None:
        coordinates = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        _add_element(self._lines, "polyline", points=coordinates, stroke_linejoin="round")
        self._bounding_points += points
        if arrow:
            self.draw_arrowhead(*points[-2:])

    def draw_arrowhead(self, tail: Point, tip: Point) -> None:
        angle = math.degrees(math.atan2(tip[1] - tail[1], tip[0] - tail[0]))
        transform = f"translate({tip[0]:.1f} {tip[1]:.1f}) rotate({angle:.0f})"
        _add_element(self._lines, "path", d="M0 0l-6 3v-6z", transform=transform, fill=LINE_COLOR, stroke="none")

    def paste(self, top_left: Point, image: SvgImage) -> None:
        _add_element(self._foreground, "g", transform=f"translate({top_left[0]:.1f} {top_left[1]:.1f})").append(
            image.element
        )
        self._bounding_points += top_left, (top_left[0] + image.width, top_left[1] + image.height)

    def to_image(self, title: str) -> SvgImage:
        xs, ys = zip(*self._bounding_points, strict=True)
        left, top = math.floor(min(xs)) - MARGIN, math.floor(min(ys)) - MARGIN
        width, height = math.ceil(max(xs)) + MARGIN - left, math.ceil(max(ys)) + MARGIN - top
        root = Element(
            "svg",
            {"xmlns": "http://www.w3.org/2000/svg", "role": "img", "aria-label": escape_control_characters(title)},
        )
        root.attrib |= {"width": str(width), "height": str(height), "viewBox": f"{left} {top} {width} {height}"}
        root.attrib |= {"font-family": FONT_FAMILY, "font-size": str(FONT_SIZE)}
        _add_element(root, "rect", x=left, y=top, width=width, height=height, fill="#ffffff")
        root.extend([self._lines, self._foreground])
        return SvgImage(root, width, height)


def _add_element(parent: Element, tag: str, **attributes: str | float) -> Element:
    svg_attributes = {
        name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    return SubElement(parent, tag, svg_attributes)
