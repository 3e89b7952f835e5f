"""Where, in what precision, and in how large batches networks run."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from jcnn.errors import SettingsError

CPU = torch.device("cpu")
PIXELS_A_BATCH, MOST_A_BATCH = 32 * 160 * 160, 64  # On a CPU.
GPU_BYTES_A_BATCH, MOST_CAPACITY = 4 * 2**30, 16
_INT8 = ContextVar("int8", default=False)
int8_is_on = _INT8.get


@dataclass(frozen=True)
class Device:
    """
    Attributes:
        int8: Whether frozen transformers that allow it multiply in 8-bit integers.
    """

    where: torch.device
    precision: torch.dtype
    int8: bool = False

    def __str__(self) -> str:
        return f"{self.where.type}, {str(self.precision).removeprefix('torch.')}"

    @contextmanager
    def autocast(self) -> Iterator[None]:
        earlier, mixed = _INT8.set(self.int8), self.precision != torch.float32
        try:
            with torch.autocast(self.where.type, self.precision) if mixed else nullcontext():
                yield
        finally:
            _INT8.reset(earlier)

    def place(self, network: nn.Module) -> None:
        network.to(self.where, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def upload(self, array: np.ndarray) -> Tensor:
        """Copy an array to the device without waiting for the device."""
        tensor = torch.from_numpy(array)
        if self.where.type == "cuda":
            return tensor.pin_memory().to(self.where, non_blocking=True)
        return tensor.to(self.where)


def available_devices() -> list[str]:
    """Name the kinds that PyTorch finds, the fastest first."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return [*(kind for kind, found in present.items() if found), "cpu"]


def choose_device(name: str = "auto") -> Device:
    """Return the named device or the fastest, in the fastest precision that it has natively."""
    available = available_devices()
    kind = available[0] if name == "auto" else name
    if kind not in available:
        raise SettingsError(f"train.device is {name}, but PyTorch finds none here. Set it to auto.")
    if kind == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Device(torch.device(kind), torch.bfloat16 if native else torch.float16)
    if kind == "mps":
        return Device(torch.device(kind), torch.float32)
    precision = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    # AMX multiplies bf16 so fast that rounding the inputs would cost what int8 saves.
    int8 = torch.cpu._is_vnni_supported() and not torch.cpu._is_amx_tile_supported()
    return Device(CPU, precision, int8)


def autocast_precision(like: Tensor) -> torch.dtype:
    kind = like.device.type
    mixed = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return torch.get_autocast_dtype(kind) if mixed else torch.float32


def without_autocast(like: Tensor) -> AbstractContextManager[object]:
    is_off = autocast_precision(like) == torch.float32
    return nullcontext() if is_off else torch.autocast(like.device.type, enabled=False)


def keep_freed_memory() -> None:
    """Stop glibc from returning each freed tensor to the kernel, only to fault it in again.

    It holds for the whole process, so programs call it and library functions do not.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


def capacity(where: torch.device) -> int:
    """Return how many times a CPU's batch the device takes."""
    if where.type != "cuda":
        return 1
    memory = torch.cuda.get_device_properties(where).total_memory
    return int(np.clip(memory // GPU_BYTES_A_BATCH, 1, MOST_CAPACITY))


def images_a_batch(size: tuple[int, int], where: torch.device = CPU) -> int:
    """Return how many images of this size to run at once, for about the same memory at any size."""
    return capacity(where) * int(np.clip(PIXELS_A_BATCH // (size[0] * size[1]), 2, MOST_A_BATCH))


def chunks(rows: np.ndarray, size: tuple[int, int], where: torch.device = CPU) -> list[np.ndarray]:
    step = images_a_batch(size, where)
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def to_uint8(images: Tensor) -> Tensor:
    """Undo `to_unit_range`."""
    return (images * 255).round().byte().permute(0, 2, 3, 1).contiguous()


def to_pixels(images: Tensor) -> np.ndarray:
    return to_uint8(images).cpu().numpy()


def to_unit_range(pixels: Tensor) -> Tensor:
    """Turn uint8 (batch, height, width, 3) into float (batch, 3, height, width) in [0, 1]."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)
