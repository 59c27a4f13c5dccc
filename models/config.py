"""Configuration of the network, training and beam search."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StrictInt,
    ValidationError,
    model_validator,
)

from treewright.preprocessing.config import Config, CorpusConfig, DecoderKind, ExampleConfig
from treewright.preprocessing.transitions.base import MAX_ACTIONS

Ratio = Annotated[float, Field(ge=0, lt=1)]
EvenSize = Annotated[int, Field(gt=0, multiple_of=2)]


# Ensemble members share their batches and action ids, which these keys determine.
_ENSEMBLE_SHARED_KEYS = {"decoder", "copying", "members", "reconstructor", "options", "word_vectors"}
_ENSEMBLE_SHARED_KEYS |= {"word_dropout", "copy_dropout", "min_word_count", "min_token_count"}
MAX_MEMBERS = 32
MIN_ACTION_LIMIT = 200  # lower bound of the default `beam.max_actions`


class ModelConfig(Config):
    encoder: str = Field("lstm", description="`lstm`, `graph`, or a plug-in as `file.py:Class`.")
    decoder: DecoderKind = Field(
        "asdl", description="`asdl` transitions, a hierarchical `tree`, or a token `sequence`."
    )
    options: dict[str, Any] = Field(default_factory=dict, description="A plug-in encoder's own keys.")
    pretrained: str | None = Field(
        None, min_length=1, description="A Hugging Face name or folder. That encoder reads the words first."
    )
    column_matches: bool = Field(False, description="Mark the words that a question shares with a column's name.")
    members: StrictInt | list[dict[str, Any]] = Field(
        1, description="Networks that are trained side by side and vote; or a list of each one's own `model` keys."
    )
    reconstructor: bool = Field(
        False, description="Also train a small network from programs to sentences, which reranks the beam."
    )

    word_size: PositiveInt = Field(128, description="Size of a word's embedding.")
    encoder_size: EvenSize = Field(256, description="Size of an encoded word or node, both directions together.")
    action_size: PositiveInt = Field(128, description="Size of an action's embedding.")
    field_size: NonNegativeInt = Field(32, description="Size of the frontier field's embedding, under parent feeding.")
    decoder_size: PositiveInt = Field(256, description="Size of the decoder's state and attentional vector.")

    hops: PositiveInt = Field(3, description="Rounds of message passing in the graph encoder.")
    aggregator: Literal["mean", "max", "lstm"] = Field("mean", description="How a node pools its neighbours.")
    bilstm: bool = Field(True, description="Graph nodes start from bi-LSTM features, not from bare embeddings.")
    residual: bool = Field(True, description="Each hop adds to a node's vector. Off, it replaces it, as in the paper.")
    attention: Literal["separate", "uniform", "none"] = Field(
        "separate", description="One attention for each kind of node, one over all nodes, or none."
    )
    parent_feeding: bool = Field(True, description="Feed each step the state that opened its node, and its field.")
    input_feeding: bool = Field(True, description="Feed each step the last attentional vector. No effect on `tree`.")
    copying: bool = Field(True, description="Tokens may be copied from the sentence.")

    dropout: Ratio = Field(0.3, description="Dropout on the attentional vector.")
    encoder_dropout: Ratio = Field(0.0, description="Dropout on word embeddings and encoded nodes.")
    word_dropout: NonNegativeFloat = Field(
        0.25, description="A word seen n times is shown as unknown with chance x / (x + n), which teaches copying."
    )
    copy_dropout: Ratio = Field(0.0, description="Share of examples in which every copied word is shown as unknown.")
    min_word_count: PositiveInt = Field(2, description="Rarer words of the training sentences are unknown.")
    min_token_count: PositiveInt = Field(1, description="Rarer tokens of the training programs can only be copied.")
    word_vectors: str | None = Field(None, description="A GloVe-format file that starts the word embeddings.")

    @property
    def needs_source_tokens(self) -> bool:
        return any(
            member_config.pretrained or member_config.column_matches for member_config in self.build_member_configs()
        )

    def list_pretrained_files(self) -> list[Path]:
        """List the files in the `pretrained` directory; empty if `pretrained` is not a directory."""
        is_directory = self.pretrained and Path(self.pretrained).is_dir()
        return sorted(filter(Path.is_file, Path(str(self.pretrained)).iterdir())) if is_directory else []

    def build_member_configs(self) -> list["ModelConfig"]:
        """Return one config per ensemble member, with that member's overrides applied."""
        if self.members == 1:
            return [self]
        configs, base_values = [], self.model_dump() | {"members": 1}
        for member_number, overrides in enumerate(
            [{}] * self.members if isinstance(self.members, int) else self.members, 1
        ):
            try:
                configs.append(
                    ModelConfig(**base_values | ({"options": {}} if "encoder" in overrides else {}) | overrides)
                )
            except ValidationError as error:
                first_error = error.errors()[0]
                raise ValueError(
                    f"member {member_number}: {'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
                ) from None
        return configs

    @model_validator(mode="after")
    def _validate_members(self) -> Self:
        if not 1 <= (self.members if isinstance(self.members, int) else len(self.members)) <= MAX_MEMBERS:
            raise ValueError(f"members: give 1 to {MAX_MEMBERS}")
        for overrides in self.members if isinstance(self.members, list) else ():
            if shared_keys := sorted(_ENSEMBLE_SHARED_KEYS.intersection(overrides)):
                raise ValueError(f"members: all share '{shared_keys[0]}'; set model.{shared_keys[0]}")
            if overrides.get("encoder", "lstm") not in ("lstm", "graph") or overrides.get("pretrained") is not None:
                raise ValueError("members: one may change `encoder` to lstm or graph, and `pretrained` to null")
        if self.needs_source_tokens and self.members == 1 and self.encoder not in ("lstm", "graph"):
            raise ValueError("pretrained and column_matches go with the lstm and graph encoders; leave them out")
        return self


