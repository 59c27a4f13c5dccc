"""The encoder-decoder network. In an ensemble, the first member contains the others."""

from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, nn

from treewright.models.automaton import Automaton
from treewright.models.config import ModelConfig
from treewright.models.data.dataset import Batch
from treewright.models.data.reconstruction import SentenceTransitionSystem, build_reconstructor_config
from treewright.models.data.targets import TargetBatch
from treewright.models.decoder.action_decoder import Decoder, DecoderContext
from treewright.models.encoders.base import BUILT_IN_ENCODERS, Encoding, Group, build_encoder, encode_words
from treewright.models.modules.bilstm import BiLstm
from treewright.models.modules.pretrained import PretrainedWordEncoder
from treewright.models.modules.word_features import WordFeatures
from treewright.models.sources import SourceBatch
from treewright.models.tensors.packing import PackingIndex
from treewright.models.vocabulary import Vocabulary
from treewright.preprocessing.transitions.base import TransitionSystem


class Network(nn.Module):
    def __init__(self, ensemble_config: ModelConfig, vocabulary: Vocabulary, system: TransitionSystem) -> None:
        super().__init__()
        config, *other_configs = (
            member_config.model_copy(update={"reconstructor": False})
            for member_config in ensemble_config.build_member_configs()
        )
        self.config, self.vocabulary = config, vocabulary
        self.word_features = WordFeatures(config, vocabulary) if config.needs_source_tokens else None
        self.automaton = Automaton(system, vocabulary, config.copying)
        self.encoder = build_encoder(config, vocabulary)
        self.column_lstm = BiLstm(config.word_size, config.encoder_size) if self.automaton.reads_columns else None
        self.decoder = Decoder(config, self.automaton, self.encoder.group_count + self.automaton.reads_columns)
        self.others = nn.ModuleList(Network(other_config, vocabulary, system) for other_config in other_configs)
        self.members: list[Network] = [self, *cast(Iterable[Network], self.others)]
        self.needs_source_tokens = any(member.word_features for member in self.members)
        self.reconstructor = None
        if ensemble_config.reconstructor:
            if vocabulary.reconstructor is None:
                raise ValueError("the vocabulary lacks the reconstructor's")
            self.reconstructor = Network(
                build_reconstructor_config(ensemble_config), vocabulary.reconstructor, SentenceTransitionSystem()
            )

    def get_pretrained_encoders(self) -> list[PretrainedWordEncoder]:
        return [module for module in self.modules() if isinstance(module, PretrainedWordEncoder)]

    def transformers(self) -> list[nn.Module]:
        """Return the members' pretrained transformers."""
        return [reader.transformer for reader in self.get_pretrained_encoders()]

    def initialize_weights(self) -> None:
        """Xavier-normal initialize every matrix, as in tranX, except in plug-in and pretrained encoders."""
        plugin_encoders = [member.encoder for member in self.members if member.config.encoder not in BUILT_IN_ENCODERS]
        preserved = {
            parameter for module in (*plugin_encoders, *self.transformers()) for parameter in module.parameters()
        }
        preserved -= {plugin.word_embedding.weight for plugin in plugin_encoders}
        for parameter in self.parameters():
            if parameter.dim() > 1 and parameter not in preserved:
                nn.init.xavier_normal_(parameter)

    def encode(self, sources: SourceBatch) -> Encoding:
        """Encode `sources` with this ensemble member only."""
        name_features = None
        if self.word_features is not None:
            features, name_features = self.word_features(sources)
            sources = sources._replace(features=features)
        encoding: Encoding = self.encoder(sources)
        if self.column_lstm is None or sources.columns is None:
            return encoding
        mask = sources.columns[:, :, 0] >= 0
        packing = PackingIndex.from_mask(mask)
        column_word_ids = packing.pack(sources.columns)  # (columns, words)
        inverse = None
        if name_features is not None:
            name_features = packing.pack(name_features)
        elif not column_word_ids.is_cuda:  # column names repeat across tables and across questions
            column_word_ids, inverse = torch.unique(column_word_ids, dim=0, return_inverse=True)
        _, column_states = encode_words(self.encoder, self.column_lstm, column_word_ids, name_features)
        column_states = column_states if inverse is None else column_states.index_select(0, inverse)
        return Encoding([*encoding.groups, Group(packing.unpack(column_states), mask)], encoding.summary)

    def context(self, sources: SourceBatch) -> DecoderContext:
        return self.decoder.prepare(self.encode(sources))

    def forward(
        self, sources: SourceBatch, targets: TargetBatch, reversed_batch: Batch | None = None, smoothing: float = 0.0
    ) -> Tensor:
        """Return the batch loss, weighted by `targets.weights` and averaged over members and any reconstructor."""
        losses = [member.decoder(member.encode(sources), targets, smoothing) for member in self.members]
        loss = (torch.stack(losses).mean(0) * targets.weights).sum()
        if self.reconstructor is None or reversed_batch is None:
            return loss
        return torch.lerp(loss, self.reconstructor(*reversed_batch), 1 / (1 + len(losses)))
