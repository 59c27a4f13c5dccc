"""The run config: training, hyperparameter search and tracking settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from treewright.models.config import BeamConfig, ModelConfig, Recipe, TrainConfig
from treewright.pipeline.config import PrepareConfig
from treewright.preprocessing.config import (
    Config,
    CorpusConfig,
    ExampleConfig,
    GraphConfig,
    LanguageConfig,
    SyntaxConfig,
    TextConfig,
)


class Range(Config):
    """An interval to sample from. It holds whole numbers if both ends are whole."""

    low: int | float
    high: int | float
    log: bool = False

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low ({self.low}) must be less than high ({self.high})")
        if self.log and self.low <= 0:
            raise ValueError("a log range must start above 0")
        return self


Values = Annotated[
    Annotated[list[Any], Field(min_length=1), Tag("")] | Annotated[Range, Tag(" ")],
    Discriminator(lambda values: " " if isinstance(values, dict | Range) else ""),
]


class SweepConfig(Config):
    space: dict[str, Values] = Field(
        default_factory=dict, description="For each key to search, a list of values or `{low, high, log}`."
    )
    search: Literal["grid", "random", "optuna"] = Field("grid", description="How settings are drawn from the space.")
    trials: PositiveInt = Field(20, description="Settings that `random` and `optuna` try.")
    seeds: PositiveInt = Field(1, description="Runs of each setting, from `seed` up. Their mean ranks it.")
    holdout: float = Field(
        0.15, gt=0, lt=1, description="`corpus.holdout` of the trials, if nothing else gives a dev set."
    )
    asha: bool = Field(True, description="Stop settings that fall behind, by asynchronous successive halving.")
    grace: PositiveFloat = Field(0.25, description="Runs before ASHA's first cut: 0.25 is a quarter of the first seed.")
    reduction: float = Field(3, gt=1, description="One in this many settings passes each cut.")
    cpus: PositiveFloat | None = Field(None, description="CPUs for each worker of a trial; `train.threads` by default.")
    gpus: float = Field(1, gt=0, le=1, description="Share of a GPU for a one-worker trial, where GPUs are used.")
    concurrency: PositiveInt | None = Field(None, description="Most trials at once; by default, all that fit.")
    minutes: PositiveFloat | None = Field(None, description="Time after which the trials still running are stopped.")


class RayConfig(Config):
    retries: NonNegativeInt = Field(3, description="Times that a lost worker or trial is replaced.")


class TrackingConfig(Config):
    uri: str | None = Field(None, description="MLflow's address; else `MLFLOW_TRACKING_URI`, else SQLite in the home.")
    artifacts: str | None = Field(None, description="Where a new experiment keeps its models, such as an `s3://` URI.")
    storage: str | None = Field(
        None, description="A URI or folder that keeps a copy of checkpoints and models, for any machine to resume from."
    )
    experiment: str = Field("treewright", min_length=1, description="The MLflow experiment.")
    run_name: str | None = Field(None, description="The run's name; by default the preset's or the file's.")
    tags: dict[str, str] = Field(default_factory=dict, description="Tags of the run, and of a sweep's trials.")


class RunConfig(Config):
    """Every key of a YAML config."""

    seed: NonNegativeInt = Field(0, description="Seed of the weights, the batches, dropout and a sweep's search.")
    corpus: CorpusConfig = CorpusConfig()
    language: LanguageConfig
    text: TextConfig = TextConfig()
    syntax: SyntaxConfig = SyntaxConfig()
    graph: GraphConfig = GraphConfig()
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
    beam: BeamConfig = BeamConfig()
    prepare: PrepareConfig = PrepareConfig()
    sweep: SweepConfig = SweepConfig()
    ray: RayConfig = RayConfig()
    tracking: TrackingConfig = TrackingConfig()

    @property
    def recipe(self) -> Recipe:
        """The settings that determine the trained model."""
        graph = None if all(member.encoder == "lstm" for member in self.model.build_member_configs()) else self.graph
        examples = ExampleConfig(language=self.language, text=self.text, syntax=self.syntax, graph=graph)
        return Recipe(
            seed=self.seed, corpus=self.corpus, examples=examples, model=self.model, train=self.train, beam=self.beam
        )
