"""One update: forward, backward and optimiser. On a GPU the whole of it can be replayed as one CUDA graph."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from disvae_cli.config.errors import notes
from disvae_cli.config.training import Config
from disvae_cli.core.batch import Batch
from disvae_cli.core.objective import Objective
from disvae_cli.training.optimiser import Optimiser
from disvae_cli.training.runtime import Runtime

Step = Callable[[Batch], Tensor]  # returns the numbers that `Objective.logged` names


def eager_step(module: nn.Module, optimiser: Optimiser) -> Step:
    def step(batch: Batch) -> Tensor:
        loss, logged = module(batch)
        loss.backward()
        optimiser.step(batch.lr, batch.late_lr)
        return logged

    return step


def graphed_step(step: Step, example: Batch, state: Iterable[Tensor]) -> Step:
    """Capture `step`. The trial runs that capture needs leave no mark on `state`."""
    fixed = Batch({name: tensor.clone() for name, tensor in example.items()})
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

    def replay(batch: Batch) -> Tensor:
        for name, tensor in batch.items():
            fixed[name].copy_(tensor)
        graph.replay()
        return logged.clone()

    return replay


def make_step(objective: Objective, optimiser: Optimiser, runtime: Runtime, example: Batch, config: Config) -> Step:
    can_capture = runtime.device.type == "cuda" and runtime.world_size == 1
    if config.cuda_graph and not can_capture:
        notes.warning("--cuda-graph needs one process on a CUDA device, so this session does without it.")
    if runtime.world_size > 1:
        return eager_step(nn.parallel.DistributedDataParallel(objective, broadcast_buffers=False), optimiser)
    step = eager_step(objective, optimiser)
    if can_capture and config.cuda_graph:
        return graphed_step(step, example, [*objective.state_dict().values(), *optimiser.state.values()])
    return step
