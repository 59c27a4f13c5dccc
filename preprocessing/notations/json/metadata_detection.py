"""Telling metadata from arguments in JSON targets, by comparing their values with the sentences."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any, get_args

from treewright.preprocessing.notations.json.envelopes import (
    ARGUMENT_KEYS,
    MAJORITY,
    NAME_KEYS,
    ObjectUse,
    group_objects,
    holds_arguments,
)
from treewright.preprocessing.notations.json.metadata import (
    ID_DIGIT,
    INTEGER_ID,
    WORD_PATTERNS,
    ObjectMetadata,
    OffsetLayout,
    OffsetRole,
    OffsetUnit,
    compute_offsets,
    convert_span,
    find_occurrences,
    format_scalar,
    is_word_aligned,
    read_integers,
)
from treewright.preprocessing.notations.json.values import ROOT, get_fields
from treewright.preprocessing.notations.nodes import LITERAL_NODE_KINDS, ProgramNode

MAX_OFFSET_SAMPLES = 2000  # objects under one parent key
MAX_OCCURRENCES = 10  # of one value in one sentence
MIN_ID_DIGITS = 9  # enough that a generated id is none of the training ids
_CALL_ID_KEY = re.compile(r"(tool|function)?_?(call|use|request)?_?id|uuid", re.IGNORECASE)
_OPAQUE_ID = re.compile(r"(?=.*[A-Za-z])[\w-]{8,}|(call|toolu|tooluse|fc)[_-]\w+", re.ASCII)

_IntegerPath = tuple[str, int | str]  # a key, and the key or index of an integer within its value
_RoleMatches = defaultdict[tuple[_IntegerPath, OffsetRole], list[int]]  # the integers that each role explains


def detect_metadata(examples: Sequence[tuple[ProgramNode, str]]) -> dict[str, ObjectMetadata]:
    """Find the metadata of programs, each given with its sentence, by parent key."""
    metadata = {}
    for parent_key, uses in group_objects(examples).items():
        options = _detect_offsets(uses)
        options |= _detect_call_metadata(parent_key, uses, options, examples)
        if options:
            keys = [key for name in ("ids", "indexes", "constants", "offsets") for key in options.get(name, ())]
            metadata[parent_key] = ObjectMetadata(keys=_find_key_order(uses, keys, options), **options)
    return metadata


def _find_key_order(uses: Sequence[ObjectUse], metadata_keys: list[str], options: dict[str, Any]) -> list[str]:
    orders = Counter(tuple(get_fields(use.node)) for use in uses)
    counts = Counter(key for order in orders.elements() for key in order)
    call_count = counts[options.get("call_key", "")]
    usual_keys = {key for key in metadata_keys if key in options.get("offsets", ()) or 2 * counts[key] > call_count}
    order = max(orders, key=lambda order: (len(usual_keys.intersection(order)), orders[order]))
    return [key for key in order if key in usual_keys or key not in metadata_keys]


def _detect_call_metadata(
    parent_key: str,
    uses: Sequence[ObjectUse],
    offset_options: dict[str, Any],
    examples: Sequence[tuple[ProgramNode, str]],
) -> dict[str, Any]:
    """Beside a separate arguments object, a key is no argument. Among arguments, metadata needs more evidence."""
    call_keys = Counter(key for use in uses if (key := _find_call_key(use.node)))
    is_wrapped = 3 * call_keys.total() >= len(uses)
    if not is_wrapped:
        call_keys = Counter(child.key or "" for use in uses for child in use.node.children if child.kind == "string")
        candidates = [offset_options.get("value_key"), *(NAME_KEYS if parent_key == ROOT else ())]
        call_keys = Counter([key for key in candidates if key and call_keys[key] >= MAJORITY * len(uses)][:1])
    if not call_keys:
        return {}
    call_key = call_keys.most_common(1)[0][0]
    calls = [use for use in uses if call_key in get_fields(use.node)]
    columns = defaultdict(list)
    for use in calls:
        for key, value in get_fields(use.node).items():
            if key not in (call_key, *ARGUMENT_KEYS, *offset_options.get("offsets", ())):
                columns[key].append(use._replace(node=value))
    options: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for key, column in columns.items():
        texts = {format_scalar(use.node) for use in column}
        if None in texts or not (is_wrapped or len(column) >= MAJORITY * len(calls)):
            continue
        if (first_index := _find_first_index(key, column, is_wrapped=is_wrapped)) is not None:
            options["indexes"][key] = first_index
        elif _is_call_id(key, column, is_wrapped=is_wrapped) and not _is_referenced(key, examples):
            options["ids"][key] = _infer_id_template([use.node for use in column])
        elif is_wrapped and len(texts) == 1 and (len(column) == len(calls) or key == "type") and not _is_stated(column):
            options["constants"][key] = texts.pop()
    return {"call_key": call_key, **options} if options else {}


def _find_call_key(node: ProgramNode) -> str | None:
    """The key of the tool's name if `node` has an arguments object, or the key of such a call inside it."""
    fields = get_fields(node)
    has_arguments = {key for key in ARGUMENT_KEYS if key in fields and holds_arguments(fields[key])}
    if ProgramNode("string", "tools/call", key="method") in node.children and has_arguments:
        return has_arguments.pop()
    if has_arguments:
        return next((key for key in NAME_KEYS if key in fields and fields[key].kind == "string"), None)
    inner_keys = [key for key, value in fields.items() if value.kind == "object" and _find_call_key(value)]
    return inner_keys[0] if len(inner_keys) == 1 else None


