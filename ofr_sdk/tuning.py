"""Settings for a process that is ours alone. A host program's process is never changed."""

from __future__ import annotations

import ctypes
import platform
from functools import cache

import cv2
import onnxruntime as ort

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # glibc's malloc.h


def own_the_process() -> None:
    # The scheduler already fills the cores, and OpenCV's own threads would spin against it.
    cv2.setNumThreads(1)
    if platform.libc_ver()[0] == "glibc":
        # By default each freed frame goes back to the system, and is faulted in again page by page.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 28 * 2**20)  # a 4K plane still does, or the gaps would add up
        mallopt(_ARENA_MAX, 1)  # so that all threads reuse the same blocks
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)


@cache
def share_one_arena() -> None:
    """Let an engine's stages reuse each other's working memory.

    The arena keeps its peak for life, so this suits only a process that restores one film.
    """
    kind = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    host = ort.OrtMemoryInfo("Cpu", kind, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(host, ort.OrtArenaCfg({}))
