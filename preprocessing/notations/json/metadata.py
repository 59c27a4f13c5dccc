"""Keys of a JSON target that a model does not learn: call ids, list indexes, constants and character offsets."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from treewright.preprocessing.config import Config
from treewright.preprocessing.notations.json.values import ROOT, get_fields, get_parent_key, parse_json
from treewright.preprocessing.notations.nodes import LITERAL_NODE_KINDS, ProgramNode

if TYPE_CHECKING:
    from treewright.preprocessing.notations.schemas.tool_schemas import Schema

OffsetRole = Literal["start", "end", "last", "length"]  # `end` is exclusive and `last` inclusive
OffsetLayout = OffsetRole | list[OffsetRole] | dict[str, OffsetRole]
OffsetUnit = Literal["characters", "utf-16-le", "utf-8", "words", "tokens"]
Span = tuple[int, int]
ID_DIGIT = "#"
INTEGER_ID = "integer"
WORD_PATTERNS = {"words": re.compile(r"\S+"), "tokens": re.compile(r"\w+|[^\w\s]")}


class ObjectMetadata(Config):
    """The metadata of the objects under one parent key."""

    keys: list[str] = Field(description="The targets' order of keys. Metadata that it does not list is not written.")
    call_key: str | None = Field(None, description="Objects with this key have the ids, indexes and constants.")
    ids: dict[str, str] = Field(
        default_factory=dict, description="Each id's format: `integer`, or text with `#` for a hexadecimal digit."
    )
    indexes: dict[str, int] = Field(default_factory=dict, description="Each list index's value in the first item.")
    constants: dict[str, str] = Field(default_factory=dict, description="Each constant's value, as JSON.")
    value_key: str | None = Field(None, description="The key of the value whose offsets in the sentence are given.")
    offsets: dict[str, OffsetLayout] = Field(default_factory=dict, description="What each offset measures.")
    unit: OffsetUnit = Field("characters", description="What offsets count. `tokens` are words and punctuation marks.")

    def remove(self, fields: dict[str, ProgramNode]) -> dict[str, ProgramNode]:
        """An object's fields without the metadata. The offsets move to the value's `Node.offsets`."""
        removed: set[str] = set()
        if self.call_key in fields:
            removed.update(self.ids, self.indexes)
            removed.update(
                key for key, text in self.constants.items() if key in fields and format_scalar(fields[key]) == text
            )
        if self.value_key in fields:
            removed.update(self.offsets)
            fields = fields | {self.value_key: fields[self.value_key]._replace(offsets=self._read_span(fields))}
        return {key: value for key, value in fields.items() if key not in removed}

    def restore(self, fields: dict[str, ProgramNode], list_index: int, id_seed: str) -> dict[str, ProgramNode]:
        values: dict[str, Any] = {}
        if self.call_key in fields:
            values |= {key: _generate_id(template, f"{key} {id_seed}") for key, template in self.ids.items()}
            values |= {key: first + list_index for key, first in self.indexes.items()}
            values |= {key: json.loads(text) for key, text in self.constants.items()}
        if self.value_key in fields and (span := fields[self.value_key].offsets):
            values |= {key: _format_offsets(layout, span) for key, layout in self.offsets.items()}
        order = list(fields)
        for index, key in enumerate(self.keys):
            if key in values and key not in fields:
                previous_key = self.keys[index - 1] if index else None
                is_trailing = values.keys() >= {*self.keys[index:]}
                if is_trailing or (previous_key is not None and previous_key not in order):
                    order.append(key)
                else:
                    order.insert(0 if previous_key is None else order.index(previous_key) + 1, key)
        return {key: fields.get(key) or parse_json(json.dumps(values[key]))._replace(key=key) for key in order}

    def _read_span(self, fields: dict[str, ProgramNode]) -> Span | None:
        numbers: dict[str, int] = {}
        for key, layout in self.offsets.items():
            roles = [layout] if isinstance(layout, str) else layout
            for name, number in read_integers(fields.get(key, ProgramNode("object"))).items():
                if role := dict(roles.items() if isinstance(roles, dict) else enumerate(roles)).get(name):
                    numbers[role] = number
        if (start := numbers.get("start")) is None:
            return None
        length = numbers.get("length", len(fields[self.value_key or ""].label))
        return start, numbers.get("end", numbers.get("last", start + length - 1) + 1)


def format_scalar(node: ProgramNode) -> str | None:
    """A literal as JSON text; None for an object or a list."""
    if node.kind not in LITERAL_NODE_KINDS:
        return None
    return json.dumps(node.label, ensure_ascii=False) if node.kind == "string" else node.label


def read_integers(node: ProgramNode) -> dict[int | str, int]:
    """A value's non-negative integers by key or index; empty unless it consists of them. A lone one has index 0."""
    parts = {child.key or index: child for index, child in enumerate(node.children)} or {0: node}
    if not all(part.kind == "number" and part.label.isdecimal() for part in parts.values()):
        return {}
    return {name: int(part.label) for name, part in parts.items()}


