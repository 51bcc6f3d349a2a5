"""A routine's statements as scalar loop IR."""

import numpy as np

from togi.codegen.loops import BOOL, INT64, POINTER, WORD, Builder, Function, Immediate, Type, Value
from togi.codegen.loops.ir import Register
from togi.codegen.lower.elementary import expansion
from togi.codegen.lower.extents import extent_value, in_order
from togi.targets import Target
from togi.tensor import Apply, Expr, Literal, Position, Routine
from togi.tensor.statements import Assign, Block, Element, For, If, Slot, Variable, While

_UINT64 = Type(np.dtype(np.uint64))

_Known = dict[Expr, Value]


def lower_routine(name: str, routine: Routine, target: Target) -> Function:
    """A function of `(*operands, *results, begin, end, *symbols)` that runs the steps from begin to end."""
    return _Lowering(routine, target).function(name)


class _Lowering:
    def __init__(self, routine: Routine, target: Target) -> None:
        self._routine = routine
        self._target = target
        self._sizes = {
            Slot(is_result, position): tensor.size
            for is_result, tensors in ((False, routine.operands), (True, routine.results))
            for position, tensor in enumerate(tensors)
        }
        symbols = in_order(routine.symbols)
        self._builder = Builder([POINTER] * len(self._sizes) + [WORD] * (2 + len(symbols)))
        self._begin, self._end, *values = self._builder.parameters[len(self._sizes) :]
        self._pointers = dict(zip(self._sizes, self._builder.parameters, strict=False))
        self._symbols = dict(zip(symbols, values, strict=True))
        self._variables: dict[Variable, Register] = {}

    def function(self, name: str) -> Function:
        self._loop(self._routine.step, self._begin, self._end, self._routine.body)
        return self._builder.finish(name)

    def _block(self, block: Block) -> None:
        builder = self._builder
        for statement in block:
            match statement:
                case Assign(Variable() as variable, value):
                    self._set(variable, self._value(value, {}))
                case Assign(Element() as element, value):
                    known: _Known = {}
                    inside, pointer = self._locate(element, known)
                    with builder.when(inside):
                        builder.do("store", pointer, self._value(value, known))
                case For(counter, begin, end, body):
                    self._loop(counter, self._value(begin, {}), self._value(end, {}), body)
                case While(condition, body):
                    with builder.repeat():
                        builder.do("leave_if", self._value(condition ^ True, {}))
                        self._block(body)
                case If(condition, body, otherwise):
                    with builder.when(self._value(condition, {})):
                        self._block(body)
                    with builder.otherwise():
                        self._block(otherwise)

    def _loop(self, counter: Variable, begin: Value, end: Value, body: Block) -> None:
        builder = self._builder
        with builder.loop(builder.convert(begin, WORD), builder.convert(end, WORD)) as value:
            self._set(counter, builder.convert(value, INT64))
            self._block(body)

    def _set(self, variable: Variable, value: Value) -> None:
        if variable in self._variables:
            self._builder.set(self._variables[variable], value)
        else:
            self._variables[variable] = self._builder.variable(value)

    def _value(self, expr: Expr, known: _Known) -> Value:
        """`known` holds what this statement has already computed."""
        if expr not in known:
            known[expr] = self._compute(expr, known)
        return known[expr]

    def _compute(self, expr: Expr, known: _Known) -> Value:
        builder, kind = self._builder, Type(expr.dtype)
        match expr:
            case Literal():
                return Immediate(expr.value, kind)
            case Position():
                return builder.convert(extent_value(builder, expr.index.offset, self._symbols), INT64)
            case Variable():
                return builder.get(self._variables[expr])
            case Element():
                inside, pointer = self._locate(expr, known)
                element = builder.variable(Immediate(0, kind))
                with builder.when(inside):
                    builder.set(element, builder.observe("load", kind, pointer))
                return builder.get(element)
        assert isinstance(expr, Apply), "a routine reads tensors through its operands alone"
        if (instead := expansion(expr, self._target)) is not None:
            return self._value(instead, known)
        return self._builder.pure(expr.op, Type(expr.dtype), *(self._value(x, known) for x in expr.operands))

    def _locate(self, element: Element, known: _Known) -> tuple[Value, Value]:
        """Whether it lies within its array, and its address."""
        builder = self._builder
        at = self._value(element.position, known)
        size = extent_value(builder, self._sizes[element.slot], self._symbols)
        # Without its sign a negative position is huge, so one comparison tests both ends.
        inside = builder.pure("less", BOOL, *(builder.pure("cast", _UINT64, x) for x in (at, size)))
        first = self._pointers[element.slot]
        return inside, builder.offset(first, builder.convert(at, WORD), element.dtype.itemsize)
