"""A whole graph as declarations."""

import itertools
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import onnx_ir as ir

from togi import ops
from togi.errors import ModelError, UnsupportedError
from togi.frontends import may_draw, random_state_of, variable_of
from togi.graph.control import CONTROL_OPERATORS, Site
from togi.graph.counts import declare_equating_counts
from togi.graph.custom import declarer_of
from togi.graph.definitions import definition_of, has_definition
from togi.graph.nodes import needed_nodes, nested_nodes, operator_name
from togi.graph.quantized import with_integer_operators
from togi.graph.spellings import with_single_operators
from togi.graph.support import check_supported
from togi.graph.values import array_of, attribute_value, is_fixed, placeholder_for
from togi.limits import Allowance, check_body_copies, within_memory
from togi.ops import Typed
from togi.ops.narrow import decoded, encoded, is_narrow
from togi.ops.node import NotConstantError, require
from togi.ops.patterns import elementwise
from togi.ops.shapes import same_shape
from togi.specs import Array, DType, Rounding
from togi.tensor import Check, Computed, Constant, Extent, Lengths, Origin, Program, Symbol, Tensor, constant
from togi.tensor.extent import DataDependentError, pin, symbols_of
from togi.tensor.folding import fold_constants
from togi.tensor.traversal import walk


def declare_model(
    model: ir.Model, shapes: Mapping[str, tuple[int, ...]], rounding: Rounding = "fast"
) -> Program:
    """The model's outputs in terms of its inputs. Whatever depends on constants alone is evaluated here.

    `shapes` gives the inputs' shapes by name, and may leave out those that the model fixes. Inputs and
    outputs of a narrow type, such as float16, are declared as the unsigned integers that hold their bits.

    Raises:
        ModelError: The shapes, types or attributes of a node are inconsistent.
        UnsupportedError: The model needs an operator, or a form of one, that togi lacks.
    """
    return declare_with_types(model, shapes, rounding)[0]


def declare_with_types(
    model: ir.Model, shapes: Mapping[str, tuple[int, ...]], rounding: Rounding = "fast"
) -> tuple[Program, list[DType]]:
    """As `declare_model`, with the type that each output has in the model, narrow or not."""
    return declare_prepared(prepared(model, rounding), shapes, {})


def prepared(model: ir.Model, rounding: Rounding | None) -> ir.Model:
    """The model after the rewrites that do not depend on shapes."""
    check_supported(model)
    return with_single_operators(with_integer_operators(model, rounding))


def declare_prepared(
    model: ir.Model, shapes: Mapping[str, Sequence[Extent]], values: Mapping[str, Array]
) -> tuple[Program, list[DType]]:
    """The inputs in `values` stay inputs of the program, but are read as those constants."""
    graph = model.graph
    inputs = {value: placeholder_for(value, shapes.get(value.name or "")) for value in graph.inputs}
    declarations = _Declarations()
    for value, tensor in inputs.items():
        known = values.get(tensor.name)
        declarations.receive(
            value, tensor if known is None else constant(known.view(tensor.dtype), tensor.name)
        )
    if state := random_state_of(graph):
        declarations.random_state = inputs[state]
    declarations.add_graph(graph, graph.outputs, _Scope(model.opset_imports))
    outputs = []
    for value in graph.outputs:
        with _blaming(f"Output '{value.name}'"):
            _check_against_declared(declarations.typed(value), value)
            outputs.append(declarations.deliver(value))
    program = Program(
        tuple(inputs.values()),
        tuple(outputs),
        declarations.origins,
        tuple(declarations.checks),
        declarations.counts,
    )
    return program, [declarations.typed(value).dtype for value in graph.outputs]


