"""The entry points, and the code by which threads share the task graph.

Every thread walks the tasks in order, and claims chunks of each as `claims` describes. No worker is ever
waited for unless it holds a chunk, so one that is asleep or late costs only its help.

Loops and branches are the calling thread's business. It opens each span of tasks between them to the workers.

A target with no atomics has none of this: its kernels are called in turn.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from togi.codegen.claims import own_chunks, stolen_chunks
from togi.codegen.families import Family, family_of
from togi.codegen.loops import BOOL, INT64, POINTER, WORD, Builder, Function, Immediate, Value, word
from togi.codegen.places import Arena, Places, field, int64_at, word_at
from togi.codegen.stack import prepare_stack, stack_functions
from togi.codegen.tape import Size, Tape
from togi.plan import Either, Kernel, Plan, Step, While
from togi.runtime import abi
from togi.runtime.abi import Context, Status, Team
from togi.targets import Target

DISPATCH = "togi_dispatch"
"""`togi_dispatch(context, thread, task, since, begin, end)` calls a task's function."""

_RUN_CHUNK, _WORK, _RUN_SPAN = "togi_run_chunk", "togi_work", "togi_run_span"
_STEPS, _MOST_CHUNKS = attrgetter("steps"), attrgetter("most_chunks")
# About 50 µs of waiting, after which the thread that is waited for has probably lost its core.
_SPINS_BEFORE_YIELDING = 2000


@dataclass(frozen=True)
class Task:
    steps: Size
    """At least one, or what waits for the task would not wait for those before it."""
    most_chunks: Size
    """Into how many pieces it is worth cutting. With 1 it is left to the calling thread."""
    most_chunks_per_thread: Size
    dependencies: tuple[int, ...]


def executor_functions(plan: Plan, tasks: Sequence[Task], arena: Arena, target: Target) -> list[Function]:
    table, family = _Table(tasks, arena.tape), family_of(target)
    if not target.atomics:
        run = _run(plan, arena, target, lambda builder, span: _call_in_turn(builder, tasks, span, arena))
        return [run, *stack_functions(target)]
    return [
        _run_chunk(len(tasks), family),
        _work(table, family),
        _run_span(table, family),
        _run(plan, arena, target, _share),
        _serve(target),
        *stack_functions(target),
    ]


def task_name(number: int) -> str:
    """Of the function `(context, thread, since, begin, end)`, which runs steps `begin:end` of one kernel.

    The same thread has just run the steps `since:begin`, and its scratch is as they left it.
    """
    return f"task{number}"


@dataclass(frozen=True)
class _Table:
    tasks: Sequence[Task]
    tape: Tape

    def size(self, builder: Builder, context: Value, column: Callable[[Task], Size], task: Value) -> Value:
        sizes = [column(task) for task in self.tasks]
        if len(numbers := [size for size in sizes if isinstance(size, int)]) == len(sizes):
            return _column(builder, numbers, task)
        entry = _column(builder, [self.tape.entry(size) for size in sizes], task)
        return field(builder, field(builder, context, Context.DIMENSIONS, POINTER), entry)


def _shared(builder: Builder, record: Value, index: Value | int) -> Value:
    return builder.observe("atomic_load", WORD, word_at(builder, record, index))


def _is_set(builder: Builder, value: Value) -> Value:
    return builder.pure("cast", BOOL, value)


def _exists(builder: Builder, pointer: Value) -> Value:
    return builder.pure("less", BOOL, Immediate(0, POINTER), pointer)


def _column(builder: Builder, entries: Sequence[int], row: Value) -> Value:
    return field(builder, builder.pure("table", POINTER, detail=tuple(entries), hoist=True), row)


def _run_chunk(task_count: int, family: Family) -> Function:
    builder = Builder([POINTER, *[WORD] * 5])
    context, thread, task, *_ = builder.parameters
    trace = field(builder, context, Context.TRACE, POINTER)
    with builder.when(builder.pure("equal", BOOL, trace, Immediate(0, POINTER))):
        builder.do("call", *builder.parameters, detail=DISPATCH)
        builder.do("return")
    number = builder.words("add", builder.words("mul", thread, task_count), task)
    entry = word_at(builder, trace, builder.words("mul", number, 2))
    with builder.when(builder.words("equal", field(builder, entry, 0), 0)):
        builder.do("store", entry, family.ticks(builder))
    builder.do("call", *builder.parameters, detail=DISPATCH)
    builder.do("store", word_at(builder, entry, 1), family.ticks(builder))
    return builder.finish(_RUN_CHUNK)


def _wait_until(builder: Builder, family: Family, team: Value, finished: Callable[[], Value]) -> None:
    spins = builder.variable(word(0))
    with builder.repeat():
        builder.do("leave_if", finished())
        family.pause(builder)
        builder.set(spins, count := builder.words("add", builder.get(spins), 1))
        with builder.when(builder.words("less", _SPINS_BEFORE_YIELDING, count)):
            give_way = field(builder, team, Team.YIELD, POINTER)
            with builder.when(_exists(builder, give_way)):
                builder.do("call", give_way)


