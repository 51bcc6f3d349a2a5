"""A whole graph as declarations."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import onnx_ir as ir

from togi import ops
from togi.errors import ModelError, UnsupportedError
from togi.graph.folding import fold_constants
from togi.graph.nodes import needed_nodes, operator_name
from togi.graph.quantized import with_integer_operators
from togi.graph.support import check_supported
from togi.graph.values import array_of, attribute_value, is_fixed, placeholder_for
from togi.ops.node import require
from togi.specs import Rounding
from togi.tensor import Check, Computed, Constant, Origin, Program, Tensor, constant
from togi.tensor.traversal import walk


def declare_model(
    model: ir.Model, shapes: Mapping[str, tuple[int, ...]], rounding: Rounding = "fast"
) -> Program:
    """The model's outputs in terms of its inputs. Whatever depends on constants alone is evaluated here.

    `shapes` gives the inputs' shapes by name, and may leave out those that the model fixes.

    Raises:
        ModelError: The shapes, types or attributes of a node are inconsistent.
        UnsupportedError: The model needs an operator, or a form of one, that togi lacks.
    """
    check_supported(model)
    model = with_integer_operators(model, rounding)
    graph = model.graph
    inputs = {value: placeholder_for(value, shapes.get(value.name or "")) for value in graph.inputs}
    nodes = needed_nodes(graph)
    wanted = {*graph.outputs, *(value for node in nodes for value in node.inputs if value is not None)}
    declarations = _Declarations(inputs, wanted, model.opset_imports.get("", 0))
    for node in nodes:
        with _blaming(f"{operator_name(node)} node '{node.name}'"):
            declarations.add(node)
    outputs = []
    for value in graph.outputs:
        with _blaming(f"Output '{value.name}'"):
            outputs.append(declarations.tensor_of(value))
            _check_against_declared(outputs[-1], value)
    return Program(tuple(inputs.values()), tuple(outputs), declarations.origins, tuple(declarations.checks))


class _Declarations:
    def __init__(self, inputs: Mapping[ir.Value, Tensor], wanted: set[ir.Value], opset: int) -> None:
        self.origins: dict[Tensor, Origin] = {}
        self.checks: list[Check] = []
        self._tensors = dict(inputs)
        self._wanted = wanted
        self._opset = opset

    def tensor_of(self, value: ir.Value) -> Tensor:
        if value not in self._tensors:
            if value.const_value is None:
                raise ModelError(f"nothing produces '{value.name}'")
            self._tensors[value] = constant(array_of(value.const_value), value.name or "")
        return self._tensors[value]

    def add(self, node: ir.Node) -> None:
        view = self._view(node)
        results = dict(zip(node.outputs, ops.declare(view), strict=False))
        for position, value in enumerate(node.outputs):
            if value not in self._wanted:
                results.pop(value, None)
            elif value not in results:
                raise UnsupportedError(f"its output {position} ('{value.name}') is not supported")

        origin = Origin(node.name or "", operator_name(node))
        names = {tensor: value.name or origin.name for value, tensor in results.items()}
        names |= {check.failed: f"{origin.name}.check" for check in view.checks}
        final = fold_constants(names, {tensor for tensor in view.inputs if tensor is not None}, origin.name)
        for check in view.checks:
            if isinstance(failed := final[check.failed], Constant):
                require(not failed.values, check.message)
            else:
                self.checks.append(Check(failed, f"{origin.operator} node '{origin.name}': {check.message}."))
        for tensor in final.values():
            if not isinstance(tensor, Constant):
                _check_native(tensor)
                self.origins[tensor] = origin
        self._tensors.update((value, final.get(tensor, tensor)) for value, tensor in results.items())

    def _view(self, node: ir.Node) -> ops.Node:
        inputs = [None if value is None else self.tensor_of(value) for value in node.inputs]
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = {name: attribute_value(attribute) for name, attribute in node.attributes.items()}
        output_count = max((n + 1 for n, value in enumerate(node.outputs) if value.name != ""), default=0)
        return ops.Node(operator_name(node), self._opset, attributes, tuple(inputs), output_count)


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"{culprit}: {error}.") from None
    except MemoryError:
        raise UnsupportedError(f"{culprit}: its constants do not fit in memory.") from None


def _check_native(tensor: Tensor) -> None:
    """Constants of any type fold, but generated code has only these types."""
    dtypes = [expr.dtype for expr in walk(tensor.body)] if isinstance(tensor, Computed) else [tensor.dtype]
    for dtype in dtypes:
        if dtype.kind not in "biu" and dtype != np.float32:
            raise UnsupportedError(f"{dtype} is supported for constants only; export the model in float32")


def _check_against_declared(tensor: Tensor, value: ir.Value) -> None:
    if value.dtype not in (None, ir.DataType.UNDEFINED) and value.dtype != ir.DataType.from_numpy(
        tensor.dtype
    ):
        raise ModelError(
            f"the model declares type {str(value.dtype).lower()}, but its nodes give {tensor.dtype}"
        )
    if value.shape is None:
        return
    if len(value.shape) != tensor.rank or any(
        is_fixed(declared) and declared != extent
        for declared, extent in zip(value.shape, tensor.shape, strict=True)
    ):
        raise ModelError(f"the model declares shape {value.shape}, but its nodes give {list(tensor.shape)}")
