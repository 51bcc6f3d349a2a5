"""Profiles a model on this machine."""

import copy
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from togi import api, hub
from togi.analyze.analysis import analyze
from togi.analyze.inputs import described, made_up_inputs
from togi.analyze.machine import this_machine
from togi.analyze.native import Native
from togi.analyze.profile import Profile
from togi.analyze.rounds import check_seconds, record
from togi.cpu_models import compile_source
from togi.errors import InputError
from togi.host import usable_cores
from togi.model import Model, artifact_for, check_threads, program_of, running_form, unranked_inputs
from togi.runtime.artifact_file import is_artifact_file
from togi.shared_model import SharedModel
from togi.specialization.draws import program_inputs
from togi.specialization.source import ModelLike
from togi.targets import resolve_target

if TYPE_CHECKING:
    from togi.analyze.hosted import Hosted

_log = logging.getLogger(__name__)


def profile_model(
    model: Model | ModelLike,
    inputs: Mapping[str, Any] | None = None,
    *,
    threads: int | None = None,
    seconds: float = 2.0,
) -> Profile:
    """Runs a model again and again with a trace, and analyses a typical run.

    Args:
        model: What `togi.compile` or `togi.load` takes or gives. A model that is already compiled for fixed
            shapes has let go of its source, so its profile has no shapes, layouts or assembly.
        inputs: As for `Model.run`. By default they are seeded random values, with a batch of one.
        threads: By default the model's own, or one for each core this process may use.
        seconds: About how long to run it.

    Raises:
        TogiError: The model cannot be compiled, or the inputs do not fit it.
    """
    check_threads(threads)
    check_seconds(seconds)
    if isinstance(model, Model):
        # Calls change a model's variables, and the tracing of steps in Python changes the steps.
        return profile_own_model(copy.copy(model), "model", inputs, threads, seconds, True)
    source = hub.resolve(model)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path and is_artifact_file(path):
        opened = api.load(path, threads=threads)
    else:
        opened = compile_source(source, threads=threads, lazily=True)
    return profile_own_model(opened, path.name if path else "model", inputs, threads, seconds, True)


def profile_own_model(
    model: Model,
    name: str,
    inputs: Mapping[str, Any] | None,
    threads: int | None,
    seconds: float,
    with_assembly: bool,
) -> Profile:
    """The model is of no other use afterwards."""
    if isinstance(model, SharedModel):
        raise InputError(
            "A shared library keeps no record of its kernels. Profile the model that it came from."
        )
    inputs = made_up_inputs(model.inputs, unranked_inputs(model)) if inputs is None else inputs
    model.run(inputs)  # This checks the inputs, compiles, and shows whether any step needs Python.
    model, own_threads = running_form(model)
    subject = _subject(model, inputs)
    _log.info("Tracing the model")
    subject.trace(1)
    natives = [subject] if isinstance(subject, Native) else subject.natives
    threads = threads or own_threads or usable_cores()
    recording = record(subject.trace, threads, seconds, subject.run_alone if natives else None)
    _log.info("Measuring the machine")
    machine = this_machine(resolve_target(natives[0].artifact.target if natives else "native"))
    _log.info("Describing the kernels")
    return analyze(name, described(inputs), subject.graph(with_assembly), recording, machine)


def _subject(model: Model, inputs: Mapping[str, Any]) -> "Native | Hosted":
    if type(model) is Model:
        program = program_of(model)
        arrays = program_inputs(program.inputs, inputs)
        return Native(program, artifact_for(model, arrays), arrays)
    from togi.analyze.hosted import Hosted  # It imports onnx.
    from togi.delegates.model import DelegatedModel
    from togi.hosted import HostedModel

    assert isinstance(model, HostedModel | DelegatedModel)
    return Hosted(model, inputs)
