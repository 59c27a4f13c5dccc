"""CLI commands on a real cluster, with only addresses changed, under node and process failures."""

import json
import os
import shutil
import sys

QUESTION = "what is 435 plus 200?"
ONE_TRIAL = "sweep.space.model.dropout=[0.1]"


def pause_training(*nodes):
    """Pause each training on `nodes` in its third epoch."""
    for node in nodes:
        (node.disk / "hold").touch()


def list_paused_nodes(*nodes):
    return [node for node in nodes if (node.disk / "held").exists()]


def unpause_training(*nodes):
    for node in nodes:
        (node.disk / "hold").unlink()


def query_run_statuses(cluster, experiment):
    runs = "runs join experiments using (experiment_id)"
    return cluster.sql(f"select status from {runs} where experiments.name = '{experiment}' order by status")


def read_weights(node, model):
    return (node.disk / model.removeprefix("/tmp/") / "weights.safetensors").read_bytes()


def list_stored_files(cluster, name):
    return cluster.s3(f"print(*(file for file in files('bucket/runs') if '/{name}-' in file))").split()


def replace_driver(cluster, command):
    command.kill_command()
    shutil.rmtree(cluster.head.disk / "home")


def test_nodes_share_no_disk(cluster):
    for node in (cluster.head, cluster.worker):
        for directory in ("/", "/var/tmp", "/run", os.path.expanduser("~"), os.path.dirname(__file__), sys.prefix):
            assert node.start("test", "-w", directory).wait() == 1, directory
        assert node.run("ip", "route", "show", "default") == ""
    assert (cluster.head.disk / "project").exists()
    assert not (cluster.worker.disk / "project").exists()


def test_prepare_on_dask_uses_current_plugin_and_writes_to_s3(cluster):
    head = cluster.head
    shutil.copytree(head.disk / "project", head.disk / "edited")

    def start_prepare():
        return head.treewright(
            "prepare", "edited/config.yaml", "text.lowercase=true", "prepare.max_rejected=1", "--json"
        )

    (cluster.worker.disk / "die").touch()
    first = start_prepare().result()
    assert not (cluster.worker.disk / "die").exists()  # the Dask worker was killed once
    assert (first["kept"], first["rejected"], first["reused"]) == (120, 0, False)
    assert first["shards"].startswith("s3://bucket/shards/")
    assert start_prepare().result()["reused"]

    cluster.s3(f"s3.delete_file(next(f for f in files({first['shards'][5:]!r}) if f.endswith('.arrow')))")
    assert not start_prepare().result()["reused"]

    # The worker has imported the old module, and is still running.
    module = head.disk / "edited/arithmetic.py"
    module.write_text(module.read_text().replace(', "*": "Multiply"', ""))
    multiplication_count = sum("*" in line for line in (head.disk / "edited/pairs.tsv").read_text().splitlines())
    assert start_prepare().result()["rejected"] == multiplication_count > 0


def test_prepare_reports_full_disk_and_keeps_shards(cluster):
    head = cluster.head
    head.run("sh", "-c", "mkdir small && mount -t tmpfs -o size=1m small small")
    prepare_arguments = ["prepare", cluster.config, "prepare.shards=small", "prepare.beam_options=[]", "--json"]
    head.treewright(*prepare_arguments).output()
    head.start("dd", "if=/dev/zero", "of=small/filling").output(1)
    failed = head.treewright(*prepare_arguments, "text.lowercase=true")
    failed.output(1)
    assert "No space left on device" in failed.err
    assert "Traceback" not in failed.err
    assert head.treewright(*prepare_arguments).result()["reused"]


def test_infeasible_request_fails_before_prepare(cluster):
    for arguments in (["train", "train.workers=3"], ["train", "train.device=cuda"], ["sweep", "sweep.cpus=2"]):
        command = cluster.head.treewright(
            arguments[0], cluster.config, arguments[1], ONE_TRIAL, "corpus.train=missing.tsv"
        )
        command.output(1)
        assert "do not fit the cluster, which has 2 CPUs and 0 GPUs" in command.err


