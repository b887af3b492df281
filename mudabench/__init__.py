"""A benchmark harness and leaderboard for multi-source unsupervised domain adaptation.

The public interface is the names in `__all__` here and in `mudabench.nn`. Each is imported on first use, so that
reading results never loads torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "api.auditing": ("audit",),
    "api.checking": ("check_method",),
    "api.comparison": ("compare",),
    "api.data_check": ("check_data",),
    "api.experiments": ("run", "status", "sweep"),
    "api.importing": ("download_data", "import_data"),
    "api.listing": ("list_methods", "list_suites"),
    "api.paper": ("write_table",),
    "api.prediction": ("load_model", "predict"),
    "api.reports": ("write_report",),
    "analysis.verification": ("verify_bundle",),
    "core.errors": ("MudabenchError", "UsageError"),
    "data.catalog": ("list_datasets",),
    "interface.base": ("Context", "DeepMethod", "MethodConfig", "Search", "ShallowMethod", "SourceFeatures"),
    "interface.registry": ("register",),
    "interface.schedule": ("Batch", "Logged", "Optimizer", "Phase", "TrainingData", "Update"),
    "report.frame": ("load_results",),
    "store.results": ("write_bundle",),
}

if TYPE_CHECKING:
    from mudabench.analysis.verification import verify_bundle
    from mudabench.api.auditing import audit
    from mudabench.api.checking import check_method
    from mudabench.api.comparison import compare
    from mudabench.api.data_check import check_data
    from mudabench.api.experiments import run, status, sweep
    from mudabench.api.importing import download_data, import_data
    from mudabench.api.listing import list_methods, list_suites
    from mudabench.api.paper import write_table
    from mudabench.api.prediction import load_model, predict
    from mudabench.api.reports import write_report
    from mudabench.core.errors import MudabenchError, UsageError
    from mudabench.data.catalog import list_datasets
    from mudabench.interface.base import Context, DeepMethod, MethodConfig, Search, ShallowMethod, SourceFeatures
    from mudabench.interface.registry import register
    from mudabench.interface.schedule import Batch, Logged, Optimizer, Phase, TrainingData, Update
    from mudabench.report.frame import load_results
    from mudabench.store.results import write_bundle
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