@dataclass(frozen=True)
class _Scope:
    """What a node means depends on the model, or on the definition of an operator, in which it stands."""

    opsets: Mapping[str, int]
    arguments: Mapping[str, ir.Attr] = field(default_factory=dict)
    caller: Origin | None = None

    def attributes(self, node: ir.Node) -> dict[str, ir.Attr]:
        return {
            name: self.arguments[attribute.ref_attr_name] if attribute.ref_attr_name else attribute
            for name, attribute in node.attributes.items()
            if not attribute.ref_attr_name or attribute.ref_attr_name in self.arguments
        }

    def origin(self, node: ir.Node) -> Origin:
        return self.caller or Origin(node.name or "", operator_name(node))

    def name(self, value: ir.Value) -> str:
        return f"{self.caller.name}/{value.name}" if self.caller else value.name or ""


class _Declarations:
    """Those of the model, or of a body, which shares the values in scope with what is `around` it."""

    def __init__(self, around: "_Declarations | None" = None) -> None:
        self.origins: dict[Tensor, Origin] = {}
        self.checks: list[Check] = []
        self.counts: dict[Symbol, Tensor] = {}
        self.deciders: dict[Symbol, Tensor] = around.deciders if around else {}
        self.steps: list[Symbol] = [*around.steps] if around else []
        self.random_state: Tensor | None = around.random_state if around else None
        self._draws: Counter[str] = around._draws if around else Counter()
        self._values: dict[ir.Value, Typed | None] = around._values if around else {}
        self._wanted: set[ir.Value | None] = around._wanted if around else set()
        self._allowance: Allowance = around._allowance if around else Allowance()
        self._copies: Counter[ir.Graph] = around._copies if around else Counter()
        self._is_body = around is not None

    def receive(self, value: ir.Value, tensor: Tensor) -> None:
        dtype = value.dtype.numpy() if value.dtype else tensor.dtype
        if is_narrow(dtype):
            unpacked = elementwise(lambda bits: decoded(bits, dtype), tensor)
            tensor = self.settle({unpacked: f"{tensor.name}.wide"}, {tensor}, Origin(tensor.name, "Cast"))[0]
        self._values[value] = Typed(tensor, dtype)

    def deliver(self, value: ir.Value) -> Tensor:
        result, name = self.typed(value), value.name or ""
        if not is_narrow(result.dtype):
            return result.tensor
        packed = elementwise(lambda x: encoded(x, result.dtype), result.tensor)
        return self.settle({packed: f"{name}.bits"}, {result.tensor}, Origin(name, "Cast"))[0]

    def typed(self, value: ir.Value) -> Typed:
        if (found := self._optional(value)) is None:
            raise ModelError(f"nothing produces '{value.name}'")
        return found

    def add_graph(self, graph: ir.Graph, outputs: Sequence[ir.Value], scope: _Scope) -> None:
        nodes = needed_nodes(graph, outputs)
        self._wanted.update(outputs)
        self._wanted.update(
            v for node in nodes for reader in (node, *nested_nodes(node)) for v in reader.inputs
        )
        for node in nodes:
            name = operator_name(node)
            with _blaming(f"{name} in its definition" if scope.caller else f"{name} node '{node.name}'"):
                results = self._results_or_pins(node, scope)
                for position, value in enumerate(node.outputs):
                    if value in self._wanted and value not in results:
                        raise UnsupportedError(f"its output {position} ('{value.name}') is not supported")
                self._values.update(results)

    def add_check(self, check: Check, origin: Origin) -> None:
        # One that is bound to fail is no fault of the model in a body that may never run.
        if isinstance(check.failed, Constant) and not (self._is_body and check.failed.values):
            require(not check.failed.values, check.message)
        else:
            self.checks.append(
                Check(check.failed, f"{origin.operator} node '{origin.name}': {check.message}.")
            )

    def _results_or_pins(self, node: ir.Node, scope: _Scope) -> dict[ir.Value, Typed]:
        """What fails for formulas may work for numbers. If not, the message should have numbers in it."""
        try:
            return self._results(node, scope)
        except NotConstantError as error:
            error.node = node.name
            raise
        except (ModelError, UnsupportedError) as error:
            symbols: set[Symbol] = set()
            for operand in filter(None, map(self._optional, filter(None, node.inputs))):
                tensor = operand.tensor
                symbols |= tensor.symbols if isinstance(tensor, Lengths) else symbols_of(*tensor.shape)
            if decided := symbols & self.deciders.keys():
                earliest = min(decided, key=lambda symbol: symbol.serial)
                raise NotConstantError(str(error), self.deciders[earliest]) from None
            # A body that needs the number of its step is unrolled, for which nothing has to be pinned.
            if not (self._is_body and isinstance(error, DataDependentError)):
                pin(symbols)
            raise

    def _results(self, node: ir.Node, scope: _Scope) -> dict[ir.Value, Typed]:
        operands = [None if value is None else self._optional(value) for value in node.inputs]
        while operands and operands[-1] is None:
            operands.pop()
        if operator_name(node) in CONTROL_OPERATORS:
            return self._control(node, operands, scope)
        if operator_name(node) not in ops.supported_operators() and has_definition(node):
            return self._expand(node, operands, scope)
        return self._declare(node, operands, scope)

    def _declare(self, node: ir.Node, operands: list[Typed | None], scope: _Scope) -> dict[ir.Value, Typed]:
        attributes = {name: attribute_value(attribute) for name, attribute in scope.attributes(node).items()}
        self._allowance.earn(sum(x.nbytes for x in attributes.values() if isinstance(x, np.ndarray)))
        output_count = max((n + 1 for n, value in enumerate(node.outputs) if value.name != ""), default=0)
        origin, opset = scope.origin(node), node.version or scope.opsets.get("", 0)
        view = ops.Node(operator_name(node), opset, attributes, tuple(operands), output_count, origin=origin)
        if may_draw(node):
            view = replace(view, stream=self._new_stream(origin))
        view, declared = declare_equating_counts(view, {*self.deciders, *self.steps}, declarer_of(node))
        results = {v: r for v, r in zip(node.outputs, declared, strict=False) if v in self._wanted}
        names = {result.tensor: scope.name(value) for value, result in results.items()}
        names |= {check.failed: f"{origin.name}.check" for check in view.checks}
        names |= {tensor: f"{origin.name}.{symbol}" for symbol, tensor in view.counts.items()}
        given = {operand.tensor for operand in operands if operand}
        final = dict(zip(names, self.settle(names, given, origin), strict=True))
        self.counts |= {symbol: final[tensor] for symbol, tensor in view.counts.items()}
        for check in view.checks:
            self.add_check(replace(check, failed=final[check.failed]), origin)
        return {value: replace(result, tensor=final[result.tensor]) for value, result in results.items()}

    def _new_stream(self, origin: Origin) -> ops.Stream | None:
        """It is numbered by name, since the segments of a hosted model are declared apart."""
        if self.random_state is None:
            return None
        self._draws[origin.name] += 1  # An unrolled loop declares a node many times.
        number = self._draws[origin.name] << 32 | zlib.crc32(origin.name.encode())
        return ops.Stream(self.random_state, number, tuple(step.extent for step in self.steps))

    def _control(self, node: ir.Node, operands: list[Typed | None], scope: _Scope) -> dict[ir.Value, Typed]:
        given = scope.attributes(node)
        graphs = {name: x.as_graph() for name, x in given.items() if x.type == ir.AttributeType.GRAPH}
        attributes = {name: attribute_value(x) for name, x in given.items() if name not in graphs}
        name, opset = operator_name(node), scope.opsets.get("", 0)
        view = ops.Node(name, opset, attributes, (*operands,), len(node.outputs), origin=scope.origin(node))
        wanted = [position for position, value in enumerate(node.outputs) if value in self._wanted]
        serials = itertools.count()

        def site_among(declarations: _Declarations) -> Site:
            call = partial(declarations._call, scope)
            return Site(view, graphs, wanted, serials, declarations, call, lambda: nested_in(declarations))

        def nested_in(declarations: _Declarations) -> Site:
            return site_among(_Declarations(declarations))

        results = CONTROL_OPERATORS[name](site_among(self))
        return {node.outputs[position]: results[position] for position in wanted}

    def _call(
        self, scope: _Scope, graph: ir.Graph, inputs: Sequence[Typed], wanted: Sequence[int]
    ) -> list[Typed]:
        self._copies[graph] += 1
        check_body_copies(self._copies[graph])
        outputs = [graph.outputs[position] for position in wanted]
        self._values.update(zip(graph.inputs, inputs, strict=True))
        self.add_graph(graph, outputs, scope)
        return [self.typed(value) for value in outputs]

    def _expand(self, node: ir.Node, operands: list[Typed | None], scope: _Scope) -> dict[ir.Value, Typed]:
        arguments = scope.attributes(node)
        opset = scope.opsets.get(node.domain, scope.opsets.get("", 0))
        function = definition_of(node, arguments, operands, opset)
        self._values.update(zip(function.inputs, operands, strict=False))
        inner = _Scope(
            {**scope.opsets, **function.opset_imports},
            {**function.attributes, **arguments},
            scope.origin(node),
        )
        return self._through(function.graph, node, inner)

    def _through(self, body: ir.Graph, node: ir.Node, scope: _Scope) -> dict[ir.Value, Typed]:
        """The outputs of `node`, which are those of `body`."""
        pairs = {
            outer: inner
            for outer, inner in zip(node.outputs, body.outputs, strict=False)
            if outer in self._wanted
        }
        self.add_graph(body, list(pairs.values()), scope)
        return {outer: self.typed(inner) for outer, inner in pairs.items()}

    def _optional(self, value: ir.Value) -> Typed | None:
        """None for a parameter of a definition that its caller leaves out."""
        if value not in self._values and value.const_value is not None:
            self._allowance.earn((stored := array_of(value.const_value)).nbytes)
            self._values[value] = Typed.of(constant(stored, value.name or ""))
        return self._values.get(value)

    def settle(self, names: Mapping[Tensor, str], given: set[Tensor], origin: Origin) -> list[Tensor]:
        """The final form of each tensor in `names`, once the constant part is folded."""
        final = fold_constants(names, given, origin.name, self._allowance)
        for tensor in final.values():
            if not isinstance(tensor, Constant):
                _check_native(tensor)
                self.origins[tensor] = origin
        return [final.get(tensor, tensor) for tensor in names]


