"""How a grammar produces each argument's values, for the report of `init`."""

from treewright.preprocessing.notations.annotations import GrammarAnnotations
from treewright.preprocessing.notations.nodes import LITERAL_NODE_KINDS


def classify_arguments(spellings: GrammarAnnotations) -> dict[str, list[str]]:
    """Return, for each `call.argument` that holds literals, whether they are `copied`, `parsed` or `closed`."""
    arguments = {}
    for constructor in spellings.grammar.constructors.values():
        spelling = spellings.cases[constructor.name]
        for field in constructor.fields if spelling.kind != "value" else ():
            key = spellings.keys[constructor.name][field.name]
            if key != "" and (modes := _list_modes(field.type, spellings)):  # "" holds the extent of a nested intent
                arguments[f"{spelling.text or constructor.name}.{key or field.name}"] = sorted(modes, reverse=True)
    return arguments


def _list_modes(type_name: str, spellings: GrammarAnnotations) -> set[str]:
    if production := spellings.grammar.primitives.get(type_name):
        return {"closed" if production != "span" else "parsed" if spellings.formats[type_name].is_typed else "copied"}
    modes = set()
    for constructor in spellings.grammar.types[type_name]:
        kind = spellings.cases[constructor.name].kind
        if kind == "value":
            modes |= _list_modes(constructor.fields[0].type, spellings)
        elif kind in LITERAL_NODE_KINDS:
            modes.add("closed")
    return modes
