"""Dotted config keys such as `model.hops`: enumeration, field lookup, and conversion to and from nested maps."""

import difflib
import functools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, get_origin

from pydantic.fields import FieldInfo

from treewright.config.schema import RunConfig
from treewright.preprocessing.config import Config

SWEEP_SPACE_KEY = "sweep.space"
FLAT_MAP_KEYS = (SWEEP_SPACE_KEY, "tracking.tags")  # maps whose keys may contain unquoted dots
# A JSON string or a bare name, then a dot.
_KEY_PART = re.compile(r"""(?:("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+")|([^.]*+))\.""")


@functools.cache
def get_config_fields() -> dict[str, FieldInfo]:
    """Return the field of every leaf key (sections excluded), in declaration order."""
    return dict(_iterate_fields(RunConfig, ""))


def _iterate_fields(section: type[Config], prefix: str) -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Config):
            yield from _iterate_fields(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def get_config_field(key: str) -> FieldInfo | None:
    """Return the field for `key`, or for the map that `key` is an entry of (such as `model.options`), or None."""
    for name, field in get_config_fields().items():
        if key == name or (key.startswith(f"{name}.") and is_map(field)):
            return field
    return None


def is_map(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is dict


def is_section(key: str) -> bool:
    return any(name.startswith(f"{key}.") for name in get_config_fields())


def find_nearest_key(key: str) -> str:
    """Return the valid key or section that is most similar to `key`."""
    names = list(get_config_fields())
    same_suffix_names = [name for name in names if name.rpartition(".")[2] == key.rpartition(".")[2]]
    sections = sorted({name.partition(".")[0] for name in names})
    return difflib.get_close_matches(key, same_suffix_names or names + sections, n=1, cutoff=0)[0]


def join_key(parent: str, name: str) -> str:
    """Return the dotted key of `name` under `parent`. In a free-form map, a `name` with dots is JSON-quoted."""
    if "." in name or name.startswith('"'):
        parent_key = parent.removeprefix(f"{SWEEP_SPACE_KEY}.").removeprefix(
            "examples."
        )  # Recipe nests these in `examples`
        field = get_config_field(parent_key)
        if field and is_map(field) and not parent_key.startswith(FLAT_MAP_KEYS):
            name = json.dumps(name, ensure_ascii=False)
    return f"{parent}.{name}" if parent else name


def split_key(key: str) -> list[str]:
    """Split `key` into its components; the inverse of `join_key`."""
    for name in FLAT_MAP_KEYS:
        if key.startswith(f"{name}."):
            return [*name.split("."), key.removeprefix(f"{name}.")]
    return [json.loads(quoted, strict=False) if quoted else bare for quoted, bare in _KEY_PART.findall(f"{key}.")]


def flatten_config(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert nested sections to a map with dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        key = join_key(prefix.removesuffix("."), str(name))
        if isinstance(value, Mapping) and prefix != f"{SWEEP_SPACE_KEY}.":
            flat |= flatten_config(value, f"{key}.")
        else:
            flat[key] = value
    return flat


def unflatten_config(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a map with dotted keys to nested sections."""
    values: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = split_key(key)
        functools.reduce(lambda parent, section: parent.setdefault(section, {}), sections, values)[name] = value
    return values
