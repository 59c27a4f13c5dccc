import fcntl
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow import fs

from treewright.pipeline import prepare as prepare_module
from treewright.pipeline import shard_spec
from treewright.pipeline.config import PrepareConfig
from treewright.pipeline.prepare import prepare
from treewright.preprocessing.config import CorpusConfig, ExampleConfig
from treewright.preprocessing.languages.lambda_calculus import LambdaCalculus
from treewright.preprocessing.shards import ShardError, open_split
from treewright.utils import storage
from treewright.utils.errors import TreewrightError

LAMBDA = ExampleConfig(language={"name": "lambda"})
SMALL = PrepareConfig(shard_rows=10)
PLUGIN = """
import os, pathlib, signal, time
from fcntl import LOCK_EX, flock
from treewright.utils.errors import TreewrightError
from treewright.preprocessing.graphs import GraphBuilder

class Builder(GraphBuilder):
    def extend(self, graph, sentence, parses):
        mark = pathlib.Path(__file__).with_name("mark")
        {}
"""


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TREEWRIGHT_HOME", str(tmp_path / "home"))


@pytest.fixture
def done(monkeypatch):
    """Process work items in this process, which is faster than starting Beam, and record them."""
    units_done = []

    def run_job(task, units, *_):
        process_unit = task.start()
        for unit in units:
            process_unit(unit)
            units_done.append(unit)

    monkeypatch.setattr(prepare_module, "run_job", run_job)
    return units_done


def format_rows(count, start=0):
    return "".join(f"where is c{number}\t( loc c{number} )\n" for number in range(start, start + count))


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "train.tsv").write_text(format_rows(35))
    return CorpusConfig(train=str(tmp_path / "train.tsv"))


def make_plugin_config(tmp_path, body):
    (tmp_path / "plugin.py").write_text(PLUGIN.format(body))
    return ExampleConfig(language={"name": "lambda"}, graph={"kind": f"{tmp_path}/plugin.py:Builder"})


def list_shard_files(prepared):
    return sorted(Path(prepared.splits["train"]).glob("*.arrow"))


def build_command(corpus, examples, after=""):
    code = (
        "import sys; from treewright.pipeline.prepare import *\n"
        f"corpus, examples = CorpusConfig(**{corpus.model_dump()}), ExampleConfig(**{examples.model_dump()})\n"
        f"result = prepare(corpus, examples, PrepareConfig(shard_rows=10))\n{after}"
    )
    return [sys.executable, "-c", code]


# Incremental preparation


def test_prepare_reuses_shards_without_heavy_imports(corpus, done):
    first = prepare(corpus, LAMBDA, SMALL)
    assert (first.kept, first.rejected, first.reused, len(done)) == (35, 0, False, 4)
    check = "assert result.reused and not {'apache_beam', 'stanza', 'torch', 'pooch'} & sys.modules.keys()"
    subprocess.run(
        build_command(corpus.model_copy(update={"holdout": 0.2, "holdout_seed": 3}), LAMBDA, check), check=True
    )


def test_prepare_rebuilds_only_changed_or_new_rows(corpus, done):
    first = prepare(corpus, LAMBDA, SMALL)
    Path(corpus.train).write_text(format_rows(40).replace("where is c12", "where as c12"))
    second = prepare(corpus, LAMBDA, SMALL)
    assert len(done) == 4 + 2
    old, new = open_split(first.splits["train"]), open_split(second.splits["train"])
    assert new.table["row"].to_pylist() == list(range(40))
    assert (old.table["text"][12].as_py(), new.table["text"][12].as_py()) == ("where is c12", "where as c12")
    assert old.fingerprint != new.fingerprint


