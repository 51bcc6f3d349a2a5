"""How a graph says that it keeps variables from one inference to the next.

Each is one of the graph's last inputs, and its next value is one of the last outputs, in the same order.
Marks in `meta` tell them from the model's own, so in a graph that is written out they become ordinary ones.
"""

import onnx_ir as ir

from togi.specs import STATE_PREFIX, Variable

_VARIABLE = "togi.variable"
_NEXT_STATE_PREFIX = "togi.next_state/"


def add_variable(graph: ir.Graph, variable: Variable, before: ir.Value, after: ir.Value) -> None:
    """`before` has no producer, and `after` is a node's result that is not an output yet."""
    for value, prefix, ports in (
        (before, STATE_PREFIX, graph.inputs),
        (after, _NEXT_STATE_PREFIX, graph.outputs),
    ):
        value.name, value.meta[_VARIABLE] = prefix + variable.name, variable
        value.dtype = ir.DataType.from_numpy(variable.initial.dtype)
        value.shape = ir.Shape(variable.initial.shape)
        ports.append(value)


def variable_of(value: ir.Value) -> Variable | None:
    """The variable whose value before or after an inference this is."""
    variable: Variable | None = value.meta.get(_VARIABLE)
    return variable


def variables(model: ir.Model) -> tuple[Variable, ...]:
    return tuple(filter(None, map(variable_of, model.graph.inputs)))


def own_inputs(graph: ir.Graph) -> list[ir.Value]:
    return [value for value in graph.inputs if not variable_of(value)]


def own_outputs(graph: ir.Graph) -> list[ir.Value]:
    return [value for value in graph.outputs if not variable_of(value)]


def give_state_defaults(graph: ir.Graph) -> None:
    """Makes each variable's input optional, as ONNX spells that: with an initializer of the same name."""
    for value in graph.inputs:
        if variable := variable_of(value):
            value.const_value = ir.Tensor(variable.initial, name=value.name)
            graph.register_initializer(value)


def freeze_state(graph: ir.Graph) -> None:
    """Makes every inference a first one."""
    give_state_defaults(graph)
    for ports in graph.inputs, graph.outputs:
        for value in [value for value in ports if variable_of(value)]:
            ports.remove(value)
            del value.meta[_VARIABLE]
