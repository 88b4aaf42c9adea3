"""Choosing the scan's body for a CPU.

`SelectiveScan`'s own body advances many pieces side by side. For a large state, export also stores
a body that goes in order, which a CPU runs faster, as a function that no node calls.
"""

from ofr_sdk.engine.operators import SCAN

CPU_SCAN = "SelectiveLoop"


def with_cpu_scan(graph: bytes) -> bytes:
    """The graph with its scan nodes calling the CPU's body, if it has one."""
    if CPU_SCAN.encode() not in graph:  # most have none, and need not wait for onnx to load
        return graph
    import onnx

    model = onnx.load_from_string(graph)
    if any(function.name == CPU_SCAN for function in model.functions):
        for node in model.graph.node:
            if node.op_type == SCAN:
                node.op_type = CPU_SCAN
    return bytes(model.SerializeToString())
