"""Quantises a float network as exporters do, with ranges from the values that it was drawn with."""

from dataclasses import dataclass, replace
from random import Random

import numpy as np
from onnx import helper

from support.random_graphs.network import Network, Value

MOVING = {"Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "MaxPool", "Pad", "Reshape", "Slice"}
MOVING |= {"SpaceToDepth", "Split", "Tile", "Transpose", "Unsqueeze"}
_WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_QLINEAR = {"Conv": "", "MatMul": ""}
_QLINEAR |= dict.fromkeys(["Add", "Mul", "Sigmoid", "LeakyRelu", "GlobalAveragePool"], "com.microsoft")
# What these read must not be rounded to zero.
_SINGULAR = {"Log", "Reciprocal", "Sqrt"}


@dataclass(frozen=True)
class Quantization:
    form: str
    """`qdq`, `qlinear`, `weights` for those alone, or `dynamic` for activations' ranges found at run time."""
    dtypes: tuple
    """Each activation has one of them."""
    seed: int

    def apply(self, network):
        return _Quantizer(self, network).result()

    def spelled_out(self):
        """The same numbers, with each QLinear operator as a float one between conversions."""
        return replace(self, form="qdq") if self.form == "qlinear" else self


@dataclass(frozen=True)
class _Coding:
    scale: np.ndarray
    zero_point: np.ndarray
    axis: int = 0

    def encode(self, real):
        limits, shape = np.iinfo(self.zero_point.dtype), [-1] + [1] * (real.ndim - 1 - self.axis)
        scale = self.scale.reshape(shape) if self.scale.ndim else self.scale
        codes = np.rint(real / scale).astype(np.int64) + self.zero_point.flat[0]
        return np.asarray(np.clip(codes, limits.min, limits.max), self.zero_point.dtype)


def _spanning(low, high, dtype, random):
    """Some ranges are too narrow, so that values saturate."""
    limits, stretch = np.iinfo(dtype), random.uniform(0.7, 1.3)
    low, high = min(low, 0) * stretch, max(high, 1e-3) * stretch
    scale = (high - low) / (limits.max - limits.min)
    return _Coding(np.array(scale, np.float32), np.array(limits.min + round(-low / scale), dtype))


class _Quantizer:
    """What is drawn for a tensor depends on its name alone, so it stays the same when a network shrinks."""

    def __init__(self, quantization, network):
        self._quantization, self._network = quantization, network
        self._codes_activations = quantization.form in ("qdq", "qlinear")
        self._nodes, self._constants, self._values = [], dict(network.constants), dict(network.values)
        self._codings = {}
        """The tensor `x` has its codes in `x/q`, its scale in `x/s` and its zero point in `x/z`."""
        self._sum_units = {}

    def result(self):
        for x in self._network.inputs:
            self._input(x)
        for node in self._network.nodes:
            self._node(node)
        outputs = (
            f"{name}/q" if name in self._codings and self._random(name, "output").random() < 0.6 else name
            for name in self._network.outputs
        )
        return Network(tuple(self._nodes), self._constants, self._values, tuple(outputs)).pruned()

    def _random(self, *subject):
        return Random(repr((self._quantization.seed, *subject)))

    def _emit(self, operator, inputs, outputs, like=None, **settings):
        self._nodes.append(node := helper.make_node(operator, inputs, outputs, outputs[0], **settings))
        node.attribute.extend(like.attribute if like else ())

    def _declare(self, name, coding):
        """From here on, `name` is the dequantised value."""
        self._codings[name] = coding
        self._constants |= {f"{name}/s": coding.scale, f"{name}/z": coding.zero_point}
        self._constants.pop(name, None)
        self._emit("DequantizeLinear", _coded(name), [name], axis=coding.axis)

    def _quantize(self, real, name, coding):
        self._emit("QuantizeLinear", [real, *_coded(name)[1:]], [f"{name}/q"])
        self._declare(name, coding)

    def _input(self, x):
        if not (coding := self._coding_for(x.name)):
            return
        if self._random(x.name, "input").random() < 0.5:
            self._values[f"{x.name}/q"] = Value(f"{x.name}/q", tuple(map(coding.encode, x.arrays)))
            self._declare(x.name, coding)
        else:
            self._values[f"{x.name}/f"] = replace(x, name=f"{x.name}/f")
            self._quantize(f"{x.name}/f", x.name, coding)

    def _coding_for(self, name, producer=None):
        """None for a tensor that stays in float."""
        value, random = self._network.values[name], self._random(name)
        readers = [node for node in self._network.nodes if name in node.input]
        kinds = {node.op_type for node in readers}
        divides = any(node.op_type == "Div" and node.input[1] == name for node in readers)
        if not self._codes_activations or value.dtype != np.float32 or divides or kinds & _SINGULAR:
            return None
        fuses = kinds and producer and kinds <= {"Relu", "Clip", *["Add"] * (producer.op_type == "MatMul")}
        if random.random() < (0.6 if fuses else 0.05):
            return None
        if producer and producer.op_type in MOVING and random.random() < 0.7:
            return self._codings.get(producer.input[0])
        return _spanning(*value.range, random.choice(self._quantization.dtypes), random)

    def _node(self, node):
        constants = self._network.constants
        if node.op_type in _WEIGHTED and node.input[1] in constants:
            self._weights(node)
            if self._quantization.form == "dynamic" and node.op_type in ("Conv", "MatMul"):
                self._dynamic(node)
                return
        elif node.op_type in ("Add", "Sub", "Mul"):
            self._operands(node)
        codings = {name: self._coding_for(name, node) for name in node.output}
        if self._has_qlinear_form(node, coding := codings[y := node.output[0]]):
            operands = [part for name in node.input[:2] for part in _coded(name)]
            inputs = [*operands, *_coded(y)[1:], *(f"{bias}/q" for bias in node.input[2:])]
            self._emit(f"QLinear{node.op_type}", inputs, [f"{y}/q"], node, domain=_QLINEAR[node.op_type])
            self._declare(y, coding)
            return
        outputs = [f"{name}/f" if coding else name for name, coding in codings.items()]
        self._emit(node.op_type, node.input, outputs, node)
        for name, coding in codings.items():
            if coding:
                self._values[f"{name}/f"] = self._values[name]
                self._quantize(f"{name}/f", name, coding)

    def _has_qlinear_form(self, node, result):
        if self._quantization.form != "qlinear" or node.op_type not in _QLINEAR or not result:
            return False
        return result.zero_point.itemsize == 1 and all(name in self._codings for name in node.input)

    def _weights(self, node):
        x, name, *bias = node.input
        weights, random = self._network.constants[name], self._random(name)
        across = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
        axis = 0 if node.op_type == "Conv" or across else 1
        grouped = node.op_type == "ConvTranspose" and weights.shape[1] == 1
        # ONNX Runtime's products of unsigned and signed bytes saturate without VNNI.
        unsigned = self._quantization.dtypes == (np.uint8,) and random.random() < 0.3
        if unsigned or self._quantization.form == "dynamic":
            coding = _spanning(weights.min(), weights.max(), np.uint8, random)
        else:
            others = tuple(n for n in range(weights.ndim) if n != axis)
            largest = np.abs(weights).max(None if grouped or random.random() < 0.4 else others)
            scale = np.array(largest / random.choice([63, 127, 127, 140]), np.float32)
            coding = _Coding(scale, np.zeros(scale.shape, np.int8), axis)
        self._store(name, coding)
        if x in self._codings:
            units = self._sum_units[node.output[0]] = np.asarray(self._codings[x].scale * coding.scale)
            for each in bias:
                self._store_bias(each, units)

    def _operands(self, node):
        for name, other in node.input, node.input[::-1]:
            if (values := self._network.constants.get(name)) is None:
                continue
            if other in self._codings:
                dtype = self._codings[other].zero_point.dtype
                self._store(name, _spanning(values.min(), values.max(), dtype, self._random(name)))
            elif other in self._sum_units and node.op_type == "Add" and values.ndim == 1:
                self._store_bias(name, self._sum_units[other])

    def _store_bias(self, name, units):
        if units.size in (1, self._network.constants[name].size):
            self._store(name, _Coding(units, np.zeros(units.shape, np.int32)))

    def _store(self, name, coding):
        self._constants[f"{name}/q"] = coding.encode(self._network.constants[name])
        self._declare(name, coding)

    def _dynamic(self, node):
        (x, weights, *bias), (y,) = node.input, node.output
        codes, scale, zero_point = _coded(f"{y}/x")
        self._emit("DynamicQuantizeLinear", [x], [codes, scale, zero_point])
        operands = [codes, f"{weights}/q", zero_point, f"{weights}/z"]
        self._emit(f"{node.op_type}Integer", operands, [f"{y}/sums"], node)
        self._emit("Cast", [f"{y}/sums"], [f"{y}/floats"], to=1)
        self._emit("Mul", [scale, f"{weights}/s"], [f"{y}/unit"])
        self._emit("Mul", [f"{y}/floats", f"{y}/unit"], [f"{y}/unbiased" if bias else y])
        for name in bias:
            self._constants[name] = self._constants[name].reshape(-1, *[1] * (self._values[y].rank - 2))
            self._emit("Add", [f"{y}/unbiased", name], [y])


def _coded(name):
    return [f"{name}/q", f"{name}/s", f"{name}/z"]
