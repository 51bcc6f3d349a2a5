"""Profiles a model's export on a machine that ssh reaches, with `sources/tracing.c`."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from togi import frontends
from togi.analyze import rounds
from togi.analyze.analysis import analyze
from togi.analyze.anatomy import Anatomy
from togi.analyze.inputs import described
from togi.analyze.machine import Survey
from togi.analyze.profile import Profile
from togi.analyze.timeline import Run
from togi.codegen.llvm.backend import compile_object
from togi.codegen.llvm.module import module_text
from togi.codegen.peak import MOST_TRIALS, PROBE_SECONDS, Probe, functions_of
from togi.export.imports import gather_imports
from togi.export.objects import ObjectFile
from togi.export.variant import Variant, compile_variant
from togi.export.weights import gather_weights
from togi.remote import Login, RemoteError
from togi.runtime.trace import read_log
from togi.specialization import Specializer
from togi.specialization.draws import program_inputs
from togi.targets import Target
from togi.tensor import Program
from togi.tune.runners.board.builds import build_initializer, entry_declarations
from togi.tune.runners.board.driver import Driver, array_of, initializer

_MAIN = Path(__file__).with_name("sources") / "tracing.c"
_KINDS_OF_RUN = ("together", "alone", "crowded")
_INFERENCE_SECONDS = 120
_HEADING_WORDS = 3

_log = logging.getLogger(__name__)


def profile_on_board(
    login: Login,
    target: Target,
    model: Specializer,
    name: str,
    inputs: Mapping[str, Any],
    threads: int | None,
    seconds: float,
    with_assembly: bool,
) -> Profile:
    """`inputs` have been checked against the model."""
    arrays = program_inputs(model.inputs, inputs)
    with model.stages_of(None, arrays) as stages:
        program, graph = stages.program, Anatomy(stages, ()).graph(with_assembly)
        variant = compile_variant(program, target, "model", 0, None, stages.choices)
        arrays += [variable.initial for variable in frontends.variables(stages.model)]
    survey, imports = Survey(target), gather_imports(variant.imports, target)
    imports.require_no_libraries()
    probing = ObjectFile(
        "probes.o", compile_object(module_text(functions_of(survey.probes), target), target), ()
    )
    sent = {
        "weights": gather_weights([variant]).data.tobytes(),
        "inputs": b"".join(x.tobytes() for x in arrays),
    }
    description = _description(program, variant, survey.probes, sent, threads, seconds)

    _log.info("Tracing on %s", login.host)
    objects = [variant.code, probing, *imports.objects]
    found = Driver(login, target).run(_MAIN, description, objects, sent, ["machine", *_KINDS_OF_RUN])
    for step, cause in found.deaths.items():
        raise RemoteError(f"{login.host} failed in {step}: {cause}.")

    cpu, *lines = found.files["machine"].decode(errors="replace").splitlines()
    cores, threads, crowd = map(int, lines[:3])
    tick_seconds, *probed = map(float, lines[3:])
    rates = [probe.work / taken for probe, taken in zip(survey.probes, probed, strict=True)]
    machine = survey.machine(rates, cpu.strip() or target.name, cores, login.host)
    together, alone, crowded = ([*_runs(found.files[kind], target, tick_seconds)] for kind in _KINDS_OF_RUN)
    recording = rounds.Recording(threads, together or alone, alone, crowd, crowded)
    return analyze(name, described(inputs), graph, recording, machine)


def _description(
    program: Program,
    variant: Variant,
    probes: Sequence[Probe],
    sent: Mapping[str, bytes],
    threads: int | None,
    seconds: float,
) -> Iterator[str]:
    yield from entry_declarations(variant)
    yield from (f"probe_function {function.name};" for function in functions_of(probes))
    session = initializer(
        build=build_initializer(program, variant, weight_table=0),
        weight_bytes=len(sent["weights"]),
        input_bytes=len(sent["inputs"]),
        threads=threads or 0,
        fewest_rounds=rounds.FEWEST_ROUNDS,
        most_rounds=rounds.MOST_ROUNDS,
        most_runs_in_turn=rounds.MOST_RUNS_IN_TURN,
        seconds=seconds,
        turn_seconds=rounds.turn_seconds(seconds),
        most_seconds=_INFERENCE_SECONDS,
        probe_count=len(probes),
        most_trials=MOST_TRIALS,
        probe_seconds=PROBE_SECONDS,
        probes=array_of("probe", map(_probe, probes)),
    )
    yield f"const struct session session = {session};"


def _probe(probe: Probe) -> str:
    name = probe.function.name
    return initializer(function=name, memory_bytes=probe.memory_bytes, steps=probe.steps, passes=probe.passes)


def _runs(file: bytes, target: Target, tick_seconds: float) -> Iterator[Run]:
    words = np.frombuffer(file, f"<u{target.word_bytes}")
    while words.size:
        began, ended, length = words[:_HEADING_WORDS].tolist()
        log, words = np.split(words[_HEADING_WORDS:], [length])
        yield Run.of(read_log(log, began, ended, tick_seconds))
