"""Settings of the Beam jobs. None of them affects the output."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from treewright.preprocessing.config import Config


class JobConfig(Config):
    workers: PositiveInt = Field(1, description="Processes that share the work, on the local runner.")
    beam_options: tuple[str, ...] = Field((), description="Passed to Beam as they are, such as `--runner=...`.")
    shard_rows: PositiveInt = Field(1000, description="Rows in one unit of work, and so in one shard.")
    retries: NonNegativeInt = Field(2, description="Fresh starts after a worker is killed. Finished shards are kept.")


class PrepareConfig(JobConfig):
    shards: str | None = Field(None, description="Folder or URI that holds shards; by default under TREEWRIGHT_HOME.")
    max_rejected: float = Field(0.05, ge=0, le=1, description="Share of a split's rows above which rejects fail it.")
    record_seconds: PositiveFloat = Field(60, description="A record that takes longer is rejected.")
