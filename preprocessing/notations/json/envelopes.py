"""The JSON object around a tool call: where its name and its arguments are, and how the arguments are encoded."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from pydantic import Field

from treewright.preprocessing.config import Config
from treewright.preprocessing.notations.json.maps import find_fixed_keys
from treewright.preprocessing.notations.json.values import ROOT, get_fields, get_parent_key, parse_json
from treewright.preprocessing.notations.nodes import ProgramNode
from treewright.preprocessing.trees import ProgramError

# The usual keys of a tool's name, in order of preference, and of its arguments.
NAME_KEYS = (
    *("name", "tool", "tool_name", "toolName", "function", "function_name", "fn", "intent", "action"),
    *("op", "operator", "method", "command", "api", "slot", "type"),
)
ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input", "tool_input", "action_input", "kwargs", "slots")
MAJORITY = 0.8
_CALL = "(call)"  # the key of a call among its envelope's extra keys
_ENCODING = re.compile(r'"?\{|(""|\[\]|null)\Z')  # an object, encoded once or twice, or an empty value


class Envelope(Config):
    """How an object names a tool."""

    name: str | None = Field(description="The key that holds the name; null if the name is the object's one key.")
    arguments: str | None = Field(None, description="The key that holds the arguments; null if they stand beside it.")
    encoded: bool = Field(False, description="The arguments are written as JSON inside a string.")
    extra_keys: bool = Field(False, description="Other keys may stand beside the name and the arguments' key.")
    omit_empty: bool = Field(False, description="A call with no arguments leaves their key out.")
    name_last: bool = False

    def unwrap(self, node: ProgramNode) -> ProgramNode | None:
        """The call that an object stands for, if it has this envelope's form."""
        fields = get_fields(node)
        if self.name is None:
            if len(fields) != 1 or not (child := node.children[0]).key or child.kind != "object":
                return None
            return ProgramNode("call", child.key, child.children, node.key)
        name = fields.pop(self.name, node)
        if name.kind != "string" or not name.label:
            return None
        if self.arguments is None:
            return ProgramNode("call", name.label, tuple(fields.values()), node.key)
        key = next((key for key in (self.arguments, *ARGUMENT_KEYS) if key in fields), self.arguments)
        value = fields.pop(key, ProgramNode("object"))
        arguments = decode_arguments(value)
        if arguments is None and self.encoded and value.kind == "string":
            raise ProgramError(f"`{key}` is {value.label[:40]!r}, which does not encode a JSON object")
        if arguments is None or (fields and not self.extra_keys):
            return None
        call = ProgramNode("call", name.label, arguments.children, _CALL if fields else node.key)
        if not fields:
            return call
        # The extra keys stay outside the call, whose schema does not list them.
        children = (call if child.key == self.name else fields.get(child.key or "") for child in node.children)
        return node._replace(children=tuple(filter(None, children)))

    def wrap(self, node: ProgramNode, encode: Callable[[ProgramNode], str]) -> ProgramNode:
        """The inverse of `unwrap`, in the corpus's usual encoding. A node that is no call is returned as it is."""
        if node.kind != "call":
            parts = (self.wrap(child, encode).children if child.key == _CALL else [child] for child in node.children)
            return node._replace(children=tuple(child for part in parts for child in part))
        if self.name is None:
            return ProgramNode("object", "", (ProgramNode("object", "", node.children, node.label),), node.key)
        children = node.children
        if self.arguments and (children or not self.omit_empty):
            arguments = ProgramNode("object", "", children, self.arguments)
            children = (ProgramNode("string", encode(arguments), key=self.arguments) if self.encoded else arguments,)
        name = ProgramNode("string", node.label, key=self.name)
        return ProgramNode("object", "", (*children, name) if self.name_last else (name, *children), node.key)


class ObjectUse(NamedTuple):
    node: ProgramNode
    sentence: str
    list_index: int  # 0 outside a list


def decode_arguments(value: ProgramNode) -> ProgramNode | None:
    """Arguments as an object, from an object, a string that encodes one, or any empty value. Otherwise None."""
    key = value.key
    while value.kind == "string" and _ENCODING.match(text := value.label.strip()):
        value = parse_json(text, allow_python=text[1:].lstrip().startswith("'"))
    if value.kind == "object":
        return value._replace(key=key)
    return ProgramNode("object", key=key) if _is_empty(value) else None


def holds_arguments(value: ProgramNode) -> bool:
    try:
        return decode_arguments(value) is not None
    except ProgramError:  # a malformed encoding is that row's error
        return True


def _is_empty(value: ProgramNode) -> bool:
    return not value.children and (not value.label.strip() or (value.kind, value.label) == ("bare", "null"))