def compute_offsets(span: Span) -> dict[OffsetRole, int]:
    start, end = span
    return {"start": start, "end": end, "last": end - 1, "length": end - start}


def convert_span(span: Span, sentence: str, unit: OffsetUnit) -> Span:
    """A span of characters, counted in `unit`."""
    if unit == "characters":
        return span
    if unit in WORD_PATTERNS:
        words = [match.span() for match in WORD_PATTERNS[unit].finditer(sentence, 0, span[1])]
        return sum(word_end <= span[0] for _, word_end in words), len(words)
    start, end = (len(sentence[:offset].encode(unit, "replace")) // len(" ".encode(unit)) for offset in span)
    return start, end


def find_occurrences(value: str, sentence: str) -> list[Span]:
    """Each occurrence of `value`, in any case and spacing."""
    words = value.split()
    if not words or words[0].casefold() not in sentence.casefold():  # saves compiling a pattern
        return []
    return [match.span() for match in re.finditer(r"\s*".join(map(re.escape, words)), sentence, re.IGNORECASE)]


def is_word_aligned(span: Span, sentence: str) -> bool:
    return not any(0 < edge < len(sentence) and sentence[edge - 1 : edge + 1].isalnum() for edge in span)


def remove_metadata(node: ProgramNode, metadata: Mapping[str, ObjectMetadata], parent_key: str = ROOT) -> ProgramNode:
    if not node.children:
        return node
    children = node.children
    if node.kind == "object" and parent_key in metadata:
        children = tuple(metadata[parent_key].remove(get_fields(node)).values())
    return node._replace(
        children=tuple(remove_metadata(child, metadata, get_parent_key(child, parent_key)) for child in children)
    )


def restore_metadata(program: ProgramNode, metadata: Mapping[str, ObjectMetadata], root_key: str) -> ProgramNode:
    """Add the metadata. Ids are hashed from the program, so that a prediction is reproducible."""
    program_seed = repr(program.identity())

    def restore(node: ProgramNode, parent_key: str, path: tuple[int, ...]) -> ProgramNode:
        children = tuple(
            restore(child, get_parent_key(child, parent_key), (*path, index)) if child.children else child
            for index, child in enumerate(node.children)
        )
        node = node._replace(children=children)
        if node.kind != "object" or parent_key not in metadata:
            return node
        list_index = path[-1] if path and node.key is None else 0
        fields = metadata[parent_key].restore(get_fields(node), list_index, f"{path} {program_seed}")
        return node._replace(children=tuple(fields.values()))

    return restore(program, root_key, ())


def remove_metadata_from_schema(schema: "Schema", metadata: Mapping[str, ObjectMetadata], parent_key: str) -> "Schema":
    """`schema` without the properties that `remove_metadata` removes, so that a grammar does not require them."""
    if schema.items:
        return replace(schema, items=remove_metadata_from_schema(schema.items, metadata, parent_key))
    if schema.properties is None:
        return schema
    entry = metadata.get(parent_key)
    removed_keys = {*entry.ids, *entry.indexes, *entry.constants, *entry.offsets} if entry else set()
    properties = {
        key: remove_metadata_from_schema(child, metadata, key)
        for key, child in schema.properties.items()
        if key not in removed_keys
    }
    required = [key for key in schema.required if key in properties]
    json_schema = schema.json_schema | ({"required": required} if "required" in schema.json_schema else {})
    return replace(schema, properties=properties, required=tuple(required), json_schema=json_schema)


def locate_values(program: ProgramNode, metadata: Mapping[str, ObjectMetadata], sentence: str) -> ProgramNode:
    """Set the offsets of the values that need them, in the targets' unit.

    A value that was not copied is searched for in `sentence`; equal values take successive occurrences.
    """
    used_spans = {part.offsets for part in program.walk()}

    def locate(node: ProgramNode, parent_key: str) -> ProgramNode:
        entry = metadata.get(parent_key)
        children = []
        for child in node.children:
            if child.kind not in LITERAL_NODE_KINDS:
                child = locate(child, get_parent_key(child, parent_key))
            elif entry and entry.value_key and child.key == entry.value_key:
                span = child.offsets or min(
                    find_occurrences(child.label, sentence),
                    key=lambda span: (not is_word_aligned(span, sentence), span in used_spans),
                    default=None,
                )
                used_spans.add(span)
                child = child._replace(offsets=span and convert_span(span, sentence, entry.unit))
            children.append(child)
        return node._replace(children=tuple(children))

    return locate(program, ROOT)


def _format_offsets(layout: OffsetLayout, span: Span) -> Any:
    offsets = compute_offsets(span)
    if isinstance(layout, dict):
        return {key: offsets[role] for key, role in layout.items()}
    return [offsets[role] for role in layout] if isinstance(layout, list) else offsets[layout]


def _generate_id(template: str, seed: str) -> str | int:
    digest = hashlib.shake_128(seed.encode(errors="replace")).hexdigest(len(template))
    if template == INTEGER_ID:
        return 10**9 + int(digest, 16) % 10**9  # fits a 32-bit integer
    digits = iter(digest)
    return "".join(next(digits) if character == ID_DIGIT else character for character in template)
