"""Caffe2's table of named blobs, in which a read means the latest write. It decides which are inputs."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from togi.errors import LimitError, ModelError, UnsupportedError
from togi.frontends.caffe2.builder import Builder, constant, dtype_of, known
from togi.frontends.caffe2.inputs import Declaration, is_placeholder
from togi.frontends.caffe2.records import Net, Operator
from togi.frontends.signature import QUANTIZATION
from togi.frontends.source import DamageError
from togi.limits import Allowance
from togi.specs import Array, Quantization

Types = Sequence[type[np.generic]]
FLOATS: Types = (np.float32,)
INDICES: Types = (np.int64, np.int32)
LENGTHS: Types = (np.int32, np.int64)

# A converter returns its leading outputs, and may leave out those that nothing wants.
# It raises UnsupportedError with words that can follow the operator's kind, such as "in training mode".
Result = ir.Value | Array
Converter = Callable[[Builder, "Call"], Result | Sequence[Result]]


class MissingWeightsError(Exception):
    """Its argument is the name of the blob."""


def quantization_of(value: ir.Value) -> Quantization | None:
    return value.meta.get(QUANTIZATION)


def linear_parameters(quantization: Quantization, dtype: np.dtype[np.generic]) -> tuple[Array, Array]:
    return np.array(quantization.scale, np.float32), np.array(quantization.zero_point, dtype)


class Workspace:
    def __init__(
        self, converters: Mapping[str, Converter], declared: Mapping[str, Declaration], allowance: Allowance
    ) -> None:
        self.builder, self.allowance = Builder(), allowance
        self.inputs: dict[str, ir.Value] = {}
        self.unsupported: defaultdict[str, list[str]] = defaultdict(list)
        """The names of the operators, by what is said about them."""
        self.is_initializing = False
        self._converters = converters
        self._declared = declared
        self._written: dict[str, ir.Value] = {}
        self._filled: dict[str, ir.Value] = {}
        self._placeholders: dict[str, ir.Value] = {}

    def initialize(self, net: Net) -> None:
        """What the user declares is an input, even if the init net fills it."""
        self.is_initializing = True
        self.run(net)
        self.is_initializing = False
        self._filled = {name: value for name, value in self._written.items() if name not in self._declared}
        self._written = {}
        for name, writer in {name: each for each in net.operators for name in each.outputs}.items():
            if name in self._filled and is_placeholder(writer):
                self._placeholders[name] = self._filled.pop(name)

    def run(self, net: Net) -> None:
        for operator in net.operators:
            try:
                self._convert(operator)
            except LimitError:
                raise
            except UnsupportedError as condition:
                self.unsupported[f"{operator.kind} {condition}".strip()].append(operator.name)
                self._skip(operator)
            except (DamageError, ModelError, ValueError, OverflowError) as error:
                if not self.unsupported:  # After that, a stand-in may be the cause.
                    kind = ModelError if isinstance(error, ModelError) else DamageError
                    raise kind(f"{operator.kind} '{operator.name}': {error}") from error
                self._skip(operator)

    def run_branch(self, net: Net, outputs: Sequence[str]) -> list[ir.Value]:
        around = dict(self._written)
        try:
            self.run(net)
            return [self.output(name) for name in outputs]
        finally:
            self._written = around

    def output(self, name: str) -> ir.Value:
        if not self._holds(name):
            raise DamageError(f"nothing writes '{name}'")
        return self.read(name, FLOATS)

    def read(self, name: str, types: Types) -> ir.Value:
        if value := self._written.get(name) or self.inputs.get(name) or self._filled.get(name):
            return value
        if self.is_initializing:
            raise DamageError(f"'{name}' is read before anything writes it")
        return self._new_input(name, self._declared.get(name, Declaration()), types)

    def read_weights(self, name: str, types: Types) -> ir.Value:
        if self._holds(name):
            return self.read(name, types)
        if name not in self._placeholders:  # A single zero is a bias too.
            raise MissingWeightsError(name)
        return self._placeholders[name]

    def read_feed(self, name: str, types: Types) -> ir.Value:
        if (example := self._filled.pop(name, None)) and name not in self._written:
            shape = None if (array := known(example)) is None else array.shape
            return self._new_input(name, Declaration(shape), types)
        return self.read(name, types)

    def _holds(self, name: str) -> bool:
        return any(name in table for table in (self._written, self.inputs, self._filled, self._declared))

    def _new_input(self, name: str, declaration: Declaration, types: Types) -> ir.Value:
        shape = None if declaration.shape is None else ir.Shape(declaration.shape)
        self.inputs[name] = ir.val(name, ir.DataType.from_numpy(declaration.dtype(types)), shape)
        return self.inputs[name]

    def _convert(self, operator: Operator) -> None:
        if operator.kind not in self._converters:
            raise UnsupportedError
        self.builder.prefix = operator.name
        returned = self._converters[operator.kind](self.builder, Call(**vars(operator), workspace=self))
        results = [returned] if isinstance(returned, ir.Value | np.ndarray) else returned
        if wanted := next(filter(None, operator.outputs[len(results) :]), None):
            raise UnsupportedError(f"whose output {operator.outputs.index(wanted)} is read")
        for name, result in zip(operator.outputs, results, strict=False):
            if name:
                value = result if isinstance(result, ir.Value) else constant(result, name)
                if value.producer() and value not in map(self._written.get, operator.inputs):
                    value.name = name
                self._written[name] = value

    def _skip(self, operator: Operator) -> None:
        """Stands in for the outputs, so that later operators can still be tried."""
        self._written |= {name: ir.val(name, ir.DataType.FLOAT) for name in operator.outputs}


@dataclass(frozen=True)
class Call(Operator):
    """An operator with access to its operands. Converters see real numbers: Int8 blobs are dequantised.

    `types` are those that an operand may have. The first is that of an input for which nothing says.
    """

    workspace: Workspace

    def input(self, position: int, types: Types = FLOATS) -> ir.Value:
        return self._real(self.stored(position, types))

    def all_inputs(self) -> list[ir.Value]:
        """For operands that share one type."""
        first = self.input(0)
        return [first, *(self.input(n, [dtype_of(first).type]) for n in range(1, len(self.inputs)))]

    def stored(self, position: int, types: Types = FLOATS) -> ir.Value:
        """An Int8 blob stays one."""
        return self.workspace.read(self._name(position), types)

    def indices(self, position: int, types: Types = INDICES) -> ir.Value:
        return self.workspace.builder.cast(self.input(position, types), np.int64)

    def weights(self, position: int, types: Types = FLOATS) -> ir.Value:
        """An operand whose absence from the init net is a fault, and does not make it an input."""
        return self._real(self.workspace.read_weights(self._name(position), types))

    def optional_weights(self, position: int) -> ir.Value | None:
        return self.weights(position) if position < len(self.inputs) else None

    def feed(self, position: int, types: Types = FLOATS) -> ir.Value:
        """An operand that is never a weight. What the init net has for it is only an example."""
        return self._real(self.workspace.read_feed(self._name(position), types))

    def wants(self, position: int) -> bool:
        """Whether this output, or a later one, is read."""
        return any(self.outputs[position:])

    def _name(self, position: int) -> str:
        if position >= len(self.inputs):
            raise DamageError(f"it has {len(self.inputs)} input(s), and needs at least {position + 1}")
        return self.inputs[position]

    def _real(self, value: ir.Value) -> ir.Value:
        if (quantization := quantization_of(value)) is None:
            return value
        parameters = linear_parameters(quantization, dtype_of(value))
        return self.workspace.builder.emit("DequantizeLinear", value, *parameters)
