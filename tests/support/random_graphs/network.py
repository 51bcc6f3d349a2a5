"""A graph with the values that it takes in each of a few calls, and a builder that runs each new node."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from onnx import helper, numpy_helper

from support.drawing import Draw
from support.graphs import value_info
from support.peers import onnxruntime_runner

_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
_LARGEST_TENSOR = 40_000


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    arrays: tuple
    """One for each call."""

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def lengths(self):
        """For each axis, its length in each call."""
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    @property
    def shape(self):
        """An axis whose length changes from call to call is free, and is named after its lengths."""
        return [n[0] if len(set(n)) == 1 else "n" + "_".join(map(str, n)) for n in self.lengths]

    @property
    def range(self):
        return min(float(x.min()) for x in self.arrays), max(float(x.max()) for x in self.arrays)

    @property
    def magnitude(self):
        return max(map(abs, self.range))

    def least(self, axis):
        return min(self.lengths[axis])


@dataclass(frozen=True)
class Network:
    nodes: tuple
    constants: dict
    values: dict
    """By name. Whatever is read and not computed is an input."""
    outputs: tuple

    @property
    def inputs(self):
        known = {"", *self.constants, *(name for node in self.nodes for name in node.output)}
        return [self.values[name] for name in self._read if name not in known]

    @property
    def calls(self):
        """The feeds of each."""
        names, arrays = zip(*((x.name, x.arrays) for x in self.inputs), strict=True)
        return [dict(zip(names, call, strict=True)) for call in zip(*arrays, strict=True)]

    def model(self):
        read = self._read
        graph = helper.make_graph(
            self.nodes,
            "random",
            [value_info(x.name, x.dtype, x.shape) for x in self.inputs],
            [helper.make_empty_tensor_value_info(name) for name in self.outputs],
            [numpy_helper.from_array(x, name) for name, x in self.constants.items() if name in read],
        )
        return helper.make_model(graph, opset_imports=_OPSETS, ir_version=10)

    def suits_onnxruntime(self):
        try:
            onnxruntime_runner(self.model())
        except Exception as error:
            if "ShapeInferenceError" not in str(error):
                raise
            return False
        return True

    def pruned(self):
        """Without the nodes that no output needs."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        return replace(self, nodes=tuple(reversed(nodes)))

    @property
    def _read(self):
        return dict.fromkeys(name for node in self.nodes for name in node.input)


class UnfitError(Exception):
    """The node is invalid for its operands, or its result would test little or cost much."""


class Builder(Draw):
    """ONNX Runtime runs each node as it is added, so that no layer needs a rule for its shape."""

    def __init__(self, seed):
        super().__init__(seed)
        self.calls = self.one_of([1, 1, 3])
        self.results = []
        """Those of whole layers, which later ones may read."""
        self._nodes, self._constants, self._values = [], {}, {}
        self._numbers = itertools.count()

    def network(self, outputs):
        names = tuple(dict.fromkeys(y.name for y in outputs))
        return Network(tuple(self._nodes), self._constants, self._values, names).pruned()

    def noise(self, *shape, scale=1.0):
        return np.asarray(self.random.standard_normal(shape) * scale, np.float32)

    def length(self, low, high, free=0.0):
        """One for each call. They are all the same unless the axis is drawn as `free`."""
        if self.chance(free):
            return tuple(self.integer(low, high) for _ in range(self.calls))
        return (self.integer(low, high),) * self.calls

    def feed(self, lengths, make=None):
        """A new input. Each of `lengths` is a number, or one for each call."""
        shapes = ([n if isinstance(n, int) else n[call] for n in lengths] for call in range(self.calls))
        return self._named("x", [(make or self.noise)(*shape) for shape in shapes])

    def add(self, operator, *operands, results=1, **attributes):
        """An operand is a `Value`, a constant, or None if it is absent."""
        names = [f"t{next(self._numbers)}" for _ in range(results)]
        node = helper.make_node(operator, map(self._operand, operands), names, names[0], **attributes)
        alone = Network((node,), self._constants, self._values, tuple(names))
        try:
            run = onnxruntime_runner(alone.model())
            calls = [run(feeds) for feeds in alone.calls]
        except Exception as error:  # ONNX Runtime's errors have no base of their own.
            raise UnfitError(f"{operator}: {error}") from None
        for array in (array for call in calls for array in call.values()):
            if not 0 < array.size <= _LARGEST_TENSOR or not np.isfinite(array).all():
                raise UnfitError(f"{operator} gives an empty, large or infinite result")
        self._nodes.append(node)
        values = [Value(name, tuple(call[name] for call in calls)) for name in names]
        self._values.update(zip(names, values, strict=True))
        return values if results > 1 else values[0]

    def _operand(self, operand):
        if operand is None or isinstance(operand, Value):
            return operand.name if operand else ""
        self._constants[name := f"c{next(self._numbers)}"] = (
            np.array(operand, np.float32) if type(operand) is float else np.asarray(operand)
        )
        return name

    def _named(self, prefix, arrays):
        value = Value(f"{prefix}{next(self._numbers)}", tuple(arrays))
        self._values[value.name] = value
        return value
