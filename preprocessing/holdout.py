"""Which pairs of the training split are held out as a dev set."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # shards are read without pydantic
    from treewright.preprocessing.config import CorpusConfig

# Models up to this format hashed each sentence as it was typed, here and in trained_on.npy.
LAST_UNNORMALIZED_FORMAT = 3

_DIACRITICS = re.compile("[\u0300-\u036f]")
_TOKEN = re.compile(r"[a-z]+|\d+|[^\W_]")


@dataclass(frozen=True)
class Holdout:
    """A row's side depends only on its group and the seed."""

    fraction: float
    seed: int
    normalize: bool = True

    @classmethod
    def from_corpus(cls, corpus: "CorpusConfig", model_format: int | None = None) -> "Holdout":
        """The split of a new run or, with `model_format`, the one that a stored model was trained with."""
        is_legacy = model_format is not None and model_format <= LAST_UNNORMALIZED_FORMAT
        return cls(corpus.holdout, corpus.holdout_seed, normalize=bool(corpus.train) and not is_legacy)

    def contains(self, group: str) -> bool:
        key = f"{self.seed}:{_normalize_group(group) if self.normalize else group}"
        digest = hashlib.blake2b(key.encode(errors="replace"), digest_size=8).digest()
        return int.from_bytes(digest) < self.fraction * 2**64


def _normalize_group(text: str) -> str:
    """Drop case, spacing, punctuation and accents: more than any `text` setting does, so all settings share a split.

    Stored models recompute their dev set with this function. A change to it needs a new model format.
    """
    text = _DIACRITICS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return " ".join(_TOKEN.findall(text.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")))
