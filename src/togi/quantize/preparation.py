"""Rewrites a float model, without changing what it computes, into the form that quantises best."""

from collections.abc import Mapping

import onnx.version_converter
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends import may_draw, read_model, with_random_state
from togi.graph import declare_model, evaluate_model
from togi.graph.nodes import nested_nodes, values_in
from togi.interchange.dataflow import remove_unused
from togi.quantize.editing import Editor, constant_of
from togi.quantize.folding import fold_into_weights
from togi.quantize.transposes import sink_transposes
from togi.specs import Array
from togi.verify.probes import activations, computed_values, with_outputs

_OPSET = 13  # The first in which DequantizeLinear takes a scale for each channel.
_IR_VERSION = 7  # The one that came with it.


def prepare(source: ir.Model, inputs: Mapping[str, Array]) -> ir.Model:
    """`inputs` serve only to tell ranks. Dimensions that are free stay so."""
    model = source.clone()
    model.ir_version = max(model.ir_version, _IR_VERSION)
    remove_unused(model.graph)
    if model.opset_imports.get("", _OPSET) < _OPSET:
        model = _upgraded(model)
    _fold_constants(model)
    specs = activations(model, [*model.graph.inputs, *computed_values(model)], inputs)
    _respell_operators(model.graph, {spec.name: len(spec.shape) for spec in specs})
    sink_transposes(model.graph)
    fold_into_weights(model.graph)
    remove_unused(model.graph)
    _declare_interface_only(model, source, inputs)
    return model


def _upgraded(model: ir.Model) -> ir.Model:
    try:
        return read_model(onnx.version_converter.convert_version(ir.to_proto(model), _OPSET))
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise UnsupportedError(
            f"Quantising needs opset {_OPSET}, and the model cannot be converted from opset "
            f"{model.opset_imports['']} ({error}). Export it again with a newer one."
        ) from None


def _fold_constants(model: ir.Model) -> None:
    """Makes an initializer of each value that follows from initializers alone, as weights often do."""
    constants = set(model.graph.initializers.values())
    for node in model.graph:
        if constants.issuperset(values_in(node)) and not any(map(may_draw, (node, *nested_nodes(node)))):
            constants.update(node.outputs)
    frontier = {
        value.name or "": value
        for value in computed_values(model)
        if value in constants and any(constants.isdisjoint(reader.outputs) for reader in value.consumers())
    }
    constant_part = with_outputs(model, frontier)
    remove_unused(constant_part.graph)
    constant_part.graph.inputs.clear()
    editor = Editor(model.graph)
    for name, array in evaluate_model(constant_part, {}).items():
        folded = editor.constant(name, array)
        for reader, position in frontier[name].uses():
            reader.replace_input_with(position, folded)
    remove_unused(model.graph)


def _respell_operators(graph: ir.Graph, ranks: Mapping[str, int]) -> None:
    """Gemm can hold a bias, unlike MatMul, and runtimes have integer kernels for Add, but not for Sum."""
    for node in graph:
        if node.op_type == "Sum" and len(node.inputs) == 2:
            node.op_type = "Add"
        elif node.op_type == "MatMul":
            data, weights = node.inputs[0], constant_of(node.inputs[1])
            if data is not None and weights is not None and ranks.get(data.name or "") == weights.ndim == 2:
                node.op_type = "Gemm"


def _declare_interface_only(model: ir.Model, source: ir.Model, inputs: Mapping[str, Array]) -> None:
    """Drops the inner shapes, which rewrites leave stale. The checker wants a type and a rank for outputs."""
    for node in model.graph:
        for value in node.outputs:
            value.type = value.shape = None
    program = declare_model(with_random_state(source), {name: array.shape for name, array in inputs.items()})
    for value, declared, tensor in zip(
        model.graph.outputs, source.graph.outputs, program.outputs, strict=True
    ):
        value.dtype = ir.DataType.from_numpy(tensor.dtype)
        value.shape = ir.Shape([None] * tensor.rank) if declared.shape is None else declared.shape
