"""The entry points, and the code by which threads share the task graph.

Every thread walks the tasks in order. It first claims chunks from its own part of a task, so that it keeps
working on the rows that are in its cache, and then from the parts of others. No worker is ever waited for
unless it holds a chunk, so one that is asleep or late costs only its help.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from togi.codegen import x86
from togi.codegen.loops import BOOL, POINTER, WORD, Builder, Function, Immediate, Type, Value, word
from togi.runtime import abi
from togi.runtime.abi import Context, Status, Team

DISPATCH = "togi_dispatch"
"""`togi_dispatch(context, thread, task, begin, end)` runs steps `begin:end` of a task."""

_RUN_CHUNK, _WORK = "togi_run_chunk", "togi_work"
# About 50 µs of waiting, after which the thread that is waited for has probably lost its core.
_SPINS_BEFORE_YIELDING = 2000


@dataclass(frozen=True)
class Task:
    steps: int
    most_chunks: int
    """Into how many pieces it is worth cutting. With 1 it is left to the calling thread."""
    most_chunks_per_thread: int
    dependencies: tuple[int, ...]


def executor_functions(tasks: Sequence[Task]) -> list[Function]:
    return [_run_chunk(len(tasks)), _work(tasks), _run(tasks), _serve()]


def field(builder: Builder, record: Value, index: Value | int, kind: Type = WORD) -> Value:
    return builder.observe("load", kind, _at(builder, record, index))


def _at(builder: Builder, record: Value, index: Value | int) -> Value:
    return builder.offset(record, int(index) if isinstance(index, int) else index, abi.WORD_BYTES)


def _shared(builder: Builder, record: Value, index: Value | int) -> Value:
    return builder.observe("atomic_load", WORD, _at(builder, record, index))


def _is_set(builder: Builder, value: Value) -> Value:
    return builder.pure("cast", BOOL, value)


def _column(builder: Builder, entries: Sequence[int], row: Value) -> Value:
    return field(builder, builder.pure("table", POINTER, detail=tuple(entries), hoist=True), row)


def _run_chunk(task_count: int) -> Function:
    builder = Builder([POINTER, WORD, WORD, WORD, WORD])
    context, thread, task, _, _ = builder.parameters
    trace = field(builder, context, Context.TRACE, POINTER)
    with builder.when(builder.pure("equal", BOOL, trace, Immediate(0, POINTER))):
        builder.do("call", *builder.parameters, detail=DISPATCH)
        builder.do("return")
    entry = builder.offset(
        trace, builder.words("add", builder.words("mul", thread, task_count), task), 2 * abi.WORD_BYTES
    )
    with builder.when(builder.words("equal", field(builder, entry, 0), 0)):
        builder.do("store", entry, x86.ticks(builder))
    builder.do("call", *builder.parameters, detail=DISPATCH)
    builder.do("store", _at(builder, entry, 1), x86.ticks(builder))
    return builder.finish(_RUN_CHUNK)


def _wait_until(builder: Builder, team: Value, finished: Callable[[], Value]) -> None:
    spins = builder.variable(word(0))
    with builder.repeat():
        builder.do("leave_if", finished())
        x86.pause(builder)
        builder.set(spins, count := builder.words("add", builder.get(spins), 1))
        with builder.when(builder.words("less", _SPINS_BEFORE_YIELDING, count)):
            give_way = field(builder, team, Team.YIELD, POINTER)
            with builder.when(builder.pure("less", BOOL, Immediate(0, POINTER), give_way)):
                builder.do("call", give_way)


def _work(tasks: Sequence[Task]) -> Function:
    """One thread's pass over the task graph."""
    builder = Builder([POINTER, POINTER, WORD])
    context, team, thread = builder.parameters
    words = builder.words
    finished = _at(builder, team, Team.COUNTERS)
    threads = field(builder, team, Team.THREADS)
    all_steps = [task.steps for task in tasks]
    edges = [dependency for task in tasks for dependency in task.dependencies]
    first_edges = [0]
    for task in tasks:
        first_edges.append(first_edges[-1] + len(task.dependencies))

    def cancelled() -> Value:
        return _is_set(builder, _shared(builder, context, Context.CANCEL))

    def wait_for(number: Value) -> None:
        steps = _column(builder, all_steps, number)
        _wait_until(
            builder,
            team,
            lambda: builder.pure(
                "or", BOOL, words("equal", _shared(builder, finished, number), steps), cancelled()
            ),
        )

    def run_chunks(number: Value, owner: Value, owners: Value, each: Value) -> None:
        row = _at(builder, finished, words("mul", words("add", owner, 1), abi.counter_row_words(len(tasks))))
        steps, chunks = _column(builder, all_steps, number), words("mul", owners, each)
        with builder.repeat():
            # Looking first spares the owner's cache line a write from every thread that comes too late.
            builder.do("leave_if", words("less_equal", each, _shared(builder, row, number)))
            claimed = builder.observe("atomic_add", WORD, _at(builder, row, number), word(1))
            builder.do("leave_if", words("less_equal", each, claimed))
            chunk = words("add", words("mul", owner, each), claimed)
            begin, end = (words("div", words("mul", words("add", chunk, n), steps), chunks) for n in (0, 1))
            builder.do("call", context, thread, number, begin, end, detail=_RUN_CHUNK)
            builder.observe("atomic_add", WORD, _at(builder, finished, number), words("sub", end, begin))

    with builder.loop(0, len(tasks)) as number:
        most = _column(builder, [task.most_chunks for task in tasks], number)
        owners = words("min", threads, most)
        with builder.when(words("less", thread, owners)):
            first, end = (_column(builder, first_edges, words("add", number, n)) for n in (0, 1))
            with builder.loop(first, end) as edge:
                wait_for(_column(builder, edges, edge))
            with builder.when(cancelled()):
                builder.do("return")
            allowed = _column(builder, [task.most_chunks_per_thread for task in tasks], number)
            each = words("min", words("div", most, owners), allowed)
            with builder.loop(thread, words("add", thread, owners)) as neighbour:
                run_chunks(number, words("rem", neighbour, owners), owners, each)
    return builder.finish(_WORK)


