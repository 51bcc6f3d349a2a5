"""Where generated code finds things, starting from its context."""

from togi.codegen.loops import BOOL, INT64, POINTER, WORD, Builder, Immediate, Type, Value, word
from togi.codegen.lower.extents import extent_value, in_order
from togi.codegen.tape import Size, Tape
from togi.plan import Buffer, Memory, Region
from togi.plan.buffers import aligned
from togi.runtime.abi import Context
from togi.tensor.extent import Extent, Symbol, symbols_of


def word_at(builder: Builder, record: Value, index: Value | int) -> Value:
    return builder.offset(record, int(index) if isinstance(index, int) else index, None)


def field(builder: Builder, record: Value, index: Value | int, kind: Type = WORD) -> Value:
    return builder.observe("load", kind, word_at(builder, record, index))


def shared_field(builder: Builder, record: Value, index: Value | int) -> Value:
    """One that another thread may be changing."""
    return builder.observe("atomic_load", WORD, word_at(builder, record, index))


def is_set(builder: Builder, value: Value) -> Value:
    return builder.pure("cast", BOOL, value)


def exists(builder: Builder, pointer: Value) -> Value:
    return builder.pure("less", BOOL, Immediate(0, POINTER), pointer)


def int64_at(builder: Builder, pointer: Value) -> Value:
    """As a word."""
    return builder.convert(builder.observe("load", INT64, pointer), WORD)


class Arena:
    """The plan's memory, with its sizes on the tape."""

    def __init__(self, memory: Memory, tape: Tape) -> None:
        self.memory, self.tape = memory, tape
        self.bytes: Size = memory.fixed_bytes
        for shelf in memory.shelves:
            tape.define(shelf.start, self.bytes)
            self.bytes = tape.apply(
                "add", self.bytes, tape.fold("max", (tape.of(aligned(n)) for n in shelf.sizes))
            )
        self.scratch_bytes = tape.fold("max", map(tape.of, memory.scratch_sizes))


class Places:
    """For one function, which runs on `thread`."""

    def __init__(self, builder: Builder, context: Value, thread: Value, arena: Arena) -> None:
        self._builder, self._context, self._thread, self._arena = builder, context, thread, arena
        self.own_symbols: dict[Symbol, Value] = {}
        """Those that the function itself gives values."""

    def size(self, size: Size) -> Value:
        if isinstance(size, int):
            return word(size)
        return field(self._builder, self._pointer(Context.DIMENSIONS), size.number)

    def symbol(self, symbol: Symbol) -> Value:
        if symbol in self.own_symbols:
            return self.own_symbols[symbol]
        if cell := self._arena.memory.cells.get(symbol):
            return int64_at(self._builder, self.buffer(cell))
        return self.size(self._arena.tape.of(symbol.extent))

    def extent(self, extent: Extent) -> Value:
        return extent_value(self._builder, extent, {s: self.symbol(s) for s in in_order(symbols_of(extent))})

    def buffer(self, buffer: Buffer) -> Value:
        builder, arena = self._builder, self._arena
        if buffer.region in (Region.INPUT, Region.OUTPUT):
            table = self._pointer(Context.INPUTS if buffer.region is Region.INPUT else Context.OUTPUTS)
            return field(builder, table, buffer.position, POINTER)
        base = self._pointer(Context.ARENA)
        if buffer in arena.memory.per_thread:
            own = builder.words("mul", self._thread, self.size(arena.scratch_bytes))
            base = builder.offset(builder.offset(base, self.size(arena.bytes)), own)
        return builder.offset(base, self.size(arena.tape.of(arena.memory.offsets[buffer])))

    def weights(self, block: int | None) -> Value:
        if block is None:
            return Immediate(0, POINTER)
        table = self._pointer(Context.WEIGHTS)
        start = int64_at(self._builder, self._builder.offset(table, block, INT64.dtype.itemsize))
        return self._builder.offset(table, start)

    def _pointer(self, name: Context) -> Value:
        return field(self._builder, self._context, name, POINTER)
