"""The choice of device, precision and thread count."""

import ctypes
import mmap
import os
import platform
from functools import cache
from pathlib import Path

import torch

from railfast.parallel import core_count, leave_threads_to_us

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _MADV_HUGEPAGE = -1, -3, 14
HEAP_BYTES = 2 * 10**9


def pick_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def gpu_names() -> list[str]:
    """Each GPU in reach, as CUDA_VISIBLE_DEVICES would name it."""
    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(count))))[:count]


def training_precision(device: torch.device) -> torch.dtype:
    """Half precision only where the hardware has it: emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


@cache
def _keep_a_heap_of_huge_pages() -> None:
    """By default glibc returns each activation to the kernel, and faults it in again next step."""
    libc = ctypes.CDLL(None)
    for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        libc.mallopt(option, 2**31 - 1)
    # Only addresses are reserved. They stay in the heap, marked, and take memory once used.
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(HEAP_BYTES):
        page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(page, ctypes.c_size_t(HEAP_BYTES), _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))


def prepare_process(threads: int | None = None) -> None:
    """Set this process up to compute on `threads` cores; on all of them by default."""
    torch.set_num_threads(threads or core_count())
    torch.set_flush_denormal(True)
    leave_threads_to_us()
    if platform.libc_ver()[0] == "glibc":
        _keep_a_heap_of_huge_pages()


def describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    name = next(names, platform.machine())
    return f"{name}, MPS" if device.type == "mps" else f"{name}, {core_count()} cores"