@pytest.mark.parametrize("change", ["grammar", "plugin", "imported", "code", "config"])
def test_shard_key_covers_grammar_plugin_code_and_config(corpus, done, tmp_path, monkeypatch, change):
    shutil.copy(LambdaCalculus.grammar_file, tmp_path / "grammar")
    (tmp_path / "imported.py").touch()
    settings = make_plugin_config(tmp_path, "import imported").model_dump()
    settings["language"]["grammar"] = str(tmp_path / "grammar")
    prepare(corpus, ExampleConfig(**settings))
    assert prepare(corpus, ExampleConfig(**settings)).reused
    if change == "code":
        monkeypatch.setattr(shard_spec, "code_digest", lambda: "edited")
    elif change == "config":
        settings["text"]["lowercase"] = True
    else:
        with next(tmp_path.glob(f"{change}*")).open("a") as file:
            file.write("\n")
    assert not prepare(corpus, ExampleConfig(**settings)).reused


def test_shard_key_covers_stanza_models(monkeypatch):
    def get_shard_key(models):
        monkeypatch.setattr(shard_spec, "installed_fingerprint", lambda *_: models)
        return shard_spec.ShardSpec.from_config(ExampleConfig(language={"name": "lambda"}, graph={})).key

    assert get_shard_key("old") == get_shard_key("old") != get_shard_key("new")


@pytest.mark.parametrize("damage", [lambda file: os.truncate(file, 100), os.remove])
def test_corrupt_shard_is_rejected_and_rebuilt_individually(corpus, done, damage):
    first = prepare(corpus, LAMBDA, SMALL)
    damage(list_shard_files(first)[0])
    with pytest.raises(ShardError, match="treewright prepare"):
        open_split(first.splits["train"])
    assert not prepare(corpus, LAMBDA, SMALL).reused
    assert len(done) == 4 + 1
    assert open_split(first.splits["train"]).table.num_rows == 35


def test_prepare_parses_only_new_sentences_for_any_graph(corpus, done, stanza_dir):
    def prepare_with_graph(**graph):
        return prepare(corpus, ExampleConfig(language={"name": "lambda"}, graph=graph))

    first = prepare_with_graph(kind="both")
    assert (first.parsed, prepare_with_graph(cut=2).parsed, prepare_with_graph(kind="dependency").parsed) == (35, 0, 0)
    assert open_split(first.splits["train"]).syntax
    Path(corpus.train).write_text(format_rows(3, start=50) + format_rows(35))
    assert prepare_with_graph(kind="both").parsed == 3


def test_prepare_counts_sentences_missing_from_parse_file(corpus, done, stanza_dir, tmp_path, caplog):
    (tmp_path / "trees").write_text("(ROOT (MINE (A where) (B is) (C c0)))")
    examples = ExampleConfig(language={"name": "lambda"}, graph={}, syntax={"brackets": str(tmp_path / "trees")})
    assert open_split(prepare(corpus, examples).splits["train"]).table["labels"][0].as_py() == ["MINE"]
    assert "34 of 35 rows have a parse from stanza" in caplog.text
    (tmp_path / "trees").unlink()
    with pytest.raises(TreewrightError, match="trees: cannot read"):
        prepare(corpus, examples)


def test_prepare_demo_does_not_require_stanza(done, tmp_path, monkeypatch):
    monkeypatch.setenv("STANZA_RESOURCES_DIR", str(tmp_path / "none"))
    monkeypatch.setitem(sys.modules, "stanza", None)
    prepared = prepare(CorpusConfig(name="demo"), ExampleConfig(language={"name": "lambda"}, graph={"kind": "both"}))
    assert (prepared.kept, prepared.rejected, list(prepared.splits)) == (500, 0, ["train", "dev", "test"])


# Rejects and invalid input


