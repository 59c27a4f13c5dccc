"""JSON objects whose keys are values from the sentence: `{"items": {"carrots": 6}}`.

Such an object is read as `{"(entries)": [{"key": "carrots", "value": 6}]}`, so that a key is an ordinary literal.
An object's path starts at the nearest call's name, or at `$`: `order/items`. `[]` is a list item and `*` a map's value.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from treewright.preprocessing.notations.json.values import ROOT
from treewright.preprocessing.notations.nodes import ProgramNode
from treewright.preprocessing.trees import ProgramError

if TYPE_CHECKING:
    from treewright.preprocessing.notations.schemas.tool_schemas import Schema

ENTRIES, ENTRY_KEY, ENTRY_VALUE = "(entries)", "key", "value"
MIN_MAP_KEYS = 5
MIN_ARGUMENT_MAP_KEYS = 8  # a tool's own parameters are often stated too: `hours`, `minutes`, `seconds`

Maps = Mapping[str, Sequence[str]]  # each map's path, and its fixed keys, which remain ordinary fields


def maps_to_entries(node: ProgramNode, maps: Maps, path: str = ROOT) -> ProgramNode:
    path = node.label if node.kind == "call" else path
    children = [
        maps_to_entries(child, maps, _extend_path(path, child, maps)) if child.children else child
        for child in node.children
    ]
    if path in maps and node.kind != "list":
        entries = tuple(
            ProgramNode(
                "object", "", (ProgramNode("string", child.key or "", key=ENTRY_KEY), child._replace(key=ENTRY_VALUE))
            )
            for child in children
            if child.key not in maps[path]
        )
        children = [child for child in children if child.key in maps[path]]
        children += [ProgramNode("list", "", entries, ENTRIES)] if entries else []
    return node._replace(children=tuple(children))


def entries_to_maps(node: ProgramNode) -> ProgramNode:
    if not node.children:
        return node
    children: list[ProgramNode] = []
    for child in map(entries_to_maps, node.children):
        children += map(_entry_to_field, child.children) if child.key == ENTRIES else [child]
    return node._replace(children=tuple(children))


def sort_entries(node: ProgramNode) -> ProgramNode:
    children = [sort_entries(child) for child in node.children]
    if node.key == ENTRIES:
        children.sort(key=lambda entry: repr(entry.identity()))
    return node._replace(children=tuple(children))


def _entry_to_field(entry: ProgramNode) -> ProgramNode:
    fields = {child.key: child for child in entry.children}
    if fields.keys() != {ENTRY_KEY, ENTRY_VALUE}:
        raise ProgramError(f"a map entry needs both `{ENTRY_KEY}` and `{ENTRY_VALUE}`")
    return fields[ENTRY_VALUE]._replace(key=fields[ENTRY_KEY].label)


def _extend_path(path: str, child: ProgramNode, maps: Maps) -> str:
    if child.key is None:
        return f"{path}/[]"
    return f"{path}/*" if path in maps and child.key not in maps[path] else f"{path}/{child.key}"


def _walk_objects(node: ProgramNode, maps: Maps, path: str) -> Iterator[tuple[str, ProgramNode]]:
    path = node.label if node.kind == "call" else path
    if node.kind != "list" and node.children:
        yield path, node
    for child in node.children:
        yield from _walk_objects(child, maps, _extend_path(path, child, maps))


def detect_maps(examples: Sequence[tuple[ProgramNode, str]]) -> dict[str, list[str]]:
    """Find the maps in programs, each given with its sentence."""
    maps: dict[str, list[str]] = {}
    while True:  # a map's values share a path only once that map is known
        objects = defaultdict(list)
        for program, sentence in examples:
            for path, node in _walk_objects(program, maps, ROOT):
                objects[path].append((node, sentence))
        new_maps: dict[str, list[str]] = {}
        for path in sorted(objects.keys() - maps.keys()):
            if not path.startswith(tuple(f"{parent}/" for parent in new_maps)):
                is_nested = objects[path][0][0].kind == "object" and path != ROOT
                if (fixed_keys := find_fixed_keys(objects[path], is_nested=is_nested)) is not None:
                    new_maps[path] = fixed_keys
        if not new_maps:
            return maps
        maps |= new_maps


def find_fixed_keys(objects: Sequence[tuple[ProgramNode, str]], *, is_nested: bool) -> list[str] | None:
    """The keys that are field names, if the other keys are those of a map: many, and stated in the sentences."""
    key_counts, stated_counts = Counter[str](), Counter[str]()
    for node, sentence in objects:
        keys = [child.key or "" for child in node.children]
        key_counts.update(keys)
        stated_counts.update(key for key in keys if _states_key(sentence, key))
    stated_keys = {key for key, count in key_counts.items() if stated_counts[key] >= 0.8 * count}
    map_keys = {key for key in stated_keys if key_counts[key] < len(objects)}
    fixed_keys = sorted(key_counts.keys() - map_keys)
    value_kinds = Counter(child.kind for node, _ in objects for child in node.children if child.key in map_keys)
    rarely_repeat = value_kinds.total() <= 2 * len(map_keys)
    min_keys = (3 if rarely_repeat else MIN_MAP_KEYS) if is_nested else MIN_ARGUMENT_MAP_KEYS
    if len(map_keys) < max(min_keys, 2 * len(fixed_keys)) or max(value_kinds.values()) < 0.6 * value_kinds.total():
        return None
    return fixed_keys


def _states_key(sentence: str, key: str) -> bool:
    sentence, key = (text.casefold().replace("_", " ") for text in (sentence, key))
    return bool(key) and key in sentence and bool(re.search(rf"(?<![a-z]){re.escape(key)}(?![a-z]{{3}})", sentence))


def apply_schema_maps(maps: Maps, tools: Mapping[str, "Schema"]) -> dict[str, list[str]]:
    """Correct the detected `maps`: wherever a schema describes an object, it decides whether that is a map."""
    result = {path: list(fixed_keys) for path, fixed_keys in maps.items()}

    def visit(schema: "Schema", path: str) -> None:
        properties = schema.properties or {}
        if (entries := properties.get(ENTRIES)) and entries.items and entries.items.properties:
            result[path] = []
            visit(entries.items.properties[ENTRY_VALUE], f"{path}/*")
            return
        if schema.properties is not None and not schema.allows_additional:
            result.pop(path, None)
        elif path in result:
            result[path] = sorted({*result[path], *properties})
        for key, child in properties.items():
            visit(child, f"{path}/{key}")
        if schema.items:
            visit(schema.items, f"{path}/[]")

    for name, schema in tools.items():
        visit(schema, name or ROOT)
    return result