def test_train_survives_node_loss_and_model_loads_on_any_node(cluster):
    head = cluster.head
    pause_training(head, cluster.worker)
    overrides = ["train.workers=2", "tracking.experiment=two", "--register", "sums", "--json"]
    command = head.treewright("train", cluster.config, *overrides)
    command.until(lambda: list_paused_nodes(head, cluster.worker))
    assert cluster.worker.processes("^ray::RayTrainWorker")
    cluster.lose_worker()
    unpause_training(head)
    command.until(lambda: "Waiting for a node" in command.err)
    cluster.add_worker()
    trained = command.result()
    assert "A worker was lost" in command.err
    assert (command.err.count("Epoch 1:"), command.err.count("Epoch 8:")) == (1, 1)
    assert query_run_statuses(cluster, "two") == ["FINISHED"]
    assert cluster.sql("select name, alias, version from registered_model_aliases") == ["sums|champion|1"]
    assert "weights.safetensors" in cluster.s3("print(files('bucket/mlflow'))")

    answer = head.treewright("predict", trained["model"], QUESTION, "--plugins").output()
    assert answer.strip()

    # The Dask worker has neither the model nor its plug-in.
    (head.disk / "questions.txt").write_text(f"{QUESTION}\n")
    options = ["--plugins", "--input", "questions.txt", *(f"--beam-option={option}" for option in cluster.dask)]
    head.treewright("predict", "models:/sums@champion", *options, "--output", "s3://bucket/out.jsonl").output()
    assert json.loads(cluster.s3("print(read('bucket/out.jsonl').decode())"))["output"] == answer.strip()

    worker = cluster.worker
    rejected = worker.treewright("predict", trained["stored"], QUESTION)
    rejected.output(1)
    assert "--plugins" in rejected.err
    shutil.copytree(head.disk / "project", worker.disk / "project")
    for uri in ("models:/sums@champion", trained["stored"]):
        assert worker.treewright("predict", uri, QUESTION, "--plugins").output() == answer
    shutil.rmtree(worker.disk / "project")


def test_train_resumes_from_s3_on_new_driver(cluster):
    head = cluster.head
    overrides = ["tracking.experiment=one", "tracking.run_name=one", "--json"]
    pause_training(head, cluster.worker)
    command = head.treewright("train", cluster.config, *overrides)
    (node,) = command.until(lambda: list_paused_nodes(head, cluster.worker))
    assert set((node.disk / "scorings").read_text().split()) <= set(node.processes("^ray::"))
    command.until(lambda: any("checkpoint" in file for file in list_stored_files(cluster, "one")))
    replace_driver(cluster, command)
    unpause_training(head, cluster.worker)

    rerun = head.treewright("train", cluster.config, *overrides)
    resumed = rerun.result()
    assert "Resuming" in rerun.err
    assert "Epoch 1:" not in rerun.err
    assert query_run_statuses(cluster, "one") == ["FINISHED"]
    assert not any("checkpoint" in file for file in list_stored_files(cluster, "one"))
    uninterrupted = head.treewright("train", cluster.config, *overrides, RAY_ADDRESS="").result()
    assert uninterrupted["run_id"] != resumed["run_id"]
    assert read_weights(head, uninterrupted["model"]) == read_weights(head, resumed["model"])


