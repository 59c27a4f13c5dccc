"""Hyperparameter search. The next setting depends only on earlier trials, so resuming needs no other state."""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from treewright.config.loader import ConfigError
from treewright.config.schema import Range, SweepConfig

Setting = dict[str, Any]
MAX_GRID_SIZE = 10_000
MAX_DUPLICATE_SAMPLES = 200  # after this many samples of already tried settings, the space counts as exhausted
# Searching these keys would change the evaluation data, or have no effect.
UNSEARCHABLE_KEYS = (
    *("corpus.name", "corpus.dev", "corpus.test", "corpus.holdout", "beam.min_confidence"),
    *("prepare.", "sweep.", "ray.", "tracking."),
)


@dataclass
class Trial:
    """One hyperparameter setting, with all of its seeds."""

    number: int
    setting: Setting
    status: Literal["running", "finished", "stopped", "failed"] = "running"
    score: float | None = None  # mean dev score of its seeds; only a finished trial has one
    seed_scores: list[float] = field(default_factory=list)
    curve: list[tuple[float, float]] = field(default_factory=list)  # (completed runs, mean dev score)
    seconds: float = 0.0
    error: str | None = None
    run_id: str | None = None
    models: str | None = None  # directory that contains one model per finished seed

    def rank(self) -> tuple[Any, ...]:
        """Return a sort key, best first: finished trials by score, then the others by progress."""
        runs, score = self.curve[-1] if self.curve else (0, 0)
        return (self.score is None, self.status == "failed", -runs, -score, self.number)


def validate_search_space(config: SweepConfig) -> None:
    """Raise ConfigError if `config.space` is empty, has an unsearchable key, or is invalid for a grid search."""
    if not config.space and config.seeds == 1:
        raise ConfigError("there is nothing to sweep; set sweep.seeds, or a space such as sweep.space.model.hops=[2,3]")
    for key, values in config.space.items():
        if key.startswith(UNSEARCHABLE_KEYS):
            raise ConfigError(f"sweep.space: '{key}' cannot be searched: all trials must share it")
        if config.search == "grid" and isinstance(values, Range) and not values.whole:
            raise ConfigError(f"sweep.space: a grid cannot cover the range of '{key}'; list values or set sweep.search")
    sizes = (
        dimension.high - dimension.low + 1 if isinstance(dimension, Range) else len(dimension)
        for dimension in config.space.values()
    )
    if config.search == "grid" and math.prod(sizes) > MAX_GRID_SIZE:
        raise ConfigError(
            f"sweep.space: the grid has over {MAX_GRID_SIZE:,} settings; set sweep.search to random or optuna"
        )


def plan_settings(config: SweepConfig, seed: int) -> list[Setting] | None:
    """Return all settings of a grid or random search, in order; None for Optuna, which depends on results."""
    if config.search == "optuna":
        return None
    if config.search == "grid":
        combinations = itertools.product(*map(_enumerate_values, config.space.values()))
        settings = [dict(zip(config.space, combination, strict=True)) for combination in combinations]
        random.Random(seed).shuffle(settings)  # ASHA favors early trials, so grid order would bias it
    else:
        generator = random.Random(seed)
        settings = [_sample_setting(config, generator) for _ in range(config.trials + MAX_DUPLICATE_SAMPLES)]
    unique_settings = list({repr(setting): setting for setting in settings}.values())
    return unique_settings if config.search == "grid" else unique_settings[: config.trials]


def suggest_setting(config: SweepConfig, seed: int, trials: Sequence[Trial]) -> Setting | None:
    """Return Optuna's next untried setting, or None, from finished trials' scores and stopped trials' curves."""
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
    from optuna.trial import TrialState, create_trial

    if len(trials) >= config.trials:
        return None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # Optuna receives list indices, since the values may be of any type.
    choices = {key: values for key, values in config.space.items() if isinstance(values, list)}
    distributions = {
        key: (IntDistribution if values.whole else FloatDistribution)(values.low, values.high, log=values.log)
        if isinstance(values, Range)
        else CategoricalDistribution(range(len(values)))
        for key, values in config.space.items()
    }
    generator = random.Random(f"{seed}:{len(trials)}")
    sampler = optuna.samplers.TPESampler(seed=generator.getrandbits(32), n_startup_trials=min(10, config.trials // 3))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial in trials:
        if trial.status != "running":
            study.add_trial(
                create_trial(
                    state=TrialState.COMPLETE if trial.status == "finished" else TrialState.PRUNED,
                    value=trial.score,
                    params={
                        key: choices[key].index(value) if key in choices else value
                        for key, value in trial.setting.items()
                    },
                    distributions=distributions,
                    intermediate_values={round(runs * 1000): score for runs, score in trial.curve},
                )
            )
    suggestion = {
        key: choices[key][value] if key in choices else value for key, value in study.ask(distributions).params.items()
    }
    tried_settings = [trial.setting for trial in trials]
    candidates = itertools.chain(
        [suggestion], (_sample_setting(config, generator) for _ in range(MAX_DUPLICATE_SAMPLES))
    )
    return next((setting for setting in candidates if setting not in tried_settings), None)


def _enumerate_values(values: list[Any] | Range) -> Sequence[Any]:
    return range(int(values.low), int(values.high) + 1) if isinstance(values, Range) else values


def _sample_setting(config: SweepConfig, generator: random.Random) -> Setting:
    def sample_value(values: list[Any] | Range) -> Any:
        if isinstance(values, list):
            return generator.choice(values)
        low, high = values.low, values.high + values.whole
        value = (
            math.exp(generator.uniform(math.log(low), math.log(high))) if values.log else generator.uniform(low, high)
        )
        return min(max(math.floor(value) if values.whole else value, values.low), values.high)

    return {key: sample_value(values) for key, values in config.space.items()}