def _is_stated(column: Sequence[ObjectUse]) -> bool:
    """Whether the sentences state a key's values. A short number may be in a few by chance."""
    stated_count = sum(
        any(is_word_aligned(span, sentence) for span in find_occurrences(value.label, sentence))
        for value, sentence, _ in column
    )
    return 3 * stated_count >= len(column)


def _find_first_index(key: str, column: Sequence[ObjectUse], *, is_wrapped: bool) -> int | None:
    if not all(use.node.kind == "number" and use.node.label.isdecimal() for use in column):
        return None
    first_index, count = Counter(int(use.node.label) - use.list_index for use in column).most_common(1)[0]
    follows_list = count >= 0.95 * len(column) and any(use.list_index for use in column)
    return max(first_index, 0) if follows_list or (is_wrapped and key == "index" and not _is_stated(column)) else None


def _is_call_id(key: str, column: Sequence[ObjectUse], *, is_wrapped: bool) -> bool:
    column = [use for use in column if use.node.kind != "bare" and use.node.label]
    labels = [use.node.label for use in column]
    is_unique = len(labels) > 2 and len(set(labels)) >= 0.9 * len(labels)
    # A random string has a digit more often than not; a name such as `living_room` has none.
    is_opaque = all(map(_OPAQUE_ID.fullmatch, labels)) and 2 * sum(
        bool(re.search(r"\d", text)) for text in labels
    ) > len(labels)
    is_counter = all(map(str.isdecimal, labels)) and all(int(left) < int(right) for left, right in pairwise(labels))
    if is_wrapped:
        has_evidence = bool(_CALL_ID_KEY.fullmatch(key)) or (is_unique and is_opaque)
    else:
        has_evidence = bool(_CALL_ID_KEY.fullmatch(key)) and is_unique and (is_opaque or is_counter)
    return has_evidence and not _is_stated(column)


def _is_referenced(key: str, examples: Sequence[tuple[ProgramNode, str]]) -> bool:
    """Whether one call's argument refers to another call's id, which makes the id part of the program."""
    for program, sentence in examples:
        ids = {part.label for part in program.walk() if part.key == key and part.kind in LITERAL_NODE_KINDS}
        if len(ids) > 1:
            texts = [part.label for part in program.walk() if part.key != key and part.kind == "string"]
            words = {word for text in texts for word in re.findall(r"[\w-]+", text)}
            if any(not word.isdecimal() or word not in sentence for word in ids & words):
                return True
    return False


