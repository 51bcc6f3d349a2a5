"""The entry points.

The calling thread follows the loops and branches. It opens each span of tasks between them to the workers,
as `sharing` describes. A target with no atomics has no workers, and its kernels are called in turn.
"""

from collections.abc import Sequence

from togi.codegen.control import SpanWriter, control_for
from togi.codegen.families import family_of
from togi.codegen.loops import BOOL, POINTER, WORD, Builder, Function, word
from togi.codegen.places import Arena, Places, exists, field, is_set, shared_field, word_at
from togi.codegen.sharing import RUN_CHUNK, RUN_SPAN, WORK, give_way, is_crowded, sharing_functions
from togi.codegen.stack import prepare_stack, stack_functions
from togi.codegen.tasks import Task
from togi.codegen.trace import traced_function
from togi.plan import Plan
from togi.runtime import abi
from togi.runtime.abi import Context, Team
from togi.targets import Target

DISPATCH = "togi_dispatch"
"""`togi_dispatch(context, thread, task, since, begin, end)` calls a task's function."""


def executor_functions(plan: Plan, tasks: Sequence[Task], arena: Arena, target: Target) -> list[Function]:
    if not target.atomics:
        run = _run(plan, arena, target, lambda builder, span: _call_in_turn(builder, tasks, span, arena))
        return [run, *stack_functions(target)]
    family = family_of(target)
    return [
        traced_function(RUN_CHUNK, DISPATCH, family),
        *sharing_functions(tasks, arena.tape, family),
        _run(plan, arena, target, _share),
        _serve(target),
        *stack_functions(target),
    ]


def task_name(number: int) -> str:
    """Of the function `(context, thread, since, begin, end)`, which runs steps `begin:end` of one kernel.

    The same thread has just run the steps `since:begin`, and its scratch is as they left it.
    """
    return f"task{number}"


def _share(builder: Builder, span: range) -> None:
    builder.do("call", *builder.parameters, word(span.start), word(span.stop), detail=RUN_SPAN)


def _call_in_turn(builder: Builder, tasks: Sequence[Task], span: range, arena: Arena) -> None:
    (context,) = builder.parameters
    places = Places(builder, context, word(0), arena)
    for number in span:
        with builder.when(builder.words("equal", field(builder, context, Context.CANCEL), 0)):
            steps = places.size(tasks[number].steps)
            builder.do("call", context, *[word(0)] * 3, steps, detail=task_name(number))


def _run(plan: Plan, arena: Arena, target: Target, write_span: SpanWriter) -> Function:
    builder = Builder([POINTER])
    (context,) = builder.parameters

    def announce(running: int) -> None:
        if not target.atomics:
            return
        team = field(builder, context, Context.TEAM, POINTER)
        with builder.when(exists(builder, team)):
            builder.do("atomic_store", word_at(builder, team, Team.RUNNING), word(running))

    prepare_stack(builder, target)
    control = control_for(builder, plan, arena, target, write_span)
    announce(1)
    with family_of(target).inference_float_mode(builder, target):
        control.write(plan.steps)
    announce(0)
    builder.do("return", control.status())
    return builder.finish(abi.RUN, WORD, exported=True)


def _serve(target: Target) -> Function:
    builder = Builder([POINTER, WORD])
    team, thread = builder.parameters
    words = builder.words
    family = family_of(target)
    prepare_stack(builder, target)
    now = family.idle_clock(builder)
    served, idle_since = builder.variable(word(0)), builder.variable(now())
    with family.inference_float_mode(builder, target), builder.repeat():
        current = shared_field(builder, team, Team.ROUND)
        is_open = is_set(builder, words("and", current, 1))
        with builder.when(builder.pure("and", BOOL, is_open, words("less", builder.get(served), current))):
            builder.observe("atomic_add", WORD, word_at(builder, team, Team.ACTIVE), word(1))
            # The caller closes the round before it counts the workers, so a late one is seen or sees that.
            with builder.when(words("equal", shared_field(builder, team, Team.ROUND), current)):
                builder.do("call", field(builder, team, Team.CONTEXT, POINTER), team, thread, detail=WORK)
            builder.observe("atomic_add", WORD, word_at(builder, team, Team.ACTIVE), word(-1))
            builder.set(served, current)
            builder.set(idle_since, now())
        with builder.when(is_set(builder, shared_field(builder, team, Team.RUNNING))):
            builder.set(idle_since, now())
        family.pause(builder)
        with builder.when(is_crowded(builder, team)):
            give_way(builder, team)
        patience = shared_field(builder, team, Team.SPIN_TICKS)
        builder.do("leave_if", words("less", patience, words("sub", now(), builder.get(idle_since))))
    return builder.finish(abi.SERVE, exported=True)
