"""Python 3.11: statements, and fragments such as `else:` or a decorator."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import is_not
from pathlib import Path
from typing import Literal

import pydantic

from treewright.preprocessing.asdl import Field, Grammar
from treewright.preprocessing.config import Config
from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.languages.python_ast import escape_string, is_valid_token, node_to_tree, unescape_string
from treewright.preprocessing.languages.python_source import (
    detokenize_source,
    parse_python,
    read_source,
    tokenize_source,
    write_source,
)
from treewright.preprocessing.sentences import Sentence
from treewright.preprocessing.tokenization import PLACEHOLDER_PATTERN
from treewright.preprocessing.trees import ProgramError, Tree, get_field_values, map_primitives

_NAME_CONSTRUCTORS = {"expr": "Name", "target": "NameTarget"}
_DOT = "\u1427"  # a letter that replaces dots, so that a dotted name stays one token
_INNER_DOT = re.compile(r"(?<=\w)\.")
_ESCAPED_INNER_DOT = re.compile(rf"(?<=\w){_DOT}")  # after a quote, `_DOT` tags a raw string instead
_BLEU_TOKEN = re.compile(r"[A-Za-z0-9_]+?(?:(?<=[a-z])(?=[A-Z])|(?![A-Za-z0-9_]))|\S")


class PythonOptions(Config):
    main_measure: Literal["exact_match", "bleu"] = pydantic.Field(
        "exact_match", description="The measure that chooses among epochs and settings."
    )
    copy_expressions: bool = pydantic.Field(
        True, description="Copy a dotted name or a quoted expression of the sentence in one step."
    )


class Python(Language):
    grammar_file = Path(__file__).with_suffix(".asdl")
    Options = PythonOptions

    def __init__(self, grammar: Grammar, options: PythonOptions) -> None:
        super().__init__(grammar, options)
        self.main_measure = options.main_measure

    def read(self, text: str) -> Tree:
        return read_source(text, self.grammar)

    def write(self, tree: Tree) -> str:
        return write_source(tree, self.grammar)

    def to_tokens(self, tree: Tree) -> list[str]:
        raw = self.grammar.constructors.get("RawStr")

        def escape_value(field: Field, value: str) -> str:
            if raw and field is raw.fields[0]:
                return f"{_DOT} {value}"
            return _INNER_DOT.sub(_DOT, value) if "." in value and field.type in ("name", "module") else value

        source = self.write(map_primitives(tree, self.grammar, escape_value))
        tokens = tokenize_source(source)
        return [_ESCAPED_INNER_DOT.sub(".", token) for token in tokens] if _DOT in source else tokens

    def from_tokens(self, tokens: Sequence[str]) -> Tree:
        def read_raw(node: Tree, _: str) -> Tree | None:
            is_raw = node.constructor == "Str" and node["value"].startswith(f"{_DOT} ")
            return Tree("RawStr", value=node["value"][2:]) if is_raw else None

        escaped_tokens = [token.replace(".", _DOT) if is_valid_token("name", token) else token for token in tokens]
        tree = self._rewrite_nodes(self.read_checked(detokenize_source(escaped_tokens)), read_raw)
        return map_primitives(tree, self.grammar, lambda _, value: value.replace(_DOT, "."))

    def accepts(self, primitive: str, token: str) -> bool:
        return is_valid_token(primitive, token)

    def suits(self, tree: Tree, sentence: Sentence) -> bool:
        """Reject a program that has a placeholder that is not in `sentence`."""
        values = (
            value
            for node in tree.walk()
            for field_value in node.fields.values()
            for value in get_field_values(field_value)
        )
        words = (word for value in values if isinstance(value, str) for word in value.split(" "))
        return all(
            word in sentence.markers or word in sentence.text for word in filter(PLACEHOLDER_PATTERN.fullmatch, words)
        )

    def mask(self, tree: Tree, sentence: Sentence) -> Tree:
        placeholders = {value: placeholder for placeholder, value in sentence.markers.items()}
        strings = {escape_string(unescape_string(value)): placeholder for value, placeholder in placeholders.items()}
        raw_strings = {escape_string(value): placeholder for value, placeholder in placeholders.items()}
        expressions = self._find_expressions(sentence) if self.options.copy_expressions else []
        expression_constructors = {expression.constructor for _, expression in expressions}

        def mask_node(node: Tree, type_name: str) -> Tree | None:
            if node.constructor in ("Str", "Bytes", "Text") and node["value"] in strings:
                return Tree(node.constructor, value=strings[node["value"]])
            if node.constructor == "Str" and node["value"] in raw_strings:
                return Tree("RawStr", value=raw_strings[node["value"]])
            if node.constructor not in expression_constructors:
                return None
            return next(
                (
                    Tree(_NAME_CONSTRUCTORS[type_name], id=word)
                    for word, expression in expressions
                    if expression == node
                ),
                None,
            )

        def mask_value(field: Field, value: str) -> str:
            placeholder = value if field.type in ("string", "number") else placeholders.get(value, value)
            # In "name is the value under the 'name' key", the variable is the word, not the placeholder.
            return value if placeholder.startswith("str_") and value in sentence.words else placeholder

        if placeholders or expressions:
            tree = self._rewrite_nodes(tree, mask_node)
        return map_primitives(tree, self.grammar, mask_value) if placeholders else tree

    def unmask(self, tree: Tree, sentence: Sentence) -> Tree:
        placeholders = sentence.markers

        def restore_value(field: Field, value: str) -> str:
            if field.type != "string":
                return placeholders.get(value, value)
            return escape_string(unescape_string(" ".join(placeholders.get(word, word) for word in value.split(" "))))

        def restore_raw(node: Tree, _: str) -> Tree | None:
            if node.constructor != "RawStr":
                return None
            return Tree(
                "Str", value=" ".join(escape_string(placeholders.get(word, word)) for word in node["value"].split(" "))
            )

        def expand_name(node: Tree, type_name: str) -> Tree | None:
            if node.constructor in _NAME_CONSTRUCTORS.values() and not is_valid_token("identifier", node["id"]):
                # If it does not parse, the name stays and `write` rejects it.
                candidates = _parse_expression(node["id"], self.grammar)
                return next((candidate for candidate in candidates if self._get_type(candidate) == type_name), None)
            return None

        return self._rewrite_nodes(
            map_primitives(self._rewrite_nodes(tree, restore_raw), self.grammar, restore_value), expand_name
        )

    def corpus_scores(self, golds: Sequence[str], outputs: Sequence[str | None]) -> dict[str, float]:
        """CoNaLa's BLEU: four-gram, unsmoothed, from 0 to 100."""
        from sacrebleu.metrics.bleu import BLEU

        def tokenize_texts(texts: Sequence[str | None]) -> list[str]:
            return [" ".join(tokenize_for_bleu(text or "")) for text in texts]

        bleu = BLEU(tokenize="none", smooth_method="none", force=True)
        return {"bleu": bleu.corpus_score(tokenize_texts(outputs), [tokenize_texts(golds)]).score if golds else 0.0}

    def _get_type(self, tree: Tree) -> str:
        return self.grammar.constructors[tree.constructor].type

    def _find_expressions(self, sentence: Sentence) -> list[tuple[str, Tree]]:
        """Return (word, tree) for each word or placeholder that denotes an expression other than a single name."""
        expressions = []
        for word in dict.fromkeys(word for word in sentence.words if "." in word or word in sentence.markers):
            source = sentence.markers.get(word, word)
            if (word in sentence.markers and not source.isidentifier()) or (
                "." in word and is_valid_token("name", word)
            ):
                expressions += [(word, tree) for tree in _parse_expression_cached(source, self.grammar)]
        return expressions

    def _rewrite_nodes(self, tree: Tree, transform: Callable[[Tree, str], Tree | None]) -> Tree:
        """Replace nodes top-down by `transform(node, type_name)` unless it is None. Unchanged subtrees are shared."""
        if replacement := transform(tree, self.grammar.constructors[tree.constructor].type):
            return replacement
        fields = tree.fields
        for name, field_value in tree.fields.items():
            if isinstance(field_value, Tree):
                if (child := self._rewrite_nodes(field_value, transform)) is not field_value:
                    fields = fields | {name: child}
            elif field_value and isinstance(field_value, list) and isinstance(field_value[0], Tree):
                children = [self._rewrite_nodes(item, transform) for item in field_value]
                if any(map(is_not, children, field_value)):
                    fields = fields | {name: children}
        return tree if fields is tree.fields else Tree(tree.constructor, **fields)


def _parse_expression(source: str, grammar: Grammar) -> list[Tree]:
    """Parse `source` as an expression and as an assignment target, and return the valid trees."""
    trees = []
    with suppress(ProgramError):
        node = parse_python(source.strip(), "eval").body
        for type_name in _NAME_CONSTRUCTORS:
            with suppress(ProgramError, RecursionError, ValueError):
                trees.append(node_to_tree(node, type_name, grammar))
    return trees


# Consecutive sentences mention the same names. The cached trees are shared: use them only for comparison.
_parse_expression_cached = lru_cache(maxsize=1024)(_parse_expression)


def tokenize_for_bleu(code: str) -> list[str]:
    """Tokenize as CoNaLa's scorer does: each symbol is a token, camelCase is split, and all quotes are equal."""
    return ["`" if token in "'\"" else token for token in _BLEU_TOKEN.findall(code)]
