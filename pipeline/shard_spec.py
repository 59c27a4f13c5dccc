"""Everything except the records that determines a shard: settings, user files, stanza models and source code."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from treewright import plugins as plugin_package
from treewright import preprocessing, utils
from treewright.plugins.loader import Plugin, get_plugin_file
from treewright.preprocessing import graphs
from treewright.preprocessing.config import ExampleConfig
from treewright.preprocessing.languages import base as languages
from treewright.preprocessing.shards import SHARD_FORMAT_VERSION
from treewright.preprocessing.syntax.parses import FILE_KEYS, Layer
from treewright.preprocessing.syntax.stanza_models import installed_fingerprint
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import compute_digest
from treewright.utils.paths import get_home_directory
from treewright.utils.storage import Location


@dataclass(frozen=True)
class ShardSpec:
    examples: ExampleConfig  # with absolute paths, and without unused syntax settings
    layers: tuple[Layer, ...]
    files: dict[str, str]  # SHA-256 of each file that `examples` names
    models: str | None  # fingerprint of the stanza models, if they are installed and may be used
    code: str
    plugins: dict[str, Plugin]  # by config key

    @staticmethod
    def from_config(examples: ExampleConfig) -> "ShardSpec":
        layers = tuple(graphs.load_graph_builder(examples.graph).layers) if examples.graph else ()
        settings = examples.model_dump()
        if not layers:
            del settings["syntax"]
        for layer, key in FILE_KEYS.items():
            if layers and layer not in layers:
                del settings["syntax"][key]
        if get_plugin_file(examples.language.name) and not examples.language.grammar:
            settings["language"]["grammar"] = str(languages.load_language(examples.language).grammar_file)
        if examples.text.lexicon:
            from treewright.preprocessing.lexicon.entries import read_entries

            read_entries(examples.text.lexicon)  # validate once here, not in each worker
        files: dict[str, str] = {}

        def register_file(path: str) -> str:
            file = Location.from_uri(path)
            files[file.uri] = file.sha256()
            return file.uri

        examples = ExampleConfig.model_validate(_map_file_paths(settings, register_file))
        models = installed_fingerprint(examples.syntax.language, layers) if layers and examples.syntax.stanza else None
        names = {"language.name": examples.language.name, "graph.kind": examples.graph and examples.graph.kind}
        plugin_names = {
            key: name
            for key, name in names.items()
            if name and name not in languages.BUILT_IN_LANGUAGES | graphs.BUILT_IN_GRAPH_BUILDERS
        }
        plugins = {key: plugin for key, name in plugin_names.items() if (plugin := Plugin.from_name(name, key))}
        return ShardSpec(examples, layers, files, models, code_digest(), plugins)

    @property
    def key(self) -> str:
        """The cache key. Files contribute their contents, not their paths."""
        settings = _map_file_paths(self.examples.model_dump(mode="json"), self.files.__getitem__)
        for key, plugin in self.plugins.items():
            _set_dotted_key(settings, key, f"{plugin.digest}:{plugin.name.rpartition(':')[2]}")
        return compute_digest([SHARD_FORMAT_VERSION, settings, self.models, self.code])

    def send_files(self, staging_directory: Location) -> None:
        for path, checksum in self.files.items():
            Location.from_uri(path).copy_to(staging_directory / checksum)

    def receive_files(self, staging_directory: Location) -> ExampleConfig:
        """Return the config with paths on this worker, which may not share a filesystem with the driver."""
        settings = _map_file_paths(
            self.examples.model_dump(), lambda path: receive_file(path, self.files[path], staging_directory)
        )
        for key, plugin in self.plugins.items():
            _set_dotted_key(settings, key, plugin.unpack(key))
        return ExampleConfig.model_validate(settings)


def receive_file(path: str, checksum: str, staging_directory: Location) -> str:
    """Return `path` if it is a local file with `checksum`, or else a local copy of the one in `staging_directory`."""
    file = Location.from_uri(path)
    if file.local and file.is_file() and file.sha256() == checksum:
        return path
    local_copy = Location.from_uri(get_home_directory() / "received" / checksum / file.name)
    (staging_directory / checksum).copy_to(local_copy)
    if local_copy.sha256() != checksum:
        raise TreewrightError(f"{file} changed while it was being read; give the command again")
    return local_copy.path


@cache
def code_digest() -> str:
    root = Path(preprocessing.__file__).parent
    sources = {file.relative_to(root).as_posix(): file for file in root.rglob("*") if file.suffix in _SOURCE_SUFFIXES}
    sources |= {name: Path(__file__).with_name(name) for name in ("prepare.py", "shard_spec.py", "shard_task.py")}
    for package in (plugin_package, utils):
        sources |= {f"{package.__name__}/{file.name}": file for file in Path(*package.__path__).glob("*.py")}
    # Python's parser and Unicode tables change between minor versions.
    return compute_digest(
        [sys.version_info[:2], {name: Location.from_uri(file).sha256() for name, file in sources.items()}]
    )


_SOURCE_SUFFIXES = (".py", ".asdl", ".lark")


def _set_dotted_key(settings: dict[str, Any], key: str, value: str) -> None:
    section, _, name = key.partition(".")
    settings[section][name] = value


def _map_file_paths(settings: dict[str, Any], transform: Callable[[str], str]) -> dict[str, Any]:
    """Apply `transform` to each path in a dumped ExampleConfig, in place."""
    for section, key in (("language", "grammar"), ("text", "lexicon")):
        if settings[section][key]:
            settings[section][key] = transform(settings[section][key])
    for key in FILE_KEYS.values():
        if key in settings.get("syntax", ()):
            settings["syntax"][key] = [transform(path) for path in settings["syntax"][key]]
    return settings
