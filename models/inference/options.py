"""The inputs of parsing that only some models accept: a table and a reference time. This module imports no torch."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Any

from treewright.models.serialization.model_card import GRAMMAR_FILE, check_plugins_allowed, read_card
from treewright.preprocessing.asdl import read_grammar
from treewright.preprocessing.languages.base import Language, load_language
from treewright.utils.errors import TreewrightError

ReferenceTime = datetime | date | str  # a string is ISO 8601
REFERENCE_TIME_OPTION = "--reference-time (reference_time=)"


class OptionError(TreewrightError):
    """The caller passed an option that is invalid, or that does not apply to the model."""


def read_model_language(model_directory: Path, load_options: Mapping[str, Any]) -> Language:
    """A model's language, without importing torch. `load_options` are the keywords of `load`."""
    card = read_card(model_directory)
    check_plugins_allowed(model_directory, card, bool(load_options.get("plugins")))
    return load_language(card.recipe.examples.language, read_grammar(model_directory / GRAMMAR_FILE))


def can_execute(language: Language) -> bool:
    kind = type(language)
    return kind.execute is not Language.execute or kind.has_answer is not Language.has_answer


def check_table_applies(language: Language, option_name: str = "--table (table=)") -> None:
    """A table is used to select columns and to run programs."""
    grammar = language.grammar
    field_types = (field.type for constructor in grammar.constructors.values() for field in constructor.fields)
    if not (can_execute(language) or "column" in map(grammar.primitives.get, field_types)):
        raise OptionError(f"{option_name} does not apply: this model's language uses no table; remove the option")


def parse_reference_time(
    value: ReferenceTime, language: Language, option_name: str = REFERENCE_TIME_OPTION
) -> datetime:
    """Return the wall-clock time that `value` states, without its UTC offset. A date is its midnight."""
    if not language.resolves_dates:
        raise OptionError(f"{option_name} does not apply: this model has no date or time arguments; remove the option")
    with suppress(ValueError):
        # `isoformat` also rejects pandas.NaT, which is an instance of datetime.
        if isinstance(value, date | str):
            text = value.strip() if isinstance(value, str) else value.isoformat()
            return datetime.fromisoformat(text).replace(tzinfo=None)
    raise OptionError(
        f"{option_name} is {value!r:.80}; pass an ISO 8601 date or date-time, such as 2026-03-14 or 2026-03-14T09:30"
    )
