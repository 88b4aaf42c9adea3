"""The scan and the warp over raw device addresses, for the plugins and for torch alike.

Tensors are contiguous, and `half` says whether the maps are float16 or float32. The layouts are at
the top of each CUDA source.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ofr_sdk.plugins.compiler import Variant, launch

TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
PADDINGS = ("zeros", "border")

# Short chunks fill the GPU on a small map. The cap bounds the one pass that is serial in chunks.
MIN_CHUNK_LENGTH = 64
MAX_CHUNKS = 2048
SCAN_BLOCK = (128, 1, 1)  # as in the launch bounds of selective_scan.cu
WARP_BLOCK = (64, 4, 1)
NORM_BLOCK = (64, 1, 1)


def warp_variant(half: bool, mode: str, padding: str) -> Variant:
    border = PADDINGS.index(padding)
    return Variant("flow_warp.cu", (f"HALF={half:d}", f"TAPS={TAPS[mode]}", f"BORDER={border}"))


def scan_variant(half: bool, rank: int, states: int) -> Variant:
    return Variant("selective_scan.cu", (f"HALF={half:d}", f"RANK={rank}", f"STATES={states}"))


def norm_variant(half: bool, channels: int, epsilon: float) -> Variant:
    macros = f"HALF={half:d}", f"CHANNELS={channels}", f"EPSILON={epsilon}"
    return Variant("layer_norm.cu", macros)


def layer_norm(
    addresses: Sequence[int], shape: Sequence[int], half: bool, epsilon: float, stream: int
) -> None:
    """Queue a normalisation of the last axis. `addresses` are tokens, weight, bias and result."""
    variant, rows = norm_variant(half, shape[-1], epsilon), math.prod(shape[:-1])
    launch(variant, "layer_norm", (rows, 1, 1), NORM_BLOCK, [*addresses, rows], stream)


def flow_warp(
    addresses: Sequence[int], shape: Sequence[int], half: bool, mode: str, padding: str, stream: int
) -> None:
    """Queue a warp. `addresses` are image, flow and result; `shape` is the image's."""
    batch, channels, height, width = shape
    variant, argument = warp_variant(half, mode, padding), [*addresses, channels, height, width]
    launch(variant, "flow_warp", (width, height, batch), WARP_BLOCK, argument, stream)


def scan_workspace(shape: Sequence[int], states: int) -> int:
    """Bytes of scratch memory that serve a scan of u with this shape, or of any smaller one."""
    batch, height, width, channels = shape
    chunks = min(-(-height * width // MIN_CHUNK_LENGTH), MAX_CHUNKS)
    return 4 * batch * channels * (height * width + 4 * chunks * (states + 1))


def selective_scan(
    addresses: Sequence[int],
    workspace: int,
    shape: Sequence[int],
    half: bool,
    rank: int,
    states: int,
    stream: int,
) -> None:
    """Queue a scan. `shape` is that of u.

    `addresses` are u, projections, step_weight, step_bias, decay_rate, skip and y. The projections
    start at a multiple of 16 bytes.
    """
    batch, height, width, channels = shape
    chunk_length = max(MIN_CHUNK_LENGTH, -(-height * width // MAX_CHUNKS))
    chunks = -(-height * width // chunk_length)
    chunk_states = workspace + 4 * math.prod(shape)
    chunk_totals = chunk_states + 4 * batch * 4 * chunks * states * channels
    scan = [*addresses, workspace, chunk_states, chunk_totals]
    scan += [height, width, channels, chunk_length, chunks]
    variant = scan_variant(half, rank, states)
    for name, lanes, directions, axis in (
        ("scan_chunks", chunks, 4, 0),
        ("scan_carry", states, 4, 0),
        ("scan_output", chunks, 1, 0),
        ("scan_output", chunks, 1, 1),
    ):
        threads = (lanes * channels, directions, batch)
        launch(variant, name, threads, SCAN_BLOCK, [*scan, axis], stream)
