"""Runs a model's program on a machine that ssh reaches."""

import logging
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from togi.errors import TargetError
from togi.export import Export
from togi.export.declaration import shape_of
from togi.remote.errors import RemoteError
from togi.remote.job import Job
from togi.remote.ssh import Login
from togi.specs import Array
from togi.targets import Target, resolve_target

_PROGRAM = "model"
_WARM_UP_SHARE = 0.2
_LEAST_RUNS = 3
_PATIENCE_SECONDS = 150
"""After this much more than the time asked for, a slow model gets no further run."""
# What the program prints.
_CUT_SHAPE = re.compile(r"^Output (\d+), '.*?', has the shape \(([\d, ]*)\)\.$", re.MULTILINE | re.DOTALL)
_THREADS = re.compile(r"on (\d+) thread")
_MICROSECONDS = re.compile(r"count=(\d+) .* p5=(\d+) median=(\d+) p95=(\d+)")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timing:
    threads: int
    runs: int
    p5_seconds: float
    seconds: float
    """The median."""
    p95_seconds: float


@dataclass(frozen=True)
class Board:
    login: Login

    def target(self, name: str) -> Target:
        """`native` is the board's own CPU."""
        target = self._own_target() if name == "native" else resolve_target(name)
        if target.system not in ("linux", "macos"):
            raise TargetError(f"--on ssh needs a system with a POSIX shell, which '{target.name}' lacks.")
        return target

    def run(self, job: Job, inputs: Mapping[str, Array]) -> dict[str, Array]:
        export, program, tensors = _prepare(job, inputs)
        results = [f"output{n}" for n in range(len(export.outputs))]
        _log.info("Running on %s", self.login.host)
        reply = self.login.execute([f"./{_PROGRAM}", "run", *tensors, *results], program | tensors, results)
        cut = {int(n): tuple(map(int, shape.split(","))) for n, shape in _CUT_SHAPE.findall(reply.printed)}
        return {
            spec.name: np.frombuffer(content, spec.dtype).reshape(cut.get(n, shape_of(spec))).copy()
            for n, (spec, content) in enumerate(zip(export.outputs, reply.files, strict=True))
        }

    def time(self, job: Job, inputs: Mapping[str, Array], seconds: float) -> Timing:
        _, program, tensors = _prepare(job, inputs)
        flags = {
            "num_runs": _LEAST_RUNS,
            "min_secs": seconds,
            "max_secs": seconds + _PATIENCE_SECONDS,
            "warmup_min_secs": seconds * _WARM_UP_SHARE,
            "input_layer": ",".join(tensors),
            "input_layer_value_files": ",".join(f"{name}:{name}" for name in tensors),
        }
        _log.info("Timing on %s", self.login.host)
        command = [f"./{_PROGRAM}", "bench", *(f"--{flag}={value}" for flag, value in flags.items())]
        printed = self.login.execute(command, program | tensors).printed
        runs, *microseconds = map(int, _MICROSECONDS.findall(printed)[-1])
        return Timing(int(_THREADS.findall(printed)[-1]), runs, *(value / 1e6 for value in microseconds))

    def _own_target(self) -> Target:
        _log.info("Asking %s for its CPU", self.login.host)
        described = self.login.execute(["sh", "-c", "cat /proc/cpuinfo || :"]).printed
        with tempfile.TemporaryDirectory(prefix="togi-") as folder:
            (saved := Path(folder, "cpuinfo")).write_text(described, encoding="utf-8")
            try:
                return resolve_target(str(saved))
            except TargetError as error:
                cause = str(error).replace(str(saved), f"{self.login.host}:/proc/cpuinfo")
                raise RemoteError(f"{cause} Name the board's CPU with --target.") from None


def _prepare(job: Job, inputs: Mapping[str, Array]) -> tuple[Export, dict[str, bytes], dict[str, bytes]]:
    """The program and the raw inputs, each by the name of its file."""
    with tempfile.TemporaryDirectory(prefix="togi-") as folder:
        export = job.export("exe", Path(folder, _PROGRAM), inputs)
        program = {_PROGRAM: Path(folder, _PROGRAM).read_bytes()}
    return export, program, {f"input{n}": inputs[spec.name].tobytes() for n, spec in enumerate(export.inputs)}
