"""A workshop in which some schedules misbehave. A worker process imports it."""

import ctypes
import os
from dataclasses import replace

from togi import codegen
from togi.schedule import Loop
from togi.tune.rig import Rig
from togi.tune.runners.workshop import Workshop

FAULTS = ["crash in building", "raise", "crash", "hang", "wrong", "stray"]


def with_fault(schedule, fault):
    """The step of the innermost loop says which."""
    *outer, innermost = schedule.loops
    return replace(schedule, loops=(*outer, Loop(innermost.axis, 11 + FAULTS.index(fault))))


def _fault_of(schedule):
    return dict(enumerate(FAULTS, 11)).get(schedule.loops[-1].step)


class FaultyWorkshop(Workshop):
    def build(self, key, schedule):
        task = self._tasks[key]
        match _fault_of(schedule):
            case "crash in building":
                os.abort()
            case "raise":
                raise KeyError("k9")
            case "wrong":
                task = replace(task, nest=replace(task.nest, body=task.nest.body * 1.001))
            case "stray":
                task = replace(task, nest=replace(task.nest, address=task.nest.address + 1))
        return codegen.build_image(Rig(task).functions(schedule), task.target)

    def measure(self, key, schedule, image):
        match _fault_of(schedule):
            case "crash":
                ctypes.string_at(0)
            case "hang":
                ctypes.PyDLL(None).pause()  # With the interpreter's lock held
        return super().measure(key, schedule, image)

    def holdings(self):
        return list(self._tasks)
