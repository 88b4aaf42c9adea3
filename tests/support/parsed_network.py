"""Evaluating, with torch, the layers that TensorRT-RTX's real parser makes of a graph.

That is what TensorRT was told to compute. Each layer works in float32, and its result is rounded to
the type that the parser gave it. A layer or a setting that is not known here is an error.
"""

import math

import numpy as np
import tensorrt_rtx as trt
import torch
import torch.nn.functional as F

from ofr_sdk.backends.base import Runner
from ofr_sdk.backends.cuda.parts import Scan, divide
from ofr_sdk.backends.tensorrt.builder import parse
from ofr_sdk.backends.tensorrt.log import shared_log
from ofr_sdk.training.networks.layers.scan import selective_scan

BINARY = {
    **{"SUM": torch.add, "SUB": torch.sub, "PROD": torch.mul, "POW": torch.pow},
    **{"MIN": torch.minimum, "MAX": torch.maximum, "FLOOR_DIV": torch.floor_divide},
    **{"LESS": torch.lt, "GREATER": torch.gt, "EQUAL": torch.eq},
    **{"AND": torch.logical_and, "OR": torch.logical_or, "XOR": torch.logical_xor},
    "DIV": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
}
UNARY_NAMES = {"RECIP": "reciprocal", "NOT": "logical_not"}
REDUCTIONS = {"SUM": torch.sum, "AVG": torch.mean, "MAX": torch.amax, "MIN": torch.amin}
ACTIVATIONS = {
    "RELU": lambda x, a, b: x.relu(),
    "LEAKY_RELU": lambda x, a, b: F.leaky_relu(x, a),
    "SIGMOID": lambda x, a, b: x.sigmoid(),
    "HARD_SIGMOID": lambda x, a, b: (a * x + b).clamp(0, 1),
    "TANH": lambda x, a, b: x.tanh(),
    "CLIP": lambda x, a, b: x.clamp(a, b),
    "SOFTPLUS": lambda x, a, b: a * F.softplus(b * x),
    "GELU_ERF": lambda x, a, b: F.gelu(x),
    "GELU_TANH": lambda x, a, b: F.gelu(x, approximate="tanh"),
}
INTERPOLATIONS = {"NEAREST": "nearest", "LINEAR": "bilinear", "CUBIC": "bicubic"}
BORDERS = {"FILL": "zeros", "CLAMP": "border", "REFLECT": "reflection"}
LAYERS = {}
"""For each type of layer, its class in the bindings and the function that evaluates it."""


class ParsedRunner(Runner):
    """Runs the parts that the `tensorrt-rtx` back end builds, with torch's scan between them."""

    name = "parsed"

    def prepare(self, height, width):
        super().prepare(height, width)
        stages = self.engine.manifest.stages
        self.divisions = {s: divide(self.engine, s, self.size, at_scans=True) for s in stages}
        parts = (part for division in self.divisions.values() for part in division.parts)
        self.networks = {part: ParsedNetwork(part.graph) for part in parts}

    def upload(self, array):
        return torch.tensor(array)

    def download(self, tensor):
        return tensor.numpy()

    def run(self, stage, tensors):
        division = self.divisions[stage]
        tensors = tensors | {name: torch.tensor(w) for name, w in division.weights.items()}
        for step in division.steps:
            if isinstance(step, Scan):
                given = [tensors[name] for name in step.inputs]
                tensors[step.output] = selective_scan(*(t.float() for t in given)).to(given[0])
            else:
                tensors |= self.networks[step](tensors)
        return {name: tensors[name] for name in self.engine.manifest.stages[stage].outputs}


class ParsedNetwork:
    def __init__(self, graph):
        log = shared_log(trt)
        self.builder = trt.Builder(log.logger)
        self.network, self.parser = network, _ = parse(trt, self.builder, log, graph)
        # Names are not unique, so tensors go by identity, and all are kept alive for that.
        self.inputs = [network.get_input(i) for i in range(network.num_inputs)]
        self.outputs = [network.get_output(i) for i in range(network.num_outputs)]
        self.layers = []
        for layer in map(network.get_layer, range(network.num_layers)):
            if layer.num_outputs:  # an assertion has none
                kind, evaluate = LAYERS[layer.type.name]
                layer.__class__ = getattr(trt, kind)
                taken = [layer.get_input(i) for i in range(layer.num_inputs)]
                self.layers.append((layer, evaluate, taken, layer.get_output(0)))
        self.maker = {id(entry[3]): entry for entry in self.layers}

    def __call__(self, given):
        values = {id(None): None} | {id(tensor): given[tensor.name] for tensor in self.inputs}
        pending = [id(entry[3]) for entry in reversed(self.layers)]
        while pending:  # a layer may be given an input that was made after it
            layer, evaluate, taken, made = self.maker[pending[-1]]
            if missing := [id(tensor) for tensor in taken if id(tensor) not in values]:
                pending += missing
            elif pending.pop() not in values:
                result = evaluate(layer, *(_widened(values[id(tensor)]) for tensor in taken))
                values[id(made)] = result.to(getattr(torch, np.dtype(trt.nptype(made.dtype)).name))
        return {tensor.name: values[id(tensor)] for tensor in self.outputs}


