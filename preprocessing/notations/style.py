"""A notation's syntax and its corpus-specific options, which are stored as `language.options`."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field

from treewright.preprocessing.notations.nodes import NodeKind, ProgramNode
from treewright.preprocessing.notations.schemas.constraints import (
    check_arguments,
    collect_constraints,
    find_calls,
    node_to_instances,
)
from treewright.preprocessing.notations.spans.matcher import CopyOptions, SpanMatcher
from treewright.preprocessing.trees import MAX_DEPTH, ProgramError

if TYPE_CHECKING:
    from treewright.preprocessing.notations.schemas.tool_schemas import Schema

STRING = r"""'(?:[^'\\]|\\.|'')*+'|"(?:[^"\\]|\\.|"")*+\""""
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"'}


class Style(CopyOptions):
    literal: ClassVar[NodeKind] = "bare"  # default kind of a constant or span without an annotation
    keyed: ClassVar[bool] = False  # whether call arguments are named by default
    choices: ClassVar[dict[str, tuple[Any, ...]]] = {}  # by layout option, the values that `fit` tries

    constraints: dict[str, dict[str, Any]] = Field(
        default_factory=dict, description="For each tool, the JSON Schema keywords that the grammar cannot enforce."
    )

    @abstractmethod
    def parse(self, text: str) -> ProgramNode:
        """Parse `text`, or raise ProgramError."""

    @abstractmethod
    def spell(self, node: ProgramNode) -> str:
        """Serialize `node` without validating the result."""

    @classmethod
    def suggest(cls, targets: Sequence[str], sentences: Sequence[str]) -> Self:
        """Infer the options that affect parsing from a corpus."""
        return cls()

    @property
    def copies_only(self) -> bool:
        """Whether every literal is a span of the sentence."""
        return False

    def locate(self, node: ProgramNode, matcher: SpanMatcher) -> ProgramNode:
        """Set the `offsets` of the literals whose position in the sentence the program itself determines."""
        return node

    def arrange(self, node: ProgramNode, matcher: SpanMatcher) -> ProgramNode:
        """Complete the decoded program `node` with information from the sentence, such as slot order."""
        return node

    def adapt_schemas(self, tools: Mapping[str, "Schema"]) -> dict[str, "Schema"]:
        """Return the schemas of `tools` without the keys that `parse` removes."""
        return dict(tools)

    def with_schemas(self, tools: Mapping[str, "Schema"], targets: Sequence[str] = ()) -> Self:
        """Return a copy with the options that the schemas of `tools` imply. It may parse `targets` differently."""
        return self.model_copy(update={"constraints": self.constraints | collect_constraints(tools)})

    def check_constraints(self, node: ProgramNode) -> None:
        """Raise ProgramError, naming the argument, if the program `node` violates `constraints`."""
        if not self.constraints:
            return
        for tool_name, call in find_calls(node):
            if tool_name in self.constraints:
                self._check_call(tool_name, call, self.constraints[tool_name])

    def _check_call(self, tool_name: str, call: ProgramNode, schema: dict[str, Any]) -> None:
        for arguments in node_to_instances(call, schema):
            check_arguments(tool_name, arguments, schema, is_typed=False)

    def write(self, node: ProgramNode) -> str:
        """Serialize `node`, and raise ProgramError if the text does not parse back to it."""
        text = self.spell(node)
        if self.parse(text).identity() != node.identity():
            raise ProgramError(f"a copied value does not fit its place in {text}")
        return text

    def read(self, text: str) -> ProgramNode | None:
        """Parse `text`, or return None if it is invalid."""
        try:
            return self.parse(text)
        except (ProgramError, RecursionError):
            return None

    def fit(self, targets: Sequence[str]) -> Self:
        """Return a copy with the layout options that reproduce the most `targets` exactly."""
        parsed = [(node, text) for text in targets if (node := self.read(text))]

        def score_style(style: Style) -> tuple[int, int]:
            # The common prefix length breaks ties while another option is still wrong.
            outputs = [(style.spell(node), text) for node, text in parsed]
            return sum(output == text for output, text in outputs), sum(
                _get_common_prefix_length(output, text) for output, text in outputs
            )

        best_style = self
        for key, values in 2 * list(self.choices.items()):
            best_style = max(
                [best_style, *(best_style.model_copy(update={key: value}) for value in values)], key=score_style
            )
        return best_style


class QuotingStyle(Style):
    quote: Literal["'", '"'] = Field('"', description="The mark around a string.")
    swap_quotes: bool = Field(False, description="Put a string that holds that mark inside the other, as Python does.")
    double_quotes: bool = Field(False, description="Write that mark twice inside a string, as Prolog and SQL do.")

    def quoted(self, text: str) -> str:
        other_quote = "'\""[self.quote == "'"]
        quote_character = (
            other_quote if self.swap_quotes and self.quote in text and other_quote not in text else self.quote
        )
        escapes = {ord(_ESCAPES[name]): f"\\{name}" for name in ("n", "t", "\\", quote_character)}
        return (
            quote_character
            + text.translate(escapes | {ord(quote_character): 2 * quote_character} if self.double_quotes else escapes)
            + quote_character
        )


def uses_doubled_quotes(targets: Sequence[str]) -> bool:
    """Whether the targets escape a quote by doubling it more often than with a backslash."""
    strings = [string for target in targets for string in re.findall(STRING, target, re.DOTALL)]
    escapes = [(string[0], escape) for string in strings for escape in re.findall(r"\\.|''|\"\"", string[1:-1])]
    return (
        sum((escape == 2 * quote_character) - (escape == "\\" + quote_character) for quote_character, escape in escapes)
        > 0
    )


def unquote_string(string: str, *, doubled: bool = False) -> str:
    """Return the value of the quoted `string`. With `doubled`, a doubled quote character is an escaped quote."""
    pattern = rf"\\(.)|{string[0]}({string[0]})" if doubled else r"\\(.)()"
    return re.sub(pattern, lambda match: match[2] or _ESCAPES.get(match[1], match[0]), string[1:-1])


def check_depth(depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise ProgramError(f"the program nests deeper than the limit of {MAX_DEPTH}")


def _get_common_prefix_length(left: str, right: str) -> int:
    return next(
        (index for index, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), min(len(left), len(right))
    )
