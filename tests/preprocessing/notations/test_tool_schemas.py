import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from treewright.preprocessing.notations.calls import CallStyle
from treewright.preprocessing.notations.json.language import JsonStyle
from treewright.preprocessing.notations.schemas.constraints import collect_constraints
from treewright.preprocessing.notations.schemas.tool_schemas import read_tool_schemas
from treewright.preprocessing.trees import ProgramError
from treewright.utils.errors import TreewrightError

WEATHER = {
    "$defs": {"Unit": {"type": "string", "enum": ["c", "f"]}},
    "type": "object",
    "properties": {"city": {"type": "string"}, "unit": {"$ref": "#/$defs/Unit"}},
    "required": ["city"],
}
STYLE = JsonStyle.model_validate({"calls": {"$": {"name": "name", "arguments": "arguments"}}})


@pytest.fixture
def read_tools(tmp_path):
    def read(document):
        path = tmp_path / "tools.json"
        path.write_text(document if isinstance(document, str) else json.dumps(document))
        return read_tool_schemas(path, {"f"}, [("name", "arguments")], "string")

    return read


def define_tool(**properties):
    return [{"name": "f", "parameters": {"type": "object", "properties": properties}}]


def get_values(schema):
    return [value.text for value in schema.values]


def format_call(**arguments):
    return json.dumps({"name": "f", "arguments": arguments})


