"""Conversion between Python `ast` nodes and trees of python.asdl. Only their differences are handled explicitly."""

import ast
import codecs
import keyword
import re
from functools import cache
from typing import Any

from treewright.preprocessing.asdl import Field, Grammar
from treewright.preprocessing.languages.python_fstrings import make_fstring_node, normalize_fstring_parts
from treewright.preprocessing.trees import ProgramError, Tree

_NUMBER = re.compile(r"(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?j?")
_ESCAPE = re.compile(
    r"""\\(?:[\\'"abfnrtv]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})"""
)
_SINGLETONS = {"True": True, "False": False, "None": None, "Ellipsis": ...}
_CONVERSIONS = {"AsStr": ord("s"), "AsRepr": ord("r"), "AsAscii": ord("a")}
_LIST_FIELDS = {"body", "orelse", "cases", "decorator_list", "type_params", "type_ignores"}

# The node class of each constructor whose name, without `Target` or `Header`, differs from the class name.
_CLASSES = {
    "ChainedAssign": "Assign",
    "BracketedAnnAssign": "AnnAssign",
    "RaiseFrom": "Raise",
    "Keyword": "keyword",
    "DoubleStarKeyword": "keyword",
    "Alias": "alias",
    "AliasAs": "alias",
    "Format": "JoinedStr",
    "MatchName": "MatchAs",
    "ElifHeader": "If",
    "CaseHeader": "match_case",
    "ExceptHeader": "ExceptHandler",
    "ExceptStarHeader": "ExceptHandler",
}


def is_valid_token(primitive: str, token: str) -> bool:
    """Whether Python reads the token as one value of this primitive type."""
    if token.isidentifier() and primitive not in ("string", "number"):
        return not keyword.iskeyword(token)
    match primitive:
        case "string":
            return True
        case "number":
            return bool(_NUMBER.fullmatch(token))
        case "module":
            parts = token.lstrip(".").split(".") if token.strip(".") or not token else []
        case "name":
            parts = token.split(".")
        case _:
            parts = [token]
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)


def escape_string(value: str) -> str:
    """Escape `value` as trees store it: printable, so that it can be a token, and valid Unicode."""
    if value.isprintable() and "\\" not in value:
        return value
    return "".join(char if char.isprintable() and char != "\\" else repr(char)[1:-1] for char in value)


def unescape_string(text: str) -> str:
    """Invert `escape_string`. As in a Python literal, a backslash that starts no escape is literal."""
    return _ESCAPE.sub(lambda match: codecs.decode(match[0].encode(), "unicode_escape"), text)


def node_to_tree(node: Any, type_name: str, grammar: Grammar, constructor: str | None = None) -> Tree:
    """Convert an `ast` node in a field of type `type_name`. `constructor` overrides the node's, for a fragment."""
    if isinstance(node, Tree):
        return node
    if type(node) is ast.Name and type_name == "expr":  # fast path: half of all nodes
        return Tree("Name", id=node.id)
    name, overrides = _describe_node(node, type_name, grammar)
    definition = grammar.constructors.get(constructor or name)
    if definition is None or definition.type != type_name or getattr(node, "type_params", None):
        raise ProgramError(f"this {type(node).__name__} is not valid here in Python 3.11; later syntax is not read")
    tree = Tree(definition.name)
    for field in definition.fields:
        value = overrides[field.name] if field.name in overrides else getattr(node, field.name)
        if value is not None and field.type not in grammar.primitives:
            if field.repeated:
                value = [node_to_tree(item, field.type, grammar) for item in value]
            else:
                value = node_to_tree(value, field.type, grammar)
        tree.fields[field.name] = value
    return tree


