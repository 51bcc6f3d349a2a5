"""The jobs of a worker process."""

import io
from collections.abc import Sequence
from functools import lru_cache

from togi import codegen, host
from togi.errors import InputError
from togi.runtime.artifact_file import read_artifact
from togi.schedule import Schedule
from togi.specs import Array
from togi.tune.rig import Rig
from togi.tune.runners.interface import Heat, TrialError
from togi.tune.runners.stopwatch import Contestant, passes_for, run_heat, time_ratio
from togi.tune.tasks import Task


class Workshop:
    def __init__(self) -> None:
        self._tasks: dict[str, Task] = {}
        self._defaults: dict[str, codegen.Image] = {}
        self._reference = lru_cache(maxsize=2)(self._prepare_reference)

    def learn(self, task: Task) -> None:
        """Other jobs name it by its key, since its weights may be large."""
        self._tasks[task.key] = task

    def forget(self, key: str) -> None:
        del self._tasks[key]

    def build(self, key: str, schedule: Schedule) -> codegen.Image:
        task = self._tasks[key]
        return codegen.build_image(Rig(task).functions(schedule), task.target)

    def measure(self, key: str, schedule: Schedule, image: codegen.Image) -> float:
        """Its time over the default's."""
        rig, arena, default, expected, passes = self._reference(key)
        candidate = Contestant(image, rig.weights(schedule), arena)
        if fault := rig.fault_in(candidate.result(rig), expected):
            raise TrialError(fault)
        candidate.repeat(passes, rig.task.cold)
        return time_ratio(candidate, default)

    def compare(
        self, files: Sequence[bytes], inputs: Sequence[Array], threads: Sequence[int], seconds: float
    ) -> list[Heat]:
        self._reference.cache_clear()
        artifacts = [read_artifact(io.BytesIO(file), "The candidate") for file in files]
        try:
            return [run_heat(artifacts, inputs, count, seconds / len(threads)) for count in threads]
        except InputError as error:
            raise TrialError(f"it refused its inputs ({str(error).rstrip('.')})") from None

    def _prepare_reference(self, key: str) -> tuple[Rig, Array, Contestant, Array, int]:
        rig = Rig(task := self._tasks[key])
        if key not in self._defaults:
            self._defaults[key] = codegen.build_image(rig.functions(task.default), task.target)
        arena, weights = host.allocate_pages(rig.arena_bytes), rig.weights(task.default)
        default = Contestant(self._defaults[key], weights, arena)
        expected = default.result(rig)
        default.repeat(passes := passes_for(rig, default.seconds(), weights.size), task.cold)
        return rig, arena, default, expected, passes
