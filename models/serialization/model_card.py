"""The metadata of a model directory (model.json). Reading it does not import torch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from treewright.models.config import Recipe
from treewright.plugins.loader import Plugin, get_plugin_file
from treewright.preprocessing.config import Config
from treewright.utils.atomic_files import write_atomically
from treewright.utils.errors import TreewrightError
from treewright.utils.redaction import redact_secrets

FORMAT = 4
FIRST_FORMAT_WITH_CHECKSUMS = 4
CARD_FILE = "model.json"
GRAMMAR_FILE = "grammar.asdl"
LEXICON_FILE = "lexicon.json"
VOCABULARY_FILE = "vocabulary.json"
WEIGHTS_FILE = "weights.safetensors"
TRAINING_HASHES_FILE = "trained_on.npy"
MODEL_FILES = (
    CARD_FILE,
    GRAMMAR_FILE,
    LEXICON_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
    TRAINING_HASHES_FILE,
)  # only a model that reads raw text has a lexicon


class ModelError(TreewrightError):
    """A model directory is missing, corrupt or too new, or does not support the requested options."""


class Calibration(Config):
    """Weights of the signs that `calibration.extract_confidence_features` lists."""

    on_topic: tuple[float, float, float, float]
    right: tuple[float, float, float, float]
    examples: int  # number of dev pairs used for fitting


class ModelCard(Config):
    format: int = FORMAT
    recipe: Recipe
    syntax: str | None  # fingerprint of the stanza models that built the training graphs
    fingerprint: str  # of the training rows
    dev_scores: dict[str, float]
    calibration: Calibration | None = None  # None if it had no dev set
    checksums: dict[str, str] = Field(default_factory=dict)  # SHA-256 of each other file; `write_model` sets it

    @property
    def plugins(self) -> list[str]:
        """The plug-in files that the model needs, as `file.py:Class`."""
        return [name for name in get_class_names(self.recipe).values() if get_plugin_file(name)]


def get_class_names(recipe: Recipe) -> dict[str, str]:
    """Return the values of the config keys that may name a plug-in."""
    names = {"language.name": recipe.examples.language.name, "model.encoder": recipe.model.encoder}
    return names | ({"graph.kind": recipe.examples.graph.kind} if recipe.examples.graph else {})


def load_recipe_plugins(recipe: Recipe) -> dict[str, Plugin]:
    """Import the plug-ins that `recipe` names, and return them by config key."""
    return {key: plugin for key, name in get_class_names(recipe).items() if (plugin := Plugin.from_name(name, key))}


def unpack_recipe_plugins(recipe: Recipe, plugins: Mapping[str, Plugin]) -> Recipe:
    """Unpack `plugins` on this worker, which may not share the driver's disk, and point `recipe` at them."""
    settings = recipe.model_dump()
    sections = settings | settings["examples"]
    for key, plugin in plugins.items():
        section, _, name = key.partition(".")
        sections[section][name] = plugin.unpack(key)
    return Recipe.model_validate(settings)


def read_card(model_directory: str | Path) -> ModelCard:
    """Read and validate model.json. Raises `ModelError` if it is missing, corrupt or of a newer format."""
    file = Path(model_directory) / CARD_FILE
    if not file.is_file():
        raise ModelError(
            f"{model_directory}: no {CARD_FILE} here, so this is no model; name a folder that `treewright train` wrote"
        )
    try:
        content = json.loads(file.read_bytes())
        if content["format"] > FORMAT:
            raise ModelError(
                f"{file}: model format {content['format']} is newer than {FORMAT}, which this release reads; "
                "upgrade treewright"
            )
        if content["format"] < 4:  # a model keeps the tokenization that it was trained with
            content["recipe"]["examples"]["text"]["normalize"] = False
        return ModelCard.model_validate(content)
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = repr(error)
    raise ModelError(f"{file}: the file is damaged ({cause}); copy the model again")


def update_card(model_directory: Path, **fields: Any) -> None:
    """Set `fields` in the model card, and redact passwords in its corpus URIs, because models are shared."""
    saved_card = read_card(model_directory)
    card = saved_card.model_copy(update=fields)
    settings = redact_secrets(card.recipe.model_dump())
    if card.recipe.beam.max_actions is None:  # training has set it
        settings["beam"]["max_actions"] = saved_card.recipe.beam.max_actions
    card = card.model_copy(update={"recipe": Recipe.model_validate(settings)})
    write_atomically(model_directory / CARD_FILE, card.model_dump_json(indent=2).encode())


def check_plugins_allowed(model_directory: str | Path, card: ModelCard, is_allowed: bool) -> None:
    """Reject a model that names plug-in files, unless the caller agreed to run them."""
    if card.plugins and not is_allowed:
        raise ModelError(
            f"{model_directory}: this model needs {', '.join(card.plugins)}, and importing a file runs it; "
            "if you trust it, pass --plugins (in Python, plugins=True)"
        )
