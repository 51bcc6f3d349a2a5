"""The caller's side of a run: it reads the frames, and yields their results in order."""

import weakref
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from time import perf_counter
from typing import Any

from togi.flow.crew import Crew
from togi.flow.frames import Frame
from togi.flow.nodes import Step
from togi.flow.results import Result, Span


def stream(
    steps: Sequence[Step],
    frames: Iterator[Any],
    threads: int,
    in_flight: int,
    spans: list[Span] | None = None,
) -> Generator[Result, None, None]:
    crew = Crew(steps, threads, spans)
    results = _results(crew, steps, frames, in_flight)
    # For a stream that is still open when the interpreter exits, which would unmap code under its threads.
    weakref.finalize(results, crew.stop)
    return results


def _results(
    crew: Crew, steps: Sequence[Step], frames: Iterator[Any], in_flight: int
) -> Generator[Result, None, None]:
    """`frames` is read in the caller's thread: no other could be stopped while it waits for one."""
    ends = [step for step in steps if not step.readers]
    flying: deque[Frame] = deque()
    numbered: Iterator[tuple[int, Any]] | None = enumerate(frames)
    source_error: Exception | None = None
    reading = handling = 0.0
    try:
        crew.start()
        while numbered or flying:
            is_due = bool(flying) and crew.has_completed(flying[0])
            start = perf_counter()
            # A slow caller should find the threads at work meanwhile. A slow source should not delay results.
            if numbered and len(flying) < in_flight and (not is_due or reading < handling):
                try:
                    flying.append(crew.submit(*next(numbered)))
                except StopIteration:
                    numbered = None
                except Exception as error:  # the frames that came before it still get their results
                    numbered, source_error = None, error
                reading = perf_counter() - start
            elif is_due:
                yield _result(flying.popleft(), steps, ends)
                handling = perf_counter() - start
            else:
                crew.wait()
        if source_error is not None:
            raise source_error
    finally:
        crew.stop()


def _result(frame: Frame, steps: Sequence[Step], ends: Sequence[Step]) -> Result:
    frame.scope.release()
    [number], values = frame.scope.key, frame.scope.values
    if frame.failure:
        step, _, error = frame.failure
        return Result(number, values[0], error, steps[step].name, None)
    value = values[ends[0].number] if len(ends) == 1 else {end.name: values[end.number] for end in ends}
    return Result(number, values[0], None, None, value)
