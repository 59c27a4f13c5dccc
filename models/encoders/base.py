"""The encoder interface, and lookup of encoders by name."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from treewright.models.config import ModelConfig
from treewright.models.modules.bilstm import BiLstm
from treewright.models.modules.layers import Dropout
from treewright.models.sources import SourceBatch
from treewright.models.vocabulary import Vocabulary
from treewright.plugins.loader import find_class, parse_options
from treewright.preprocessing.config import Config

BUILT_IN_ENCODERS = {
    "lstm": "treewright.models.encoders.lstm:LstmEncoder",
    "graph": "treewright.models.encoders.graph:GraphEncoder",
}
_MAX_CACHED_EMBEDDINGS = 2048  # their LSTM input projections are cached on first decode: 10 MB at the papers' sizes


class Group(NamedTuple):
    """One type of item that the decoder attends to, such as words or syntax nodes."""

    states: Tensor  # (batch_size, items, encoder_size)
    mask: Tensor  # (batch_size, items), False at padding


class Encoding(NamedTuple):
    groups: list[Group]  # the first group has one item per word, because the decoder copies from it
    summary: Tensor  # (batch_size, encoder_size)


class Encoder(nn.Module, ABC):
    Options: ClassVar[type[Config]] = Config  # schema of `model.options`
    group_count = 1
    fixed_shapes = False  # True if `forward` never synchronizes with the GPU, so a CUDA graph can capture it

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, options: Any) -> None:
        super().__init__()
        self.word_embedding = nn.Embedding(len(vocabulary.words) + 1, config.word_size)
        self.dropout = Dropout(config.encoder_dropout)

    def embed(self, words: Tensor) -> Tensor:
        """Word ids (...), -1 at padding -> embeddings (..., word_size)"""
        embedded: Tensor = self.dropout(self.word_embedding(words.clamp(min=0)))
        return embedded

    @abstractmethod
    def forward(self, batch: SourceBatch) -> Encoding: ...


def encode_words(
    encoder: Encoder, lstm: BiLstm, words: Tensor, features: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Embed `words` (batch_size, max_length), add `features` (batch_size, max_length, word_size) and run `lstm`.

    Returns:
        States (batch_size, max_length, size) and final states (batch_size, size).
    """
    if features is not None:
        return lstm.forward(encoder.embed(words) + features, (words >= 0).sum(1))
    # Equal word ids have equal embeddings, unless dropout is active or a plug-in overrides `embed`.
    is_context_free = (
        type(encoder).embed is Encoder.embed and isinstance(encoder.dropout, Dropout) and not encoder.dropout.active
    )
    if is_context_free and lstm.is_caching and words.is_cpu and _is_cacheable_embedding(encoder.word_embedding):
        return lstm.forward_from_embeddings(encoder.word_embedding.weight, words)
    return lstm.forward(
        encoder.embed(words), (words >= 0).sum(1), words if is_context_free and len(words) > 1 else None
    )


def _is_cacheable_embedding(embedding: nn.Module) -> bool:
    """Whether `embedding` is small, and calling it is equivalent to indexing its weight."""
    if type(embedding) is not nn.Embedding or embedding._forward_hooks or embedding._forward_pre_hooks:
        return False
    return embedding.max_norm is None and embedding.num_embeddings <= _MAX_CACHED_EMBEDDINGS


def build_encoder(config: ModelConfig, vocabulary: Vocabulary) -> Encoder:
    encoder_class: type[Encoder] = find_class(config.encoder, BUILT_IN_ENCODERS, Encoder, "model.encoder")
    return encoder_class(config, vocabulary, parse_options(encoder_class.Options, config.options, "model.options"))
