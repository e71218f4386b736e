"""What a model and its objective are given."""

from torch import Tensor


class Batch(dict[str, Tensor]):
    """Named tensors, also as attributes. A sampler may add any; nothing on the way to the objective knows them.

    x: B x item, or B x 2 x item for pairs. A table's missing cell is NaN.
    progress: the share of the run that is done.
    warmth: rises from 0 to 1 over the recipe's warm-up; always 1 without one.
    anneal: likewise, but evenly from the start. The table recipe lowers its noise by it.
    label: B x width, for a method that asks for one: a standardised number, or a class as a one-hot row.
    shift: B x D angles that take a pair's first item to its second; NaN where unknown.
    """

    def __getattr__(self, name: str) -> Tensor:
        if name not in self:
            raise AttributeError(name)
        return self[name]
