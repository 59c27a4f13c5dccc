"""Digests that identify a run across machines and releases."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from treewright.config.keys import flatten_config, get_config_fields
from treewright.config.loader import PATH_KEYS, ConfigError
from treewright.config.schema import RunConfig
from treewright.orchestration.tracking.runs import get_config_params
from treewright.plugins.loader import ENTRY_POINT_GROUPS, Plugin, get_plugin_file
from treewright.preprocessing.config import CorpusConfig
from treewright.preprocessing.corpora.splits import SPLITS, find_files, get_split_files, has_split
from treewright.utils.hashing import hash_file, hash_json

NEUTRAL_VALUES_FILE = Path(__file__).with_name("fingerprint_defaults.yaml")
DIGEST_LENGTH = 16
EXCLUDED_KEYS = ("seed", "train.device", "train.threads")  # the seed is stored separately; the others are placement
_find_installed_plugin = cache(Plugin.from_name)  # scanning installed packages is slow, and a table has many cells


@cache
def load_neutral_values() -> Mapping[str, Any]:
    """Return the value at which each key is omitted from digests: from neutral.yaml, or else its default."""
    defaults = {key: field.default for key, field in get_config_fields().items() if not field.is_required()}
    json_defaults: dict[str, Any] = json.loads(json.dumps(defaults, default=str))
    return json_defaults | flatten_config(yaml.safe_load(NEUTRAL_VALUES_FILE.read_bytes()))


def hash_recipe(config: RunConfig) -> str:
    """Hash the settings that determine a model, except the seed. Referenced files are hashed by content."""
    neutral = load_neutral_values()
    settings = {
        key: _replace_paths_with_digests(key, value)
        for key, value in get_config_params(config).items()
        if key not in EXCLUDED_KEYS and (key not in neutral or value != neutral[key])
    }
    if files := config.model.list_pretrained_files():
        settings["model.pretrained"] = list(map(hash_file, files))
    return hash_json(settings)[:DIGEST_LENGTH]


def _replace_paths_with_digests(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_replace_paths_with_digests(key, item) for item in value]
    if key in ENTRY_POINT_GROUPS and (
        plugin := (Plugin.from_name if get_plugin_file(value) else _find_installed_plugin)(value, key)
    ):
        return [plugin.digest, value.rpartition(":")[2]]
    return _compute_checksums(key, value) if value and key in PATH_KEYS else value


def _compute_checksums(key: str, pattern: str) -> list[str]:
    if files := find_files(pattern):
        return [file.sha256() for file in files]
    raise ConfigError(f"{key}: no file matches {pattern}; check the path")


def compute_data_fingerprints(corpus: CorpusConfig) -> dict[str, str]:
    """Return a digest of each split's source files. Shard fingerprints would change with treewright's code."""
    splits = [split for split in SPLITS if split != "dev" or has_split(corpus, split)]
    return {
        split: hash_json([file.sha256() for file in get_split_files(corpus, split)])[:DIGEST_LENGTH] for split in splits
    }
