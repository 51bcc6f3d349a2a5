"""The code by which threads share a span of the task graph.

Each thread takes the first task that is ready and that it has not been to, and claims chunks of it as
`claims` describes. A line of kernels is thus split among the threads one by one, and where branches are
independent, a thread that would have waited goes on with another. No worker is ever waited for unless it
holds a chunk, so one that is asleep or late costs only its help.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from togi.codegen.claims import is_claimed_by_owner, mark_claimed_by_owner, own_chunks, stolen_chunks
from togi.codegen.families import Family
from togi.codegen.loops import BOOL, POINTER, WORD, Builder, Function, Immediate, Value, word
from togi.codegen.loops.ir import Register
from togi.codegen.places import exists, field, is_set, shared_field, word_at
from togi.codegen.tape import Size, Tape
from togi.codegen.tasks import Task
from togi.runtime import abi
from togi.runtime.abi import Context, Team

RUN_CHUNK = "togi_run_chunk"
"""`togi_run_chunk(context, thread, task, since, begin, end)`, which these functions call."""
RUN_SPAN = "togi_run_span"
"""`togi_run_span(context, first, end)` runs those tasks, with the workers if that is worth it."""
WORK = "togi_work"
"""`togi_work(context, team, thread)` is one thread's pass over the span that is open."""

# About 50 µs of waiting, after which the thread that is waited for has probably lost its core.
_SPINS_BEFORE_YIELDING = 2000


def sharing_functions(tasks: Sequence[Task], tape: Tape, family: Family) -> list[Function]:
    table = _Table(tasks, tape)
    return [_Pass(table, family).function(), _run_span(table, family)]


@dataclass(frozen=True)
class _Table:
    tasks: Sequence[Task]
    tape: Tape

    def read(self, builder: Builder, column: Callable[[Task], Size], task: Value) -> Value:
        """In a function whose first parameter is the context."""
        sizes = [column(task) for task in self.tasks]
        if len(numbers := [int(size) for size in sizes if isinstance(size, int)]) == len(sizes):
            return _entry(builder, numbers, task)
        entry = _entry(builder, [self.tape.entry(size) for size in sizes], task)
        return field(builder, field(builder, builder.parameters[0], Context.DIMENSIONS, POINTER), entry)


def _entry(builder: Builder, entries: Sequence[int], row: Value) -> Value:
    return field(builder, builder.pure("table", POINTER, detail=tuple(entries), hoist=True), row)


def _idle(builder: Builder, family: Family, team: Value, spins: Register) -> None:
    family.pause(builder)
    builder.set(spins, count := builder.words("add", builder.get(spins), 1))
    is_overdue = builder.words("less", _SPINS_BEFORE_YIELDING, count)
    with builder.when(builder.pure("or", BOOL, is_overdue, is_crowded(builder, team))):
        give_way(builder, team)


def is_crowded(builder: Builder, team: Value) -> Value:
    return is_set(builder, field(builder, team, Team.CROWDED))


def give_way(builder: Builder, team: Value) -> None:
    function = field(builder, team, Team.YIELD, POINTER)
    with builder.when(exists(builder, function)):
        builder.do("call", function)