def test_prepare_counts_lists_and_limits_rejects(corpus, done, caplog):
    Path(corpus.train).write_text(format_rows(20) + "broken\t( loc\n" + format_rows(19))
    prepared = prepare(corpus, LAMBDA, SMALL)
    split = open_split(prepared.splits["train"])
    assert [(reject.row, reject.source, reject.line) for reject in split.rejects] == [(20, corpus.train, 21)]
    assert split.table["row"].to_pylist() == [*range(20), *range(21, 40)]
    assert [record.getMessage()[:12] for record in caplog.records if record.levelname == "WARNING"] == ["1 of 40 rows"]
    with pytest.raises(TreewrightError, match=r"(?s)1 of 40 train rows.*train\.tsv:21.*max_rejected"):
        prepare(corpus, LAMBDA, PrepareConfig(max_rejected=0))


def test_unproducible_target_fails_only_train_split(tmp_path, done):
    (tmp_path / "pairs.tsv").write_text(format_rows(3) + f"long\t( and {'( f x ) ' * 5000})\n")
    corpus = CorpusConfig(train=str(tmp_path / "pairs.tsv"), test=str(tmp_path / "pairs.tsv"))
    assert prepare(corpus, LAMBDA, splits=["test"]).rejected == 1
    with pytest.raises(TreewrightError, match="1 of 4 train rows"):
        prepare(corpus, LAMBDA, splits=["train"])
    assert [file.parent.name[:4] for file in tmp_path.rglob("manifest.json")] == ["test"]


def test_prepare_train_split_never_opens_test_file(corpus, done):
    assert prepare(corpus.model_copy(update={"test": "missing.tsv"}), LAMBDA, splits=["train"]).kept == 35


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": "missing.tsv"}, "corpus.train: no file matches missing.tsv"),
        ({"train": "empty.tsv"}, "empty.tsv.*empty"),
        ({"name": "goe"}, "unknown corpus 'goe'.*geo"),
        ({}, "no train split"),
    ],
)
def test_prepare_reports_invalid_input_and_writes_nothing(tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    Path("empty.tsv").touch()
    with pytest.raises(TreewrightError, match=message):
        prepare(CorpusConfig(**settings), LAMBDA)
    assert not (tmp_path / "home").exists()


def test_prepare_reports_full_disk_and_keeps_shards(corpus, done):
    first = prepare(corpus, LAMBDA)
    Path(corpus.train).write_text(format_rows(100))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    result = subprocess.run(  # the limit is per process, and would also apply to pytest's files
        build_command(corpus, LAMBDA),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1])),
        stderr=subprocess.PIPE,
        check=False,
    )
    assert b"check that the place is writable and has room" in result.stderr
    assert open_split(first.splits["train"]).table.num_rows == 35
    assert [file.name for file in Path(first.shards).parent.rglob(".*")] == []


# Split directories


