"""Tracing each stage of a paper-size network once, however many exports hold it.

Tracing is half of an export's time. Every export is still compared with its own network, which
would show a graph that was taken from the wrong one.
"""

import hashlib
from dataclasses import replace
from unittest import mock

from ofr_sdk.engine import graph_motion
from ofr_sdk.export import exporter
from ofr_sdk.export.graphs.tracing import trace

_TRACED = {}


def shared_traces():
    """A context in which exports share their traced stages."""
    return mock.patch.object(exporter, "trace", _trace_once)


def _trace_once(network, stage, spec):
    of_raft = stage in graph_motion.STAGES
    weights = hashlib.sha256()
    for name, tensor in network.state_dict().items():
        if name.startswith("raft.") == of_raft:
            weights.update(tensor.numpy().tobytes())
    settings = network.config.flow_scale if of_raft else replace(network.config, flow_scale=1)
    key = stage, settings, weights.digest()
    if key not in _TRACED:
        _TRACED[key] = trace(network, stage, spec)
    return _TRACED[key]
