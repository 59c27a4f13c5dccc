"""JSON, and tool calls above all: `{"name": "get_weather", "arguments": {"city": "Oslo"}}`."""

import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt

from treewright.preprocessing.notations.base import Notation
from treewright.preprocessing.notations.json.envelopes import ARGUMENT_KEYS, Envelope, detect_envelopes
from treewright.preprocessing.notations.json.maps import (
    apply_schema_maps,
    detect_maps,
    entries_to_maps,
    maps_to_entries,
    sort_entries,
)
from treewright.preprocessing.notations.json.metadata import (
    ObjectMetadata,
    locate_values,
    remove_metadata,
    remove_metadata_from_schema,
    restore_metadata,
)
from treewright.preprocessing.notations.json.metadata_detection import detect_metadata
from treewright.preprocessing.notations.json.values import ROOT, get_parent_key, node_to_value, parse_json
from treewright.preprocessing.notations.nodes import NodeKind, ProgramNode
from treewright.preprocessing.notations.schemas.constraints import check_arguments, find_calls
from treewright.preprocessing.notations.spans.matcher import SpanMatcher
from treewright.preprocessing.notations.style import Style
from treewright.preprocessing.trees import ProgramError, Tree

if TYPE_CHECKING:
    from treewright.preprocessing.notations.schemas.tool_schemas import Schema


