"""Opens the MODEL argument, which is a model to compile or a `.togi` file, and settles its shapes."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from togi.cli.options import parse_shapes
from togi.cli.terminal import notice
from togi.errors import InputError, NeedsHostError
from togi.model import Model, unranked_inputs
from togi.runtime.artifact import Artifact
from togi.runtime.artifact_file import is_artifact_file, load_artifact
from togi.runtime.compatibility import check_runnable
from togi.seeded import seeded_inputs
from togi.specialization import Specializer
from togi.specialization.shapes import (
    Shapes,
    bind_dimensions,
    describe_free_inputs,
    example_shape,
    format_shape,
    is_fixed,
    narrow,
)
from togi.specialization.source import with_signature
from togi.specs import Array, Rounding, TensorSpec

if TYPE_CHECKING:
    from togi.hosted import HostedModel


class UnsettledShapesError(InputError):
    """A command has no way to know the shapes to compile for."""


def open_model(
    path: Path,
    target: str,
    threads: int | None,
    shapes: list[str] | None,
    cache: bool,
    rounding: Rounding | None = None,
    signature: str | None = None,
) -> Model:
    """For commands that run the model, and so can learn its shapes from the inputs."""
    on_host = partial(open_hosted, path, target, threads, shapes, cache, rounding, signature=signature)
    try:
        program = open_program(path, target, shapes, cache, rounding, signature)
    except NeedsHostError:
        return on_host()
    if isinstance(program, Artifact):
        check_runnable(program)
    return Model(program, threads, on_host)


def open_hosted(
    path: Path,
    target: str,
    threads: int | None,
    shapes: list[str] | None,
    cache: bool,
    rounding: Rounding | None,
    cuts: frozenset[str] = frozenset(),
    signature: str | None = None,
) -> "HostedModel":
    """For a model that `open_program` has refused with a `NeedsHostError`."""
    from togi.hosted import HostedModel  # It imports onnx, which other models must not pay for.

    return HostedModel.open(
        with_signature(path, signature),
        target=target,
        threads=threads,
        shapes=parse_shapes(shapes),
        rounding=rounding,
        cache=cache,
        cuts=cuts,
    )


def open_program(
    path: Path,
    target: str,
    shapes: list[str] | None,
    cache: bool,
    rounding: Rounding | None = None,
    signature: str | None = None,
) -> Artifact | Specializer:
    """Compiles nothing yet, and accepts a `.togi` file for any CPU."""
    given = parse_shapes(shapes) or {}
    if not is_artifact_file(path):
        return Specializer(with_signature(path, signature), target, given, cache, rounding)
    artifact = load_artifact(path)
    if target not in ("native", artifact.target):
        raise InputError(
            f"'{path}' is already compiled, for {artifact.target}. "
            f"To get code for {target}, pass the model that it came from."
        )
    if rounding not in (None, "fast") or signature is not None:
        flag = "--rounding" if signature is None else "--signature"
        raise InputError(
            f"'{path}' is already compiled, so {flag} cannot change it. Pass the model that it came from."
        )
    bind_dimensions(artifact.inputs, given)
    return artifact


def shaped_inputs(model: Model, shapes: list[str] | None) -> Sequence[TensorSpec]:
    """With the dimensions that --shapes fixes, which the code of a `.togi` file still has free."""
    return narrow(model.inputs, (), parse_shapes(shapes) or {})[0]


def settle_shapes(program: Specializer) -> Shapes:
    """For commands that have no input to learn the shapes from. Only a batch size is ever assumed."""
    return _settled(program.inputs, program.unranked)


def _settled(specs: Sequence[TensorSpec], unranked: Collection[str]) -> Shapes:
    refuse_unranked(unranked)
    free = [spec for spec in specs if not is_fixed(spec)]
    if any(not isinstance(extent, int) for spec in free for extent in spec.shape[1:]):
        raise UnsettledShapesError(
            f"The model has free dimensions: {describe_free_inputs(free)}. "
            f"Fix them with {' '.join(map(_shapes_template, free))}, with a number for each N."
        )
    for spec in free:
        notice(
            f"Taking '{spec.name}' to be {format_shape(example_shape(spec))}. --shapes sets another shape."
        )
    return tuple(example_shape(spec) for spec in specs)


def refuse_unranked(names: Collection[str]) -> None:
    if names:
        listed = ", ".join(map(repr, sorted(names)))
        raise UnsettledShapesError(
            f"The model declares no shape for {listed}. Give it with --shapes NAME=1x3x4."
        )


def seeded_example(subject: Specializer | Model, shapes: list[str] | None = None) -> dict[str, Array]:
    """A `Specializer` has taken its `shapes` already."""
    if isinstance(subject, Model):
        specs, unranked = shaped_inputs(subject, shapes), unranked_inputs(subject)
    else:
        specs, unranked = subject.inputs, subject.unranked
    settled = _settled(specs, unranked)
    return seeded_inputs(replace(spec, shape=shape) for spec, shape in zip(specs, settled, strict=True))


def settled_artifact(program: Artifact | Specializer) -> Artifact:
    return program if isinstance(program, Artifact) else program.artifact(settle_shapes(program))


def general_artifact(program: Artifact | Specializer) -> Artifact:
    """For commands that need no shapes, and so leave free dimensions free."""
    if isinstance(program, Artifact):
        return program
    refuse_unranked(program.unranked)
    return program.general_artifact()


def _shapes_template(spec: TensorSpec) -> str:
    extents = "x".join(str(extent) if isinstance(extent, int) else "N" for extent in spec.shape)
    return f"--shapes {shlex.quote(f'{spec.name}={extents}')}"
