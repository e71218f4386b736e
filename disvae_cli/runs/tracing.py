"""Records what PyTorch does to decode one code, as plain steps that a page can repeat (reports/templates/graph.js).

Whatever does not depend on the code is stored as numbers. A view needs no step, since each operand is written as
[buffer, offset, shape, strides]. The steps are elementwise formulas, and matrix products that add to their output.
"""

import base64
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from disvae_cli.core.model import Model

MOST_NUMBERS, MOST_PRODUCTS = 500_000, 40_000_000  # to store, and to multiply for one frame
FORMULAS = {
    "add",
    "sub",
    "mul",
    "div",
    "addcmul",
    "lerp",
    "relu",
    "leaky_relu",
    "silu",
    "sigmoid",
    "tanh",
    "cos",
    "sin",
    "exp",
    "log",
    "neg",
    "round",
    "clamp_min",
}


class _Unsuited(Exception):
    pass


def decoder_steps(model: Model, size: int) -> dict[str, Any] | None:
    """None if the decoder is too large for a page, or does something that the page cannot."""
    code, recorder = torch.zeros(1, size), _Recorder()
    recorder.hold(code)
    try:
        with torch.no_grad(), recorder:
            result = model.decode(code)
        return {"result": recorder.view(result), "code": 0, "buffers": recorder.buffers, "steps": recorder.steps}
    except _Unsuited:
        return None


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.buffers: list[int | str] = []  # a length, or constants as float32 in base 64
        self.steps: list[list[Any]] = []
        self.varying: dict[int, tuple[int, Tensor]] = {}  # the tensor is kept, so that its address is not used again
        self.numbers = self.products = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise PyTorch imports its compiler, which takes seconds and prints warnings at exit."""
        return False

    def hold(self, tensor: Tensor) -> Tensor:
        if _address(tensor) not in self.varying:
            self.varying[_address(tensor)] = len(self.buffers), tensor
            self.buffers.append(tensor.untyped_storage().nbytes() // tensor.element_size())
        return tensor

    def view(self, tensor: Tensor) -> list[Any]:
        if _address(tensor) in self.varying:
            return [self.varying[_address(tensor)][0], tensor.storage_offset(), tensor.shape, tensor.stride()]
        stored = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())].float().contiguous()
        self.numbers += stored.numel()
        if self.numbers > MOST_NUMBERS:
            raise _Unsuited
        self.buffers.append(base64.b64encode(stored.detach().numpy().astype("<f4").tobytes()).decode())
        return [len(self.buffers) - 1, 0, tensor.shape, stored.expand(tensor.shape).stride()]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        is_varying = [_address(one) in self.varying for one in tree_leaves(args) if isinstance(one, Tensor)]
        out = func(*args, **kwargs)
        if not any(is_varying) or func.is_view or name == "_unsafe_view":
            return out
        if not isinstance(out, Tensor) or (name.endswith("_") and not is_varying[0]):
            raise _Unsuited
        self._record(name.removesuffix("_"), self.hold(out), args, kwargs)
        return out

    def _record(self, name: str, out: Tensor, args: Any, kwargs: dict[str, Any]) -> None:
        if name in ("clone", "_to_copy"):
            self._formula("copy", out, args[0])
        elif name == "leaky_relu" and len(args) == 1 and not kwargs:
            self._formula(name, out, *args, 0.01)  # PyTorch leaves out its default slope
        elif name in FORMULAS and not kwargs:
            self._formula(name, out, *args)
        elif name == "clamp" and len(args) == 2:
            self._formula("clamp_min", out, *args)
        elif name == "clamp" and len(args) == 3 and all(one is not None for one in args):
            self._formula("clamp", out, *args)
        elif name == "new_zeros":
            self._formula("copy", out, 0.0)
        elif name == "logsumexp" and args[0].ndim == 2 and list(args[1]) == [1] and out.ndim == 2:
            terms = self.hold(torch.empty_like(args[0]))
            self._formula("exp", terms, args[0])
            self._formula("copy", out, 0.0)
            self._product(out, terms, torch.ones(1, 1).expand(terms.shape[1], 1))
            self._formula("log", out, out)
        elif name in ("mm", "bmm", "addmm") and not kwargs:
            self._formula("copy", out, args[0] if name == "addmm" else 0.0)
            self._product(out, *args[-2:])
        elif name == "cat":
            axis = args[1] if len(args) > 1 else 0
            for place, part in zip(out.split([part.shape[axis] for part in args[0]], axis), args[0], strict=True):
                self._formula("copy", place, part)
        elif name == "stack":
            for place, part in zip(out.unbind(*args[1:]), args[0], strict=True):
                self._formula("copy", place, part)
        elif name == "index" and len(args[1]) == 2 and args[1][0] is None and _address(args[1][1]) not in self.varying:
            for at, source in enumerate(args[1][1].tolist()):
                self._formula("copy", out[:, at], args[0][:, source])
        elif name == "convolution":
            self._convolution(out, *args)
        else:
            raise _Unsuited

    def _formula(self, name: str, out: Tensor, *operands: Tensor | float) -> None:
        views = [self.view(out), *(self.view(torch.as_tensor(one).expand(out.shape)) for one in operands)]
        self.steps.append([name, *views])

    def _product(self, out: Tensor, left: Tensor, right: Tensor) -> None:
        self.products += out.numel() * left.shape[-1]
        if self.products > MOST_PRODUCTS:
            raise _Unsuited
        count = len(out) if out.ndim == 3 else 1
        self.steps.append(["product", *(self.view(one.expand(count, -1, -1)) for one in (out, left, right))])

    def _convolution(self, out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> None:
        """One product for each place in the kernel."""
        stride, (down, across), dilation, is_transposed, _, groups = settings
        if groups != 1 or {*dilation} != {1} or ({*stride} != {1} and not is_transposed):
            raise _Unsuited
        if is_transposed:
            padded = self.hold(functional.pad(out, (across, across, down, down)).clone())[0].permute(1, 2, 0)
            self._formula("copy", padded, 0.0 if bias is None else bias)
            for row, column in product(*map(range, weight.shape[2:])):
                window = padded[row :: stride[0], column :: stride[1]][: x.shape[2], : x.shape[3]]
                self._product(window, x[0].permute(1, 2, 0), weight[:, :, row, column])
            self._formula("copy", out[0].permute(1, 2, 0), padded[down:, across:][: out.shape[2], : out.shape[3]])
            return
        padded = self.hold(functional.pad(x, (across, across, down, down)).clone())[0].permute(1, 2, 0)
        self._formula("copy", padded[down : down + x.shape[2], across : across + x.shape[3]], x[0].permute(1, 2, 0))
        pixels = out[0].permute(1, 2, 0)
        self._formula("copy", pixels, 0.0 if bias is None else bias)
        for row, column in product(*map(range, weight.shape[2:])):
            window = padded[row : row + len(pixels), column : column + pixels.shape[1]]
            self._product(pixels, window, weight[:, :, row, column].T)
