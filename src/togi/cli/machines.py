"""The option `--on`, which takes a command to an emulator or a board.

The compiler is imported only once the option is given, so that a cached run here does not pay for it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from togi.cli.options import parse_shapes
from togi.cli.terminal import notice
from togi.errors import InputError
from togi.model import check_threads
from togi.runtime.artifact_file import is_artifact_file
from togi.specialization import Specializer
from togi.specialization.arrays import as_input
from togi.specialization.draws import program_inputs
from togi.specialization.shapes import bind_dimensions, check_names, with_ranks
from togi.specialization.source import with_signature
from togi.specs import RANDOM_STATE, Array, Rounding, TensorSpec

if TYPE_CHECKING:
    import onnx_ir as ir

    from togi.remote import Job, Machine

OnOption = Annotated[
    str | None,
    typer.Option(
        "--on",
        metavar="qemu|ssh://[USER@]HOST[:PORT]",
        help="Run under an emulator of the target, or on a board, whose own CPU is then the default target.",
        show_default=False,
    ),
]


@dataclass(frozen=True)
class RemoteModel:
    """Each run exports the model for the shapes of its inputs."""

    program: Specializer
    machine: "Machine"
    job: "Job"

    @property
    def inputs(self) -> list[TensorSpec]:
        return [spec for spec in self.program.inputs if spec != RANDOM_STATE]

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        specs = self.program.inputs
        arrays = program_inputs(specs, self.checked(inputs))
        return self.machine.run(self.job, {spec.name: x for spec, x in zip(specs, arrays, strict=True)})

    def checked(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        check_names(self.inputs, inputs, complete=True)
        arrays = {spec.name: as_input(inputs[spec.name], spec) for spec in self.inputs}
        shapes = {name: array.shape for name, array in arrays.items()}
        bind_dimensions(with_ranks(self.inputs, self.program.unranked, shapes), shapes)
        return arrays

    def variant(self, model: "ir.Model") -> "RemoteModel":
        """Another graph, to be run in the same way on the same machine."""
        import onnx_ir as ir

        job = replace(self.job, source=ir.to_proto(model), signature=None)
        return RemoteModel(Specializer(job.source, job.target.name, {}, cache=False), self.machine, job)


def open_remote(
    address: str,
    path: Path,
    target: str,
    threads: int | None,
    shapes: list[str] | None,
    cache: bool,
    rounding: Rounding | None,
    signature: str | None = None,
) -> RemoteModel:
    from togi.remote import Job, Qemu, machine_at

    machine = machine_at(address)
    if (check_threads(threads) or 1) > 1 and isinstance(machine, Qemu):
        notice("--on qemu runs one thread.")
    if is_artifact_file(path):
        raise InputError("A .togi file runs only inside Python. With --on, pass the model that it came from.")
    resolved = machine.target(target)
    program = Specializer(
        with_signature(path, signature), resolved.name, parse_shapes(shapes) or {}, cache, rounding
    )
    return RemoteModel(program, machine, Job(path, resolved, program.rounding, threads, signature))
