"""A JSON Schema in any common dialect, rewritten as draft 2020-12 with its references inlined."""

import ast
import re
from difflib import get_close_matches
from typing import Any

JsonSchema = dict[str, Any]

MAX_SUBSCHEMAS = 20_000  # per tool, after inlining: shared definitions can expand exponentially

_SUBSCHEMA_KEYWORDS = (
    *("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"),
    *("unevaluatedProperties", "unevaluatedItems"),
)
_SUBSCHEMA_LIST_KEYWORDS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SUBSCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "dependentSchemas")
_COUNT_KEYWORDS = tuple(
    bound + noun for bound in ("min", "max") for noun in ("Length", "Items", "Properties", "Contains")
)
_KEYWORDS = (
    *_SUBSCHEMA_KEYWORDS,
    *_SUBSCHEMA_LIST_KEYWORDS,
    *_SUBSCHEMA_MAP_KEYWORDS,
    *_COUNT_KEYWORDS,
    *("type", "enum", "const", "required", "dependentRequired", "pattern", "format", "uniqueItems", "$ref"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "nullable"),
    *("dependencies", "additionalItems"),
)
# Gemini's SDK writes `min_items`, `any_of` and `ref`.
_KEYWORD_ALIASES = {keyword.lower().lstrip("$"): keyword for keyword in _KEYWORDS} | {"dynamicref": "$ref"}
_TYPE_NAMES = {
    "string": ("string", "str", "char"),
    "integer": ("integer", "int", "long"),
    "number": ("number", "float", "double"),
    "boolean": ("boolean", "bool"),
    "array": ("array", "list", "tuple", "set", "sequence"),
    "object": ("object", "dict", "mapping"),
    "null": ("null", "none"),
}
_TYPES = {alias: name for name, aliases in _TYPE_NAMES.items() for alias in aliases}


class SchemaError(ValueError):
    """A schema that cannot be enforced."""


def normalize_schema(schema: Any, document: Any = None) -> JsonSchema:
    """Return `schema` without annotations, with `type` as a list and `const` as `enum`.

    A `$ref` is resolved against `schema`, then against `document`, the file that contains it. Only recursive
    references remain, and they point into the result's `$defs`.
    """
    from jsonschema import Draft202012Validator, ValidationError

    normalizer = _Normalizer(document)
    result = normalizer.normalize(schema, _create_resolver(schema), ())
    if normalizer.definitions:
        result = result | {"$defs": normalizer.definitions}
    try:
        # Unlike `check_schema`, this does not compile patterns with `re`, which lacks some ECMAScript syntax.
        Draft202012Validator(Draft202012Validator.META_SCHEMA).validate(result)
    except ValidationError as error:
        raise SchemaError(f"{'/'.join(map(str, error.absolute_path))}: {error.message[:200]}") from None
    return result


def _create_resolver(root: Any) -> Any:
    """The registry has no `retrieve` function, so it cannot open a URL or a file."""
    from referencing import Registry
    from referencing.jsonschema import DRAFT202012

    return Registry().resolver_with_root(DRAFT202012.create_resource(root if isinstance(root, dict) else {}))


