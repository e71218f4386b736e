"""A table's likelihood: a list of blocks, each of which owns the columns of one kind.

A block turns its cells into standardised features, and reads the decoder's output as a guess at those features. So
a linear model of the features, such as PCA, is a fair start for any table.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from disvae_cli.core.likelihoods import CONSTANTS, Likelihood, fixed_loss
from disvae_cli.core.scales import scale_for
from disvae_cli.records.forms.table import TableForm

# A learnt noise variance has a floor, which falls over the warm-up. While it is high, only strong directions get a
# latent, and the decoder learns to bend before a second one is spent on the same factor. It starts higher for more
# columns, since a factor then shows in more of them.
FIRST_NOISE_EACH, FIRST_NOISE, LAST_NOISE = 0.05, (0.4, 4.0), 1e-3
ROW_NOISE, MOST_ROW_NOISE = 40, 0.3  # few rows cannot support fine detail: the floor stays over this / their number
LARGE_COUNT = 300  # beyond which a difference of log-gammas loses digits in float32
PACE = 5  # scalars that the loss weighs by move this much faster than the weights


class Block(nn.Module):
    """`cells` are the block's own standardised columns. Features and losses are NaN where a cell is missing."""

    def __init__(self, form: TableForm, columns: list[int]) -> None:
        super().__init__()
        self.columns, self.width = columns, len(columns)

    def features(self, cells: Tensor) -> Tensor:
        return cells

    def predicted(self, output: Tensor) -> Tensor:
        return output

    def mean(self, output: Tensor, cells: Tensor | None) -> Tensor:
        return self.predicted(output)

    def loss(self, output: Tensor, cells: Tensor, anneal: Tensor | None) -> Tensor:
        raise NotImplementedError

    def novel_cells(self, cells: Tensor) -> Tensor:
        """How many of each row's cells hold a value that `features` cannot show, since training never saw it."""
        return torch.zeros_like(cells[:, 0])

    def fit_scale(self, cells: Tensor) -> None:
        """Before training, from a sample."""

    def fit_noise(self, unexplained: Tensor) -> None:
        """Given the variance that a linear model leaves of each feature."""


class Numbers(Block):
    """Measurements. The model learns nothing of a column that was constant in training, and new data cannot move it."""

    varies: Tensor

    def __init__(self, form: TableForm, columns: list[int]) -> None:
        super().__init__(form, columns)
        self.view = scale_for(form, columns)
        self.register_buffer("varies", torch.tensor([float(form.least[at] < form.most[at]) for at in columns]), False)

    def features(self, cells: Tensor) -> Tensor:
        return self.view(cells) * self.varies

    def mean(self, output: Tensor, cells: Tensor | None) -> Tensor:
        return self.view.inverse(output * self.varies)

    def novel_cells(self, cells: Tensor) -> Tensor:
        return ((cells.abs() > 0) * (1 - self.varies)).sum(1)


class FixedNoise(Numbers):
    """As in the papers."""

    def __init__(self, form: TableForm, columns: list[int], name: str) -> None:
        super().__init__(form, columns)
        self.name = name

    def loss(self, output: Tensor, cells: Tensor, anneal: Tensor | None) -> Tensor:
        return fixed_loss(self.name, torch.where(cells.isnan(), 0, output - self.features(cells))).sum(-1)


