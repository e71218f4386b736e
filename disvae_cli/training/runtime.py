"""Where a job runs: the device, the precision, and this process's place among those that torchrun started."""

import os
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.config.methods import NETWORKS
from disvae_cli.config.process import usable_cores
from disvae_cli.config.training import Config
from disvae_cli.core.layers import PLAIN_LAYOUT_DEVICES, Conv, Upsample, cpu_has_bf16
from disvae_cli.core.model import Model
from disvae_cli.core.shards import on_cores, team_size
from disvae_cli.records.forms.form import Form


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    rank: int = 0
    world_size: int = 1

    @property
    def precision(self) -> str:
        return "bf16" if self.dtype == torch.bfloat16 else "fp32"

    @property
    def steps_between_reads(self) -> int:
        """Reading a logged number makes a GPU, or the other processes, wait."""
        if self.device.type != "cpu":
            return 50
        return 10 if self.world_size > 1 else 1

    def suited_to(self, config: Config, form: Form, precision: str | None) -> Runtime:
        """A plug-in's networks do not expect bf16."""
        is_outside = config.arch in NETWORKS and not NETWORKS[config.arch].is_built_in
        return (
            replace(self, dtype=torch.float32) if is_outside or (form.needs_float32 and precision != "bf16") else self
        )

    def place(self, module: nn.Module, model: Model) -> None:
        """Move a module, and have the model inside it compute in this precision."""
        module.to(self.device)
        for layer in module.modules():
            if isinstance(layer, Conv | Upsample) and self.device.type not in PLAIN_LAYOUT_DEVICES:
                layer.to(memory_format=torch.channels_last)
        model.dtype = self.dtype

    def tensor(self, array: np.ndarray) -> Tensor:
        host = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        if self.device.type == "cuda":
            return host.pin_memory().to(self.device, non_blocking=True)
        return host.to(self.device)

    def seed(self, seed: int) -> None:
        """Seed this device's generator alone, which is cheap enough to do at every step."""
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)
        elif self.device.type == "mps":
            torch.mps.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    @contextmanager
    def repeatable(self, seed: int) -> Iterator[None]:
        """Seeded noise and deterministic kernels, after which the caller's random state is put back."""
        devices = [] if self.device.type == "cpu" else [self.device]
        with (
            torch.random.fork_rng(devices, device_type=self.device.type if devices else "cuda"),
            exact_kernels(),
        ):
            torch.default_generator.manual_seed(seed)
            self.seed(seed)
            yield

    def cores(self, config: Config) -> AbstractContextManager[None]:
        """A plug-in's code may draw random numbers or mix a batch's items, so it keeps PyTorch's own threads."""
        if self.device.type != "cpu" or not config.is_built_in:
            return nullcontext()
        return on_cores(max(team_size(), min(torch.get_num_threads(), usable_cores())))

    def averaged(self, values: Tensor) -> Tensor:
        if self.world_size > 1:
            distributed.all_reduce(values)
            values /= self.world_size
        return values

    def anyone(self, flag: bool) -> bool:
        return flag if self.world_size == 1 else bool(self.averaged(torch.tensor(float(flag), device=self.device)))

    def copy_from_first(self, module: nn.Module) -> None:
        """Give every process the first one's weights."""
        if self.world_size > 1:
            for tensor in module.state_dict().values():
                shared = tensor.contiguous()
                distributed.broadcast(shared, 0)
                tensor.copy_(shared)


@contextmanager
def exact_kernels() -> Iterator[None]:
    """Deterministic kernels, and float32 that is not quietly TF32. The caller's settings are then put back."""
    backends: Any = torch.backends
    products = (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv)
    wanted: list[tuple[Any, str, Any]] = [(product, "fp32_precision", "ieee") for product in products]
    wanted += [(backends.cudnn, "deterministic", True), (backends.cudnn, "benchmark", False)]
    with ExitStack() as stack:
        for owner, name, value in wanted:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def choose_runtime(device: str = "auto", precision: str = "auto", rank: int = 0, world_size: int = 1) -> Runtime:
    available = [name for name in ("cuda", "mps", "cpu") if torch.get_device_module(name).is_available()]
    if device not in ("auto", *available):
        raise DisvaeError(f"--device {device} is not available to this PyTorch on this machine. Try --device auto.")
    for name in available if device == "auto" else [device]:
        place = torch.device(name, int(os.environ.get("LOCAL_RANK", 0))) if name == "cuda" else torch.device(name)
        if name == "cuda" and place.index >= torch.cuda.device_count():
            raise DisvaeError("There are more processes on this machine than GPUs. Start one for each GPU.")
        if (obstacle := _obstacle(place, world_size)) is None:
            break
        if device != "auto":
            raise DisvaeError(f"--device {name} cannot be used: {obstacle}. Try --device cpu.")
        notes.warning(f"Passing over {name}: {obstacle}.")
    if place.type == "cuda":
        torch.cuda.set_device(place)
    bf16 = precision == "bf16" or (precision == "auto" and _has_bf16(place.type))
    return Runtime(place, torch.bfloat16 if bf16 else torch.float32, rank, world_size)


def _obstacle(place: torch.device, world_size: int) -> str | None:
    """A GPU counts as available even if this build of torch has no kernels for it. Only running one shows that."""
    if place.type == "mps" and world_size > 1:
        return "several processes cannot exchange its tensors"
    try:
        with warnings.catch_warnings(action="ignore"):
            pixel = torch.ones(1, 1, 1, 1, device=place)
            nn.functional.conv2d(pixel, pixel).relu().item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        return f"this build of PyTorch cannot compute on it ({cause}); pytorch.org has builds for older GPUs"
    return None


def _has_bf16(device: str) -> bool:
    """Without instructions for it, bf16 is many times slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and cpu_has_bf16()


@contextmanager
def training_runtime(device: str, precision: str) -> Iterator[Runtime]:
    """The runtime, joined to the other processes if torchrun started this one."""
    runtime = choose_runtime(device, precision, int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
    if runtime.world_size == 1:
        yield runtime
        return
    distributed.init_process_group("nccl" if runtime.device.type == "cuda" else "gloo")
    try:
        yield runtime
    finally:
        distributed.destroy_process_group()
