"""The decisions that tuning may overrule, each under a key that other models' like layers share."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from togi.tensor import Apply, Axis, Computed, Constant, Expr, Guarded, Index, Load
from togi.tensor.extent import Extent, Symbolic, typical
from togi.tensor.traversal import reduction_of, walk

_log = logging.getLogger(__name__)


@dataclass
class Question:
    options: tuple[str, ...]
    answer: str
    subjects: list[Computed] = field(default_factory=list)
    """The tensors that the answer bears on, wherever the question came up."""


class Choices:
    """One compile's view of what tuning has settled. It notes the questions that it is asked."""

    def __init__(self, answers: Mapping[str, str] | None = None) -> None:
        self.answers = answers or {}
        self.questions: dict[str, Question] = {}
        self._rejected: set[str] = set()

    def pick(self, key: str, options: Sequence[str], default: str, subjects: Iterable[Computed]) -> str:
        answer = self.answers.get(key, default)
        if answer not in options:
            self.reject(key, f"it is not one of {', '.join(options)}")
            answer = default
        self.questions.setdefault(key, Question(tuple(options), answer)).subjects += subjects
        return answer

    def reject(self, key: str, reason: str) -> None:
        if key not in self._rejected:
            self._rejected.add(key)
            _log.warning("Ignoring the tuning record %r for %s: %s.", self.answers[key], key, reason)


def key_of(kind: str, axes: Sequence[Axis], body: Expr, *details: object) -> str:
    """Equal for loops that take the same time: names, weights and zero points are left out.

    Stored records are found by it, so a change to it leaves them unused.
    """
    reduction = reduction_of(body)
    reduced = reduction.axes if reduction else ()
    numbers = {axis: number for number, axis in enumerate((*axes, *reduced))}

    def moves(index: Index) -> list[str]:
        ordered = sorted(index.axes, key=numbers.__getitem__)
        return [f"{numbers[axis]}:{_nameless(index.stride(axis))}" for axis in ordered]

    def described(node: Expr) -> str:
        match node:
            case Load(Constant()):
                return f"weights {node.dtype} {sorted(numbers[axis] for axis in node.free_axes)}"
            case Load():
                return f"load {node.dtype} {[moves(index) for index in node.indices]}"
            case Guarded():
                return f"guard {[moves(condition.index) for condition in node.conditions]}"
        return f"{node.op} {node.dtype}" if isinstance(node, Apply) else ""

    parts = sorted(Counter(filter(None, map(described, walk(body)))).items())
    shown = [moves(detail) if isinstance(detail, Index) else str(detail) for detail in details]
    extents = [_nameless(axis.extent) for axis in numbers]
    digest = hashlib.sha256(repr((extents, reduction and reduction.op, parts, shown)).encode()).hexdigest()
    shape = "_".join(letter + lengths(group) for letter, group in (("o", axes), ("k", reduced)) if group)
    return f"{kind} {shape or 'scalar'} {digest[:12]}"


def _nameless(extent: Extent | None) -> str:
    return f"about {typical(extent)}" if isinstance(extent, Symbolic) else str(extent)


def lengths(axes: Sequence[Axis]) -> str:
    """As in `56x56x24`. A free extent is `n`."""
    return "x".join("n" if isinstance(axis.extent, Symbolic) else str(axis.extent) for axis in axes)
