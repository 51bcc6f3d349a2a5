"""Runs a recurrent cell over time. The inputs of all steps are projected at once, outside the loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from togi.limits import Allowance
from togi.ops.functions import equal
from togi.ops.gate_activations import Activation, gate_activations
from togi.ops.node import Node, require
from togi.ops.patterns import elementwise
from togi.ops.shapes import same_shape
from togi.tensor import (
    Constant,
    Expr,
    Extent,
    Index,
    Program,
    Tensor,
    cast,
    clamp,
    compute,
    concatenate,
    constant,
    literal,
    placeholder,
    position,
    select,
    sum_over,
)
from togi.tensor.bodies import repetition, step_below
from togi.tensor.folding import fold_constants

_X, _W, _R, _BIAS, _LENGTHS, _FIRST_STATE, PEEPHOLES = 0, 1, 2, 3, 4, 5, 7

State = Sequence[Tensor]
"""The hidden state, and an LSTM's cell state after it. Each is [batch, hidden]."""

Projected = Callable[[Index, Index], Expr]
"""One step's input times W, by sample and column."""

_Cell = Callable[[Projected, State], State]


class Products:
    """How an operator holds W and R, and multiplies by them."""

    def shape(self, weights: Tensor) -> tuple[Extent, ...]:
        """As [directions, columns, depth]."""
        return weights.shape

    def product(self, node: Node, x: Tensor, weights: int, direction: int) -> Callable[..., Expr]:
        """The elements of `x` times one direction of the input at position `weights`."""
        w = node.input(weights)
        return lambda *at: sum_over(x.shape[-1:], lambda k: x[(*at[:-1], k)] * w[direction, at[-1], k])


@dataclass(frozen=True)
class Layer:
    """One direction of a node. A column is a unit of a gate, numbered gate by gate."""

    node: Node
    products: Products
    direction: int
    backward: bool
    steps: Extent
    batch: Extent
    hidden: Extent
    gates: int
    activations: Sequence[Activation]

    def gate(self, number: int, total: Expr) -> Expr:
        """An activation of a gate's input, which the attribute `clip` limits."""
        if "clip" in self.node.attributes:
            total = clamp(total, -self.node.real("clip"), self.node.real("clip"))
        return self.activations[number](total)

    def bias(self, *halves: int) -> Tensor:
        """The sum of some halves of B, of which the first belongs to W and the second to R."""
        columns, given = self.gates * self.hidden, self.node.optional(_BIAS)
        zero: Expr = literal(0, self.node.input(_X).dtype)
        return compute(
            (columns,),
            lambda n: sum((given[self.direction, n + half * columns] for half in halves if given), zero),
        )

    def projection(self, bias: Tensor) -> Tensor:
        """[steps, batch, columns]"""
        product = self.products.product(self.node, self.node.input(_X), _W, self.direction)

        def element(time: Index, sample: Index, column: Index) -> Expr:
            return product(*_in_layout(self.node, time, sample), column) + bias[column]

        return compute((self.steps, self.batch, self.gates * self.hidden), element)

    def recurrence(self, hidden: Tensor) -> Callable[[Index, Index], Expr]:
        """`hidden` times R, by sample and column."""
        return self.products.product(self.node, hidden, _R, self.direction)

    def units(self, element: Callable[[Index, Index], Expr], gates: int = 1) -> Tensor:
        return compute((self.batch, gates * self.hidden), element)

    def first_state(self, number: int) -> Tensor:
        given = self.node.optional(_FIRST_STATE + number)
        if given is None:
            return self.units(lambda *_: literal(0, self.node.input(_X).dtype))
        return self.units(lambda b, j: given[(*_in_layout(self.node, Index.of(self.direction), b), j)])

    def is_within(self, time: Index, sample: Index) -> Expr:
        return position(time) < cast(self.node.input(_LENGTHS)[sample], np.int64)


def layers_of(
    node: Node, gates: int, default_activations: Sequence[str], products: Products | None = None
) -> list[Layer]:
    products = products or Products()
    way = node.choice("direction", "forward", "reverse", "bidirectional")
    backward = [False, True] if way == "bidirectional" else [way == "reverse"]
    x, r = node.input(_X), node.input(_R)
    require(x.rank == r.rank == 3, f"X and R must have 3 dimensions, not {x.rank} and {r.rank}")
    require(node.integer("layout", 0) in (0, 1), "layout must be 0 or 1")
    require(node.real("clip", 1.0) > 0, "clip must be positive")
    steps, batch = x.shape[1::-1] if node.flag("layout") else x.shape[:2]
    hidden = node.integer("hidden_size") if "hidden_size" in node.attributes else products.shape(r)[2]
    _check_shapes(node, products, len(backward), batch, hidden, gates)
    if (lengths := node.optional(_LENGTHS)) is not None:
        holds = elementwise(lambda n: (n >= 0) & (cast(n, np.int64) <= position(steps)), lengths)
        node.check(holds, "a sequence length is negative, or longer than X")
    activations = gate_activations(node, default_activations, len(backward))
    return [
        Layer(node, products, n, backward[n], steps, batch, hidden, gates, activations[n])
        for n in range(len(backward))
    ]


