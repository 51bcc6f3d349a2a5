"""The threads that make a flow's calls.

A thread that ends a call takes its next one under the same lock. While there is work, no call is handed from
thread to thread, and the caller is woken once a frame.
"""

import contextvars
import threading
from collections.abc import Sequence
from queue import SimpleQueue
from time import perf_counter
from typing import Any

from togi.flow.frames import FAILED, Frame, Scope, Task
from togi.flow.nodes import Role, Step
from togi.flow.results import Span
from togi.flow.scheduler import Scheduler
from togi.runtime.pool import may_use_team


class Crew:
    def __init__(self, steps: Sequence[Step], threads: int, spans: list[Span] | None) -> None:
        """Each call is added to `spans`, if there are any to keep."""
        self._completed: SimpleQueue[Frame | BaseException] = SimpleQueue()
        """Frames as they end, or what stopped a thread, such as a `SystemExit`."""
        self._steps, self._spans = steps, spans
        self._scheduler = Scheduler(steps)
        self._lock = threading.Lock()
        self._alarms: SimpleQueue[None] = SimpleQueue()
        self._asleep = 0
        """The threads that wait for an alarm and have not been sent one."""
        self._stopped = False
        self._most_threads = threads
        self._threads: list[threading.Thread] = []
        self._origin = perf_counter()

    def start(self) -> None:
        for number in range(self._most_threads):
            # With the caller's context variables, among which are NumPy's error settings.
            arguments = self._live, number
            thread = threading.Thread(
                target=contextvars.copy_context().run, args=arguments, name=f"togi-flow-{number}", daemon=True
            )
            self._threads.append(thread)
            thread.start()

    def submit(self, number: int, value: Any) -> Frame:
        with self._lock:
            frame = self._scheduler.begin(number, value)
            self._wake()
        return frame

    def has_completed(self, frame: Frame) -> bool:
        while not self._completed.empty():
            self.wait()
        return frame.is_complete

    def wait(self) -> None:
        """Until some frame is complete."""
        if isinstance(ended := self._completed.get(), BaseException):
            raise ended
        ended.is_complete = True

    def stop(self) -> None:
        """Lets the calls that have begun end, and begins no other.

        It takes no lock, because the garbage collector may call it from any thread at any point.
        """
        self._stopped = True
        for _ in self._threads:
            self._alarms.put(None)
        if threading.current_thread() not in self._threads:
            for thread in self._threads:
                if thread.is_alive():
                    thread.join()

    def _wake(self) -> None:
        for _ in range(min(self._asleep, len(self._scheduler.ready))):
            self._asleep -= 1
            self._alarms.put(None)

    def _live(self, thread: int) -> None:
        try:
            while not self._stopped:
                self._work(thread)
                self._alarms.get()
        except BaseException as error:
            self._completed.put(error)

    def _work(self, thread: int) -> None:
        """Until nothing is ready."""
        scheduler = self._scheduler
        outcome: tuple[Task, Any, Exception | None] | None = None
        while not self._stopped:
            with self._lock:
                if outcome and scheduler.end(*outcome):
                    self._completed.put(outcome[0].frame)
                if not scheduler.ready:
                    self._asleep += 1
                    return
                task, is_alone = scheduler.take()
                if self._asleep:
                    self._wake()
            may_use_team.set(is_alone)
            outcome = task, *self._call(task, thread)

    def _call(self, task: Task, thread: int) -> tuple[Any, Exception | None]:
        step = self._steps[task.step]
        start = perf_counter()
        try:
            if (arguments := _arguments(step, task.scope)) is None:
                return FAILED, None
            value, error = step.call(*arguments), None
            if step.role is Role.SPLIT:
                value = list(value)
        except Exception as raised:
            items = "".join(f", item {position}" for position in task.key[1:])
            raised.add_note(f"In the flow's node '{step.name}', for frame {task.key[0]}{items}")
            value, error = FAILED, raised
        if self._spans is not None:
            times = start - self._origin, perf_counter() - self._origin
            self._spans.append(Span(step.name, task.key[0], task.key[1:], thread, *times))
        return value, error


def _arguments(step: Step, scope: Scope) -> list[Any] | None:
    """None if one has failed. Nothing here is written once the task is ready, so it needs no lock."""
    if step.gathered is None:
        sources = [(scope.at_depth(operand.depth), operand) for operand in step.operands]
    else:
        sources = [(item, step.operands[0]) for item in scope.items[step.gathered]]
    arguments = []
    for place, operand in sources:
        if (value := place.values[operand.step]) is FAILED:
            return None
        arguments.append(operand.pick(value) if operand.pick else value)
    return arguments