class _Pass:
    def __init__(self, table: _Table, family: Family) -> None:
        self._table, self._family = table, family
        self._builder = builder = Builder([POINTER, POINTER, WORD])
        self._context, self._team, self._thread = builder.parameters
        self._threads, self._first, self._end = (
            field(builder, self._team, name) for name in (Team.THREADS, Team.FIRST_TASK, Team.END_TASK)
        )
        self._finished = word_at(builder, self._team, Team.COUNTERS)

    def function(self) -> Function:
        builder, words = self._builder, self._builder.words
        # The thread is done with every task before the oldest, and looks next at the candidate.
        oldest, candidate = builder.variable(self._first), builder.variable(self._first)
        spins = builder.variable(word(0))
        with builder.repeat():
            builder.do("leave_if", words("equal", builder.get(oldest), self._end))
            with builder.when(words("equal", builder.get(candidate), self._end)):
                self._stop_if_cancelled()
                _idle(builder, self._family, self._team, spins)
                builder.set(candidate, builder.get(oldest))
            task = builder.get(candidate)
            with builder.when(self._is_due(task)):
                with builder.when(self._is_ready(task)):
                    self._stop_if_cancelled()
                    self._take_part(task)
                    builder.set(spins, word(0))
                    builder.set(candidate, builder.get(oldest))
                with builder.otherwise():
                    builder.set(candidate, self._read(lambda task: task.bypass, task))
            with builder.otherwise():
                builder.set(candidate, following := words("add", task, 1))
                with builder.when(words("equal", task, builder.get(oldest))):
                    builder.set(oldest, following)
        return builder.finish(WORK)

    def _stop_if_cancelled(self) -> None:
        builder = self._builder
        with builder.when(is_set(builder, shared_field(builder, self._context, Context.CANCEL))):
            builder.do("return")

    def _read(self, column: Callable[[Task], Size], task: Value) -> Value:
        return self._table.read(self._builder, column, task)

    def _owners(self, task: Value) -> Value:
        return self._builder.words("min", self._threads, self._read(lambda task: task.most_chunks, task))

    def _roams(self, task: Value) -> Value:
        return is_set(self._builder, self._read(lambda task: task.roams, task))

    def _counter(self, owner: Value, task: Value) -> Value:
        words = self._builder.words
        row = words("mul", words("add", owner, 1), abi.counter_row_words(len(self._table.tasks)))
        return word_at(self._builder, self._finished, words("add", row, task))

    def _is_due(self, task: Value) -> Value:
        """Whether this thread may take part in the task, and has yet to."""
        builder = self._builder
        is_owner = builder.words("less", self._thread, self._owners(task))
        is_new = builder.pure(
            "equal",
            BOOL,
            is_claimed_by_owner(builder, self._counter(self._thread, task)),
            Immediate(False, BOOL),
        )
        return builder.pure("and", BOOL, is_new, builder.pure("or", BOOL, is_owner, self._roams(task)))

    def _is_ready(self, task: Value) -> Value:
        builder, words, tasks = self._builder, self._builder.words, self._table.tasks
        edges = [dependency for task in tasks for dependency in task.dependencies]
        limits = [*accumulate((len(task.dependencies) for task in tasks), initial=0)]
        ready = builder.variable(Immediate(True, BOOL))
        begin, end = (_entry(builder, limits, words("add", task, n)) for n in (0, 1))
        with builder.loop(begin, end) as edge:
            earlier = _entry(builder, edges, edge)
            with builder.when(words("less_equal", self._first, earlier)):
                done = shared_field(builder, self._finished, earlier)
                with builder.when(words("less", done, self._read(lambda task: task.steps, earlier))):
                    builder.set(ready, Immediate(False, BOOL))
        return builder.get(ready)

    def _take_part(self, task: Value) -> None:
        builder, words, thread = self._builder, self._builder.words, self._thread
        owners, steps = self._owners(task), self._read(lambda task: task.steps, task)
        each = words(
            "min",
            words("div", self._read(lambda task: task.most_chunks, task), owners),
            self._read(lambda task: task.most_chunks_per_thread, task),
        )

        def step(owner: Value, chunk: Value) -> Value:
            chunks_before = words("add", words("mul", owner, each), chunk)
            return words("div", words("mul", chunks_before, steps), words("mul", owners, each))

        def run(since: Value, begin: Value, end: Value) -> None:
            builder.do("call", self._context, thread, task, since, begin, end, detail=RUN_CHUNK)

        def report(begin: Value, end: Value) -> None:
            builder.observe(
                "atomic_add", WORD, word_at(builder, self._finished, task), words("sub", end, begin)
            )

        with builder.when(words("less", thread, owners)):
            start = step(thread, word(0))
            reached = builder.variable(start)
            for chunk in own_chunks(builder, self._counter(thread, task), each):
                run(start, builder.get(reached), end := step(thread, words("add", chunk, 1)))
                builder.set(reached, end)
            report(start, builder.get(reached))
        with builder.otherwise():
            mark_claimed_by_owner(builder, self._counter(thread, task))
        with builder.loop(
            words("add", thread, 1), words("add", words("add", thread, owners), 1)
        ) as neighbour:
            owner = words("rem", neighbour, owners)
            for stolen in stolen_chunks(builder, self._counter(owner, task), each, self._roams(task)):
                begin, end = (step(owner, chunk) for chunk in stolen)
                run(begin, begin, end)
                report(begin, end)


def _run_span(table: _Table, family: Family) -> Function:
    builder = Builder([POINTER, WORD, WORD])
    context, first, end = builder.parameters
    team = field(builder, context, Context.TEAM, POINTER)
    with builder.when(exists(builder, team)), builder.loop(first, end) as task:
        most = table.read(builder, lambda each: 2 if each.roams else each.most_chunks, task)
        with builder.when(builder.words("less", 1, most)):
            _run_together(builder, family, team, len(table.tasks))
            builder.do("return")
    with builder.loop(first, end) as task:
        steps = table.read(builder, lambda task: task.steps, task)
        with builder.when(builder.words("equal", shared_field(builder, context, Context.CANCEL), 0)):
            builder.do("call", context, word(0), task, word(0), word(0), steps, detail=RUN_CHUNK)
    return builder.finish(RUN_SPAN)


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
    builder.do("call", context, team, word(0), detail=WORK)
    # What is not done is now with a worker inside the span, so it is over when they have all left.
    builder.observe("atomic_add", WORD, word_at(builder, team, Team.ROUND), word(1))
    spins = builder.variable(word(0))
    with builder.repeat():
        builder.do("leave_if", words("equal", shared_field(builder, team, Team.ACTIVE), 0))
        _idle(builder, family, team, spins)
