"""Decides which call comes next. It owns no thread and no lock: its user lets one caller in at a time."""

from collections.abc import Sequence
from heapq import heappop, heappush
from typing import Any

from togi.flow.frames import FAILED, Frame, Scope, Task
from togi.flow.gates import Gate, Turnstile
from togi.flow.nodes import Role, Step


class Scheduler:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._turnstiles = {step.number: Turnstile() for step in steps if step.concurrency == 1}
        self._gates = {step.number: Gate(step.concurrency) for step in steps if step.concurrency}
        self._gates.update(self._turnstiles)
        self.ready: list[Task] = []
        self._active = 0
        """The tasks that are ready or running."""
        self._active_models = 0

    def begin(self, number: int, value: Any) -> Frame:
        frame = Frame(Scope((number,), ()))
        for turnstile in self._turnstiles.values():
            turnstile.expect(frame.scope.key)
        self._deliver(self._steps[0], value, frame.scope, frame)
        return frame

    def take(self) -> tuple[Task, bool]:
        """The next of `ready`, and whether it may use a model's own threads.

        Frames side by side beat one frame on all cores, which wait for each other at every layer. So it may
        only if it is alone, or if it is the one model at work and its own limit holds other frames up.
        """
        task = heappop(self.ready)
        if self._active == 1:
            return task, True
        gate = self._gates.get(task.step)
        return task, bool(gate and gate.waiting) and self._active_models == self._steps[task.step].is_model

    def end(self, task: Task, value: Any, error: Exception | None) -> bool:
        """Takes a task's value, which for a split is a list. Returns whether its frame is complete."""
        key, number, scope, frame = task
        step = self._steps[number]
        self._active -= 1
        self._active_models -= step.is_model
        if error is not None and (frame.failure is None or (number, key) < frame.failure[:2]):
            frame.failure = number, key, error
        if gate := self._gates.get(number):
            gate.leave()
            self._open(gate)
        if step.role is Role.SPLIT:
            self._split(step, [FAILED] if value is FAILED else value, scope, frame)
        else:
            self._deliver(step, value, scope, frame)
        frame.unfinished -= 1
        return not frame.unfinished

    def _split(self, split: Step, values: Sequence[Any], scope: Scope, frame: Frame) -> None:
        outer = (*scope.outer, scope)
        items = scope.items[split.number] = [Scope((*scope.key, n), outer) for n in range(len(values))]
        for number, turnstile in self._turnstiles.items():
            if split.number in self._steps[number].level:
                turnstile.divide(scope.key, [item.key for item in items])
                self._open(turnstile)
        for gather in (step for step in self._steps if step.gathered == split.number):
            scope.awaited[gather.number] = len(items)
            if not items:
                self._schedule(gather, scope, frame)
        for item, value in zip(items, values, strict=True):
            self._deliver(split, value, item, frame)

    def _deliver(self, step: Step, value: Any, scope: Scope, frame: Frame) -> None:
        scope.values[step.number] = value
        for number in step.readers:
            reader = self._steps[number]
            if reader.role is Role.GATHER:
                whole = scope.outer[-1]
                whole.awaited[number] -= 1
                if not whole.awaited[number]:
                    self._schedule(reader, whole, frame)
                continue
            for place in scope.within(reader.level):
                if len(reader.operands) == 1 or all(
                    operand.step in place.at_depth(operand.depth).values for operand in reader.operands
                ):
                    self._schedule(reader, place, frame)

    def _schedule(self, step: Step, scope: Scope, frame: Frame) -> None:
        task = Task(scope.key, step.number, scope, frame)
        frame.unfinished += 1
        if gate := self._gates.get(step.number):
            gate.arrive(task)
            self._open(gate)
        else:
            self._make_ready(task)

    def _open(self, gate: Gate) -> None:
        while task := gate.admit():
            self._make_ready(task)

    def _make_ready(self, task: Task) -> None:
        self._active += 1
        self._active_models += self._steps[task.step].is_model
        heappush(self.ready, task)