class TrainConfig(Config):
    epochs: PositiveInt = Field(40, description="Passes over the training pairs.")
    batch_size: PositiveInt = Field(32, description="Pairs a step, all workers together.")
    learning_rate: PositiveFloat = Field(0.003, description="Adam's peak rate. It falls linearly to zero.")
    pretrained_rate: NonNegativeFloat = Field(1e-4, description="That of a pretrained encoder. 0 leaves it as it is.")
    pretrained_epochs: PositiveInt | None = Field(
        None, description="Tune a pretrained encoder only in so many last epochs. Those before cost far less."
    )
    warmup: Ratio = Field(0.05, description="Share of the steps over which the rate rises to its peak.")
    weight_decay: NonNegativeFloat = Field(0.0, description="AdamW's decoupled weight decay.")
    label_smoothing: Ratio = Field(0.0, description="Probability spread over the legal tokens.")
    recombine: Ratio = Field(
        0.0, description="Share of each epoch's pairs that are made anew, by swapping copied spans or subtrees."
    )
    clip_norm: PositiveFloat = Field(5.0, description="Largest norm of a gradient.")
    max_actions: PositiveInt = Field(
        MAX_ACTIONS, description="Pairs with longer programs are left out of training. No shard has a longer one."
    )
    evaluate_every: PositiveInt = Field(5, description="Epochs between scorings of the dev set. The best is kept.")
    workers: PositiveInt = Field(1, description="Data-parallel workers. More than one runs under Ray Train.")
    threads: PositiveInt = Field(1, description="CPU threads a worker.")
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="`auto` takes CUDA devices if torch can use them and the workers fit."
    )

    @model_validator(mode="after")
    def _validate_worker_count(self) -> Self:
        if self.workers > self.batch_size:
            raise ValueError(f"{self.workers} workers cannot share a batch of {self.batch_size}; raise batch_size")
        return self


class BeamConfig(Config):
    width: PositiveInt = Field(5, le=1000, description="Hypotheses kept at each step. 1 is greedy search.")
    max_actions: PositiveInt | None = Field(
        None,
        le=MAX_ACTIONS,
        description="Step limit of a hypothesis. Default: 1.25 times the longest training program, and at least 200.",
    )
    length_penalty: NonNegativeFloat = Field(0.0, description="Rank by log-probability over length to this power.")
    coverage: NonNegativeFloat = Field(
        0.0, description="Cost of lacking a word that programs nearly always hold, or of holding one that they do not."
    )
    reconstruction: NonNegativeFloat = Field(0.3, description="Weight of any `model.reconstructor` in the ranking.")
    prune: bool = Field(False, description="Drop programs whose answer is empty, where the language can run them.")
    min_confidence: float = Field(0.0, ge=0, le=1, description="Abstain if the chance of being right is below this.")

    @property
    def action_limit(self) -> int:
        """`max_actions`, which training sets in the saved model if the config does not."""
        return self.max_actions or MIN_ACTION_LIMIT


class Recipe(Config):
    """All that decides a trained model. It is saved with the model."""

    seed: NonNegativeInt = 0
    corpus: CorpusConfig = CorpusConfig()
    examples: ExampleConfig
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    beam: BeamConfig = BeamConfig()