@contextmanager
def _blaming(culprit: str) -> Iterator[None]:
    try:
        with within_memory("it"):
            yield
    except (ModelError, UnsupportedError) as error:
        error.args = (f"{culprit}: {str(error).removesuffix('.')}.",)
        raise


def _check_native(tensor: Tensor) -> None:
    """Constants of any type fold, but generated code has only these types."""
    dtypes = [expr.dtype for expr in walk(tensor.body)] if isinstance(tensor, Computed) else [tensor.dtype]
    for dtype in dtypes:
        if dtype.kind not in "biu" and dtype not in (np.float32, np.float64):
            raise UnsupportedError(f"{dtype} is supported for constants only; export the model in float32")


def _check_against_declared(result: Typed, value: ir.Value) -> None:
    tensor = result.tensor
    if value.dtype not in (None, ir.DataType.UNDEFINED) and value.dtype != ir.DataType.from_numpy(
        result.dtype
    ):
        raise ModelError(
            f"the model declares type {str(value.dtype).lower()}, but its nodes give {result.dtype}"
        )
    if (variable := variable_of(value)) and not same_shape(tensor.shape, variable.initial.shape):
        raise UnsupportedError(
            f"a variable must keep its shape, but it goes from {list(variable.initial.shape)} "
            f"to {list(tensor.shape)}"
        )
    if value.shape is None:
        return
    if len(value.shape) != tensor.rank or any(
        is_fixed(declared) and isinstance(extent, int) and declared != extent
        for declared, extent in zip(value.shape, tensor.shape, strict=True)
    ):
        raise ModelError(f"the model declares shape {value.shape}, but its nodes give {list(tensor.shape)}")