def _infer_id_template(values: Sequence[ProgramNode]) -> str:
    if 2 * sum(value.kind == "number" for value in values) > len(values):
        return INTEGER_ID
    labels = [value.label for value in values if value.kind == "string"]
    prefixes = Counter(match[0] if (match := re.match(r"([A-Za-z]+[_-])+", label)) else "" for label in labels)
    prefix = next((prefix for prefix, count in prefixes.most_common(1) if 2 * count > len(labels)), "")
    shapes = Counter(re.sub(r"[^\W_]", ID_DIGIT, label.removeprefix(prefix)) for label in labels)
    shape = shapes.most_common(1)[0][0]
    return prefix + shape + ID_DIGIT * (MIN_ID_DIGITS - shape.count(ID_DIGIT))


def _detect_offsets(uses: Sequence[ObjectUse]) -> dict[str, Any]:
    """Find the integers that equal the position of a sibling value in the sentence."""
    samples: dict[str, ProgramNode] = {}
    integer_counts = Counter[_IntegerPath]()
    matches: defaultdict[tuple[str, OffsetUnit], _RoleMatches] = defaultdict(lambda: defaultdict(list))
    for node, sentence, _ in uses[:: len(uses) // MAX_OFFSET_SAMPLES + 1]:
        fields = get_fields(node)
        integers = {(key, part): n for key, value in fields.items() for part, n in read_integers(value).items()}
        integer_counts.update(integers.keys())
        samples |= {key: fields[key] for key, _ in integers}
        for value_key, value in fields.items():
            spans = find_occurrences(value.label, sentence)[:MAX_OCCURRENCES] if integers else []
            for unit in get_args(OffsetUnit) if spans else ():
                offsets = {
                    item for span in spans for item in compute_offsets(convert_span(span, sentence, unit)).items()
                }
                for (path, number), role in product(integers.items(), get_args(OffsetRole)):
                    if path[0] != value_key and (role, number) in offsets:
                        matches[value_key, unit][path, role].append(number)
    best_options: dict[str, Any] = {}
    best_count = 0
    for (value_key, unit), role_matches in matches.items():
        roles = _assign_roles(role_matches, integer_counts, unit)
        layouts = {key: layout for key, sample in samples.items() if (layout := _build_layout(key, sample, roles))}
        match_count = sum(len(role_matches[item]) for item in roles.items())
        if layouts and match_count > best_count:
            best_options, best_count = {"value_key": value_key, "offsets": layouts, "unit": unit}, match_count
    return best_options


def _assign_roles(
    matches: _RoleMatches, integer_counts: Counter[_IntegerPath], unit: OffsetUnit
) -> dict[_IntegerPath, OffsetRole]:
    """Give each role to the integer that it explains best. Empty if chance could explain the matches."""
    roles: dict[_IntegerPath, OffsetRole] = {}
    for path, role in sorted(matches, key=lambda item: -len(matches[item])):
        # Half may disagree: a value can be a synonym of the sentence's words.
        if path not in roles and role not in roles.values() and 2 * len(matches[path, role]) >= integer_counts[path]:
            roles[path] = role
    start_path = next((path for path, role in roles.items() if role == "start"), None)
    if start_path is None:
        return {}
    starts = matches[start_path, "start"]
    # Word indexes are small, like quantities, and one number alone matches more easily than two.
    is_weak = unit in WORD_PATTERNS or len(roles) == 1
    if is_weak and (len(set(starts)) < 3 or (len(roles) == 1 and len(starts) < 0.9 * integer_counts[start_path])):
        return {}
    return roles


def _build_layout(key: str, sample: ProgramNode, roles: dict[_IntegerPath, OffsetRole]) -> OffsetLayout | None:
    names = list(read_integers(sample))
    if not all((key, name) in roles for name in names):
        return None
    if sample.kind == "object":
        return {str(name): roles[key, name] for name in names}
    return [roles[key, name] for name in names] if sample.kind == "list" else roles[key, 0]