def test_moved_split_opens_with_only_pyarrow(corpus, done, tmp_path):
    shutil.move(prepare(corpus, LAMBDA, SMALL).splits["train"], tmp_path / "moved")
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['stanza', 'apache_beam', 'pooch', 'lark', 'pydantic']))\n"
        "from treewright.preprocessing.shards import open_split\n"
        "assert len(open_split(sys.argv[1]).sentences()) == 35"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "moved"], check=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 99}, "format 99 is newer"), ({"shards": 3}, "damaged"), ({"kept": 3}, "describe")],
)
def test_open_split_rejects_invalid_manifest(corpus, done, change, message):
    directory = prepare(corpus, LAMBDA).splits["train"]
    file = Path(directory, "manifest.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(ShardError, match=message):
        open_split(directory)


def test_prepare_supports_object_store(done, monkeypatch):
    memory = MemoryFileSystem()
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    monkeypatch.setattr(MemoryFileSystem, "pseudo_dirs", [""])
    system = fs.PyFileSystem(fs.FSSpecHandler(memory))
    monkeypatch.setattr(storage, "_connect", lambda uri: (system, "/" + uri.partition("@bucket/")[2].partition("?")[0]))
    for name, start in (("day2", 10), ("day1", 0)):
        memory.pipe(f"/in/{name}.tsv", format_rows(10, start).encode())
    corpus = CorpusConfig(train="store://me:secret@bucket/in/*.tsv?option=1")
    config = PrepareConfig(shards="store://me:secret@bucket/out?option=1")
    prepared = prepare(corpus, LAMBDA, config)
    table = open_split(prepared.splits["train"]).table
    assert table["text"].to_pylist() == [f"where is c{number}" for number in range(20)]
    assert table["source"][0].as_py() == "store://bucket/in/day1.tsv"
    assert prepare(corpus, LAMBDA, config).reused
    assert "secret" not in prepared.shards
    assert not any(b"secret" in memory.cat(file) for file in memory.find("/out"))


def test_shard_recipe_sends_plugin_to_worker(tmp_path):
    sent = shard_spec.ShardSpec.from_config(make_plugin_config(tmp_path, "pass"))
    sent.send_files(storage.Location.from_uri(tmp_path / "staging"))
    (tmp_path / "plugin.py").unlink()
    assert (
        shard_spec.ShardSpec.from_config(sent.receive_files(storage.Location.from_uri(tmp_path / "staging"))).key
        == sent.key
    )


# Beam execution


def test_concurrent_jobs_agree_across_hash_seeds_and_directories(corpus, done, tmp_path):
    def run(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.call(build_command(corpus, LAMBDA), env=environment, cwd="/" if seed == "1" else tmp_path)

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, "12")) == [0, 0]
    beam_result = prepare(corpus, LAMBDA, SMALL)
    in_process = prepare(corpus, LAMBDA, PrepareConfig(shard_rows=10, shards=str(tmp_path / "other")))
    assert beam_result.reused
    assert [file.name for file in list_shard_files(beam_result)] == [file.name for file in list_shard_files(in_process)]


def test_two_workers_survive_kill_and_match_single_worker(corpus, tmp_path, caplog, request):
    kill = "if 'c33' in sentence.words and not mark.exists(): mark.touch(); os.kill(os.getpid(), signal.SIGKILL)"
    examples = make_plugin_config(tmp_path, kill)
    two_worker_result = prepare(corpus, examples, PrepareConfig(shard_rows=10, workers=2))
    assert "A worker was killed" in caplog.text
    request.getfixturevalue("done")
    one_worker_result = prepare(corpus, examples, PrepareConfig(shard_rows=10, shards=str(tmp_path / "other")))
    assert [file.name for file in list_shard_files(two_worker_result)] == [
        file.name for file in list_shard_files(one_worker_result)
    ]


def test_job_exits_with_killed_parent_and_rerun_reuses_shards(corpus, tmp_path, done):
    stall = "if len(list(mark.parent.rglob('*.arrow'))) == 2 and not mark.exists(): "
    examples = make_plugin_config(
        tmp_path, stall + "held = mark.open('w'); flock(held, LOCK_EX); print(file=held, flush=True); time.sleep(50)"
    )
    sentinel = tmp_path / "mark"
    with subprocess.Popen(build_command(corpus, examples)) as command:
        wait_until(lambda: sentinel.exists() and sentinel.read_text())
        command.send_signal(signal.SIGKILL)
    with (tmp_path / "mark").open() as lock_file:  # the job holds this lock until it exits
        started = time.monotonic()
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        assert time.monotonic() - started < 20
    assert prepare(corpus, examples, SMALL).kept == 35
    assert len(done) == 2


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_worker_error_message_propagates_unchanged(corpus, tmp_path):
    with pytest.raises(TreewrightError, match=r"^naïve 'message'\nwith a fix$"):
        prepare(corpus, make_plugin_config(tmp_path, """raise TreewrightError("naïve 'message'\\nwith a fix")"""))


def test_prepare_rejects_unknown_beam_option(corpus):
    with pytest.raises(TreewrightError, match="no option --direct_num_wrkers"):
        prepare(corpus, LAMBDA, PrepareConfig(beam_options=["--direct_num_wrkers=2"]))
