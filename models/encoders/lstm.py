"""The bi-LSTM encoder of TRANX (§2.3), Seq2Seq and Seq2Tree."""

from typing import Any

from treewright.models.config import ModelConfig
from treewright.models.encoders.base import Encoder, Encoding, Group, encode_words
from treewright.models.modules.bilstm import BiLstm
from treewright.models.sources import SourceBatch
from treewright.models.vocabulary import Vocabulary


class LstmEncoder(Encoder):
    fixed_shapes = True

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, options: Any) -> None:
        super().__init__(config, vocabulary, options)
        self.lstm = BiLstm(config.word_size, config.encoder_size)

    def forward(self, batch: SourceBatch) -> Encoding:
        states, summary = encode_words(self, self.lstm, batch.words, batch.features)
        return Encoding([Group(self.dropout(states), batch.words >= 0)], summary)
