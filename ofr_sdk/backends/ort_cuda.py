"""The `cuda` back end: ONNX Runtime's CUDA provider, bound to our buffers and our stream."""

from __future__ import annotations

import hashlib
import io
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout

import onnxruntime as ort

from ofr_sdk.backends.context import Context
from ofr_sdk.backends.device import DeviceRunner, Program, Slots
from ofr_sdk.engine import Engine
from ofr_sdk.errors import BackendError

PROVIDER = "CUDAExecutionProvider"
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
                stage: _Session(stage, graph, device, self.memory.stream)
                for stage, graph in engine.graphs.items()
            }

    def load(self, size: tuple[int, int]) -> Mapping[str, Program]:
        return self._programs


class _Session:
    def __init__(self, stage: str, graph: bytes, device: int, stream: int) -> None:
        self.stage, self.device = stage, device
        self.identity = f"onnxruntime {ort.__version__} {hashlib.sha256(graph).hexdigest()}"
        options = ort.SessionOptions()
        options.log_severity_level = 4  # its errors come back as exceptions
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        settings = {
            "device_id": device,
            "user_compute_stream": str(stream),
            "use_tf32": 0,  # what the graph keeps in float32 needs float32
            "cudnn_conv_algo_search": "HEURISTIC",  # a timed search differs from run to run
            "arena_extend_strategy": "kSameAsRequested",
        }
        with self._reported():
            self.session = ort.InferenceSession(
                graph, options, providers=[(PROVIDER, settings)], enable_fallback=False
            )
        # It lists the provider as available, then drops it if its libraries do not load.
        if PROVIDER not in self.session.get_providers():
            raise BackendError(f"ONNX Runtime cannot load its CUDA libraries; {ADVICE}")
        parts = self.session.get_provider_graph_assignment_info()
        on_cpu = {n.op_type for part in parts if part.ep_name != PROVIDER for n in part.get_nodes()}
        if slow := ", ".join(sorted(on_cpu & IMAGE_OPERATORS)):
            log.warning("ONNX Runtime runs %s of stage %s on the CPU, which is slow", slow, stage)

    def bind(self, inputs: Slots, outputs: Slots) -> Callable[[], None]:
        with self._reported():
            binding = self.session.io_binding()
            for slots, bind in ((inputs, binding.bind_input), (outputs, binding.bind_output)):
                for name, slot in slots.items():
                    bind(name, "cuda", self.device, slot.dtype.type, slot.shape, slot.address)
        options = ort.RunOptions()
        # Whatever reads the outputs is queued behind them, so the host need not wait.
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")

        def launch() -> None:
            with self._reported():
                self.session.run_with_iobinding(binding, options)

        return launch

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            reason = " ".join(str(error).split())
            raise BackendError(
                f"the cuda back end fails in stage {self.stage}: {reason}"
            ) from error
