"""MLflow run tracking. The store is checked before any work, and a later outage does not stop the work."""

import logging
import os
import re
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from treewright.config.keys import flatten_config
from treewright.config.schema import RunConfig, TrackingConfig
from treewright.utils.errors import TreewrightError
from treewright.utils.paths import get_home_directory
from treewright.utils.redaction import redact_secrets
from treewright.utils.safe_defaults import apply_safe_defaults

logger = logging.getLogger(__name__)

# With its defaults, MLflow retries an unreachable server for minutes.
MLFLOW_SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
MAX_NAME_LENGTH, MAX_PARAM_LENGTH = 250, 6000  # MLflow's limits


class TrackingError(TreewrightError):
    """MLflow is unreachable, or rejected a request."""


def get_default_store_path() -> Path:
    return get_home_directory() / "mlflow.db"


def resolve_tracking_uri(uri: str | None = None) -> str:
    return uri or os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{get_default_store_path()}"


@contextmanager
def translate_mlflow_errors(
    action: str, uri: str, hint: str = "check the address and your credentials"
) -> Iterator[None]:
    """Convert any exception from MLflow, its database driver or its storage client into a TrackingError."""
    try:
        yield
    except TreewrightError:
        raise
    except Exception as error:  # noqa: BLE001
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise TrackingError(redact_secrets(f"cannot {action} at {uri}: {cause}; {hint}")) from None


@contextmanager
def use_global_store(uri: str) -> Iterator[None]:
    """Set MLflow's global tracking URI to `uri` for the duration of the block.

    The registry and downloads ignore the client's URI, and would create a store in the working directory.
    """
    from mlflow.tracking._tracking_service.utils import _use_tracking_uri

    previous_uri = os.environ.get("MLFLOW_TRACKING_URI")
    try:
        with _use_tracking_uri(uri):
            yield
    finally:
        if previous_uri is not None:
            os.environ["MLFLOW_TRACKING_URI"] = previous_uri


def create_mlflow_client(uri: str) -> Any:
    """Return an `MlflowClient` for `uri`, creating the default store if necessary."""
    apply_safe_defaults()
    for name, value in MLFLOW_SETTINGS.items():
        os.environ.setdefault(name, value)
    import mlflow

    with translate_mlflow_errors("open the MLflow store", uri):
        if uri == f"sqlite:///{get_default_store_path()}":
            _create_default_store()
        elif uri.startswith(("postgresql", "mysql", "mssql")):
            import sqlalchemy

            # MLflow would retry for two minutes, logging the error each time.
            sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
        return mlflow.MlflowClient(uri, registry_uri=os.environ.get("MLFLOW_REGISTRY_URI") or uri)


