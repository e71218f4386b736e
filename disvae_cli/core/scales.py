"""The scales on which a model sees a table's numbers. Each keeps the order of the values, and can be undone."""

import torch
from torch import Tensor, nn

from disvae_cli.records.forms.table import TableForm

TAIL = 10.0  # standard deviations, beyond which the scale is logarithmic


class Tails(nn.Module):
    """Draws far values in, so that they keep their order and cannot swamp a batch: z becomes T (1 + log(z / T))."""

    def forward(self, z: Tensor) -> Tensor:
        return z.clamp(-TAIL, TAIL) * (1 + (z.abs().clamp(min=TAIL) / TAIL).log())

    def inverse(self, y: Tensor) -> Tensor:
        above, below = (y / TAIL - 1).relu(), (y / -TAIL - 1).relu()
        return y + TAIL * ((above.exp() - above) - (below.exp() - below))


class Clipped(Tails):
    """What runs of checkpoint versions 1 and 2 were trained with."""

    def __init__(self, limit: float) -> None:
        super().__init__()
        self.limit = limit

    def forward(self, z: Tensor) -> Tensor:
        return z.clamp(-self.limit, self.limit)

    def inverse(self, y: Tensor) -> Tensor:
        return y


class Skewed(Tails):
    """Shows a skewed column's value x as asinh(x / knee), standardised. That is a logarithm which allows 0."""

    numbers: Tensor

    def __init__(self, form: TableForm, columns: list[int]) -> None:
        super().__init__()
        rows = []
        for at in columns:
            knee, centre, spread = form.log_scales[at] or (form.spread[at], 0.0, 1.0)
            rows.append([bool(form.log_scales[at]), form.centre[at] / knee, form.spread[at] / knee, centre, spread])
        self.register_buffer("numbers", torch.tensor(rows, dtype=torch.float32).T, persistent=False)

    def forward(self, z: Tensor) -> Tensor:
        is_skewed, offset, gain, centre, spread = self.numbers
        logs = (torch.addcmul(offset, gain, z).asinh() - centre) / spread
        return super().forward(torch.where(is_skewed > 0, logs, z))

    def inverse(self, y: Tensor) -> Tensor:
        is_skewed, offset, gain, centre, spread = self.numbers
        z = super().inverse(y)
        logs = (z * spread + centre) * is_skewed
        sinh = 0.5 * (logs.exp() - (-logs).exp())
        return z * (1 - is_skewed) + (sinh - offset) / gain * is_skewed


def scale_for(form: TableForm, columns: list[int]) -> Tails:
    if form.clipped_at:
        return Clipped(form.clipped_at)
    return Skewed(form, columns) if any(form.log_scales[at] for at in columns) else Tails()
