"""Reads a model of any format into a graph that `onnx.checker` accepts."""

import os
from collections.abc import Mapping, Sequence

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from togi.frontends import read_model
from togi.frontends.names import UniqueNames
from togi.graph.nodes import defined_in
from togi.specs import Entry

PLAIN_INITIALIZERS = 4
"""The first IR version in which an initializer need not be an input too."""


def read_standard(
    source: str | os.PathLike[str] | bytes | onnx.ModelProto,
    signature: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> ir.Model:
    """The operators need not be ones that togi can compile. `shapes` is as for `read_model`."""
    model = read_model(source, any_opset=True, entry=Entry(signature), shapes=shapes)
    model.ir_version = max(model.ir_version, PLAIN_INITIALIZERS)
    graph = model.graph
    graph.name = graph.name or "main"
    _rename_reused_names(model)
    for value in (*graph.inputs, *graph.outputs):
        if value.shape is not None:
            # Some exporters write -1 for a free dimension, and shape inference would do arithmetic on it.
            value.shape = ir.Shape([None if isinstance(n, int) and n < 0 else n for n in value.shape])
    if not all(map(is_declarable, graph.outputs)):
        infer_shapes(model)
    return model


def nonstandard_operators(model: ir.Model) -> list[str]:
    """Those for which ONNX has no schema. The checker passes over them, but few runtimes will have them."""
    kinds = {(node.op_type, node.domain) for node in model.graph.all_nodes()}
    return sorted(f"{domain}.{name}".lstrip(".") for name, domain in kinds if not onnx.defs.has(name, domain))


def is_declarable(value: ir.Value) -> bool:
    """Whether enough is known for an input or output of a model: a type and, for a tensor, a rank."""
    if value.type is None or value.type.dtype == ir.DataType.UNDEFINED:
        return False
    return value.shape is not None or not isinstance(value.type, ir.TensorType)


def infer_shapes(model: ir.Model) -> None:
    """Fills in the types and shapes that ONNX can derive, and passes over operators that it does not know."""
    ShapeInferencePass(check_type=False, strict_mode=False, data_prop=True)(model)


def _rename_reused_names(model: ir.Model) -> None:
    """A branch may use a name that the graph defines later, until that value becomes an input or a weight."""
    outer = {value.name for value in defined_in(model.graph)}
    inner = [value for graph in model.graph.subgraphs() for value in defined_in(graph)]
    names = UniqueNames(filter(None, outer.union(value.name for value in inner)))
    for value in inner:
        if value.name and value.name in outer:
            value.name = names.claim(value.name)
