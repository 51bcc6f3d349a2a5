"""The plan's own questions, such as Winograd or not and where to cut a chain, the dearest first."""

from collections.abc import Collection, Iterator, Sequence

from togi.plan import Choices
from togi.runtime.artifact import KernelInfo
from togi.tune.referee import Change
from togi.tune.subject import Answers, Subject

_LEAST_SHARE = 0.003


def rounds_of_alternatives(
    subject: Subject,
    answers: Answers,
    kernels: Sequence[KernelInfo],
    seconds: Sequence[float],
    lost: Collection[tuple[str, str | None]],
) -> Iterator[list[Change]]:
    """The changes of one round touch different kernels. `lost` are those that an earlier run has tried."""
    subject.plan(choices := Choices(answers))
    origins = subject.program.origins
    waiting: dict[Change, float] = {}
    for key, question in choices.questions.items():
        nodes = {origins[tensor].name for tensor in question.subjects if tensor in origins}
        touched = [n for n, kernel in enumerate(kernels) if not nodes.isdisjoint(kernel.nodes)]
        region = frozenset(node for n in touched for node in kernels[n].nodes)
        if (stake := sum(seconds[n] for n in touched)) > _LEAST_SHARE * sum(seconds):
            untried = (o for o in question.options if o != question.answer and (key, o) not in lost)
            waiting |= {Change(key, option, region): stake for option in untried}
    while waiting:
        changes: list[Change] = []
        for change in sorted(waiting, key=waiting.__getitem__, reverse=True):
            if all(change.nodes.isdisjoint(other.nodes) for other in changes):
                changes.append(change)
                del waiting[change]
        yield changes
