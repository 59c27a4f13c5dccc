"""Synthetic parse errors, for measuring their effect on accuracy."""

import random

from treewright.preprocessing.syntax.parses import NO_PARENT, Layer, Parse, Words


def corrupt_parse(parse: Parse, layer: Layer, words: Words, fraction: float, seed: int) -> Parse:
    """Corrupt `fraction` of the arcs' parents and `fraction` of the labels. The result is still a tree.

    The errors depend only on `words`, `layer` and `seed`. A replacement label is drawn from the same parse, so any tag
    set works. An arc is unchanged if no other parent yields a valid tree, and a part-of-speech tag stays with its word.
    """
    rng = random.Random(repr((seed, layer, words)))
    distinct_labels = sorted(set(parse.labels))
    labels = tuple(
        rng.choice([other for other in distinct_labels if other != label])
        if rng.random() < fraction and len(distinct_labels) > 1
        else label
        for label in parse.labels
    )
    parents = list(parse.parents)
    children: list[set[int]] = [set() for _ in parents]
    for node, parent in enumerate(parents):
        if parent != NO_PARENT:
            children[parent].add(node)
    first_node = 0 if layer == "dependency" else len(words)
    candidate_parents = (
        sorted({parent for parent in parents[first_node:] if parent != NO_PARENT}) if first_node else range(len(words))
    )
    for node in range(first_node, len(parents)):
        old_parent = parents[node]
        # A phrase keeps its last child, or it would cover no word.
        if rng.random() >= fraction or old_parent == NO_PARENT or (first_node and len(children[old_parent]) == 1):
            continue
        subtree = [node]
        for descendant in subtree:
            subtree.extend(children[descendant])
        excluded = {old_parent, *subtree}
        if choices := [candidate for candidate in candidate_parents if candidate not in excluded]:
            parents[node] = rng.choice(choices)
            children[old_parent].remove(node)
            children[parents[node]].add(node)
    return Parse(tuple(parents), labels)