WRAPPERS = {
    "openai_chat": lambda tools: [{"type": "function", "function": {"name": n, "parameters": s}} for n, s in tools],
    "openai_responses": lambda tools: {
        "model": "any",
        "tools": [{"type": "web_search"}, *({"type": "function", "name": n, "parameters": s} for n, s in tools)],
    },
    "anthropic": lambda tools: [{"name": n, "input_schema": s} for n, s in tools],
    "mcp": lambda tools: {"jsonrpc": "2.0", "result": {"tools": [{"name": n, "inputSchema": s} for n, s in tools]}},
    "gemini": lambda tools: [
        {"googleSearch": {}},
        {"functionDeclarations": [{"name": n, "parameters": s} for n, s in tools]},
    ],
    "bedrock": lambda tools: {
        "toolConfig": {"tools": [{"toolSpec": {"name": n, "inputSchema": {"json": s}}} for n, s in tools]}
    },
    "map": dict,
    "map_of_definitions": lambda tools: {n: {"parameters": s} for n, s in tools},
    "json_lines": lambda tools: "\ufeff" + "\r\n".join(json.dumps({"name": n, "parameters": s}) for n, s in tools),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_read_tool_schemas_resolves_references_in_each_tool(read_tools, wrap):
    tools = read_tools(wrap([("f", WEATHER), ("unused", WEATHER | {"$defs": {"Unit": {"enum": ["k"]}}})]))
    assert {name: get_values(tool.properties["unit"]) for name, tool in tools.items()} == {
        "f": ["c", "f"],
        "unused": ["k"],
    }
    assert tools["f"].required == ("city",)


@pytest.mark.parametrize("keyword", ["oneOf", "allOf"])
def test_read_tool_schemas_splits_a_schema_of_the_target(read_tools, keyword):
    def build_branch(name):
        condition, arguments = (
            {"name": {"const": name}},
            {"arguments": {"properties": {name: {"$ref": "#/$defs/Unit"}}}},
        )
        if keyword == "oneOf":
            return {"properties": condition | arguments}
        return {"if": {"properties": condition}, "then": {"properties": arguments}}

    tools = read_tools({"$defs": WEATHER["$defs"], "type": "array", "items": {keyword: list(map(build_branch, "fgh"))}})
    assert {name: get_values(tool.properties[name]) for name, tool in tools.items()} == {n: ["c", "f"] for n in "fgh"}


@pytest.mark.parametrize(
    ("argument", "kind", "values", "is_open", "is_integer"),
    [
        ({"type": "INTEGER"}, "number", [], True, True),
        ({"type": "Optional[int]"}, "number", [], True, True),
        ({"anyOf": [{"type": "integer"}, {"type": "number"}]}, "number", [], True, False),
        ({"allOf": [{"type": "number"}, {"type": "integer"}]}, "number", [], True, True),
        ({"type": ["string", "null"]}, "string", [], True, False),
        ({"oneOf": [{"const": "c", "title": "C"}, {"const": "f"}]}, "string", ["c", "f"], False, False),
        ({"anyOf": [{"enum": ["c"]}, {"type": "null"}]}, "string", ["c", "null"], False, False),
        ({"type": "STRING", "enum": ["c"], "nullable": True}, "string", ["c", "null"], False, False),
        ({"allOf": [{"enum": ["c", "f"]}, {"enum": ["f", "k"]}]}, "string", ["f"], False, False),
        ({"type": "boolean"}, "boolean", ["true", "false"], False, False),
        ({"type": "List[str]"}, "list", [], False, False),
        ({}, "string", [], False, False),
    ],
)
def test_read_tool_schemas_types_an_argument(read_tools, argument, kind, values, is_open, is_integer):
    schema = read_tools(define_tool(x=argument))["f"].properties["x"]
    assert (schema.kind, get_values(schema), schema.is_open, schema.is_integer) == (kind, values, is_open, is_integer)


@pytest.mark.parametrize(
    ("value", "expected"), [(None, False), (False, False), (True, True), ({"type": "string"}, True)]
)
def test_read_tool_schemas_reports_additional_properties(read_tools, value, expected):
    assert read_tools({"f": WEATHER | {"additionalProperties": value}})["f"].allows_additional is expected


def test_read_tool_schemas_reads_a_map_of_parameters(read_tools):
    arguments = {"type": {"type": "str", "required": True}, "hour": {"type": "int", "required": False}}
    tool = read_tools({"name": "f", "arguments": arguments})["f"]
    assert (list(tool.properties), tool.required) == (["type", "hour"], ("type",))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([{"name": "f", "spec": WEATHER}], "unknown form of tool definition, with the keys name, spec"),
        ([*define_tool(), {"type": "plugin", "plugin": {"name": "g", "parameters": WEATHER}}], "unknown form"),
        ([{"name": "f", "parameters": {"wrapped": WEATHER}}], "tool 'f'.*unknown form"),
        (define_tool(x={"type": "strnig"}), "tool 'f': unknown type 'strnig'"),
        (define_tool(x={"maximun": 3}), "unknown keyword 'maximun'"),
        (define_tool(x={"minimum": "three"}), "properties/x/minimum"),
        (define_tool(x={"pattern": "("}), "not a regular expression"),
        (define_tool(x={"$ref": "#/$defs/absent"}), "is not in this file"),
        (define_tool(x={}) + define_tool(y={}), "two different definitions"),
        ({"g": WEATHER}, "describes none of the tools"),
        ("name: f", "not a JSON Schema"),
    ],
)
def test_read_tool_schemas_rejects_what_it_cannot_enforce(read_tools, document, message):
    with pytest.raises(TreewrightError, match=message):
        read_tools(document)


def test_read_tool_schemas_limits_the_expansion_of_references(read_tools):
    definitions = {str(n): {"properties": {key: {"$ref": f"#/$defs/{n + 1}"} for key in "ab"}} for n in range(40)}
    with pytest.raises(TreewrightError, match="limit of 20,000"):
        read_tools({"f": {"$defs": definitions | {"40": {}}, "$ref": "#/$defs/0"}})


def test_remote_reference_is_never_fetched(read_tools):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        reference = {"$ref": f"http://127.0.0.1:{server.server_port}/unit.json"}
        try:
            with pytest.raises(TreewrightError, match="never fetched"):
                read_tools(define_tool(x=reference))
            with pytest.raises(ProgramError, match="cannot resolve"):
                STYLE.model_copy(update={"constraints": {"f": reference}}).check_constraints(STYLE.parse(format_call()))
        finally:
            server.shutdown()
    assert requests == []


def test_collect_constraints_omits_what_the_grammar_enforces(read_tools):
    tools = read_tools([*define_tool(x={"type": "number", "minimum": 1}, y=WEATHER["$defs"]["Unit"]), {"g": WEATHER}])
    expected = {"type": ["object"], "properties": {"x": {"type": ["number"], "minimum": 1}}}
    assert collect_constraints(tools) == {"f": expected}


