import pytest

import treewright
from treewright.config.schema import TrackingConfig
from treewright.orchestration.tracking.promotion import register_model
from treewright.orchestration.tracking.runs import Tracker
from treewright.preprocessing.shards import open_split


@pytest.fixture
def register(tiny):
    shards = treewright.prepare(tiny).splits
    run = Tracker(TrackingConfig(experiment="champions")).open_run("contest")

    def register(name, trained, dev):
        return register_model(run, name, trained.model_uri, trained.model, shards, dev and open_split(shards[dev]))

    with run.running():
        yield register


def test_register_promotes_only_model_that_is_no_worse(register, weak, strong):
    entries = [register("ladder", trained, "dev") for trained in (weak, strong, weak, strong)]
    assert [entry.alias for entry in entries] == ["champion", "champion", "challenger", "champion"]
    assert "for version 2, on 50 dev pairs that neither trained on" in entries[2].reason
    assert treewright.load("models:/ladder@champion").card == treewright.load(strong.model).card
    assert treewright.load("models:/ladder@challenger").card == treewright.load(weak.model).card


def test_register_compares_dev_scores_without_unseen_pairs(register, weak, strong):
    entries = [register("seen", trained, "train") for trained in (weak, strong, weak)]
    assert [entry.alias for entry in entries] == ["champion", "champion", "challenger"]
    assert "in their dev scores" in entries[2].reason


def test_register_keeps_champion_if_models_are_incomparable(register, weak, strong):
    register("blind", weak, "dev")
    for dev in (None, "train"):
        entry = register("blind", strong, dev)
        assert entry.alias == "challenger"
        assert "cannot be compared" in entry.reason


def test_train_rejects_invalid_registry_name_before_training(tiny):
    with pytest.raises(treewright.TreewrightError, match="cannot register a model as 'geo/tranx'"):
        treewright.train(tiny, register="geo/tranx")
