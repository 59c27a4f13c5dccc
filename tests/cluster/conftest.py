"""A real cluster on one Linux machine: two nodes, joined by veth, that share no disk and can reach nothing else.

The head has Ray's head, the Dask scheduler, SeaweedFS, PostgreSQL and MLflow, and gives the commands. The other node
has a Ray worker and the one Dask worker.
"""

import glob
import importlib.util
import itertools
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

TEST_DIRECTORY = Path(__file__).parent
ROOT = TEST_DIRECTORY.parents[1]
TIMEOUT_SECONDS = 600  # timeout of each operation; large because the machine may be busy
HEAD, SECRET = "10.77.0.1", "hunter2"
HOSTS = "\n".join(["127.0.0.1 localhost", *(f"10.77.0.{number} node{number}" for number in range(1, 20))])
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")])
PROGRAMS = {
    "ip": "apt-get install iproute2",
    "unshare": "apt-get install util-linux",
    "pgrep": "apt-get install procps",
    "initdb": "apt-get install postgresql",
    "weed": "micromamba create -y -p DIR -c conda-forge seaweedfs, then put DIR/bin on PATH",
}
SETTINGS = {
    "PATH": PATH,
    "PYTHONPATH": os.pathsep.join([str(TEST_DIRECTORY / "site"), str(ROOT)]),
    "LANG": "C.UTF-8",
    "HOME": "/tmp/user",
    "TREEWRIGHT_HOME": "/tmp/home",
    "OMP_NUM_THREADS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_worker_niceness": "0",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_raylet_start_wait_time_s": "300",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": f"http://{HEAD}:8333",
    "AWS_ACCESS_KEY_ID": "ann",
    "AWS_SECRET_ACCESS_KEY": SECRET,
}
ADDRESSES = {"RAY_ADDRESS": f"{HEAD}:6379", "MLFLOW_TRACKING_URI": f"http://{HEAD}:5000"}
DASK = ["--runner=apache_beam.runners.dask.dask_runner.DaskRunner", f"--dask_client_address=tcp://{HEAD}:8786"]
STORE = f"s3://ann:{SECRET}@bucket"
CONFIG = {
    "corpus": {"train": "s3://bucket/pairs/*.tsv", "holdout": 0.1},
    "language": {"name": "sums.py:Sums"},
    "text": {"split": "words"},
    "model": {"word_size": 32, "encoder_size": 32, "action_size": 32, "decoder_size": 48, "word_dropout": 2.0},
    "train": {"epochs": 8, "batch_size": 8, "learning_rate": 0.02, "evaluate_every": 1},
    "beam": {"width": 1, "max_actions": 20},
    "prepare": {"shards": f"{STORE}/shards", "shard_rows": 40, "beam_options": DASK},
    "tracking": {"storage": f"{STORE}/runs"},
}
RUN_AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=65534", "--clear-groups"]  # PostgreSQL does not run as root


def wait_until(condition, *processes):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        for process in processes:
            assert process.poll() is None, f"{process.command} ended early:\n{process.err[-5000:]}"
        assert time.monotonic() < deadline, "\n".join(["time is up", *(process.err[-5000:] for process in processes)])
        time.sleep(0.5)
    return result


