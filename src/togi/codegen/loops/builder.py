"""Writes loop IR. Equal computations are made once, and address arithmetic leaves the loops that it can."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from togi.codegen.loops.ir import (
    BOOL,
    POINTER,
    WORD,
    Detail,
    For,
    Function,
    If,
    Immediate,
    Instruction,
    Register,
    Repeat,
    Statement,
    Switch,
    Type,
    Value,
    word,
)
from togi.tensor.primitives import COMPARISONS

_FOLDED: dict[str, Callable[[int, int], int]] = {
    "add": int.__add__,
    "sub": int.__sub__,
    "mul": int.__mul__,
    "min": min,
    "max": max,
}
_RIGHT_IDENTITY = {"add": 0, "sub": 0, "mul": 1, "div": 1}


@dataclass
class _Scope:
    statements: list[Statement] = field(default_factory=list)
    known: dict[tuple[Hashable, ...], Register] = field(default_factory=dict)


class Builder:
    def __init__(self, parameters: Sequence[Type]) -> None:
        self._numbers = itertools.count()
        self._scopes = [_Scope()]
        self.parameters = tuple(self._register(kind, 0) for kind in parameters)

    def finish(
        self,
        name: str,
        result: Type | None = None,
        *,
        exported: bool = False,
        disjoint_pointers: bool = False,
    ) -> Function:
        return Function(
            name, self.parameters, self._scopes[0].statements, result, exported, disjoint_pointers
        )

    def pure(
        self, op: str, kind: Type, *operands: Value, detail: Detail = None, hoist: bool = False
    ) -> Value:
        """A value that depends on its operands alone, or also on memory that this function never changes."""
        key = op, kind, operands, detail
        for scope in reversed(self._scopes):
            if key in scope.known:
                return scope.known[key]
        depth = max((operand.depth for operand in operands), default=0) if hoist else len(self._scopes) - 1
        result = self._scopes[depth].known[key] = self._register(kind, depth)
        self._scopes[depth].statements.append(Instruction(result, op, operands, detail))
        return result

    def forget(self, op: str) -> None:
        """Makes later uses of `op` compute again, where keeping the values would cost registers."""
        scope = self._scopes[-1]
        scope.known = {key: value for key, value in scope.known.items() if key[0] != op}

    def observe(self, op: str, kind: Type, *operands: Value, detail: Detail = None) -> Register:
        """A value that may differ each time it is asked for."""
        result = self._register(kind, len(self._scopes) - 1)
        self._scopes[-1].statements.append(Instruction(result, op, operands, detail))
        return result

    def do(self, op: str, *operands: Value, detail: Detail = None) -> None:
        self._scopes[-1].statements.append(Instruction(None, op, operands, detail))

    def words(self, op: str, left: Value | int, right: Value | int) -> Value:
        """Arithmetic or a comparison on counters and addresses."""
        a, b = (word(x) if isinstance(x, int) else x for x in (left, right))
        if isinstance(b, Immediate) and isinstance(b.value, int):
            if isinstance(a, Immediate) and isinstance(a.value, int) and op in _FOLDED:
                return word(_FOLDED[op](a.value, b.value))
            if _RIGHT_IDENTITY.get(op) == b.value:
                return a
        return self.pure(op, BOOL if op in COMPARISONS else WORD, a, b, hoist=True)

    def convert(self, value: Value, kind: Type) -> Value:
        """A scalar integer in another width, such as a word as an int64."""
        if isinstance(value, Immediate):
            return Immediate(value.value, kind)
        return value if value.type == kind else self.pure("cast", kind, value, hoist=True)

    def offset(self, pointer: Value, count: Value | int, bytes_each: int | None = 1) -> Value:
        """With no `bytes_each`, it counts words."""
        count = word(count) if isinstance(count, int) else count
        if isinstance(count, Immediate) and count.value == 0:
            return pointer
        return self.pure("offset", POINTER, pointer, count, detail=bytes_each, hoist=True)

    def variable(self, initial: Value) -> Register:
        variable = self._register(initial.type, 0)
        # Before any loop, since LLVM puts into registers only the variables of a function's first block.
        self._scopes[0].statements.insert(0, Instruction(variable, "variable", ()))
        self.set(variable, initial)
        return variable

    def get(self, variable: Register) -> Value:
        return self.observe("get", variable.type, variable)

    def set(self, variable: Register, value: Value) -> None:
        self.do("set", variable, value)

    @contextmanager
    def loop(self, begin: Value | int, end: Value | int, step: int = 1) -> Iterator[Value]:
        begin, end = (word(x) if isinstance(x, int) else x for x in (begin, end))
        counter = self._register(WORD, len(self._scopes))
        with self._nested() as body:
            yield counter
        self._scopes[-1].statements.append(For(counter, begin, end, step, body))

    @contextmanager
    def repeat(self) -> Iterator[None]:
        with self._nested() as body:
            yield
        self._scopes[-1].statements.append(Repeat(body))

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self._nested() as body:
            yield
        self._scopes[-1].statements.append(If(condition, body))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The other arm of the `when` that has just ended."""
        branch = self._scopes[-1].statements.pop()
        assert isinstance(branch, If)
        with self._nested() as branch.otherwise:
            yield
        self._scopes[-1].statements.append(branch)

    def cases(self, selector: Value, count: int) -> Iterator[int]:
        """Yields each case's number while its statements are written."""
        bodies = []
        for number in range(count):
            with self._nested() as body:
                yield number
            bodies.append(body)
        self._scopes[-1].statements.append(Switch(selector, bodies))

    @contextmanager
    def _nested(self) -> Iterator[list[Statement]]:
        self._scopes.append(_Scope())
        yield self._scopes[-1].statements
        self._scopes.pop()

    def _register(self, kind: Type, depth: int) -> Register:
        return Register(next(self._numbers), kind, depth)
