"""Sums, means, extremes and norms."""

from functools import partial

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder
from togi.frontends.caffe2.workspace import Call, Converter
from togi.frontends.source import DamageError


def _reduce(op_type: str, b: Builder, op: Call) -> ir.Value:
    return b.emit(op_type, op.input(0), op.integers("axes", []) or None, keepdims=op.integer("keepdims", 1))


def _reduce_end(op_type: str, is_front: bool, b: Builder, op: Call) -> ir.Value:
    if len(op.inputs) > 1:
        raise UnsupportedError("with lengths")
    if (count := op.integer("num_reduce_dim", 1)) not in range(65):
        raise DamageError(f"it cannot reduce {count} dimensions")
    axes = list(range(count) if is_front else range(-count, 0))
    return b.emit(op_type, op.input(0), axes, keepdims=0) if axes else op.input(0)


def _total(b: Builder, op: Call, terms: ir.Value) -> ir.Value:
    return b.emit("ReduceMean" if op.flag("average") else "ReduceSum", terms, keepdims=0)


def _lp_norm(b: Builder, op: Call) -> ir.Value:
    """It takes no root."""
    x, p = op.input(0), op.integer("p", 2)
    if p not in (1, 2):
        raise DamageError(f"its p is {p}, and must be 1 or 2")
    return b.reshape(_total(b, op, b.emit("Abs", x) if p == 1 else b.emit("Mul", x, x)), 1)


def _arg(op_type: str, b: Builder, op: Call) -> ir.Value:
    return b.emit(op_type, op.input(0), axis=op.integer("axis", -1), keepdims=op.integer("keepdims", 1))


def _top_k(b: Builder, op: Call) -> list[ir.Value]:
    k = b.reshape(op.indices(1), 1) if len(op.inputs) > 1 else np.array([op.integer("k")], np.int64)
    return b.emit_many("TopK", 2, op.input(0), k, axis=op.integer("axis", -1))


CONVERTERS: dict[str, Converter] = {
    **{f"Reduce{n}": partial(_reduce, f"Reduce{n}") for n in ("L1", "L2", "Max", "Mean", "Min", "Sum")},
    **{
        f"Reduce{end}{n}": partial(_reduce_end, f"Reduce{n}", end == "Front")
        for end in ("Back", "Front")
        for n in ("Max", "Mean", "Sum")
    },
    "ArgMax": partial(_arg, "ArgMax"),
    "ArgMin": partial(_arg, "ArgMin"),
    "LpNorm": _lp_norm,
    "SumElements": lambda b, op: _total(b, op, op.input(0)),
    "TopK": _top_k,
}
