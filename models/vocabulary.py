"""A model's vocabularies of words, node labels and program tokens."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from treewright.preprocessing.config import Config
from treewright.preprocessing.values.casing import fold_text

UNKNOWN = 0  # the id of an unknown word or label
NUMERAL = "<numeral>"  # if the vocabulary contains this word, unknown numerals map to it
PREFIX, SUFFIX = "<prefix>", "<suffix>"  # likewise for an unknown affix


class PretrainedSpec(Config):
    """A pretrained encoder but for its weights, so that a saved model needs no download."""

    settings: dict[str, Any]  # its config.json
    tokeniser: str  # its tokenizer.json


class Vocabulary(Config):
    words: list[str]
    labels: list[str]
    tokens: list[str]
    tokens_of_type: dict[str, list[int]]  # per primitive type, the token ids observed in training
    holding_odds: tuple[float, ...] = ()  # copy log-odds by word id (see `coverage`); empty before format 3
    pretrained: PretrainedSpec | None = None
    reconstructor: "Vocabulary | None" = None
    ignores_case: bool = False  # if so, `words` has one form of each word
    # Fields whose copied words a later field copies again in some training pair. None disables the span mask.
    reusable_fields: tuple[str, ...] | None = None
    # PREFIX or SUFFIX, for the `fold_text` of each affix that is split off words.
    affix_classes: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_log_odds_length(self) -> Self:
        if len(self.holding_odds) not in (0, len(self.words) + 1):
            raise ValueError("holding_odds does not fit words")
        return self

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return assign_ids(map(fold_text, self.words) if self.ignores_case else self.words, UNKNOWN + 1)

    def get_word_id(self, word: str) -> int:
        return self.word_ids.get(fold_text(word) if self.ignores_case else word) or self.get_unknown_id(word)

    def get_unknown_id(self, word: str) -> int:
        """Return the id that `word` has if it is unknown."""
        if word in (NUMERAL, PREFIX, SUFFIX):
            return self.word_ids.get(word, UNKNOWN)
        word_class = NUMERAL if is_numeral(word) else self.affix_classes.get(fold_text(word))
        return self.word_ids.get(word_class, UNKNOWN) if word_class else UNKNOWN

    def get_label_id(self, label: str) -> int:
        return self.label_ids.get(label, UNKNOWN)

    @cached_property
    def label_ids(self) -> dict[str, int]:
        return assign_ids(self.labels, UNKNOWN + 1)


def is_numeral(word: str) -> bool:
    """Whether `word` starts with a digit or a minus sign and a digit. The tokenizer writes numerals in digits."""
    return word.removeprefix("-")[:1].isdecimal()


def assign_ids(names: Iterable[str], first_id: int = 0) -> dict[str, int]:
    """Map each of `names` to a consecutive id, starting at `first_id`."""
    return {name: index for index, name in enumerate(names, first_id)}
