"""Disentangled variational autoencoders. Each job is imported on first use, so that importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from disvae_cli.config.errors import DisvaeError as DisvaeError

if TYPE_CHECKING:
    from disvae_cli.api.align import align as align
    from disvae_cli.api.data import export_data as export_data
    from disvae_cli.api.data import fetch_data as fetch_data
    from disvae_cli.api.data import list_data as list_data
    from disvae_cli.api.decode import decode as decode
    from disvae_cli.api.encode import encode as encode
    from disvae_cli.api.evaluate import evaluate as evaluate
    from disvae_cli.api.export import export as export
    from disvae_cli.api.name import name as name
    from disvae_cli.api.search import neighbours as neighbours
    from disvae_cli.api.search import outliers as outliers
    from disvae_cli.api.train import train as train
    from disvae_cli.api.traverse import traverse as traverse
    from disvae_cli.reports.report import report as report
    from disvae_cli.runs.run import open_run as open_run
    from disvae_cli.store.sweep import open_sweep as open_sweep
    from disvae_cli.sweeps.stability import stability as stability
    from disvae_cli.sweeps.sweep import sweep as sweep
    from disvae_cli.transformer import DisentangledVAE as DisentangledVAE

__version__ = "0.1.0"

_MODULES = {
    **{job: f"api.{job}" for job in ("align", "decode", "encode", "evaluate", "export", "name", "train", "traverse")},
    **dict.fromkeys(("neighbours", "outliers"), "api.search"),
    **dict.fromkeys(("export_data", "fetch_data", "list_data"), "api.data"),
    "open_run": "runs.run",
    "open_sweep": "store.sweep",
    "report": "reports.report",
    "stability": "sweeps.stability",
    "sweep": "sweeps.sweep",
}
__all__ = ["DisentangledVAE", "DisvaeError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "DisentangledVAE":
        return import_module("disvae_cli.transformer").DisentangledVAE
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from disvae_cli.config.plugins import taking_plugins

    globals()[name] = taking_plugins(getattr(import_module(f"disvae_cli.{_MODULES[name]}"), name))
    return globals()[name]
