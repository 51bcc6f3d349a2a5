"""Loops and branches, which are the calling thread's business."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from togi.codegen.families import family_of
from togi.codegen.loops import BOOL, INT64, WORD, Builder, Immediate, Value, word
from togi.codegen.places import Arena, Places, field, int64_at, is_set, shared_field
from togi.codegen.tasks import in_spans
from togi.plan import Either, Plan, Step, While
from togi.plan.kernel import each_step
from togi.runtime.abi import Context, Status
from togi.targets import Target

SpanWriter = Callable[[Builder, range], None]


def control_for(builder: Builder, plan: Plan, arena: Arena, target: Target, span: SpanWriter) -> "Control":
    """An export's caller has no interpreter to attend to, so its loops never pause."""
    pauses = plan.embedding is None and target.atomics and _loops_in(plan.steps)
    return (_PausingControl if pauses else Control)(builder, plan, arena, target, span)


class Control:
    """Writes a plan's steps into a function of the context."""

    def __init__(self, builder: Builder, plan: Plan, arena: Arena, target: Target, span: SpanWriter) -> None:
        self._builder, self._plan, self._target, self._write_span = builder, plan, target, span
        (self._context,) = builder.parameters
        self._places = Places(builder, self._context, word(0), arena)

    def write(self, steps: Sequence[Step]) -> None:
        builder = self._builder
        for part in in_spans(self._plan, steps):
            match part:
                case While():
                    self._loop(part)
                case Either(flag, if_true, if_false):
                    with builder.when(builder.observe("load", BOOL, self._places.buffer(flag))):
                        self.write(if_true)
                    with builder.otherwise():
                        self.write(if_false)
                case range():
                    self._span(part)

    def status(self) -> Value:
        return self._builder.pure(
            "select", WORD, self._cancelled(), word(Status.CANCELLED), word(Status.DONE)
        )

    def _span(self, span: range) -> None:
        self._write_span(self._builder, span)

    def _loop(self, loop: While) -> None:
        self._builder.do("store", self._places.buffer(loop.step), Immediate(0, INT64))
        with self._passes(loop) as (step, limit):
            self._leave_if_over(loop, step, limit)
            self.write(loop.body)

    @contextmanager
    def _passes(self, loop: While) -> Iterator[tuple[Value, Value]]:
        """Yields inside the loop, with the number of the pass and the limit."""
        builder = self._builder
        cell, limit = self._places.buffer(loop.step), self._places.extent(loop.limit)
        with builder.repeat():
            yield (step := int64_at(builder, cell)), limit
            builder.do("store", cell, builder.convert(builder.words("add", step, 1), INT64))

    def _leave_if_over(self, loop: While, step: Value, limit: Value) -> None:
        builder = self._builder
        flag = builder.observe("load", BOOL, self._places.buffer(loop.flag))
        builder.do("leave_if", builder.pure("equal", BOOL, flag, Immediate(False, BOOL)))
        builder.do("leave_if", builder.words("less_equal", limit, step))
        builder.do("leave_if", self._cancelled())

    def _cancelled(self) -> Value:
        read = shared_field if self._target.atomics else field
        return is_set(self._builder, read(self._builder, self._context, Context.CANCEL))


class _PausingControl(Control):
    """Returns before a pass when the caller's patience is spent, and can go on from there.

    Every flag, count and step keeps its place in the arena for the whole run. Going on is therefore a walk
    through the same branches, which runs no kernel until it has come to the loop that paused.
    """

    def __init__(self, builder: Builder, plan: Plan, arena: Arena, target: Target, span: SpanWriter) -> None:
        super().__init__(builder, plan, arena, target, span)
        self._statuses = {id(loop): Status.PAUSED + n for n, loop in enumerate(_loops_in(plan.steps))}
        self._place = builder.variable(field(builder, self._context, Context.RESUME))
        """Zero while kernels run, a loop's status on the way back to it, and minus that on the way out."""
        self._patience = field(builder, self._context, Context.PATIENCE)
        self._began = family_of(target).ticks(builder)

    def status(self) -> Value:
        paused = self._builder.words("sub", 0, self._builder.get(self._place))
        return self._builder.pure("select", WORD, self._is_at(0), super().status(), paused)

    def _span(self, span: range) -> None:
        with self._builder.when(self._is_at(0)):
            super()._span(span)

    def _loop(self, loop: While) -> None:
        builder, status = self._builder, self._statuses[id(loop)]
        with builder.when(self._is_at(0)):
            builder.do("store", self._places.buffer(loop.step), Immediate(0, INT64))
        # A loop is numbered after those that it holds, so one with a lower status than the place lies behind.
        place = builder.get(self._place)
        leads_on = builder.pure(
            "and", BOOL, builder.words("less_equal", 0, place), builder.words("less_equal", place, status)
        )
        with builder.when(leads_on), self._passes(loop) as (step, limit):
            with builder.when(self._is_at(0)):
                self._leave_if_over(loop, step, limit)
                self._pause_if_due(status)
            with builder.when(self._is_at(status)):
                builder.set(self._place, word(0))
            self.write(loop.body)
            builder.do("leave_if", builder.words("less", builder.get(self._place), 0))

    def _pause_if_due(self, status: int) -> None:
        builder = self._builder
        with builder.when(is_set(builder, self._patience)):
            spent = builder.words("sub", family_of(self._target).ticks(builder), self._began)
            with builder.when(builder.words("less", self._patience, spent)):
                builder.set(self._place, word(-status))

    def _is_at(self, place: int) -> Value:
        return self._builder.words("equal", self._builder.get(self._place), place)


def _loops_in(steps: Sequence[Step]) -> list[While]:
    return [step for step in each_step(steps) if isinstance(step, While)]
