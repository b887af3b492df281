"""A benchmark harness and leaderboard for multi-source unsupervised domain adaptation.

The public interface is the names in `__all__` here and in `mudabench.nn`. Each is imported on first use, so that
reading results never loads torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

_HOMES = {
    "api.adapting": ("adapt",),
    "api.auditing": ("audit",),
    "api.bundles": ("verify_bundle", "write_bundle"),
    "api.checking": ("check_method",),
    "api.comparison": ("compare",),
    "api.confusion": ("confusion_matrix", "write_confusion"),
    "api.data_check": ("check_data",),
    "api.experiments": ("run", "status", "sweep"),
    "api.figures": ("write_figure",),
    "api.importing": ("download_data", "import_data"),
    "api.listing": ("list_datasets", "list_methods", "list_suites"),
    "api.paper": ("write_table",),
    "api.prediction": ("load_model", "predict"),
    "api.reports": ("load_results", "write_report"),
    "core.errors": ("MudabenchError", "UsageError"),
    "interface.base": ("Context", "DeepMethod", "MethodConfig", "Search", "ShallowMethod", "SourceFeatures"),
    "interface.registry": ("register",),
    "interface.schedule": ("Batch", "Logged", "Optimizer", "Phase", "TrainingData", "Update"),
    "protocols.metrics": ("register_metric",),
    "protocols.rules": ("register_rule",),
}

if TYPE_CHECKING:
    from mudabench.api.adapting import adapt
    from mudabench.api.auditing import audit
    from mudabench.api.bundles import verify_bundle, write_bundle
    from mudabench.api.checking import check_method
    from mudabench.api.comparison import compare
    from mudabench.api.confusion import confusion_matrix, write_confusion
    from mudabench.api.data_check import check_data
    from mudabench.api.experiments import run, status, sweep
    from mudabench.api.figures import write_figure
    from mudabench.api.importing import download_data, import_data
    from mudabench.api.listing import list_datasets, list_methods, list_suites
    from mudabench.api.paper import write_table
    from mudabench.api.prediction import load_model, predict
    from mudabench.api.reports import load_results, write_report
    from mudabench.core.errors import MudabenchError, UsageError
    from mudabench.interface.base import Context, DeepMethod, MethodConfig, Search, ShallowMethod, SourceFeatures
    from mudabench.interface.registry import register
    from mudabench.interface.schedule import Batch, Logged, Optimizer, Phase, TrainingData, Update
    from mudabench.protocols.metrics import register_metric
    from mudabench.protocols.rules import register_rule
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
    "adapt",
    "audit",
    "check_data",
    "check_method",
    "compare",
    "confusion_matrix",
    "download_data",
    "import_data",
    "list_datasets",
    "list_methods",
    "list_suites",
    "load_model",
    "load_results",
    "predict",
    "register",
    "register_metric",
    "register_rule",
    "run",
    "status",
    "sweep",
    "verify_bundle",
    "write_bundle",
    "write_confusion",
    "write_figure",
    "write_report",
    "write_table",
]
