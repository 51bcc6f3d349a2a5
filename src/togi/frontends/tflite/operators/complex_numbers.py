"""Operators on complex numbers, which are held as ONNX's DFT holds them: as pairs along a last axis."""

from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.tflite.builder import Builder, Converter, Operand, Result, int64s
from togi.frontends.tflite.operators.integers import Integers
from togi.frontends.tflite.operators.widening import listed
from togi.frontends.tflite.quantization import COPYING
from togi.frontends.tflite.records import Operator, Tensor

_REAL, _IMAGINARY = _PARTS = (0, 1)
_ON_EACH_PART = COPYING | {"ADD", "CONCATENATION", "PACK", "PAD", "SUB", "ZEROS_LIKE"}


def complex_converter(kind: str, converter: Converter) -> Converter:
    """What takes the place of a builtin's converter where one of its tensors is complex."""
    if kind in _ON_EACH_PART:
        return lambda builder, operator: [
            _pair(builder, *parts)
            for parts in zip(*(_on_part(builder, operator, converter, n) for n in _PARTS), strict=True)
        ]
    if kind in ("RANK", "SHAPE"):
        return lambda builder, operator: _on_part(builder, operator, converter, _REAL)
    if (special := {**CONVERTERS, "CAST": _cast, "MUL": _multiply}.get(kind)) is None:
        raise UnsupportedError("on complex tensors")
    return special


def rfft_2d(builder: Builder, operator: Operator) -> ir.Value:
    """The last two axes are cut, or padded with zeros, to the lengths of the transform."""
    lengths = Integers.of(builder, operator.input(1))
    signal = builder.emit("Unsqueeze", operator.input(0), int64s([-1]))
    rows = builder.emit("DFT", signal, lengths[1].operand, int64s(-2), onesided=1)
    if lengths.known is not None and lengths.known[0] == 1 == operator.input(0).extent(-2):
        return rows  # This is how a transform along one axis is written.
    return builder.emit("DFT", rows, lengths[0].operand, int64s(-3))


def complex_abs(builder: Builder, operator: Operator) -> ir.Value:
    return builder.emit("ReduceL2", operator.input(0), int64s([-1]), keepdims=0)


def _cast(builder: Builder, operator: Operator) -> ir.Value:
    source, target = operator.input(0), operator.outputs[0]
    kept = _part(builder, source, _REAL) if not target.is_complex else source
    result = builder.emit("Cast", kept, to=target.dtype)
    if source.is_complex:
        return result
    return builder.emit(
        "Pad", builder.emit("Unsqueeze", result, int64s([-1])), int64s([0, 1]), None, int64s([-1])
    )


def _multiply(builder: Builder, operator: Operator) -> ir.Value:
    emit = builder.emit
    (a, b), (c, d) = ([_part(builder, operator.input(i), part) for part in _PARTS] for i in (0, 1))
    real, imaginary = (
        emit("Sub", emit("Mul", a, c), emit("Mul", b, d)),
        emit("Add", emit("Mul", a, d), emit("Mul", b, c)),
    )
    return _pair(builder, real, imaginary)


def _on_part(builder: Builder, operator: Operator, converter: Converter, part: int) -> Sequence[Result]:
    operands = tuple(
        builder.stand_in(_part(builder, x, part), _as_real(x)) if x and x.is_complex else x
        for x in operator.operands
    )
    outputs = tuple(_as_real(y) if y.is_complex else y for y in operator.outputs)
    return listed(converter(builder, replace(operator, operands=operands, outputs=outputs)))


def _as_real(tensor: Tensor) -> Tensor:
    return replace(tensor, shape=tensor.shape and tensor.shape[:-1], is_complex=False)


def _part(builder: Builder, tensor: Tensor, part: int) -> ir.Value:
    return builder.emit("Gather", tensor, int64s(part), axis=-1)


def _pair(builder: Builder, *parts: Operand) -> ir.Value:
    return builder.emit("Concat", *(builder.emit("Unsqueeze", part, int64s([-1])) for part in parts), axis=-1)


CONVERTERS: dict[str, Converter] = {
    "COMPLEX_ABS": complex_abs,
    "IMAG": lambda builder, operator: _part(builder, operator.input(0), _IMAGINARY),
    "REAL": lambda builder, operator: _part(builder, operator.input(0), _REAL),
    "RFFT2D": rfft_2d,
}