def _describe_node(node: Any, type_name: str, grammar: Grammar) -> tuple[str, dict[str, Any]]:
    """Return a node's constructor name, and the fields whose grammar form differs from the node's attributes."""
    name = type(node).__name__
    if type_name == "target":
        return f"{name}Target", {}
    if type_name == "Format":
        return type_name, {"values": normalize_fstring_parts(node)}
    if name in ("Attribute", "Call"):  # fast path for common nodes
        return name, {}

    def convert_expression(value: Any) -> Tree:
        return node_to_tree(value, "expr", grammar)

    def convert_patterns(constructor: str, keys: Any, values: Any) -> dict[str, Any]:
        pairs = zip(keys, values, strict=True)
        return {
            "entries": [
                Tree(constructor, key=key, pattern=node_to_tree(pattern, "pattern", grammar)) for key, pattern in pairs
            ]
        }

    match name:
        case "Constant" if isinstance(node.value, str):
            return "Text" if type_name == "part" else "Str", {"value": escape_string(node.value)}
        case "Constant" if isinstance(node.value, bytes):
            return "Bytes", {"value": escape_string(node.value.decode("latin-1"))}
        case "Constant" if type(node.value) is int:
            return "Number", {"value": repr(node.value)}
        case "Constant":
            return (
                (repr(node.value), {}) if repr(node.value) in _SINGLETONS else ("Number", {"value": ast.unparse(node)})
            )
        case "JoinedStr":
            return name, {"values": normalize_fstring_parts(node)}
        case "FormattedValue":
            conversion = next((Tree(key) for key, code in _CONVERSIONS.items() if code == node.conversion), None)
            return name, {"conversion": conversion}
        case "Assign":
            return (name, {"target": node.targets[0]}) if len(node.targets) == 1 else ("ChainedAssign", {})
        case "AnnAssign" if isinstance(node.target, ast.Name) and not node.simple:
            return "BracketedAnnAssign", {}
        case "Raise" if node.cause:
            return "RaiseFrom", {}
        case "ImportFrom":
            return name, {"module": "." * node.level + (node.module or "")}
        case "alias":
            return "Everything" if node.name == "*" else "AliasAs" if node.asname else "Alias", {}
        case "keyword":
            return "Keyword" if node.arg else "DoubleStarKeyword", {}
        case "comprehension":
            return "AsyncGenerator" if node.is_async else "Generator", {}
        case "FunctionDef" | "AsyncFunctionDef" | "Lambda":
            return name, {"args": _convert_parameters(node.args, grammar)}
        case "Compare":
            pairs = zip(node.ops, node.comparators, strict=True)
            return name, {
                "comparisons": [Tree(type(op).__name__, right=convert_expression(right)) for op, right in pairs]
            }
        case "Dict":
            entries = [
                Tree("Entry", key=convert_expression(key), value=convert_expression(value))
                if key
                else Tree("DoubleStarEntry", value=convert_expression(value))
                for key, value in zip(node.keys, node.values, strict=True)
            ]
            return name, {"entries": entries}
        case "MatchSingleton":
            return "MatchValue", {"value": Tree(repr(node.value))}
        case "MatchAs" if node.pattern is None:
            return "MatchName", {}
        case "MatchMapping":
            return name, convert_patterns("KeyPattern", map(convert_expression, node.keys), node.patterns)
        case "MatchClass":
            return name, convert_patterns("AttributePattern", node.kwd_attrs, node.kwd_patterns)
    return name, {}


def _convert_parameters(node: ast.arguments, grammar: Grammar) -> list[Tree]:
    def convert_expression(value: ast.expr | None) -> Tree | None:
        return node_to_tree(value, "expr", grammar) if value else None

    def convert_parameter(item: ast.arg, default: ast.expr | None) -> Tree:
        if item.annotation:
            return Tree(
                "TypedParameter",
                arg=item.arg,
                annotation=convert_expression(item.annotation),
                default=convert_expression(default),
            )
        return (
            Tree("DefaultParameter", arg=item.arg, default=convert_expression(default))
            if default
            else Tree("Parameter", arg=item.arg)
        )

    positional = [*node.posonlyargs, *node.args]
    parameters = list(
        map(convert_parameter, positional, [*[None] * (len(positional) - len(node.defaults)), *node.defaults])
    )
    if node.posonlyargs:
        parameters.insert(len(node.posonlyargs), Tree("Slash"))
    if node.vararg:
        parameters.append(
            Tree("StarParameter", arg=node.vararg.arg, annotation=convert_expression(node.vararg.annotation))
        )
    elif node.kwonlyargs:
        parameters.append(Tree("Star"))
    parameters += map(convert_parameter, node.kwonlyargs, node.kw_defaults)
    if node.kwarg:
        parameters.append(
            Tree("DoubleStarParameter", arg=node.kwarg.arg, annotation=convert_expression(node.kwarg.annotation))
        )
    return parameters


