from types import SimpleNamespace

import pytest

import treewright
from treewright import TreewrightError
from treewright.config.schema import SweepConfig
from treewright.orchestration.tuning.search_space import Trial, plan_settings, suggest_setting
from treewright.utils.safe_defaults import apply_safe_defaults

RATE = {"low": 1e-4, "high": 1e-1, "log": True}


def test_grid_preset_covers_each_hops_and_cut_pair_once():
    plan = plan_settings(treewright.load_config("geo/hops-and-cuts").sweep, 0)
    pairs = [(setting["model.hops"], setting["graph.cut"]) for setting in plan]
    assert sorted(pairs) == [(hops, cut) for hops in range(2, 7) for cut in range(3)]


def test_random_search_is_seeded_in_range_and_never_repeats():
    config = SweepConfig(search="random", trials=60, space={"rate": RATE, "hops": {"low": 2, "high": 4}})
    plan = plan_settings(config, 1)
    assert plan == plan_settings(config, 1) != plan_settings(config, 2)
    assert {setting["hops"] for setting in plan} == {2, 3, 4}
    assert all(1e-4 <= setting["rate"] <= 1e-1 for setting in plan)
    assert 10 <= sum(setting["rate"] < 1e-3 for setting in plan) <= 30
    assert len(plan_settings(SweepConfig(search="random", space={"hops": [1, 2, 3]}), 0)) == 3


def run_optuna(config, score):
    trials = []
    while (setting := suggest_setting(config, 0, trials)) is not None:
        value = score(setting)
        final_fields = {"status": "finished", "score": value} if value > -0.5 else {"status": "stopped"}
        trials.append(Trial(len(trials), setting, curve=[(0.25, value)], **final_fields))
    return trials


def test_optuna_converges_to_best_setting():
    config = SweepConfig(search="optuna", trials=40, space={"x": {"low": 0.0, "high": 1.0}, "kind": ["a", ["b"], None]})
    trials = run_optuna(config, lambda setting: -abs(setting["x"] - 0.8) - (setting["kind"] != ["b"]))
    assert len(trials) == 40
    assert (
        sum(trial.score is not None and trial.score > -0.15 for trial in trials[20:]) >= 10
    )  # random search would give about 2


def test_optuna_stops_when_space_is_exhausted():
    trials = run_optuna(SweepConfig(search="optuna", space={"hops": [1, 2, 3]}), lambda setting: 0.0)
    assert sorted(trial.setting["hops"] for trial in trials) == [1, 2, 3]


def test_asha_restores_earlier_trials_and_compares_at_equal_budget():
    apply_safe_defaults()
    from treewright.orchestration.tuning.ray_tune import create_asha_scheduler

    config = SweepConfig(space={"hops": [1, 2]}, seeds=2, grace=0.5, reduction=2)

    def get_decisions(curve, before=()):
        scheduler = create_asha_scheduler(
            config, [Trial(0, {}, "finished", curve=[(0.5, 0.4), (1, 0.8), (2, 0.8)]), Trial(1, {}, curve=before)]
        )
        trial = SimpleNamespace(config={"task": SimpleNamespace(number=1)})
        scheduler.on_trial_add(None, trial)
        return [scheduler.on_trial_result(None, trial, {"runs": runs, "score": score}) for runs, score in curve]

    assert get_decisions([(0.25, 0.0), (0.5, 0.3)]) == ["CONTINUE", "STOP"]
    assert get_decisions([(0.5, 0.5), (1, 0.7)]) == ["CONTINUE", "STOP"]
    assert get_decisions([(0.5, 0.5), (1, 0.9), (1.5, 0.6)]) == ["CONTINUE"] * 3
    assert get_decisions([(0.75, 0.1), (1, 0.7)], before=[(0.5, 0.5)]) == ["CONTINUE", "STOP"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed=1", "nothing to sweep"),
        ("sweep.space.model.hops=[2, 0]", "model.hops: .*greater than 0"),
        ("sweep.space.corpus.holdout=[0.1, 0.2]", "cannot be searched"),
        ("sweep.space.beam.min_confidence=[0.1, 0.2]", "cannot be searched"),
        ("sweep.space.model.dropout={low: 0.1, high: 0.5}", "a grid cannot cover"),
        ("sweep.space.seed={low: 0, high: 100000000000000000000}", "the grid has over"),
    ],
)
def test_sweep_rejects_invalid_space_before_training(tiny, override, message):
    with pytest.raises(TreewrightError, match=message):
        treewright.sweep(tiny, [override])
