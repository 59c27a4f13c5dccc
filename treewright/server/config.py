"""Per-request limits of the server."""

from pydantic import Field, PositiveInt

from treewright.preprocessing.config import Config

MAX_BYTES, MAX_SENTENCES, MAX_K = 2**20, 256, 20


class RequestLimits(Config):
    max_bytes: PositiveInt = Field(MAX_BYTES, description="Of a request's body.")
    max_sentences: PositiveInt = Field(MAX_SENTENCES, description="In one request.")
    max_k: PositiveInt = Field(MAX_K, le=1000, description="Programs for each sentence.")
