"""Stand-ins for TensorRT's runtime and ONNX Runtime's CUDA provider, on the stand-in driver.

They compute with ONNX Runtime on the CPU. The TensorRT ones are specced from the real
`tensorrt_rtx` classes: a method, parameter count or attribute that those lack is an error.
"""

import inspect
import pickle
import sys
import types
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import onnx
import onnxruntime as ort
import tensorrt_rtx as rtx
from support.stand_in_driver import PRIMARY, array_at

from ofr_sdk.backends import requirements
from ofr_sdk.backends.cuda import provider as ort_cuda
from ofr_sdk.backends.tensorrt import plans
from ofr_sdk.errors import BackendError

CpuSession = ort.InferenceSession
DTYPES = {"float": rtx.float32, "float16": rtx.float16, "int32": rtx.int32, "int64": rtx.int64}


def specced(real):
    def check(stand_in):
        for name, member in vars(stand_in).items():
            if not name.startswith("_"):
                documented = getattr(real, name).__doc__
                if inspect.isfunction(member):
                    parameters = list(inspect.signature(member).parameters)[1:]
                    assert all(f" {p}: " in documented for p in parameters), (name, documented)

        def set_attribute(self, name, value):
            assert name.startswith("_") or hasattr(real, name), name
            object.__setattr__(self, name, value)

        stand_in.__setattr__ = set_attribute
        return stand_in

    return check


def _session(graph):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return CpuSession(graph, options, providers=["CPUExecutionProvider"])


def _name(graph):
    return onnx.load_from_string(graph).graph.name


class StandInLibraries:
    def __init__(self, driver):
        self.driver = driver
        self.builds = []
        """The request of each plan that was built."""
        self.refused_builds = 0
        """Plans from the first so many builds do not load."""
        self.compilations = 0
        """How often TensorRT-RTX had to compile a plan's kernels."""
        self.refuses = ()
        """The back ends whose builds fail."""
        self.faults = {}
        """For a part's name, a function that alters its outputs."""
        self.registry = {}
        self.inputs_read_by_cpu = False
        self.has_cudnn = True

    @contextmanager
    def installed(self):
        registry = types.SimpleNamespace(
            get_creator=lambda name, version, namespace: self.registry.get(name),
            register_creator=lambda creator, namespace: self.registry.update(
                {creator.name: creator}
            ),
        )
        modules = {}
        for name in plans.MODULE_OF.values():
            modules[name] = module = types.ModuleType(name)
            vars(module).update(vars(rtx), get_plugin_registry=lambda: registry)
            module.__version__ = "{}.{}.0".format(*requirements.OLDEST[name])
            module.Runtime = lambda logger: Runtime(self, logger)
        with ExitStack() as stack:
            for name, module in modules.items():
                stack.callback(_restore_module, name, sys.modules.get(name))
                sys.modules[name] = module
            stack.enter_context(mock.patch.object(plans, "run_builder", self._build))
            stack.enter_context(mock.patch.object(ort_cuda, "ort", self._onnxruntime()))
            stack.enter_context(mock.patch.object(requirements, "loads", self._loads))
            yield self

    def _loads(self, library):
        return self.has_cudnn or "cudnn" not in library

    def _build(self, graph, request):
        if request["backend"] in self.refuses:
            raise BackendError("no tactic fits")
        self.builds.append(request)
        return pickle.dumps((len(self.builds), graph, request["shapes"]))

    def _onnxruntime(self):
        module = types.SimpleNamespace(**vars(ort))
        module.preload_dlls = mock.create_autospec(ort.preload_dlls)
        module.InferenceSession = lambda *arguments, **named: CudaSession(self, *arguments, **named)
        return module

    def enqueue(self, part, session, buffers, stream, copies=None):
        """Queue a graph on `buffers`, which gives each tensor's address, shape and type."""
        inputs, outputs = (
            [t.name for t in ts] for ts in (session.get_inputs(), session.get_outputs())
        )
        arrays = {name: array_at(*buffers[name]) for name in inputs + outputs}
        for array in arrays.values():
            self.driver.check_extent(array.ctypes.data, array.nbytes)

        def work():
            results = session.run(outputs, {name: arrays[name] for name in inputs} | (copies or {}))
            for name, result in zip(outputs, results, strict=True):
                assert result.shape == arrays[name].shape
                arrays[name][...] = self.faults.get(part, np.asarray)(result)

        self.driver.enqueue(stream, work)


def _restore_module(name, module):
    del sys.modules[name]
    if module:
        sys.modules[name] = module


@specced(rtx.Runtime)
class Runtime:
    def __init__(self, libraries, logger):
        assert libraries.driver.contexts and isinstance(logger, rtx.ILogger)
        self._libraries, self._logger = libraries, logger

    def deserialize_cuda_engine(self, serialized_engine):
        number, graph, profile = pickle.loads(serialized_engine)
        if number <= self._libraries.refused_builds:
            self._logger.log(rtx.ILogger.ERROR, "made for another device")
            return None
        return Plan(self._libraries, graph, profile)


