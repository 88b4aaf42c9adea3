"""ONNX graphs of one SelectiveScan or FlowWarp node, with its standard body."""

from onnx import helper

from ofr_sdk.engine.operators import DOMAIN
from ofr_sdk.export.graphs.bodies import OPSET, PLUGIN, add_bodies


def node_graph(operator, arrays, **attributes):
    """The node's inputs are named i0, i1 and so on, and have the shapes and types of `arrays`."""

    def described(name, array):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )

    inputs = [described(f"i{index}", array) for index, array in enumerate(arrays)]
    names = [tensor.name for tensor in inputs]
    node = helper.make_node(operator, names, ["out"], domain=DOMAIN, **PLUGIN, **attributes)
    graph = helper.make_graph([node], operator, inputs, [described("out", arrays[0])])
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(DOMAIN, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    add_bodies(model)
    return model.SerializeToString()
