"""Subtree substitution: data augmentation for languages that copy no spans.

If two pairs differ in exactly one phrase and one subtree, those are interchangeable: "the capital of s0" and "the
capital of the largest state". The substitution is then applied to other pairs that contain that phrase and subtree.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from operator import eq
from random import Random
from typing import Any, NamedTuple

from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.trees import ProgramError, Tree

MIN_CONTEXT_WORDS = 3  # number of words that two sentences must share around the phrase
MAX_SOURCE_PAIRS, MAX_COMPARISONS = 5000, 100  # these limit the search for swaps to seconds

Words = tuple[str, ...]


class _HashableNode(NamedTuple):
    """A hashable tree. List fields are flattened: `shape` has each field's name and, for a list, its length."""

    constructor: str
    shape: tuple[tuple[str, int | None], ...]
    children: tuple[Any, ...]  # nodes, strings and None


class _Fragment(NamedTuple):
    """A phrase and its subtree, or a complete sentence and its tree."""

    words: Words
    node: _HashableNode


def substitute_subtrees(
    pairs: Iterable[tuple[Words, Tree]], language: Language, count: int, random: Random
) -> Iterator[tuple[Words, Tree]]:
    """Sample up to `count` augmented pairs, uniformly over the source pairs that have a swap site."""
    originals = {_Fragment(words, _freeze_tree(language.without_names(tree))): tree for words, tree in pairs}
    examples = random.sample(list(originals), min(len(originals), MAX_SOURCE_PAIRS))
    swaps, existing_sentences = _find_swaps(examples, random), {example.words for example in originals}
    candidates = [(example, sites) for example in examples if (sites := _find_swap_sites(example, swaps))]
    for _ in range(count if candidates else 0):
        example, sites = random.choice(candidates)
        ((index, original, replacements),) = random.choices(sites, [len(replacements) for _, _, replacements in sites])
        replacement = random.choice(replacements)
        prefix, suffix = example.words[:index], example.words[index + len(original.words) :]
        words = prefix + replacement.words + suffix
        if words not in existing_sentences and _get_copied_words(replacement).isdisjoint(prefix + suffix):
            with suppress(ProgramError):  # the replacement has an unbound variable
                yield (
                    words,
                    language.with_names(
                        _unfreeze_tree(_replace_subtree(example.node, original.node, replacement.node)),
                        originals[example],
                    ),
                )


_SwapTable = dict[_HashableNode, dict[Words, list[_Fragment]]]


def _find_swaps(examples: Sequence[_Fragment], random: Random) -> _SwapTable:
    # Keyed by context: the tree with one subtree removed.
    fragments_by_context: defaultdict[int, list[_Fragment]] = defaultdict(list)
    context_ids: dict[Any, int] = {}
    for example in examples:
        pending = [(example.node, -1)]
        for (constructor, shape, children), parent_context in pending:
            for index, child in enumerate(children):
                if isinstance(child, _HashableNode):
                    key = parent_context, constructor, shape, children[:index], children[index + 1 :]
                    pending.append((child, context_id := context_ids.setdefault(key, len(context_ids))))
                    fragments_by_context[context_id].append(_Fragment(example.words, child))
    alternatives: defaultdict[_Fragment, dict[_Fragment, None]] = defaultdict(dict)
    for group in fragments_by_context.values():
        for left in group:
            for right in group if len(group) <= MAX_COMPARISONS else random.sample(group, MAX_COMPARISONS):
                if swap := _find_difference(left, right):
                    alternatives[swap[0]][swap[1]] = alternatives[swap[1]][swap[0]] = None
    swaps: _SwapTable = {}
    for fragment, replacements in alternatives.items():
        swaps.setdefault(fragment.node, {})[fragment.words] = list(replacements)
    return swaps


