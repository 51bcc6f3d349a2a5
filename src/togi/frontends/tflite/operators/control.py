"""Branches, loops and CALL_ONCE. Variables that a branch or a body writes become further results of it."""

from collections.abc import Callable, Sequence

import flatbuffers
import numpy as np
import onnx_ir as ir
import tflite
from flatbuffers.number_types import Int32Flags

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError
from togi.frontends.tflite.builder import Builder, Converter, Operand, Stored, verbatim
from togi.frontends.tflite.calls import call, callee, inline
from togi.frontends.tflite.records import Operator, Shape, Tensor
from togi.frontends.tflite.variables import Resource

_Arm = Callable[[Builder], Sequence[Stored]]


@verbatim
def if_(builder: Builder, operator: Operator) -> Sequence[Stored]:
    options, condition, arguments = operator.options(tflite.IfOptions), operator.input(0), operator.inputs[1:]
    if_true, if_false = options.ThenSubgraphIndex(), options.ElseSubgraphIndex()
    if builder.is_constant(condition):
        return call(builder, if_true if builder.constant(condition).item() else if_false, arguments)
    shapes, values = [tensor.shape for tensor in arguments], [builder.stored(tensor) for tensor in arguments]

    def arm(index: int) -> _Arm:
        return lambda inner: inline(inner, callee(builder, index, shapes), values)

    return _either(builder, condition, operator.outputs, arm(if_true), arm(if_false))


@verbatim
def case(builder: Builder, operator: Operator) -> Sequence[Stored]:
    """A chain of tests. An index that is out of range picks the last branch."""
    if not (indices := case_branches(operator)):
        raise DamageError("it has no branches")
    choice, arguments = builder.stored(operator.input(0)), operator.inputs[1:]
    shapes, values = [tensor.shape for tensor in arguments], [builder.stored(tensor) for tensor in arguments]
    if isinstance(choice, Resource):
        raise DamageError("its index is a resource")

    def arm(number: int) -> _Arm:
        return lambda inner: inline(inner, callee(builder, indices[number], shapes), values)

    def from_on(number: int) -> _Arm:
        if number == len(indices) - 1:
            return arm(number)
        return lambda inner: _either(
            inner,
            inner.emit("Equal", choice, np.array(number, np.int32)),
            operator.outputs,
            arm(number),
            from_on(number + 1),
        )

    return from_on(0)(builder)


def case_branches(operator: Operator) -> list[int]:
    """The `tflite` package's schema is older than these options, whose one field is a vector of int32."""
    if operator.options_table is None:
        return []
    table = flatbuffers.Table(*operator.options_table)
    return table.GetVectorAsNumpy(Int32Flags, offset).tolist() if (offset := table.Offset(4)) else []


def _either(builder: Builder, condition: Operand, outputs: Sequence[Tensor], *arms: _Arm) -> list[Stored]:
    branches = [builder.for_body(name) for name in ("then", "else")]
    returned = [arm(branch) for arm, branch in zip(arms, branches, strict=True)]
    if any(len(results) != len(outputs) for results in returned):
        raise DamageError(f"its branches do not both give {len(outputs)} outputs")
    handles = [_handle(*pair) for pair in zip(*returned, strict=True)]
    written = [*{**branches[0].variables.written, **branches[1].variables.written}]
    for branch, results in zip(branches, returned, strict=True):
        for tensor, result in zip(outputs, results, strict=True):
            if not isinstance(result, Resource):
                _give(branch, result, tensor.dtype)
        _give_variables(branch, written)
        branch.variables.inherit(builder.variables)
    graphs = {"then_branch": branches[0].graph, "else_branch": branches[1].graph}
    values = iter(_emit(builder, "If", [condition], graphs, handles.count(None) + len(written)))
    stored: list[Stored] = [handle or next(values) for handle in handles]
    builder.variables.written.update(zip(written, values, strict=True))
    return stored