class _Normalizer:
    def __init__(self, document: Any) -> None:
        self.document_resolver = _create_resolver(document)
        self.definitions: dict[str, JsonSchema] = {}
        self.recursive_names: dict[int, str] = {}
        self.subschema_count = 0

    def normalize(self, schema: Any, resolver: Any, ancestors: tuple[int, ...]) -> JsonSchema:
        if isinstance(schema, bool):
            return {} if schema else {"not": {}}
        if isinstance(schema, str):
            schema = {"type": schema}
        if not isinstance(schema, dict):
            raise SchemaError(f"expected a schema object but found {str(schema)[:80]}")
        if id(schema) in ancestors:
            return {"$ref": "#/$defs/" + self.recursive_names.setdefault(id(schema), str(len(self.recursive_names)))}
        self.subschema_count += 1
        if self.subschema_count > MAX_SUBSCHEMAS:
            raise SchemaError(f"its references expand to more than the limit of {MAX_SUBSCHEMAS:,} subschemas")
        ancestors = (*ancestors, id(schema))

        def normalize_child(child: Any) -> JsonSchema:
            return self.normalize(child, resolver, ancestors)

        result = _upgrade_dialect(_select_keywords(schema))
        for keyword, value in result.items():
            if keyword in _SUBSCHEMA_KEYWORDS and not (keyword == "additionalProperties" and value is False):
                result[keyword] = normalize_child(value)
            elif keyword in _SUBSCHEMA_LIST_KEYWORDS:
                result[keyword] = [normalize_child(child) for child in value]
            elif keyword in _SUBSCHEMA_MAP_KEYWORDS:
                result[keyword] = {key: normalize_child(child) for key, child in value.items()}
        is_nullable = result.pop("nullable", False)
        parts = result.pop("allOf", [])
        if "$ref" in result:
            target = self._resolve(result.pop("$ref"), resolver)
            parts.append(self.normalize(target.contents, target.resolver, ancestors))
        if "type" in result:
            parts.append(_parse_type(result.pop("type")))
        for keyword in ("anyOf", "oneOf"):
            if keyword in result:
                parts.append(_simplify_union(result.pop(keyword), keyword))
        for part in parts:
            result = _intersect(result, part)
        result = _normalize_enum(_allow_null(result) if is_nullable else result)
        if id(schema) in self.recursive_names:
            self.definitions[self.recursive_names[id(schema)]] = result
        return result

    def _resolve(self, reference: str, resolver: Any) -> Any:
        from referencing.exceptions import Unresolvable

        for candidate in (resolver, self.document_resolver):
            try:
                return candidate.lookup(reference)
            except Unresolvable:
                continue
        raise SchemaError(
            f"$ref {reference!r} is not in this file, and other files and URLs are never fetched; "
            "copy the definition into `$defs`"
        )


def _select_keywords(schema: JsonSchema) -> JsonSchema:
    """Drop annotations. A misspelled keyword would be dropped with them, so it is an error."""
    selected = {}
    for key, value in schema.items():
        alias = key.lower().replace("_", "").lstrip("$")
        if alias in _KEYWORD_ALIASES:
            if value is not None or alias == "const":
                selected[_KEYWORD_ALIASES[alias]] = value
        elif key not in ("description", "title", "default") and (
            matches := get_close_matches(alias, _KEYWORD_ALIASES, 1, 0.85)
        ):
            raise SchemaError(f"unknown keyword {key!r}; the closest keyword is {_KEYWORD_ALIASES[matches[0]]!r}")
    return selected


