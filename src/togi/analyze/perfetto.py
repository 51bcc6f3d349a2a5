"""A profile as a trace in Chrome's JSON format, which ui.perfetto.dev opens."""

import json
from collections import Counter
from collections.abc import Iterator

from togi.analyze.profile import Profile

_MICROSECONDS = 1e6
_PROCESS = 1


def perfetto_trace(profile: Profile) -> str:
    events = [*_names(profile), *_slices(profile), *_arena_counter(profile)]
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": [{"pid": _PROCESS} | e for e in events]})


def _names(profile: Profile) -> Iterator[dict[str, object]]:
    yield {"ph": "M", "name": "process_name", "args": {"name": profile.name}}
    for thread in range(profile.threads):
        # Perfetto keeps the number 0 for the idle task.
        yield {"ph": "M", "name": "thread_name", "tid": thread + 1, "args": {"name": f"thread {thread}"}}


def _slices(profile: Profile) -> Iterator[dict[str, object]]:
    critical = set(profile.critical_path)
    for event in profile.events:
        kernel = profile.kernels[event.kernel]
        details = {
            "nodes": ", ".join(node.name for node in kernel.nodes),
            "schedule": kernel.schedule,
            "device": kernel.device,
            "critical": kernel.name in critical,
            "item": event.item,
        }
        yield {
            "ph": "X",
            "name": kernel.name,
            "cat": kernel.kind,
            "tid": event.thread + 1,
            "ts": event.start * _MICROSECONDS,
            "dur": (event.end - event.start) * _MICROSECONDS,
            "args": {name: value for name, value in details.items() if value not in ("", None)},
        }


def _arena_counter(profile: Profile) -> Iterator[dict[str, object]]:
    changes = Counter[float]()
    for buffer in profile.buffers:
        changes[buffer.start] += buffer.bytes
        changes[buffer.end] -= buffer.bytes
    live = 0
    for moment, change in sorted(changes.items()):
        live += change
        yield {"ph": "C", "name": "arena", "ts": moment * _MICROSECONDS, "args": {"bytes": live}}
