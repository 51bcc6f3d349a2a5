"""Binds each kernel's functions to their memory, and steps chains through rows and groups through blocks."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from togi.codegen.executor import DISPATCH
from togi.codegen.loops import POINTER, WORD, Builder, Function, Value, word
from togi.codegen.lower import Packing
from togi.codegen.lower.extents import in_order
from togi.codegen.lower.foreign import call_foreign
from togi.codegen.places import Arena, Places
from togi.plan import Blocking, Nest, NestKernel, RoutineKernel, RowWindow
from togi.schedule import Schedule
from togi.specs import Array
from togi.tensor import Extent, ForeignCall


@dataclass(frozen=True)
class Call:
    """A lowered nest, with the number of its block of weights if it has any."""

    function: str
    nest: Nest
    schedule: Schedule
    packing: Packing
    block: int | None

    @property
    def tile(self) -> int:
        return self.schedule.step(self.schedule.parallel)

    @property
    def rereads_weights(self) -> bool:
        """Whether a loop over weights lies outside the one that threads share."""
        outside = itertools.takewhile(lambda loop: loop.axis != self.schedule.parallel, self.schedule.loops)
        weighted = {axis.name for tiled in self.packing.tiled.values() for axis in tiled.steps}
        return any(loop.axis in weighted for loop in outside)

    @property
    def extent(self) -> Extent:
        return next((axis.extent for axis in self.nest.axes if axis.name == self.schedule.parallel), 1)


def dispatch_function(tasks: Sequence[Function]) -> Function:
    builder = Builder([POINTER, *[WORD] * 5])
    context, thread, task, *steps = builder.parameters
    for number in builder.cases(task, len(tasks)):
        builder.do("call", context, thread, *steps, detail=tasks[number].name)
    return builder.finish(DISPATCH)


class TaskWriter:
    """Writes the function that `executor.task_name` describes."""

    def __init__(self, name: str, arena: Arena) -> None:
        self._name, self._memory = name, arena.memory
        self._builder = Builder([POINTER, *[WORD] * 4])
        context, thread, self._since, self._begin, self._end = self._builder.parameters
        self._places = Places(self._builder, context, thread, arena)

    def of_nests(self, kernel: NestKernel, calls: Sequence[Call]) -> Function:
        builder = self._builder
        if kernel.blocking:
            self._blocks(kernel.blocking, calls)
        elif kernel.serial:
            descending = kernel in self._memory.descending
            rows = word(0), word(0), self._places.extent(calls[-1].extent)
            self._chain(kernel.windows_when(descending), calls, *rows, descending)
        elif kernel.windows:
            self._chain(kernel.windows, calls, self._since, self._begin, self._end)
        else:
            self._call(calls[0], *(builder.words("mul", n, calls[0].tile) for n in (self._begin, self._end)))
        return builder.finish(self._name)

    def of_routine(self, kernel: RoutineKernel, function: str) -> Function:
        places = self._places
        buffers = map(places.buffer, (*kernel.operands, *kernel.outputs))
        end = self._builder.words("min", self._end, places.extent(kernel.routine.steps))
        symbols = map(places.symbol, in_order(kernel.symbols))
        self._builder.do("call", *buffers, self._begin, end, *symbols, detail=function)
        return self._builder.finish(self._name)

    def of_foreign(self, kernel: RoutineKernel, call: ForeignCall, store: Callable[[Array], int]) -> Function:
        """`store` puts a constant among the weights, and returns the number of its block."""
        places = self._places

        def address(given: int | Array | None) -> Value:
            if isinstance(given, int):
                return places.buffer(kernel.operands[given])
            return places.weights(store(given) if given is not None and given.size else None)

        call_foreign(
            self._builder,
            call.function.symbol,
            [*map(address, call.inputs)],
            [*map(places.buffer, kernel.outputs)],
            [*map(places.extent, call.sizes)],
            address(np.frombuffer(call.parameters, np.uint8)),
        )
        return self._builder.finish(self._name)

    def _blocks(self, blocking: Blocking, calls: Sequence[Call]) -> None:
        builder, words, places = self._builder, self._builder.words, self._places
        with builder.loop(self._begin, words("min", self._end, places.extent(blocking.steps))) as step:
            blocks = places.extent(blocking.blocks)
            start, rest = words("mul", words("rem", step, blocks), blocking.size), words("div", step, blocks)
            rows = words("min", words("sub", places.extent(blocking.extent), start), blocking.size)
            places.own_symbols |= {blocking.start: start, blocking.rows: rows}
            for cursor, extent in reversed(blocking.cursors):
                length = places.extent(extent)
                places.own_symbols[cursor], rest = words("rem", rest, length), words("div", rest, length)
            for call in calls:
                self._call(call, word(0), places.extent(call.extent))

    def _chain(
        self,
        windows: Sequence[RowWindow],
        calls: Sequence[Call],
        since: Value,
        begin: Value,
        end: Value,
        descending: bool = False,
    ) -> None:
        """Before each row of a nest, the nest before it catches up to the last row that this one reads."""
        builder, words = self._builder, self._builder.words
        next_rows = [builder.variable(row) for row in self._rows_reached(windows, calls, since, begin)]

        def catch_up(number: int, until: Value) -> None:
            rows = self._places.extent(calls[number].extent)
            with builder.loop(builder.get(next_rows[number]), words("min", until, rows)) as row:
                if number:
                    window = windows[number - 1]
                    catch_up(number - 1, words("add", words("mul", row, window.stride), window.last + 1))
                following = words("add", row, 1)
                if descending:
                    self._call(calls[number], words("sub", rows, following), words("sub", rows, row))
                else:
                    self._call(calls[number], row, following)
                builder.set(next_rows[number], following)

        catch_up(len(calls) - 1, end)

    def _rows_reached(
        self, windows: Sequence[RowWindow], calls: Sequence[Call], since: Value, begin: Value
    ) -> list[Value]:
        """Each nest's next row, once the last nest has done its rows `since:begin`."""
        words = self._builder.words
        first, reached = since, [begin]
        for window, call in zip(reversed(windows), reversed(calls[:-1]), strict=True):
            begun = words("less", first, reached[0])
            first = words("max", words("add", words("mul", first, window.stride), window.first), 0)
            read = words("add", words("mul", reached[0], window.stride), window.last + 1 - window.stride)
            after = words("max", words("min", read, self._places.extent(call.extent)), first)
            reached.insert(0, self._builder.pure("select", WORD, begun, after, first))
        return reached

    def _call(self, call: Call, begin: Value, end: Value) -> None:
        places = self._places
        buffers, symbols = (
            map(places.buffer, call.nest.buffers),
            map(places.symbol, in_order(call.nest.symbols)),
        )
        self._builder.do(
            "call", *buffers, places.weights(call.block), begin, end, *symbols, detail=call.function
        )
