"""`togi inspect`"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from togi.cli.delegates import ConfigOption, DelegateOption, Delegation, StrictOption, placements_of, shares
from togi.cli.embedded import Embedded
from togi.cli.models import UnsettledShapesError, general_artifact, open_hosted, open_program
from togi.cli.options import (
    CacheOption,
    JsonOption,
    ModelArgument,
    RoundingOption,
    ShapesOption,
    SignatureOption,
    TargetOption,
)
from togi.cli.terminal import (
    format_bytes,
    notice,
    printable,
    progress,
    shortened,
    show,
    show_json,
    show_table,
)
from togi.errors import InputError, ModelError, NeedsHostError, ValuesNeededError
from togi.model import Model
from togi.runtime.artifact import Artifact, KernelInfo
from togi.runtime.metadata import encode_artifact, encode_spec
from togi.specialization import Specializer
from togi.specialization.shapes import fixed_shapes, format_shape
from togi.specs import TensorSpec, type_name

if TYPE_CHECKING:
    from togi.delegates.partition import Placement
    from togi.hosted import HostedModel

_NAME_WIDTH = 48


def inspect(
    model: ModelArgument,
    stage: Annotated[
        str | None,
        typer.Option(help="Print the model at one stage of the compiler. An unknown name lists the stages."),
    ] = None,
    as_json: JsonOption = False,
    target: TargetOption = "native",
    shapes: ShapesOption = None,
    rounding: RoundingOption = None,
    signature: SignatureOption = None,
    delegate: DelegateOption = None,
    strict: StrictOption = False,
    config: ConfigOption = None,
    cache: CacheOption = True,
) -> None:
    """Show a model's inputs, outputs and kernels, or one stage of its compilation."""
    delegation = Delegation(delegate, strict, config)
    if stage is not None:
        if delegation:
            raise InputError("--stage shows the compiler for the CPU. It takes no --delegate or --config.")
        with progress():
            text = _describe_stage(open_program(model, target, shapes, cache, rounding, signature), stage)
        if as_json:
            show_json({"stage": stage, "text": text})
        else:
            show(text)
        return
    embedded = Embedded(model)
    if delegation:
        with progress():
            delegated = delegation.open(model, target, None, shapes, cache, rounding, signature)
            placements = placements_of(delegated)
        if placements:
            if as_json:
                nodes = {"placements": [*map(asdict, placements)]}
                show_json(_signature_summary(delegated) | nodes | _metadata_summary(embedded))
            else:
                _show_placements(delegated, placements)
                _show_metadata(embedded)
            return
    try:
        with progress():
            program = _compiled_if_possible(open_program(model, target, shapes, cache, rounding, signature))
    except NeedsHostError as error:
        with progress():
            hosted = open_hosted(
                model, target, None, shapes, cache, rounding, frozenset(filter(None, [error.node])), signature
            )
        if as_json:
            show_json(_hosted_summary(hosted) | _metadata_summary(embedded))
        else:
            _show_hosted(hosted)
            _show_metadata(embedded)
        return
    if as_json:
        show_json(_summary(program) | {"outside_generated_code": []} | _metadata_summary(embedded))
    else:
        _show_summary(program)
        _show_metadata(embedded)


def _describe_stage(program: Artifact | Specializer, stage: str) -> str:
    if isinstance(program, Artifact):
        raise InputError(
            "A .togi file keeps none of the compiler's stages. Pass the model that it came from."
        )
    return program.describe_stage(stage)


def _compiled_if_possible(program: Artifact | Specializer) -> Artifact | Specializer:
    """This command is how a user learns the names for --shapes, so it must not insist on them."""
    try:
        return general_artifact(program)
    except UnsettledShapesError as error:
        notice(f"{error} Until then, there are no kernels to show.")
    except ValuesNeededError as error:
        notice(f"{error} It is compiled when it is called, so there are no kernels to show.")
    except ModelError as error:
        if isinstance(program, Artifact) or fixed_shapes(program.inputs) is not None:
            raise
        notice(f"{error} That is for a guess at the free dimensions. Give others with --shapes.")
    return program


def _summary(program: Artifact | Specializer) -> dict[str, Any]:
    if isinstance(program, Artifact):
        sizes = {"code_bytes": len(program.code), "weight_bytes": program.weights.nbytes}
        variables = [encode_spec(spec) for spec in program.results[len(program.outputs) :]]
        return encode_artifact(program) | sizes | {"variables": variables}
    return {"inputs": [*map(encode_spec, program.inputs)], "outputs": [*map(encode_spec, program.outputs)]}