def _create_default_store() -> None:
    """Migrate a temporary database, then rename it: interrupted or concurrent migrations corrupt the store."""
    import sqlalchemy
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    def disable_fsync(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA synchronous = OFF")

    get_home_directory().mkdir(parents=True, exist_ok=True)
    with FileLock(get_home_directory() / "mlflow.lock"):
        if get_default_store_path().exists():
            return
        with tempfile.TemporaryDirectory(dir=get_home_directory()) as temporary_directory:
            temporary_path = Path(temporary_directory) / "mlflow.db"
            sqlalchemy.event.listen(sqlalchemy.Engine, "connect", disable_fsync)
            try:
                SqlAlchemyStore(
                    f"sqlite:///{temporary_path}", (get_home_directory() / "artifacts").as_uri()
                ).engine.dispose()
            finally:
                sqlalchemy.event.remove(sqlalchemy.Engine, "connect", disable_fsync)
            with temporary_path.open("rb+") as file:
                os.fsync(file)
            temporary_path.replace(get_default_store_path())


def get_config_params(config: RunConfig) -> dict[str, Any]:
    """Return the config keys that determine a model, flattened as MLflow run parameters."""
    excluded_sections = {"prepare", "sweep", "ray", "tracking"} | (set() if config.recipe.examples.graph else {"graph"})
    return flatten_config(config.model_dump(mode="json", exclude=excluded_sections))


class Tracker:
    """A client for one experiment in one MLflow store."""

    def __init__(self, config: TrackingConfig) -> None:
        self.config = config
        self.uri = resolve_tracking_uri(config.uri)
        self.client = create_mlflow_client(self.uri)
        # Set when `mlflow run` has already created the run.
        self._external_run_id = os.environ.get("MLFLOW_RUN_ID")
        with translate_mlflow_errors("reach MLflow", self.uri):
            external_run = self._external_run_id and self.client.get_run(self._external_run_id)
            self.experiment_id: str = (
                external_run.info.experiment_id if external_run else self._get_or_create_experiment()
            )

    def _get_or_create_experiment(self) -> str:
        from mlflow import MlflowException

        name, location = self.config.experiment, self.config.artifacts
        if location is None and self.uri.startswith("sqlite:"):
            location = (get_home_directory() / "artifacts").as_uri()  # MLflow would use the working directory
        if self.client.get_experiment_by_name(name) is None:
            try:
                self.client.create_experiment(name, location)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        experiment = self.client.get_experiment_by_name(name)
        if experiment.lifecycle_stage != "active":
            raise TrackingError(f"the MLflow experiment '{name}' was deleted; restore it or set tracking.experiment")
        return str(experiment.experiment_id)

    def open_run(self, name: str, resume_run_id: str | None = None, parent: "TrackedRun | None" = None) -> "TrackedRun":
        """Resume `resume_run_id` if it exists, or create a run. Only a child run can be opened during an outage."""
        run = TrackedRun(self, name, resume_run_id if parent else self._external_run_id or resume_run_id, parent)
        if parent is None:
            run.flush()
        return run


class TrackedRun:
    """An MLflow run. Requests are sent in order on a background thread; failed ones stay queued for retry."""

    def __init__(self, tracker: Tracker, name: str, resume_run_id: str | None, parent: "TrackedRun | None") -> None:
        self.tracker = tracker
        self.id = resume_run_id
        self._requests: deque[Callable[[], object]] = deque()
        # A sweep's runs share one queue, so that flushing the parent flushes them all.
        self._root: TrackedRun = parent._root if parent else self
        self._executor = None if parent else ThreadPoolExecutor(1, "mlflow")
        self._retry_time = 0.0
        self._enqueue(lambda: self._open(name, parent))

    def _open(self, name: str, parent: "TrackedRun | None") -> None:
        from mlflow import MlflowException

        client = self.tracker.client
        try:
            is_active = self.id and client.get_run(self.id).info.lifecycle_stage == "active"
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            is_active = False
        if not is_active:
            tags = {"mlflow.parentRunId": parent.id} if parent else {}
            self.id = client.create_run(self.tracker.experiment_id, tags=tags, run_name=name).info.run_id
        client.update_run(self.id, "RUNNING", name)
        self._log_tags(self.tracker.config.tags)

    def log_params(self, params: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        # Mapping keys, such as the JSON path `$`, may contain characters that make MLflow reject the whole batch.
        escaped_params = {
            re.sub(r"[^\w.\- ]", lambda match: f"_{ord(match[0]):x}", key)[:MAX_NAME_LENGTH]: params[key]
            for key in params
        }
        batch = [Param(key, str(redact_secrets(value))[:MAX_PARAM_LENGTH]) for key, value in escaped_params.items()]

        def log_new_params() -> None:
            existing_params = self.tracker.client.get_run(self.id).data.params  # `mlflow run` logs overrides verbatim
            self.tracker.client.log_batch(
                self.id, params=[param for param in batch if param.key not in existing_params]
            )

        self._enqueue(log_new_params)

    def log_tags(self, tags: Mapping[str, Any]) -> None:
        self._enqueue(lambda: self._log_tags(tags))

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0, at: float | None = None) -> None:
        """Log `metrics` at `step`. `at` is a Unix timestamp in seconds, by default the current time."""
        from mlflow.entities import Metric

        batch = [Metric(key, value, int((at or time.time()) * 1000), step) for key, value in metrics.items()]
        self._enqueue(lambda: self.tracker.client.log_batch(self.id, metrics=batch))

    def log_dict_artifact(self, data: dict[str, Any], file_name: str) -> None:
        """Log `data` as a JSON or YAML artifact, according to the extension of `file_name`."""
        self._enqueue(lambda: self.tracker.client.log_dict(self.id, redact_secrets(data), file_name))

    def end(self, status: str) -> None:
        self._enqueue(lambda: self.tracker.client.set_terminated(self.id, status))

    def end_children(self, statuses: Mapping[str | None, str]) -> None:
        """End child runs that an earlier invocation left RUNNING, with their status in `statuses` or KILLED."""

        def terminate_children() -> None:
            query = f"tags.mlflow.parentRunId = '{self.id}' and attributes.status = 'RUNNING'"
            for child in self.tracker.client.search_runs([self.tracker.experiment_id], query):
                self.tracker.client.set_terminated(child.info.run_id, statuses.get(child.info.run_id, "KILLED"))

        self._enqueue(terminate_children)

    def wait(self) -> None:
        """Block until queued requests are recorded, or deferred because MLflow is unreachable."""
        assert self._root._executor
        self._root._executor.submit(self._root._drain_or_defer).result()

    def flush(self) -> None:
        """Block until all queued requests are recorded, or raise TrackingError."""
        assert self._root._executor
        self._root._executor.submit(self._root._drain).result()

    @contextmanager
    def running(self) -> Iterator[None]:
        """End the run when the block exits: FINISHED normally, FAILED on an exception, KILLED on an interrupt."""
        status = "KILLED"
        try:
            yield
            status = "FINISHED"
        except Exception:
            status = "FAILED"
            raise
        finally:
            self.end(status)
            try:
                self.flush()
            except TrackingError:
                logger.warning("MLflow was not told that run %s is %s", self.id, status.lower())

    def _log_tags(self, tags: Mapping[str, Any]) -> None:
        from mlflow.entities import RunTag

        self.tracker.client.log_batch(
            self.id, tags=[RunTag(key, str(redact_secrets(value))) for key, value in tags.items()]
        )

    def _enqueue(self, request: Callable[[], object]) -> None:
        root = self._root
        assert root._executor
        root._requests.append(request)
        root._executor.submit(root._drain_or_defer)

    def _drain_or_defer(self) -> None:
        if time.monotonic() < self._retry_time:
            return
        try:
            self._drain()
        except TrackingError as error:
            if not self._retry_time and self.id:
                logger.warning("%s. The work goes on, and is recorded once MLflow answers.", error)
            self._retry_time = time.monotonic() + 30

    def _drain(self) -> None:
        from mlflow import MlflowException

        with translate_mlflow_errors("record the run", self.tracker.uri):
            while self._requests:
                try:
                    self._requests[0]()
                except MlflowException as error:
                    if error.error_code != "INVALID_PARAMETER_VALUE":
                        raise
                    logger.warning("MLflow refused a record: %s", redact_secrets(error.message))  # not retryable
                self._requests.popleft()
