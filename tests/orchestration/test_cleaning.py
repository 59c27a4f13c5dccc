import os
import time
from pathlib import Path

import treewright
from treewright.orchestration.run_directory import acquire_run_directory
from treewright.utils.hashing import hash_json


def test_clean_deletes_stale_files_and_keeps_those_in_use(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("TREEWRIGHT_HOME", str(tmp_path))
    registered = treewright.train(tiny, ["train.epochs=1"], register="kept")
    in_registry, live, unused = (
        Path(treewright.prepare(tiny, [f"text.max_words={words}"], splits=["train"]).splits["train"])
        for words in (512, 100, 101)
    )
    with acquire_run_directory("dead", 1) as dead:
        dead.save_state(shards=[hash_json(str(unused))])
        dead.checkpoints.mkdir()
        (dead.checkpoints / "state").write_bytes(b"12345")
    with acquire_run_directory("live", 1) as running:
        running.save_state(shards=[hash_json(str(live))])
        running.checkpoints.mkdir()
        assert treewright.clean().removed == []

        stale_time = time.time() - 8 * 86400
        for path in tmp_path.rglob("*"):
            os.utime(path, (stale_time, stale_time))
        planned = treewright.clean(dry_run=True)
        assert set(planned.removed) == {dead.checkpoints, unused}
        assert planned.bytes > 5
        assert unused.exists()
        assert treewright.clean() == planned
    assert not any(path.exists() for path in planned.removed)
    assert all(path.exists() for path in (in_registry, live, running.checkpoints, registered.model))
