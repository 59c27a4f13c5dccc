"""The result types of `Parser.parse`."""

from dataclasses import dataclass
from typing import Any

from treewright.preprocessing.sentences import CellValue, Sentence
from treewright.preprocessing.transitions.base import Action
from treewright.preprocessing.trees import Tree


@dataclass(frozen=True, slots=True)
class Candidate:
    output: str
    tree: Tree
    actions: list[Action]
    score: float  # log-probability
    answer: list[CellValue] | None = None  # execution result, if the language has an executor
    attention: list[list[float]] | None = None  # with_attention only: (actions, words + syntax nodes + columns)
    score_adjustment: float = 0.0  # added to `score` when the candidates of several readings are ranked together

    def record(self) -> dict[str, Any]:
        return {"output": self.output, "score": self.score} | ({} if self.answer is None else {"answer": self.answer})


@dataclass(frozen=True, slots=True)
class Parse:
    """The programs for one sentence, best first; or no candidates and an `error`."""

    text: str
    candidates: tuple[Candidate, ...] = ()
    error: str | None = None
    sentence: Sentence | None = None  # the tokenized input and its graph
    confidence: float | None = None  # probability that the best program is correct, if the model had a dev set

    @property
    def abstained(self) -> bool:
        """Whether the best program was missing a value, or its confidence was below `beam.min_confidence`."""
        return not self.candidates and self.confidence is not None

    @property
    def output(self) -> str | None:
        return self.candidates[0].output if self.candidates else None

    @property
    def score(self) -> float | None:
        return self.candidates[0].score if self.candidates else None

    def record(self) -> dict[str, Any]:
        """Return the JSON line that `treewright predict` prints."""
        confidence_field = {} if self.confidence is None else {"confidence": self.confidence}
        if not self.candidates:
            return {"text": self.text, "error": self.error} | confidence_field
        candidates_field = (
            {"candidates": [candidate.record() for candidate in self.candidates]} if len(self.candidates) > 1 else {}
        )
        return {"text": self.text} | self.candidates[0].record() | confidence_field | candidates_field
