"""The job of a worker process that builds for another machine."""

import hashlib
from dataclasses import dataclass

from togi.codegen.llvm.backend import compile_object
from togi.codegen.llvm.module import module_text
from togi.export.objects import ObjectFile
from togi.schedule import Schedule
from togi.tune.rig import ENTRY, Rig
from togi.tune.runners.workshop import Workshop


@dataclass(frozen=True, eq=False)
class Contestant:
    """A schedule's code and weights, ready to link."""

    entry: str
    """Unlike that of any other schedule or task, so that any may share a program."""
    code: ObjectFile
    weights: bytes


class CrossWorkshop(Workshop):
    def cross_build(self, key: str, schedule: Schedule) -> Contestant:
        rig = Rig(task := self._tasks[key])
        entry = f"{ENTRY}_{hashlib.sha256(f'{key} {schedule}'.encode()).hexdigest()[:16]}"
        content = compile_object(module_text(rig.functions(schedule, entry), task.target), task.target)
        return Contestant(entry, ObjectFile(f"{entry}.o", content, (entry,)), rig.weights(schedule).tobytes())
