"""Fused Adam, and Muon (Jordan et al., 2024) for the hidden layers.

Both are driven directly and not through `torch.optim.Optimizer`, whose first step imports the compiler stack for
two seconds, and whose Muon takes neither convolutions nor a learning rate that changes inside a CUDA graph.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from disvae_cli.core.networks.residual import ResidualDecoder
from disvae_cli.core.objective import Group, Objective
from disvae_cli.core.shards import spread

MOMENTUM, ITERATIONS = 0.9, 5
# A narrower matrix gains nothing from Muon, and a wider one would cost more to orthogonalise than to use.
NARROWEST, WIDEST = 32, 128


def orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring every singular value of K x rows x columns matrices near 1, by a quintic Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, dtype).mT
    x = (matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp_(min=1e-12)).to(dtype)
    for _ in range(ITERATIONS):
        gram = torch.bmm(x, x.mT)
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _rows(weight: Tensor) -> Tensor:
    """A weight with its channels last, so that flattening it to a matrix needs no copy."""
    return weight.movedim(1, -1)


def _gradients(parameters: list[nn.Parameter]) -> list[Tensor]:
    return [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in parameters]


class Optimiser:
    def __init__(self, objective: Objective, use_muon: bool, branch_decay: float = 0.0) -> None:
        model, names = objective.model, {weight: name for name, weight in objective.named_parameters()}
        groups = objective.groups()
        if isinstance(model.decoder, ResidualDecoder):
            groups.append(
                Group([weight for weight, name in names.items() if ".branch." in name], weight_decay=branch_decay)
            )
        groups.append(Group([weight for weight, name in names.items() if name == "model.decoder.late"], late=True))
        special: set[nn.Parameter] = set()
        for group in reversed(groups):  # a weight is in one group only: the last that names it
            group.parameters = [weight for weight in group.parameters if weight not in special]
            special.update(group.parameters)
        self.dtype, self.groups = model.dtype, [Group([w for w in names if w not in special]), *groups]
        outer = {weight for end in (model.head, model.decoder.entry, model.decoder.exit) for weight in end.parameters()}
        self.state: dict[str, Tensor] = {}  # everything that a checkpoint must hold
        self._adam: list[tuple[Group, list[nn.Parameter], list[list[Tensor]]]] = []
        self._muon: list[tuple[Group, list[nn.Parameter], Tensor]] = []

        for group in self.groups:
            plain, by_shape = [], defaultdict(list)
            for weight in filter(lambda weight: weight.requires_grad, group.parameters):
                shape = (len(weight), weight[0].numel()) if weight.ndim > 1 else (0, 0)
                hidden = names[weight].endswith("weight") and weight not in outer and NARROWEST <= min(shape) <= WIDEST
                if use_muon and group.lr is None and hidden and weight.shape[1] >= NARROWEST:
                    by_shape[shape].append(weight)
                else:
                    plain.append(weight)
            # zeros_like keeps each weight's memory layout, which the fused kernel takes for granted.
            moments = {
                "first_moment": [torch.zeros_like(weight) for weight in plain],
                "second_moment": [torch.zeros_like(weight) for weight in plain],
                "updates": [weight.new_zeros(()) for weight in plain],
            }
            for kind, tensors in moments.items():
                self.state |= {f"{kind}/{names[weight]}": t for weight, t in zip(plain, tensors, strict=True)}
            self._adam.append((group, plain, list(moments.values())))
            for shape, weights in by_shape.items():
                momentum = weights[0].new_zeros(len(weights), *shape)
                self.state |= {f"momentum/{names[weight]}": m for weight, m in zip(weights, momentum, strict=True)}
                self._muon.append((group, weights, momentum))

    @torch.no_grad()
    def step(self, lr: Tensor, late_lr: Tensor) -> None:
        for group in self.groups:
            if group.clip is not None:
                nn.utils.clip_grad_value_(group.parameters, group.clip)

        def adam_steps() -> None:
            for group, weights, moments in self._adam:
                self._adam_step(group, weights, moments, late_lr if group.late else lr)

        jobs: list[Callable[[], None]] = [*(partial(self._muon_step, *one, lr) for one in self._muon), adam_steps]
        spread(torch.no_grad()(lambda job: job()), jobs)
        for group in self.groups:
            for weight in group.parameters:
                weight.grad = None

    def _adam_step(self, group: Group, weights: list[nn.Parameter], moments: list[list[Tensor]], lr: Tensor) -> None:
        first, second, updates = moments
        adam(
            list(weights),
            _gradients(weights),
            first,
            second,
            [],
            updates,
            fused=True,
            lr=group.lr or (lr if lr.is_cuda else lr.item()),
            beta1=group.betas[0],
            beta2=group.betas[1],
            eps=1e-8,
            weight_decay=group.weight_decay,
            decoupled_weight_decay=True,
            amsgrad=False,
            maximize=False,
        )

    def _muon_step(self, group: Group, weights: list[nn.Parameter], momentum: Tensor, lr: Tensor) -> None:
        gradient = torch.stack([_rows(grad).flatten(1) for grad in _gradients(weights)])
        momentum.lerp_(gradient, 1 - MOMENTUM)
        direction = orthogonalised(gradient.lerp_(momentum, MOMENTUM), self.dtype)  # Nesterov's look-ahead
        # This scale gives the update the size of Adam's, so that one learning rate serves both.
        updates = direction.float() * (lr * (0.2 * max(momentum.shape[1:]) ** 0.5))
        for weight, update in zip(weights, updates, strict=True):
            if group.weight_decay:
                weight.mul_(1 - lr * group.weight_decay)
            _rows(weight).sub_(update.reshape(_rows(weight).shape))
