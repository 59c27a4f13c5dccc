"""Finding each tool's JSON Schema inside the wrappers that providers put around it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from treewright.preprocessing.notations.schemas.normalization import JsonSchema, SchemaError, normalize_schema

EnvelopeKeys = tuple[str | None, str | None]  # the keys of a call's name and of its arguments

_NAME_KEYS = ("name", "api_name", "tool_name")
_PARAMETER_KEYS = (
    *("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema"),
    *("parameter_schema", "parameter_definitions", "args_schema", "schema", "arguments", "args"),
)
_CONTAINER_KEYS = (
    *("tools", "functions", "function", "functionDeclarations", "function_declarations", "toolSpec", "toolConfig"),
    *("result", "response_format", "json_schema"),
)
# Keys of a tool definition that do not describe its arguments.
_ANNOTATION_KEYS = {
    *(*_NAME_KEYS, "type", "title", "description", "annotations", "_meta", "icons", "execution", "cache_control"),
    *("outputSchema", "output_schema", "response", "responses", "returns", "examples", "input_examples", "tags"),
}
# Entries of a tool list that the provider runs itself. They have no schema.
_PROVIDER_TOOL_KEYS = {
    *("googleSearch", "google_search", "googleSearchRetrieval", "google_search_retrieval", "codeExecution"),
    *("code_execution", "urlContext", "url_context", "cachePoint", "systemTool"),
}
_DEFINITION_KEYS = ("$defs", "definitions", "components", "$schema", "$id")
_STRUCTURE_KEYWORDS = ("$ref", "oneOf", "anyOf", "allOf")


def parse_json_values(text: str) -> Iterator[Any]:
    """Yield the one value of a JSON file, or each value of a JSON Lines file."""
    decoder, offset = json.JSONDecoder(), 0
    while offset < len(text):
        if text[offset].isspace():
            offset += 1
        else:
            value, offset = decoder.raw_decode(text, offset)
            yield value


def is_json_schema(value: Any) -> bool:
    """Whether `value` is the schema of an object or array, and not a map from names to schemas."""
    if not isinstance(value, dict):
        return False
    properties = value.get("properties")
    return (
        str(value.get("type")).lower() in ("object", "dict", "array")
        or any(keyword in value for keyword in _STRUCTURE_KEYWORDS)
        or (isinstance(properties, dict) and not isinstance(properties.get("type"), str))
    )


def find_tool_schemas(document: Any, names: set[str], envelopes: Sequence[EnvelopeKeys]) -> dict[str, JsonSchema]:
    """Return the normalized schema of each tool's arguments; under "", that of a target that names no tool."""
    if is_json_schema(document) and not any(key in document for key in _PARAMETER_KEYS):
        return _split_target_schema(document, names, envelopes)
    tools: dict[str, JsonSchema] = {}
    for name, parameters in find_definitions(document):
        try:
            schema = normalize_schema(parameters, document)
        except SchemaError as error:
            raise SchemaError(f"tool {name!r}: {error}") from None
        # A map from names to schemas may describe whole calls.
        call_schemas = dict(_find_call_schemas(schema, envelopes)) if _names_tool(schema, name, envelopes) else {}
        schema = call_schemas.get(name, schema)
        if tools.setdefault(name, schema) != schema:
            raise SchemaError(f"tool {name!r} has two different definitions; remove one")
    return {"": next(iter(tools.values()))} if len(tools) == 1 and not names else tools


