"""The tests that need a GPU. Each step takes whether this is a rehearsal on the CPU."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from support import conformance, kernel_checks
from support.seeded_networks import TINY, seeded

from ofr_sdk import Restorer
from ofr_sdk.backends import open_runner
from ofr_sdk.backends.self_check import self_check
from ofr_sdk.export.torch_runner import TorchEngine


def device(rehearsal):
    return "cpu" if rehearsal else "cuda"


def paper_network(model, rehearsal):
    network = seeded(model, "paper", **(TINY if rehearsal else {}))
    if rehearsal:
        network.traits = replace(network.traits, window=(2, 2))
    return network


def scan(rehearsal):
    cases = kernel_checks.SCAN_CASES
    for case in cases[:2] if rehearsal else [*cases, kernel_checks.SCAN_AT_2K]:
        for dtype in kernel_checks.DTYPES:
            kernel_checks.check_scan(device(rehearsal), *case, dtype)


def warp(rehearsal):
    shapes = kernel_checks.WARP_SHAPES
    for shape in shapes[:2] if rehearsal else [*shapes, (1, 2, 1556, 2048)]:
        for sampling in kernel_checks.SAMPLINGS:
            for dtype in kernel_checks.DTYPES:
                kernel_checks.check_warp(device(rehearsal), shape, *sampling, dtype)


def layer_norm(rehearsal):
    for case in kernel_checks.NORM_CASES:
        for dtype in kernel_checks.DTYPES:
            kernel_checks.check_norm(device(rehearsal), *case, dtype)


def runner_conforms(model, rehearsal):
    runner = open_runner(TorchEngine(seeded(model, "compact")), "cuda")
    for check in conformance.CHECKS:
        check(runner)


def paper_size_agrees(model, rehearsal):
    """In FP16 against float32 on the CPU: each stage's error, as the self-check counts it."""
    runner = open_runner(TorchEngine(paper_network(model, rehearsal)), "cuda")
    runner.prepare(128, 128)
    return {stage: round(error, 5) for stage, error in self_check(runner, (128, 128)).items()}


def torch_frames(rehearsal):
    restorer = Restorer(TorchEngine(seeded("dart", "compact")), backend="cuda")
    frames = conformance.film(3, *conformance.SIZE)
    given = [torch.from_numpy(frame).to(device(rehearsal)) for frame in frames]
    # A CPU tensor is no frame, so the rehearsal passes arrays; the stand-in suite covers the rest.
    results = restorer.process(map(np.asarray, given) if rehearsal else given)
    for result, expected in zip(list(results), restorer.process(frames), strict=True):
        assert rehearsal or result.is_cuda
        assert np.array_equal(torch.as_tensor(result).cpu().numpy(), expected)


def steps():
    found = {"test scan": scan, "test warp": warp, "test layer norm": layer_norm}
    found["test torch frames"] = torch_frames
    for model in ("dart", "mgfrofr"):
        found[f"test compact {model}"] = partial(runner_conforms, model)
        found[f"test paper {model}"] = partial(paper_size_agrees, model)
    return found
