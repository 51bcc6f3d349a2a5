"""Branches, whose nets read and write the blobs around them."""

from functools import partial

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.caffe2.builder import Builder, rank_of
from togi.frontends.caffe2.records import Net
from togi.frontends.caffe2.workspace import Call, Converter, quantization_of


def _if(b: Builder, op: Call) -> list[ir.Value]:
    def results_of(net: Net) -> list[ir.Value]:
        results = op.workspace.run_branch(net, op.outputs)
        if any(map(quantization_of, results)):
            raise UnsupportedError("with Int8 results")
        return results

    condition = op.input(0, [np.bool_])
    nets = op.net("then_net"), op.net("else_net", Net("", []))
    then, otherwise = (b.branch(partial(results_of, net)) for net in nets)
    b.prefix = op.name
    results = b.emit_many("If", len(op.outputs), condition, then_branch=then, else_branch=otherwise)
    for result, one, other in zip(results, then.outputs, otherwise.outputs, strict=True):
        result.type = one.type
        if one.shape is not None and other.shape is not None and rank_of(one) == rank_of(other):
            result.shape = ir.Shape(
                m if m == n else None for m, n in zip(one.shape, other.shape, strict=True)
            )
    return results


def _is_empty(b: Builder, op: Call) -> ir.Value:
    return b.emit("Equal", b.emit("Size", op.input(0)), 0)


CONVERTERS: dict[str, Converter] = {"If": _if, "IsEmpty": _is_empty}
