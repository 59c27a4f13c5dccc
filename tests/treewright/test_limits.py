"""Each limit is tested in a process with memory and CPU limits, so rejection must be cheap."""

import json
import re
import resource
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import pytest

MODEL = Path(__file__).parents[1] / "models/fixtures/model-format-1/tranx"
RESOURCE_LIMITS = {resource.RLIMIT_DATA: 2**30, resource.RLIMIT_CPU: 60}
SENTENCES = {
    "a " * 513: "more than 512 words",
    "a " * 5_000_000: "limit",
    "a" * 100_001: "limit of 100,000",
}
PROGRAMS = {
    "( f " * 150 + "x" + " )" * 150: "deeper than the limit of 100",
    "( f " * 24_000: "",
    "( and " + "( f x ) " * 10_000 + ")": "8,?192",
    "( f " * 5_000_000: "limit",
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")


def start_with_limits(*arguments, **options):
    def set_limits():
        for kind, amount in RESOURCE_LIMITS.items():
            resource.setrlimit(kind, (amount, amount))

    return subprocess.Popen([sys.executable, *map(str, arguments)], preexec_fn=set_limits, text=True, **options)  # noqa: PLW1509


def get_command_output(*arguments):
    with start_with_limits("-m", "treewright", *arguments, stdout=subprocess.PIPE) as command:
        output = command.stdout.read()
    assert command.returncode == 0
    return output


def write_lines(file, records):
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    return file


def test_memory_limit_is_enforced():
    assert start_with_limits("-c", "bytearray(2**30)", stderr=subprocess.DEVNULL).wait() == 1


def test_prepare_keeps_rows_within_limits_and_reports_exceeded_limit(tmp_path):
    valid_pairs = [("a " * 512, "x"), ("a", "( f " * 90 + "x" + " )" * 90), ("a", "( and " + "( f x ) " * 500 + ")")]
    oversized_pairs = [*((text, "x") for text in SENTENCES), *(("a", program) for program in PROGRAMS)]
    pairs = write_lines(
        tmp_path / "pairs.jsonl", ({"text": text, "target": target} for text, target in valid_pairs + oversized_pairs)
    )
    overrides = ["corpus.name=null", f"corpus.train={pairs}", f"prepare.shards={tmp_path}", "prepare.max_rejected=1"]
    assert json.loads(get_command_output("prepare", "demo/tranx", *overrides, "--json"))["kept"] == len(valid_pairs)
    (rejects,) = tmp_path.rglob("rejects.jsonl")
    for line, reason in zip(rejects.read_text().splitlines(), [*SENTENCES.values(), *PROGRAMS.values()], strict=True):
        assert re.search(reason, json.loads(line)["reason"])


def test_server_rejects_large_requests_and_keeps_serving(tmp_path):
    log = tmp_path / "log"

    def post(body, route="/parse"):
        connection = HTTPConnection("127.0.0.1", port, timeout=120)
        try:
            connection.request("POST", route, body, {"Content-Type": "application/json"})
        except ConnectionError:  # the server rejected the body and closed the connection
            return 413, ""
        response = connection.getresponse()
        return response.status, response.read().decode()

    with (
        log.open("w") as stream,
        start_with_limits("-m", "treewright", "serve", MODEL, "--port=0", stderr=stream) as server,
    ):
        try:
            while not (match := re.search(r"127\.0\.0\.1:(\d+)", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            port = int(match[1])
            assert post(b" " * 2**22 for _ in range(2**8))[0] == 413  # 1 GiB, of no declared length
            assert post("[" * 500_000)[0] == 400
            assert "256" in post(json.dumps({"texts": ["a"] * 100_000}), "/parse/batch")[1]
            assert post(json.dumps({"text": "a", "k": 10**9}))[0] == 422
            assert "more than 512 words" in post(json.dumps({"text": "a " * 40_000}))[1]
            assert "limit of 100,000" in post(json.dumps({"text": "a" * 1_000_000}))[1]
            largest = {"texts": [f"{number} " + "a " * 511 for number in range(256)], "k": 20}
            assert post(json.dumps(largest), "/parse/batch")[0] == 200
        finally:
            server.kill()
