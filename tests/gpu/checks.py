"""The tests that need a GPU. Each step takes whether this is a rehearsal on the CPU."""

from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import torch
from support import conformance, kernel_checks
from support.seeded_networks import TINY, seeded

from ofr_sdk import Restorer
from ofr_sdk.backends import GPU_BACKENDS, open_runner
from ofr_sdk.backends.self_check import self_check
from ofr_sdk.engine import SHIPPED
from ofr_sdk.errors import BackendError
from ofr_sdk.export.torch_runner import TorchEngine
from ofr_sdk.pictures import picture_of
from ofr_sdk.training import checkpoint
from ofr_sdk.training.networks.anchor.judge import Judge, JudgeConfig

BACKENDS = ("torch", *GPU_BACKENDS)


class NotInstalled(Exception):
    """The step's back end does not load on this machine."""


def shipped(name, backend):
    """A restorer with a shipped engine on one back end. "torch" runs its checkpoint."""
    if backend == "torch":
        network = checkpoint.load(SHIPPED / f"{name}.safetensors")
        # It would borrow the default engine's judge, through ONNX Runtime, which may be absent.
        network.judge = network.judge or Judge(JudgeConfig())
        return Restorer(TorchEngine(network), backend="cuda")
    try:
        return Restorer(name, backend=backend)
    except (BackendError, ImportError) as error:
        raise NotInstalled(error) from error


def colour_film(count, height, width):
    """10-bit RGB with dust: PyAV's frames, or without it the same bits in 16-bit arrays."""
    greys = (frame.clip(0, 1) for frame in conformance.film(count, height, width))
    frames = [np.uint16(1023 * np.dstack([grey, grey**2, 1 - grey])) for grey in greys]
    try:
        from av import VideoFrame
    except ImportError:
        return [frame << 6 for frame in frames]
    return [VideoFrame.from_ndarray(frame, "gbrp10le") for frame in frames]


def unchecked():
    """A context in which preparing a runner leaves out its self-check, which is slow."""
    return mock.patch("ofr_sdk.backends.cuda.device.self_check")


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


def runner_conforms(model, backend, rehearsal):
    """Preparing a runner also checks its pixel operations against the host's."""
    runner = shipped(model, backend).runner
    for check in conformance.CHECKS[3:4] if rehearsal else conformance.CHECKS:
        check(runner)


def whole_path_agrees(backend, rehearsal):
    """Colour film at 2K, from the upload of its samples to their download, against the CPU."""
    frames = colour_film(3, *((32, 48) if rehearsal else (1556, 2048)))
    restorer = shipped("dart", backend)
    on_cpu = Restorer(restorer.engine, backend="cpu")
    found, expected, given = (
        np.stack([picture_of(frame).rgb() for frame in each])
        for each in (restorer.process(frames), on_cpu.process(frames), frames)
    )
    error, change = np.std(found - expected), np.std(expected - given)
    assert error < 0.1 * change, (error, change)
    return {"error": float(error), "change": float(change)}


def paper_size_agrees(model, rehearsal):
    """In FP16 against float32 on the CPU: each stage's error, as the self-check counts it."""
    runner = open_runner(TorchEngine(paper_network(model, rehearsal)), "cuda")
    with unchecked():
        runner.prepare(128, 128)
    return {stage: round(error, 5) for stage, error in self_check(runner, (128, 128)).items()}


def torch_frames(rehearsal):
    restorer = shipped("dart", "torch")
    frames = conformance.film(3, *conformance.SIZE)
    given = [torch.from_numpy(frame).to(device(rehearsal)) for frame in frames]
    # A CPU tensor is no frame, so the rehearsal passes arrays; the stand-in suite covers the rest.
    results = restorer.process(map(np.asarray, given) if rehearsal else given)
    for result, expected in zip(list(results), restorer.process(frames), strict=True):
        assert rehearsal or result.is_cuda
        # Grain is measured on the GPU for the one and on the host for the other.
        np.testing.assert_allclose(torch.as_tensor(result).cpu().numpy(), expected, 0, 1e-5)


def steps():
    found = {"test scan": scan, "test warp": warp, "test layer norm": layer_norm}
    found["test torch frames"] = torch_frames
    for backend in BACKENDS:
        found[f"test whole path on {backend}"] = partial(whole_path_agrees, backend)
    for model in ("dart", "mgfrofr"):
        for backend in BACKENDS:
            found[f"test compact {model} on {backend}"] = partial(runner_conforms, model, backend)
        found[f"test paper {model}"] = partial(paper_size_agrees, model)
    return found
