"""Traces kernels, and accounts for their time under the operators of the model's own file."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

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
        warn("There is no operator profile, since part of the model runs outside generated code.")
        return None

    def run(self) -> None:
        self._runs.append(self._engine.spans(self._inputs))

    def clear(self) -> None:
        self._runs.clear()

    def rows(self) -> list[tuple["SourceOperator", Row]]:
        """One for each stretch of kernels that serve the same operators, with the first of those."""
        if not self._runs:
            return []
        spans = np.array(self._runs)
        operators = _operators(self._engine.artifact.kernels, self._source)
        rows = []
        for fused, group in groupby(range(len(operators)), operators.__getitem__):
            own = spans[:, [*group]]
            # From first to last and not summed, because the kernels of a loop overlap.
            seconds = np.fmax.reduce(own[..., 1], axis=1) - np.fmin.reduce(own[..., 0], axis=1)
            if not np.isnan(seconds).all():  # as in a branch that was never taken
                kind = "+".join(dict.fromkeys(operator.kind for operator in fused))
                name = f"[{', '.join(operator.name for operator in fused)}]:{fused[0].number}"
                rows.append((fused[0], Row(kind, name, np.nan_to_num(seconds))))
        return rows


def _operators(kernels: Sequence[KernelInfo], source: Source | None) -> list[tuple["SourceOperator", ...]]:
    """Those that each kernel computes. Where none is known, the kernel stands for one."""
    from togi.frontends.marks import SourceOperator

    nodes = _nodes(source) if source else {}
    found = []
    for number, kernel in enumerate(kernels):
        known = [nodes[name] for name in kernel.nodes if name in nodes]
        working = [pair for pair in known if pair[0] not in _VIEWS] or known
        own = SourceOperator(kernel.name.partition("_")[0], kernel.name, number)
        found.append(tuple(dict.fromkeys(operator for _, operator in working)) or (own,))
    return found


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
