"""The memory that generated code and its caller share. Every field is a word of a pointer's size.

status = togi_run(context)     one inference, on the calling thread and whichever workers are serving
togi_serve(team, thread)       helps with inferences; returns when none has come for `SPIN_TICKS`
ticks = togi_ticks()           the clock of a trace; exports have none

A target with no atomics has no `togi_serve`, and ignores the team and the trace.
"""

from enum import IntEnum

WORD_BYTES = 8
"""On the machines that run generated code inside Python."""
RUN, SERVE, TICKS = "togi_run", "togi_serve", "togi_ticks"

# About half a millisecond: long enough to bridge the gap between two calls from Python, and no longer.
SPIN_TICKS = 1_200_000


class Status(IntEnum):
    DONE = 0
    CANCELLED = 1
    PAUSED = 2
    """Or more, by which loop it was."""


class Context(IntEnum):
    """Word offsets in the argument of `togi_run`. A pointer that is not needed may be null."""

    WEIGHTS = 0
    """They start with an int64 for each block, which is its offset."""
    ARENA = 1
    """The arena, followed by each thread's scratch."""
    STATE = 2
    """What a model keeps from one inference to the next."""
    INPUTS = 3
    """An array of pointers to row-major tensors, as is `OUTPUTS`."""
    OUTPUTS = 4
    """After the outputs comes a byte for each run-time check, which is non-zero if that failed, and then
    an int64 for each extent of an output that depends on the data."""
    DIMENSIONS = 5
    """The table of `runtime.sizes.Sizes` as words, for a model that has one."""
    CANCEL = 6
    """Not a pointer: any thread may set it to non-zero, and no further kernel starts."""
    TRACE = 7
    TEAM = 8
    PATIENCE = 9
    """Not a pointer: the ticks of `togi_ticks` after which a loop pauses, or zero for never."""
    RESUME = 10
    """Not a pointer: the status of the pause to go on from, or zero to begin an inference."""


CONTEXT_WORDS = len(Context)


class Team(IntEnum):
    """Word offsets in the memory through which threads cooperate. Busy words have a cache line each."""

    THREADS = 0
    SPIN_TICKS = 1
    """Roughly in cycles of the core. Any thread may make it negative, and the workers then leave."""
    YIELD = 2
    """A function that gives the core to another thread."""
    CONTEXT = 3
    ROUND = 4
    """Odd while a span of tasks is open to workers."""
    FIRST_TASK = 5
    END_TASK = 6
    RUNNING = 7
    """Non-zero throughout an inference, so that workers stay through the stretches that need no help."""
    CROWDED = 8
    """Non-zero if the threads outnumber the cores. One that waits then gives way at once."""
    ACTIVE = 16
    """How many workers are inside the inference."""
    COUNTERS = 32
    """A row of the steps finished of each kernel, then for each thread a row of the claims on its parts."""


class Trace(IntEnum):
    """Word offsets in the memory in which threads log the chunks that they run."""

    CAPACITY = 0
    """How many events each thread's log has room for."""
    CLOCK = 1
    """A function that returns the time as a word, or null for the core's own clock. On RISC-V and 32-bit Arm
    a program may have none, and the times are then zeros."""
    LOGS = 16
    """For each thread, a count, which the caller zeroes and which may pass the capacity; then the events."""


EVENT_WORDS = 3
"""The kernel, the start and the end."""


def trace_words(threads: int, capacity: int) -> int:
    return Trace.LOGS + threads * (1 + EVENT_WORDS * capacity)


def counter_row_words(kernels: int) -> int:
    return -(-kernels // 16) * 16


def team_words(kernels: int, threads: int) -> int:
    return Team.COUNTERS + (threads + 1) * counter_row_words(kernels)