class Process(subprocess.Popen):
    def __init__(self, node, command, variables):
        self.command, stem = command, node.logs / f"{next(node.count):03}-{Path(command[0]).name}"
        self.files = stem.with_suffix(".out"), stem.with_suffix(".err")
        nsenter_command = ["nsenter", f"--target={node.pid}", "--net", "--mount", "--uts", "--ipc", "--pid", "--"]
        # Background processes inherit SIG_IGN for SIGINT from the shell, so restore the default.
        node_command = ["env", "--default-signal=INT", "--chdir=/tmp", *command]
        with self.files[0].open("w") as out, self.files[1].open("w") as err:
            super().__init__(
                [*nsenter_command, *node_command],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=SETTINGS | {"NODE_ADDRESS": node.address} | variables,
                start_new_session=True,
            )

    out = property(lambda self: self.files[0].read_text())
    err = property(lambda self: self.files[1].read_text())

    def until(self, condition):
        return wait_until(condition, self)

    def output(self, status=0):
        assert self.wait(TIMEOUT_SECONDS) == status, f"{self.command}:\n{self.out[-2000:]}\n{self.err[-5000:]}"
        return self.out

    def result(self):
        return json.loads(self.output())

    def interrupt(self):
        """Send SIGINT to the process group, as a terminal does on Ctrl-C."""
        command = psutil.Process(self.pid).children()[0]
        for member in (command, *command.children(recursive=True)):
            with suppress(psutil.Error, ProcessLookupError):
                if os.getpgid(member.pid) == self.pid:
                    member.send_signal(signal.SIGINT)

    def kill_command(self):
        """Send SIGKILL to the command only, not to its descendants."""
        psutil.Process(self.pid).children()[0].kill()
        self.wait(TIMEOUT_SECONDS)


class Node:
    def __init__(self, number, logs):
        self.number, self.address, self.count = number, f"10.77.0.{number}", itertools.count()
        self.logs = logs / f"node{number}"
        self.logs.mkdir()
        required_directories = [
            ROOT,
            Path(sys.prefix),
            Path(sys.base_prefix),
            Path(shutil.which("weed", path=PATH)).parents[1],
        ]
        in_tmp = [
            directory.relative_to("/tmp") for directory in required_directories if directory.is_relative_to("/tmp")
        ]
        namespace_flags = ["--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self.holder = subprocess.Popen(
            ["unshare", *namespace_flags, TEST_DIRECTORY / "node.sh", f"node{number}", self.address, HOSTS, *in_tmp],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"ready\n", "this machine does not let root make namespaces"
        self.pid = psutil.Process(self.holder.pid).children()[0].pid
        self.disk = Path(f"/proc/{self.pid}/root/tmp")

    def start(self, *command, **variables):
        return Process(self, list(map(str, command)), variables)

    def run(self, *command, **variables):
        return self.start(*command, **variables).output()

    def serve(self, port, *command, **variables):
        """Start a server and return a function that blocks until it listens on `port`."""
        server, sockets = self.start(*command, **variables), Path(f"/proc/{self.pid}/net/tcp")

        def is_listening():
            rows = map(str.split, (sockets.read_text() + sockets.with_name("tcp6").read_text()).splitlines())
            return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)

        return lambda: server.until(is_listening)

    def treewright(self, *arguments, **variables):
        return self.start("treewright", *arguments, **ADDRESSES | variables)

    def processes(self, pattern):
        """Return the node-local PIDs of processes whose command line matches `pattern`."""
        pgrep = self.start("pgrep", "--full", pattern)
        pgrep.wait(TIMEOUT_SECONDS)
        return pgrep.out.split()

    def start_ray(self, cpus, *options):
        resource_flags = [f"--num-cpus={cpus}", "--num-gpus=0", "--object-store-memory=200000000"]
        self.run(
            "ray", "start", f"--node-ip-address={self.address}", *resource_flags, "--disable-usage-stats", *options
        )

    def power_off(self):
        self.holder.communicate()


