"""Dependency and constituency parses, as parent arrays."""

from typing import Literal, NamedTuple

Layer = Literal["dependency", "constituency"]
Words = tuple[str, ...]
NO_PARENT = -1
FILE_KEYS: dict[Layer, str] = {"dependency": "conllu", "constituency": "brackets"}  # under `syntax` in a config


class Parse(NamedTuple):
    """A tree over a sentence, as each node's parent. The first nodes are the words.

    Dependency: the words are the only nodes, a word's parent is its head, and `labels` holds each word's relation.
    Constituency: after the words comes one node for each of `labels`, in pre-order, without the ROOT above the tree.
    """

    parents: tuple[int, ...]
    labels: tuple[str, ...]


class TreeBuilder:
    """Builds a Parse from the brackets and words of a constituency tree, in left-to-right order."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self.open_nodes: list[int] = []
        self._labels: list[str] = []
        self._word_parents: list[int] = []
        self._parents: list[int] = []

    def open(self, label: str) -> None:
        if self._parent == NO_PARENT and label in ("", "ROOT", "TOP"):
            self.open_nodes.append(NO_PARENT)
            return
        self._parents.append(self._parent)
        self.open_nodes.append(len(self._labels))
        self._labels.append(label)

    def word(self, word: str) -> None:
        self.words.append(word)
        self._word_parents.append(self._parent)

    def close(self) -> None:
        node = self.open_nodes.pop()
        if node == len(self._labels) - 1 >= 0 and self._word_parents[-1:] != [node]:  # it covers no word
            del self._labels[-1], self._parents[-1]

    def parse(self) -> Parse:
        nodes = (*self._word_parents, *self._parents)
        return Parse(tuple(node if node == NO_PARENT else node + len(self.words) for node in nodes), (*self._labels,))

    @property
    def _parent(self) -> int:
        return self.open_nodes[-1] if self.open_nodes else NO_PARENT
