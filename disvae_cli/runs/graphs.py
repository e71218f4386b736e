"""A run's encoder and decoder as ONNX graphs, with the scaling inside and any number of items."""

import logging
import warnings
from typing import Any

import torch
from onnxscript import opset18 as ops
from torch import Tensor, nn

from disvae_cli.core.model import Model
from disvae_cli.runs.run import Run
from disvae_cli.runs.weights import load_model


class _Half(nn.Module):
    def __init__(self, model: Model, method: str) -> None:
        super().__init__()
        self.model, self.method = model, method

    def forward(self, given: Tensor, covariates: Tensor | None = None) -> Tensor:
        return getattr(self.model, self.method)(given, covariates)


def onnx_graphs(run: Run) -> tuple[bytes, bytes]:
    model, form = load_model(run).eval().requires_grad_(False), run.preprocessing
    items = torch.zeros(3, *form.shape, dtype=getattr(torch, form.input_type))
    known = {"covariates": torch.zeros(3, form.covariate_width)} if form.covariates else {}
    return (
        _graph(_Half(model, "encode"), {"x": items, **(known if form.encodes_covariates else {})}, "mean"),
        _graph(_Half(model, "decode"), {"z": torch.zeros(3, len(run.latents)), **known}, "x"),
    )


def _hypot(a: Any, b: Any) -> Any:
    """ONNX has none, and ring cuts need it."""
    return ops.Sqrt(ops.Add(ops.Mul(a, a), ops.Mul(b, b)))


def _graph(half: _Half, examples: dict[str, Tensor], gives: str) -> bytes:
    for library in ("torch.onnx", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            half.eval(),
            tuple(examples.values()),
            input_names=list(examples),
            output_names=[gives],
            dynamic_shapes=[{0: "items"}] * len(examples),
            custom_translation_table={torch.ops.prims.hypot.default: _hypot},
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto.SerializeToString()