def layer(name, kind="ILayer"):
    return lambda function: LAYERS.setdefault(name, (kind, function))[1]


def _widened(tensor):
    return tensor.float() if tensor is not None and tensor.is_floating_point() else tensor


def _weights(weights):
    return _widened(torch.tensor(weights if isinstance(weights, np.ndarray) else weights.numpy()))


def _axes(mask):
    return [axis for axis in range(mask.bit_length()) if mask >> axis & 1]


def _numbers(tensor, layer, setting):
    """A setting comes from an input if the layer has that input. None if it is not set at all."""
    if tensor is not None:
        return tensor.flatten().tolist()
    try:
        return list(getattr(layer, setting))
    except (TypeError, ValueError):  # the bindings give None, or a length of -1
        return None


layer("IDENTITY")(lambda _, x: x)
layer("CAST")(lambda _, x: x)
layer("SHAPE")(lambda _, x: torch.tensor(x.shape))
layer("SELECT")(lambda _, *inputs: torch.where(*inputs))
layer("PARAMETRIC_RELU")(lambda _, x, slope: torch.where(x < 0, slope * x, x))
layer("SQUEEZE")(lambda _, x, axes=None: x.squeeze() if axes is None else x.squeeze(axes.tolist()))
layer("UNSQUEEZE")(lambda _, x, axes: torch.tensor(np.expand_dims(x.numpy(), axes.tolist())))
layer("CONCATENATION", "IConcatenationLayer")(lambda it, *parts: torch.cat(parts, it.axis))
layer("ELEMENTWISE", "IElementWiseLayer")(lambda it, a, b: BINARY[it.op.name](a, b))
layer("SOFTMAX", "ISoftMaxLayer")(lambda it, x: x.softmax(*_axes(it.axes)))


@layer("CONSTANT", "IConstantLayer")
def constant(it):
    shape = tuple(it.shape)
    return _weights(it.weights).view(shape) if math.prod(shape) else torch.empty(shape)


@layer("UNARY", "IUnaryLayer")
def unary(it, x):
    return getattr(torch, UNARY_NAMES.get(it.op.name, it.op.name.lower()))(x)


@layer("ACTIVATION", "IActivationLayer")
def activation(it, x):
    return ACTIVATIONS[it.type.name](x, it.alpha, it.beta)


@layer("REDUCE", "IReduceLayer")
def reduce(it, x):
    if it.op.name == "PROD":
        return x.prod(*_axes(it.axes), keepdim=it.keep_dims)
    return REDUCTIONS[it.op.name](x, _axes(it.axes), keepdim=it.keep_dims)


@layer("SHUFFLE", "IShuffleLayer")
def shuffle(it, x, shape=None):
    x = x.permute([it.first_transpose[axis] for axis in range(x.ndim)])
    if (sides := _numbers(shape, it, "reshape_dims")) is not None:
        kept = it.zero_is_placeholder
        x = x.reshape([x.shape[i] if kept and not side else side for i, side in enumerate(sides)])
    return x.permute([it.second_transpose[axis] for axis in range(x.ndim)])


@layer("GATHER", "IGatherLayer")
def gather(it, x, indices):
    if it.mode.name == "ELEMENT":
        return x.gather(it.axis, indices.long())
    assert (it.mode.name, it.num_elementwise_dims) == ("DEFAULT", 0)
    return x[(slice(None),) * it.axis + (indices.long(),)]


@layer("MATRIX_MULTIPLY", "IMatrixMultiplyLayer")
def product(it, a, b):
    a, b = (x.mT if how.name == "TRANSPOSE" else x for x, how in ((a, it.op0), (b, it.op1)))
    return a @ b


