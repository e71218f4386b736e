"""Spreads work over a CPU's cores, a fixed part of it to each thread.

PyTorch's own threads share every operator, and wait for each other after it. On networks this small that gains little,
and beside a busy process they mostly wait. Here threads meet a few times in a step, and the caller does any part that
no other thread has begun. Parts are summed in a fixed order, so which thread did one changes no bit.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor

# A smaller shard spends more time in Python, where threads take turns, than in its arithmetic.
FEWEST_VALUES, MOST_SHARDS = 1 << 16, 16

Part = TypeVar("Part")
Done = TypeVar("Done")
ItemJob = Callable[[Tensor, slice], Tensor]  # from some items' inputs, and their place in the batch, to their outputs


class _Team(threading.local):
    pool: ThreadPoolExecutor | None = None
    size = 1


_team = _Team()


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Meanwhile, `spread` and `in_shards` have this many threads, and each operator has one."""
    before, outer = torch.get_num_threads(), (_team.pool, _team.size)
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(max(1, count - 1), "disvae", torch.set_num_threads, (1,)) as pool:
            _team.pool, _team.size = pool if count > 1 else None, count
            yield
    finally:
        _team.pool, _team.size = outer
        torch.set_num_threads(before)


def team_size() -> int:
    return _team.size if _team.pool else 1


def spread[Part, Done](job: Callable[[Part], Done], parts: Sequence[Part]) -> list[Done]:
    """`job` sets its own gradient mode, since each thread has one, and draws no random numbers."""
    if (pool := _team.pool) is None or len(parts) < 2:
        return [job(part) for part in parts]
    futures, _team.pool = [pool.submit(job, part) for part in parts[:0:-1]][::-1], None  # jobs do not spread further
    try:
        done = {0: job(parts[0])}
        for place, future in enumerate(futures, 1):
            if future.cancel():
                done[place] = job(parts[place])
        return [done[place] if place in done else futures[place - 1].result() for place in range(len(parts))]
    finally:
        _team.pool = pool


def in_shards(job: ItemJob, x: Tensor, weights: Sequence[Tensor], values: int) -> Tensor:
    """`job` on all of `x`. It treats each item alone, with these weights, and reads or writes `values` for each."""
    count = min(team_size(), MOST_SHARDS, len(x), len(x) * values // FEWEST_VALUES)
    if count < 2:
        return job(x, slice(None))
    parts = [slice(*ends) for ends in pairwise(len(x) * place // count for place in range(count + 1))]
    if not torch.is_grad_enabled():
        mode = torch.inference_mode if torch.is_inference_mode_enabled() else torch.no_grad
        return torch.cat(spread(mode()(lambda part: job(x[part], part)), parts))
    return _Shards.apply(job, parts, x, *(weight for weight in weights if weight.requires_grad))


class _Shards(torch.autograd.Function):
    """Each shard has a graph of its own, so that the backward pass is spread too."""

    @staticmethod
    def forward(ctx: Any, job: ItemJob, parts: list[slice], x: Tensor, *weights: Tensor) -> Tensor:
        def run(part: slice) -> tuple[slice, list[Tensor], Tensor]:
            with torch.enable_grad():
                piece = x.detach()[part].requires_grad_(x.requires_grad)
                return part, [piece] * x.requires_grad + list(weights), job(piece, part)

        ctx.graphs = spread(run, parts)
        return torch.cat([output for _, _, output in ctx.graphs])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        def run(graph: tuple[slice, list[Tensor], Tensor]) -> list[Tensor]:
            part, inputs, output = graph
            return list(torch.autograd.grad(output, inputs, grad[part], materialize_grads=True))

        shards = spread(run, ctx.graphs)
        grad_x = torch.cat([grads.pop(0) for grads in shards]) if ctx.needs_input_grad[2] else None
        for grads in shards[1:] if shards[0] else ():
            shards[0] = list(torch._foreach_add(shards[0], grads))
        return None, None, grad_x, *shards[0]