def _work(table: _Table, family: Family) -> Function:
    """One thread's pass over the span that is open."""
    tasks = table.tasks
    builder = Builder([POINTER, POINTER, WORD])
    context, team, thread = builder.parameters
    words = builder.words
    finished = word_at(builder, team, Team.COUNTERS)
    threads = field(builder, team, Team.THREADS)
    first_task, end_task = (field(builder, team, name) for name in (Team.FIRST_TASK, Team.END_TASK))
    edges = [dependency for task in tasks for dependency in task.dependencies]
    first_edges = [0]
    for task in tasks:
        first_edges.append(first_edges[-1] + len(task.dependencies))

    def cancelled() -> Value:
        return _is_set(builder, _shared(builder, context, Context.CANCEL))

    def wait_for(number: Value) -> None:
        steps = table.size(builder, context, _STEPS, number)

        def over() -> Value:
            return builder.pure(
                "or", BOOL, words("equal", _shared(builder, finished, number), steps), cancelled()
            )

        with builder.when(words("less_equal", first_task, number)):
            _wait_until(builder, family, team, over)

    def run_chunks(number: Value, owners: Value, each: Value) -> None:
        steps, chunks = table.size(builder, context, _STEPS, number), words("mul", owners, each)

        def counter(owner: Value) -> Value:
            row = words("mul", words("add", owner, 1), abi.counter_row_words(len(tasks)))
            return word_at(builder, finished, words("add", row, number))

        def step(owner: Value, chunk: Value) -> Value:
            return words("div", words("mul", words("add", words("mul", owner, each), chunk), steps), chunks)

        def run(since: Value, begin: Value, end: Value) -> None:
            builder.do("call", context, thread, number, since, begin, end, detail=_RUN_CHUNK)

        def report(begin: Value, end: Value) -> None:
            builder.observe("atomic_add", WORD, word_at(builder, finished, number), words("sub", end, begin))

        start = step(thread, word(0))
        reached = builder.variable(start)
        for chunk in own_chunks(builder, counter(thread), each):
            run(start, builder.get(reached), end := step(thread, words("add", chunk, 1)))
            builder.set(reached, end)
        report(start, builder.get(reached))
        with builder.loop(words("add", thread, 1), words("add", thread, owners)) as neighbour:
            owner = words("rem", neighbour, owners)
            for stolen in stolen_chunks(builder, counter(owner), each):
                begin, end = (step(owner, chunk) for chunk in stolen)
                run(begin, begin, end)
                report(begin, end)

    with builder.loop(first_task, end_task) as number:
        most = table.size(builder, context, _MOST_CHUNKS, number)
        owners = words("min", threads, most)
        with builder.when(words("less", thread, owners)):
            first, end = (_column(builder, first_edges, words("add", number, n)) for n in (0, 1))
            with builder.loop(first, end) as edge:
                wait_for(_column(builder, edges, edge))
            with builder.when(cancelled()):
                builder.do("return")
            allowed = table.size(builder, context, lambda task: task.most_chunks_per_thread, number)
            each = words("min", words("div", most, owners), allowed)
            run_chunks(number, owners, each)
    return builder.finish(_WORK)


def _run_span(table: _Table, family: Family) -> Function:
    """Runs the tasks `first:end`, with the workers if any of them is worth sharing."""
    builder = Builder([POINTER, WORD, WORD])
    context, first, end = builder.parameters
    team = field(builder, context, Context.TEAM, POINTER)
    with builder.when(_exists(builder, team)), builder.loop(first, end) as task:
        most = table.size(builder, context, _MOST_CHUNKS, task)
        with builder.when(builder.words("less", 1, most)):
            _run_together(builder, family, team, len(table.tasks))
            builder.do("return")
    with builder.loop(first, end) as task:
        steps = table.size(builder, context, _STEPS, task)
        with builder.when(builder.words("equal", _shared(builder, context, Context.CANCEL), 0)):
            builder.do("call", context, word(0), task, word(0), word(0), steps, detail=_RUN_CHUNK)
    return builder.finish(_RUN_SPAN)