class Cluster:
    secret, config, dask = SECRET, "project/config.yaml", DASK

    def __init__(self, logs, stack):
        self.logs, self.stack, self.numbers = logs, stack, itertools.count(1)
        self.head = head = self._new_node()
        (head.disk / "s3").mkdir()
        weed = ["server", f"-ip={HEAD}", "-dir=/tmp/s3", "-s3", "-master.telemetry=false", "-volume.max=100"]
        readiness_checks = [head.serve(8333, "weed", *weed, "-master.volumeSizeLimitMB=64")]
        readiness_checks.append(head.serve(8786, "dask", "scheduler", f"--host={HEAD}", "--no-dashboard"))
        self.postgres = Path(shutil.which("initdb", path=PATH)).resolve().parent
        head.run(*RUN_AS_NOBODY, self.postgres / "initdb", "--no-sync", "--username=ann", "--auth=trust", "/tmp/db")
        head.run(
            *RUN_AS_NOBODY,
            self.postgres / "pg_ctl",
            "start",
            "-D",
            "/tmp/db",
            "-t",
            TIMEOUT_SECONDS,
            "-o",
            "-k /tmp -F",
        )
        stores = {"STORE": "postgresql+psycopg2://ann@127.0.0.1/postgres", "ARTIFACTS": "s3://bucket/mlflow"}
        readiness_checks.append(head.serve(5000, ROOT / "mlflow/server.sh", f"--host={HEAD}", **stores))
        head.start_ray(1, "--head", "--port=6379", "--include-dashboard=false")
        self.add_worker()
        for wait in readiness_checks:
            wait()
        shutil.copytree(ROOT / "examples/language", head.disk / "project")
        self.s3("s3.create_dir('bucket'); fs.copy_files('/tmp/project/pairs.tsv', 's3://bucket/pairs/1.tsv')")
        shutil.copy(TEST_DIRECTORY / "project/sums.py", head.disk / "project")
        (head.disk / self.config).write_text(json.dumps(CONFIG))

    def _new_node(self):
        node = Node(next(self.numbers), self.logs)
        self.stack.callback(lambda: node.holder.poll() is None and node.power_off())
        return node

    def add_worker(self, cpus=1):
        """Add a worker node with an empty disk."""
        self.worker = worker = self._new_node()
        link = f"veth{worker.number}"
        link_arguments = [link, "netns", self.head.pid, "type", "veth", "peer", "name", link, "netns", worker.pid]
        subprocess.run(["ip", "link", "add", *map(str, link_arguments)], check=True)
        for node, peer in ((self.head, worker), (worker, self.head)):
            node.run("ip", "link", "set", link, "up")
            node.run("ip", "route", "add", peer.address, "dev", link, "src", node.address)
        address_flags = [f"--host={worker.address}", f"--dashboard-address={worker.address}:0", "--no-dashboard"]
        worker.start("dask", "worker", f"tcp://{HEAD}:8786", "--nthreads=1", *address_flags)
        worker.start_ray(cpus, f"--address={ADDRESSES['RAY_ADDRESS']}")

    def lose_worker(self):
        """Simulate a power failure: the link goes down first, so no peer is notified."""
        self.worker.run("ip", "link", "set", f"veth{self.worker.number}", "down")
        self.worker.power_off()

    def s3(self, code):
        """Run `code` with pyarrow's client bound to `s3` and return its stdout."""
        return self.head.run("python", "-c", f"{S3_CLIENT}\n{code}")

    def sql(self, query):
        psql = [self.postgres / "psql", "--host=/tmp", "--username=ann", "--no-align", "--tuples-only", "postgres"]
        return self.head.run(*psql, "--command", query).splitlines()


S3_CLIENT = """
import os
from pyarrow import fs
s3 = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], allow_bucket_creation=True)
def files(folder):
    return [each.path for each in s3.get_file_info(fs.FileSelector(folder, True, True)) if each.is_file]
def read(path):
    return s3.open_input_stream(path).read()
"""


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    missing = [
        f"{name}: {install_hint}" for name, install_hint in PROGRAMS.items() if not shutil.which(name, path=PATH)
    ]
    modules = [name for name in ("distributed", "boto3", "psycopg2") if not importlib.util.find_spec(name)]
    missing += [f"{name}: pip install '.[cluster]'" for name in modules]
    missing += [] if os.geteuid() == 0 else ['root, to make namespaces: sudo env "PATH=$PATH" make test-cluster']
    if missing:
        pytest.exit("\n  ".join(["the cluster tests need", *missing]), returncode=1)
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("logs"), stack)


@pytest.fixture
def cluster(started):
    """Provide two running nodes with no paused training, even after a failed test."""
    yield started
    for pid in started.head.processes("bin/treewright"):
        started.head.start("kill", "-KILL", pid).wait()
    if started.worker.holder.poll() is not None:
        started.add_worker()
    for node in (started.head, started.worker):
        for name in ("hold", "held", "scorings"):
            (node.disk / name).unlink(missing_ok=True)
