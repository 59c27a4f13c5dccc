"""Rejecting options that cannot apply to a model or a config."""

from collections.abc import Mapping
from typing import Any

from treewright.models.config import BeamConfig, ModelConfig
from treewright.models.inference.options import can_execute
from treewright.plugins.loader import parse_options
from treewright.preprocessing.languages.base import Language
from treewright.utils.errors import TreewrightError

_LOAD_DEFAULTS = {"device": "cpu"}


def check_beam_applies(overrides: Mapping[str, Any], language: Language, model: ModelConfig) -> None:
    """`overrides` are the `beam` keys that the caller set. Turning a feature off is always accepted."""
    beam = parse_options(BeamConfig, dict(overrides), "beam")
    if beam.prune and not can_execute(language):
        raise TreewrightError(
            "beam.prune=true does not apply: it runs each program, and this language has no executor; remove the key"
        )
    if "reconstruction" in overrides and beam.reconstruction and not model.reconstructor:
        raise TreewrightError(
            f"beam.reconstruction={beam.reconstruction:g} does not apply: the model has no reconstructor; "
            "remove the key, or train with model.reconstructor=true"
        )


def reject_load_options(load_options: Mapping[str, Any], reason: str) -> None:
    """For a call that loads no model: fail if any keyword of `load` differs from its default."""
    for name, value in load_options.items():
        if value and value != _LOAD_DEFAULTS.get(name):
            option = f"beam.{next(iter(value))}" if name == "beam" else f"--{name.replace('_', '-')}"
            raise TreewrightError(f"{option} does not apply: {reason}; remove the option")
