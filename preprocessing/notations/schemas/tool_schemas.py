"""What a JSON Schema says of each tool: its arguments, which are required, and their closed lists of values."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from treewright.preprocessing.notations.annotations import SurfaceForm
from treewright.preprocessing.notations.json.maps import ENTRIES, ENTRY_KEY, ENTRY_VALUE
from treewright.preprocessing.notations.nodes import make_atom
from treewright.preprocessing.notations.schemas.normalization import JsonSchema, SchemaError
from treewright.preprocessing.notations.schemas.tool_definitions import (
    EnvelopeKeys,
    find_tool_schemas,
    parse_json_values,
)
from treewright.utils.errors import TreewrightError

_KINDS = {"array": "list", "integer": "number"}


@dataclass(frozen=True)
class Schema:
    kind: str  # of node
    values: tuple[SurfaceForm, ...] = ()  # a closed list, if there is one
    properties: dict[str, "Schema"] | None = None
    required: tuple[str, ...] = ()
    items: "Schema | None" = None
    is_open: bool = False  # typed as number, integer or string, with no `enum` or `const`
    is_integer: bool = False
    allows_additional: bool = False  # `additionalProperties` is true or a schema, or there are `patternProperties`
    json_schema: JsonSchema = field(default_factory=dict, compare=False, repr=False)  # normalized


def read_tool_schemas(
    path: str | Path, names: set[str], envelopes: list[EnvelopeKeys], literal: str
) -> dict[str, Schema]:
    """The schema of every tool that the file describes; under "", that of a program that names no tool.

    Args:
        path: A JSON or JSON Lines file.
        names: The tools that the targets call. The file must describe at least one.
        envelopes: The keys under which the targets have a tool's name and its arguments.
        literal: The notation's default kind of literal.
    """
    try:
        values = list(parse_json_values(Path(path).read_text(encoding="utf-8-sig")))
        schemas = find_tool_schemas(values[0] if len(values) == 1 else values, names, envelopes)
        tools = {name: _convert_schema(schema, literal) for name, schema in schemas.items()}
    except OSError as error:
        raise TreewrightError(f"{path}: cannot read the schema ({error.strerror}); check the path") from None
    except SchemaError as error:
        raise TreewrightError(f"{path}: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise TreewrightError(f"{path}: not a JSON Schema ({error}); pass a JSON or JSON Lines file") from None
    if tools.keys().isdisjoint(names or {""}):
        raise TreewrightError(
            f"{path}: describes none of the tools in the pairs ({', '.join(sorted(names)[:10]) or 'they name none'}); "
            'pass a list of `{"name": ..., "parameters": SCHEMA}`, or one schema with a `oneOf` for each tool'
        )
    return tools


def _convert_schema(schema: JsonSchema, literal: str) -> Schema:
    branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    types = schema.get("type") or [name for branch in branches for name in branch.get("type", ())]
    non_null_types = [name for name in dict.fromkeys(types) if name != "null"]
    kind = next(iter(non_null_types), "object" if schema.keys() & {"properties", "$ref"} else "string")
    values = schema.get("enum", [])
    if not values and non_null_types == ["boolean"] and literal == "string":
        values = [True, False, None] if "null" in types else [True, False]
    if any(isinstance(value, dict | list) for value in values):
        values = []  # left to the constraints
    spellings = [
        SurfaceForm("string", value) if isinstance(value, str) else SurfaceForm(*make_atom(json.dumps(value))[:2])
        for value in values
    ]
    has_enum = any("enum" in part for part in [schema, *branches])
    return Schema(
        _KINDS.get(kind, kind),
        tuple(dict.fromkeys(spellings)),
        _convert_properties(schema, literal),
        tuple(schema.get("required", ())),
        _convert_schema(schema.get("items", {}), literal) if kind == "array" and "prefixItems" not in schema else None,
        is_open=bool(non_null_types) and {*non_null_types} <= {"number", "integer", "string"} and not has_enum,
        is_integer=non_null_types == ["integer"],
        allows_additional=schema.get("additionalProperties", False) is not False or "patternProperties" in schema,
        json_schema=schema,
    )


def _convert_properties(schema: JsonSchema, literal: str) -> dict[str, Schema] | None:
    value_schema = schema.get("additionalProperties")
    if value_schema and not schema.get("properties") and not schema.get("required"):  # a map
        key = _convert_schema({"enum": schema.get("propertyNames", {}).get("enum", [])}, literal)
        fields = {ENTRY_KEY: key, ENTRY_VALUE: _convert_schema(value_schema, literal)}
        return {ENTRIES: Schema("list", items=Schema("object", properties=fields, required=tuple(fields)))}
    if "properties" not in schema:
        return {} if value_schema is False and "patternProperties" not in schema else None
    # The grammar must allow a key that only `required` or one branch names. The constraints check the branch.
    branches = [part for keyword in ("allOf", "anyOf", "oneOf") for part in schema.get(keyword, ())]
    branches += [part[keyword] for part in [schema, *branches] for keyword in ("then", "else") if keyword in part]
    keys = [*schema["properties"], *schema.get("required", ())]
    keys += [key for branch in branches for key in branch.get("properties", ())]
    return {key: _convert_schema(schema["properties"].get(key, {}), literal) for key in keys}
