"""Where a job runs: the device, the precision, and this process's place among those that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, distributed, nn

from disvae_cli.config.errors import DisvaeError
from disvae_cli.core.layers import cpu_has_bf16
from disvae_cli.core.model import Model


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    rank: int = 0
    world_size: int = 1

    @property
    def precision(self) -> str:
        return "bf16" if self.dtype == torch.bfloat16 else "fp32"

    def suited_to(self, is_table: bool, precision: str | None) -> "Runtime":
        """A table's small networks gain no speed from bf16, and its values would lose digits."""
        return replace(self, dtype=torch.float32) if is_table and precision != "bf16" else self

    def place(self, module: nn.Module, model: Model) -> None:
        """Move a module, and have the model inside it compute in this precision."""
        module.to(self.device)
        if self.device.type != "mps":  # which has given wrong results on strided tensors
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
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
            torch.backends.cudnn.flags(enabled=True, deterministic=True),
        ):
            torch.default_generator.manual_seed(seed)
            self.seed(seed)
            yield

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


def choose_runtime(device: str = "auto", precision: str = "auto", rank: int = 0, world_size: int = 1) -> Runtime:
    available = [name for name in ("cuda", "mps", "cpu") if torch.get_device_module(name).is_available()]
    if device == "auto":
        device = available[0]
    elif device not in available:
        raise DisvaeError(f"--device {device} is not available to this PyTorch on this machine. Try --device auto.")
    place = torch.device(device)
    if device == "cuda":
        place = torch.device(device, int(os.environ.get("LOCAL_RANK", 0)))
        if place.index >= torch.cuda.device_count():
            raise DisvaeError("There are more processes on this machine than GPUs. Start one for each GPU.")
        torch.cuda.set_device(place)
    bf16 = precision == "bf16" or (precision == "auto" and _has_bf16(device))
    return Runtime(place, torch.bfloat16 if bf16 else torch.float32, rank, world_size)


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