def _upgrade_dialect(schema: JsonSchema) -> JsonSchema:
    """Rewrite the forms of drafts 3 to 7, OpenAPI and Gemini."""
    import regex

    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if isinstance(schema.get("required"), bool):
        del schema["required"]  # the parent reads it
    properties = schema.get("properties", {})
    if flagged := [key for key, part in properties.items() if isinstance(part, dict) and part.get("required") is True]:
        schema["required"] = list(dict.fromkeys([*schema.get("required", ()), *flagged]))
    additional_items = schema.pop("additionalItems", True)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], additional_items
    for key, dependency in schema.pop("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(dependency, list) else "dependentSchemas"
        schema[keyword] = schema.get(keyword, {}) | {key: dependency}
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and inclusive in schema:
            schema[exclusive] = schema.pop(inclusive)
    for keyword in _COUNT_KEYWORDS:
        if isinstance(schema.get(keyword), str):  # protobuf writes a 64-bit integer as a string
            schema[keyword] = int(schema[keyword])
    try:
        regex.compile(pattern := schema.get("pattern", ""))
        for pattern in schema.get("patternProperties", ()):
            re.compile(pattern)
    except (regex.error, re.error) as error:
        raise SchemaError(f"pattern {pattern!r} is not a regular expression ({error})") from None
    return schema


def _parse_type(type_name: Any) -> JsonSchema:
    """Read a JSON type in any case, a list of them, or a Python annotation such as `Optional[List[str]]`."""
    if isinstance(type_name, list):
        return _simplify_union([_parse_type(name) for name in type_name], "anyOf")
    try:
        return _parse_annotation(ast.parse(re.sub(r", ?(optional|default).*", "", str(type_name)), mode="eval").body)
    except (SyntaxError, ValueError, LookupError):
        raise SchemaError(f"unknown type {str(type_name)[:80]!r}; use one of {', '.join(_TYPE_NAMES)}") from None


def _parse_annotation(annotation: ast.expr) -> JsonSchema:
    if isinstance(annotation, ast.BinOp):
        return _simplify_union([_parse_annotation(annotation.left), _parse_annotation(annotation.right)], "anyOf")
    if not isinstance(annotation, ast.Subscript):
        name = ast.unparse(annotation).lower().removeprefix("typing.")
        return {} if name in ("any", "type_unspecified", "...") else {"type": [_TYPES[name]]}
    name = ast.unparse(annotation.value).lower().removeprefix("typing.")
    arguments = annotation.slice.elts if isinstance(annotation.slice, ast.Tuple) else [annotation.slice]
    if name == "literal":
        return {"enum": [ast.literal_eval(argument) for argument in arguments]}
    parts = [_parse_annotation(argument) for argument in arguments]
    if name in ("optional", "union"):
        return _simplify_union([*parts, {"type": ["null"]}] if name == "optional" else parts, "anyOf")
    if _TYPES[name] == "object":
        return {"type": ["object"], "additionalProperties": parts[-1]}
    return {"type": [_TYPES[name]], "items": _simplify_union([part for part in parts if part] or [{}], "anyOf")}


def _simplify_union(branches: list[JsonSchema], keyword: str) -> JsonSchema:
    """Collapse a union of constants, of plain types, or of one schema and null."""
    non_null = [branch for branch in branches if branch != {"type": ["null"]}]
    if len(non_null) == 1 and "$ref" not in non_null[0]:
        union = non_null[0]
    elif non_null and all("enum" in branch and branch.keys() <= {"enum", "type"} for branch in non_null):
        union = {"enum": [value for branch in non_null for value in branch["enum"]]}
    elif non_null and all(branch.keys() == {"type"} for branch in non_null):
        union = {"type": list(dict.fromkeys(name for branch in non_null for name in branch["type"]))}
    else:
        return {keyword: branches}
    return _allow_null(union) if len(non_null) < len(branches) else union


def _allow_null(schema: JsonSchema) -> JsonSchema:
    additions = {"type": "null", "enum": None, "anyOf": {"type": ["null"]}, "oneOf": {"type": ["null"]}}
    return schema | {
        keyword: [*schema[keyword], addition]
        for keyword, addition in additions.items()
        if keyword in schema and addition not in schema[keyword]
    }


def _normalize_enum(schema: JsonSchema) -> JsonSchema:
    """Rewrite the three forms of `enum` that tool definitions use, though their `type` contradicts them."""
    if "enum" not in schema:
        return schema
    types, values = set(schema.get("type", ())), schema["enum"]
    if not isinstance(values, list):
        raise SchemaError(f"enum is {str(values)[:80]!r}, but must be a list")
    if types - {"null"} == {"array"} and not any(isinstance(value, list) for value in values):
        items = schema.get("items", {}) | {"enum": [value for value in values if value is not None]}
        return {keyword: value for keyword, value in schema.items() if keyword != "enum"} | {"items": items}
    if types - {"null"} == {"integer"}:  # Gemini lists integers as strings
        values = [int(value) if re.fullmatch(r"-?\d+", str(value)) else value for value in values]
    return schema | {"enum": [*values, None] if "null" in types and None not in values else values}


def _intersect(first: JsonSchema, second: JsonSchema) -> JsonSchema:
    """One schema that requires both. Keywords that cannot be merged go to `allOf`."""
    merged = dict(first)
    if "if" in first and "if" in second:  # `if`, `then` and `else` belong together
        conditional = {keyword: second[keyword] for keyword in ("if", "then", "else") if keyword in second}
        merged["allOf"] = [*merged.get("allOf", ()), conditional]
        second = {keyword: value for keyword, value in second.items() if keyword not in conditional}
    for keyword, value in second.items():
        existing = merged.setdefault(keyword, value)
        if existing == value:
            continue
        if keyword == "properties":
            merged[keyword] = existing | {key: _intersect(existing.get(key, {}), part) for key, part in value.items()}
        elif keyword == "items":
            merged[keyword] = _intersect(existing, value)
        elif keyword in ("required", "allOf"):
            merged[keyword] = [*existing, *(item for item in value if item not in existing)]
        elif keyword in ("enum", "type") and (common := [item for item in existing if item in value]):
            merged[keyword] = common
        elif keyword == "type" and {"integer", "number"} <= {*existing, *value}:
            merged[keyword] = ["integer"]
        else:
            merged["allOf"] = [*merged.get("allOf", ()), {keyword: value}]
    return merged