def _show_summary(program: Artifact | Specializer) -> None:
    _show_specs("Input", program.inputs)
    show()
    _show_specs("Output", program.outputs)
    if isinstance(program, Artifact):
        if variables := program.results[len(program.outputs) :]:
            show()
            _show_specs("Variable", variables)
        show()
        _show_kernels(program.kernels)
        show()
        _show_totals(program)
    show()
    show("Nothing runs outside generated code.")


def _signature_summary(model: Model) -> dict[str, Any]:
    return {
        "inputs": [encode_spec(spec) | {"type": type_name(spec)} for spec in model.inputs],
        "outputs": [encode_spec(spec) | {"type": type_name(spec)} for spec in model.outputs],
    }


def _hosted_summary(model: "HostedModel") -> dict[str, Any]:
    return _signature_summary(model) | {
        "outside_generated_code": [
            {"node": step.node, "operator": step.operator, "reason": step.reason} for step in model.host_steps
        ],
        "native_segments": [{"nodes": list(segment.nodes)} for segment in model.native_segments],
    }


def _show_signature(model: Model) -> None:
    _show_specs("Input", model.inputs)
    show()
    _show_specs("Output", model.outputs)
    show()


def _show_placements(model: Model, placements: "Sequence[Placement]") -> None:
    _show_signature(model)
    show_table(
        ["Node", "Operator", "Device", "Subgraph", "Why on the CPU"],
        [
            [_abridged([p.node]), p.operator, p.device, str(p.subgraph or ""), p.reason or ""]
            for p in placements
        ],
    )
    show()
    show(printable(shares(placements)))


def _show_hosted(model: "HostedModel") -> None:
    _show_signature(model)
    show_table(
        ["Outside generated code", "Operator", "Reason"],
        [[_abridged([step.node]), step.operator, step.reason] for step in model.host_steps],
    )
    show()
    if segments := model.native_segments:
        show_table(
            ["Native segment", "Nodes"], [[str(n), _abridged(s.nodes)] for n, s in enumerate(segments, 1)]
        )
    else:
        show("Nothing is left for generated code.")


def _metadata_summary(embedded: Embedded) -> dict[str, Any]:
    return {"metadata": embedded.metadata and asdict(embedded.metadata), "signatures": embedded.signatures}


def _show_metadata(embedded: Embedded) -> None:
    if signatures := embedded.signatures:
        show()
        show(f"Signatures: {printable(', '.join(signatures))}")
    if (metadata := embedded.metadata) is None:
        return
    rows = [
        [key.capitalize(), text] for key, text in asdict(metadata).items() if isinstance(text, str) and text
    ]
    for role, tensors in {"Input": metadata.inputs, "Output": metadata.outputs}.items():
        for number, tensor in enumerate(tensors):
            mean, std = (",".join(f"{value:g}" for value in values) for values in (tensor.mean, tensor.std))
            labels = tensor.label_file and f"labels in {tensor.label_file}"
            facts = filter(None, (tensor.name, mean and f"mean {mean}, std {std}", labels))
            rows.append([f"{role} {number}", "; ".join(facts)])
    show()
    show_table(["Metadata", ""], rows)


def _show_specs(heading: str, specs: Sequence[TensorSpec]) -> None:
    show_table([heading, "Type", "Shape"], [[s.name, _type(s), format_shape(s.shape)] for s in specs])


def _type(spec: TensorSpec) -> str:
    if spec.quantization is None:
        return type_name(spec)
    return f"{spec.dtype} (scale {spec.quantization.scale:g}, zero point {spec.quantization.zero_point})"


def _show_kernels(kernels: Sequence[KernelInfo]) -> None:
    show_table(
        ["Kernel", "Operations", "Moves", "Schedule", "Nodes"],
        [
            [k.name, f"{k.operations:,}", format_bytes(k.bytes_moved), k.schedule, _abridged(k.nodes)]
            for k in kernels
        ],
        numeric=["Operations", "Moves"],
    )


def _abridged(nodes: Sequence[str]) -> str:
    """Exporters give nodes names of hundreds of characters, which --json has in full."""
    first, *others = nodes or ("",)
    name = shortened(first, _NAME_WIDTH)
    return f"{name} +{len(others)}" if others else name


def _show_totals(artifact: Artifact) -> None:
    operations = sum(kernel.operations for kernel in artifact.kernels)
    show(f"Target   {printable(artifact.target)}")
    show(f"Work     {operations:,} operations in {len(artifact.kernels)} kernel(s)")
    show(f"Code     {format_bytes(len(artifact.code))}")
    show(f"Weights  {format_bytes(artifact.weights.nbytes)}")
    show(
        f"Arena    {format_bytes(artifact.arena_bytes)}, and {format_bytes(artifact.scratch_bytes)} a thread"
    )
