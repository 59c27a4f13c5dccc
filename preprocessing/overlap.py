"""When two pairs are the same pair to a model."""

from collections.abc import Hashable

from treewright.preprocessing.config import TextConfig
from treewright.preprocessing.languages.base import Language
from treewright.preprocessing.tokenization import tokenize_sentence
from treewright.utils.errors import ExampleError


def normalize_pair(text: str, target: str, config: TextConfig, language: Language) -> tuple[str, str]:
    """The sentence as the model's words, case-folded, and the program in its canonical form.

    A pair that the model cannot read is returned unchanged.
    """
    try:
        sentence, program = tokenize_sentence(text, config), language.canonical(language.read_checked(target))
    except ExampleError:
        return text, target
    return " ".join([*sentence.words, *sentence.markers.values()]).casefold(), _serialize(program)


def _serialize(value: Hashable) -> str:
    """The same text in every process: the order of a set depends on PYTHONHASHSEED."""
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(_serialize, value)))}}}"
    return f"({','.join(map(_serialize, value))})" if isinstance(value, tuple) else repr(value)
