"""One update: forward, backward and optimiser. On a GPU the whole of it can be replayed as one CUDA graph."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from disvae_cli.config.errors import notes
from disvae_cli.core.objective import Batch, Objective
from disvae_cli.training.feed import Inputs
from disvae_cli.training.optimiser import Optimiser
from disvae_cli.training.runtime import Runtime

Step = Callable[[Inputs], Tensor]  # returns the numbers that `Objective.logged` names


def eager_step(module: nn.Module, optimiser: Optimiser) -> Step:
    def step(inputs: Inputs) -> Tensor:
        lr, progress, warmth = inputs.controls.unbind()
        loss, logged = module(Batch(inputs.x, progress, warmth, inputs.shift))
        loss.backward()
        optimiser.step(lr)
        return logged

    return step


def graphed_step(step: Step, example: Inputs, state: Iterable[Tensor]) -> Step:
    """Capture `step`. The trial runs that capture needs leave no mark on `state`."""
    fixed = Inputs(
        example.x.clone(), example.controls.clone(), None if example.shift is None else example.shift.clone()
    )
    before = [(tensor, tensor.clone()) for tensor in state]
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(2):
            step(fixed)
    with torch.cuda.graph(graph, stream=stream):
        logged = step(fixed)
    for tensor, saved in before:
        tensor.copy_(saved)

    def replay(inputs: Inputs) -> Tensor:
        for target, source in zip(fixed, inputs, strict=True):
            if target is not None and source is not None:
                target.copy_(source)
        graph.replay()
        return logged.clone()

    return replay


def make_step(objective: Objective, optimiser: Optimiser, runtime: Runtime, example: Inputs, graph: bool) -> Step:
    if graph and (runtime.device.type != "cuda" or runtime.world_size > 1):
        notes.warning("--cuda-graph needs one process on a CUDA device, so this sitting does without it.")
    if runtime.world_size > 1:
        return eager_step(nn.parallel.DistributedDataParallel(objective, broadcast_buffers=False), optimiser)
    step = eager_step(objective, optimiser)
    if graph and runtime.device.type == "cuda":
        return graphed_step(step, example, [*objective.state_dict().values(), *optimiser.state.values()])
    return step
