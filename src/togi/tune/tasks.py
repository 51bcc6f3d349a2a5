"""The distinct fused kernels of a plan. Each nest of a chain or a block is one of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from togi.plan import Choices, Nest, NestKernel, Plan
from togi.schedule import Schedule, default_schedule, schedule_key, tuned_schedule
from togi.schedule.profile import Profile
from togi.targets import Target
from togi.tensor import Constant, Extent, Symbol
from togi.tensor.extent import symbols_of, value_of
from togi.tune.features import estimated_cycles


@dataclass(frozen=True, eq=False)
class Task:
    """All that it takes to build and time a nest, in any process."""

    key: str
    nest: Nest
    target: Target
    default: Schedule
    symbols: Mapping[Symbol, int]
    cold: bool
    """Whether the rest of the model pushes its weights out of the second-level cache."""


@dataclass
class Stake:
    """What a task means to the model."""

    task: Task
    incumbent: Schedule
    seconds: float = 0
    """Of all its occurrences in one inference."""
    calls: int = 0
    """In one inference."""
    nodes: set[str] = field(default_factory=set)


def find_tasks(plan: Plan, choices: Choices, target: Target, seconds: Sequence[float]) -> list[Stake]:
    """`seconds` are those of the plan's kernels. The nests of one share them as the cost model says."""
    kernels = [(k, time) for k, time in zip(plan.kernels, seconds, strict=True) if isinstance(k, NestKernel)]
    tensors = {load.tensor for kernel, _ in kernels for nest in kernel.nests for load in nest.loads}
    cold = sum(t.values.nbytes for t in tensors if isinstance(t, Constant)) > target.core.l2_bytes
    stakes: dict[str, Stake] = {}
    for kernel, time in kernels:
        shares = []
        for nest in kernel.nests:
            if (key := schedule_key(nest, target)) not in stakes:
                task = Task(key, nest, target, default_schedule(nest, target), _symbols(nest, kernel), cold)
                stakes[key] = Stake(task, tuned_schedule(choices, nest, target))
            stake = stakes[key]
            stake.calls += example(kernel.blocking.steps) if kernel.blocking else 1
            stake.nodes.update(origin.name for origin in kernel.origins)
            shares.append((stake, estimated_cycles(stake.task.default, Profile(stake.task.nest, target))))
        for stake, cycles in shares:
            stake.seconds += time * cycles / sum(cycles for _, cycles in shares)
    return list(stakes.values())


def _symbols(nest: Nest, kernel: NestKernel) -> dict[Symbol, int]:
    """Values that can hold together: the example's dimensions, and the first block or step."""
    lengths = symbols_of(*(axis.extent for axis in (*nest.axes, *nest.reduce_axes)))

    def value(symbol: Symbol) -> int:
        if (blocking := kernel.blocking) and symbol is blocking.rows:
            return min(blocking.size, example(blocking.extent))
        return example(symbol.extent) if symbol in lengths or symbol.example is not None else symbol.least

    return {symbol: value(symbol) for symbol in nest.symbols}


def example(extent: Extent) -> int:
    """For the example's dimensions, with each count at its bound."""
    return int(value_of(extent, lambda s: example(s.most) if s.example is None else s.example))