class JsonStyle(Style):
    """`parse` removes metadata, unwraps calls and turns maps into entries, in that order. `spell` is the inverse."""

    literal: ClassVar[NodeKind] = "string"
    keyed: ClassVar[bool] = True
    choices: ClassVar[dict[str, tuple[Any, ...]]] = {
        "indent": (None, 2, 4),
        "colon": (": ", ":", " : "),
        "comma": (", ", ",", " , "),
        "ascii": (False, True),
    }

    calls: dict[str, Envelope] = Field(
        default_factory=dict, description="The envelope of the calls under each parent key (`$` at the top)."
    )
    metadata: dict[str, ObjectMetadata] = Field(
        default_factory=dict, description="Under each parent key, the keys that are neither learned nor scored."
    )
    maps: dict[str, list[str]] = Field(
        default_factory=dict, description="The path of each object whose keys are values, and its fixed keys."
    )
    comma: Literal[", ", ",", " , "] = ", "
    colon: Literal[": ", ":", " : "] = ": "
    indent: PositiveInt | None = None
    encoded_separators: Literal["compact", "spaced"] | None = Field(
        None, description="The spacing of JSON inside a string, if it is not that of `comma` and `colon`."
    )
    ascii: bool = Field(False, description="Escape every character outside ASCII.")
    python: bool = Field(False, description="Python's spelling, `{'on': True}`, which pandas writes into CSV files.")

    @classmethod
    def suggest(cls, targets: Sequence[str], sentences: Sequence[str]) -> Self:
        def read_examples(style: Self) -> list[tuple[ProgramNode, str]]:
            pairs = zip(map(style.read, targets), sentences, strict=True)
            return [(node, sentence) for node, sentence in pairs if node]

        style = cls()
        examples = read_examples(style)
        if len(examples) < len(targets) and len(python_examples := read_examples(cls(python=True))) > len(examples):
            style, examples = cls(python=True), python_examples
        metadata = detect_metadata(examples)
        calls = detect_envelopes((remove_metadata(node, metadata), sentence) for node, sentence in examples)
        style = style.model_copy(update={"metadata": metadata, "calls": calls})
        return style.model_copy(update={"maps": detect_maps(read_examples(style))})

    def fit(self, targets: Sequence[str]) -> Self:
        # Layout is fitted on plain JSON: a generated id never equals the target's.
        plain_style = type(self)(python=self.python)
        style = self.model_copy(update=Style.fit(plain_style, targets).model_dump(include=set(self.choices)))
        encodings = [
            part.label
            for node in filter(None, map(plain_style.read, targets))
            for part in node.walk()
            if part.key in ARGUMENT_KEYS and part.label.startswith('{"')
        ]
        is_spaced = 2 * sum('": ' in text for text in encodings) > len(encodings)
        if encodings and is_spaced == (style.colon == ":"):
            return style.model_copy(update={"encoded_separators": "spaced" if is_spaced else "compact"})
        return style

    def adapt_schemas(self, tools: Mapping[str, "Schema"]) -> dict[str, "Schema"]:
        # A tool's own properties include its envelope's metadata only if the arguments stand beside the name.
        flat_key = ROOT if ROOT in self.calls and self.calls[ROOT].arguments is None else ""
        return {
            name: remove_metadata_from_schema(schema, self.metadata, flat_key if name else ROOT)
            for name, schema in tools.items()
        }

    def with_schemas(self, tools: Mapping[str, "Schema"], targets: Sequence[str] = ()) -> Self:
        # An argument such as `{"type": "circle", "radius": 3}` looks like a call, but its schema says otherwise.
        argument_keys = {key for schema in tools.values() for key in _find_object_keys(schema)}
        calls = {key: envelope for key, envelope in self.calls.items() if key not in argument_keys}
        style = self.model_copy(update={"calls": calls, "maps": apply_schema_maps(self.maps, tools)})
        # A grammar allows the types that its examples show. Where one is wrong, only the complete schema rejects it.
        complete_schemas = {}
        for program in filter(None, map(style.read, dict.fromkeys(targets))):
            for tool_name, call in find_calls(program):
                if tool_name in tools and tool_name not in complete_schemas:
                    try:
                        style._check_call(tool_name, call, tools[tool_name].json_schema)
                    except ProgramError:
                        complete_schemas[tool_name] = tools[tool_name].json_schema
        style = Style.with_schemas(style, tools)
        return style.model_copy(update={"constraints": style.constraints | complete_schemas})

    def parse(self, text: str) -> ProgramNode:
        node = parse_json(text, allow_python=self.python)
        node = self._unwrap_calls(remove_metadata(node, self.metadata) if self.metadata else node, ROOT)
        return maps_to_entries(node, self.maps) if self.maps else node

    def arrange(self, node: ProgramNode, matcher: SpanMatcher) -> ProgramNode:
        return locate_values(node, self.metadata, matcher.sentence.text) if self.metadata else node

    def spell(self, node: ProgramNode) -> str:
        value = self._to_value(node, ROOT)
        if self.python:
            return repr(value)
        separators = ("," if self.indent else self.comma, self.colon)
        return json.dumps(value, ensure_ascii=self.ascii, indent=self.indent, separators=separators)

    def _check_call(self, tool_name: str, call: ProgramNode, schema: dict[str, Any]) -> None:
        value = self._to_value(call._replace(kind="object"), "") if tool_name else self._to_value(call, ROOT)
        check_arguments(tool_name, value, schema, is_typed=True)

    def _to_value(self, node: ProgramNode, parent_key: str) -> Any:
        node = self._wrap_calls(entries_to_maps(node), parent_key)
        return node_to_value(restore_metadata(node, self.metadata, parent_key) if self.metadata else node)

    def _unwrap_calls(self, node: ProgramNode, parent_key: str) -> ProgramNode:
        if not node.children:
            return node
        if node.kind == "object" and parent_key in self.calls:
            node = self.calls[parent_key].unwrap(node) or node
        children = (self._unwrap_calls(child, get_parent_key(child, parent_key)) for child in node.children)
        return node._replace(children=tuple(children))

    def _wrap_calls(self, node: ProgramNode, parent_key: str) -> ProgramNode:
        children = (self._wrap_calls(child, get_parent_key(child, parent_key)) for child in node.children)
        node = node._replace(children=tuple(children))
        return self.calls[parent_key].wrap(node, self._encode_arguments) if parent_key in self.calls else node

    def _encode_arguments(self, arguments: ProgramNode) -> str:
        separators = {"compact": (",", ":"), "spaced": (", ", ": "), None: (self.comma, self.colon)}
        return json.dumps(
            node_to_value(arguments), ensure_ascii=self.ascii, separators=separators[self.encoded_separators]
        )


def _find_object_keys(schema: "Schema") -> Iterator[str]:
    """The keys under which `schema` describes an object's properties."""
    for key, child in ((schema.items or schema).properties or {}).items():
        if (child.items or child).properties:
            yield key
            yield from _find_object_keys(child)


class Json(Notation):
    Options = JsonStyle
    options: JsonStyle

    def canonical(self, tree: Tree) -> Hashable:
        return super().canonical(self.typed(sort_entries(self.node(tree))) if self.options.maps else tree)
