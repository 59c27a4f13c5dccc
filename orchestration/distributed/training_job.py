"""One training run on any Ray node. Nodes share no filesystem, so files are transferred through the object store."""

import shutil
import socket
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treewright.config.keys import flatten_config, unflatten_config
from treewright.models.config import Recipe
from treewright.models.serialization.model_card import load_recipe_plugins, unpack_recipe_plugins
from treewright.orchestration.run_directory import hash_model_code
from treewright.plugins.loader import Plugin, get_plugin_file
from treewright.preprocessing.config import LanguageConfig, SplitName
from treewright.preprocessing.languages.base import load_language
from treewright.utils.atomic_files import write_atomically
from treewright.utils.errors import TreewrightError

if TYPE_CHECKING:
    from treewright.models.training.trainer import EpochReport, TrainingResult

EpochCallback = Callable[["EpochReport"], None]
TRAINING_INPUT_KEYS = ("examples.language.grammar", "examples.text.lexicon", "model.word_vectors")
PARSE_FILES = ("examples.syntax.conllu", "examples.syntax.brackets")


@dataclass(frozen=True)
class TrainingJob:
    """The arguments of `train_model`. Paths refer to the Ray node `origin`; None means this machine."""

    recipe: Recipe
    shards: Mapping[SplitName, str]
    output: Path
    checkpoints: Path
    origin: str | None = None
    code: str | None = None  # a digest of the origin's model code
    plugins: Mapping[str, Plugin] = field(default_factory=dict)

    def from_here(self) -> "TrainingJob":
        """Return a copy with this node as `origin`, and with its model code digest and plug-ins."""
        return replace(
            self, origin=get_current_node_id(), code=hash_model_code(), plugins=load_recipe_plugins(self.recipe)
        )

    def run(self, on_epoch: EpochCallback, is_rank_zero: bool = True, show_progress: bool = False) -> "TrainingResult":
        """Train in this process. Only rank 0 sends checkpoints and the model back to `origin`."""
        from treewright.models.training.trainer import train_model

        if self.origin is None or self.origin == get_current_node_id():
            return train_model(self.recipe, self.shards, self.output, self.checkpoints, on_epoch, show_progress)
        if self.code != hash_model_code():
            raise TreewrightError(
                f"node {socket.gethostname()} has another version of treewright; install the same on all"
            )
        with tempfile.TemporaryDirectory() as temporary_directory:
            local_job = self._fetch_inputs(Path(temporary_directory))

            def send_checkpoint(report: "EpochReport") -> None:
                if is_rank_zero and report.checkpoint:
                    self._at_origin(_write_files, self.checkpoints, _read_files(local_job.checkpoints))
                on_epoch(report)

            result = local_job.run(send_checkpoint)
            if is_rank_zero:
                self._at_origin(_write_model, self.output, _read_files(local_job.output), self.recipe)
            return result

    def _fetch_inputs(self, temporary_directory: Path) -> "TrainingJob":
        def fetch(source: str | Path) -> str:
            if "://" in str(source):
                return str(source)
            local_path = Path(tempfile.mkdtemp(dir=temporary_directory)) / Path(source).name
            _write_files(local_path, self._at_origin(_read_files, Path(source)))
            return str(local_path)

        recipe_values = flatten_config(unpack_recipe_plugins(self.recipe, self.plugins).model_dump())
        language = self.recipe.examples.language
        if get_plugin_file(language.name) and not language.grammar:  # its grammar may be anywhere on the origin
            recipe_values["examples.language.grammar"] = self._at_origin(_get_grammar_file, language)
        recipe_values |= {key: fetch(recipe_values[key]) for key in TRAINING_INPUT_KEYS if recipe_values[key]}
        if self.recipe.examples.graph and self.recipe.examples.text.reads_raw_text:  # dev sentences are parsed again
            recipe_values |= {key: list(map(fetch, recipe_values[key])) for key in PARSE_FILES}
        if (pretrained := self.recipe.model.pretrained) and Path(pretrained).is_absolute():  # a path, not a hub name
            recipe_values["model.pretrained"] = fetch(pretrained)
        shards = {split: fetch(uri) for split, uri in self.shards.items()}
        return TrainingJob(
            Recipe.model_validate(unflatten_config(recipe_values)),
            shards,
            temporary_directory / "model",
            Path(fetch(self.checkpoints)),
        )

    def _at_origin(self, function: Callable[..., Any], *arguments: Any) -> Any:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        task = ray.remote(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(self.origin, soft=False))
        return ray.get(task(function).remote(*arguments))


def get_current_node_id() -> str:
    import ray

    return str(ray.get_runtime_context().get_node_id())


def _get_grammar_file(language: LanguageConfig) -> str:
    return str(load_language(language).grammar_file)


def _read_files(path: Path) -> dict[str, bytes]:
    """Return file contents by path relative to `path`. If `path` is a file, its key is `.`."""
    return {str(file.relative_to(path)): file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


def _write_files(path: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        write_atomically(path / name, content)


def _write_model(model_directory: Path, files: Mapping[str, bytes], recipe: Recipe) -> None:
    from treewright.models.serialization.model_card import update_card

    staging_directory = model_directory.with_name(f".{model_directory.name}.part")
    _write_files(staging_directory, files)
    update_card(staging_directory, recipe=recipe)  # the worker's recipe refers to its temporary files
    shutil.rmtree(model_directory, ignore_errors=True)
    staging_directory.rename(model_directory)
