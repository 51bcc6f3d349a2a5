"""Binds each kernel's nests to their memory, and steps chains through their rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from togi.codegen.executor import DISPATCH, field
from togi.codegen.loops import POINTER, WORD, Builder, Function, Value
from togi.codegen.lower import Packing
from togi.plan import Buffer, Kernel, Memory, Nest, Region
from togi.runtime.abi import Context
from togi.schedule import Schedule


@dataclass(frozen=True)
class Call:
    """A lowered nest, with the place of its block of weights."""

    function: str
    nest: Nest
    schedule: Schedule
    packing: Packing
    weights_offset: int

    @property
    def tile(self) -> int:
        return self.schedule.step(self.schedule.parallel)

    @property
    def extent(self) -> int:
        return next((axis.extent for axis in self.nest.axes if axis.name == self.schedule.parallel), 1)


def dispatch_functions(
    kernels: Sequence[Kernel], calls: Sequence[Sequence[Call]], memory: Memory
) -> list[Function]:
    tasks = [
        _TaskWriter(memory).write(f"task{n}", *pair)
        for n, pair in enumerate(zip(kernels, calls, strict=True))
    ]
    builder = Builder([POINTER, WORD, WORD, WORD, WORD])
    context, thread, task, begin, end = builder.parameters
    for number in builder.cases(task, len(tasks)):
        builder.do("call", context, thread, begin, end, detail=tasks[number].name)
    return [*tasks, builder.finish(DISPATCH)]


class _TaskWriter:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._builder = Builder([POINTER, WORD, WORD, WORD])
        self._context, self._thread, self._begin, self._end = self._builder.parameters

    def write(self, name: str, kernel: Kernel, calls: Sequence[Call]) -> Function:
        builder = self._builder
        if kernel.windows:
            self._chain(kernel, calls)
        else:
            self._call(
                calls[0], *(builder.words("mul", step, calls[0].tile) for step in (self._begin, self._end))
            )
        return builder.finish(name)

    def _chain(self, kernel: Kernel, calls: Sequence[Call]) -> None:
        """Before each row of a nest, the nest before it catches up to the last row that this one reads."""
        builder, words = self._builder, self._builder.words
        first_rows: list[Value] = [self._begin]
        for window in reversed(kernel.windows):
            first_rows.insert(
                0, words("max", words("add", words("mul", first_rows[0], window.stride), window.first), 0)
            )
        next_rows = [builder.variable(row) for row in first_rows]

        def catch_up(number: int, end: Value) -> None:
            with builder.loop(builder.get(next_rows[number]), end) as row:
                if number:
                    window = kernel.windows[number - 1]
                    needed = words("add", words("mul", row, window.stride), window.last + 1)
                    catch_up(number - 1, words("min", needed, calls[number - 1].extent))
                self._call(calls[number], row, following := words("add", row, 1))
                builder.set(next_rows[number], following)

        catch_up(len(calls) - 1, self._end)

    def _call(self, call: Call, begin: Value, end: Value) -> None:
        weights = self._builder.offset(self._pointer(Context.WEIGHTS), call.weights_offset)
        self._builder.do(
            "call", *map(self._address, call.nest.buffers), weights, begin, end, detail=call.function
        )

    def _address(self, buffer: Buffer) -> Value:
        builder, memory = self._builder, self._memory
        if buffer.region in (Region.INPUT, Region.OUTPUT):
            table = self._pointer(Context.INPUTS if buffer.region is Region.INPUT else Context.OUTPUTS)
            return field(builder, table, buffer.position, POINTER)
        base = self._pointer(Context.ARENA)
        if buffer.region is Region.SCRATCH:
            base = builder.offset(
                builder.offset(base, memory.arena_bytes), self._thread, memory.scratch_bytes
            )
        return builder.offset(base, memory.offsets[buffer])

    def _pointer(self, name: Context) -> Value:
        return field(self._builder, self._context, name, POINTER)
