"""Traces kernels, and accounts for their time under the operators of the model's own file."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from togi.cli.delegates import placements_of
from togi.cli.tflite_tools.log import warn
from togi.cli.tflite_tools.profile_tables import Row
from togi.cli.tflite_tools.session import Session
from togi.runtime.artifact import KernelInfo
from togi.specialization.draws import Draws
from togi.specialization.source import Source
from togi.specialization.variants import Variants
from togi.specs import RANDOM_STATE, Array

if TYPE_CHECKING:
    from togi.frontends.marks import SourceOperator

# A kernel lists the views through which it reads, but their operators did their work elsewhere, or have none.
_VIEWS = frozenset({"Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"})


class Profiler:
    def __init__(self, session: Session, inputs: Sequence[Array]) -> None:
        assert session.program is not None
        self._source = session.source
        self._inputs = [*inputs, Draws().next_state()] if RANDOM_STATE in session.program.inputs else inputs
        self._engine = Variants(session.program, session.threads).engine_for(self._inputs)
        self._runs: list[Array] = []

    @staticmethod
    def of(session: Session, inputs: Sequence[Array]) -> "Profiler | None":
        if session.program is not None:
            return Profiler(session, inputs)
        if placements_of(session.model):
            warn("There is no operator profile with a delegate. `togi profile --delegate` makes one.")
        else:
            warn("There is no operator profile, since part of the model runs outside generated code.")
        return None

    def run(self) -> None:
        trace, kernels = self._engine.trace(self._inputs), len(self._engine.artifact.kernels)
        has_run = np.bincount(trace.events["kernel"], minlength=kernels) > 0
        self._runs.append(np.where(has_run, trace.kernel_seconds(kernels), np.nan))

    def clear(self) -> None:
        self._runs.clear()

    def rows(self) -> list[tuple["SourceOperator", Row]]:
        """One for the kernels of each operator or fused group that ran, with the group's first operator."""
        if not self._runs:
            return []
        seconds = np.array(self._runs)
        groups = defaultdict(list)
        for number, fused in enumerate(_operators(self._engine.artifact.kernels, self._source)):
            if not np.isnan(seconds[:, number]).all():
                groups[fused].append(number)
        return [(fused[0], _row(fused, np.nansum(seconds[:, own], axis=1))) for fused, own in groups.items()]


def _row(fused: Sequence["SourceOperator"], seconds: Array) -> Row:
    kind = "+".join(dict.fromkeys(operator.kind.removeprefix("CUSTOM ") for operator in fused))
    return Row(kind, f"[{', '.join(operator.name for operator in fused)}]:{fused[0].number}", seconds)


def _operators(kernels: Sequence[KernelInfo], source: Source | None) -> list[tuple["SourceOperator", ...]]:
    """Those that each kernel computes. One that only copies, as for a loop, goes with its neighbour."""
    from togi.frontends.marks import SourceOperator

    nodes = _nodes(source) if source else {}
    found = []
    for kernel in kernels:
        known = [nodes[name] for name in kernel.nodes if name in nodes]
        working = [pair for pair in known if pair[0] not in _VIEWS] or known
        found.append(tuple(dict.fromkeys(operator for _, operator in working)))
    if first := next(filter(None, found), None):
        return [*accumulate(found, lambda before, own: own or before, initial=first)][1:]
    return [(SourceOperator(each.name.partition("_")[0], each.name, n),) for n, each in enumerate(kernels)]


def _nodes(source: Source) -> Mapping[str | None, tuple[str, "SourceOperator"]]:
    """By a node's name, its ONNX type and the operator that it came from."""
    from togi.frontends.marks import SOURCE_OPERATOR, SourceOperator

    with source.parsed() as model:
        return {
            node.name: (
                node.op_type,
                node.meta.get(SOURCE_OPERATOR) or SourceOperator(node.op_type, node.name or "", number),
            )
            for number, node in enumerate(model.graph.all_nodes())
        }
