"""Sources of a plug-in: its file, the user modules that it imports, and the data files that they reference."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path, PurePosixPath

_RELATIVE_PATH = re.compile(r"(?!/|.*\.\.)[\w ./-]{1,200}")


@dataclass
class PluginSources:
    files: dict[str, bytes] = field(default_factory=dict)  # by path, as if all were in the plug-in's directory
    modules: dict[str, Path | None] = field(default_factory=dict)  # directory, if Python's finders would miss it

    @property
    def digest(self) -> str:
        checksums = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in self.files.items())
        return hashlib.sha256(repr(checksums).encode()).hexdigest()[:32]


def read_plugin_sources(plugin: Path) -> PluginSources:
    """Collect sources by static analysis, so imports inside functions are included. A package is included in full."""
    sources, pending = PluginSources(), [(PurePosixPath(plugin.name), plugin)]
    for name, file in pending:
        if str(name) in sources.files:
            continue
        content = sources.files[str(name)] = file.read_bytes()
        imports, strings = _find_references(content) if file.suffix == ".py" else ((), ())
        pending += [(name.parent / data, file.parent / data) for data in _find_data_files(file, strings)]
        for module in imports:
            if module in sources.modules or module in sys.stdlib_module_names or module == "treewright":
                continue
            default_spec = find_module(module)
            if default_spec and _is_installed(default_spec):
                continue
            sibling_spec = PathFinder.find_spec(module, [str(plugin.parent)])
            if spec := sibling_spec or default_spec:
                sources.modules[module] = plugin.parent if sibling_spec else None
                pending += list_module_files(spec, "*.py")
    return sources


def find_module(name: str) -> ModuleSpec | None:
    """Return the spec that a new Python process would find for the top-level module `name`."""
    return next(
        filter(None, (finder.find_spec(name, None) for finder in sys.meta_path if finder is not _USER_MODULE_FINDER)),
        None,
    )


def list_module_files(spec: ModuleSpec, pattern: str) -> Iterator[tuple[PurePosixPath, Path]]:
    """Yield the relative and full path of a module's file, or of each file of a package that matches `pattern`."""
    for directory in map(Path, spec.submodule_search_locations or ()):
        for file in sorted(directory.rglob(pattern)):
            if file.is_file() and file.parent.name != "__pycache__":
                yield PurePosixPath(spec.name, *file.relative_to(directory).parts), file
    if not spec.submodule_search_locations and spec.has_location and spec.origin:
        yield PurePosixPath(Path(spec.origin).name), Path(spec.origin)


def _is_installed(spec: ModuleSpec) -> bool:
    locations = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    return not locations or any(_is_install_directory(Path(location).parent) for location in locations)


@cache
def _is_install_directory(directory: Path) -> bool:
    return directory.name.endswith("-packages") or not directory.is_dir() or any(directory.glob("*.dist-info"))


@lru_cache(1024)
def _find_references(source: bytes) -> tuple[Sequence[str], Sequence[str]]:
    """Return the top-level modules that `source` imports, and its string literals that could be relative paths."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # reported when the module is imported, if it ever is
        return (), ()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return sorted({name.partition(".")[0] for name in names}), sorted(filter(_RELATIVE_PATH.fullmatch, strings))


def _find_data_files(module: Path, strings: Sequence[str]) -> list[str]:
    """Find files referenced as in `here / "words.txt"`, `here / "data" / "words.txt"` or `with_suffix(".lark")`."""
    names = [module.stem + text if re.fullmatch(r"\.\w+", text) else text for text in strings]
    names = [name for name in names if Path(name).suffix not in ("", ".log")]
    directories = [".", *(text for text in strings if (module.parent / text).is_dir())] if names else []
    return [
        f"{directory}/{name}"
        for directory in directories
        for name in names
        if (module.parent / directory / name).is_file()
    ]


class _UserModuleFinder:
    """A meta path finder for a plug-in's sibling modules, which avoids adding its directory to `sys.path`."""

    def __init__(self) -> None:
        self.directories: dict[str, Path | None] = {}
        self.file_hashes: dict[str, int] = {}  # hash of each file's directory and content when last registered

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        directory = self.directories.get(name)
        return PathFinder.find_spec(name, [str(directory)]) if directory else None

    def register(self, sources: PluginSources, directory: Path) -> None:
        hashes = {name: hash((directory, content)) for name, content in sources.files.items()}
        # A worker process outlives a job, so modules of an earlier version must be evicted.
        if any(self.file_hashes.get(name, new_hash) != new_hash for name, new_hash in hashes.items()):
            for name in [name for name in sys.modules if name.partition(".")[0] in sources.modules]:
                del sys.modules[name]
        self.file_hashes |= hashes
        self.directories |= sources.modules
        if sources.modules and self not in sys.meta_path:
            sys.meta_path.insert(0, self)


_USER_MODULE_FINDER = _UserModuleFinder()
register_modules = _USER_MODULE_FINDER.register
