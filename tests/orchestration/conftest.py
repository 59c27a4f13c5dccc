import logging
import os
import signal
import sys
import time
from contextlib import suppress

import psutil
import pytest

import treewright
from treewright.cli import main
from treewright.orchestration.tracking.runs import create_mlflow_client, resolve_tracking_uri

TINY = """
corpus: {name: demo}
language: {name: lambda}
model: {word_size: 32, encoder_size: 32, decoder_size: 48, action_size: 32, dropout: 0.1}
train: {epochs: 2, learning_rate: 0.02, evaluate_every: 2, device: cpu}
beam: {width: 1, max_actions: 60}
"""

# The command line, with a checkpoint after every epoch.
COMMAND = """
import treewright.cli, treewright.models.training.trainer
treewright.models.training.trainer.SECONDS_BETWEEN_CHECKPOINTS = 0
treewright.cli.main()
"""


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    file = tmp_path_factory.mktemp("configs") / "tiny.yaml"
    file.write_text(TINY)
    return str(file)


@pytest.fixture(scope="session")
def weak(tiny, _private_home):
    return treewright.train(tiny, ["train.epochs=1"])


@pytest.fixture(scope="session")
def strong(tiny, _private_home):
    return treewright.train(tiny, ["train.epochs=24", "train.evaluate_every=12", "tracking.tags.team=parsers"])


@pytest.fixture
def client():
    return create_mlflow_client(resolve_tracking_uri())


@pytest.fixture
def runs_of(client):
    return lambda experiment: client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in this process: its exit code or message, and its standard output."""
    monkeypatch.chdir(tmp_path)
    on_sigterm = signal.getsignal(signal.SIGTERM)
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logging.getLogger("treewright"), name, getattr(logging.getLogger("treewright"), name))

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return exit_info.value.code, capsys.readouterr().out

    yield run
    signal.signal(signal.SIGTERM, on_sigterm)


class Command:
    """A `treewright` process, with a record of its descendants and of the addresses on their sockets."""

    def __init__(self, arguments, directory, script):
        self.files = directory / f"{time.monotonic_ns()}.out", directory / f"{time.monotonic_ns()}.err"
        program = ["-c", script] if script else ["-m", "treewright"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "GLOO_"))}
        with self.files[0].open("w") as out, self.files[1].open("w") as err:
            self.process = psutil.Popen(
                [sys.executable, *program, *arguments], stdout=out, stderr=err, cwd=directory, env=environment
            )
        self.family, self.hosts, self.listeners = {self.process}, set(), set()

    @property
    def out(self):
        return self.files[0].read_text()

    @property
    def err(self):
        return self.files[1].read_text()

    def watch(self, until=None, seconds=400):
        """Poll until `until()` is true or, if `until` is None, until the command exits."""
        deadline = time.monotonic() + seconds
        last_poll_time = 0
        while self.process.poll() is None and not (until and until()):
            time.sleep(0.05)
            if time.monotonic() - last_poll_time < 1:
                continue
            last_poll_time = time.monotonic()
            assert time.monotonic() < deadline, self.err
            with suppress(psutil.Error):
                self.family.update(self.process.children(recursive=True))
            for member in self.alive():
                with suppress(psutil.Error):
                    for socket in member.net_connections("inet"):
                        if socket.status == psutil.CONN_LISTEN or socket.raddr:
                            self.hosts.update(address.ip for address in (socket.laddr, socket.raddr) if address)
                        if socket.status == psutil.CONN_LISTEN:
                            self.listeners.add(socket.laddr)
        assert until is None or self.process.poll() is None, self.err
        return self.process.poll()

    def alive(self):
        members = []
        for member in self.family:
            with suppress(psutil.Error):
                if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    members.append(member)
        return members


@pytest.fixture
def start(tmp_path):
    commands = []

    def start(*arguments, checkpoint_often=False):
        commands.append(Command(arguments, tmp_path, COMMAND if checkpoint_often else None))
        return commands[-1]

    yield start
    for member in (member for command in commands for member in command.alive()):
        with suppress(psutil.Error):
            member.kill()
