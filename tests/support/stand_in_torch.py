"""A stand-in for `torch.cuda`, on the stand-in driver. Tensors stay on the CPU.

A captured graph is a list of the operators that ran, replayed on the same memory. As on a GPU,
capture refuses to read a tensor's value or to take data from the host.
"""

import gc
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock

import torch
from support.stand_in_driver import PRIMARY, array_at
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
UNCAPTURABLE = {aten._local_scalar_dense.default, aten.lift_fresh.default, aten.nonzero.default}


class _Recorder(TorchDispatchMode):
    def __init__(self, work):
        super().__init__()
        self.work = work

    def __torch_dispatch__(self, operator, types, arguments=(), named=None):
        assert operator not in UNCAPTURABLE, f"{operator} cannot be in a CUDA graph"
        again = partial(operator, *arguments, **named or {})
        result = again()

        @torch.no_grad()
        def replay():
            for kept, fresh in zip(tree_leaves(result), tree_leaves(again()), strict=True):
                if torch.is_tensor(kept) and kept.data_ptr() != fresh.data_ptr():
                    kept.copy_(fresh)

        self.work.append(replay)
        return result


@contextmanager
def stand_in_torch(driver):
    streams = [SimpleNamespace(cuda_stream=0)]
    as_tensor = torch.as_tensor

    class Graph:
        def replay(self):
            for work in self.work:
                driver.enqueue(streams[-1].cuda_stream, work)

    @contextmanager
    def on_stream(stream):
        streams.append(stream)
        try:
            yield
        finally:
            streams.pop()

    @contextmanager
    def graph(cuda_graph, pool, stream, capture_error_mode):
        assert not gc.isenabled(), "garbage may own device memory, which a capture cannot free"
        queue = driver.streams[stream.cuda_stream]
        cuda_graph.work = queue.capture = []
        try:
            with on_stream(stream), _Recorder(cuda_graph.work):
                yield
        finally:
            queue.capture = None

    def current_stream():
        """Outside a capture torch computes at once, so the kernels must too."""
        queue = driver.streams.get(streams[-1].cuda_stream)
        return streams[-1] if queue and queue.capture is not None else streams[0]

    def view(data, device=None, **named):
        if interface := getattr(data, "__cuda_array_interface__", None):
            driver.cuCtxSynchronize()
            data = array_at(interface["data"][0], interface["shape"], interface["typestr"])
        return as_tensor(data, device=device, **named)

    def external_stream(stream_ptr, device):
        return SimpleNamespace(cuda_stream=stream_ptr, device=torch.device("cpu"))

    stand_ins = {
        "CUDAGraph": Graph,
        "ExternalStream": external_stream,
        "current_stream": current_stream,
        "graph": graph,
        "graph_pool_handle": lambda: (0, 1),
        "is_available": lambda: True,
        "stream": on_stream,
        "synchronize": lambda device=None: driver.cuCtxSynchronize(),
    }
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            real = getattr(torch.cuda, name)
            specced = mock.create_autospec(
                real, side_effect=stand_in
            )  # it checks each call's signature
            stack.enter_context(mock.patch.object(torch.cuda, name, specced))
        stack.enter_context(mock.patch.object(torch, "as_tensor", view))
        driver.contexts.append(PRIMARY)  # as torch leaves it
        stack.callback(driver.contexts.pop)
        yield