def _run_together(builder: Builder, family: Family, team: Value, task_count: int) -> None:
    words = builder.words
    context, first, end = builder.parameters
    with builder.loop(0, words("add", field(builder, team, Team.THREADS), 1)) as row:
        start = words("add", words("mul", row, abi.counter_row_words(task_count)), int(Team.COUNTERS))
        with builder.loop(first, end) as task:
            builder.do("store", word_at(builder, word_at(builder, team, start), task), word(0))
    for name, value in (Team.CONTEXT, context), (Team.FIRST_TASK, first), (Team.END_TASK, end):
        builder.do("store", word_at(builder, team, name), value)
    builder.observe("atomic_add", WORD, word_at(builder, team, Team.ROUND), word(1))
    builder.do("call", context, team, word(0), detail=_WORK)
    # What is not done is now with a worker inside the span, so it is over when they have all left.
    builder.observe("atomic_add", WORD, word_at(builder, team, Team.ROUND), word(1))
    _wait_until(builder, family, team, lambda: words("equal", _shared(builder, team, Team.ACTIVE), 0))


def _share(builder: Builder, span: range) -> None:
    builder.do("call", *builder.parameters, word(span.start), word(span.stop), detail=_RUN_SPAN)


def _call_in_turn(builder: Builder, tasks: Sequence[Task], span: range, arena: Arena) -> None:
    (context,) = builder.parameters
    places = Places(builder, context, word(0), arena)
    for number in span:
        with builder.when(builder.words("equal", field(builder, context, Context.CANCEL), 0)):
            steps = places.size(tasks[number].steps)
            builder.do("call", context, *[word(0)] * 3, steps, detail=task_name(number))


def _run(plan: Plan, arena: Arena, target: Target, run_span: Callable[[Builder, range], None]) -> Function:
    builder = Builder([POINTER])
    (context,) = builder.parameters
    places = Places(builder, context, word(0), arena)

    def cancelled() -> Value:
        return _is_set(builder, (_shared if target.atomics else field)(builder, context, Context.CANCEL))

    def run(steps: Sequence[Step]) -> None:
        for _, neighbours in itertools.groupby(steps, lambda step: isinstance(step, Kernel) or id(step)):
            match list(neighbours):
                case [While() as loop]:
                    repeat(loop)
                case [Either(flag, if_true, if_false)]:
                    with builder.when(builder.observe("load", BOOL, places.buffer(flag))):
                        run(if_true)
                    with builder.otherwise():
                        run(if_false)
                case span:
                    numbers = [plan.kernels[step] for step in span if isinstance(step, Kernel)]
                    run_span(builder, range(numbers[0], numbers[-1] + 1))

    def repeat(loop: While) -> None:
        cell, limit = places.buffer(loop.step), places.extent(loop.limit)
        builder.do("store", cell, Immediate(0, INT64))
        with builder.repeat():
            step, flag = int64_at(builder, cell), builder.observe("load", BOOL, places.buffer(loop.flag))
            builder.do("leave_if", builder.pure("equal", BOOL, flag, Immediate(False, BOOL)))
            builder.do("leave_if", builder.words("less_equal", limit, step))
            builder.do("leave_if", cancelled())
            run(loop.body)
            builder.do("store", cell, builder.convert(builder.words("add", step, 1), INT64))

    def announce(running: int) -> None:
        if not target.atomics:
            return
        team = field(builder, context, Context.TEAM, POINTER)
        with builder.when(_exists(builder, team)):
            builder.do("atomic_store", word_at(builder, team, Team.RUNNING), word(running))

    prepare_stack(builder, target)
    announce(1)
    with family_of(target).inference_float_mode(builder, target):
        run(plan.steps)
    announce(0)
    builder.do("return", builder.pure("select", WORD, cancelled(), word(Status.CANCELLED), word(Status.DONE)))
    return builder.finish(abi.RUN, WORD, exported=True)


def _serve(target: Target) -> Function:
    builder = Builder([POINTER, WORD])
    team, thread = builder.parameters
    words = builder.words
    patience = field(builder, team, Team.SPIN_TICKS)
    family = family_of(target)
    prepare_stack(builder, target)
    now = family.idle_clock(builder)
    served, idle_since = builder.variable(word(0)), builder.variable(now())
    with family.inference_float_mode(builder, target), builder.repeat():
        current = _shared(builder, team, Team.ROUND)
        is_open = _is_set(builder, words("and", current, 1))
        with builder.when(builder.pure("and", BOOL, is_open, words("less", builder.get(served), current))):
            builder.observe("atomic_add", WORD, word_at(builder, team, Team.ACTIVE), word(1))
            # The caller closes the round before it counts the workers, so a late one is seen or sees that.
            with builder.when(words("equal", _shared(builder, team, Team.ROUND), current)):
                builder.do("call", field(builder, team, Team.CONTEXT, POINTER), team, thread, detail=_WORK)
            builder.observe("atomic_add", WORD, word_at(builder, team, Team.ACTIVE), word(-1))
            builder.set(served, current)
            builder.set(idle_since, now())
        with builder.when(_is_set(builder, _shared(builder, team, Team.RUNNING))):
            builder.set(idle_since, now())
        family.pause(builder)
        builder.do("leave_if", words("less", patience, words("sub", now(), builder.get(idle_since))))
    return builder.finish(abi.SERVE, exported=True)