class LearntNoise(Numbers):
    """Gaussian, with a variance learnt for each column."""

    def __init__(self, form: TableForm, columns: list[int], rows: int) -> None:
        super().__init__(form, columns)
        self.first_floor = min(max(FIRST_NOISE_EACH * len(columns), FIRST_NOISE[0]), FIRST_NOISE[1])
        self.last_floor = min(max(LAST_NOISE, ROW_NOISE / rows), MOST_ROW_NOISE)
        self.noise = nn.Parameter(torch.zeros(self.width))  # the log-variances, over PACE

    def fit_noise(self, unexplained: Tensor) -> None:
        self.noise.copy_(unexplained.clamp(min=LAST_NOISE).log() / PACE)

    def loss(self, output: Tensor, cells: Tensor, anneal: Tensor | None) -> Tensor:
        present = ~cells.isnan() & (self.varies > 0)
        squares = torch.where(present, output - self.view(cells), 0).square()
        own = PACE * self.noise
        # No column counts for more than the typical one, or a latent would just copy it.
        typical = (own * self.varies).sum() / self.varies.sum().clamp(min=1)
        done = 1 if anneal is None else anneal
        floor = done * math.log(self.last_floor) + (1 - done) * math.log(self.first_floor)
        logvar = own.maximum(typical).clamp(min=floor).detach()
        loss = squares * (-logvar).exp() + present * (logvar + math.log(2 * math.pi))
        if self.training:  # each variance follows its column's error, also while a floor stands in for it
            fitting = (squares.detach().mean(0) + 1e-6) * (-own).exp() + present.float().mean(0) * own
            loss = loss + (fitting - fitting.detach())
        return 0.5 * loss.sum(-1)


class Classes(Block):
    """Binary columns, with a feature each; or one categorical column, with a feature for each class."""

    def __init__(self, form: TableForm, columns: list[int], binary: bool) -> None:
        super().__init__(form, columns)
        levels = [[(level - form.centre[at]) / form.spread[at] for level in form.levels[at]] for at in columns]
        self.binary, self.width = binary, len(columns) if binary else len(levels[0])
        self.levels: Tensor
        self.share: Tensor
        self.register_buffer("levels", torch.tensor(levels), False)  # columns x classes
        self.register_buffer("share", torch.full((self.width,), 0.5))
        self.gain = nn.Parameter(torch.zeros(self.width))

    def _indicators(self, cells: Tensor) -> Tensor:
        distances = (cells[..., None] - self.levels).abs()
        chosen = (distances < 1e-3).to(cells.dtype).masked_fill(~(distances.amin(2, keepdim=True) < 1e-3), math.nan)
        return chosen[..., 1] if self.binary else chosen[:, 0]

    def _standardised(self, chances: Tensor) -> Tensor:
        return (chances - self.share) * (self.share * (1 - self.share)).rsqrt()

    def _logits(self, output: Tensor) -> Tensor:
        """Those of linear discriminant analysis, where the output leaves a share 1 / gain of the variance."""
        gain, deviation = (PACE * self.gain).exp(), (self.share * (1 - self.share)).sqrt()
        return self.share.logit() + (gain * output - (gain - 1) * (0.5 - self.share) / deviation) / deviation

    def _chances(self, output: Tensor) -> Tensor:
        return self._logits(output).sigmoid() if self.binary else self._logits(output).softmax(1)

    def novel_cells(self, cells: Tensor) -> Tensor:
        return ((cells[..., None] - self.levels).abs().amin(2) >= 1e-3).sum(1)

    def fit_scale(self, cells: Tensor) -> None:
        self.share.copy_(self._indicators(cells).nanmean(0).nan_to_num(0.5).clamp(0.01, 0.99))

    def fit_noise(self, unexplained: Tensor) -> None:
        self.gain.copy_(-unexplained.clamp(0.02, 1).log() / PACE)

    def features(self, cells: Tensor) -> Tensor:
        return self._standardised(self._indicators(cells))

    def predicted(self, output: Tensor) -> Tensor:
        return self._standardised(self._chances(output))

    def mean(self, output: Tensor, cells: Tensor | None) -> Tensor:
        if self.binary:
            return torch.lerp(self.levels[:, 0], self.levels[:, 1], self._chances(output))
        return self.levels[0, self._chances(output).argmax(1, keepdim=True)]

    def loss(self, output: Tensor, cells: Tensor, anneal: Tensor | None) -> Tensor:
        logits, truth = self._logits(output), self._indicators(cells)
        if self.binary:
            return ((functional.softplus(logits) - logits * truth.nan_to_num()) * ~truth.isnan()).sum(1)
        return -(logits.log_softmax(1) * truth.nan_to_num()).sum(1)


