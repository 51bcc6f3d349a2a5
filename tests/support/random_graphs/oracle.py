"""Says whether a network's outputs are right, by ONNX Runtime and by what rounding can do to them.

No fixed tolerance suits every graph: a division magnifies an error, and a last bit can tip a quantised value
into the next step, which then spreads. So where outputs are not plainly ONNX Runtime's, it runs the graph
again and again with each rounded value *shaken* at random, and each element must lie among those runs'.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from onnx import helper

from support.peers import onnxruntime_runner
from support.random_graphs.quantizing import MOVING

ROUNDING = 2.0**-16
"""What one operator may be off by: 128 ulps, which covers a sum in any order and Winograd's F(4, 3)."""

EXACT = MOVING | {"Abs", "ArgMax", "Cast", "Clip", "Floor", "GlobalMaxPool", "Greater", "Identity", "Less"}
EXACT |= {"Max", "Min", "Neg", "ReduceMax", "ReduceMin", "Relu", "Shape", "TopK", "Where"}
_INTEGER = {"ConvInteger", "DynamicQuantizeLinear", "MatMulInteger", "QuantizeLinear"}
# These err by a share of each result. Sums and approximations err by a share of their largest value.
_ROUNDED_ONCE = {"Add", "DequantizeLinear", "Div", "Exp", "LeakyRelu", "Mul", "Pow", "PRelu", "Reciprocal"}
_ROUNDED_ONCE |= {"Sqrt", "Sub"}

# In steps of a quantised result. A linear Resize has weights of 11 bits, and LiteRT's kernels round twice.
_RESIZE_STEPS, _REFERENCE_STEPS = 0.25, 1.0
_SHAKES = 8, 56, 448


class Oracle:
    def __init__(self, network, spelled_out, rounding):
        """`spelled_out` is the same network with no QLinear operator, since those cannot be shaken."""
        self._spelled_out, self._rounding = spelled_out, rounding
        self._run = onnxruntime_runner(network.model())

    def is_plainly_right(self, feeds, outputs):
        """Integers are equal, and floats within one operator's rounding."""
        expected = self._run(feeds)
        for (name, wanted), found in zip(expected.items(), outputs, strict=True):
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), (
                f"'{name}' is {found.dtype}{found.shape}, and not {wanted.dtype}{wanted.shape}"
            )
        return all(map(_is_close, outputs, expected.values()))

    def assert_within_rounding(self, feeds, outputs):
        """Each element's range over the shaken runs is widened by a quarter on each side."""
        # The run that is not shaken counts too, since the largest of many shaken values is always too large.
        first = onnxruntime_runner(self._spelled_out.model())(feeds)
        lows, highs = ([y.astype(np.float64) for y in first.values()] for _ in range(2))
        for shakes in _SHAKES:
            for _ in range(shakes):
                for low, high, y in zip(lows, highs, self._shaken(feeds).values(), strict=True):
                    np.fmin(low, y, low)
                    np.fmax(high, y, high)
            faults = list(filter(None, map(_stray_elements, first, outputs, lows, highs)))
            if not faults:
                return
        raise AssertionError("; ".join(faults))

    @cached_property
    def _shaken(self):
        return onnxruntime_runner(_with_shaking(self._spelled_out, self._rounding).model())


def _is_close(found, wanted):
    if wanted.dtype.kind != "f":
        return np.array_equal(found, wanted)
    return bool(np.all(np.abs(found - wanted) <= ROUNDING * np.abs(wanted).max()))


def _stray_elements(name, found, low, high):
    margin = (high - low) / 4
    if not (stray := ~((low - margin <= found) & (found <= high + margin))).any():
        return None
    at = tuple(map(int, np.argwhere(stray)[0]))
    return (
        f"{stray.sum()} of {stray.size} elements of '{name}' are wrong, "
        f"such as {found[at]} at {at}, which should be from {low[at]:.7g} to {high[at]:.7g}"
    )


def _with_shaking(network, rounding):
    nodes, constants, shaken = [], network.constants | {}, {}

    def shake(name, operator, low, high):
        noise, result = f"{name}/noise{len(nodes)}", f"{name}/shaken{len(nodes)}"
        spread = {"low": float(low), "high": float(high), "seed": float(len(nodes) + 1)}
        nodes.append(helper.make_node("RandomUniformLike", [name], [noise], **spread))
        nodes.append(helper.make_node(operator, [name, noise], [result]))
        return result

    def in_proportion(name):
        return shake(name, "Mul", 1 - ROUNDING, 1 + ROUNDING)

    shaken |= {x.name: in_proportion(x.name) for x in network.inputs if x.dtype == np.float32}
    resized = {node.output[0] for node in network.nodes if node.op_type == "Resize"}
    for node in network.nodes:
        inputs = [shaken.get(name, name) for name in node.input]
        if node.op_type == "QuantizeLinear" and rounding == "reference":
            error = _REFERENCE_STEPS * constants[node.input[1]]
            inputs[0] = shake(inputs[0], "Add", -error, error)
        nodes.append(copy := helper.make_node(node.op_type, inputs, node.output))
        copy.attribute.extend(node.attribute)
        for name in node.output if node.op_type not in EXACT | _INTEGER else ():
            if node.op_type in _ROUNDED_ONCE:
                shaken[name] = in_proportion(name)
            else:
                error = ROUNDING * _largest_value(node, network.values)
                if name in resized and f"{node.input[0]}/s" in constants:
                    error += _RESIZE_STEPS * constants[f"{node.input[0]}/s"]
                shaken[name] = shake(name, "Add", -error, error)
    outputs = tuple(shaken.get(name, name) for name in network.outputs)
    return replace(network, nodes=tuple(nodes), outputs=outputs)


def _largest_value(node, values):
    """A sum that cancels has had partial sums that grow as the root of its terms."""
    x, y = values.get(node.input[0]), values[node.output[0]]
    if x is None:
        return y.magnitude
    terms = x.arrays[0].size / y.arrays[0].size if node.op_type == "ReduceSum" else 1
    return max(y.magnitude, x.magnitude * math.sqrt(terms))