def _check_shapes(
    node: Node, products: Products, directions: int, batch: Extent, hidden: Extent, gates: int
) -> None:
    state = (batch, directions, hidden) if node.flag("layout") else (directions, batch, hidden)
    expected: dict[str, Sequence[Extent]] = {
        "W": (directions, gates * hidden, node.input(_X).shape[2]),
        "R": (directions, gates * hidden, hidden),
        "B": (directions, 2 * gates * hidden),
        "sequence_lens": (batch,),
        "initial_h": state,
        "initial_c": state,
        "P": (directions, 3 * hidden),
    }
    for (name, shape), tensor in zip(expected.items(), node.inputs[_W:], strict=False):
        if tensor is not None:
            given = products.shape(tensor) if name in ("W", "R") else tensor.shape
            require(same_shape(given, shape), f"{name} must be {list(shape)}, not {list(given)}")


def _in_layout(node: Node, leading: Index, sample: Index) -> tuple[Index, Index]:
    return (sample, leading) if node.flag("layout") else (leading, sample)


def over_time(layer: Layer, cell: _Cell, projection: Tensor, states: int) -> Sequence[Tensor]:
    """The hidden state at every time, as [steps, batch, hidden], and then the last state."""
    has_lengths = layer.node.optional(_LENGTHS) is not None

    def counterpart(count: Index) -> Index:
        """The time of a step, which is also the step of a time."""
        return layer.steps - 1 - count if layer.backward else count

    def advance(step: Index, state: State) -> State:
        time = counterpart(step)
        following = cell(lambda b, n: projection[time, b, n], state)
        if not has_lengths:
            return following

        def updated(new: Tensor, old: Tensor) -> Tensor:
            return layer.units(lambda b, j: select(layer.is_within(time, b), new[b, j], old[b, j]))

        return list(map(updated, following, state))

    last, stack = _iterated(layer, advance, [layer.first_state(number) for number in range(states)])

    def output(time: Index, b: Index, j: Index) -> Expr:
        value = last[0][b, j] if stack is None else stack[counterpart(time), b, j]
        return select(layer.is_within(time, b), value, 0) if has_lengths else value

    def zero_if_empty(state: Tensor) -> Tensor:
        """ONNX leaves open the last state of a sample whose length is 0. ONNX Runtime gives zeros."""
        return layer.units(lambda b, j: select(equal(layer.node.input(_LENGTHS)[b], 0), 0, state[b, j]))

    history = compute((layer.steps, layer.batch, layer.hidden), output)
    return history, *(map(zero_if_empty, last) if has_lengths else last)


def _iterated(
    layer: Layer, advance: Callable[[Index, State], State], first: State
) -> tuple[State, Tensor | None]:
    """The last state, and the hidden state after every step if it took a loop."""
    if layer.steps in (0, 1):
        return advance(Index(), first) if layer.steps else first, None
    node = layer.node
    stem = f"{node.origin.name}/{'backward' if layer.backward else 'forward'}"
    step = step_below(layer.steps, stem)
    carried = tuple(placeholder(f"{stem}.state{n}", x.shape, x.dtype) for n, x in enumerate(first))
    following = advance(Index.of(step.extent), carried)
    names = {tensor: f"{stem}.next{number}" for number, tensor in enumerate(following)}
    given = set(filter(None, node.inputs))
    final = fold_constants(
        names, given, stem, Allowance(sum(x.values.nbytes for x in given if isinstance(x, Constant)))
    )
    origins = {tensor: node.origin for tensor in final.values() if not isinstance(tensor, Constant)}
    always = constant(True)
    outputs = (always, *(final[tensor] for tensor in following), final[following[0]])
    loop = repetition(stem, Program(carried, outputs, origins), step, layer.steps, [always, *first])
    return loop.results[1:-1], loop.results[-1]


def joined(node: Node, directions: Sequence[Sequence[Tensor]]) -> Sequence[Tensor]:
    """The outputs of the node, from those of each direction."""

    def history(x: Tensor) -> Tensor:
        steps, batch, hidden = x.shape
        if node.flag("layout"):
            return compute((batch, steps, 1, hidden), lambda b, t, _, j: x[t, b, j])
        return compute((steps, 1, batch, hidden), lambda t, _, b, j: x[t, b, j])

    def state(x: Tensor) -> Tensor:
        batch, hidden = x.shape
        if node.flag("layout"):
            return compute((batch, 1, hidden), lambda b, _, j: x[b, j])
        return compute((1, batch, hidden), lambda _, b, j: x[b, j])

    histories, *states = zip(*directions, strict=True)
    shift = node.integer("layout", 0)
    return [
        concatenate([history(x) for x in histories], 1 + shift),
        *(concatenate([state(x) for x in parts], shift) for parts in states),
    ]
