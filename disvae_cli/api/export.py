"""Writes a model as ONNX graphs, which need no Python to run."""

import json
from importlib.util import find_spec
from pathlib import Path

from disvae_cli.config.errors import DisvaeError
from disvae_cli.files.atomic import check_writable, replacing
from disvae_cli.records.forms.table import TableForm
from disvae_cli.runs.job import Job
from disvae_cli.runs.outputs import identity
from disvae_cli.runs.run import Run

FILES = ("encoder.onnx", "decoder.onnx", "model.json")


def export(run: str | Path | Run | None = None, *, output: str | Path, force: bool = False) -> Path:
    """Write the two graphs and their description into the folder `output`."""
    job, folder = Job(run, {}, {}, force), Path(output)
    run = job.run
    if find_spec("onnxscript") is None:
        raise DisvaeError("export needs the onnx extra. Install it with: pip install onnxscript")
    for option in ("features", "pose"):
        if getattr(run.config, option):
            raise DisvaeError(f"A run with --{option} cannot be exported. Use `encode` and `decode`, or `run.model`.")
    check_writable(folder, force=True, folder=True)
    paths = [job.inputs.file(folder / name, force) for name in FILES]

    from disvae_cli.runs.graphs import onnx_graphs

    form = run.preprocessing
    description = identity(run) | {
        "format": "disvae-onnx",
        "format_version": 1,
        "x": {"shape": [None, *form.shape], "type": form.input_type, "about": form.describe()}
        | ({"columns": list(form.columns), "classes": form.texts} if isinstance(form, TableForm) else {}),
        "covariates": [vars(scale) for scale in form.covariates],
        "latents": [
            {"name": one.name, "kind": one.kind, "period": one.period, "active": is_active}
            | ({"label": vars(one.scale)} if one.scale else {})
            | ({"classes": one.classes} if one.classes else {})
            for one, is_active in zip(run.latents, run.sample.active().tolist(), strict=True)
        ],
    }
    for path, content in zip(paths, [*onnx_graphs(run), json.dumps(description, indent=2).encode()], strict=True):
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    return folder
