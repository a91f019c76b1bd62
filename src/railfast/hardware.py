"""The choice of device, precision and thread count."""

import ctypes
import os
import platform
from pathlib import Path

import cv2
import torch

from railfast.parallel import core_count

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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


def prepare_process(threads: int | None = None) -> None:
    """Set this process up to compute on `threads` cores; on all of them by default."""
    torch.set_num_threads(threads or core_count())
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    if platform.libc_ver()[0] == "glibc":
        # By default glibc returns each activation to the kernel, and faults it in again next step.
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**30)


def describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    name = next(names, platform.machine())
    return f"{name}, MPS" if device.type == "mps" else f"{name}, {core_count()} cores"
