"""Load a run config from a preset or YAML file, the configs that it extends, and `key=value` overrides."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError

from treewright.config.keys import (
    SWEEP_SPACE_KEY,
    find_nearest_key,
    flatten_config,
    get_config_field,
    get_config_fields,
    is_map,
    is_section,
    join_key,
    unflatten_config,
)
from treewright.config.schema import Range, RunConfig
from treewright.plugins.loader import get_plugin_file
from treewright.utils.errors import TreewrightError

ConfigSource = str | os.PathLike[str] | RunConfig
Overrides = Sequence[str] | Mapping[str, Any]

PRESETS_DIRECTORY = Path(str(files("treewright"))) / "presets"
# Keys whose values are paths. A plug-in's `file.py:Class` is detected by its syntax instead.
PATH_KEYS = {
    *("corpus.train", "corpus.dev", "corpus.test", "language.grammar", "text.lexicon"),
    *("syntax.conllu", "syntax.brackets", "model.word_vectors", "prepare.shards", "tracking.storage"),
}
MAX_VALUES = 100_000  # YAML aliases can expand a small file exponentially

_NULLS = {"", "~", "null", "Null", "NULL"}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


class ConfigError(TreewrightError):
    """A config is unreadable, or has an invalid key or value."""


@dataclass(frozen=True)
class _ConfigEntry:
    key: str
    value: Any
    location: str  # prefix for error messages
    base_directory: Path  # for resolving relative paths


def list_presets() -> list[str]:
    configs = (file for file in PRESETS_DIRECTORY.glob("*/*.yaml") if file.parent.name != "tables")
    return sorted(f"{file.parent.name}/{file.stem}" for file in configs)


def load_config(source: ConfigSource, overrides: Overrides = ()) -> RunConfig:
    """Load `source` (a preset, YAML file or RunConfig) and apply `overrides`.

    `overrides` is a sequence of `key=value` strings or a mapping with dotted keys.
    """
    if isinstance(source, RunConfig):
        entries = list(_mapping_to_entries(source.model_dump(exclude_unset=True)))
    else:
        file = _find_config_file(os.fspath(source), Path.cwd(), "")
        name = f"{file.parent.name}/{file.stem}"
        entries = [*_mapping_to_entries({"tracking.run_name": name}), *_read_config_file(file, ())]
    entries += _parse_overrides(overrides)
    return _validate_entries(
        _merge_entries(entries), "the config" if isinstance(source, RunConfig) else os.fspath(source)
    )


def _find_config_file(name: str, base_directory: Path, location: str) -> Path:
    file = base_directory / Path(name).expanduser()
    if file.is_file():
        return file.resolve()
    if name in list_presets():
        return PRESETS_DIRECTORY / f"{name}.yaml"
    raise ConfigError(
        f"{location}'{name}' is neither a YAML file nor a preset; the presets are {', '.join(list_presets())}"
    )


def _read_config_file(file: Path, derived_files: tuple[Path, ...]) -> list[_ConfigEntry]:
    try:
        root = compose_yaml(file.read_bytes(), str(file))
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from None
    if not isinstance(root, yaml.MappingNode):
        raise ConfigError(f"{file}:1: a config is lines of `key: value`, such as `extends: geo/tranx`")
    entries: dict[str, _ConfigEntry] = {}
    for entry in _node_to_entries(root, "", f"{file}:{{line}}", file.parent):
        if entry.key in entries:
            raise ConfigError(f"{entry.location}: '{entry.key}' is also set at {entries[entry.key].location}; keep one")
        entries[entry.key] = entry
    extends_entry = entries.pop("extends", None)
    if extends_entry is None:
        return list(entries.values())
    base_file = _find_config_file(str(extends_entry.value), file.parent, f"{extends_entry.location}: ")
    if base_file in (*derived_files, file):
        raise ConfigError(f"{extends_entry.location}: {base_file} ends up extending itself; remove one `extends`")
    return [*_read_config_file(base_file, (*derived_files, file)), *entries.values()]


def _parse_overrides(overrides: Overrides) -> Iterator[_ConfigEntry]:
    if isinstance(overrides, Mapping):
        yield from _mapping_to_entries(overrides)
        return
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not (key and equals):
            raise ConfigError(f"'{override}' is no override; write key=value, such as train.epochs=10")
        location = "the command line"
        # Only a list, a map or a quoted string is parsed as YAML; elsewhere `#` and `: ` are literal.
        is_yaml = text.startswith(("[", "{", '"', "'"))
        node = compose_yaml(text, f"the value of {key}") if is_yaml else yaml.ScalarNode("", text)
        yield from _node_to_entries(node, key, location, Path.cwd())


def _mapping_to_entries(values: Mapping[str, Any]) -> Iterator[_ConfigEntry]:
    for key, value in flatten_config(values).items():
        yield _ConfigEntry(key, os.fspath(value) if isinstance(value, os.PathLike) else value, "", Path.cwd())


def compose_yaml(source: str | bytes, name: str) -> Any:
    """Parse `source` into a YAML node graph without constructing Python objects. `name` is for error messages."""
    try:
        root = yaml.compose(source, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{name}:{line}: not valid YAML: {error.problem}; check indents and quotes") from None
    except (yaml.YAMLError, RecursionError):
        raise ConfigError(f"{name}: not YAML text; save it as UTF-8, nested only a few levels deep") from None
    pending = [(root, 0)]
    for count, (node, depth) in enumerate(pending):
        if count > MAX_VALUES or depth > 32 or len(pending) > MAX_VALUES:
            raise ConfigError(f"{name}: holds over {MAX_VALUES} values or 32 levels; check its aliases")
        if isinstance(node, yaml.CollectionNode):
            children = [value for _, value in node.value] if isinstance(node, yaml.MappingNode) else node.value
            pending += [(value, depth + 1) for value in children]
    return root


def _node_to_entries(node: Any, key: str, location: str, base_directory: Path) -> Iterator[_ConfigEntry]:
    target_key = key.removeprefix(f"{SWEEP_SPACE_KEY}.")
    names = [str(name.value) for name, _ in node.value] if isinstance(node, yaml.MappingNode) else None
    if names is None or (target_key != key and set(names) & set(Range.model_fields)):
        node_location = location.replace("{line}", str(node.start_mark.line + 1 if node.start_mark else 1))
        yield _ConfigEntry(
            key, yaml_to_builtin(node, _is_string_key(target_key) and names is None), node_location, base_directory
        )
        return
    for index, (name, value) in enumerate(node.value):
        child_key = join_key(key, names[index])
        if names[index] in names[:index]:
            raise ConfigError(
                f"{location.replace('{line}', str(name.start_mark.line + 1))}: '{child_key}' is set twice; keep one"
            )
        yield from _node_to_entries(value, child_key, location, base_directory)


def _is_string_key(key: str) -> bool:
    field = get_config_field(key)
    allowed_types = (field.annotation, *get_args(field.annotation)) if field else (str,)
    return str in allowed_types and Any not in allowed_types and key != SWEEP_SPACE_KEY


def _is_numeric_key(key: str) -> bool:
    field = get_config_field(key)
    return field is not None and field.annotation in (int, float)


def yaml_to_builtin(node: Any, as_text: bool) -> Any:
    """Convert `node` to built-in types: scalars stay strings if `as_text`, and otherwise follow JSON's rules.

    YAML 1.1's rules would parse `no` as false and `1e-3` as a string.
    """
    if isinstance(node, yaml.SequenceNode):
        return [yaml_to_builtin(item, as_text) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        return {str(name.value): yaml_to_builtin(item, as_text) for name, item in node.value}
    text = node.value
    if node.style is None and text in _NULLS:
        return None
    if as_text or node.style is not None:
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def _merge_entries(entries: Sequence[_ConfigEntry]) -> dict[str, _ConfigEntry]:
    """Return the last entry for each key. A null value clears a map, or removes one of its entries."""
    merged: dict[str, _ConfigEntry] = {}
    for entry in entries:
        key, location = entry.key, f"{entry.location}: " if entry.location else ""
        target_key = key.removeprefix(f"{SWEEP_SPACE_KEY}.")
        field = get_config_field(target_key)
        if field is None and is_section(target_key):
            if entry.value is None:
                continue
            raise ConfigError(
                f"{location}'{target_key}' is a section; "
                f"set a key in it, such as {find_nearest_key(target_key + '.name')}"
            )
        if field is None:
            raise ConfigError(
                f"{location}unknown key '{target_key}'; the nearest known one is '{find_nearest_key(target_key)}'"
            )
        if isinstance(entry.value, bool) and _is_numeric_key(key):
            raise ConfigError(f"{location}{key}: Input should be an integer or other number, not {entry.value}")
        for replaced_key in [
            other_key for other_key in merged if other_key.startswith(f"{key}.") or key.startswith(f"{other_key}.")
        ]:
            del merged[replaced_key]
        if entry.value is None and (is_map(field) or target_key != key):
            merged.pop(key, None)
        else:
            merged[key] = _ConfigEntry(
                key, resolve_config_paths(entry.value, target_key, entry.base_directory), location, entry.base_directory
            )
    return merged


def resolve_config_paths(value: Any, key: str, base_directory: Path) -> Any:
    """Resolve the paths in `value` against `base_directory`, so that they do not depend on the working directory."""
    if isinstance(value, list | tuple):
        return [resolve_config_paths(item, key, base_directory) for item in value]
    if not isinstance(value, str) or "://" in value:
        return value
    path = os.path.normpath(base_directory / os.path.expanduser(value))
    # `model.pretrained` is a Hugging Face model name, unless a directory with that name exists.
    is_model_directory = key == "model.pretrained" and bool(value) and os.path.isdir(path)
    return path if key in PATH_KEYS or get_plugin_file(value) or is_model_directory else value


def _validate_entries(entries: Mapping[str, _ConfigEntry], source: str) -> RunConfig:
    try:
        return RunConfig.model_validate(unflatten_config({key: entry.value for key, entry in entries.items()}))
    except ValidationError as error:
        first_error = error.errors()[0]
    key = functools.reduce(join_key, (part for part in map(str, first_error["loc"]) if part.strip()), "")
    if (parent_key := key.rpartition(".")[0]) in get_config_fields() and not is_map(get_config_fields()[parent_key]):
        key = key if isinstance(first_error["loc"][-1], int) else parent_key  # the last part is a union member's type
    related_entries = [
        entry for name, entry in entries.items() if f"{name}.".startswith(f"{key}.") or key.startswith(f"{name}.")
    ]
    location = related_entries[-1].location if related_entries else f"{source}: "
    if first_error["type"] == "missing":
        raise ConfigError(
            f"{location}set '{find_nearest_key(key + '.name') if is_section(key) else key}', which has no default"
        )
    input_suffix = "" if isinstance(first_error["input"], dict) else f", not {first_error['input']!r}"
    raise ConfigError(f"{location}{key}: {first_error['msg'].removeprefix('Value error, ')}{input_suffix}")
