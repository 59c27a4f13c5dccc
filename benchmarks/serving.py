"""A loaded model behind `treewright serve`, and as an MLflow pyfunc."""

import http.client
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.case import BenchmarkCase
from benchmarks.inputs import read_shuffled_pairs
from benchmarks.processes import TREEWRIGHT_COMMAND, measure_median_seconds, print_row, time_call
from treewright.config.schema import TrackingConfig
from treewright.models.serialization.model_card import read_card
from treewright.orchestration.tracking.model_logging import log_model
from treewright.orchestration.tracking.runs import Tracker

CLIENT_COUNT = 32


def _time_requests(port: int, path: str, bodies: list[object]) -> list[float]:
    """POST `bodies` sequentially on one connection, and return the seconds per request."""

    def post_request(body: object) -> None:
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        response_body = response.read()
        if response.status != 200:
            sys.exit(f"{path}: {response.status} {response_body!r}")

    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        return [time_call(partial(post_request, body)) for body in bodies]


def measure_http(model: str, device: str, texts: list[str]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    single_bodies: list[object] = [{"text": text} for text in texts]
    with subprocess.Popen(
        [*TREEWRIGHT_COMMAND, "serve", model, "--port", str(port), "--device", device], stdout=sys.stderr
    ) as server:
        try:
            while server.poll() is None:
                try:
                    _time_requests(port, "/parse", single_bodies[:5])
                    break
                except ConnectionRefusedError:
                    time.sleep(0.1)
            latency_seconds = statistics.median(_time_requests(port, "/parse", single_bodies[:150]))
            bodies_by_client = [(single_bodies * 4)[client::CLIENT_COUNT] for client in range(CLIENT_COUNT)]
            with ThreadPoolExecutor(CLIENT_COUNT) as pool:
                concurrent_seconds = time_call(
                    lambda: list(pool.map(partial(_time_requests, port, "/parse"), bodies_by_client))
                )
            batch_seconds = statistics.median(_time_requests(port, "/parse/batch", [{"texts": texts[:256]}] * 5))
        finally:
            server.terminate()
    measurements = (
        f"one sentence {latency_seconds * 1e3:.1f} ms; {CLIENT_COUNT} clients "
        f"{4 * len(texts) / concurrent_seconds:,.0f} sentences/s"
    )
    print_row("`serve`", f"{measurements}; one batch {len(texts[:256]) / batch_seconds:,.0f}/s", "")


def measure_pyfunc(model: str, texts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        tracker = Tracker(
            TrackingConfig(uri=f"sqlite:///{temporary_directory}/runs.db", artifacts=f"{temporary_directory}/artifacts")
        )
        import mlflow

        mlflow.set_tracking_uri(tracker.uri)
        pyfunc_model = mlflow.pyfunc.load_model(log_model(tracker.open_run("benchmark", None), Path(model)))
        latency_seconds = statistics.median(time_call(partial(pyfunc_model.predict, [text])) for text in texts[:150])
        rate = len(texts) / measure_median_seconds(partial(pyfunc_model.predict, texts), 1)
    print_row("MLflow model", f"{rate:,.0f} sentences/s; one sentence {latency_seconds * 1e3:.1f} ms")


def measure(case: BenchmarkCase) -> None:
    texts = [pair.text for pair in read_shuffled_pairs(read_card(case.model).recipe.corpus, "test")[:2000]]
    measure_http(case.model, case.device, texts)
    measure_pyfunc(case.model, texts)
