"""Chooses between a stage's own declaration and the others that compute the same."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from togi.plan.choices import Choices, key_of
from togi.plan.fusion import Stage

DIRECT = "direct"


@dataclass(frozen=True)
class Algorithm:
    name: str
    declare: Callable[[], list[Stage]]
    """The stages that take the place of one. The last has its output."""
    favoured: bool
    """Whether an estimate says that it is the fastest."""


def chosen_stages(kind: str, stage: Stage, algorithms: Iterable[Algorithm], choices: Choices) -> list[Stage]:
    by_name = {algorithm.name: algorithm for algorithm in algorithms}
    if not by_name:
        return [stage]
    default = next((name for name, algorithm in by_name.items() if algorithm.favoured), DIRECT)
    name = choices.pick(key_of(kind, stage.output.axes, stage.body), [DIRECT, *by_name], default, stage.fused)
    return [stage] if name == DIRECT else by_name[name].declare()


Algorithms = Iterator[Algorithm]
