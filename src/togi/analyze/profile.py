"""A profile: plain data that `togi profile --json` prints and the report draws.

Times are in seconds. Edges, events and buffers refer to a kernel by its position in `Profile.kernels`. What
people read, the critical path and the findings, refers to it by its name, which is unique.
"""

import json
from dataclasses import asdict, dataclass
from typing import Literal

from togi.analyze.decoding import decode
from togi.errors import InputError

FORMAT = 1

KernelKind = Literal[
    "compute", "copy", "quantize", "dequantize", "routine", "foreign", "host", "delegate", "model"
]
"""`routine` is scalar code, such as a sort, and `foreign` a user's C function. `host` runs in Python. `model`
is a whole inference, as a node of a flow, and `delegate` a whole subgraph on another device."""

OPAQUE_KINDS = ("host", "delegate")
"""Those that run alone, and whose work is not known."""

FindingKind = Literal["roofline", "layout", "round-trip", "outside", "small-tasks", "serial"]


@dataclass(frozen=True)
class Node:
    """A node of the model's file."""

    name: str
    operator: str = ""


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    layout: str = ""
    """The order of its dimensions in memory, in words."""


@dataclass(frozen=True)
class Kernel:
    """A node of the task graph."""

    name: str
    seconds: float
    """How long at least one thread was running it, in one run."""
    busy_seconds: float = 0.0
    """The same, summed over the threads."""
    serial_seconds: float = 0.0
    """What it takes when the model runs on one thread."""
    deviation_seconds: float = 0.0
    """The standard deviation of `seconds` over the runs."""
    concurrency: float = 1.0
    """The mean number of threads at work, on any kernel, while it ran."""
    calls: int = 1
    """More in a loop or a flow, and none in a branch that was not taken."""
    most_threads: int = 1
    """How many threads its work can be split over."""
    kind: KernelKind = "compute"
    device: str = "cpu"
    reason: str | None = None
    """Why it runs where it does, if that needs saying."""
    group: str = ""
    """The native segment or the flow's node that it belongs to."""
    nodes: tuple[Node, ...] = ()
    """The source nodes that were fused into it."""
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    schedule: str = ""
    instruction_set: str = ""
    functions: tuple[str, ...] = ()
    """Its keys in `Profile.assembly`. Kernels of the same shape share functions."""
    operations: int = 0
    """In all its calls, as is `bytes_moved`. A multiply-add counts as two."""
    bytes_moved: int = 0
    arithmetic: str = "float32"
    """Its key in `Machine.peaks`."""
    roofline_seconds: float | None = None
    """The least that the machine's peak and bandwidth allow on one core. Compare it with `serial_seconds`."""
    bound: Literal["compute", "memory"] | None = None


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    kind: Literal["data", "memory", "order"] = "data"
    """`memory`: the target takes over arena space that the source uses. `order`: a loop, a branch or a step
    in Python makes it wait."""
    bytes: int = 0


@dataclass(frozen=True)
class Event:
    """A thread's work on a kernel, counted from the start of the run."""

    kernel: int
    thread: int
    start: float
    end: float
    item: int | None = None
    """Which of a flow's items it was for."""


@dataclass(frozen=True)
class Buffer:
    """A stretch of the arena, from its writer's start to its last reader's end."""

    name: str
    offset: int
    bytes: int
    start: float
    end: float
    writer: int
    readers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Bandwidth:
    """One core's, while it streams through a working set of this size."""

    working_set_bytes: int
    bytes_per_second: float


@dataclass(frozen=True)
class Machine:
    name: str
    """The CPU's."""
    target: str
    cores: int
    peaks: dict[str, float]
    """One core's measured operations a second, for "float32" and, with dot products, "int8"."""
    bandwidths: tuple[Bandwidth, ...]
    """From the nearest cache to main memory."""
    address: str | None = None
    """Where it was reached, if it is not the machine that made the profile."""


@dataclass(frozen=True)
class Projection:
    cores: int
    seconds: float
    speedup: float
    """Over one core."""
    measured_seconds: float | None = None


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    title: str
    detail: str
    next_step: str
    seconds_lost: float
    kernels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Profile:
    name: str
    total_seconds: float
    """A typical run, which is the one that `events` and `buffers` show."""
    threads: int
    machine: Machine
    kernels: tuple[Kernel, ...]
    """In an order in which every edge points forward."""
    edges: tuple[Edge, ...]
    critical_path: tuple[str, ...]
    """The chain of kernels, each waiting for the one before, that takes longest."""
    critical_seconds: float
    findings: tuple[Finding, ...]
    """The costliest first."""
    projections: tuple[Projection, ...]
    assumptions: tuple[str, ...]
    """Those of `projections`, as sentences."""
    events: tuple[Event, ...]
    buffers: tuple[Buffer, ...]
    arena_bytes: int
    assembly: dict[str, str]
    subject: Literal["model", "flow"] = "model"
    runs: int = 1
    items: int = 1
    """How many inputs one run takes through a flow."""
    inputs: tuple[Tensor, ...] = ()
    notes: tuple[str, ...] = ()
    """What the profile lacks, and why."""

    def to_json(self, other: "Profile | None" = None) -> str:
        """Another profile, to which this one is compared, goes under the key `other`."""
        beside = {"other": {"format": FORMAT} | asdict(other)} if other else {}
        return json.dumps({"format": FORMAT} | asdict(self) | beside, allow_nan=False)

    @staticmethod
    def from_json(text: str | bytes, origin: str = "The text") -> "Profile":
        try:
            fields = json.loads(text)
            if (found := fields.get("format") if isinstance(fields, dict) else None) != FORMAT:
                raise ValueError(f"its format is {found!r}, and this version of togi reads {FORMAT}")
            profile = decode(Profile, fields)
            profile._check_references()
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{origin} is not a profile: {error}. Make one with `togi profile MODEL --json`."
            ) from None
        return profile

    def _check_references(self) -> None:
        positions = [event.kernel for event in self.events]
        positions += [end for edge in self.edges for end in (edge.source, edge.target)]
        positions += [user for buffer in self.buffers for user in (buffer.writer, *buffer.readers)]
        names = {*self.critical_path, *(name for finding in self.findings for name in finding.kernels)}
        if not all(0 <= n < len(self.kernels) for n in positions) or names - {k.name for k in self.kernels}:
            raise ValueError("it refers to a kernel that it lacks")
        if not all(0 <= event.thread < self.threads for event in self.events):
            raise ValueError("it refers to a thread that it lacks")
