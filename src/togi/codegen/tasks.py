"""Decides how threads may share each kernel: in how many chunks, and whether beside other kernels."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from togi.codegen.claims import MOST_CHUNKS_PER_THREAD
from togi.codegen.tape import Size, Tape, typical_size
from togi.plan import Either, Kernel, Plan, Step, While
from togi.plan.precedence import ancestors_of, as_set, descendants_of, members

# Handing a chunk to another thread costs about as much as this many cycles of work.
_CHUNK_CYCLES = 3000
# Where every chunk reads all the weights again, a thread's part is cut only into pieces of this many cycles.
_REREADING_CYCLES = 60_000
_MOST_REREADS = 4
# With less work than this many chunks beside it, a task loses more by changing threads than it gains.
_CHUNKS_WORTH_ROAMING = 3
# A thread that has other work to turn to takes no share of a task that is smaller than this many chunks.
_CHUNKS_WORTH_JOINING = 4


@dataclass(frozen=True)
class Work:
    steps: Size
    cycles: Size
    rereads_weights: bool = False
    """Whether each chunk reads all of them."""


@dataclass(frozen=True)
class Task:
    steps: Size
    """At least one, or what waits for the task would not wait for those before it."""
    most_chunks: Size
    """Into how many pieces it is worth cutting. That many threads own a part, from the calling one up."""
    most_chunks_per_thread: Size
    dependencies: tuple[int, ...]
    roams: bool
    """Whether any thread that is free may take it, since its owners may be busy with another branch."""
    bypass: int
    """The first later task that does not depend on it."""


def make_tasks(plan: Plan, works: Sequence[Work], tape: Tape) -> list[Task]:
    dependencies = plan.memory.dependencies
    ancestors, descendants = ancestors_of(dependencies), descendants_of(dependencies)
    cycles = [typical_size(work.cycles) for work in works]

    def at_least(enough: int, tasks: int) -> bool:
        return any(total >= enough for total in itertools.accumulate(cycles[n] for n in members(tasks)))

    def pieces(work: Work, cycles_each: int, most: Size) -> Size:
        if most == 1:
            return 1
        return tape.apply("min", tape.apply("max", tape.apply("div", work.cycles, cycles_each), 1), most)

    tasks = []
    for span in spans_in(plan, plan.steps):
        within = as_set(span)
        for number in span:
            work = works[number]
            beside = within & ~(ancestors[number] | descendants[number] | 1 << number)
            roams = at_least(_CHUNKS_WORTH_ROAMING * _CHUNK_CYCLES, beside)
            is_matched = roams and at_least(cycles[number], beside)
            steps = tape.apply("max", work.steps, 1)
            chunks = pieces(work, _CHUNK_CYCLES * (_CHUNKS_WORTH_JOINING if is_matched else 1), steps)
            if work.rereads_weights:
                each = pieces(work, 2 * _REREADING_CYCLES, _MOST_REREADS)
            else:
                each = pieces(work, 2 * _CHUNK_CYCLES, MOST_CHUNKS_PER_THREAD)
            bypass = next(members(beside >> number << number), span.stop)
            tasks.append(Task(steps, chunks, each, dependencies[number], roams, bypass))
    return tasks


def in_spans(plan: Plan, steps: Sequence[Step]) -> Iterator[range | While | Either]:
    """The steps, with each run of kernels between loops and branches as the range of their numbers."""
    for are_kernels, run in itertools.groupby(steps, lambda step: isinstance(step, Kernel)):
        if are_kernels:
            numbers = [plan.kernels[step] for step in run if isinstance(step, Kernel)]
            yield range(numbers[0], numbers[-1] + 1)
        else:
            yield from (step for step in run if not isinstance(step, Kernel))


def spans_in(plan: Plan, steps: Sequence[Step]) -> Iterator[range]:
    """At any depth, in order."""
    for part in in_spans(plan, steps):
        match part:
            case While():
                yield from spans_in(plan, part.body)
            case Either():
                yield from spans_in(plan, part.if_true)
                yield from spans_in(plan, part.if_false)
            case _:
                yield part
