"""The cells of LSTM, GRU and RNN."""

from collections.abc import Sequence

from togi.ops.node import Node
from togi.ops.recurrent_layers import PEEPHOLES, Layer, Projected, State, joined, layers_of, over_time
from togi.ops.registry import operator
from togi.tensor import Expr, Index, Tensor

LSTM_GATES, LSTM_ACTIVATIONS = 4, ("Sigmoid", "Tanh", "Tanh")


@operator("RNN")
def rnn(node: Node) -> Sequence[Tensor]:
    def run(layer: Layer) -> Sequence[Tensor]:
        def cell(projected: Projected, state: State) -> State:
            recurrence = layer.recurrence(state[0])
            return [layer.units(lambda b, j: layer.gate(0, recurrence(b, j) + projected(b, j)))]

        return over_time(layer, cell, layer.projection(layer.bias(0, 1)), states=1)

    return joined(node, [run(layer) for layer in layers_of(node, 1, ["Tanh"])])


@operator("GRU")
def gru(node: Node) -> Sequence[Tensor]:
    run = _gru_resetting_late if node.flag("linear_before_reset") else _gru_resetting_early
    return joined(node, [run(layer) for layer in layers_of(node, 3, ["Sigmoid", "Tanh"])])


@operator("LSTM")
def lstm(node: Node) -> Sequence[Tensor]:
    return joined(node, [lstm_layer(layer) for layer in layers_of(node, LSTM_GATES, LSTM_ACTIVATIONS)])


def _gru_resetting_early(layer: Layer) -> Sequence[Tensor]:
    """The reset gate scales the operand of the last gate's product, so a step has two products in turn."""
    size = layer.hidden

    def cell(projected: Projected, state: State) -> State:
        (hidden,) = state
        recurrence = layer.recurrence(hidden)
        gates = layer.units(lambda b, n: layer.gate(0, recurrence(b, n) + projected(b, n)), 2)
        after_reset = layer.recurrence(layer.units(lambda b, j: gates[b, j + size] * hidden[b, j]))

        def element(b: Index, j: Index) -> Expr:
            candidate = layer.gate(1, after_reset(b, j + 2 * size) + projected(b, j + 2 * size))
            return _blended(gates[b, j], hidden[b, j], candidate)

        return [layer.units(element)]

    return over_time(layer, cell, layer.projection(layer.bias(0, 1)), states=1)


def _gru_resetting_late(layer: Layer) -> Sequence[Tensor]:
    size, bias = layer.hidden, layer.bias(1)

    def cell(projected: Projected, state: State) -> State:
        (hidden,) = state
        recurrence = layer.recurrence(hidden)
        sums = layer.units(lambda b, n: recurrence(b, n) + bias[n], 3)

        def element(b: Index, j: Index) -> Expr:
            update, reset = (layer.gate(0, sums[b, n] + projected(b, n)) for n in (j, j + size))
            candidate = layer.gate(1, reset * sums[b, j + 2 * size] + projected(b, j + 2 * size))
            return _blended(update, hidden[b, j], candidate)

        return [layer.units(element)]

    return over_time(layer, cell, layer.projection(layer.bias(0)), states=1)


def _blended(update: Expr, old: Expr, new: Expr) -> Expr:
    return (1 - update) * new + update * old


def lstm_layer(layer: Layer) -> Sequence[Tensor]:
    size, peepholes = layer.hidden, layer.node.optional(PEEPHOLES)
    input_gate, output_gate, forget_gate, cell_gate = range(LSTM_GATES)

    def cell(projected: Projected, state: State) -> State:
        hidden, memory = state
        recurrence = layer.recurrence(hidden)
        sums = layer.units(lambda b, n: recurrence(b, n) + projected(b, n), LSTM_GATES)

        def gate(number: int, seen: Tensor, b: Index, j: Index) -> Expr:
            column = j + number * size
            if peepholes is None:
                return layer.gate(0, sums[b, column])
            return layer.gate(0, sums[b, column] + peepholes[layer.direction, column] * seen[b, j])

        def remembered(b: Index, j: Index) -> Expr:
            admitted = gate(input_gate, memory, b, j)
            kept = 1 - admitted if layer.node.flag("input_forget") else gate(forget_gate, memory, b, j)
            return kept * memory[b, j] + admitted * layer.gate(1, sums[b, j + cell_gate * size])

        new = layer.units(remembered)
        return [layer.units(lambda b, j: gate(output_gate, new, b, j) * layer.activations[2](new[b, j])), new]

    return over_time(layer, cell, layer.projection(layer.bias(0, 1)), states=2)
