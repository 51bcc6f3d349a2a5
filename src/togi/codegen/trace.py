"""Writes the log that `abi.Trace` describes. Without one, a chunk pays for a single test."""

from togi.codegen.families import Family, family_of
from togi.codegen.loops import BOOL, POINTER, WORD, Builder, Function, Immediate, Value, word
from togi.codegen.places import exists, field, word_at
from togi.runtime import abi
from togi.runtime.abi import Context, Trace
from togi.targets import Target


def traced_function(name: str, callee: str, family: Family) -> Function:
    """Passes `(context, thread, task, since, begin, end)` on to `callee`."""
    builder = Builder([POINTER, *[WORD] * 5])
    context, thread, task, *_ = builder.parameters
    words = builder.words
    trace = field(builder, context, Context.TRACE, POINTER)
    with builder.when(builder.pure("equal", BOOL, trace, Immediate(0, POINTER))):
        builder.do("call", *builder.parameters, detail=callee)
        builder.do("return")
    start = _now(builder, trace, family)
    builder.do("call", *builder.parameters, detail=callee)
    end = _now(builder, trace, family)

    capacity = field(builder, trace, Trace.CAPACITY)
    log_words = words("add", words("mul", capacity, abi.EVENT_WORDS), 1)
    log = word_at(builder, trace, words("add", words("mul", thread, log_words), int(Trace.LOGS)))
    count = field(builder, log, 0)
    builder.do("store", log, words("add", count, 1))
    with builder.when(words("less", count, capacity)):
        event = word_at(builder, log, words("mul", count, abi.EVENT_WORDS))
        for place, value in enumerate((task, start, end), 1):
            builder.do("store", word_at(builder, event, place), value)
    return builder.finish(name)


def ticks_function(target: Target) -> Function:
    builder = Builder([])
    builder.do("return", family_of(target).ticks(builder))
    return builder.finish(abi.TICKS, WORD, exported=True)


def _now(builder: Builder, trace: Value, family: Family) -> Value:
    now, clock = builder.variable(word(0)), field(builder, trace, Trace.CLOCK, POINTER)
    with builder.when(exists(builder, clock)):
        builder.set(now, builder.observe("call", WORD, clock))
    with builder.otherwise():
        builder.set(now, family.ticks(builder))
    return builder.get(now)