def find_definitions(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each tool's name and the schema of its arguments. An entry of unknown form is a SchemaError."""
    if isinstance(value, list):
        for item in value:
            yield from find_definitions(item)
        return
    if not isinstance(value, dict):
        raise SchemaError(f"expected a tool definition but found {json.dumps(value)[:80]}")
    name = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    parameter_key = next((key for key in _PARAMETER_KEYS if value.get(key) is not None), None)
    containers = [
        value[key] for key in _CONTAINER_KEYS if isinstance(value.get(key), dict | list) and key != parameter_key
    ]
    entries = {key: entry for key, entry in value.items() if key not in _DEFINITION_KEYS}
    if name and parameter_key:
        yield name, _read_parameters(name, value, parameter_key)
    elif is_json_schema(value) and (name or isinstance(value.get("title"), str)):
        yield name or value["title"], value
    elif entries and not parameter_key and all(map(is_json_schema, entries.values())):
        yield from entries.items()
    elif containers:
        tool_lists = [container for container in containers if isinstance(container, list)]
        yield from find_definitions(tool_lists or containers)  # beside `tools`, `toolConfig` has only settings
    elif not parameter_key and (value.get("type", "function") != "function" or value.keys() & _PROVIDER_TOOL_KEYS):
        if _contains_schema(value):
            raise _describe_unknown_wrapper(value)
    elif name:
        unknown = {key: entry for key, entry in value.items() if key not in _ANNOTATION_KEYS}
        if any(entry and isinstance(entry, dict | list) for entry in unknown.values()):
            raise _describe_unknown_wrapper(value)
        yield name, {"type": "object", "properties": {}}
    elif entries and not parameter_key and all(map(_is_unnamed_definition, entries.values())):
        yield from find_definitions([{"name": key} | entry for key, entry in entries.items()])
    else:
        raise _describe_unknown_wrapper(value)


def _is_unnamed_definition(value: Any) -> bool:
    return isinstance(value, dict) and any(key in value for key in (*_PARAMETER_KEYS, "description"))


def _contains_schema(value: Any) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return is_json_schema(value) or any(map(_contains_schema, children))


def _describe_unknown_wrapper(value: dict[str, Any]) -> SchemaError:
    return SchemaError(
        f"unknown form of tool definition, with the keys {', '.join(list(value)[:10]) or '(none)'}; write each tool "
        'as `{"name": ..., "parameters": SCHEMA}`, or in the OpenAI, Anthropic, MCP, Gemini or Bedrock form'
    )


def _read_parameters(name: str, definition: dict[str, Any], key: str) -> Any:
    parameters = definition[key]
    if isinstance(parameters, dict) and parameters.keys() == {"json"} and key == "inputSchema":  # Bedrock
        parameters = parameters["json"]
    if isinstance(parameters, str):
        parameters = json.loads(parameters)
    if isinstance(parameters, list) and all(isinstance(item, dict) and "name" in item for item in parameters):
        parameters = {item["name"]: item.get("schema", item) for item in parameters}
    if not is_json_schema(parameters):  # a map from each parameter's name to its type
        if not isinstance(parameters, dict) or not all(isinstance(item, dict | str) for item in parameters.values()):
            raise SchemaError(f"tool {name!r}: `{key}` is {json.dumps(parameters)[:80]}, which is no object schema")
        if len(parameters) == 1 and all(
            isinstance(item, dict) and "properties" in item for item in parameters.values()
        ):
            raise SchemaError(f"tool {name!r}: {_describe_unknown_wrapper(parameters)}")
        parameters = {"type": "object", "properties": parameters}
    if isinstance(definition.get("required"), list):
        parameters = {"required": definition["required"]} | parameters
    return parameters


def _split_target_schema(
    document: JsonSchema, names: set[str], envelopes: Sequence[EnvelopeKeys]
) -> dict[str, JsonSchema]:
    """Read a file that is one schema: of the whole target, or of the tool that its `title` names."""
    schema = normalize_schema(document)
    if not names:
        return {"": schema}
    shared = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    tools = {name: arguments | shared for name, arguments in _find_call_schemas(schema, envelopes)}
    if not tools and (name := document.get("name", document.get("title"))) in names:
        return {name: schema}
    return tools


def _names_tool(schema: JsonSchema, name: str, envelopes: Sequence[EnvelopeKeys]) -> bool:
    return any(schema.get("properties", {}).get(key, {}).get("enum") == [name] for key, _ in envelopes)


def _find_call_schemas(schema: JsonSchema, envelopes: Sequence[EnvelopeKeys]) -> Iterator[tuple[str, JsonSchema]]:
    """Yield the arguments' schema for each subschema that fixes a call's name. A later one is more specific."""
    body = schema.get("then", schema)
    properties = body.get("properties", {})
    for name_key, arguments_key in envelopes:
        if name_key is None:
            yield from ((key, part) for key, part in properties.items() if "properties" in part)
            if properties:
                return
            continue
        arguments = properties.get(arguments_key, {"properties": {}}) if arguments_key else _omit_key(body, name_key)
        for candidate in (schema, schema.get("if", {})):
            tool_names = candidate.get("properties", {}).get(name_key, {}).get("enum", ())
            yield from ((name, arguments) for name in tool_names if isinstance(name, str))
    children = [*schema.get("properties", {}).values(), *(schema[key] for key in ("items", "else") if key in schema)]
    for child in children + [part for key in ("allOf", "anyOf", "oneOf") for part in schema.get(key, ())]:
        yield from _find_call_schemas(child, envelopes)


def _omit_key(schema: JsonSchema, key: str) -> JsonSchema:
    return schema | {
        "properties": {name: part for name, part in schema.get("properties", {}).items() if name != key},
        "required": [name for name in schema.get("required", ()) if name != key],
    }
