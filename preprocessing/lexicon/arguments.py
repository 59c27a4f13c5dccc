"""The arguments that take their values from the lexicon, so that a word copied from the sentence is invalid there."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from treewright.preprocessing.asdl import Grammar
from treewright.preprocessing.lexicon.mentions import contains_value
from treewright.preprocessing.lexicon.readings import Lexicon, WordNormalizer
from treewright.preprocessing.sentences import Sentence, TextSpan
from treewright.preprocessing.transitions.base import Action, ActionKind
from treewright.preprocessing.trees import Tree, get_field_values


class _CopiedValue(NamedTuple):
    field: str  # `Constructor.field`
    argument: str  # the field with its parent, since one field such as `Entity.name` serves many predicates
    words: tuple[str, ...]


def learn_closed_arguments(
    examples: Iterable[tuple[Tree, Sentence]], grammar: Grammar, lexicon: Lexicon, normalizer: WordNormalizer
) -> dict[str, bool]:
    """Return whether each argument that copies from the sentence is closed. `examples` have masked trees.

    An argument is closed if it copies only placeholders, and most of their values differ from their phrases.
    """
    verbatim_values = {entry.value for entry in lexicon.entries if entry.value == entry.phrase}
    placeholder_values: defaultdict[str, set[str]] = defaultdict(set)
    open_arguments: set[str] = set()
    for tree, sentence in examples:
        for field, argument, words in _walk_copied_values(tree, grammar, sentence):
            if not _is_placeholder(words, sentence, normalizer):
                open_arguments.update((field, argument))
                continue
            value = sentence.markers[words[0]]
            placeholder_values[field].add(value)
            placeholder_values[argument].add(value)
            if contains_value(_get_text(words, sentence), value):
                verbatim_values.add(value)
    is_closed = {name: 2 * len(values & verbatim_values) < len(values) for name, values in placeholder_values.items()}
    return dict(sorted((is_closed | dict.fromkeys(open_arguments, False)).items()))


def find_unlisted_phrase(
    tree: Tree, grammar: Grammar, sentence: Sentence, lexicon: Lexicon, normalizer: WordNormalizer
) -> str | None:
    """Return the first text that the masked `tree` copies into a closed argument instead of a placeholder."""
    for field, argument, words in _walk_copied_values(tree, grammar, sentence):
        is_closed = lexicon.closed_arguments.get(argument, lexicon.closed_arguments.get(field))
        if is_closed and not _is_placeholder(words, sentence, normalizer):
            return _get_text(words, sentence)
    return None


def find_reused_phrase(actions: Iterable[Action], sentence: Sentence, normalizer: WordNormalizer) -> str | None:
    """Return the first phrase whose placeholder occurs more often in `actions` than in `sentence`."""
    for token, count in Counter(action.value for action in actions if action.kind != ActionKind.SYMBOL).items():
        if _is_placeholder((token,), sentence, normalizer) and count > sentence.words.count(token):
            return _get_text((token,), sentence)
    return None


def _is_placeholder(words: tuple[str, ...], sentence: Sentence, normalizer: WordNormalizer) -> bool:
    return len(words) == 1 and words[0] in sentence.markers and normalizer.type_of(words[0]) is not None


def _get_text(words: tuple[str, ...], sentence: Sentence) -> str:
    """Return `words` as they were typed."""
    offsets = dict(zip(sentence.words, sentence.spans, strict=True))
    return " ".join(sentence.text[slice(*offsets[word])] if word in offsets else word for word in words)


def _walk_copied_values(tree: Tree, grammar: Grammar, sentence: Sentence, parent: str = "") -> Iterator[_CopiedValue]:
    fields = grammar.constructors[tree.constructor].fields
    # In a generic application, such as `Apply(predicate, arguments)`, the predicate and an index identify an argument.
    has_head = len(fields) > 1 and grammar.primitives.get(fields[0].type) == "token" and not fields[0].cardinality
    for field in fields:
        name = f"{tree.constructor}.{field.name}"
        for index, value in enumerate(get_field_values(tree[field.name])):
            position = f"{name}[{tree[fields[0].name]},{index}]" if has_head and field.repeated else name
            if isinstance(value, Tree):
                yield from _walk_copied_values(value, grammar, sentence, position)
                continue
            words = value.words if isinstance(value, TextSpan) else tuple(value.split(" "))
            if any(word in sentence.words for word in words):
                yield _CopiedValue(name, f"{parent}/{position}", words)
