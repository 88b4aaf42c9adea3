"""`IPluginV3` plugins for the SelectiveScan and FlowWarp nodes, for TensorRT 10 and 11.

The bindings are an argument, because the same classes are tested on those of TensorRT-RTX. Never
register them with RTX itself: its parser aborts the process on a plugin node.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from ofr_sdk.plugins import kernels

NAMESPACE = "ofr"
VERSION = "1"
OPERATORS = ("SelectiveScan", "FlowWarp")


def register(trt: ModuleType) -> None:
    """Make the plugins known to TensorRT's parser and runtime. A second call changes nothing."""
    registry = trt.get_plugin_registry()
    for creator in creators(trt).values():
        if registry.get_creator(creator.name, VERSION, NAMESPACE) is None:
            registry.register_creator(creator, NAMESPACE)


@cache  # the registry does not keep a creator alive
def creators(trt: Any) -> dict[str, Any]:
    """A plugin creator for each operator, built on these bindings."""

    class Plugin(
        trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime
    ):
        """One output, with the shape and type of the first input."""

        choices: ClassVar[dict[str, Sequence[str]]] = {}
        """The values that each string attribute may take."""
        maps: int
        """How many of the first inputs share the output's type. The rest are float32."""

        def __init__(self, attributes: dict[str, str]) -> None:
            for interface in Plugin.__bases__:
                interface.__init__(self)
            self.plugin_name = type(self).__name__
            self.plugin_namespace, self.plugin_version = NAMESPACE, VERSION
            self.num_outputs = 1
            self.timing_cache_id = repr(sorted(attributes.items()))
            self.attributes = attributes
            # TensorRT keeps only pointers to the fields and their data, and reads them later.
            self._data = {k: np.frombuffer(v.encode(), np.int8) for k, v in attributes.items()}
            self._fields = trt.PluginFieldCollection(
                [trt.PluginField(k, v, trt.PluginFieldType.CHAR) for k, v in self._data.items()]
            )

        def get_capability_interface(self, kind: Any) -> Any:
            return self

        def clone(self) -> Any:
            return type(self)(self.attributes)

        def attach_to_context(self, resources: Any) -> Any:
            return self.clone()

        def get_fields_to_serialize(self) -> Any:
            return self._fields

        def get_output_data_types(self, input_types: list[Any]) -> list[Any]:
            return [input_types[0]]

        def get_output_shapes(self, inputs: list[Any], shapes: Any, builder: Any) -> list[Any]:
            return [trt.DimsExprs(inputs[0])]

        def supports_format_combination(self, position: int, ends: list[Any], inputs: int) -> bool:
            if position == 0:
                allowed = [trt.float32, trt.float16]
            else:
                is_map = position < self.maps or position == inputs
                allowed = [ends[0].desc.type if is_map else trt.float32]
            desc = ends[position].desc
            return bool(desc.format == trt.TensorFormat.LINEAR and desc.type in allowed)

        # The bindings demand these three. There is one tactic, and `enqueue` is given the shapes.
        def configure_plugin(self, inputs: list[Any], outputs: list[Any]) -> None: ...
        def on_shape_change(self, inputs: list[Any], outputs: list[Any]) -> None: ...
        def set_tactic(self, tactic: int) -> None: ...

    class SelectiveScan(Plugin):
        maps = 2

        def get_workspace_size(self, inputs: list[Any], outputs: list[Any]) -> int:
            return kernels.scan_workspace(tuple(inputs[0].max), inputs[4].max[2])

        def enqueue(
            self, descs: Any, _: Any, inputs: Any, outputs: Any, workspace: int, stream: int
        ) -> None:
            shape, half = tuple(descs[0].dims), descs[0].type == trt.float16
            rank, states = descs[2].dims[2], descs[4].dims[2]
            addresses = [*inputs, *outputs]
            kernels.selective_scan(addresses, workspace, shape, half, rank, states, stream)

    class FlowWarp(Plugin):
        choices: ClassVar = {"mode": tuple(kernels.TAPS), "padding_mode": kernels.PADDINGS}
        maps = 1

        def enqueue(
            self, descs: Any, _: Any, inputs: Any, outputs: Any, workspace: int, stream: int
        ) -> None:
            shape, half = tuple(descs[0].dims), descs[0].type == trt.float16
            mode, padding = self.attributes["mode"], self.attributes["padding_mode"]
            kernels.flow_warp([*inputs, *outputs], shape, half, mode, padding, stream)

    class Creator(trt.IPluginCreatorV3One):
        def __init__(self, plugin: type[Plugin]) -> None:
            trt.IPluginCreatorV3One.__init__(self)
            self.name = plugin.__name__
            self.plugin_namespace, self.plugin_version = NAMESPACE, VERSION
            self.plugin = plugin
            self._template = plugin({name: values[0] for name, values in plugin.choices.items()})
            self.field_names = self._template.get_fields_to_serialize()

        def create_plugin(self, layer: str, fields: Any, phase: Any) -> Any:
            choices = self.plugin.choices
            given = {
                f.name: bytes(f.data).rstrip(b"\0").decode() for f in fields if f.name in choices
            }
            for name, values in choices.items():
                if given.get(name) not in values:
                    raise ValueError(f"{layer}: {name} is {given.get(name)}, not one of {values}")
            return self.plugin(given)

    return {plugin.__name__: Creator(plugin) for plugin in (SelectiveScan, FlowWarp)}