def _run_alone(builder: Builder, context: Value, tasks: Sequence[Task]) -> None:
    with builder.loop(0, len(tasks)) as task:
        steps = _column(builder, [task.steps for task in tasks], task)
        with builder.when(builder.words("equal", _shared(builder, context, Context.CANCEL), 0)):
            builder.do("call", context, word(0), task, word(0), steps, detail=_RUN_CHUNK)


def _run_together(builder: Builder, context: Value, team: Value, task_count: int) -> None:
    words = builder.words
    rows = words("add", field(builder, team, Team.THREADS), 1)
    with builder.loop(0, words("mul", rows, abi.counter_row_words(task_count))) as counter:
        builder.do("store", _at(builder, _at(builder, team, Team.COUNTERS), counter), word(0))
    builder.do("store", _at(builder, team, Team.CONTEXT), context)
    builder.observe("atomic_add", WORD, _at(builder, team, Team.ROUND), word(1))
    builder.do("call", context, team, word(0), detail=_WORK)
    # Every chunk has now been claimed, so the inference is over when the workers have left it.
    builder.observe("atomic_add", WORD, _at(builder, team, Team.ROUND), word(1))
    _wait_until(builder, team, lambda: words("equal", _shared(builder, team, Team.ACTIVE), 0))


def _run(tasks: Sequence[Task]) -> Function:
    builder = Builder([POINTER])
    (context,) = builder.parameters
    team = field(builder, context, Context.TEAM, POINTER)
    with x86.inference_float_mode(builder):
        with builder.when(builder.pure("equal", BOOL, team, Immediate(0, POINTER))):
            _run_alone(builder, context, tasks)
        with builder.otherwise():
            _run_together(builder, context, team, len(tasks))
    cancelled = _is_set(builder, _shared(builder, context, Context.CANCEL))
    builder.do("return", builder.pure("select", WORD, cancelled, word(Status.CANCELLED), word(Status.DONE)))
    return builder.finish(abi.RUN, WORD, exported=True)


def _serve() -> Function:
    builder = Builder([POINTER, WORD])
    team, thread = builder.parameters
    words = builder.words
    patience = field(builder, team, Team.SPIN_TICKS)
    served, idle_since = builder.variable(word(0)), builder.variable(x86.ticks(builder))
    with x86.inference_float_mode(builder), builder.repeat():
        current = _shared(builder, team, Team.ROUND)
        is_open = _is_set(builder, words("and", current, 1))
        with builder.when(builder.pure("and", BOOL, is_open, words("less", builder.get(served), current))):
            builder.observe("atomic_add", WORD, _at(builder, team, Team.ACTIVE), word(1))
            # The caller closes the round before it counts the workers, so a late one is seen or sees that.
            with builder.when(words("equal", _shared(builder, team, Team.ROUND), current)):
                builder.do("call", field(builder, team, Team.CONTEXT, POINTER), team, thread, detail=_WORK)
            builder.observe("atomic_add", WORD, _at(builder, team, Team.ACTIVE), word(-1))
            builder.set(served, current)
            builder.set(idle_since, x86.ticks(builder))
        x86.pause(builder)
        builder.do(
            "leave_if", words("less", patience, words("sub", x86.ticks(builder), builder.get(idle_since)))
        )
    return builder.finish(abi.SERVE, exported=True)
