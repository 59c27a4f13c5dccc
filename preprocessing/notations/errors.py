"""Errors for syntactically valid programs that need a production that their inferred grammar is missing."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from treewright.preprocessing.asdl import Constructor, Field
from treewright.preprocessing.notations.nodes import ProgramNode
from treewright.preprocessing.trees import ProgramError
from treewright.utils.errors import TreewrightError

if TYPE_CHECKING:
    from treewright.preprocessing.shards import Reject

_MISSING_PRODUCTION_MESSAGE = re.compile(r"the grammar has no (.+); `treewright init --update` adds it", re.DOTALL)
MAX_LISTED_PRODUCTIONS = 20

ExtensionKind = Literal["value", "field", "optional", "repeated", "arity"]


class MissingProductionError(ProgramError):
    """The grammar does not cover `node`. `extension_kind` is the kind of change that would cover it."""

    def __init__(
        self,
        missing: str,
        extension_kind: ExtensionKind,
        node: ProgramNode,
        type_name: str,
        owner: Constructor | None,
        field: Field | None,
    ) -> None:
        super().__init__(f"the grammar has no {missing}; `treewright init --update` adds it")
        self.missing, self.extension_kind, self.node = missing, extension_kind, node
        self.type_name, self.owner, self.field = type_name, owner, field

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return ProgramError, (str(self),)


def check_missing_productions(rejects: Iterable["Reject"]) -> None:
    """Raise if any training pair was rejected for a missing production: even a rare new intent must be learned."""
    rejects_by_production: dict[str, list[Reject]] = {}
    for reject in rejects:
        if match := _MISSING_PRODUCTION_MESSAGE.search(reject.reason):
            rejects_by_production.setdefault(match[1], []).append(reject)
    if not rejects_by_production:
        return
    lines = [
        f"  {production}: {len(rows)} of the rows, first {rows[0].source}:{rows[0].line}"
        for production, rows in rejects_by_production.items()
    ]
    overflow_lines = (
        [f"  and {len(lines) - MAX_LISTED_PRODUCTIONS} more"] if len(lines) > MAX_LISTED_PRODUCTIONS else []
    )
    source = next(iter(rejects_by_production.values()))[0].source
    fix = f"Run `treewright init {source} --output DIR --update`, where DIR holds the config. It keeps your edits."
    raise TreewrightError(
        "\n".join(
            ["The training pairs use what the grammar lacks:", *lines[:MAX_LISTED_PRODUCTIONS], *overflow_lines, fix]
        )
    )