class Counts(Block):
    """Negative binomial, given the row's total. The features are log(1 + count) at the usual total, standardised."""

    def __init__(self, form: TableForm, columns: list[int]) -> None:
        super().__init__(form, columns)
        self.units: Tensor
        self.scale: Tensor
        self.total: Tensor
        self.register_buffer("units", torch.tensor([[form.centre[at], form.spread[at]] for at in columns]).T, False)
        self.register_buffer("scale", torch.zeros(3, self.width))  # the features' mean and deviation, and the log share
        self.register_buffer("total", torch.ones(()))
        self.view, self.has_large_counts = scale_for(form, columns), max(form.most) > LARGE_COUNT
        self.dispersion = nn.Parameter(torch.full((self.width,), 1.5 / PACE))

    def _counts(self, cells: Tensor) -> Tensor:
        return torch.addcmul(self.units[0], cells, self.units[1]).round().clamp(min=0)

    def _logs(self, counts: Tensor) -> Tensor:
        # A row's missing cells are taken to hold their usual share of it.
        seen = 1 - (counts.isnan() * self.scale[2].exp()).sum(1, keepdim=True)
        return (counts * (seen * self.total / counts.nansum(1, keepdim=True).clamp(min=1))).log1p()

    def _log_shares(self, output: Tensor, counts: Tensor | None = None) -> Tensor:
        """Of the cells that are there."""
        logits = torch.addcmul(self.scale[2], output, self.scale[1])
        there = logits if counts is None else logits.masked_fill(counts.isnan(), -1e4)
        return logits - there.logsumexp(1, keepdim=True).clamp(min=-100)

    def fit_scale(self, cells: Tensor) -> None:
        counts = self._counts(cells)
        self.total.copy_(counts.nansum(1).median().clamp(min=1))
        self.scale[2] = (counts.nanmean(0).nan_to_num() + 0.5 / len(counts)).log().log_softmax(0)
        logs = self._logs(counts)
        self.scale[0] = logs.nanmean(0).nan_to_num()
        self.scale[1] = (logs - self.scale[0]).square().nanmean(0).nan_to_num().sqrt().clamp(min=0.1)

    def features(self, cells: Tensor) -> Tensor:
        return self.view((self._logs(self._counts(cells)) - self.scale[0]) / self.scale[1])

    def predicted(self, output: Tensor) -> Tensor:
        """The mean of log(1 + count), were 1 + count log-normal."""
        mean = self.total * self._log_shares(output).exp()
        variance = mean + mean.square() * (-PACE * self.dispersion).exp()
        logs = mean.log1p() - 0.5 * (variance / (1 + mean).square()).log1p()
        return (logs - self.scale[0]) / self.scale[1]

    def mean(self, output: Tensor, cells: Tensor | None) -> Tensor:
        counts = None if cells is None else self._counts(cells)
        total = self.total if counts is None else counts.nansum(1, keepdim=True)
        return (total * self._log_shares(output, counts).exp() - self.units[0]) / self.units[1]

    def loss(self, output: Tensor, cells: Tensor, anneal: Tensor | None) -> Tensor:
        counts = self._counts(cells)
        log_mean = self._log_shares(output, counts) + counts.nansum(1, keepdim=True).clamp(min=1e-3).log()
        there, counts = ~counts.isnan(), counts.nan_to_num()
        log_size = (PACE * self.dispersion).clamp(-6, 8)
        size, log_odds = log_size.exp(), log_mean - log_size
        # In this form no two large numbers are subtracted, so float32 serves for counts of any size.
        misfit = size * functional.softplus(log_odds) + counts * functional.softplus(-log_odds)
        return ((misfit + size.lgamma() - self._log_ratio(counts, size)) * there).sum(1)

    def _log_ratio(self, counts: Tensor, size: Tensor) -> Tensor:
        """log Gamma(count + size) - log Gamma(count + 1); for large counts, from Stirling's series."""
        top, bottom = counts + size, counts + 1
        direct = top.lgamma() - bottom.lgamma()
        if self.training and not self.has_large_counts:
            return direct
        leading = (size - 1) * (top.log() - 1) + (counts + 0.5) * ((size - 1) / bottom).log1p()
        return torch.where(counts > LARGE_COUNT, leading + (1 / top - 1 / bottom) / 12, direct)


