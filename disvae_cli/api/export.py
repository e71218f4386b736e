"""Writes a model as ONNX graphs, which need no Python to run."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from disvae_cli.config.errors import DisvaeError
from disvae_cli.files.atomic import check_writable, replacing
from disvae_cli.records.forms.table import TableForm
from disvae_cli.runs.job import Job
from disvae_cli.runs.outputs import identity
from disvae_cli.runs.run import Run

FILES = ("encoder.onnx", "decoder.onnx", "model.json")
HEADER = {"format": "disvae-onnx", "format_version": 1}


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

    contents = [*onnx_graphs(run), json.dumps(_description(run), indent=2).encode()]
    for path, content in zip(paths, contents, strict=True):
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    return folder


def _description(run: Run) -> dict[str, Any]:
    form = run.preprocessing
    x: dict[str, Any] = {"shape": [None, *form.shape], "type": form.input_type, "about": form.describe()}
    if isinstance(form, TableForm):
        x |= {"columns": list(form.columns), "classes": form.texts}
    latents = []
    for latent, is_active in zip(run.latents, run.sample.active().tolist(), strict=True):
        about = {"name": latent.name, "kind": latent.kind, "period": latent.period, "active": is_active}
        if latent.scale:
            about["label"] = vars(latent.scale)
        if latent.classes:
            about["classes"] = latent.classes
        latents.append(about)
    covariates = [vars(scale) for scale in form.covariates]
    return identity(run) | HEADER | {"x": x, "covariates": covariates, "latents": latents}
