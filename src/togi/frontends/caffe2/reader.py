"""An init net and a predict net in, one graph of standard ONNX operators out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx_ir as ir

from togi.errors import InputError, ModelError
from togi.frontends.caffe2.builder import implied_rank, with_rank
from togi.frontends.caffe2.decoding import decode_net
from togi.frontends.caffe2.inputs import Declaration, read_value_info
from togi.frontends.caffe2.liveness import outputs_of, pruned, reads
from togi.frontends.caffe2.operators import CONVERTERS
from togi.frontends.caffe2.operators.fills import least_bytes
from togi.frontends.caffe2.records import Net
from togi.frontends.caffe2.workspace import MissingWeightsError, Workspace
from togi.frontends.expansion import Part, check_expansion
from togi.frontends.source import DamageError, Format, Source, naming_the_model
from togi.frontends.unsupported import refusal_of
from togi.limits import Allowance


def read_caffe2(
    predict: Source,
    init: Source | None,
    value_info: Source | None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    is_standard: bool = False,
) -> ir.Model:
    """`is_standard` is for a model that is written out, whose inputs must have a rank."""
    predict_net, init_net = _decode(predict), _decode(init) if init else Net("", [])
    if init and _only_fills(predict_net) and init_net.operators and not _only_fills(init_net):
        raise ModelError(
            f"The nets are swapped: {predict.label} holds the weights, and {init.label} the network. "
            "Exchange their names."
        )
    declared = _declarations(predict_net, value_info, shapes or {})
    outputs = outputs_of(predict_net)
    predict_net, taken = pruned(predict_net, outputs)
    init_net = pruned(init_net, taken - declared.keys())[0]

    stored_bytes = init.content.nbytes if init else 0
    workspace = Workspace(CONVERTERS, declared, Allowance(stored_bytes))
    with naming_the_model((init or predict).label, Format.CAFFE2):
        # Drawing weights takes time, so those whose shapes are given are counted before the first is made.
        Allowance(stored_bytes).spend(sum(map(least_bytes, init_net.operators)))
        workspace.initialize(init_net)
    with naming_the_model(predict.label, Format.CAFFE2):
        try:
            model = _convert(workspace, predict_net, outputs)
        except MissingWeightsError as name:
            lack = f"{init.label} does not fill" if init else "no init net beside it fills"
            raise ModelError(
                f"it reads the weights '{name}', which {lack}. Put its own, whole init net beside it. "
                "Weights that are meant to be an input need a shape, from `shapes` or value_info.json."
            ) from None
    if is_standard:
        _give_ranks(model.graph)
    return model


def _give_ranks(graph: ir.Graph) -> None:
    for value in graph.inputs:
        if value.shape is None:
            if (rank := implied_rank(value)) is None:
                raise InputError(
                    f"ONNX needs a shape for the input '{value.name}', and Caffe2 stores none. "
                    "Give it with --shapes NAME=1x3x4, or in value_info.json."
                )
            with_rank(value, rank)


def _convert(workspace: Workspace, net: Net, outputs: Sequence[str]) -> ir.Model:
    if not outputs:
        raise DamageError("it has no operators")
    workspace.run(net)
    if workspace.unsupported:
        raise refusal_of(workspace.unsupported)
    results = {name: workspace.output(name) for name in outputs}
    inputs = [name for name in dict.fromkeys([*net.inputs, *workspace.inputs]) if name in workspace.inputs]
    return workspace.builder.finish(net.name, [workspace.inputs[name] for name in inputs], results)


def _decode(source: Source) -> Net:
    source.refuse_lookalikes("a Caffe2 net")
    with naming_the_model(source.label, Format.CAFFE2):
        net = decode_net(source.content)
        if not (net.operators or net.name or net.outputs) and bytes(source.content).strip():
            raise DamageError("it has no operators")
        check_expansion(_part_of(net), Allowance())
    return net


def _part_of(net: Net) -> Part:
    branches = (x for operator in net.operators for x in operator.arguments.values() if isinstance(x, Net))
    return Part(len(net.operators), inner=[_part_of(branch) for branch in branches])


def _declarations(
    net: Net, value_info: Source | None, shapes: Mapping[str, Sequence[int]]
) -> dict[str, Declaration]:
    """`shapes` overrules the file."""
    declared = read_value_info(value_info) if value_info else {}
    read = {*net.inputs, *(name for operator in net.operators for name in reads(operator))}
    if value_info and read and (strangers := declared.keys() - read):
        raise ModelError(
            f"{value_info.label} describes '{min(strangers)}', which the predict net does not read. "
            "Correct the name, or remove the file."
        )
    for name, shape in shapes.items():
        declared[name] = replace(declared.get(name, Declaration()), shape=shape)
    return declared


def _only_fills(net: Net) -> bool:
    return all(operator.kind.endswith("Fill") and not operator.inputs for operator in net.operators)