def test_sweep_survives_node_and_driver_loss(cluster):
    head = cluster.head
    overrides = ["sweep.space.train.learning_rate=[0.02, 1e-6, 1e-7]", "sweep.asha=false", "tracking.experiment=swept"]
    arguments = ["sweep", cluster.config, *overrides, "tracking.run_name=swept", "--register", "swept", "--json"]
    pause_training(head, cluster.worker)
    command = head.treewright(*arguments)
    command.until(lambda: len(list_paused_nodes(head, cluster.worker)) == 2)
    cluster.lose_worker()
    cluster.add_worker()  # runs the lost trial and the third, while the head's trial is still paused
    command.until(lambda: command.err.count(") finished") == 2)
    assert "was lost" in command.err
    finished = (
        "print(sum(b'finished' in read(f) for f in files('bucket/runs') if '/swept-' in f and 'trial.json' in f))"
    )
    command.until(lambda: cluster.s3(finished) == "2\n")
    replace_driver(cluster, command)
    unpause_training(head)

    rerun = head.treewright(*arguments)
    sweep_result = rerun.result()
    assert rerun.err.count(") finished") == 1
    assert [trial["status"] for trial in sweep_result["trials"]] == ["finished"] * 3
    assert sweep_result["best"]["setting"] == {"train.learning_rate": 0.02}
    assert (
        query_run_statuses(cluster, "swept") == ["FINISHED"] * 5
    )  # the sweep, its trials, and the retrained best trial
    models = "models:/swept@champion", sweep_result["best"]["stored"]
    registered, stored = (head.treewright("predict", model, QUESTION, "--plugins", "--json") for model in models)
    assert registered.result() == stored.result()


def test_sweep_releases_cpus_of_killed_trial(cluster):
    nodes = cluster.head, cluster.worker
    pause_training(*nodes)
    overrides = ["train.workers=2", "train.epochs=4", "corpus.dev=project/pairs.tsv", "corpus.holdout=0", "--json"]
    command = cluster.head.treewright("sweep", cluster.config, ONE_TRIAL, *overrides)
    command.until(lambda: list_paused_nodes(*nodes))
    ((node, trial),) = [(node, trial) for node in nodes for trial in node.processes("^ray::ImplicitFunc")]
    node.run("kill", "-KILL", trial)
    unpause_training(*nodes)
    assert [trial["status"] for trial in command.result()["trials"]] == ["finished"]


def test_sweep_enforces_concurrency_and_time_budget(cluster):
    nodes = cluster.head, cluster.worker
    pause_training(*nodes)
    overrides = [
        "sweep.space.model.dropout=[0.1, 0.2]",
        "sweep.concurrency=1",
        "sweep.minutes=1",
        "tracking.experiment=late",
    ]
    command = cluster.head.treewright("sweep", cluster.config, *overrides)
    command.output(1)
    assert "time ran out" in command.err
    assert query_run_statuses(cluster, "late") == ["FAILED", "KILLED"]  # the sweep, and the one trial that started


def test_sigint_stops_only_private_ray_cluster(cluster):
    head = cluster.head
    pause_training(head)
    for address in ({"RAY_ADDRESS": ""}, {}):
        (head.disk / "held").unlink(missing_ok=True)
        pause_training(cluster.worker)
        raylets = head.processes("/raylet ")
        command = head.treewright("sweep", cluster.config, ONE_TRIAL, "tracking.experiment=interrupted", **address)
        command.until(lambda: list_paused_nodes(head, cluster.worker))
        assert len(head.processes("/raylet ")) == len(raylets) + len(address)
        command.interrupt()
        command.output(130)
        assert head.processes("/raylet ") == raylets
        assert query_run_statuses(cluster, "interrupted") == ["KILLED"] * 2
    assert "2.0 CPU" in head.run("ray", "status", f"--address={head.address}:6379")


def test_storage_password_is_never_written(cluster):
    head = cluster.head
    overrides = [f"corpus.train=s3://ann:{cluster.secret}@bucket/pairs/1.tsv", "train.epochs=1", "--json"]
    trained = head.treewright("train", cluster.config, *overrides, RAY_ADDRESS="").result()
    head.treewright("report", trained["run_id"], "--plugins", "--output", "home/report.html").output()
    assert "s3://ann:***@bucket" in head.run(cluster.postgres / "pg_dump", "-h", "/tmp", "-U", "ann", "postgres")
    written = [
        file for directory in (cluster.logs, head.disk / "home") for file in directory.rglob("*") if file.is_file()
    ]
    assert [file for file in written if cluster.secret.encode() in file.read_bytes()] == []
    assert cluster.s3(f"print([file for file in files('bucket') if b'{cluster.secret}' in read(file)])") == "[]\n"
