"""What `SelectiveScan` and `FlowWarp` mean, in standard ONNX, for runtimes without our plugins."""

from __future__ import annotations

import math

import onnx

from ofr_sdk.backends.cpu.scan import CPU_SCAN
from ofr_sdk.engine.operators import DOMAIN, SCAN
from ofr_sdk.export.graphs.scan_bodies import IN_LANES, IN_ORDER

OPSET = 20
# TensorRT prefers a plugin to the body only if the node has both.
PLUGIN = {"plugin_version": "1", "plugin_namespace": DOMAIN}

_HEADER = f'<domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>'

# ONNX Runtime samples six times faster when the corners are not aligned.
_WARP = """
FlowWarp <mode, padding_mode, plugin_version, plugin_namespace> (image, flow) => (warped) {
    n0 = Constant <value = int64[1] {0}> ()
    n1 = Constant <value = int64[1] {1}> ()
    half = Constant <value = float {0.5}> ()
    one = Constant <value = float {1}> ()
    two = Constant <value = float {2}> ()
    sides = Shape <start = 2> (flow)
    extent = Cast <to = 1> (sides)
    tall, wide = Split <num_outputs = 2> (extent)
    height = Squeeze (tall, n0)
    width = Squeeze (wide, n0)
    across, down = Split <axis = 1, num_outputs = 2> (flow)
    columns = Range (half, width, one)
    row_numbers = Range (half, height, one)
    rows = Unsqueeze (row_numbers, n1)
    x_scale = Div (two, width)
    y_scale = Div (two, height)
    x = Add (across, columns)
    y = Add (down, rows)
    x_scaled = Mul (x, x_scale)
    y_scaled = Mul (y, y_scale)
    scaled = Concat <axis = 1> (x_scaled, y_scaled)
    centred = Sub (scaled, one)
    grid = Transpose <perm = [0, 2, 3, 1]> (centred)
    exact = Cast <to = 1> (image)
    sampled = GridSample <align_corners = 0, mode: string = @mode,
                          padding_mode: string = @padding_mode> (exact, grid)
    warped = CastLike (sampled, image)
}"""

LARGE_STATE = 512
"""From this many state values in a direction, a CPU runs the scan faster in order than in lanes."""


def add_bodies(model: onnx.ModelProto) -> None:
    """Give the model a local function for each of our operators that it uses."""
    nodes = [node for node in model.graph.node if node.domain == DOMAIN]
    scans = [node for node in nodes if node.op_type == SCAN]
    sizes = {tensor.name: math.prod(tensor.dims[1:]) for tensor in model.graph.initializer}
    needed = {
        _WARP: len(nodes) > len(scans),
        SCAN + IN_LANES: scans,
        CPU_SCAN + IN_ORDER: any(sizes.get(node.input[4], 0) >= LARGE_STATE for node in scans),
    }
    model.functions.extend(onnx.parser.parse_function(_HEADER + t) for t in needed if needed[t])