def tree_to_node(tree: Tree, grammar: Grammar) -> Any:
    """Convert `tree` to an `ast` node; a header gets an empty body.

    Constructors without an `ast` equivalent are returned as (constructor, fields).
    """
    name, definition = tree.constructor, grammar.constructors[tree.constructor]
    if name in ("Name", "NameTarget"):  # fast path: half of all nodes
        return ast.Name(_convert_value(tree.fields["id"], definition.fields[0], grammar), None)  # type: ignore[arg-type]
    fields = {field.name: _convert_value(tree.fields[field.name], field, grammar) for field in definition.fields}
    if definition.type in ("parameter", "comparison", "entry", "KeyPattern", "AttributePattern"):
        return name, fields
    if name in _SINGLETONS:
        return ast.Constant(_SINGLETONS[name])
    if name in _CONVERSIONS:
        return _CONVERSIONS[name]
    pairs = [pair for _, pair in fields.pop("entries")] if "entries" in fields else []
    match name:
        case "Str" | "RawStr" | "Text":
            return ast.Constant(unescape_string(fields["value"]))
        case "Bytes":
            return ast.Constant(unescape_string(fields["value"]).encode("latin-1"))
        case "Number":
            return ast.Constant(ast.literal_eval(fields["value"]))
        case "JoinedStr":
            return make_fstring_node(fields["values"])
        case "Everything":
            return ast.alias("*")
        case "FormattedValue":
            fields["conversion"] = fields["conversion"] or -1
        case "Assign":
            fields["targets"] = [fields.pop("target")]
        case "AnnAssign":
            fields["simple"] = 1
        case "ImportFrom":
            fields["level"] = 0  # the dots stay in the module's name
        case "Generator" | "AsyncGenerator":
            name, fields["is_async"] = "comprehension", name == "AsyncGenerator"
        case "Compare":
            comparisons = fields.pop("comparisons")
            fields["ops"] = [getattr(ast, operator)() for operator, _ in comparisons]
            fields["comparators"] = [pair["right"] for _, pair in comparisons]
        case "Dict":
            fields.update(keys=[pair.get("key") for pair in pairs], values=[pair["value"] for pair in pairs])
        case "MatchMapping":
            fields.update(keys=[pair["key"] for pair in pairs], patterns=[pair["pattern"] for pair in pairs])
        case "MatchClass":
            fields.update(kwd_attrs=[pair["key"] for pair in pairs], kwd_patterns=[pair["pattern"] for pair in pairs])
        case _ if "args" in fields and name != "Call":
            fields["args"] = _build_arguments(fields["args"])
    node_class = _get_node_class(name)
    node = node_class(*[fields.get(field, [] if field in _LIST_FIELDS else None) for field in node_class._fields])
    node.lineno = 0  # `unparse` looks up type comments by it
    return node


@cache
def _get_node_class(constructor: str) -> Any:
    return getattr(ast, _CLASSES.get(constructor) or constructor.removesuffix("Target").removesuffix("Header"))


@cache
def _is_root_only(constructor: str) -> bool:
    return constructor.endswith("Header") or constructor in ("Module", "Decorator", "Clause")


def _convert_value(value: Any, field: Field, grammar: Grammar) -> Any:
    if isinstance(value, Tree):
        if _is_root_only(value.constructor):
            raise ProgramError(f"{value.constructor} can only be a whole program")
        return tree_to_node(value, grammar)
    if isinstance(value, list):
        return [_convert_value(item, field, grammar) for item in value] if value else []
    if value is not None and not is_valid_token(field.type, value):
        raise ProgramError(f"{value!r} is not a valid {field.type} in Python")
    return value


def _build_arguments(parameters: list[tuple[str, dict[str, Any]]]) -> ast.arguments:
    """`unparse` would silently reorder or drop misplaced parameters, so their order is checked here."""
    node = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[], vararg=None, kwarg=None)
    has_star = False
    for name, fields in parameters:
        item, default = ast.arg(fields.get("arg", ""), fields.get("annotation")), fields.get("default")
        if node.kwarg:
            raise ProgramError("no parameter may follow `**`")
        if name == "DoubleStarParameter":
            node.kwarg = item
        elif name in ("Star", "StarParameter") and not has_star:
            has_star, node.vararg = True, item if item.arg else None
        elif name == "Slash" and node.args and not (has_star or node.posonlyargs):
            node.posonlyargs, node.args = node.args, []
        elif name in ("Star", "StarParameter", "Slash") or (node.defaults and not (default or has_star)):
            raise ProgramError("the parameters are out of order")
        elif has_star:
            node.kwonlyargs.append(item)
            node.kw_defaults.append(default)
        else:
            node.args.append(item)
            node.defaults += [default] if default else []
    if has_star and not (node.vararg or node.kwonlyargs):
        raise ProgramError("a bare `*` needs a parameter after it")
    return node
