"""Logs a model directory to MLflow as a pyfunc, and downloads it again without executing its code."""

import shutil
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

from treewright.models.serialization.model_card import read_card
from treewright.orchestration.tracking.model_downloads import MODEL_IN_PYFUNC, cache_download
from treewright.orchestration.tracking.runs import (
    TrackedRun,
    TrackingError,
    create_mlflow_client,
    resolve_tracking_uri,
    translate_mlflow_errors,
    use_global_store,
)
from treewright.utils.paths import get_home_directory


def log_model(run: TrackedRun, model_directory: Path) -> str:
    """Log `model_directory` as the model of `run`, and return its URI."""
    import mlflow.pyfunc
    from mlflow.entities import LoggedModelOutput
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    run.flush()
    client = run.tracker.client
    card = read_card(model_directory)
    reads_tables = card.recipe.examples.language.name == "sql"
    # One unnamed column accepts both a list of sentences and a table with a single column of any name.
    inputs = [ColSpec("string", "text"), ColSpec("string", "table")] if reads_tables else [ColSpec("string")]
    optional_columns = {"output": "string", "score": "double", "error": "string"}
    optional_columns |= {"answer": "string"} if reads_tables else {}
    optional_columns |= {"confidence": "double"} if card.calibration else {}
    outputs = [
        ColSpec("string", "text"),
        *(ColSpec(column_type, name, required=False) for name, column_type in optional_columns.items()),
    ]
    # An optional column would need named inputs, which reject a bare list. Every model declares the parameter,
    # because MLflow drops an undeclared one before the parser can reject it.
    params = ParamSchema([ParamSpec("reference_time", "string", "")])
    packages = ["treewright", "torch", *["transformers"] * bool(card.recipe.model.pretrained)]
    with (
        translate_mlflow_errors("log the model", run.tracker.uri),
        tempfile.TemporaryDirectory(dir=get_home_directory()) as temporary_directory,
        warnings.catch_warnings(record=True),  # suppresses type hint and input example advice; a signature is passed
    ):
        logged_model = client.create_logged_model(run.tracker.experiment_id, "model", source_run_id=run.id)
        model_copy, pyfunc_directory = Path(temporary_directory) / "model", Path(temporary_directory) / "pyfunc"
        shutil.copytree(model_directory, model_copy)  # MLflow names the artifact after the directory
        mlflow.pyfunc.save_model(
            pyfunc_directory,
            mlflow_model=Model(
                run_id=run.id, model_id=logged_model.model_id, artifact_path=logged_model.artifact_location
            ),
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts={"model": str(model_copy)},
            signature=ModelSignature(Schema(inputs), Schema(outputs), params),
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in packages],
        )
        client.log_model_artifacts(logged_model.model_id, str(pyfunc_directory))
        client.log_outputs(run.id, [LoggedModelOutput(logged_model.model_id, step=0)])
        client.finalize_logged_model(logged_model.model_id, "READY")
    return f"models:/{logged_model.model_id}"


def download_model(uri: str, store_uri: str | None = None) -> Path:
    """Download the model at the MLflow `uri` into the local cache, and return its directory."""
    store_uri = resolve_tracking_uri(store_uri)
    create_mlflow_client(store_uri)
    from mlflow.artifacts import download_artifacts

    hint = "check the name and MLFLOW_TRACKING_URI; `train --register NAME` makes models:/NAME@champion"

    def fetch(temporary_directory: Path) -> Path:
        model_directory = Path(download_artifacts(uri, dst_path=str(temporary_directory))) / MODEL_IN_PYFUNC
        if not model_directory.is_dir():
            raise TrackingError(f"{uri} is not a model that treewright logged: it has no {MODEL_IN_PYFUNC}")
        return model_directory

    with translate_mlflow_errors(f"fetch {uri}", store_uri, hint), use_global_store(store_uri):
        return cache_download(fetch)
