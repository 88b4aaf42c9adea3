"""Each GPU target beside its baseline. Paper-size weights are seeded, which costs the same."""

import time
from functools import partial
from itertools import cycle, islice

import numpy as np
import torch
import torch.nn.functional as F
from checks import BACKENDS, colour_film, device, paper_network, shipped, unchecked
from support import conformance, kernel_checks

from ofr_sdk import Restorer
from ofr_sdk.backends.probe import made_up
from ofr_sdk.export.live import kernels as torch_kernels
from ofr_sdk.export.timing.baseline import as_authors
from ofr_sdk.export.torch_runner import TorchEngine
from ofr_sdk.training.networks.layers import operators

WARM_UP, MADE, FILM_LENGTH = 4, 24, 240  # frames


def seconds(function, repeats=1):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        function()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / repeats


def call_time(function, rehearsal, repeats):
    """After a warm-up, the better of two rounds of `repeats` calls."""
    warm_up = seconds(function)
    return warm_up if rehearsal else min(seconds(function, repeats) for _ in range(2))


def frame_rate(restore, frames, rehearsal):
    """One pass over the frames, from its first frame in to its last out, after a warm-up."""
    if not rehearsal:
        with unchecked():  # the tests run the check
            restore(frames[:WARM_UP])
    return len(frames) / seconds(partial(restore, frames))


def through(restorer):
    return lambda frames: sum(1 for _ in restorer.process(frames))


def to_and_fro(frames):
    """A long film from a few frames, since making one takes far longer than restoring it."""
    return list(islice(cycle(frames + frames[-2:0:-1]), FILM_LENGTH))


def rounded(figures):
    return {name: float(f"{value:.3g}") for name, value in figures.items()}


def baseline_scan(*tensors):
    from triton_scan import selective_scan  # here, so that the other steps run without Triton

    return selective_scan(*tensors)


def warp(dtype, rehearsal):
    """The paper-size state at 2K. `grid_sample` is given its grid for free."""
    height, width = (8, 16) if rehearsal else (1556, 2048)
    image = torch.randn(1, 16, height, width, dtype=dtype, device=device(rehearsal))
    coarse = 8 * torch.randn(1, 2, 8, 8, device=image.device)
    flow = F.interpolate(coarse, (height, width), mode="bilinear")
    grid = F.affine_grid(torch.eye(2, 3, device=image.device)[None], list(image.shape), True)
    grid = (grid + 2 * flow.permute(0, 2, 3, 1) / flow.new_tensor([width - 1, height - 1])).to(
        dtype
    )
    ours, copy, sample = (
        call_time(function, rehearsal, 50)
        for function in (
            partial(torch_kernels.flow_warp, image, flow, "bilinear", "zeros"),
            partial(torch.empty_like(image).copy_, image),
            partial(F.grid_sample, image, grid, align_corners=True),
        )
    )
    traffic = (2 * image.nbytes + flow.nbytes) / (2 * image.nbytes)
    return rounded(
        {
            "ms": 1000 * ours,
            "share of copy bandwidth (target 0.7)": traffic * copy / ours,
            "times grid_sample (target 2)": sample / ours,
        }
    )


def scan(size, repeats, rehearsal):
    shape = (1, 3, 5, 2) if rehearsal else (1, *size, 76)
    inputs = kernel_checks.scan_inputs(shape, 4, 16, torch.float16, device=device(rehearsal))
    calls = [partial(f, *inputs) for f in (torch_kernels.selective_scan, baseline_scan)]
    found, expected = (call().float() for call in calls)
    assert (found - expected).std() < 0.01 * expected.std(), "the two scans disagree"
    ours, theirs = (call_time(call, rehearsal, repeats) for call in calls)
    return rounded({"ms": 1000 * ours, "times Triton (target 2)": theirs / ours})


def paper_size(model, rehearsal):
    """At 256x256, against eager float32 torch run the authors' way, with the Triton scan."""
    count, side = (2, 128) if rehearsal else (30, 256)
    frames = [np.dstack([frame] * 3) for frame in conformance.film(count, side, side)]
    network = paper_network(model, rehearsal)
    engine = TorchEngine(network, fp16=not rehearsal)  # a CPU is slow at it, and the tests did it
    restorer = Restorer(engine, backend="cuda")
    figures = {"frames a second": frame_rate(through(restorer), frames, rehearsal)}
    restorer.as_published = True
    figures["as published"] = frame_rate(through(restorer), frames, rehearsal)
    network.to(device(rehearsal))

    def eager(frames):
        clip = torch.from_numpy(np.stack(frames)).to(device(rehearsal)).permute(0, 3, 1, 2) * 2 - 1
        # Triton's interpreter would take hours over a frame; the scan's own step rehearses it.
        with operators.replaced(scan=None if rehearsal else baseline_scan):
            return as_authors(network, clip.contiguous()).cpu()

    figures["eager"] = frame_rate(eager, frames, rehearsal)
    return rounded(
        figures | {"times eager (target 8)": figures["frames a second"] / figures["eager"]}
    )


def default_model(backend, size, target, rehearsal):
    """10-bit RGB frames from the host and back, through the whole path with its defaults."""
    restorer = shipped("dart", backend)
    frames = colour_film(3, 32, 48) if rehearsal else to_and_fro(colour_film(MADE, *size))
    rate = frame_rate(through(restorer), frames, rehearsal)
    figures = {f"frames a second (target {target})": rate}
    runner = restorer.runner
    for stage, spec in runner.engine.manifest.stages.items():
        specs = spec.inputs.items()
        tensors = {n: runner.upload(made_up(n, s, runner.size)) for n, s in specs}
        figures[f"{stage} ms"] = 1000 * call_time(partial(runner.run, stage, tensors), rehearsal, 9)
    return rounded(figures | {"host threads": restorer.threads})


def steps():
    return {
        "benchmark warp fp16": partial(warp, torch.float16),
        "benchmark warp fp32": partial(warp, torch.float32),
        "benchmark scan 256x256": partial(scan, (256, 256), 20),
        "benchmark scan 2048x1556": partial(scan, (1556, 2048), 2),
        "benchmark paper mgfrofr": partial(paper_size, "mgfrofr"),
        "benchmark paper dart": partial(paper_size, "dart"),
    } | {
        f"benchmark default {width}x{height} on {backend}": partial(
            default_model, backend, (height, width), target
        )
        for width, height, target in ((2048, 1556, 100), (4096, 3112, 24))
        for backend in BACKENDS
    }
