"""Guards that keep a command's output from replacing a corpus, config, grammar, lexicon, table or model."""

import os
from collections.abc import Iterable
from pathlib import Path

from treewright.models.config import Recipe
from treewright.models.serialization.model_card import CARD_FILE, MODEL_FILES, get_class_names, read_card
from treewright.plugins.loader import get_plugin_file
from treewright.preprocessing.corpora.built_in import get_corpus_directory
from treewright.preprocessing.corpora.splits import find_files, matches_glob
from treewright.preprocessing.sentences import Table
from treewright.utils.errors import TreewrightError
from treewright.utils.output import FilePath
from treewright.utils.storage import Location

Input = FilePath | Table | None  # only a path, glob or URI can be overwritten

# No result is written in these formats, and a model does not record which config trained it.
_SOURCE_FORMATS = {".yaml": "config", ".yml": "config", ".asdl": "grammar"}


def check_output(output: FilePath, inputs: Iterable[Input], recipe: Recipe | None = None) -> None:
    """Reject a result file that would replace one of `inputs`, a file that `recipe` names, or any config or grammar."""
    location = _resolve(output)
    if (kind := _SOURCE_FORMATS.get(Path(location.name).suffix.lower())) and location.is_file():
        raise TreewrightError(
            f"{Location.from_uri(os.fspath(output))}: the output would replace a {kind}; pass another path"
        )
    check_output_is_not_input(output, [*inputs, *(list_recipe_inputs(recipe) if recipe else ())])
    if recipe and recipe.corpus.train and _is_on_same_storage(location, recipe.corpus.train):
        pattern = Location.from_uri(recipe.corpus.train)
        if matches_glob(Location.from_uri(os.fspath(output)), pattern):
            raise TreewrightError(
                f"{location}: the output matches corpus.train ({pattern}), so the next run would train on it; "
                "pass another path"
            )


def check_model_output(output: FilePath, model_directory: Path, inputs: Iterable[Input]) -> None:
    """`check_output` for a command that reads a model."""
    check_output(
        output, [*inputs, *(model_directory / name for name in MODEL_FILES)], read_card(model_directory).recipe
    )


def check_output_is_not_input(output: FilePath, inputs: Iterable[Input]) -> None:
    """Reject an output that is, under any name, one of `inputs` (paths, globs or URIs) or a file of any model."""
    location, resolved = Location.from_uri(os.fspath(output)), _resolve(output)
    if resolved.name in MODEL_FILES and (resolved.parent / CARD_FILE).is_file():
        raise TreewrightError(
            f"{location}: the output would replace a file of the model in {resolved.parent}; pass another path"
        )
    if not location.is_file():
        return
    patterns = [os.fspath(pattern) for pattern in inputs if isinstance(pattern, str | os.PathLike)]
    files = (file for pattern in patterns if _is_on_same_storage(location, pattern) for file in find_files(pattern))
    identity = location.get_identity()
    if file := next((file for file in files if file.get_identity() == identity), None):
        raise TreewrightError(f"{location}: the output would replace the input {file}; pass another path")


def list_recipe_inputs(recipe: Recipe) -> list[Input]:
    """Every path, glob and URI that training with `recipe` reads."""
    corpus, examples = recipe.corpus, recipe.examples
    built_in_corpora = filter(None, {corpus.name, examples.text.built_in_lexicon})
    return [
        *(corpus.train, corpus.dev, corpus.test),
        *(get_corpus_directory(name) / "**" for name in built_in_corpora),
        *(examples.language.grammar, examples.text.lexicon, *examples.syntax.conllu, *examples.syntax.brackets),
        *(recipe.model.word_vectors, *recipe.model.list_pretrained_files()),
        *map(get_plugin_file, get_class_names(recipe).values()),
    ]


def _resolve(path: FilePath) -> Location:
    location = Location.from_uri(os.fspath(path))
    return Location.from_uri(os.path.realpath(location.path)) if location.local else location


def _is_on_same_storage(location: Location, pattern: str) -> bool:
    """Decided from the text, so that a local output never causes a request to an object store."""
    return location.local == ("://" not in pattern or pattern.startswith("file://"))
