"""Splits a model into an init half, which runs once, and a predict half, which runs for each input."""

from collections.abc import Collection, Sequence

import numpy as np
import onnx_ir as ir

from togi.frontends.names import UniqueNames
from togi.graph.nodes import values_in
from togi.interchange.dataflow import is_repeatable, lift_constants, remove_unused, stored_value
from togi.interchange.standard import infer_shapes, is_declarable


def split_model(model: ir.Model) -> tuple[ir.Model, ir.Model]:
    """The outputs of the first half are the last inputs of the second. `model` is edited on the way."""
    lift_constants(model)
    remove_unused(model.graph)
    held_back = {node for node in model.graph if not is_repeatable(node, model)}
    while True:
        boundary = _boundary(model.graph, held_back)
        init = _init_half(model, boundary)
        # A value of unknown type cannot be an input, so its node has to run where it is read.
        untyped = {value.name for value in init.graph.outputs if not is_declarable(value)}
        if not untyped:
            break
        held_back.update(node for node in model.graph if any(v.name in untyped for v in node.outputs))
    predict = _predict_half(model, init.graph.outputs)
    if not boundary:
        _add_placeholder(init.graph, predict.graph)
    return init, predict


def _boundary(graph: ir.Graph, held_back: Collection[ir.Node]) -> list[ir.Value]:
    """The values that are computed from constants alone and that the predict half needs, in graph order."""
    varying, needed = set(graph.inputs), set(graph.outputs)
    computed: list[ir.Value] = []
    for node in graph:
        read = values_in(node)
        if node in held_back or not varying.isdisjoint(read):
            varying.update(node.outputs)
            needed.update(read)
        else:
            computed += node.outputs
    return [value for value in computed if value in needed]


def _init_half(model: ir.Model, boundary: Sequence[ir.Value]) -> ir.Model:
    init = model.clone()
    graph, values = init.graph, _computed_by_name(init.graph)
    graph.outputs.clear()
    graph.outputs.extend(values[value.name] for value in boundary)
    remove_unused(graph)
    graph.inputs.clear()
    _declare_outputs(init)
    return init


def _predict_half(model: ir.Model, boundary: Sequence[ir.Value]) -> ir.Model:
    predict = model.clone()
    graph, values = predict.graph, _computed_by_name(predict.graph)
    for value in boundary:
        given = ir.Value(name=value.name, type=value.type, shape=value.shape)
        values[value.name].replace_all_uses_with(given, replace_graph_outputs=True)
        graph.inputs.append(given)
    remove_unused(graph)
    return predict


def _add_placeholder(init: ir.Graph, predict: ir.Graph) -> None:
    """Runtimes refuse a model without outputs, so init gets one that predict accepts but does not require."""
    taken = ir.convenience.create_value_mapping(predict)
    name = UniqueNames(taken).claim("unused")
    for graph, ports in ((init, init.outputs), (predict, predict.inputs)):
        placeholder = stored_value(name, ir.Tensor(np.zeros((), np.float32)))
        ports.append(placeholder)
        graph.register_initializer(placeholder)


def _computed_by_name(graph: ir.Graph) -> dict[str | None, ir.Value]:
    return {value.name: value for node in graph for value in node.outputs}


def _declare_outputs(init: ir.Model) -> None:
    infer_shapes(init)
    if not all(map(is_declarable, init.graph.outputs)):
        _declare_by_running(init)
    for value in init.graph.outputs:
        if value.shape is not None:
            # The names that inference invents could be those of other dimensions in the predict half.
            value.shape = ir.Shape([extent if isinstance(extent, int) else None for extent in value.shape])


def _declare_by_running(init: ir.Model) -> None:
    """For ranks that depend on values, such as that of a Reshape to a computed shape, or a Loop's results."""
    from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(ir.to_proto(init)).run(None, {})
    except Exception:  # It has no one error for an operator that it cannot run.
        return
    for value, result in zip(init.graph.outputs, results, strict=True):
        if not is_declarable(value) and isinstance(result, np.ndarray | np.generic):
            value.type = value.type or ir.TensorType(ir.DataType.from_numpy(result.dtype))
            value.shape = ir.Shape(result.shape)