@pytest.mark.parametrize(
    ("argument", "valid", "invalid"),
    [
        ({"type": "integer"}, 2, 2.5),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"anyOf": [{"type": "number", "maximum": 9}, {"type": "null"}]}, None, 10),
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"type": "string", "pattern": r"^\p{Lu}{3}$"}, "OSL", "Oslo"),
        ({"type": "STRING", "max_length": "3"}, "abc", "abcd"),
        ({"type": "string", "format": "date"}, "2027-02-28", "2027-02-30"),
        ({"type": "array", "items": {"maximum": 3}, "maxItems": 2}, [1, 2], [1, 4]),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, {"figs": 1}, {"figs": 1.5}),
        ({"anyOf": [{"enum": ["all"]}, {"type": "integer"}]}, "all", "some"),
        ({"properties": {"x": {"$ref": "#/properties/x"}, "n": {"maximum": 1}}}, {"x": {}}, {"x": {"x": {"n": 2}}}),
    ],
)
def test_check_constraints_names_the_argument(read_tools, argument, valid, invalid):
    style = JsonStyle.model_validate_json(STYLE.with_schemas(read_tools(define_tool(x=argument))).model_dump_json())
    style.check_constraints(style.parse(format_call(x=valid)))
    with pytest.raises(ProgramError, match=r"argument 'x\S*' of 'f'"):
        style.check_constraints(style.parse(format_call(x=invalid)))


def test_check_constraints_applies_to_untyped_notations(read_tools):
    style = CallStyle().with_schemas(read_tools(define_tool(n={"type": "integer", "maximum": 9})))
    style.check_constraints(style.parse("g(f(n=9), f(n='nine'))"))
    for text in ("g(f(n=10))", "f(n='10')", "f(n=1, n=10)", "f(n=1.5)"):
        with pytest.raises(ProgramError, match="argument 'n' of 'f'"):
            style.check_constraints(style.parse(text))


def test_with_schemas_enforces_a_type_that_a_target_violates(read_tools):
    tools = read_tools(define_tool(x={"type": "number"}))
    assert STYLE.with_schemas(tools, [format_call(x=5)]).constraints == {}
    style = STYLE.with_schemas(tools, [format_call(x=5), format_call(x="5")])
    with pytest.raises(ProgramError, match="'5' is not of type 'number'"):
        style.check_constraints(style.parse(format_call(x="5")))


def test_with_schemas_decides_which_objects_are_maps(read_tools):
    tools = read_tools(define_tool(a={"additionalProperties": {"type": "number"}}, b={"properties": {"figs": {}}}))
    style = STYLE.model_copy(update={"maps": {"f/b": []}}).with_schemas(tools)
    assert style.maps == {"f/a": []}
    assert list(style.parse(format_call(a={"figs": 1})).children[0].named) == list(
        tools["f"].properties["a"].properties
    )


def test_with_schemas_reads_an_object_argument_as_no_call(read_tools):
    target = format_call(shape={"type": "circle", "radius": 3})
    style = JsonStyle.suggest([target], ["draw something round"])
    assert style.parse(target).children[0].kind == "call"
    tools = read_tools(define_tool(shape={"properties": {"type": {"enum": ["circle"]}, "radius": {}}}))
    assert style.with_schemas(tools).parse(target).children[0].kind == "object"


def test_adapt_schemas_removes_metadata(read_tools):
    entity = {"properties": {"text": {}, "start": {}, "end": {}}, "required": ["text", "start", "end"]}
    target = format_call(entities=[{"text": "Oslo", "start": 3, "end": 7}])
    style = JsonStyle.suggest([target], ["in Oslo"])
    tools = style.adapt_schemas(read_tools(define_tool(entities={"type": "array", "items": entity})))
    adapted = tools["f"].properties["entities"].items
    assert (list(adapted.properties), adapted.required) == (["text"], ("text",))
    assert style.with_schemas(tools, [target]).constraints == {}
