"""The `cuda` back end: ONNX Runtime's CUDA provider, bound to our buffers and our stream."""

from __future__ import annotations

import hashlib
import io
import logging
import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout

import onnxruntime as ort

from ofr_sdk.backends import requirements
from ofr_sdk.backends.cuda.context import Context
from ofr_sdk.backends.cuda.device import DeviceRunner, Program, Slots
from ofr_sdk.backends.cuda.parts import Part, divide
from ofr_sdk.backends.cuda.stages import DividedStage, Enqueue
from ofr_sdk.engine import Engine
from ofr_sdk.engine.manifest import StageSpec
from ofr_sdk.errors import BackendError
from ofr_sdk.pictures.view import Size
from ofr_sdk.plugins.driver import call

PROVIDER = "CUDAExecutionProvider"
FATAL = 4  # a log severity
ADVICE = requirements.install_advice("cuda")
LIBRARIES = (
    ("nvcuda.dll", "cudart64_13.dll", "cublas64_13.dll", "cudnn64_9.dll")
    if sys.platform == "win32"
    else ("libcuda.so.1", "libcudart.so.13", "libcublas.so.13", "libcurand.so.10", "libcudnn.so.9")
)
# ONNX Runtime keeps arithmetic on shapes on the CPU by design. These never work on shapes.
IMAGE_OPERATORS = {"AveragePool", "Conv", "GridSample", "MatMul", "Resize", "Softmax"}
ARENA_SHARE = 1 / 8
"""Each part keeps an arena of scratch memory, unless together they would take more of the GPU's
free memory than this. Then each gives its own back after every run."""

log = logging.getLogger(__name__)


class CudaRunner(DeviceRunner):
    name = "cuda"

    def __init__(self, engine: Engine, device: int) -> None:
        if PROVIDER not in ort.get_available_providers():
            raise BackendError(f"the cuda back end needs ONNX Runtime's GPU build; {ADVICE}")
        # ONNX Runtime calls cudaSetDevice, which always means the primary context.
        context = Context(device, primary=True)
        load_libraries()
        super().__init__(engine, context)

    def another(self) -> CudaRunner:
        return CudaRunner(self.engine, self.context.gpu.ordinal)

    def free_memory(self) -> int:
        return int(super().free_memory() * (1 - ARENA_SHARE))

    def load(self, size: Size) -> Mapping[str, Program]:
        manifest = self.engine.manifest
        divisions = {stage: divide(self.engine, stage, size, True) for stage in manifest.stages}
        parts = [part for division in divisions.values() for part in division.parts]
        arenas = len(parts) * manifest.traits.working_bytes * math.prod(size) // 2
        shrink = arenas > super().free_memory() * ARENA_SHARE
        device, stream = self.context.gpu.ordinal, self.memory.stream
        loaded = {part: Session(part, device, stream, shrink) for part in parts}
        return {
            stage: DividedStage(manifest.stages[stage], division, loaded, self.memory)
            for stage, division in divisions.items()
        }


def load_libraries() -> None:
    """Left to itself, ONNX Runtime prints pages about a missing one, or finds out only later."""
    with redirect_stdout(io.StringIO()) as said:
        ort.preload_dlls()  # it finds CUDA and cuDNN in their wheels, and prints what it misses
    log.debug("%s", said.getvalue())
    if missing := [name for name in LIBRARIES if not requirements.loads(name)]:
        raise BackendError(f"the cuda back end needs {', '.join(missing)}; {ADVICE}")


class Session:
    """One part in ONNX Runtime. With `shrink`, it keeps no scratch memory between runs."""

    def __init__(self, part: Part, device: int, stream: int, shrink: bool) -> None:
        self._name, self._device, self._stream, self._shrink = part.name, device, stream, shrink
        self.identity = f"onnxruntime {ort.__version__} {hashlib.sha256(part.graph).hexdigest()}"
        options = ort.SessionOptions()
        options.log_severity_level = FATAL  # its errors come back as exceptions
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        settings = {
            # Named, even the default device draws a warning about plugins from its global logger.
            **({"device_id": device} if device else {}),
            "user_compute_stream": str(stream),
            "use_tf32": 0,  # what the graph keeps in float32 needs float32
            "cudnn_conv_algo_search": "HEURISTIC",  # a timed search differs from run to run
            "arena_extend_strategy": "kSameAsRequested",
        }
        with _reported(f"cannot load stage {part.name}"):
            self._session = ort.InferenceSession(
                part.graph, options, providers=[(PROVIDER, settings)], enable_fallback=False
            )
        # It lists the provider as available, then drops it if its libraries do not load.
        if PROVIDER not in self._session.get_providers():
            raise BackendError(f"ONNX Runtime cannot load its CUDA libraries; {ADVICE}")
        placed = self._session.get_provider_graph_assignment_info()
        on_cpu = {
            n.op_type for each in placed if each.ep_name != PROVIDER for n in each.get_nodes()
        }
        if slow := ", ".join(sorted(on_cpu & IMAGE_OPERATORS)):
            log.warning("ONNX Runtime runs %s of stage %s on the CPU, slowly", slow, part.name)

    def shaped(self, spec: StageSpec) -> Enqueue:
        binding, options = self._session.io_binding(), ort.RunOptions()
        if self._shrink:
            options.add_run_config_entry(
                "memory.enable_memory_arena_shrinkage", f"gpu:{self._device}"
            )
        else:  # whatever reads the outputs is queued behind them, so the host need not wait
            options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        # Binding an input that only the CPU reads copies it there and then, on no stream.
        read_by_cpu = any(info.name != "Cuda" for info in self._session.get_input_memory_infos())

        def enqueue(inputs: Slots, outputs: Slots) -> None:
            if read_by_cpu:
                call("cuStreamSynchronize", self._stream)
            with _reported(f"fails in stage {self._name}"):
                for slots, bind in ((inputs, binding.bind_input), (outputs, binding.bind_output)):
                    for name, slot in slots.items():
                        bind(name, "cuda", self._device, slot.dtype.type, slot.shape, slot.address)
                self._session.run_with_iobinding(binding, options)

        return enqueue


@contextmanager
def _reported(fault: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise BackendError(f"the cuda back end {fault} ({' '.join(str(error).split())})") from error
