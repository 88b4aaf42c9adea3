"""Choosing the scan's body for a CPU.

`SelectiveScan`'s own body suits a GPU. Where it pays, export also stores one that suits a CPU, as
a function that no node calls.
"""

SCAN = "SelectiveScan"
CPU_SCAN = "SelectiveLoop"
"""As long as SCAN, so that a serialised graph stays valid when one name replaces the other."""


def serialised(op_type: str) -> bytes:
    """How a node names its operator: protobuf field 4, a string. It spares the runtime `onnx`."""
    return bytes([4 << 3 | 2, len(op_type)]) + op_type.encode()


def with_cpu_scan(graph: bytes) -> bytes:
    """The graph with its scan nodes calling the CPU's body, if it has one."""
    if CPU_SCAN.encode() not in graph:
        return graph
    return graph.replace(serialised(SCAN), serialised(CPU_SCAN))
