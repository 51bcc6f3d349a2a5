"""Collects the ONNX nodes that the converters emit, and tracks what each TFLite tensor has become.

Converters know only real numbers. The builder dequantises what they read and quantises what they return, so
a quantised operator becomes a standard quantised group, and later an integer operator.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.marks import REFERENCE_ROUNDING, SOURCE_OPERATOR, STANDALONE_QUANTIZER, SourceOperator
from togi.frontends.source import DamageError
from togi.frontends.tflite.conversion import Conversion
from togi.frontends.tflite.quantization import Arithmetic, arithmetic_of, bias_quantization, check_parameters
from togi.frontends.tflite.records import Operator, Subgraph, Tensor
from togi.frontends.tflite.variables import Resource, Scope, variable_name
from togi.specs import Array

OPSET = 21  # The first in which QuantizeLinear has 16 bits.

Operand = Tensor | ir.Value | Array | None
Attribute = int | float | str | bytes | Sequence[int] | Sequence[float] | Sequence[str] | ir.Attr

# A converter returns its outputs as values that it emitted, or as arrays where it folded a constant.
# It raises UnsupportedError with words that can follow the operator's kind, such as "with shuffled weights".
Result = ir.Value | Array
Stored = Result | Resource
Converter = Callable[["Builder", Operator], Result | Sequence[Stored]]

_VERBATIM_CONVERTERS: set[Converter] = set()


def verbatim(converter: Converter) -> Converter:
    """Marks a converter that reads and returns tensors as they are stored, whatever their scales."""
    _VERBATIM_CONVERTERS.add(converter)
    return converter


def int64s(integers: int | Sequence[int] | Array) -> Array:
    """Shapes, axes and indices, which are int32 in TFLite, as ONNX wants them."""
    return np.asarray(integers, np.int64)


class Builder:
    """For one use of one subgraph. `callers` are the indices of those that lead to it, and its own."""

    def __init__(
        self, conversion: Conversion, graph: ir.Graph, variables: Scope, callers: tuple[int, ...]
    ) -> None:
        self.conversion, self.graph, self.variables, self.callers = conversion, graph, variables, callers
        self.is_standard = conversion.is_standard
        self.source: SourceOperator | None = None
        """The operator of the outermost subgraph that is being converted."""
        self._home = graph
        self._name_prefix = ""
        self._values: dict[Tensor, ir.Value] = {}
        self._folded: dict[Tensor, Array] = {}
        self._resources: dict[Tensor, Resource] = {}
        self._float_weights: dict[Tensor, ir.Value] = {}
        self._dequantized: dict[Tensor, ir.Value] = {}
        self._arithmetic = Arithmetic.VERBATIM

    def for_subgraph(self, subgraph: Subgraph) -> "Builder":
        """One that adds to the same graph."""
        inner = Builder(self.conversion, self.graph, self.variables, (*self.callers, subgraph.index))
        inner.source = self.source
        return inner

    def for_body(self, role: str) -> "Builder":
        """One with a graph of its own, for a branch or a loop."""
        name = self.conversion.node_names.claim(f"{self._name_prefix}/{role}")
        body = Builder(self.conversion, ir.Graph([], [], nodes=[], name=name), Scope(), self.callers)
        body._name_prefix, body.source = name, self.source
        return body

    def body(self, inputs: Sequence[ir.Value], fill: Callable[[], Sequence[ir.Value]]) -> ir.Graph:
        """A graph of the nodes that `fill` emits, and with the outputs that it returns.

        Unlike that of `for_body`, it sees this builder's tensors, and must not assign to variables.
        """
        name = self.conversion.node_names.claim(f"{self._name_prefix}/body")
        for value in inputs:
            value.name = self.conversion.value_names.claim(value.name or f"{name}/input")
        body, around, known = ir.Graph(inputs, [], nodes=[], name=name), self.graph, dict(self._dequantized)
        self.graph = body
        try:
            body.outputs.extend(fill())
        finally:
            self.graph, self._dequantized = around, known
        return body

    def convert(self, operator: Operator, converter: Converter) -> None:
        self._name_prefix = operator.name
        self._arithmetic = (
            Arithmetic.VERBATIM if converter in _VERBATIM_CONVERTERS else arithmetic_of(operator)
        )
        check_parameters(operator, self._arithmetic)
        returned = converter(self, operator)
        results = [returned] if isinstance(returned, ir.Value | np.ndarray) else returned
        if len(results) != len(operator.outputs):
            raise DamageError(f"it has {len(operator.outputs)} outputs instead of {len(results)}")
        for tensor, result in zip(operator.outputs, results, strict=True):
            if self._holds_codes(tensor) and not isinstance(result, Resource):
                result = self._quantized(result, tensor, operator)
            self._define(tensor, result)

    def skip(self, operator: Operator) -> None:
        """Stands in for the outputs of an unsupported operator, so that later ones can still be tried."""
        for tensor in operator.outputs:
            self._values[tensor] = ir.Value(name=tensor.name)

    def bind(self, tensor: Tensor, stored: Stored) -> None:
        """Says what a tensor is, and leaves a value its name."""
        if tensor in self._values or tensor in self._folded or tensor in self._resources:
            raise DamageError(f"tensor '{tensor.name}' is written twice")
        if isinstance(stored, Resource):
            self._resources[tensor] = stored
        elif isinstance(stored, ir.Value):
            self._values[tensor] = stored
        else:
            self._folded[tensor] = stored

    def stored(self, tensor: Tensor) -> Stored:
        """For a verbatim converter: the tensor in a form that it can return, or hand to a subgraph."""
        if tensor in self._resources:
            return self._resources[tensor]
        return (
            self.constant(tensor)
            if self.is_constant(tensor) and not tensor.quantization
            else self.result(tensor)
        )

    def result(self, tensor: Tensor) -> ir.Value:
        """As it is stored. For a verbatim converter, or once all operators are converted."""
        self._arithmetic = Arithmetic.VERBATIM
        return self._value(tensor)

    def shape(self, tensor: Tensor) -> ir.Value:
        """Read from the tensor as it is stored, so that nothing is dequantised for its shape alone."""
        return self.emit("Shape", self._value(tensor))

    def stand_in(self, value: ir.Value, like: Tensor) -> Tensor:
        """A new tensor that holds `value`, for a converter that hands other operands on to another."""
        tensor = replace(like, data=None, is_variable=False)
        self.bind(tensor, value)
        return tensor

    def emit(self, op_type: str, *operands: Operand, **attributes: Attribute) -> ir.Value:
        return self.emit_many(op_type, 1, *operands, **attributes)[0]

    def emit_many(
        self, op_type: str, output_count: int, *operands: Operand, **attributes: Attribute
    ) -> Sequence[ir.Value]:
        return self.emit_node(op_type, output_count, operands, attributes)

    def emit_node(
        self,
        op_type: str,
        output_count: int,
        operands: Sequence[Operand],
        attributes: Mapping[str, Attribute],
    ) -> Sequence[ir.Value]:
        """`op_type` may start with a domain and two colons."""
        domain, op_type = op_type.split("::", 1) if "::" in op_type else ("", op_type)
        self.conversion.opsets.setdefault(domain, 1)
        name = self.conversion.node_names.claim(f"{self._name_prefix}/{op_type}")
        inputs = [self._input(operand, f"{name}/input_{i}") for i, operand in enumerate(operands)]
        while inputs and inputs[-1] is None:
            inputs.pop()
        outputs = [ir.Value(name=self.conversion.value_names.claim(name)) for _ in range(output_count)]
        self.graph.append(ir.node(op_type, inputs, attributes, domain=domain, outputs=outputs, name=name))
        self.graph[-1].meta[SOURCE_OPERATOR] = self.source
        return outputs

    def assign(self, variable: Tensor, stored: ir.Value) -> None:
        """Gives a variable the value that later operators, and the next inference, read."""
        if not variable.is_variable:
            raise DamageError(f"its state '{variable.name}' is not a variable")
        if variable in self._values:  # It is an input too.
            self._values[variable] = stored
        else:
            self.variables.written[self._variable(variable)] = stored
        self._dequantized.pop(variable, None)

    def dequantized(self, stored: Operand, like: Tensor) -> ir.Value:
        """For a verbatim converter: the numbers that values of the type and scale of `like` stand for."""
        if like.quantization is None:
            return self.emit("Identity", stored)
        return self._emit_linear("DequantizeLinear", stored, like)

    def initializer(self, name: str, array: Array) -> ir.Value:
        """Under `name`, or another if that is taken."""
        return self._initializer(self.conversion.value_names.claim(name), array)

    def is_constant(self, tensor: Tensor) -> bool:
        return tensor.data is not None or tensor in self._folded

    def constant(self, tensor: Tensor) -> Array:
        """The numbers that a constant stands for: quantised weights come back as float32."""
        if (stored := self._folded.get(tensor, tensor.data)) is None:
            raise UnsupportedError("with parameters that are computed at run time")
        return tensor.quantization.dequantize(stored) if tensor.quantization else stored

    def transposed(self, tensor: Tensor, permutation: Sequence[int]) -> ir.Value | Array:
        """Float weights are laid out anew here; anything else gets a Transpose node."""
        if self.is_constant(tensor) and self._arithmetic is Arithmetic.FLOAT and not _is_coded_matrix(tensor):
            return np.ascontiguousarray(self.constant(tensor).transpose(permutation))
        return self.emit("Transpose", tensor, perm=permutation)

    def bias(self, operator: Operator) -> Operand:
        """The third input. Integer kernels add it straight to their sums, whatever scale it declares."""
        bias = operator.optional_input(2)
        if bias is None or bias.data is None or (quantization := bias_quantization(operator)) is None:
            return bias
        narrow = bias.data.astype(np.int32)
        if not np.array_equal(narrow, bias.data):  # ONNX cannot dequantise int64.
            return quantization.dequantize(bias.data)
        return self.emit("DequantizeLinear", narrow, quantization.scale, axis=0)

    def indices(self, tensor: Tensor) -> ir.Value | Array:
        """An integer tensor as int64, whether it is constant or not."""
        if self.is_constant(tensor):
            return int64s(self.constant(tensor))
        return self.emit("Cast", tensor, to=ir.DataType.INT64)

    def _define(self, tensor: Tensor, result: Stored) -> None:
        if isinstance(result, ir.Value):
            result.name = self._name_of(tensor)
        if tensor.is_variable and isinstance(result, ir.Value):
            self.assign(tensor, result)
        else:
            self.bind(tensor, result)

    def _name_of(self, tensor: Tensor) -> str:
        """Only the names of the subgraph by which the model is entered are set aside."""
        return tensor.name if len(self.callers) == 1 else self.conversion.value_names.claim(tensor.name)

    def _variable(self, tensor: Tensor) -> str:
        name = variable_name(self.callers[-1], tensor)
        self.conversion.store.describe(name, tensor)
        return name

    def _input(self, operand: Operand, name_if_new: str) -> ir.Value | None:
        if isinstance(operand, Tensor):
            return self._real(operand) if self._holds_codes(operand) else self._value(operand)
        if isinstance(operand, np.ndarray):
            return self.initializer(name_if_new, operand)
        return operand

    def _value(self, tensor: Tensor) -> ir.Value:
        """The tensor as it is stored, unless it is a quantised constant among floats."""
        if tensor.data is not None and tensor.quantization and self._is_read_as_float(tensor):
            if tensor not in self._float_weights:
                self._float_weights[tensor] = self._real_weights(tensor)
            return self._float_weights[tensor]
        if tensor not in self._values:
            if tensor.is_variable:
                return self.variables.read(self._variable(tensor))
            if not self.is_constant(tensor):
                raise DamageError(f"tensor '{tensor.name}' is read before anything writes it")
            stored = self._folded[tensor] if tensor.data is None else tensor.data
            self._values[tensor] = self._initializer(self._name_of(tensor), stored)
        return self._values[tensor]

    def _real_weights(self, weights: Tensor) -> ir.Value:
        if _is_coded_matrix(weights):
            assert weights.data is not None
            return self._emit_linear("DequantizeLinear", weights.data, weights)
        return self.initializer(f"{weights.name}/real", self.constant(weights))

    def _is_read_as_float(self, weights: Tensor) -> bool:
        return self._arithmetic is not Arithmetic.VERBATIM and not self._holds_codes(weights)

    def _holds_codes(self, tensor: Tensor) -> bool:
        return self._arithmetic is Arithmetic.QUANTIZED and tensor.is_quantized

    def _real(self, tensor: Tensor) -> ir.Value:
        if tensor not in self._dequantized:
            self._dequantized[tensor] = self._emit_linear("DequantizeLinear", self._value(tensor), tensor)
        return self._dequantized[tensor]

    def _quantized(self, real: Result, tensor: Tensor, operator: Operator) -> ir.Value:
        value = self._emit_linear("QuantizeLinear", real, tensor)
        if operator.kind == "QUANTIZE" and not operator.input(0).is_quantized:
            self.graph[-1].metadata_props[STANDALONE_QUANTIZER] = "true"
        elif tensor.dtype == ir.DataType.INT16:  # All of LiteRT's kernel sets share the reference's results.
            self.graph[-1].metadata_props[REFERENCE_ROUNDING] = "true"
        return value

    def _emit_linear(self, op_type: str, operand: Operand, tensor: Tensor) -> ir.Value:
        assert tensor.quantization is not None
        axis = tensor.quantization.axis
        shape = () if axis is None else (-1,)
        scale = tensor.quantization.scale.reshape(shape)
        zero_point = tensor.quantization.zero_point.astype(tensor.dtype.numpy()).reshape(shape)
        return self.emit(op_type, operand, scale, zero_point, **({} if axis is None else {"axis": axis}))

    def _initializer(self, name: str, array: Array) -> ir.Value:
        content = (ir.StringTensor if array.dtype.kind == "O" else ir.Tensor)(array, name=name)
        value = ir.val(name, content.dtype, array.shape, const_value=content)
        self._home.register_initializer(value)
        return value


def _is_coded_matrix(weights: Tensor) -> bool:
    """Its codes stay in the graph, since a layer of few rows is faster for reading those."""
    return weights.data is not None and weights.is_quantized and weights.rank == 2
