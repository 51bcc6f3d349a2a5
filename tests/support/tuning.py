"""Small models to tune, and a runner whose times are made up, so that no test depends on a clock."""

import itertools
import math
import zlib
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from support.graphs import model_of, node, noise
from togi.plan import Choices, NestKernel, make_plan
from togi.runtime.artifact import KernelInfo
from togi.schedule import default_schedule, schedule_key, tuned_schedule
from togi.schedule.profile import Profile
from togi.specialization import Specializer
from togi.targets import resolve_target
from togi.tune.features import estimated_cycles
from togi.tune.runners import Build, Heat, Outcome, Runner, Times
from togi.tune.subject import Subject
from togi.tune.tasks import find_tasks

AVX2 = "x86-64-v3"
PATIENCE = 120
"""A time limit, in seconds, that sound code meets on the busiest machine."""
_CYCLE_SECONDS = 1e-9


def products(*widths, rows=24, seed=0, name="layer"):
    """Dense layers, each with a Relu. `rows` may be a name."""
    nodes, constants, x = [], {}, "x"
    for n, shape in enumerate(itertools.pairwise(widths)):
        constants[f"w{n}"] = noise(*shape, seed=seed + n)
        nodes.append(node("MatMul", f"{x} w{n}", f"p{n}", name=f"{name}{n}"))
        nodes.append(node("Relu", f"p{n}", x := "y" if n == len(widths) - 2 else f"r{n}", name=f"relu{n}"))
    return model_of(nodes, {"x": SimpleNamespace(dtype=np.float32, shape=(rows, widths[0]))}, constants)


def convolution(channels=16, extent=12):
    """It has Winograd's forms for alternatives."""
    layer = node("Conv", "x w", name="convolution", pads=[1] * 4)
    return model_of(
        [layer], {"x": noise(1, channels, extent, extent)}, {"w": noise(channels, channels, 3, 3)}
    )


def subject_of(model, target="native"):
    return Subject.of(Specializer(model, target, {}, cache=False), resolve_target(target))


def stakes_of(program, target, answers=None):
    """Each kernel takes the time that its operations suggest."""
    plan = make_plan(program, target, choices=(choices := Choices(answers)))
    seconds = [k.operations * _CYCLE_SECONDS if isinstance(k.operations, int) else 1 for k in plan.kernels]
    return find_tasks(plan, choices, target, seconds)


def tasks_of(model, target="native"):
    subject = subject_of(model, target)
    return [stake.task for stake in stakes_of(subject.program, subject.target)]


def made_up_seconds(schedule, nest, target):
    """The analytic estimate, with tastes of which that knows nothing, and a roughness that none can learn."""
    unrolling = abs(math.log2(schedule.loops[-1].step) - 3)
    tastes = (1 + 0.15 * unrolling) * (0.8 if schedule.blocks else 1) * (0.85 if schedule.prefetch else 1)
    roughness = 1 + zlib.crc32(str(schedule).encode()) % 100 / 5000
    return estimated_cycles(schedule, Profile(nest, target)) * tastes * roughness * _CYCLE_SECONDS


def made_up_ratio(task, schedule):
    own, default = (made_up_seconds(each, task.nest, task.target) for each in (schedule, task.default))
    return own / default


@dataclass(frozen=True, eq=False)
class MadeUpBuild(Build):
    seconds: tuple[float, ...]
    answers: dict[str, str]
    tuned: frozenset[str]
    """The keys of the nests that do not have their default."""


class MadeUpRunner(Runner):
    """It keeps a clock of its own, which only its jobs move."""

    trial_seconds, build_seconds = 0.1, 0.5

    def __init__(self):
        self.now, self.trials, self.builds = 1.0, [], []

    def keep_time(self, monkeypatch):
        clock = SimpleNamespace(perf_counter=lambda: self.now, time=lambda: self.now)
        for module in "tuner", "referee", "search":
            monkeypatch.setattr(f"togi.tune.{module}.time", clock)
        return self

    def try_schedules(self, trials):
        self.now += self.trial_seconds * len(trials)
        self.trials += trials
        return [Outcome(made_up_ratio(*trial)) for trial in trials]

    def build(self, subject, choices):
        self.now += self.build_seconds
        kernels, seconds, tuned, target = [], [], set(), subject.target
        for kernel in subject.plan(choices).kernels:
            assert isinstance(kernel, NestKernel)
            schedules = {nest: tuned_schedule(choices, nest, target) for nest in kernel.nests}
            tuned |= {
                schedule_key(n, target) for n, s in schedules.items() if s != default_schedule(n, target)
            }
            seconds.append(sum(made_up_seconds(s, nest, target) for nest, s in schedules.items()))
            nodes = tuple(origin.name for origin in kernel.origins)
            kernels.append(KernelInfo("kernel", nodes, "", kernel.operations, 0, True))
        self.builds.append(
            MadeUpBuild(tuple(kernels), tuple(seconds), dict(choices.answers), frozenset(tuned))
        )
        return self.builds[-1]

    def compare(self, subject, first, second, seconds):
        self.now += seconds
        return [Heat(threads, self.times(first, threads), self.times(second, threads)) for threads in (1, 2)]

    def times(self, build, threads):
        seconds = tuple(own / threads for own in build.seconds)
        return Times(sum(seconds), seconds)

    def close(self):
        pass
