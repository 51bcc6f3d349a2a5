"""`togi verify`. Heavy imports are inside the functions, so that the other commands do not pay for them."""

from dataclasses import asdict, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from togi.cli.array_files import InputFile, read_inputs
from togi.cli.delegates import ConfigOption, DelegateOption, Delegation, StrictOption
from togi.cli.machines import OnOption, open_remote
from togi.cli.models import open_program, seeded_example
from togi.cli.options import (
    CacheOption,
    InputOption,
    JsonOption,
    RoundingOption,
    ShapesOption,
    SignatureOption,
    SourceArgument,
    TargetOption,
    ThreadsOption,
    parse_shapes,
)
from togi.cli.terminal import progress, show, show_json, show_table
from togi.errors import InputError
from togi.specialization import Specializer
from togi.specialization.arrays import as_input
from togi.specialization.shapes import check_names
from togi.specs import RANDOM_STATE, Array, Entry

if TYPE_CHECKING:
    from togi.verify.verification import Finding, Verification

_MISMATCH_STATUS = 1
_OPERATORS_SHOWN = 4


class Against(StrEnum):
    EVALUATOR = "evaluator"
    ONNXRUNTIME = "onnxruntime"
    LITERT = "litert"
    OPENVINO = "openvino"


def verify(
    model: SourceArgument,
    against: Annotated[
        Against, typer.Option(help="togi's NumPy evaluator, or an installed peer.")
    ] = Against.EVALUATOR,
    input_files: InputOption = None,
    all_layers: Annotated[bool, typer.Option("--layers", help="Show the error of every layer.")] = False,
    as_json: JsonOption = False,
    on: OnOption = None,
    target: TargetOption = "native",
    threads: ThreadsOption = None,
    shapes: ShapesOption = None,
    rounding: RoundingOption = None,
    signature: SignatureOption = None,
    delegate: DelegateOption = None,
    strict: StrictOption = False,
    config: ConfigOption = None,
    cache: CacheOption = True,
) -> None:
    """Check the compiled model against an oracle, layer by layer. Exits with 1 on a mismatch.

    Without --input, the inputs are seeded noise. A model with variables is checked in its first inference.
    """
    from togi.frontends import freeze_state, read_model
    from togi.verify import oracles
    from togi.verify.probes import compiler_for
    from togi.verify.verification import verify_model

    delegation = Delegation(delegate, strict, config)
    delegation.check_local(on)
    with progress():
        options = shapes, cache, rounding, signature
        remote = None if on is None else open_remote(on, model, target, threads, *options)
        program = remote.program if remote else open_program(model, target, *options)
        if not isinstance(program, Specializer):
            raise InputError("A .togi file keeps no graph to check. Pass the model that it came from.")
        if RANDOM_STATE in program.inputs:
            raise InputError(
                "The model draws random numbers, so no oracle can give its results. "
                "To check the rest, make those numbers an input."
            )
        graph = read_model(model, entry=Entry(signature), shapes=parse_shapes(shapes))
        freeze_state(graph.graph)
        in_house = against is Against.EVALUATOR
        oracle = (
            oracles.evaluator(graph, program.rounding)
            if in_house
            else oracles.peer(against, model, signature)
        )
        inputs = _read_inputs(program, input_files) if input_files else seeded_example(program)
        compiled = remote or delegation.open(model, target, threads, *options)
        outputs = compiled.run(inputs)
        delegation = replace(delegation, delegates=getattr(compiled, "delegates", []))  # `auto` has chosen
        compiler = (
            remote.variant if remote else compiler_for(target, threads, program.rounding, **vars(delegation))
        )
        result = verify_model(graph, inputs, outputs, oracle, compiler)

    if as_json:
        show_json({"against": against, "passed": result.passed, **asdict(result)})
    else:
        _show(result, against, all_layers)
    if not result.passed:
        raise typer.Exit(_MISMATCH_STATUS)


def _read_inputs(program: Specializer, files: list[str]) -> dict[str, Array]:
    arrays = read_inputs([InputFile.parse(file) for file in files], [spec.name for spec in program.inputs])
    check_names(program.inputs, arrays, complete=True)
    return {spec.name: as_input(arrays[spec.name], spec) for spec in program.inputs}


def _show(result: "Verification", against: Against, all_layers: bool) -> None:
    if all_layers:
        rows = [[f.deviation.summary, _operators(f), f.layer.name] for f in result.layers]
        show_table(["Own error", "Operators", "Layer"], rows)
        show()
    show_table(
        ["Output", "Error", "In tolerance"],
        [[name, found.summary, "yes" if found.agrees else "no"] for name, found in result.outputs.items()],
    )
    show()
    show(_conclusion(result, "the evaluator" if against is Against.EVALUATOR else against))


def _conclusion(result: "Verification", oracle: str) -> str:
    from togi.verify.verification import Verdict

    layers = f"{len(result.layers)} layer(s)"
    if result.verdict is Verdict.AGREES:
        return f"Passed: the outputs and {layers} agree with {oracle}."
    if result.verdict is Verdict.DRIFTS:
        return (
            f"Passed: each of {layers} agrees with {oracle} when both have the same inputs. "
            "The outputs differ because roundings of one step add up."
        )
    if result.first_departure is None:
        return f"Mismatch: the outputs differ from those of {oracle}, but no one layer could be blamed."
    found = result.first_departure
    culprit = f"'{found.layer.name}' ({_operators(found)}): {found.deviation.summary}"
    if result.verdict is Verdict.LAYER_DEPARTS:
        return f"Mismatch: the first layer that departs from {oracle} is {culprit}."
    return (
        f"Mismatch: each layer agrees with {oracle} alone, but run together they first depart at {culprit}."
    )


def _operators(finding: "Finding") -> str:
    """A layer is long where the oracle shows few of its tensors."""
    operators = finding.layer.operators
    if len(operators) > _OPERATORS_SHOWN:
        return f"{len(operators)} operators, from {operators[0]} to {operators[-1]}"
    return " + ".join(operators)