@verbatim
def while_(builder: Builder, operator: Operator) -> Sequence[Stored]:
    """ONNX's Loop tests after each step, so the condition is converted twice."""
    options, tensors = operator.options(tflite.WhileOptions), operator.inputs
    body = callee(builder, options.BodySubgraphIndex(), [tensor.shape for tensor in tensors])
    if len(body.outputs) != len(tensors):
        raise DamageError(f"its body takes {len(tensors)} values and gives {len(body.outputs)}")
    changing = [n for n in range(len(tensors)) if body.outputs[n] is not body.inputs[n]]
    shapes = [_common(x.shape, y.shape) for x, y in zip(tensors, body.outputs, strict=True)]
    step, test = (
        callee(builder, n, shapes) for n in (options.BodySubgraphIndex(), options.CondSubgraphIndex())
    )

    def goes_on(at: Builder, values: Sequence[Stored]) -> ir.Value:
        flags = inline(at, test, values)
        if len(flags) != 1 or isinstance(flags[0], Resource):
            raise DamageError("its condition does not give one value")
        return at.emit("Reshape", flags[0], np.zeros(0, np.int64))

    initial = [builder.stored(tensor) for tensor in tensors]
    starts, inner = goes_on(builder, initial), builder.for_body("body")
    for name, dtype in ("step", ir.DataType.INT64), ("running", ir.DataType.BOOL):
        _take(inner, ir.Value(shape=ir.Shape([])), name, dtype)
    carried = {n: x for n in changing if not isinstance(x := initial[n], Resource)}
    before = [
        _take(inner, ir.Value(), tensor.name, tensor.dtype) if n in carried else initial[n]
        for n, tensor in enumerate(tensors)
    ]
    returned = inline(inner, step, before)
    after = [_handle(before[n], x) or (x if n in carried else before[n]) for n, x in enumerate(returned)]
    _give(inner, goes_on(inner, after), ir.DataType.BOOL)
    for n in carried:
        _give(inner, after[n], tensors[n].dtype)

    written = [*inner.variables.written]
    _give_variables(inner, written)
    for name in written:
        dtype = builder.conversion.store.tensors[name].dtype
        _take(inner, inner.variables.entering.pop(name, ir.Value()), name, dtype)
    inner.variables.inherit(builder.variables)
    operands = [None, starts, *carried.values(), *map(builder.variables.read, written)]
    values = iter(_emit(builder, "Loop", operands, {"body": inner.graph}, len(carried) + len(written)))
    results = [next(values) if n in carried else _copy(builder, x) for n, x in enumerate(initial)]
    builder.variables.written.update(zip(written, values, strict=True))
    return results


@verbatim
def call_once(builder: Builder, operator: Operator) -> Sequence[Stored]:
    """Constants that it assigns become initial values. Anything else runs under a flag that is state too."""
    index, store = operator.options(tflite.CallOnceOptions).InitSubgraphIndex(), builder.conversion.store
    if index in store.initialisers:
        return []
    used, trial = set(store.tensors), builder.for_body("once")
    call(trial, index, ())
    constants = {
        name: x.const_value for name, x in trial.variables.written.items() if x.const_value is not None
    }
    if (
        len(constants) == len(trial.variables.written)
        and used.isdisjoint(constants)
        and len(builder.callers) == 1
    ):
        store.initial |= {name: constant.numpy() for name, constant in constants.items()}
        store.initialisers.add(index)
        return []
    done = f"once/{index}"
    store.describe(done, Tensor(done, ir.DataType.BOOL, (), None, None, None))
    _either(builder, builder.variables.read(done), (), lambda _: (), lambda inner: call(inner, index, ())[:0])
    builder.variables.written[done] = builder.initializer(done, np.array(True))
    return []


def _handle(first: Stored, second: Stored) -> Resource | None:
    """The resource that both lead to, or None if they are tensors."""
    if not isinstance(first, Resource) and not isinstance(second, Resource):
        return None
    if not (isinstance(first, Resource) and isinstance(second, Resource) and first == second):
        raise UnsupportedError("choosing between resources at run time")
    return first


def _common(first: Shape, second: Shape) -> Shape:
    """What the value of a loop is known to be at every step."""
    if first is None or second is None or len(first) != len(second):
        return first and (None,) * len(first)
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def _take(body: Builder, value: ir.Value, name: str, dtype: ir.DataType) -> ir.Value:
    value.name, value.dtype = body.conversion.value_names.claim(f"{body.graph.name}/{name}"), dtype
    body.graph.inputs.append(value)
    return value


def _give(body: Builder, result: Stored, dtype: ir.DataType) -> None:
    """A graph's output must come from one of its own nodes."""
    assert not isinstance(result, Resource)
    body.graph.outputs.append(body.emit("Identity", result))
    body.graph.outputs[-1].dtype = dtype


def _give_variables(body: Builder, names: Sequence[str]) -> None:
    for name in names:
        _give(body, body.variables.read(name), body.conversion.store.tensors[name].dtype)


def _copy(builder: Builder, stored: Stored) -> Stored:
    return builder.emit("Identity", stored) if isinstance(stored, ir.Value) else stored


def _emit(
    builder: Builder, op_type: str, operands: Sequence[Operand], graphs: dict[str, ir.Graph], results: int
) -> Sequence[ir.Value]:
    """Without results it has no effect, and ONNX has no such node."""
    attributes = {name: ir.AttrGraph(name, graph) for name, graph in graphs.items()}
    return builder.emit_node(op_type, results, operands, attributes) if results else ()


CONVERTERS: dict[str, Converter] = {
    "CALL_ONCE": call_once,
    "IF": if_,
    "STABLEHLO_CASE": case,
    "WHILE": while_,
}