class Table(Likelihood):
    is_standardised = True

    def __init__(self, name: str, form: TableForm, rows: int) -> None:
        super().__init__()
        self.form = form
        numbers, binary, counts, categories = (
            [at for at, own in enumerate(form.kinds) if own == kind]
            for kind in ("number", "binary", "count", "category")
        )
        self.blocks: list[Block] = []
        if numbers:
            self.blocks.append(
                FixedNoise(form, numbers, name) if name in CONSTANTS else LearntNoise(form, numbers, rows)
            )
        if binary:
            self.blocks.append(Classes(form, binary, binary=True))
        if counts:
            self.blocks.append(Counts(form, counts))
        self.blocks += [Classes(form, [at], binary=False) for at in categories]
        self.parts = nn.ModuleList(self.blocks)
        self.shape, self.constant = (sum(block.width for block in self.blocks),), CONSTANTS.get(name, 0) * len(numbers)
        self.order: Tensor
        self.register_buffer("order", torch.tensor([at for block in self.blocks for at in block.columns]), False)

    def cells(self, items: Tensor) -> Sequence[Tensor]:
        """For each block."""
        if len(self.blocks) == 1:
            return [items]
        return items[:, self.order].split([len(block.columns) for block in self.blocks], 1)

    @torch.no_grad()
    def start_from(self, items: Tensor, last_layer: nn.Module) -> None:
        for block, cells in zip(self.blocks, self.cells(items), strict=True):
            block.fit_scale(cells)

    def split(self, features: Tensor) -> Iterator[tuple[Block, Tensor]]:
        return zip(self.blocks, features.split([block.width for block in self.blocks], -1), strict=True)

    def features(self, items: Tensor, dtype: torch.dtype) -> Tensor:
        parts = zip(self.blocks, self.cells(items.to(torch.promote_types(dtype, torch.float32))), strict=True)
        return torch.cat([block.features(cells) for block, cells in parts], 1).to(dtype)

    def predicted(self, output: Tensor) -> Tensor:
        return torch.cat([block.predicted(own) for block, own in self.split(output)], 1)

    def loss(self, output: Tensor, items: Tensor, anneal: Tensor | None = None) -> Tensor:
        parts = zip(self.split(output), self.cells(items), strict=True)
        first, *others = (block.loss(own, cells, anneal) for (block, own), cells in parts)
        return sum(others, first)

    def mean(self, output: Tensor, items: Tensor | None = None) -> Tensor:
        parts = zip(self.split(output), [None] * len(self.blocks) if items is None else self.cells(items), strict=True)
        return torch.cat([block.mean(own, cells) for (block, own), cells in parts], 1)[:, self.order.argsort()]

    def novel_cells(self, items: Tensor) -> Tensor:
        parts = zip(self.blocks, self.cells(items), strict=True)
        return torch.stack([block.novel_cells(cells).float() for block, cells in parts]).sum(0)

    def from_own_units(self, values: Tensor) -> Tensor:
        values = values if values.is_floating_point() else values.double()
        for mark in self.form.missing_numbers:
            values = values.masked_fill(values == mark, math.nan)
        standardised = (values - values.new_tensor(self.form.centre)) / values.new_tensor(self.form.spread)
        return standardised.clamp(-1e30, 1e30)

    def in_own_units(self, mean: Tensor) -> Tensor:
        return mean * mean.new_tensor(self.form.spread) + mean.new_tensor(self.form.centre)
