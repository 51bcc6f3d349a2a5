"""What is known of a model's kernels before any is timed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from togi.analyze.profile import Buffer, Edge, Kernel, KernelKind, Node
from togi.runtime.artifact import KernelInfo

_COPYING_WORDS = frozenset({"copy", "transpose", "reshape", "squeeze", "unsqueeze", "flatten", "identity"})
_QUANTIZING_WORDS = frozenset({"quantize", "quantizelinear", "dynamicquantizelinear"})
_DEQUANTIZING_WORDS = frozenset({"dequantize", "dequantizelinear"})


@dataclass(frozen=True)
class Task:
    kernel: Kernel
    """With no times, and with the operations and bytes of one call. Its name need not be unique."""
    roams: bool = False
    restart: float = 0.0
    """As `roams`, it is explained in `simulation.Job`."""
    weight_bytes: int = 0
    """Its part of `kernel.bytes_moved`."""


@dataclass
class TaskGraph:
    tasks: list[Task] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    """With no times."""
    arena_bytes: int = 0
    weight_bytes: int = 0
    assembly: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def append(self, part: "TaskGraph", group: str) -> None:
        """The part's arena follows those that are there, and its functions take the group's name."""
        first, prefix = len(self.tasks), f"{group}: " if group else ""
        for task in part.tasks:
            functions = tuple(prefix + name for name in task.kernel.functions)
            self.tasks.append(replace(task, kernel=replace(task.kernel, group=group, functions=functions)))
        self.edges += [replace(e, source=first + e.source, target=first + e.target) for e in part.edges]
        for buffer in part.buffers:
            offset, readers = self.arena_bytes + buffer.offset, tuple(first + n for n in buffer.readers)
            self.buffers.append(replace(buffer, offset=offset, writer=first + buffer.writer, readers=readers))
        self.arena_bytes += part.arena_bytes
        self.weight_bytes += part.weight_bytes
        self.assembly |= {prefix + name: text for name, text in part.assembly.items()}
        self.notes += [note for note in part.notes if note not in self.notes]


def outline(kernels: Sequence[KernelInfo], arena_bytes: int, weight_bytes: int) -> TaskGraph:
    """As far as compiled code describes itself."""
    edges = [Edge(source, target) for target, info in enumerate(kernels) for source in info.dependencies]
    return TaskGraph(
        [Task(_outlined(info), info.roams) for info in kernels], edges, [], arena_bytes, weight_bytes
    )


def quantizes(kernel: Kernel) -> bool:
    return not _QUANTIZING_WORDS.isdisjoint(_words(kernel))


def dequantizes(kernel: Kernel) -> bool:
    return not _DEQUANTIZING_WORDS.isdisjoint(_words(kernel))


def _outlined(info: KernelInfo) -> Kernel:
    kernel = Kernel(
        info.name,
        0.0,
        most_threads=info.most_chunks,
        nodes=tuple(map(Node, info.nodes)),
        schedule=info.schedule,
        operations=info.operations,
        bytes_moved=info.bytes_moved,
        arithmetic="int8" if "dot(" in info.schedule else "float32",
    )
    return replace(kernel, kind=_kind(kernel))


def _kind(kernel: Kernel) -> KernelKind:
    """From the name that `codegen.naming` gives it."""
    first, *_, last = kernel.name.split("_")
    if last in ("routine", "c"):
        return "routine" if last == "routine" else "foreign"
    if first in _COPYING_WORDS:
        return "copy"
    sums = " k0" in kernel.schedule or "(k0" in kernel.schedule
    if not sums and (quantizes(kernel) or dequantizes(kernel)):
        return "quantize" if quantizes(kernel) else "dequantize"
    return "compute"


def _words(kernel: Kernel) -> Iterable[str]:
    """A name lists only the first few operators, but a compiled file has no other record of them."""
    return [*kernel.name.split("_"), *(node.operator.rpartition(".")[2].lower() for node in kernel.nodes)]
