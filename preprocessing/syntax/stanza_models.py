"""Locating, fingerprinting and downloading stanza's model files. Only downloading imports stanza."""

import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from treewright.preprocessing.syntax.parses import Layer
from treewright.utils.downloads import download_file
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import compute_digest
from treewright.utils.paths import get_home_directory
from treewright.utils.storage import Location, StorageError

PROCESSORS: dict[Layer, tuple[str, ...]] = {
    "dependency": ("pos", "lemma", "depparse"),
    "constituency": ("pos", "constituency"),
}
_FIX = (
    "point STANZA_RESOURCES_DIR at a folder filled by `stanza.download` on a machine that is online, "
    "or supply parses with syntax.conllu and syntax.brackets"
)


class StanzaError(TreewrightError):
    """stanza or its models cannot be used."""


def get_models_directory() -> Path:
    configured_path = os.environ.get("STANZA_RESOURCES_DIR")
    return Path(configured_path).expanduser().resolve() if configured_path else get_home_directory() / "stanza"


def installed_fingerprint(language: str, layers: tuple[Layer, ...]) -> str | None:
    """Return a digest of the model files for `layers`; None if any is missing."""
    directory = get_models_directory()
    if not (directory / "resources.json").is_file():
        return None
    files = _list_model_files(_read_index(directory), language, layers)
    if not all((directory / name).is_file() for name in files):
        return None
    return compute_digest({name: _get_checksum(directory / name) for name in files})


def fetch_models(language: str, layers: tuple[Layer, ...]) -> str:
    """Download any missing official models for `layers`, and return their fingerprint."""
    if fingerprint := installed_fingerprint(language, layers):
        return fingerprint
    # stanza's downloader has no timeout, and does not delete a file whose checksum is wrong.
    resources = import_stanza().resources.common
    directory, version = get_models_directory(), resources.DEFAULT_RESOURCES_VERSION
    if not (directory / "resources.json").is_file():
        download_file(
            f"{resources.DEFAULT_RESOURCES_URL}/resources_{version}.json", None, directory / "resources.json", _FIX
        )
    index = _read_index(directory)
    for name, md5 in _list_model_files(index, language, layers).items():
        if (directory / name).is_file():
            continue
        if resources.DEFAULT_MODEL_URL == "default" and "url" not in index:
            raise StanzaError(f"{directory / name}: this stanza model is missing; {_FIX}")
        language_code, _, file = name.partition("/")
        url = resources.expand_model_url(index, resources.DEFAULT_MODEL_URL)
        download_file(
            url.format(resources_version=version, lang=language_code, filename=file),
            f"md5:{md5}",
            directory / name,
            _FIX,
        )
    return fetch_models(language, layers)


def import_stanza() -> Any:
    try:
        import stanza
    except ImportError:
        raise StanzaError("this graph needs stanza to parse new sentences; run `pip install stanza`") from None
    return stanza


def _read_index(directory: Path) -> Any:
    try:
        return json.loads((directory / "resources.json").read_bytes())
    except (OSError, ValueError) as error:
        raise StanzaError(
            f"{directory / 'resources.json'}: cannot read it ({error}); delete it to fetch it anew"
        ) from None


def _list_model_files(index: Any, language: str, layers: tuple[Layer, ...]) -> dict[str, str]:
    """Map each file that stanza's default pipeline loads for `layers` to its published MD5."""
    language = language.lower()
    entry = index.get(language)
    if isinstance(entry, dict) and "alias" in entry:
        entry = index[language := entry["alias"]]
    if not isinstance(entry, dict) or "packages" not in entry:
        raise StanzaError(
            f"syntax.language: {get_models_directory() / 'resources.json'} lists no models for '{language}'; "
            "use one of stanza's language codes, such as en"
        )
    defaults = entry["packages"]["default"]
    models: list[tuple[str, str]] = []
    for layer in layers:
        if not defaults.keys() >= set(PROCESSORS[layer]):
            raise StanzaError(f"stanza has no {layer} parser for '{language}'; choose another graph.kind")
        for processor in PROCESSORS[layer]:
            # A processor with no entry, such as the identity lemmatizer, has no file.
            if model := entry.get(processor, {}).get(defaults[processor]):
                models.append((processor, defaults[processor]))
                models.extend(
                    (dependency["model"], dependency["package"]) for dependency in model.get("dependencies", ())
                )
    return {f"{language}/{kind}/{package}.pt": entry[kind][package]["md5"] for kind, package in models}


def _get_checksum(file: Path) -> str:
    status = file.stat()
    return _get_cached_checksum(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@cache
def _get_cached_checksum(file: Path, version: tuple[int, ...]) -> str:
    """The official models are hundreds of megabytes: hash each version of a file once."""
    cache_file = Location.from_uri(get_home_directory() / "parses" / "checksums" / compute_digest([str(file), version]))
    if cache_file.is_file():
        return cache_file.read().decode()
    checksum = Location.from_uri(file).sha256()
    with suppress(StorageError):  # a server may have no writable home
        cache_file.write(checksum.encode())
    return checksum
