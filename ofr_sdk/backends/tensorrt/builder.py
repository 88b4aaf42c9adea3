"""The process that turns one ONNX graph, on standard input, into a TensorRT plan.

Its arguments are a request from `plans.Plans`, as JSON, and the file to write.
"""

from __future__ import annotations

import json
import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

import onnx

from ofr_sdk.backends.tensorrt.log import TrtLog, shared_log
from ofr_sdk.backends.tensorrt.plans import MODULE_OF
from ofr_sdk.errors import BackendError


def build_plan(trt: Any, graph: bytes, request: dict[str, Any]) -> bytes:
    """`request["shapes"]` gives each input's smallest shape, and its largest, to tune for."""
    log = shared_log(trt)
    builder = trt.Builder(log.logger)
    network, _parser = parse(trt, builder, log, graph)  # the parser owns the weights
    if request["backend"] == "tensorrt":
        _check_plugins(trt, network, graph)
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # what the graph keeps in float32 needs float32
    if request["backend"] == "tensorrt-rtx":  # it may allocate nothing that we have not counted
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)
    if request.get("turing"):
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.SM75, 0)
    profile = builder.create_optimization_profile()
    for name, (smallest, largest) in request["shapes"].items():
        profile.set_shape(name, smallest, largest, largest)
    config.add_optimization_profile(profile)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise BackendError(log.first_error())
    return bytes(plan)


def parse(trt: Any, builder: Any, log: TrtLog, graph: bytes) -> tuple[Any, Any]:
    """The graph as TensorRT's network, and the parser, which must outlive it."""
    # Precision is whatever the graph says. TensorRT 10 has to be told so; 11 knows no other way.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, log.logger)
    if not parser.parse(graph):
        log.errors[:0] = [parser.get_error(index).desc() for index in range(parser.num_errors)]
        raise BackendError(f"the graph does not parse: {log.first_error()}")
    return network, parser


def _check_plugins(trt: Any, network: Any, graph: bytes) -> None:
    """The parser quietly takes a node's standard body when it does not find the plugin."""
    from ofr_sdk.plugins.tensorrt_plugins import OPERATORS

    nodes = sum(node.op_type in OPERATORS for node in onnx.load_from_string(graph).graph.node)
    kinds = [network.get_layer(index).type for index in range(network.num_layers)]
    layers = kinds.count(trt.LayerType.PLUGIN_V3)
    if layers < nodes:
        raise BackendError(f"only {layers} of its {nodes} scan and warp nodes became plugin layers")


def main() -> None:
    request, output = json.loads(sys.argv[1]), Path(sys.argv[2])
    trt = import_module(MODULE_OF[request["backend"]])
    try:
        with ExitStack() as stack:
            if request["backend"] == "tensorrt":  # it times kernels on the GPU, ours among them
                from ofr_sdk.backends.cuda.context import Context
                from ofr_sdk.plugins.tensorrt_plugins import register

                stack.enter_context(Context(request["device"]).current())
                register(trt)
            output.write_bytes(build_plan(trt, sys.stdin.buffer.read(), request))
    except BackendError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
