"""The JSON Schema keywords that a grammar cannot express, such as `minimum` and `pattern`."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, time
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Any

from treewright.preprocessing.notations.json.values import node_to_value
from treewright.preprocessing.notations.nodes import NUMBER, ProgramNode, make_atom
from treewright.preprocessing.notations.schemas.normalization import JsonSchema
from treewright.preprocessing.trees import ProgramError

if TYPE_CHECKING:
    from treewright.preprocessing.notations.schemas.tool_schemas import Schema

PATTERN_TIMEOUT_SECONDS = 0.25
_LIBRARY_FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")  # jsonschema checks these with no optional package
_ISO_FORMATS: dict[str, Callable[[str], object]] = {"date-time": datetime.fromisoformat, "time": time.fromisoformat}
_BARE_VALUES = {"true": True, "false": False, "null": None, "none": None, "nil": None}


def collect_constraints(tools: Mapping[str, "Schema"]) -> dict[str, JsonSchema]:
    """Reduce each tool's schema to what its grammar does not enforce. Tools with nothing left are omitted."""
    return {name: reduced for name, schema in tools.items() if (reduced := _reduce_schema(schema.json_schema))}


def _reduce_schema(schema: JsonSchema) -> JsonSchema:
    reduced = dict(schema)
    types = reduced.pop("type", [])
    # These keywords apply to the keys that `properties` does not list, so they need the complete list.
    needs_all_keys = schema.get("additionalProperties") or schema.keys() & {
        "unevaluatedProperties",
        "patternProperties",
    }
    if "properties" in schema:
        reduced.pop("required", None)
        properties = {key: _reduce_schema(part) for key, part in reduced.pop("properties").items()}
        if properties := {key: part for key, part in properties.items() if part or needs_all_keys}:
            reduced["properties"] = properties
    if not needs_all_keys:
        reduced.pop("additionalProperties", None)
    if "items" in schema and (items := _reduce_schema(reduced.pop("items"))):
        reduced["items"] = items
    if not any(isinstance(value, dict | list) for value in schema.get("enum", ())):
        reduced.pop("enum", None)
    if schema.get("format") not in (*_LIBRARY_FORMATS, *_ISO_FORMATS):
        reduced.pop("format", None)
    return (
        {"type": types} | reduced if types and (reduced or ("integer" in types and "number" not in types)) else reduced
    )


def find_calls(program: ProgramNode) -> list[tuple[str, ProgramNode]]:
    """Each call with its tool's name, after the program itself, whose schema has an empty name."""
    return [("", program), *((part.label, part) for part in program.walk() if part.kind == "call" and part.label)]


def check_arguments(tool_name: str, arguments: Any, schema: JsonSchema, *, is_typed: bool) -> None:
    """Raise ProgramError if `arguments` violate `schema`.

    Without `is_typed`, the notation has no types of its own, so text such as `five` is no type error.
    """
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    validator_class, format_checker = _create_validator_class()
    validator = validator_class(schema, registry=Registry(), format_checker=format_checker)  # it fetches nothing
    try:
        errors = [
            error
            for error in validator.iter_errors(arguments)
            if is_typed or error.validator != "type" or not isinstance(error.instance, str | dict)
        ]
    except Unresolvable as unresolvable:
        raise ProgramError(f"language.options.constraints: cannot resolve $ref {unresolvable.ref!r}") from None
    if errors:
        error = best_match(errors)
        path = ".".join(map(str, error.absolute_path))
        subject = f"argument {path!r}" if path else "the arguments"
        raise ProgramError(
            f"{subject} of {repr(tool_name) if tool_name else 'the program'}: {error.message[:200]} "
            f"(schema keyword `{error.validator}`)"
        )


def node_to_instances(node: ProgramNode, schema: JsonSchema) -> list[Any]:
    """The values that a node of an untyped notation stands for: one, or more if a key is repeated."""
    if node.kind == "list":
        return [[value for child in node.children for value in node_to_instances(child, schema.get("items", {}))]]
    if node.kind in ("call", "object"):
        fields = {}
        for key, children in node.named.items():
            part = schema.get("properties", {}).get(key, {})
            if "array" in part.get("type", ()) and children[0].kind != "list":
                children = [ProgramNode("list", "", tuple(children))]
            fields[key] = [value for child in children for value in node_to_instances(child, part)]
        count = max(map(len, fields.values()), default=1)
        return [{key: values[index % len(values)] for key, values in fields.items()} for index in range(count)]
    types = schema.get("type", ())
    is_numeric = "number" in types or "integer" in types or (node.kind == "number" and "string" not in types)
    if is_numeric and NUMBER.fullmatch(node.label):
        return [node_to_value(make_atom(node.label))]
    return [_BARE_VALUES.get(node.label.lower(), node.label) if node.kind == "bare" else node.label]


@cache
def _create_validator_class() -> tuple[Any, Any]:
    import regex
    from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators

    def check_pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[Any]:
        # Unlike `re`, `regex` reads ECMAScript's `\p{L}` and `(?<name>...)`, and has a timeout.
        try:
            if isinstance(instance, str) and not regex.search(pattern, instance, timeout=PATTERN_TIMEOUT_SECONDS):
                yield ValidationError(f"{instance!r} does not match {pattern!r}")
        except TimeoutError:
            yield ValidationError(f"pattern {pattern!r} exceeded the timeout of {PATTERN_TIMEOUT_SECONDS} s")

    def check_multiple(validator: Any, divisor: float, instance: Any, schema: Any) -> Iterator[Any]:
        # In binary floating point, 19.99 is not a multiple of 0.01.
        if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(divisor)):
            yield ValidationError(f"{instance!r} is not a multiple of {divisor}")

    format_checker = FormatChecker(_LIBRARY_FORMATS)
    for name, parse in _ISO_FORMATS.items():

        def check_format(instance: object, parse: Callable[[str], object] = parse) -> bool:
            return not isinstance(instance, str) or parse(instance) is not None

        format_checker.checks(name, raises=ValueError)(check_format)
    keywords = {"pattern": check_pattern, "multipleOf": check_multiple}
    return validators.extend(Draft202012Validator, keywords), format_checker  # type: ignore[no-untyped-call]
