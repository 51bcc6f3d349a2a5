"""The Int8 operators. Each is its float namesake between DequantizeLinear and QuantizeLinear.

That is a standard quantised group, which the compiler turns into integer code.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder, constant
from togi.frontends.caffe2.operators.fills import given_bytes, shaped
from togi.frontends.caffe2.workspace import Call, Converter, Result, linear_parameters, quantization_of
from togi.frontends.marks import STANDALONE_QUANTIZER
from togi.frontends.signature import QUANTIZATION
from togi.frontends.source import DamageError
from togi.specs import Array, Quantization

_COMPUTING = ("Add", "Conv", "ConvRelu", "ConvTranspose", "FC", "LeakyRelu", "Sigmoid", "Softmax", "Sum")
_KEEPING_SCALE = ("ChannelShuffle", "Concat", "Flatten", "MaxPool", "Relu", "Reshape", "Slice", "Transpose")
_WITH_RELU = ("Add", "AveragePool", "FC", "MaxPool", "Sum")
# Where the arguments' defaults differ from those of the float operator.
_DEFAULTS: dict[str, dict[str, Array | bytes]] = {
    "AveragePool": {"count_include_pad": np.array([1])},
    "ResizeNearest": {"order": b"NHWC"},
    "RoIAlign": {"order": b"NHWC"},
}


def int8_converters(floats: Mapping[str, Converter]) -> dict[str, Converter]:
    kinds = (*_COMPUTING, *_KEEPING_SCALE, "AveragePool", "ResizeNearest", "RoIAlign")
    return {
        **{f"Int8{kind}": _in_codes(kind, floats[kind]) for kind in kinds},
        **{f"Int8{kind}Relu": _in_codes(kind, floats[kind], has_relu=True) for kind in _WITH_RELU},
        "Int8Dequantize": lambda b, op: op.input(0),
        "Int8GivenIntTensorFill": _given_integers,
        "Int8GivenTensorFill": lambda b, op: _stored(op, given_bytes(op), _destination(op)),
        "Int8Quantize": _quantize,
    }


def _in_codes(kind: str, converter: Converter, has_relu: bool = False) -> Converter:
    def convert(b: Builder, op: Call) -> list[Result]:
        if op.flag("quantize_groupwise"):
            raise UnsupportedError("with quantize_groupwise")
        returned = converter(b, replace(op, arguments={**_defaults(kind, op), **op.arguments}))
        real, *others = [returned] if isinstance(returned, ir.Value | np.ndarray) else returned
        if has_relu:
            real = b.emit("Relu", real)
        if op.flag("dequantize_output"):
            return [real, *others]
        kept = quantization_of(op.stored(0)) if kind in _KEEPING_SCALE and not op.has("Y_scale") else None
        return [_codes(b, real, kept or _destination(op)), *others]

    return convert


def _defaults(kind: str, op: Call) -> Mapping[str, Array | bytes]:
    if kind == "Concat" and not op.has("order"):
        return {"axis": np.array([0])}
    return _DEFAULTS.get(kind, {})


def _quantize(b: Builder, op: Call) -> ir.Value:
    codes = _codes(b, op.input(0), _destination(op))
    if node := codes.producer():
        node.metadata_props[STANDALONE_QUANTIZER] = "true"
    return codes


def _given_integers(b: Builder, op: Call) -> ir.Value:
    """ONNX's int32 has no zero point."""
    centred = shaped(op, op.numbers("values")) - op.integer("Y_zero_point", 0)
    return _stored(op, centred.astype(np.int32), Quantization(_scale(op), 0))


def _stored(op: Call, codes: Array, quantization: Quantization) -> ir.Value:
    value = constant(codes, op.outputs[0])
    value.meta[QUANTIZATION] = quantization
    return value


def _codes(b: Builder, real: Result, quantization: Quantization) -> ir.Value:
    codes = b.emit("QuantizeLinear", real, *linear_parameters(quantization, np.dtype(np.uint8)))
    codes.meta[QUANTIZATION] = quantization
    return codes


def _destination(op: Call) -> Quantization:
    if (zero_point := op.integer("Y_zero_point", 0)) not in range(256):
        raise DamageError(f"its Y_zero_point is {zero_point}, which is beyond uint8")
    return Quantization(_scale(op), zero_point)


def _scale(op: Call) -> float:
    if not 0 < (scale := op.real("Y_scale", 1)) < math.inf:
        raise DamageError(f"its Y_scale is {scale:g}; scales must be positive and finite")
    return scale
