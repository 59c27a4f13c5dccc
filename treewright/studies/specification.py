"""The table YAML format: a grid of configs, and claims that compare its cells."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeFloat, PositiveInt, ValidationError

from treewright.config.keys import flatten_config
from treewright.config.loader import (
    PRESETS_DIRECTORY,
    ConfigError,
    Overrides,
    compose_yaml,
    load_config,
    resolve_config_paths,
    yaml_to_builtin,
)
from treewright.config.schema import RunConfig
from treewright.models.config import BeamConfig
from treewright.preprocessing.config import Config
from treewright.studies.fingerprints import hash_recipe

TableSource = str | os.PathLike[str]
NameList = Annotated[tuple[str, ...], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


class _TableSection(Config):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class CellSettings(_TableSection):
    """What a table, a column or a row says of its cells. A row's word beats a column's, and a column's the table's."""

    preset: str | None = None  # or a YAML file
    corpus: str | None = None  # with `system`, the two halves of a preset's name
    system: str | None = None
    set: dict[str, Any] = Field(default_factory=dict)
    beam: dict[str, Any] = Field(default_factory=dict)  # beam search overrides for test evaluation only
    seeds: PositiveInt = 3
    measure: str = "exact_match"
    margin: NonNegativeFloat = 1  # points below the published figure that still count as reproducing it
    source: str | None = None


class RowSettings(CellSettings):
    published: dict[str, float] = Field(default_factory=dict)  # by column, in percent
    only: NameList = ()  # the columns that this row has; empty means all


class Claim(_TableSection):
    """`higher` and `lower` name two rows, compared in each column, or two columns, compared in each row."""

    says: str
    higher: str
    lower: NameList
    within: NameList = ()


class _TableFile(CellSettings):
    title: str | None = None
    notes: str = ""
    plot: str | None = None  # x-axis label; the row names are the x values
    costs: bool = False  # show each cell's parameter count and timings
    rows: dict[str, RowSettings] = Field(min_length=1)
    columns: dict[str, CellSettings] = Field(default_factory=lambda: {"score": CellSettings()}, min_length=1)
    claims: tuple[Claim, ...] = ()


@dataclass(frozen=True)
class StudyCell:
    row: str
    column: str
    preset: str
    overrides: dict[str, Any]  # the table's overrides, then the command's
    config: RunConfig
    beam: dict[str, Any]  # only the keys that differ from the config's
    seeds: range
    measure: str
    margin: float
    published: float | None
    source: str | None

    @cached_property
    def recipe(self) -> str:
        return hash_recipe(self.config)


@dataclass(frozen=True)
class Contrast:
    says: str
    higher: StudyCell
    lower: StudyCell


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    notes: str
    plot: str | None
    costs: bool
    rows: list[str]
    columns: list[str]
    cells: dict[tuple[str, str], StudyCell]
    contrasts: list[Contrast]

    def part(self, rows: Sequence[str], columns: Sequence[str]) -> list[StudyCell]:
        """Return the cells that match the `rows` and `columns` patterns. An empty sequence matches all."""
        rows, columns = _match_names(rows, self.rows, "row"), _match_names(columns, self.columns, "column")
        if cells := [cell for cell in self.cells.values() if cell.row in rows and cell.column in columns]:
            return cells
        raise ConfigError(f"{self.name} has no cell in those rows and columns; name others")


def _match_names(patterns: Sequence[str], names: list[str], axis_name: str) -> list[str]:
    selected = []
    for pattern in patterns:
        matches = (
            [pattern] if pattern in names else [name for name in names if fnmatchcase(name.lower(), pattern.lower())]
        )
        if not matches:
            raise ConfigError(f"no {axis_name} is named '{pattern}'; use {_format_names(names)}, or a pattern with *")
        selected += matches
    return selected or names


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def list_builtin_tables() -> list[str]:
    return sorted(f"tables/{file.stem}" for file in PRESETS_DIRECTORY.glob("tables/*.yaml"))


def is_table(source: TableSource) -> bool:
    """Return whether `source` refers to a table, as opposed to a config or a run."""
    file = Path(source).expanduser()
    if not os.path.isfile(file):
        return os.fspath(source).startswith("tables/") and not os.path.exists(file)
    root = compose_yaml(file.read_bytes(), str(file))
    return isinstance(root, yaml.MappingNode) and any(name.value in ("rows", "columns") for name, _ in root.value)


def load_table(source: TableSource, overrides: Overrides = ()) -> Study:
    """Load a built-in table or a YAML file. `overrides` apply to every cell."""
    name, file = os.fspath(source), Path(source).expanduser()
    if not os.path.isfile(file):
        if name not in list_builtin_tables():
            raise ConfigError(
                f"'{name}' is neither a YAML file nor a table; the tables are {', '.join(list_builtin_tables())}"
            )
        file = PRESETS_DIRECTORY / f"{name}.yaml"
    table = _read_table_file(file)
    cells = {}
    for row_name, row in table.rows.items():
        _validate_names([*row.published, *row.only], table.columns, f"{file}: row '{row_name}'")
        for column in (column for column in table.columns if column in (row.only or table.columns)):
            try:
                cells[row_name, column] = _build_cell(table, row_name, column, file.resolve().parent, overrides)
            except ConfigError as error:
                raise ConfigError(f"{file}: row '{row_name}', column '{column}': {error}") from None
    if table.plot and not all(row.replace(".", "", 1).isdecimal() for row in table.rows):
        raise ConfigError(f"{file}: plot needs rows that are named by numbers, as `rows: {{model.hops: [1, 2]}}` are")
    contrasts = [
        contrast for claim in table.claims for contrast in _build_contrasts(claim, table, cells, f"{file}: claims")
    ]
    title, rows, columns = table.title or name, [*table.rows], [*table.columns]
    return Study(name, title, table.notes, table.plot, table.costs, rows, columns, cells, contrasts)


def _read_table_file(file: Path) -> _TableFile:
    root = compose_yaml(file.read_bytes(), str(file))
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(f"{file}:1: a table is lines of `key: value`, with `rows` and `columns`")
    _reject_duplicate_keys(root, file)
    content = yaml_to_builtin(root, as_text=False)
    for axis in ("rows", "columns"):
        if isinstance(content.get(axis), dict):
            content[axis] = _expand_axis(content[axis])
    try:
        return _TableFile.model_validate(content)
    except ValidationError as error:
        first_error = error.errors()[0]
    hint = "unknown key; config keys go under `set`" if first_error["type"] == "extra_forbidden" else first_error["msg"]
    raise ConfigError(f"{file}: {'.'.join(map(str, first_error['loc']))}: {hint}")


def _reject_duplicate_keys(node: Any, file: Path) -> None:
    if not isinstance(node, yaml.MappingNode):
        return
    for index, (key, value) in enumerate(node.value):
        if any(key.value == previous_key.value for previous_key, _ in node.value[:index]):
            raise ConfigError(f"{file}:{key.start_mark.line + 1}: '{key.value}' is there twice; keep one")
        _reject_duplicate_keys(value, file)


def _expand_axis(axis: Mapping[str, Any]) -> dict[str, Any]:
    """Expand `key: [values]` into one row or column per value, named after that value."""
    layers: dict[str, Any] = {}
    for name, layer in axis.items():
        if isinstance(layer, list):
            layers |= {str(value) if len(axis) == 1 else f"{name}={value}": {"set": {name: value}} for value in layer}
        else:
            layers[name] = {} if layer is None else layer
    return layers


def _build_cell(table: _TableFile, row: str, column: str, base_directory: Path, overrides: Overrides) -> StudyCell:
    merged_fields: dict[str, Any] = {"set": {}, "beam": {}}
    for layer in (table, table.columns[column], table.rows[row]):
        layer_fields = layer.model_dump(include=layer.model_fields_set & CellSettings.model_fields.keys())
        if layer_fields.get("system") and not layer.preset:
            merged_fields.pop("preset", None)
        merged_fields |= layer_fields | {
            key: merged_fields[key] | flatten_config(layer_fields.get(key, {})) for key in ("set", "beam")
        }
    settings = CellSettings(**merged_fields)
    if not (settings.preset or (settings.corpus and settings.system)):
        raise ConfigError("give it a `preset`, or a `corpus` and a `system`")
    preset = settings.preset or f"{settings.corpus}/{settings.system}"
    base = base_directory / preset if (base_directory / preset).is_file() else preset
    config = load_config(
        base, {key: resolve_config_paths(value, key, base_directory) for key, value in settings.set.items()}
    )
    config = load_config(config, overrides)
    command_overrides = (
        flatten_config(overrides)
        if isinstance(overrides, Mapping)
        else dict(override.split("=", 1) for override in overrides)
    )
    beam_config: BeamConfig = load_config(config, {"beam": settings.beam}).beam if settings.beam else config.beam
    return StudyCell(
        row,
        column,
        preset,
        settings.set | command_overrides,
        config,
        {key: value for key, value in beam_config if value != getattr(config.beam, key)},
        range(config.seed, config.seed + settings.seeds),
        settings.measure,
        settings.margin,
        table.rows[row].published.get(column),
        settings.source,
    )


def _validate_names(names: Iterable[str], valid_names: Mapping[str, Any], location: str) -> None:
    for name in names:
        if name not in valid_names:
            raise ConfigError(f"{location}: '{name}' is not one of {_format_names(valid_names)}")


def _build_contrasts(
    claim: Claim, table: _TableFile, cells: Mapping[tuple[str, str], StudyCell], location: str
) -> list[Contrast]:
    _validate_names([claim.higher], table.rows | table.columns, location)
    compares_rows = claim.higher in table.rows
    compared_axis, other_axis = (table.rows, table.columns) if compares_rows else (table.columns, table.rows)
    _validate_names(claim.lower, compared_axis, location)
    _validate_names(claim.within, other_axis, location)
    contrasts = []
    for lower in claim.lower:
        for other_name in claim.within or other_axis:
            pair = [
                cells.get((name, other_name) if compares_rows else (other_name, name)) for name in (claim.higher, lower)
            ]
            if pair[0] and pair[1]:
                if pair[0].measure != pair[1].measure:
                    raise ConfigError(f"{location}: '{claim.higher}' and '{lower}' have different measures")
                contrasts.append(Contrast(claim.says, pair[0], pair[1]))
    return contrasts
