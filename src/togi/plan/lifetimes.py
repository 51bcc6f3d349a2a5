"""Finds the kernels during which each buffer must keep its place."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from togi.plan.buffers import Buffer
from togi.plan.kernel import Either, Kernel, Step, While, each_step, kernels_in

BEFORE_THE_RUN = -1


@dataclass(frozen=True)
class Life:
    """From the kernel numbered `first` to the one numbered `last`."""

    first: int
    last: int
    read_again: bool = False
    """Whether a loop's next pass needs what the last kernel leaves in the buffer."""


def find_users(kernels: Sequence[Kernel]) -> dict[Buffer, list[int]]:
    users: dict[Buffer, list[int]] = defaultdict(list)
    for number, kernel in enumerate(kernels):
        for buffer in kernel.buffers:
            users[buffer].append(number)
    return users


def find_lives(
    steps: Sequence[Step], cells: Iterable[Buffer], inputs: Sequence[Buffer], results: Sequence[Buffer]
) -> dict[Buffer, Life]:
    """`inputs` are filled before the first kernel, and `results` are read after the last."""
    lives = {
        buffer: Life(numbers[0], numbers[-1]) for buffer, numbers in find_users(kernels_in(steps)).items()
    }
    unused = Life(BEFORE_THE_RUN, BEFORE_THE_RUN)
    lives |= {buffer: Life(BEFORE_THE_RUN, lives.get(buffer, unused).last) for buffer in inputs}
    lasting, end = list(cells), 0
    for step in each_step(steps):
        end += isinstance(step, Kernel)
        lasting += [step.flag] if isinstance(step, While | Either) else []
        if isinstance(step, While):
            # What is carried into a pass, or out of one, must outlast the temporaries of the next.
            body = kernels_in(step.body)
            start = end - len(body)
            for buffer in {buffer for kernel in body for buffer in kernel.buffers}:
                life = lives[buffer]
                if life.first < start or buffer in step.stacks:
                    lives[buffer] = Life(min(life.first, start), max(life.last, end - 1), life.last < end)
    lives |= {buffer: Life(lives.get(buffer, unused).first, end) for buffer in results}
    return lives | {buffer: Life(min(lives.get(buffer, Life(0, 0)).first, 0), end) for buffer in lasting}
