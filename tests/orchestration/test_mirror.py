"""`tracking.storage`, with a local directory as the store and one home per machine. tests/cluster uses real S3."""

import shutil

import pytest

import treewright
from treewright import TreewrightError
from treewright.orchestration.run_directory import acquire_run_directory
from treewright.utils.storage import Location


@pytest.fixture
def claim_on(tmp_path, monkeypatch):
    def claim_on(machine):
        monkeypatch.setenv("TREEWRIGHT_HOME", str(tmp_path / machine))
        return acquire_run_directory("run", 1, str(tmp_path / "store"))

    return claim_on


def save_checkpoint(directory, epoch):
    Location.from_uri(directory.checkpoints / "state").write(b"%d" % epoch)
    directory.save_state(epoch=epoch)


def read_state(directory):
    return directory.state.get("epoch"), [file.read_bytes() for file in directory.checkpoints.glob("*")]


def test_sync_resumes_across_machines_until_run_finishes(claim_on, tmp_path):
    for epoch, machine in enumerate("abab"):
        with claim_on(machine) as directory:
            assert read_state(directory) == ((epoch, [b"%d" % epoch]) if epoch else (None, []))
            save_checkpoint(directory, epoch + 1)
    with claim_on("b") as directory:
        directory.finish()
    assert not list(tmp_path.glob("store/*/checkpoints/*"))
    with claim_on("a") as directory:
        assert read_state(directory) == (None, [])


def test_sync_stops_writing_after_takeover(claim_on, caplog):
    with claim_on("a") as first, claim_on("b") as second:
        save_checkpoint(second, 2)
        assert second.stored(second.checkpoints)
        save_checkpoint(first, 1)
        assert first.stored(first.checkpoints) is None
    assert caplog.text.count("another machine has taken this run over") == 1
    with claim_on("c") as third:
        assert read_state(third) == (2, [b"2"])


def test_sync_survives_storage_outage(claim_on, tmp_path, caplog):
    store = tmp_path / "store"
    with claim_on("a") as directory:
        save_checkpoint(directory, 1)
        assert directory.stored(directory.checkpoints)
        store.rename(tmp_path / "away")
        store.touch()
        save_checkpoint(directory, 2)
    assert "The work goes on" in caplog.text
    with pytest.raises(TreewrightError, match="store"), claim_on("b"):
        pytest.fail("it began without its store")
    store.unlink()
    (tmp_path / "away").rename(store)
    for machine in "ab":
        with claim_on(machine) as directory:
            assert read_state(directory) == (2, [b"2"])


def test_load_accepts_model_directory_uri(weak, tmp_path):
    shutil.copytree(weak.model, tmp_path / "model")
    assert treewright.load((tmp_path / "model").as_uri()).card == treewright.load(weak.model).card
    with pytest.raises(TreewrightError, match=r"no model\.json here"):
        treewright.load(tmp_path.as_uri())


def test_sync_rejects_storage_equal_to_local_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TREEWRIGHT_HOME", str(tmp_path))
    with (
        pytest.raises(TreewrightError, match="another place"),
        acquire_run_directory("run", 1, f"{tmp_path}/x/../runs"),
    ):
        pass
