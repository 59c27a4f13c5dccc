"""The training loop, which runs in one process or as one of several data-parallel workers."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor, distributed

from treewright.models.augmentation.recombination import generate_recombined_rows
from treewright.models.config import MIN_ACTION_LIMIT, Recipe, TrainConfig
from treewright.models.data.dataset import Batch, Dataset, build_vocabulary
from treewright.models.data.reconstruction import (
    SentenceTransitionSystem,
    build_reconstructor_config,
    build_reversed_table,
)
from treewright.models.evaluation import get_correctness, score_split
from treewright.models.inference.calibration import fit_calibration, generate_out_of_domain_sentences
from treewright.models.modules.huggingface import fetch_pretrained
from treewright.models.modules.word_features import iter_encoder_inputs
from treewright.models.modules.word_vectors import load_word_vectors
from treewright.models.network import Network
from treewright.models.parser import DEV_SET_REQUIRED_HINT, Parser
from treewright.models.serialization.model_card import Calibration, ModelCard
from treewright.models.serialization.model_directory import ModelBundle, hash_pairs, write_model
from treewright.models.tensors.devices import choose_device
from treewright.models.tensors.ragged import IntArray
from treewright.models.tensors.runtime import apply_training_settings
from treewright.models.training.checkpoints import CheckpointStore, TrainerState
from treewright.models.training.optimizer import Optimizer
from treewright.preprocessing.config import SplitName
from treewright.preprocessing.holdout import Holdout
from treewright.preprocessing.languages.base import load_language
from treewright.preprocessing.lexicon.arguments import find_reused_phrase, learn_closed_arguments
from treewright.preprocessing.lexicon.builder import build_lexicon
from treewright.preprocessing.lexicon.readings import Lexicon, WordNormalizer
from treewright.preprocessing.overlap import normalize_pair
from treewright.preprocessing.shards import Split, open_split
from treewright.preprocessing.transitions.base import MAX_ACTIONS, Action, ActionKind
from treewright.preprocessing.transitions.registry import create_transition_system
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import compute_digest
from treewright.utils.progress import track_progress

SECONDS_BETWEEN_CHECKPOINTS = 5.0
MAX_CALIBRATION_PAIRS = 2000  # enough dev pairs to fit eight weights
_FAST_WRITE_SECONDS = 0.25  # a slower checkpoint write lengthens the interval proportionally
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EpochReport:
    epoch: int
    metrics: dict[str, float]
    dev_score: float | None  # the language's main metric; None if this epoch is not evaluated
    checkpoint: Path | None  # the checkpoint written after this epoch, if any


@dataclass(frozen=True)
class TrainingResult:
    examples_per_second: float
    dev_scores: dict[str, float]
    dev_score: float | None
    best_epoch: int
    examples: int
    parameters: int
    fingerprint: str


def train_model(
    recipe: Recipe,
    shards: Mapping[SplitName, str],
    output: Path,
    checkpoints: Path | None = None,
    on_epoch: Callable[[EpochReport], None] | None = None,
    show_progress: bool = False,
) -> TrainingResult:
    """Train on prepared splits and write the model to `output`, resuming from `checkpoints` if possible.

    Under torch.distributed, every rank calls this and receives the same reports; rank 0 evaluates and writes.
    """
    train, dev = open_split(shards["train"]), open_split(shards["dev"]) if "dev" in shards else None
    if dev is None and recipe.corpus.holdout:
        train, dev = train.hold_out(Holdout.from_corpus(recipe.corpus))
        if not dev.table.num_rows or not train.table.num_rows:
            raise TreewrightError(
                f"corpus.holdout={recipe.corpus.holdout} leaves {train.table.num_rows} pairs to train on and "
                f"{dev.table.num_rows} to score; change the share, or add pairs"
            )
    with apply_training_settings(recipe.train.threads):
        return Trainer(recipe, train, dev).run(output, checkpoints, on_epoch, show_progress)


def compute_learning_rate(config: TrainConfig, completed_fraction: float) -> float:
    """Return the learning rate after `completed_fraction` of the steps: linear warmup, then linear decay to 0."""
    warmup_factor = completed_fraction / config.warmup if config.warmup else 1.0
    return config.learning_rate * min(warmup_factor, (1 - completed_fraction) / (1 - config.warmup))


class Trainer:
    def __init__(self, recipe: Recipe, train: Split, dev: Split | None) -> None:
        self.recipe, self.config, self.dev = recipe, recipe.train, dev
        if recipe.beam.min_confidence and dev is None:
            raise TreewrightError(f"beam.min_confidence: the model would have no confidences; {DEV_SET_REQUIRED_HINT}")
        self.rank = distributed.get_rank() if distributed.is_initialized() else 0
        self.device = choose_device(self.config.device)
        system = create_transition_system(recipe.model.decoder, load_language(recipe.examples.language))
        table = self._filter_trainable_rows(train)
        pretrained, weights = fetch_pretrained(recipe.model.pretrained) if recipe.model.pretrained else (None, {})
        vocabulary = build_vocabulary(table, system, recipe.model, pretrained, recipe.examples.text)
        if recipe.model.reconstructor:
            reversed_rows = build_reversed_table(table, recipe.model.decoder)
            reconstructor_vocabulary = build_vocabulary(
                reversed_rows, SentenceTransitionSystem(), build_reconstructor_config(recipe.model)
            )
            vocabulary = vocabulary.model_copy(update={"reconstructor": reconstructor_vocabulary})
        torch.manual_seed(recipe.seed)
        self.network = Network(recipe.model, vocabulary, system)
        self.network.initialize_weights()
        for transformer in self.network.transformers():
            transformer.load_state_dict(weights)
        if recipe.model.word_vectors:
            for member in self.network.members:
                load_word_vectors(member.encoder.word_embedding, vocabulary, recipe.model.word_vectors)
        augmented = (
            generate_recombined_rows(table, system, recipe.model.decoder, recipe.seed)
            if self.config.recombine
            else None
        )
        self.dataset = Dataset(
            table, vocabulary, self.network.automaton, recipe.model, augmented, self.config.recombine
        )
        self.reverse = None
        if (reconstructor := self.network.reconstructor) is not None:
            augmented = augmented and build_reversed_table(augmented, recipe.model.decoder)
            self.reverse = Dataset(
                reversed_rows, reconstructor.vocabulary, reconstructor.automaton, reconstructor.config, augmented
            )
        self.optimizer = Optimizer(self.network.to(self.device), self.config, self.device)
        self.steps_per_epoch = -(-self.dataset.size // self.config.batch_size)
        recipe = _set_action_limit(recipe, table)
        card = ModelCard(recipe=recipe, syntax=train.syntax, fingerprint=train.fingerprint, dev_scores={})
        pairs = list(zip(train.table["text"].to_pylist(), train.table["target"].to_pylist(), strict=True))
        lexicon = self._learn_lexicon(train, pairs) if recipe.examples.text.reads_raw_text else None
        normalized = [normalize_pair(*pair, recipe.examples.text, system.language) for pair in dict.fromkeys(pairs)]
        self.model = ModelBundle(card, self.network, np.unique(hash_pairs([*pairs, *normalized])), lexicon)
        self.trainer_state = TrainerState()
        self.best_weights: dict[str, Tensor] = {}

    def _learn_lexicon(self, train: Split, pairs: list[tuple[str, str]]) -> Lexicon:
        text, words, system = self.recipe.examples.text, self.network.vocabulary.words, self.network.automaton.system
        sentences = train.sentences() if text.lexicon else []
        markers = {marker for sentence in sentences for marker in sentence.markers}
        lexicon = build_lexicon(text, pairs, train.table["words"].to_pylist(), words, markers)
        if not text.lexicon:
            return lexicon
        oracles = [
            [Action(ActionKind(step["kind"]), step["value"], step["position"]) for step in steps.as_py()]
            for steps in train.table[self.recipe.model.decoder]
        ]
        speller = WordNormalizer(text, words, lexicon)
        examples = zip(map(system.build, oracles, sentences), sentences, strict=True)
        arguments = learn_closed_arguments(examples, system.language.grammar, lexicon, speller)
        reuses_markers = bool(text.built_in_lexicon or not markers) or any(
            find_reused_phrase(actions, sentence, speller) for actions, sentence in zip(oracles, sentences, strict=True)
        )
        return lexicon.model_copy(update={"closed_arguments": arguments, "reuses_markers": reuses_markers})

    def _filter_trainable_rows(self, train: Split) -> Any:
        limit = self.config.max_actions
        is_within_limit = pc.less_equal(pc.list_value_length(train.table[self.recipe.model.decoder]), limit)
        retained_count = pc.sum(is_within_limit, min_count=0).as_py()
        if not retained_count:
            raise TreewrightError(
                f"no training pair has a program of {limit} actions or fewer; raise train.max_actions"
            )
        if retained_count == train.table.num_rows:
            return train.table
        if self.rank == 0:
            _log.warning(
                "%d training pairs take more than %d actions (train.max_actions) and are left out",
                train.table.num_rows - retained_count,
                limit,
            )
        return train.table.filter(is_within_limit)

    def run(
        self,
        output: Path,
        checkpoint_directory: Path | None = None,
        on_epoch: Callable[[EpochReport], None] | None = None,
        show_progress: bool = False,
    ) -> TrainingResult:
        card, checkpoints = self.model.card, None
        if checkpoint_directory:
            # Paths are excluded, because they differ on a worker on another machine.
            excluded_keys: Any = {"corpus": True, "examples": True, "model": {"encoder", "word_vectors", "pretrained"}}
            data_identity = [card.fingerprint, self.dev and self.dev.fingerprint, self.network.vocabulary.model_dump()]
            run_id = compute_digest([self.recipe.model_dump(exclude=excluded_keys), *data_identity])
            checkpoints = CheckpointStore(checkpoint_directory, run_id, self.network, self.optimizer.adam)
            self.trainer_state, self.best_weights = checkpoints.restore()
        last_save_time, interval_factor = time.monotonic(), 1.0
        epochs = range(self.trainer_state.epoch + 1, self.config.epochs + 1)
        with (
            track_progress("Training", len(epochs) * self.steps_per_epoch)
            if show_progress
            else nullcontext() as update_progress
        ):
            for epoch in epochs:
                metrics = self.train_epoch(epoch, update_progress)
                report = None
                if self.rank == 0:
                    dev_score, checkpoint_path = self._score_dev(epoch, metrics), None
                    if (
                        checkpoints
                        and (now := time.monotonic()) - last_save_time >= SECONDS_BETWEEN_CHECKPOINTS * interval_factor
                    ):
                        checkpoint_path = checkpoints.write(self.trainer_state, self.best_weights)
                        last_save_time, interval_factor = now, max(1, (time.monotonic() - now) / _FAST_WRITE_SECONDS)
                    report = EpochReport(epoch, metrics, dev_score, checkpoint_path)
                report, self.trainer_state = _broadcast_from_rank_zero((report, self.trainer_state))
                if on_epoch and report:
                    on_epoch(report)
        trainer_state = self.trainer_state
        if self.rank == 0:
            if self.best_weights:
                self.network.load_state_dict(self.best_weights)
            card = card.model_copy(
                update={"dev_scores": trainer_state.dev_scores, "calibration": self._fit_calibration()}
            )
            write_model(self.model._replace(card=card), output)
        return TrainingResult(
            trainer_state.examples / trainer_state.seconds,
            trainer_state.dev_scores,
            trainer_state.dev_score,
            trainer_state.best_epoch or trainer_state.epoch,
            self.dataset.size,
            sum(parameter.numel() for parameter in self.network.parameters()),
            card.fingerprint,
        )

    def batch(self, example_indices: IntArray, random: np.random.Generator, step: int = 0) -> Batch:
        """Return this worker's slice of a global batch, weighted so that the workers' losses sum to the mean loss."""
        batch = self._build_local_batch(self.dataset, example_indices, self.config.batch_size, random)
        if self.reverse is None:
            return batch
        # The reconstructor needs only about half the parser's epochs.
        half_indices = example_indices[step % min(2, len(example_indices)) :: 2]
        return batch._replace(
            reverse=self._build_local_batch(self.reverse, half_indices, -(-self.config.batch_size // 2), random)
        )

    def _build_local_batch(
        self, dataset: Dataset, example_indices: IntArray, max_batch_size: int, random: np.random.Generator
    ) -> Batch:
        local_indices = dataset.split_across_workers(example_indices, self.optimizer.workers)[self.rank]
        if not len(local_indices):  # a worker with no examples must still join the gradient all-reduce
            return dataset.batch(example_indices[:1], 0.0)
        return dataset.batch(
            local_indices, 1 / len(example_indices), random, max_batch_size if self.optimizer.uses_cuda_graphs else None
        )

    def train_epoch(self, epoch: int, update_progress: Callable[[int], None] | None = None) -> dict[str, float]:
        start_time, seed = time.perf_counter(), self.recipe.seed
        self.network.train()
        # Identical on all ranks.
        batches = self.dataset.plan(self.config.batch_size, np.random.default_rng([seed, epoch]))
        random = np.random.default_rng([seed, epoch, 1 + self.rank])
        torch.manual_seed(random.integers(2**63))
        total_loss, rate = torch.zeros((), device=self.device), 0.0
        config = self.config
        finetune_epochs = min(config.pretrained_epochs or config.epochs, config.epochs)
        frozen_epochs = config.epochs - finetune_epochs
        self._set_pretrained_frozen(epoch <= frozen_epochs or not config.pretrained_rate)
        for step, example_indices in enumerate(batches, (epoch - 1) * len(batches)):
            rate = compute_learning_rate(config, (step + 0.5) / (config.epochs * len(batches)))
            finetune_fraction = max(0, step + 0.5 - frozen_epochs * len(batches)) / (finetune_epochs * len(batches))
            pretrained_rate = compute_learning_rate(config, finetune_fraction) * (
                config.pretrained_rate / config.learning_rate
            )
            total_loss += self.optimizer.step(self.batch(example_indices, random, step), rate, pretrained_rate)
            if update_progress:
                update_progress(1)
        if distributed.is_initialized():
            distributed.all_reduce(total_loss)
        loss = total_loss.item() / len(batches)
        if not math.isfinite(loss):
            raise TreewrightError(f"the loss became {loss} in epoch {epoch}; lower train.learning_rate")
        seconds = time.perf_counter() - start_time
        self.trainer_state.epoch = epoch
        self.trainer_state.examples += self.dataset.size
        self.trainer_state.seconds += seconds
        return {"loss": loss, "learning_rate": rate, "examples_per_second": self.dataset.size / seconds}

    def _set_pretrained_frozen(self, is_frozen: bool) -> None:
        """Set or clear the vector cache. Before fine-tuning, the members' encoders are equal and share one cache."""
        encoders = self.network.get_pretrained_encoders()
        if encoders and is_frozen != (encoders[0].kept is not None):
            vector_cache = (
                encoders[0].precompute_vectors(iter_encoder_inputs(self.dataset.sources)) if is_frozen else None
            )
            for encoder in encoders:
                encoder.kept = vector_cache

    def _score_dev(self, epoch: int, metrics: dict[str, float]) -> float | None:
        """If `epoch` is evaluated, add the dev scores to `metrics`, keep the best weights and return the main score."""
        if self.dev is None or (epoch % self.config.evaluate_every and epoch < self.config.epochs):
            return None
        parser = self._build_parser()
        scores = score_split(parser, self.dev, show_progress=False).scores
        metrics |= {f"dev_{name}": value for name, value in scores.items()}
        main_score = scores.get(parser.language.main_measure, 0.0)
        if self.trainer_state.dev_score is None or main_score >= self.trainer_state.dev_score:
            self.trainer_state.best_epoch, self.trainer_state.dev_score, self.trainer_state.dev_scores = (
                epoch,
                main_score,
                scores,
            )
            self.best_weights = {name: weight.clone() for name, weight in self.network.state_dict().items()}
        return main_score

    def _build_parser(self) -> Parser:
        self.network.eval()
        return Parser(self.model, self.model.card.recipe.beam.model_copy(update={"min_confidence": 0.0}))

    def _fit_calibration(self) -> Calibration | None:
        if self.dev is None:
            return None
        parser = self._build_parser()
        rows = np.random.default_rng(0).permutation(self.dev.table.num_rows)[:MAX_CALIBRATION_PAIRS]
        evaluation = score_split(parser, replace(self.dev, table=self.dev.table.take(rows)), show_progress=False)
        sentences = [parse.sentence for parse in evaluation.parses if parse.sentence]
        out_of_domain_parses = parser.parse_sentences(generate_out_of_domain_sentences(sentences))
        is_correct = get_correctness(parser.language, evaluation.records)
        return fit_calibration(evaluation.parses, is_correct, out_of_domain_parses, self.network.vocabulary)


def _set_action_limit(recipe: Recipe, table: Any) -> Recipe:
    """Return `recipe` with a `beam.max_actions` that covers the programs of `table`, unless the config sets one."""
    if recipe.beam.max_actions:
        return recipe
    max_length = pc.max(pc.list_value_length(table[recipe.model.decoder])).as_py()
    limit = min(MAX_ACTIONS, max(MIN_ACTION_LIMIT, max_length * 5 // 4))
    return recipe.model_copy(update={"beam": recipe.beam.model_copy(update={"max_actions": limit})})


def _broadcast_from_rank_zero(value: Any) -> Any:
    values = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(values)
    return values[0]