@specced(rtx.ICudaEngine)
class Plan:
    def __init__(self, libraries, graph, profile):
        self._libraries, self._part, self._profile = libraries, _name(graph), profile
        self._session = _session(graph)
        self.device_memory_size_v2 = len(graph)

    def get_tensor_dtype(self, name):
        tensors = self._session.get_inputs() + self._session.get_outputs()
        return next(DTYPES[tensor.type[7:-1]] for tensor in tensors if tensor.name == name)

    def create_runtime_config(self):
        return RuntimeConfig()

    def create_execution_context(self, strategy):
        config = strategy if isinstance(strategy, RuntimeConfig) else None
        strategy = config._strategy if config else strategy
        assert strategy == rtx.ExecutionContextAllocationStrategy.USER_MANAGED
        return Execution(self, config and config._cache)


@specced(rtx.IRuntimeCache)
class RuntimeCache:
    _content = b""

    def deserialize(self, blob):
        self._content = bytes(blob)
        return True

    def serialize(self):
        return self._content


@specced(rtx.IRuntimeConfig)
class RuntimeConfig:
    def set_execution_context_allocation_strategy(self, strategy):
        self._strategy = strategy

    def create_runtime_cache(self):
        return RuntimeCache()

    def set_runtime_cache(self, cache):
        self._cache = cache
        return True


@specced(rtx.IExecutionContext)
class Execution:
    def __init__(self, plan, cache):
        self._plan, self._libraries, self._cache = plan, plan._libraries, cache
        self._shapes, self._addresses, self._scratch = {}, {}, None

    def set_input_shape(self, name, shape):
        self._shapes[name] = tuple(rtx.Dims(shape))
        low, high = self._plan._profile[name]
        return all(a <= side <= b for a, side, b in zip(low, shape, high, strict=True))

    def get_tensor_shape(self, name):
        if name not in self._shapes:
            session = self._plan._session
            zeros = {
                t.name: np.zeros(self._shapes[t.name], self._dtype(t.name))
                for t in session.get_inputs()
            }
            for tensor, result in zip(session.get_outputs(), session.run(None, zeros), strict=True):
                self._shapes[tensor.name] = result.shape
        return rtx.Dims(self._shapes[name])

    def set_device_memory(self, memory, size):
        assert size >= self._plan.device_memory_size_v2
        self._scratch = memory, size

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        libraries = self._libraries
        libraries.driver.check_extent(*self._scratch)
        if self._cache and self._cache._content != self._plan._part.encode():
            self._cache._content = self._plan._part.encode()
            libraries.compilations += 1
        buffers = {n: (a, self._shapes[n], self._dtype(n)) for n, a in self._addresses.items()}
        libraries.enqueue(self._plan._part, self._plan._session, buffers, stream_handle)
        return True

    def _dtype(self, name):
        return rtx.nptype(self._plan.get_tensor_dtype(name))


class CudaSession:
    """It also hands every binding to a real CPU session, which checks names and argument types."""

    def __init__(self, libraries, graph, options, providers, enable_fallback):
        ((provider, settings),) = providers
        assert provider == ort_cuda.PROVIDER and not enable_fallback
        assert libraries.driver.contexts[-1] == PRIMARY
        self._libraries, self._part = libraries, _name(graph)
        self._stream = int(settings["user_compute_stream"])
        self._real = CpuSession(graph, options, providers=["CPUExecutionProvider"])

    def get_providers(self):
        return [ort_cuda.PROVIDER, "CPUExecutionProvider"]

    def get_provider_graph_assignment_info(self):
        return self._real.get_provider_graph_assignment_info()  # so every node is on the CPU

    def get_input_memory_infos(self):
        on_gpu = ort.OrtMemoryInfo(
            "Cuda", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
        )
        return (
            self._real.get_input_memory_infos() if self._libraries.inputs_read_by_cpu else [on_gpu]
        )

    def io_binding(self):
        real, buffers, copies = self._real.io_binding(), {}, {}

        def binder(method):
            def bind(name, device_type, device_id, element_type, shape, buffer_ptr):
                assert device_type == "cuda"
                method(name, "cpu", device_id, element_type, shape, buffer_ptr)
                buffers[name] = buffer_ptr, shape, element_type
                if self._libraries.inputs_read_by_cpu and method == real.bind_input:
                    copies[name] = array_at(*buffers[name]).copy()

            return bind

        return types.SimpleNamespace(
            bind_input=binder(real.bind_input),
            bind_output=binder(real.bind_output),
            buffers=buffers,
            copies=copies,
        )

    def run_with_iobinding(self, iobinding, run_options):
        self._libraries.enqueue(
            self._part, self._real, iobinding.buffers, self._stream, dict(iobinding.copies)
        )
