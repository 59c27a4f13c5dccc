"""Request and response schemas. Their descriptions appear in the OpenAPI page."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    StrictBool,
    StrictInt,
    model_validator,
)

from treewright.preprocessing.sentences import CellValue
from treewright.server.config import RequestLimits

MAX_COLUMNS = 256
MAX_CELLS = 500_000
MAX_EXPLAIN_LENGTH = 2000  # characters; the attention matrix has actions x words entries


def _reject_lone_surrogates(text: str) -> str:
    return text.encode().decode()  # JSON can contain a lone surrogate, which a response cannot encode


Text = Annotated[str, AfterValidator(_reject_lone_surrogates)]
JsonRow = Annotated[list[StrictBool | StrictInt | float | Text | None], Field(fail_fast=True)]
JsonRows = Annotated[list[JsonRow], Field(fail_fast=True)]
EXAMPLE_TEXT = "which books did austen write"


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class TableBody(RequestBody):
    name: Text = "table"
    columns: list[Text] = Field(min_length=1, max_length=MAX_COLUMNS, fail_fast=True)
    types: list[Literal["text", "real"]] | None = Field(
        None, max_length=MAX_COLUMNS, description="By default each column is typed from its cells, as in a file."
    )
    rows: JsonRows | None = Field(None, description="With rows, each program comes with its `answer`.")

    @model_validator(mode="after")
    def _validate_shape(self) -> Self:
        if len({name.casefold() for name in self.columns}) < len(self.columns):
            raise ValueError("two columns have the same name; rename one")
        if self.types is not None and len(self.types) != len(self.columns):
            raise ValueError(f"give {len(self.columns)} types, one a column, or none")
        for row_number, row in enumerate(self.rows or (), 1):
            if len(row) != len(self.columns):
                raise ValueError(f"row {row_number} has {len(row)} cells for {len(self.columns)} columns")
        return self


def _validate_file_name(name: str) -> str:
    if not name.strip(".") or len(name.encode()) > 255 or re.search(r"[/\\\0]|^[A-Za-z]:", name):
        raise ValueError(f"{name[:80]!r} is not a file name; send one without a directory, such as sales.xlsx")
    return name


class FileBody(RequestBody):
    name: Annotated[Text, AfterValidator(_validate_file_name)] = Field(description="Its extension selects the format.")
    content: Base64Bytes = Field(description="The file's bytes, in base64.")
    table_name: Text | None = Field(None, max_length=1000, pattern="^[^\0]*$", description="Which table of a database.")


class ParseOptions(RequestBody):
    k: PositiveInt = Field(1, description="Programs for each sentence.")
    table: TableBody | None = Field(None, description="The table that the questions are about.")
    csv: Text | None = Field(None, description="Or that table as CSV or TSV text, with a header.")
    file: FileBody | None = Field(None, description="Or any file that `predict --table` reads.")
    reference_time: Text | None = Field(
        None, description="The ISO 8601 date or date-time that relative dates count from; default: the server's time."
    )

    @model_validator(mode="after")
    def _validate_single_table(self) -> Self:
        if sum(source is not None for source in (self.table, self.csv, self.file)) > 1:
            raise ValueError("send only one of `table`, `csv` and `file`")
        return self


class ParseRequest(ParseOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [{"text": EXAMPLE_TEXT, "k": 1}]})
    text: Text


class BatchParseRequest(ParseOptions):
    model_config = ConfigDict(json_schema_extra={"examples": [{"texts": [EXAMPLE_TEXT], "k": 1}]})
    texts: list[Text] = Field(fail_fast=True)


class ExplainRequest(ParseRequest):
    text: Text = Field(max_length=MAX_EXPLAIN_LENGTH)


class CandidateBody(BaseModel):
    output: str
    score: float = Field(description="Log-probability.")
    answer: list[CellValue] | None = Field(None, description="Where the program can be run.")


CONFIDENCE_DESCRIPTION = "The chance that the best program is right, if the model was trained with a dev set."


class ParseResponse(BaseModel):
    """The line that `treewright predict --json` prints: the best program, or an `error`."""

    text: str
    output: str | None = None
    score: float | None = None
    confidence: float | None = Field(None, description=CONFIDENCE_DESCRIPTION)
    answer: list[CellValue] | None = None
    candidates: list[CandidateBody] | None = Field(
        None, description="All of the programs, best first, if k found several."
    )
    error: str | None = None


class BatchParseResponse(BaseModel):
    results: list[ParseResponse] = Field(description="One a sentence, in order.")


class ActionStepBody(BaseModel):
    step: int = Field(description="From 1.")
    action: str
    field: str = Field(description="The field that the action fills.")
    parent: int | None = Field(description="The step that opened its node.")
    depth: int
    item: int | None = Field(description="The item that it may copy.")


class ExplainedCandidateBody(CandidateBody):
    tree: str = Field(description="SVG.")
    steps: list[ActionStepBody]
    attention: list[list[float]] | None = Field(description="At each step, the weight of each item.")


class SourceItemBody(BaseModel):
    label: str
    kind: Literal["word", "syntax", "column"]


class ExplainResponse(BaseModel):
    text: str
    markers: dict[str, str] = Field(description="Each word that stands for a value, and that value.")
    items: list[SourceItemBody] = Field(description="What the decoder attends to.")
    graph: str = Field(description="SVG. A node's `data-item` is its place in `items`.")
    candidates: list[ExplainedCandidateBody]
    confidence: float | None = Field(description=CONFIDENCE_DESCRIPTION)


class HealthResponse(BaseModel):
    status: Literal["ok"] = "ok"
    sentences: int = Field(description="Parsed since the server started.")
    batches: int = Field(description="Calls of the model that they took.")


class ModelInfo(BaseModel):
    corpus: str | None
    language: str
    encoder: str
    decoder: str
    fingerprint: str = Field(description="Of the rows that the model was trained on.")
    dev_scores: dict[str, float]
    reads_tables: bool
    columns: list[str] | None = Field(description="Of the table that is used when a request brings none.")
    limits: RequestLimits


class ErrorResponse(BaseModel):
    error: str
