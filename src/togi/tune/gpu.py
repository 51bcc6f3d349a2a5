"""Tunes a model's OpenCL kernels: trials of one kernel at a time, and then a final on the whole model."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field

import numpy as np

from togi.delegates import CompileOptions
from togi.delegates.model import DelegatedModel
from togi.delegates.opencl import OpenClDelegate, declare_subgraph
from togi.errors import InputError
from togi.gpu.driver import DriverError, Executable, GpuDevice
from togi.gpu.module import module_of, scheduler_for
from togi.gpu.plan import GpuPlan, Step, make_gpu_plan
from togi.gpu.rules import ranked_schedules, schedule_key
from togi.gpu.schedule import GpuSchedule
from togi.model import Model
from togi.plan import Choices, Nest
from togi.records import Record, RecordFile
from togi.specs import Array, Rounding
from togi.tensor import Program, Tensor
from togi.tune.tuner import Point, Report

_TURNS = 7
_LEAST_GAIN = 0.03


@dataclass
class _Task:
    key: str
    nest: Nest
    seconds: float
    """Of all the model's kernels that share the key."""
    ranked: list[GpuSchedule]
    """The default comes first."""
    ratios: dict[GpuSchedule, float | None] = field(default_factory=dict)
    """Each trial's time over the default's, or None if it failed."""

    @property
    def best(self) -> tuple[GpuSchedule, float]:
        timed = {self.ranked[0]: 1.0} | {each: ratio for each, ratio in self.ratios.items() if ratio}
        return min(timed.items(), key=lambda pair: pair[1])

    def candidate(self) -> GpuSchedule | None:
        """By turns, the estimate's next and the one that is most like the best so far."""
        untried = [schedule for schedule in self.ranked[1:] if schedule not in self.ratios]
        if len(self.ratios) % 2:
            best = astuple(self.best[0])
            untried.sort(key=lambda each: sum(a != b for a, b in zip(astuple(each), best, strict=True)))
        return next(iter(untried), None)


