"""Where, and in what precision, networks run."""

import ctypes
import platform
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from jcnn.errors import SettingsError

PIXELS_A_BATCH = 32 * 160 * 160


@dataclass(frozen=True)
class Device:
    where: torch.device
    precision: torch.dtype

    def __str__(self) -> str:
        return f"{self.where.type}, {str(self.precision).removeprefix('torch.')}"

    def autocast(self) -> torch.autocast:
        mixed = self.precision != torch.float32
        return torch.autocast(self.where.type, self.precision if mixed else None, enabled=mixed)

    def place(self, network: nn.Module) -> None:
        network.to(self.where, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def upload(self, array: np.ndarray) -> Tensor:
        """Copy an array to the device without waiting for the device."""
        tensor = torch.from_numpy(array)
        if self.where.type == "cuda":
            return tensor.pin_memory().to(self.where, non_blocking=True)
        return tensor.to(self.where)


def choose_device(name: str = "auto") -> Device:
    """Prefer CUDA, then MPS, then the CPU, each in the fastest precision that it has natively."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    available = [*(kind for kind, found in present.items() if found), "cpu"]
    kind = available[0] if name == "auto" else name
    if kind not in available:
        raise SettingsError(f"train.device is {name}, but PyTorch finds none here. Set it to auto.")
    precision = torch.float32
    if kind == "cuda":
        torch.backends.cudnn.benchmark = True
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        precision = torch.bfloat16 if native else torch.float16
    elif kind == "cpu" and torch.cpu._is_avx512_bf16_supported():
        precision = torch.bfloat16
    return Device(torch.device(kind), precision)


def keep_freed_memory() -> None:
    """Stop glibc from returning each freed tensor to the kernel, only to fault it in again.

    It holds for the whole process, so programs call it and library functions do not.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


def images_a_batch(size: tuple[int, int]) -> int:
    """Return how many images of this size to run at once, for about the same memory at any size."""
    return int(np.clip(PIXELS_A_BATCH // (size[0] * size[1]), 2, 64))


def to_bytes(images: Tensor) -> Tensor:
    """Undo `to_unit_range`."""
    return (images * 255).round().byte().permute(0, 2, 3, 1).contiguous()


def to_pixels(images: Tensor) -> np.ndarray:
    return to_bytes(images).cpu().numpy()


def to_unit_range(pixels: Tensor) -> Tensor:
    """Turn uint8 (batch, height, width, 3) into float (batch, 3, height, width) in [0, 1]."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)
