"""Model registration, and assignment of the `champion` or `challenger` alias."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from treewright.models.serialization.model_card import read_card
from treewright.orchestration.preparation import ShardUris
from treewright.orchestration.run_directory import SHARDS_TAG
from treewright.orchestration.tracking.model_loading import load
from treewright.orchestration.tracking.model_logging import download_model
from treewright.orchestration.tracking.runs import TrackedRun, TrackingError, translate_mlflow_errors, use_global_store
from treewright.preprocessing.corpora.splits import add_bundled_parses
from treewright.preprocessing.example_builder import build_split
from treewright.preprocessing.sentences import Pair
from treewright.preprocessing.shards import Split
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import hash_json
from treewright.utils.paths import get_home_directory

if TYPE_CHECKING:
    from treewright.models.parser import Parser

NO_ABSTENTION = {"min_confidence": 0}  # otherwise the model that abstains more would score lower


@dataclass(frozen=True)
class Registration:
    uri: str
    version: int
    alias: str  # `champion` or `challenger`
    reason: str


def validate_model_name(name: str | None) -> None:
    """Raise TreewrightError if `name` is not valid for a registered model."""
    if name is not None and not re.fullmatch(r"\w[\w.-]{0,200}", name):
        raise TreewrightError(f"cannot register a model as '{name}'; use letters, digits, '_', '.' and '-', as in geo")


def register_model(
    run: TrackedRun, name: str, logged_uri: str, model_directory: Path, shards: ShardUris, dev_split: Split | None
) -> Registration:
    """Register `logged_uri` as the next version of `name`. Its dev score was measured on `dev_split`."""
    from mlflow import MlflowException

    client, store_uri = run.tracker.client, run.tracker.uri
    parser = load(model_directory, plugins=True, beam=NO_ABSTENTION)
    pairs = _read_pairs(dev_split) if dev_split else []
    metric = parser.language.main_measure
    tags = {SHARDS_TAG: " ".join(map(hash_json, shards.values())), "measure": metric}
    if pairs and metric in parser.card.dev_scores:
        tags["dev_pairs"] = hash_json(sorted((pair.text, pair.target) for pair in pairs))
        tags["dev_score"] = repr(parser.card.dev_scores[metric])
    with (
        FileLock(get_home_directory() / "registry.lock"),
        translate_mlflow_errors(f"register '{name}'", store_uri),
        use_global_store(store_uri),
    ):
        try:
            aliases = client.create_registered_model(name).aliases
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            aliases = client.get_registered_model(name).aliases
        is_champion, reason = True, "there was no champion"
        if "champion" in aliases:
            champion = client.get_model_version(name, aliases["champion"])
            is_champion, reason = _compare_with_champion(parser, tags, champion, pairs, store_uri)
        model_id = logged_uri.removeprefix("models:/")
        version = client.create_model_version(
            name, logged_uri, run.id, tags, description=reason, model_id=model_id
        ).version
        alias = "champion" if is_champion else "challenger"
        client.set_registered_model_alias(name, alias, version)
    return Registration(f"models:/{name}@{alias}", int(version), alias, reason)


def _compare_with_champion(
    challenger: "Parser", tags: dict[str, str], champion_version: Any, pairs: list[Pair], store_uri: str
) -> tuple[bool, str]:
    """Return whether `challenger` scores at least as high as `champion_version`, and the reason."""
    label, metric = f"version {champion_version.version}", tags["measure"]
    try:
        # Import the champion's plug-ins only if the challenger was trained with the same ones.
        model_directory = download_model(f"models:/{champion_version.name}/{champion_version.version}", store_uri)
        champion = load(
            model_directory,
            plugins=set(read_card(model_directory).plugins) <= set(challenger.card.plugins),
            beam=NO_ABSTENTION,
        )
        unseen_pairs = [
            pair
            for pair in pairs
            if not any(parser.trained_on(pair.text, pair.target) for parser in (challenger, champion))
        ]
        if unseen_pairs:
            challenger_scores, champion_scores = (
                _score_pairs(parser, unseen_pairs) for parser in (challenger, champion)
            )
            scores = challenger_scores[metric], champion_scores.get(metric, 0.0)
            basis = f"on {len(unseen_pairs)} dev pairs that neither trained on"
        elif "dev_pairs" in tags and all(
            champion_version.tags.get(key) == tags[key] for key in ("dev_pairs", "measure")
        ):
            scores = float(tags["dev_score"]), float(champion_version.tags["dev_score"])
            basis = f"in their dev scores, each measured on the same {len(pairs)} pairs while those were held out"
        else:
            return False, (
                f"it cannot be compared with {label}: no dev pair is new to both, and they have no dev scores on the "
                "same held-out pairs. Give it a corpus.dev, or move the alias in MLflow"
            )
    except TrackingError:
        raise
    except TreewrightError as error:
        return False, f"it cannot be compared with {label}: {error}"
    return scores[0] >= scores[1], f"{metric} is {scores[0]:.4f} against {scores[1]:.4f} for {label}, {basis}"


def _score_pairs(parser: "Parser", pairs: list[Pair]) -> dict[str, float]:
    from treewright.models.evaluation import score_split

    recipe = parser.card.recipe
    return score_split(parser, build_split(pairs, add_bundled_parses(recipe.corpus, recipe.examples))).scores


def _read_pairs(split: Split) -> list[Pair]:
    rows = zip(split.sentences(), split.table["target"].to_pylist(), strict=True)
    return [Pair(sentence.text, target, table=sentence.table) for sentence, target in rows]