def _find_difference(left: _Fragment, right: _Fragment) -> tuple[_Fragment, _Fragment] | None:
    """Return the phrases in which two sentences differ, if they align with the minimal differing subtrees."""
    min_length = min(len(left.words), len(right.words))
    prefix_length = _count_common_prefix(left.words, right.words)
    suffix_length = _count_common_prefix(left.words[prefix_length:][::-1], right.words[prefix_length:][::-1])
    if (
        prefix_length + suffix_length < MIN_CONTEXT_WORDS
        or left.words == right.words
        or not _differ_at_root(left.node, right.node)
    ):
        return None
    if prefix_length + suffix_length == min_length:  # pure insertion: include one context word as an anchor
        prefix_length, suffix_length = (
            (prefix_length, suffix_length - 1) if suffix_length else (prefix_length - 1, suffix_length)
        )
    first, second = (
        _Fragment(source.words[prefix_length : len(source.words) - suffix_length], source.node)
        for source in (left, right)
    )
    for example, fragment in ((left, first), (right, second)):
        # Reject a subtree that copies a word from outside the phrase.
        if _get_copied_words(example) != _get_copied_words(fragment):
            return None
    return first, second


def _count_common_prefix(left: Words, right: Words) -> int:
    """Return the length of the common prefix."""
    return sum(takewhile(bool, map(eq, left, right)))


def _differ_at_root(left: _HashableNode, right: _HashableNode) -> bool:
    if left[:2] != right[:2]:
        return True
    differing = [
        child for child, counterpart in zip(left.children, right.children, strict=True) if child != counterpart
    ]
    return len(differing) > 1 or (len(differing) == 1 and not isinstance(differing[0], _HashableNode))


def _find_swap_sites(example: _Fragment, swaps: _SwapTable) -> list[tuple[int, _Fragment, list[_Fragment]]]:
    """Return (start index, fragment, replacements) for each swappable fragment that occurs once in `example`."""
    sites = []
    for node, occurrence_count in Counter(_iter_descendants(example.node)).items():
        for words, replacements in swaps.get(node, {}).items() if occurrence_count == 1 else ():
            starts = [
                index for index in range(len(example.words)) if example.words[index : index + len(words)] == words
            ]
            if len(starts) == 1 and _is_self_contained(example, _Fragment(words, node)):
                sites.append((starts[0], _Fragment(words, node), replacements))
    return sites


def _is_self_contained(example: _Fragment, fragment: _Fragment) -> bool:
    """Whether the rest of the program copies no word from the phrase of `fragment`."""
    remainder = _replace_subtree(example.node, fragment.node, _HashableNode("", (), ()))
    return not _get_copied_words(_Fragment(fragment.words, remainder))


def _get_copied_words(fragment: _Fragment) -> set[str]:
    """Return the words that appear verbatim in the tree, such as names and placeholder tokens."""
    leaves = (
        child
        for node in (fragment.node, *_iter_descendants(fragment.node))
        for child in node.children
        if isinstance(child, str)
    )
    return set(fragment.words).intersection(leaves)


def _iter_descendants(node: _HashableNode) -> Iterator[_HashableNode]:
    for child in node.children:
        if isinstance(child, _HashableNode):
            yield child
            yield from _iter_descendants(child)


def _replace_subtree(value: Any, original: _HashableNode, replacement: _HashableNode) -> Any:
    if not isinstance(value, _HashableNode):
        return value
    return (
        replacement
        if value == original
        else value._replace(children=tuple(_replace_subtree(child, original, replacement) for child in value.children))
    )


def _freeze_tree(tree: Tree) -> _HashableNode:
    fields = tree.fields.items()
    shape = tuple((name, len(field_value) if isinstance(field_value, list) else None) for name, field_value in fields)
    values = (
        value
        for _, field_value in fields
        for value in (field_value if isinstance(field_value, list) else [field_value])
    )
    return _HashableNode(
        tree.constructor, shape, tuple(_freeze_tree(value) if isinstance(value, Tree) else value for value in values)
    )


def _unfreeze_tree(node: _HashableNode) -> Tree:
    values = (_unfreeze_tree(child) if isinstance(child, _HashableNode) else child for child in node.children)
    fields = {
        name: next(values) if length is None else [next(values) for _ in range(length)] for name, length in node.shape
    }
    return Tree(node.constructor, **fields)