def group_objects(examples: Iterable[tuple[ProgramNode, str]]) -> dict[str, list[ObjectUse]]:
    """The objects that may be envelopes, by parent key. A call's arguments are not among them."""
    groups = defaultdict(list)

    def walk(
        node: ProgramNode, parent_key: str, list_index: int, is_arguments: bool
    ) -> Iterator[tuple[str, ProgramNode, int]]:
        if node.kind == "object" and node.children and not is_arguments:
            yield parent_key, node, list_index
        is_mcp_request = ProgramNode("string", "tools/call", key="method") in node.children  # its `params` is the call
        for index, child in enumerate(node.children):
            child_is_arguments = child.key in ARGUMENT_KEYS and not is_mcp_request
            yield from walk(child, get_parent_key(child, parent_key), 0 if child.key else index, child_is_arguments)

    for program, sentence in examples:
        for parent_key, node, list_index in walk(program, ROOT, 0, False):
            groups[parent_key].append(ObjectUse(node, sentence, list_index))
    return groups


def detect_envelopes(examples: Iterable[tuple[ProgramNode, str]]) -> dict[str, Envelope]:
    """For each parent key whose objects are calls, their envelope."""
    candidates = {key: _detect_envelope(key, uses) for key, uses in group_objects(examples).items()}
    envelopes = {key: envelope for key, envelope in candidates.items() if envelope}
    for key, envelope in envelopes.items():  # as in {"type": "function", "function": CALL}
        if envelope.arguments in envelopes and envelope.arguments not in ARGUMENT_KEYS:
            envelopes[key] = Envelope(name=envelope.name)
    return envelopes


def _detect_envelope(parent_key: str, uses: Sequence[ObjectUse]) -> Envelope | None:
    records = [get_fields(use.node) for use in uses]
    min_count = MAJORITY * len(records)
    single_values = [value for record in records if len(record) == 1 for value in record.values()]
    single_keys = {value.key for value in single_values if value.kind == "object"}
    if (
        parent_key == ROOT
        and len(single_keys) > 1
        and sum(value.kind == "object" or _is_empty(value) for value in single_values) >= min_count
        and find_fixed_keys([(use.node, use.sentence) for use in uses], is_nested=False) is None
    ):
        return Envelope(name=None)
    has_arguments_key = any(key in ARGUMENT_KEYS for record in records for key in record)
    string_counts = Counter(key for record in records for key in record if record[key].kind == "string")
    for key in sorted(string_counts, key=lambda key: NAME_KEYS.index(key) if key in NAME_KEYS else len(NAME_KEYS)):
        if string_counts[key] < min_count:
            continue
        named = [(record, use.sentence.lower()) for record, use in zip(records, uses, strict=True) if key in record]
        named_records = [record for record, _ in named]
        # A value that is always copied is an argument, such as a person's name, whatever its key.
        is_copied = sum(record[key].label.lower() in sentence for record, sentence in named) >= min_count
        is_name_key = key in NAME_KEYS and (has_arguments_key or not is_copied)
        if is_name_key or (parent_key == ROOT and _determines_keys(key, named_records)):
            return _build_envelope(key, named_records)
    return None


def _build_envelope(name_key: str, records: Sequence[dict[str, ProgramNode]]) -> Envelope:
    name_last = 2 * sum(len(record) > 1 and [*record][-1] == name_key for record in records) > len(records)
    siblings = [[value for key, value in record.items() if key != name_key] for record in records]
    key_counts = Counter(value.key for values in siblings for value in values if holds_arguments(value))
    key = max(key_counts, key=lambda key: (key in ARGUMENT_KEYS, key_counts[key]), default=None)
    values = [record[key] for record in records if key in record and holds_arguments(record[key])]
    encodings = Counter(value.kind for value in values if not _is_empty(value))
    non_empty_siblings = list(filter(None, siblings))
    if key in ARGUMENT_KEYS:
        # A few irregular rows do not change how the others are read.
        encodings = encodings or Counter(value.kind for value in values)
        wrapped_count = sum(
            any(value.key in ARGUMENT_KEYS and holds_arguments(value) for value in row) for row in non_empty_siblings
        )
        is_wrapped = wrapped_count >= MAJORITY * len(non_empty_siblings) and any(
            kind in encodings for kind in ("object", "string")
        )
    else:
        is_wrapped = bool(encodings) and len(values) == sum(map(len, siblings))
    if not is_wrapped:
        return Envelope(name=name_key, name_last=name_last)
    empty_count = sum(_is_empty(value) or value.label == "{}" for value in values)
    return Envelope(
        name=name_key,
        arguments=key,
        encoded=encodings["string"] > encodings["object"],
        extra_keys=any(len(row) > 1 for row in siblings),
        omit_empty=sum(not any(map(holds_arguments, row)) for row in siblings) > empty_count,
        name_last=name_last,
    )


def _determines_keys(key: str, records: Sequence[dict[str, ProgramNode]]) -> bool:
    """Whether `key` has a few values, each of which occurs with its own set of keys."""
    key_sets: defaultdict[str, set[str | None]] = defaultdict(set)
    for record in records:
        key_sets[record[key].label].update(part.key for child in record.values() for part in child.walk())
    frequent = [value for value, count in Counter(record[key].label for record in records).items() if count >= 5]
    distinct_count = len({frozenset(key_sets[value]) for value in frequent})
    return 5 * len(key_sets) <= len(records) and 2 * distinct_count > max(len(frequent), 2)