class GpuTuner:
    def __init__(
        self,
        program: Program,
        inputs: Sequence[Array],
        device: GpuDevice,
        records: RecordFile,
        on_progress: Callable[[Report], None] = lambda report: None,
    ) -> None:
        self._plan, self._inputs = make_gpu_plan(program, device.facts), inputs
        self._device, self._records, self._on_progress = device, records, on_progress
        self.report = Report()

    @staticmethod
    def of(
        model: Model, rounding: Rounding, records: RecordFile, on_progress: Callable[[Report], None]
    ) -> "GpuTuner":
        """For all the subgraphs that the model gives to the `opencl` delegate, as one program."""
        subgraphs = model.partition().subgraphs if isinstance(model, DelegatedModel) else []
        delegates = [each.delegate for each in subgraphs if isinstance(each.delegate, OpenClDelegate)]
        if not delegates:
            raise InputError(
                "Only the kernels of the opencl delegate can be tuned, and no node of this model would run "
                "as one. `togi inspect --delegate opencl` says why."
            )
        parts = [declare_subgraph(each.model, CompileOptions(rounding=rounding))[0] for each in subgraphs]
        program = Program(
            tuple(x for part in parts for x in part.inputs), tuple(y for part in parts for y in part.results)
        )
        return GpuTuner(program, _seeded(program.inputs), delegates[0].gpu, records, on_progress)

    def run(self, budget: float) -> Report:
        start, report, answers = time.perf_counter(), self.report, self._records.answers(self._device.key)
        current = self._whole(answers)
        expected = current.run(self._inputs)
        # The final must build the model once more.
        deadline = start + budget - (time.perf_counter() - start)
        tasks = self._tasks(current)
        (latency,) = _latencies([current], self._inputs)
        report.tasks, report.before, report.after = len(tasks), {1: latency}, {1: latency}
        report.curve.append(Point(time.perf_counter() - start, latency, True))

        report.step = "Searching"
        while time.perf_counter() < deadline and (open_tasks := [t for t in tasks if t.candidate()]):
            self._try(max(open_tasks, key=lambda task: task.seconds / (len(task.ratios) + 1)))
            saved = sum(task.seconds * (1 - task.best[1]) for task in tasks if task.key not in answers)
            report.curve.append(
                Point(time.perf_counter() - start, max(latency - saved, latency / 100), False)
            )
            self._on_progress(report)

        found = {task.key: str(task.best[0]) for task in tasks if task.best[1] < 1 - _LEAST_GAIN}
        if changes := {key: answer for key, answer in found.items() if answers.get(key) != answer}:
            challenger = self._whole(answers | changes)
            is_right = _are_equal(challenger.run(self._inputs), expected)
            before, after = _latencies([current, challenger], self._inputs)
            if is_right and after < before:
                report.adopted, report.after = {**changes}, {1: latency * after / before}
                self._records.append(
                    Record("choice", self._device.key, *change, time.time()) for change in changes.items()
                )
        report.curve.append(Point(time.perf_counter() - start, report.after[1], True))
        return report

    def _whole(self, answers: dict[str, str]) -> Executable:
        facts = self._device.facts
        module = module_of(self._plan, facts, scheduler_for(facts, choices=Choices(answers)))
        return Executable(module, self._device, timed=True)

    def _tasks(self, model: Executable) -> list[_Task]:
        """With the trials that earlier runs made."""
        tasks: dict[str, _Task] = {}
        for step, seconds in zip(self._plan.steps, model.profile(self._inputs), strict=True):
            if isinstance(nest := step.work, Nest):
                if (key := schedule_key(nest)) not in tasks:
                    tasks[key] = _Task(key, nest, 0, ranked_schedules(nest, self._device.facts))
                tasks[key].seconds += seconds
        for record in self._records.read():
            if record.kind == "trial" and record.target == self._device.key and record.kernel in tasks:
                task, schedule = tasks[record.kernel], GpuSchedule.parse(record.answer or "")
                if schedule is not None and schedule in task.ranked:
                    task.ratios[schedule] = record.ratio
                    self.report.resumed += 1
        return [*tasks.values()]

    def _try(self, task: _Task) -> None:
        schedule, ratio, failure = task.candidate(), None, None
        assert schedule is not None
        # The output is an input too, since a part of a concatenation fills only some of it.
        plan = GpuPlan((*task.nest.buffers,), (task.nest.output,), (Step(task.nest, ()),))
        inputs = _seeded(plan.inputs)

        def built(schedule: GpuSchedule) -> Executable:
            return Executable(
                module_of(plan, self._device.facts, lambda _: schedule), self._device, timed=True
            )

        try:
            pair = built(task.ranked[0]), built(schedule)
            if _are_equal(*(each.run(inputs) for each in pair)):
                default, seconds = _medians(pair, lambda each: each.profile(inputs)[0])
                ratio = seconds / default if default and seconds else 1.0
            else:
                failure = "it gave a wrong answer"
        except DriverError as error:
            failure = str(error).partition("\n")[0]
        task.ratios[schedule] = ratio
        self.report.trials += 1
        self.report.failures += failure is not None
        self._records.append(
            [Record("trial", self._device.key, task.key, str(schedule), time.time(), ratio, failure)]
        )


def _seeded(tensors: Sequence[Tensor]) -> list[Array]:
    """Values that suit any type and any use."""
    random = np.random.default_rng(0)
    return [random.integers(1, 4, int(tensor.size)).astype(tensor.dtype) for tensor in tensors]


def _are_equal(first: Sequence[Array], second: Sequence[Array]) -> bool:
    """No schedule changes the order of a sum."""
    return all(
        np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in zip(first, second, strict=True)
    )


def _latencies(models: Sequence[Executable], inputs: Sequence[Array]) -> list[float]:
    def seconds(model: Executable) -> float:
        start = time.perf_counter()
        model.run(inputs)
        return time.perf_counter() - start

    return _medians(models, seconds)


def _medians(rivals: Sequence[Executable], seconds: Callable[[Executable], float]) -> list[float]:
    turns = [[seconds(each) for each in rivals] for _ in range(_TURNS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]
