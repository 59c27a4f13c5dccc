"""Class lookup by name: built in, from an installed package, or from a user's file as `file.py:Class`."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from treewright.plugins.source_files import (
    PluginSources,
    find_module,
    list_module_files,
    read_plugin_sources,
    register_modules,
)
from treewright.utils.errors import TreewrightError
from treewright.utils.paths import get_home_directory

Options = TypeVar("Options", bound=BaseModel)

# The entry point group in which installed packages register classes, by config key.
ENTRY_POINT_GROUPS = {
    "language.name": "treewright.languages",
    "graph.kind": "treewright.graphs",
    "model.encoder": "treewright.encoders",
}


class PluginError(TreewrightError):
    """A named language, graph builder or encoder cannot be used."""


def get_plugin_file(name: str) -> Path | None:
    """Return the file of a `file.py:Class` name; None for any other name."""
    file = name.rpartition(":")[0]
    return Path(file) if file.endswith(".py") else None


@dataclass(frozen=True)
class Plugin:
    """A user's class in a job. `digest` is part of cache keys; `files` are sent to workers without a shared disk."""

    name: str
    digest: str
    files: dict[str, bytes] = field(repr=False)  # empty for an installed package, which each worker must have

    @staticmethod
    def from_name(name: str, key: str) -> "Plugin | None":
        """Return the plug-in `name` of config key `key`; None if it is not a plug-in.

        A plug-in file is imported, because it may extend `sys.path`.
        """
        if file := get_plugin_file(name):
            _import_file(file, key)
            sources = _load_sources(file, key)
            return Plugin(name, sources.digest, sources.files)
        digest = _compute_installed_digest(name, key)
        return Plugin(name, digest, {}) if digest else None

    def unpack(self, key: str) -> str:
        """Return a name that resolves to these exact sources on this machine, writing `files` to disk if needed."""
        file = get_plugin_file(self.name)
        if file is None:
            name, digest = self.name, _compute_installed_digest(self.name, key)
        elif file.is_file() and _load_sources(file, key).digest == self.digest:
            return self.name
        else:
            from treewright.utils.storage import Location

            directory = get_home_directory() / "received" / self.digest
            for path, content in self.files.items():
                Location.from_uri(directory / path).write(content)
            name = f"{directory / file.name}:{self.name.rpartition(':')[2]}"
            digest = _load_sources(directory / file.name, key).digest
        if digest != self.digest:
            raise PluginError(f"{key}: a worker has other code for '{self.name}' installed; install the same on all")
        return name


def find_class(name: str, built_in: Mapping[str, str], base: type, key: str) -> Any:
    """Return the subclass of `base` named by config key `key`. `built_in` maps built-in names to `module:Class`."""
    if name in built_in:
        module_name, _, class_name = built_in[name].partition(":")
        return getattr(importlib.import_module(module_name), class_name)
    file = get_plugin_file(name)
    if file is None:
        return _load_installed_class(name, built_in, base, key)
    class_name = name.rpartition(":")[2]
    plugin_class = getattr(_import_file(file, key), class_name, None)
    if not (isinstance(plugin_class, type) and issubclass(plugin_class, base)):
        raise PluginError(f"{key}: {file} has no class '{class_name}' that extends {base.__module__}.{base.__name__}")
    return plugin_class


def parse_options(schema: type[Options], values: Mapping[str, Any], key: str) -> Options:
    """Validate `values`, the options under config key `key`, against `schema`."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join([key, *map(str, first_error["loc"])])
        raise PluginError(
            f"{location}: {first_error['msg']}; its keys are: {', '.join(schema.model_fields) or 'none'}"
        ) from None


def _load_installed_class(name: str, built_in: Mapping[str, str], base: type, key: str) -> Any:
    from importlib.metadata import entry_points

    entries = entry_points(group=ENTRY_POINT_GROUPS.get(key, ""))
    if name not in entries.names:
        valid_names = ", ".join([*built_in, *sorted(entries.names)])
        raise PluginError(f"{key}: unknown name '{name}'; use one of {valid_names}, or `file.py:Class`")
    try:
        plugin_class = entries[name].load()
    except (ImportError, AttributeError) as error:
        raise PluginError(f"{key}: cannot load '{name}' ({error}); reinstall the package that offers it") from None
    if not (isinstance(plugin_class, type) and issubclass(plugin_class, base)):
        raise PluginError(f"{key}: {entries[name].value} does not extend {base.__module__}.{base.__name__}")
    return plugin_class


def _compute_installed_digest(name: str, key: str) -> str | None:
    if key not in ENTRY_POINT_GROUPS:
        return None
    from importlib.metadata import entry_points

    entries = entry_points(group=ENTRY_POINT_GROUPS[key])
    spec = find_module(entries[name].module.partition(".")[0]) if name in entries.names else None
    return (
        PluginSources({str(path): file.read_bytes() for path, file in list_module_files(spec, "*")}).digest
        if spec
        else None
    )


def _load_sources(file: Path, key: str) -> PluginSources:
    try:
        return read_plugin_sources(file.absolute())
    except OSError as error:
        failed_path = error.filename or file
        raise PluginError(f"{key}: cannot read the plug-in {failed_path} ({error.strerror}); check the path") from None


def _import_file(file: Path, key: str) -> Any:
    sources = _load_sources(file, key)
    register_modules(sources, file.absolute().parent)
    # The name hashes path and content, so an edited plug-in is reloaded and an unchanged one is loaded once.
    name = f"treewright_plugin_{hashlib.sha256(repr([file.resolve(), sources.digest]).encode()).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
        module.__file__ = str(file.resolve())
        try:
            code = compile(sources.files[file.name], module.__file__, "exec")
            exec(code, module.__dict__)  # noqa: S102 (the user named this file)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
