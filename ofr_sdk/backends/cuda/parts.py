"""Cutting a stage's graph into the parts that a GPU library runs, with our scan between them.

The scan's standard body is a loop of tens of thousands of launches, and our kernel is four. Only
full TensorRT can hold that kernel as a plugin, so for the others a graph is cut at each scan.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ofr_sdk.backends.cuda.shapes import SHAPE_READERS, declared, tensor_specs
from ofr_sdk.backends.sizes import probe_size
from ofr_sdk.engine import Engine
from ofr_sdk.engine.manifest import StageSpec, TensorSpec
from ofr_sdk.engine.operators import SCAN
from ofr_sdk.errors import BackendError
from ofr_sdk.pictures.view import Size

MAX_ELEMENTS = 2**31
"""Past it, TensorRT and ONNX Runtime may accept a graph, and then fail or index wrongly."""


@dataclass(frozen=True, eq=False)
class Part:
    """A graph for a library to run."""

    stage: str
    name: str
    """The stage's name, and the part's number if it has several: "forward.2"."""
    graph: bytes
    specs: dict[Size, StageSpec]
    """Its tensors in plain numbers, at each frame size that it serves, the smallest first."""

    @property
    def inputs(self) -> list[str]:
        return list(next(iter(self.specs.values())).inputs)


@dataclass(frozen=True)
class Scan:
    """A scan for our kernel, by the names of its tensors."""

    inputs: list[str]
    output: str


@dataclass(frozen=True)
class Division:
    """A stage as steps to take in order."""

    steps: list[Part | Scan]
    weights: dict[str, np.ndarray]
    """The constants that the scans read."""

    @property
    def parts(self) -> list[Part]:
        return [step for step in self.steps if isinstance(step, Part)]


def divide(engine: Engine, stage: str, size: Size, at_scans: bool) -> Division:
    """A stage's steps for this frame size and its `probe_size`.

    Raises BackendError if a tensor is too large, or is not as the manifest says.
    """
    try:
        model = onnx.load_from_string(engine.graphs[stage])
        spec, sizes = engine.manifest.stages[stage], (probe_size(engine.manifest, size), size)
        specs = {each: tensor_specs(model, _fixed(spec.inputs, each)) for each in sizes}
        _check(specs[size], _fixed(spec.outputs, size))
        default_sampling(model)
        return _Cutter(model, specs).division(stage, at_scans)
    except Exception as error:  # ONNX's errors share no narrower base
        cause = " ".join(str(error).split())
        raise BackendError(f"{engine.name}: stage {stage} cannot run on a GPU: {cause}") from error


def default_sampling(model: onnx.ModelProto) -> None:
    """Leave out `GridSample`'s mode where it is "linear", the default.

    TensorRT's parser knows only the names from before opset 20, and takes that one for "nearest".
    """
    for node in model.graph.node:
        if node.op_type == "GridSample":
            for mode in [a for a in node.attribute if (a.name, a.s) == ("mode", b"linear")]:
                node.attribute.remove(mode)


def _fixed(specs: Mapping[str, TensorSpec], size: Size) -> dict[str, TensorSpec]:
    return {name: TensorSpec(spec.shape_at(*size), spec.dtype) for name, spec in specs.items()}


def _check(found: dict[str, TensorSpec], outputs: dict[str, TensorSpec]) -> None:
    for name, spec in outputs.items():
        if found.setdefault(name, spec) != spec:  # it would run over its buffer's end
            raise ValueError(f"it has {name} as {found[name]}, but the manifest says {spec}")
    for spec in found.values():
        if math.prod(spec.shape_at(0, 0)) >= MAX_ELEMENTS:
            raise ValueError(
                f"a tensor of {spec} is past the limit of 2^31 elements; restore a smaller size, "
                "or export a paper-size model with --flow-scale or --tile"
            )


class _Cutter:
    """Deals a graph's nodes out to parts. Each scan ends the part that holds what it needs."""

    def __init__(self, model: onnx.ModelProto, specs: dict[Size, dict[str, TensorSpec]]) -> None:
        self.model, self.specs, self.nodes = model, specs, list(model.graph.node)
        self.weights = {weight.name: weight for weight in model.graph.initializer}
        self.maker = {name: i for i, node in enumerate(self.nodes) for name in node.output}
        # What follows from weights and shapes alone is worked out again by each part that needs it.
        self.settled = {"", *self.weights}
        for node in self.nodes:
            if node.op_type in SHAPE_READERS or self.settled.issuperset(node.input):
                self.settled.update(node.output)
        self.available = {value.name for value in model.graph.input}

    def division(self, stage: str, at_scans: bool) -> Division:
        scans = [node for node in self.nodes if at_scans and node.op_type == SCAN]
        wanted = [[name for name in scan.input if name not in self.weights] for scan in scans]
        wanted.append([value.name for value in self.model.graph.output])
        groups = []
        for index, names in enumerate(wanted):
            groups.append(self._claim(names))
            self.available.update(scans[index].output if index < len(scans) else ())
        steps: list[Part | Scan] = []
        for index, group in enumerate(groups):
            later = {name for names in wanted[index:] for name in names}
            later |= {name for other in groups[index + 1 :] for name in self._taken(other)}
            if group:
                steps.append(self._part(stage, f".{index + 1}" * bool(scans), group, later))
            steps += [Scan(list(scan.input), scan.output[0]) for scan in scans[index : index + 1]]
        read = {name for scan in scans for name in scan.input} & self.weights.keys()
        return Division(steps, {name: numpy_helper.to_array(self.weights[name]) for name in read})

    def _claim(self, wanted: Iterable[str]) -> list[onnx.NodeProto]:
        """The nodes that make these tensors from those that are available, in their order."""
        claimed: set[int] = set()
        pending = list(wanted)
        while pending:
            name = pending.pop()
            if (
                name not in self.available
                and name in self.maker
                and self.maker[name] not in claimed
            ):
                claimed.add(self.maker[name])
                pending += self.nodes[self.maker[name]].input
        group = [self.nodes[index] for index in sorted(claimed)]
        self.available |= {name for node in group for name in node.output} - self.settled
        return group

    def _taken(self, group: list[onnx.NodeProto]) -> list[str]:
        """What a group of nodes needs from outside, but for weights."""
        inside = {"", *self.weights, *(name for node in group for name in node.output)}
        return list(dict.fromkeys(n for node in group for n in node.input if n not in inside))

    def _part(self, stage: str, number: str, group: list[onnx.NodeProto], later: set[str]) -> Part:
        inputs = self._taken(group)
        outputs = [name for node in group for name in node.output if name in later]
        read, operators = {n for node in group for n in node.input}, {n.op_type for n in group}
        graph = helper.make_graph(
            group,
            stage + number,
            [declared(name, [specs[name] for specs in self.specs.values()]) for name in inputs],
            [declared(name, [specs[name] for specs in self.specs.values()]) for name in outputs],
            [weight for name, weight in self.weights.items() if name in read],
        )
        model = helper.make_model(
            graph,
            opset_imports=self.model.opset_import,
            ir_version=self.model.ir_version,
            functions=[function for function in self.model.functions if function.name in operators],
        )
        fixed = {
            size: StageSpec({n: specs[n] for n in inputs}, {n: specs[n] for n in outputs})
            for size, specs in self.specs.items()
        }
        return Part(stage, stage + number, model.SerializeToString(), fixed)
