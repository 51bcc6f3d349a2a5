"""Times a subgraph's calls, and checks their results against the CPU's."""

import logging
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from togi.delegates.agreement import disagreement
from togi.delegates.interface import DelegateError, Runner
from togi.delegates.partition import Subgraph
from togi.delegates.policy import Policy
from togi.delegates.reports.files import subgraph_report, write_report
from togi.errors import UnsupportedError
from togi.graph.nodes import is_quantized
from togi.specs import Array

_SECONDS_BETWEEN_WRITES = 1.0

_log = logging.getLogger(__name__)


def watched(runner: Runner, subgraph: Subgraph, policy: Policy, on_cpu: Callable[[], Runner]) -> Runner:
    if policy.time_subgraphs and policy.report_folder:
        runner = _timed(runner, subgraph, policy.report_folder)
    if policy.check_subgraphs:
        try:
            runner = _checked(runner, on_cpu(), subgraph, policy.tolerance)
        except UnsupportedError as error:
            _log.warning("Subgraph %d cannot be checked against the CPU. %s", subgraph.number, error)
    return runner


def _checked(runner: Runner, reference: Runner, subgraph: Subgraph, tolerance: float) -> Runner:
    quantized = is_quantized(ir.from_proto(subgraph.model), stored_weights=False)

    def run(inputs: Sequence[Array]) -> Sequence[Array]:
        expected = dict(zip(subgraph.outputs, reference(inputs), strict=True))
        outputs = runner(inputs)
        actual = dict(zip(subgraph.outputs, outputs, strict=False))
        if fault := disagreement(actual, expected, tolerance, quantized=quantized):
            raise DelegateError(fault)
        return outputs

    return run


@dataclass
class _Profile:
    """Writing takes longer than many a call, so it happens now and then, and when the model goes."""

    path: Path
    delegate: str
    calls: int = 0
    first: float = 0.0
    best: float = float("inf")
    total: float = 0.0
    calls_written: int = 0
    next_write: float = float("-inf")

    def add(self, seconds: float) -> None:
        self.first = self.first if self.calls else seconds
        self.calls, self.best, self.total = self.calls + 1, min(self.best, seconds), self.total + seconds
        if time.monotonic() >= self.next_write:
            self.write()

    def write(self) -> None:
        if self.calls > self.calls_written:
            times = {
                "firstSeconds": self.first,
                "bestSeconds": self.best,
                "meanSeconds": self.total / self.calls,
            }
            write_report(self.path, {"delegate": self.delegate, "calls": self.calls, **times})
            self.calls_written, self.next_write = self.calls, time.monotonic() + _SECONDS_BETWEEN_WRITES


def _timed(runner: Runner, subgraph: Subgraph, folder: Path) -> Runner:
    profile = _Profile(subgraph_report(folder, subgraph.number, "profile"), subgraph.delegate.name)

    def run(inputs: Sequence[Array]) -> Sequence[Array]:
        start = time.perf_counter()
        outputs = runner(inputs)
        profile.add(time.perf_counter() - start)
        return outputs

    weakref.finalize(run, profile.write)
    return run
