"""An encoder of your own: gated convolutions over the words, with two config keys.

    treewright train demo/tranx model.encoder=examples/encoder.py:Convolutions model.options.layers=3

Its keys can be swept like any other, as `model.options.layers` in `sweep.space`.
"""

from pydantic import Field, PositiveInt
from torch import nn

from treewright.models.config import ModelConfig
from treewright.models.encoders.base import Encoder, Encoding, Group
from treewright.models.sources import SourceBatch
from treewright.models.vocabulary import Vocabulary
from treewright.preprocessing.config import Config


class ConvolutionOptions(Config):
    layers: PositiveInt = Field(2, description="Layers of convolution.")
    reach: PositiveInt = Field(2, description="Words that a layer sees on each side.")


class Convolutions(Encoder):
    Options = ConvolutionOptions

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, options: ConvolutionOptions) -> None:
        super().__init__(config, vocabulary, options)
        size, reach = config.encoder_size, options.reach
        self.widen = nn.Linear(config.word_size, size)
        self.layers = nn.ModuleList(
            nn.Conv1d(size, 2 * size, 2 * reach + 1, padding=reach) for _ in range(options.layers)
        )

    def forward(self, batch: SourceBatch) -> Encoding:
        mask = batch.words >= 0  # (batch, words)
        states = self.widen(self.embed(batch.words)).mT * mask[:, None]  # (batch, size, words), zero at padding
        for layer in self.layers:
            states = states + nn.functional.glu(layer(states), 1) * mask[:, None]
        return Encoding([Group(states.mT, mask)], summary=states.sum(2) / mask.sum(1, keepdim=True))
