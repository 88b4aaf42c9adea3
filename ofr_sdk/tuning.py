"""Settings for a process that is ours alone. A host program's process is never changed."""

from __future__ import annotations

import ctypes
import platform
from functools import cache

import cv2

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # glibc's malloc.h


def own_the_process() -> None:
    """Give OpenCV one thread, and keep freed memory for reuse."""
    # The scheduler already fills the cores, and OpenCV's own threads would spin against it.
    cv2.setNumThreads(1)
    # By default each freed frame goes back to the system, and is faulted in again page by page.
    _mallopt(_MMAP_THRESHOLD, 28 * 2**20)  # a 4K frame still does, or the gaps would add up
    _mallopt(_ARENA_MAX, 1)  # so that all threads reuse the same blocks
    _mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def return_large_frames() -> None:
    """Give 2K frames back to the system too, where a CPU's network makes that cost look small.

    FFmpeg asks for aligned blocks, and glibc cannot fit one into the gap that another left.
    """
    _mallopt(_MMAP_THRESHOLD, 12 * 2**20)


def _mallopt(setting: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(setting, value)


@cache
def share_one_arena() -> None:
    """Let an engine's stages reuse each other's working memory.

    The arena keeps its peak for life, so this suits only a process that restores one film.
    """
    import onnxruntime as ort

    kind = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    host = ort.OrtMemoryInfo("Cpu", kind, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(host, ort.OrtArenaCfg({}))
