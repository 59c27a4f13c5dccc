"""Batch parsing of pretokenized sentences with stanza, which is loaded once per process."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

from treewright.preprocessing.syntax.parses import Layer, Parse, TreeBuilder, Words
from treewright.preprocessing.syntax.stanza_models import PROCESSORS, StanzaError, get_models_directory, import_stanza
from treewright.utils.errors import ExampleError

_PIPELINE_LOCK = threading.Lock()  # a pipeline is not thread-safe


def parse_with_stanza(
    sentences: Sequence[Words], language: str, layers: tuple[Layer, ...], fingerprint: str
) -> list[dict[Layer, Parse] | ExampleError]:
    """`fingerprint` identifies the installed models, which are reloaded only if it changes."""
    import_stanza()
    import torch

    with _PIPELINE_LOCK:
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)  # the models are small, and a parse must not depend on the number of cores
        try:
            return _parse_batch(_pipeline(language, layers, fingerprint), sentences, layers)
        finally:
            torch.set_num_threads(thread_count)


@cache
def _pipeline(language: str, layers: tuple[Layer, ...], fingerprint: str) -> Any:
    processors = dict.fromkeys(["tokenize", *(name for layer in layers for name in PROCESSORS[layer])])
    try:
        return import_stanza().Pipeline(
            language,
            dir=str(get_models_directory()),
            processors=",".join(processors),
            tokenize_pretokenized=True,
            download_method=None,
            use_gpu=False,
            logging_level="ERROR",
        )
    except Exception as error:  # a corrupt file can raise any exception
        raise StanzaError(
            f"{get_models_directory()}: stanza cannot load its models ({error}); "
            "delete the damaged one to fetch it anew"
        ) from error


def _parse_batch(
    pipeline: Any, sentences: Sequence[Words], layers: tuple[Layer, ...]
) -> list[dict[Layer, Parse] | ExampleError]:
    try:
        parsed = pipeline([list(words) for words in sentences]).sentences
        if [len(sentence.words) for sentence in parsed] != [len(words) for words in sentences]:
            raise ValueError("it changed the number of words")
        return [{layer: _READERS[layer](sentence) for layer in layers} for sentence in parsed]
    except (ArithmeticError, AssertionError, LookupError, RecursionError, ValueError) as error:
        if len(sentences) == 1:
            return [ExampleError(f"stanza cannot parse the sentence ({error})")]
    midpoint = len(sentences) // 2  # bisect, so that the failing sentence does not affect the others
    return _parse_batch(pipeline, sentences[:midpoint], layers) + _parse_batch(pipeline, sentences[midpoint:], layers)


def _read_dependencies(sentence: Any) -> Parse:
    return Parse(tuple(int(word.head) - 1 for word in sentence.words), tuple(word.deprel for word in sentence.words))


def _read_constituents(sentence: Any) -> Parse:
    tree, stack = TreeBuilder(), [sentence.constituency]
    while stack:
        node = stack.pop()
        if node is None:
            tree.close()
        elif node.children:
            tree.open(node.label)
            stack += [None, *reversed(node.children)]
        else:
            tree.word(node.label)
    if len(tree.words) != len(sentence.words):
        raise ValueError("its tree has other leaves than the words")
    return tree.parse()


_READERS = {"dependency": _read_dependencies, "constituency": _read_constituents}
