"""Runs a model's library under QEMU, on one thread."""

import logging
import signal
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from togi.export.toolchain import find_toolchain
from togi.remote import harness
from togi.remote.counting import InstructionCounter
from togi.remote.emulators import Emulator, emulator_for
from togi.remote.errors import RemoteError, quoted, required_program
from togi.remote.harness import Inference
from togi.remote.job import Job
from togi.specs import Array
from togi.targets import Target, resolve_target

_HEADLESS = ("-nodefaults", "-display", "none", "-semihosting")

_log = logging.getLogger(__name__)


class Qemu:
    def target(self, name: str) -> Target:
        target = resolve_target(name)
        emulator = emulator_for(target)
        required_program(emulator.program, emulator.package)
        return target

    def run(self, job: Job, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self.infer(job, inputs).outputs

    def infer(self, job: Job, inputs: Mapping[str, Array]) -> Inference:
        with tempfile.TemporaryDirectory(prefix="togi-") as folder:
            return _infer(job, inputs, Path(folder), ())

    def count(self, job: Job, inputs: Mapping[str, Array]) -> tuple[Inference, Counter[str]]:
        """With the instructions that each function executes in the inference."""
        with tempfile.TemporaryDirectory(prefix="togi-") as folder:
            counter = InstructionCounter(Path(folder))
            inference = _infer(job, inputs, Path(folder), counter.options)
            counts = counter.by_function()
        return inference, Counter({name: n for name, n in counts.items() if not harness.serves_harness(name)})


def _infer(job: Job, inputs: Mapping[str, Array], folder: Path, options: Sequence[str]) -> Inference:
    emulator, toolchain = emulator_for(job.target), find_toolchain(job.target)
    export = replace(job, threads=1).export("lib", folder / "library", inputs)
    program = harness.link_harness(folder / "library", export, toolchain, emulator.memory)
    (folder / "request").write_bytes(harness.encode_request(export, inputs))
    _emulate(emulator, options, program.relative_to(folder), folder)
    return harness.decode_reply(export, (folder / "reply").read_bytes())


def _emulate(emulator: Emulator, options: Sequence[str], program: Path, folder: Path) -> None:
    """A board opens the two files by name, and a Linux program has them as its standard streams."""
    _log.info("Running under %s", " ".join([emulator.program, *emulator.options]))
    loading = [*_HEADLESS, "-kernel", str(program)] if emulator.memory else [str(program)]
    command = [required_program(emulator.program, emulator.package), *emulator.options, *options, *loading]
    with (folder / "request").open("rb") as request, (folder / "reply").open("wb") as reply:
        done = subprocess.run(command, cwd=folder, stdin=request, stdout=reply, stderr=subprocess.PIPE)
    if status := done.returncode:
        cause = f"died of '{signal.strsignal(-status)}'" if status < 0 else harness.FAILURES.get(status)
        problem = f"The model {cause} under {emulator.program}" if cause else f"{emulator.program} failed"
        raise RemoteError(f"{problem}.{quoted(done.stderr)}")
