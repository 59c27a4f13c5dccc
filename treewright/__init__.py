"""Sentences and programs in, a small semantic parser out. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treewright.config.loader import load_config as load_config
    from treewright.config.schema import RunConfig as RunConfig
    from treewright.evaluation.comparison import compare as compare
    from treewright.evaluation.evaluator import evaluate as evaluate
    from treewright.orchestration.cleanup import clean as clean
    from treewright.orchestration.preparation import prepare as prepare
    from treewright.orchestration.tracking.model_loading import load as load
    from treewright.orchestration.training import train as train
    from treewright.orchestration.tuning.sweep import sweep as sweep
    from treewright.prediction import predict as predict
    from treewright.prediction import predict_in_bulk as predict_in_bulk
    from treewright.preprocessing.sentences import Table as Table
    from treewright.preprocessing.tables import read_table as read_table
    from treewright.reports.run_report import report as report
    from treewright.reports.study_report import report_tables as report_tables
    from treewright.scaffolding.project import init as init
    from treewright.server.app import create_app as create_app
    from treewright.server.main import serve as serve
    from treewright.studies.runner import run_table as run_table
    from treewright.utils.errors import TreewrightError as TreewrightError
    from treewright.visualization.example_viewer import show as show

_MODULES = {
    "RunConfig": "config.schema",
    "Table": "preprocessing.sentences",
    "TreewrightError": "utils.errors",
    "clean": "orchestration.cleanup",
    "compare": "evaluation.comparison",
    "create_app": "server.app",
    "evaluate": "evaluation.evaluator",
    "init": "scaffolding.project",
    "load": "orchestration.tracking.model_loading",
    "load_config": "config.loader",
    "predict": "prediction",
    "predict_in_bulk": "prediction",
    "prepare": "orchestration.preparation",
    "read_table": "preprocessing.tables",
    "report": "reports.run_report",
    "report_tables": "reports.study_report",
    "run_table": "studies.runner",
    "serve": "server.main",
    "show": "visualization.example_viewer",
    "sweep": "orchestration.tuning.sweep",
    "train": "orchestration.training",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'treewright' has no attribute '{name}'")
    return getattr(import_module(f"treewright.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
