"""A benchmark harness and leaderboard for multi-source unsupervised domain adaptation.

The public interface is the names in `__all__` here and in `mudabench.nn`. Each is imported on first use, so that
reading results never loads torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "auditing.verdicts": ("audit",),
    "data.catalog": ("list_datasets",),
    "data.check": ("check_data",),
    "data.importing": ("download_data", "import_data"),
    "training.method_check": ("check_method",),
    "runs.prediction": ("load_model", "predict"),
    "errors": ("MudabenchError", "UsageError"),
    "listing": ("list_methods", "list_suites"),
    "methods.base": ("Context", "DeepMethod", "MethodConfig", "Search", "ShallowMethod", "SourceFeatures"),
    "methods.registry": ("register",),
    "methods.schedule": ("Batch", "Logged", "Optimizer", "Phase", "TrainingData", "Update"),
    "report.comparison": ("compare",),
    "report.frame": ("load_results",),
    "report.paper": ("write_table",),
    "report.verification": ("verify_bundle",),
    "report.writing": ("write_report",),
    "running": ("run", "status", "sweep"),
    "store.results": ("write_bundle",),
}

if TYPE_CHECKING:
    from mudabench.auditing.verdicts import audit
    from mudabench.data.catalog import list_datasets
    from mudabench.data.check import check_data
    from mudabench.data.importing import download_data, import_data
    from mudabench.errors import MudabenchError, UsageError
    from mudabench.listing import list_methods, list_suites
    from mudabench.methods.base import Context, DeepMethod, MethodConfig, Search, ShallowMethod, SourceFeatures
    from mudabench.methods.registry import register
    from mudabench.methods.schedule import Batch, Logged, Optimizer, Phase, TrainingData, Update
    from mudabench.report.comparison import compare
    from mudabench.report.frame import load_results
    from mudabench.report.paper import write_table
    from mudabench.report.verification import verify_bundle
    from mudabench.report.writing import write_report
    from mudabench.running import run, status, sweep
    from mudabench.runs.prediction import load_model, predict
    from mudabench.store.results import write_bundle
    from mudabench.training.method_check import check_method
else:

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Batch",
    "Context",
    "DeepMethod",
    "Logged",
    "MethodConfig",
    "MudabenchError",
    "Optimizer",
    "Phase",
    "Search",
    "ShallowMethod",
    "SourceFeatures",
    "TrainingData",
    "Update",
    "UsageError",
    "audit",
    "check_data",
    "check_method",
    "compare",
    "download_data",
    "import_data",
    "list_datasets",
    "list_methods",
    "list_suites",
    "load_model",
    "load_results",
    "predict",
    "register",
    "run",
    "status",
    "sweep",
    "verify_bundle",
    "write_bundle",
    "write_report",
    "write_table",
]
