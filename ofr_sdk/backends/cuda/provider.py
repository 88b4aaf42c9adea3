"""The `cuda` back end: ONNX Runtime's CUDA provider, bound to our buffers and our stream."""

from __future__ import annotations

import hashlib
import io
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout

import numpy as np
import onnxruntime as ort

from ofr_sdk.backends.cuda.context import Context
from ofr_sdk.backends.cuda.device import DeviceRunner, Program, Slots
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError
from ofr_sdk.plugins.driver import call

PROVIDER = "CUDAExecutionProvider"
WARNING, FATAL = 2, 4  # log severities; the first is its default
ADVICE = "run: pip install 'onnxruntime-gpu[cuda,cudnn]'"
# ONNX Runtime keeps arithmetic on shapes on the CPU by design. These never work on shapes.
IMAGE_OPERATORS = {"AveragePool", "Conv", "GridSample", "MatMul", "Resize", "Scan", "Softmax"}

log = logging.getLogger(__name__)


class CudaRunner(DeviceRunner):
    name = "cuda"

    def __init__(self, engine: Engine, device: int) -> None:
        if PROVIDER not in ort.get_available_providers():
            raise BackendError(f"the cuda back end needs ONNX Runtime's GPU build; {ADVICE}")
        with redirect_stdout(io.StringIO()) as said:
            ort.preload_dlls()  # it finds CUDA and cuDNN in their wheels, and prints what it misses
        log.debug("%s", said.getvalue())
        # ONNX Runtime calls cudaSetDevice, which always means the primary context.
        super().__init__(engine, Context(device, primary=True))
        with self.context.current():
            self._programs = {
                stage: _Session(stage, engine.graphs[stage], device, self.memory.stream)
                for stage in engine.manifest.stages
            }
            # cuDNN is loaded only by the first convolution, and `auto` has to know now.
            size, specs = engine.manifest.traits.padded(1, 1), engine.manifest.stages["fuse"].inputs
            zeros = {name: np.zeros(s.shape_at(*size), s.dtype) for name, s in specs.items()}
            with _reported(f"does not run; {ADVICE}"):
                self._programs["fuse"].session.run(None, zeros)

    def load(self, size: tuple[int, int]) -> Mapping[str, Program]:
        return self._programs


class _Session:
    def __init__(self, stage: str, graph: bytes, device: int, stream: int) -> None:
        self.stage, self.device, self.stream = stage, device, stream
        self.identity = f"onnxruntime {ort.__version__} {hashlib.sha256(graph).hexdigest()}"
        options = ort.SessionOptions()
        options.log_severity_level = FATAL  # its errors come back as exceptions
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        settings = {
            "device_id": device,
            "user_compute_stream": str(stream),
            "use_tf32": 0,  # what the graph keeps in float32 needs float32
            "cudnn_conv_algo_search": "HEURISTIC",  # a timed search differs from run to run
            "arena_extend_strategy": "kSameAsRequested",
        }
        ort.set_default_logger_severity(FATAL)  # or it prints pages about the missing library
        try:
            with _reported(f"cannot load stage {stage}"):
                self.session = ort.InferenceSession(
                    graph, options, providers=[(PROVIDER, settings)], enable_fallback=False
                )
        finally:
            ort.set_default_logger_severity(WARNING)
        # It lists the provider as available, then drops it if its libraries do not load.
        if PROVIDER not in self.session.get_providers():
            raise BackendError(f"ONNX Runtime cannot load its CUDA libraries; {ADVICE}")
        parts = self.session.get_provider_graph_assignment_info()
        on_cpu = {n.op_type for part in parts if part.ep_name != PROVIDER for n in part.get_nodes()}
        if slow := ", ".join(sorted(on_cpu & IMAGE_OPERATORS)):
            log.warning("ONNX Runtime runs %s of stage %s on the CPU, which is slow", slow, stage)

    def bind(self, inputs: Slots, outputs: Slots) -> Callable[[], None]:
        binding, options = self.session.io_binding(), ort.RunOptions()
        # Whatever reads the outputs is queued behind them, so the host need not wait.
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
        # Binding an input that only the CPU reads copies it there and then, on no stream.
        read_by_cpu = any(info.name != "Cuda" for info in self.session.get_input_memory_infos())

        def launch() -> None:
            if read_by_cpu:
                call("cuStreamSynchronize", self.stream)
            with _reported(f"fails in stage {self.stage}"):
                for slots, bind in ((inputs, binding.bind_input), (outputs, binding.bind_output)):
                    for name, slot in slots.items():
                        bind(name, "cuda", self.device, slot.dtype.type, slot.shape, slot.address)
                self.session.run_with_iobinding(binding, options)

        return launch


@contextmanager
def _reported(fault: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise BackendError(f"the cuda back end {fault} ({' '.join(str(error).split())})") from error