@layer("FILL", "IFillLayer")
def fill(it, shape=None, start=None, step=None):
    (length,) = _numbers(shape, it, "shape")
    assert it.operation.name == "LINSPACE"
    start, step = (it.alpha, it.beta) if start is None else (start, step)
    return start + step * torch.arange(length)


@layer("SLICE", "ISliceLayer")
def sliced(it, x, starts=None, sizes=None, strides=None, filler=None, axes=None):
    settings = zip((starts, sizes, strides), ("start", "shape", "stride"), strict=True)
    spans = [_numbers(tensor, it, name) for tensor, name in settings]
    axes = _numbers(axes, it, "axes") or range(x.ndim)
    for axis, start, size, stride in zip(axes, *spans, strict=True):
        places, length = start + stride * torch.arange(size), x.shape[axis]
        outside = (places < 0) | (places >= length)
        assert it.mode.name != "STRICT_BOUNDS" or not outside.any()
        if it.mode.name == "REFLECT":
            places = length - 1 - (length - 1 - places.abs()).abs()
        elif it.mode.name == "WRAP":
            places %= length
        x = x.index_select(axis, places.clamp(0, length - 1))
        if it.mode.name == "FILL":
            x.index_fill_(axis, outside.nonzero()[:, 0], 0 if filler is None else filler.item())
    return x


@layer("GRID_SAMPLE", "IGridSampleLayer")
def grid_sample(it, x, grid):
    how = INTERPOLATIONS[it.interpolation_mode.name], BORDERS[it.sample_mode.name]
    return F.grid_sample(x, grid, *how, it.align_corners)


@layer("RESIZE", "IResizeLayer")
def resize(it, x, shape=None):
    if shape is None and len(it.scales):
        shape = (torch.tensor(x.shape) * torch.tensor(it.scales)).long()
    size, mode = _numbers(shape, it, "shape")[2:], INTERPOLATIONS[it.resize_mode.name]
    placing = it.coordinate_transformation.name
    if mode == "nearest":
        assert (placing, it.nearest_rounding.name) == ("ASYMMETRIC", "FLOOR")
        return F.interpolate(x, size)
    corners = {"HALF_PIXEL": False, "ALIGN_CORNERS": True}[placing]
    return F.interpolate(x, size, mode=mode, align_corners=corners)


def _filter(it, kernel, bias, leading):
    if kernel is None:
        kernel = _weights(it.kernel).view(leading, -1, *it.kernel_size_nd)
    if bias is None and it.bias is not None and it.bias.size:
        bias = _weights(it.bias)
    return kernel, bias


@layer("CONVOLUTION", "IConvolutionLayer")
def convolution(it, x, kernel=None, bias=None):
    assert it.padding_mode.name == "EXPLICIT_ROUND_DOWN"
    (top, left), (bottom, right) = it.pre_padding, it.post_padding
    steps = {"stride": tuple(it.stride_nd), "dilation": tuple(it.dilation_nd)}
    weights = _filter(it, kernel, bias, it.num_output_maps)
    return F.conv2d(F.pad(x, (left, right, top, bottom)), *weights, **steps, groups=it.num_groups)


@layer("DECONVOLUTION", "IDeconvolutionLayer")
def deconvolution(it, x, kernel=None, bias=None):
    assert tuple(it.pre_padding) == tuple(it.post_padding)
    steps = tuple(it.stride_nd), tuple(it.pre_padding)
    return F.conv_transpose2d(x, *_filter(it, kernel, bias, x.shape[1]), *steps, 0, it.num_groups)


@layer("POOLING", "IPoolingLayer")
def pooling(it, x):
    assert tuple(it.pre_padding) == tuple(it.post_padding)
    window = tuple(it.window_size_nd), tuple(it.stride_nd), tuple(it.pre_padding)
    rounds_up = it.padding_mode.name == "EXPLICIT_ROUND_UP"
    if it.type.name == "MAX":
        return F.max_pool2d(x, *window, ceil_mode=rounds_up)
    return F.avg_pool2d(x, *window, rounds_up, not it.average_count_excludes_padding)


@layer("NORMALIZATION", "INormalizationLayer")
def normalisation(it, x, scale, bias):
    assert it.num_groups == 1
    variance, mean = torch.var_mean(x, _axes(it.axes), correction=0, keepdim=True)
    return (x - mean) * (variance + it.epsilon).rsqrt() * scale + bias
