"""ONNX bytes or a `ModelProto` in, a normalised graph out."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx_ir.passes.common import InlinePass

from togi.errors import UnsupportedError
from togi.frontends.expansion import check_expansion
from togi.frontends.names import UniqueNames
from togi.frontends.onnx.checks import check_model, predates_opsets
from togi.frontends.onnx.expansion import part_of
from togi.frontends.onnx.legacy import upgrade_legacy_opset
from togi.frontends.onnx.maps import restore_map_types, without_map_types
from togi.frontends.onnx.sequences import expand_static_sequences
from togi.frontends.onnx.sparse import with_dense_tensors
from togi.frontends.onnx.text import with_valid_text
from togi.frontends.onnx.weights import WeightLoader
from togi.frontends.source import DamageError, Format, Source, naming_the_model
from togi.limits import Allowance

_EXTERNAL_FILES = "togi.external_files"


def read_onnx(source: Source, any_opset: bool) -> ir.Model:
    with naming_the_model(source.label, Format.ONNX):
        proto = onnx.ModelProto()
        try:
            proto.ParseFromString(source.content)  # type: ignore[arg-type, unused-ignore]
        except DecodeError:
            raise DamageError("it is truncated or damaged") from None
        return _import(proto, source.path, any_opset, Allowance(source.content.nbytes))


def read_onnx_proto(proto: onnx.ModelProto, any_opset: bool) -> ir.Model:
    """The result shares nothing with `proto`, so no later rewrite can change the caller's model."""
    with naming_the_model("The ModelProto", Format.ONNX):
        return _import(proto, None, any_opset, Allowance())


def external_files(model: ir.Model) -> list[Path]:
    """The absolute paths of the data files from which `read_model` took weights."""
    return list(model.meta.get(_EXTERNAL_FILES, ()))


def _import(proto: onnx.ModelProto, path: Path | None, any_opset: bool, allowance: Allowance) -> ir.Model:
    check_expansion(part_of(proto), allowance)
    check_model(proto)
    proto = with_valid_text(proto)
    weights = WeightLoader(path)
    plain = without_map_types(proto)
    if any_opset and plain is not proto:
        raise UnsupportedError("it has values that are maps, which togi can run but not write.")
    with _as_damage():
        model = ir.from_proto(with_dense_tensors(plain, weights, allowance))
        restore_map_types(model.graph, proto.graph)
        for opsets in (model.opset_imports, *(each.opset_imports for each in model.functions.values())):
            if "ai.onnx" in opsets:
                opsets[""] = opsets.pop("ai.onnx")
        if predates_opsets(proto):
            model.opset_imports[""] = 1
        _inline_functions(model)
        for graph in model.graphs():
            weights.load_graph(graph)
    _drop_inputs_that_are_weights(model.graph)
    try:
        model.graph.sort()
    except ValueError:
        raise DamageError("its nodes form a cycle") from None
    if not any_opset:
        with _as_damage():
            upgrade_legacy_opset(model)
            expand_static_sequences(model)
    _name_nodes(model.graph)
    model.meta[_EXTERNAL_FILES] = weights.external_files
    return model


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    """onnx_ir has no one error for a malformed model, and keeps the telling one at the end of a chain."""
    try:
        yield
    except (RuntimeError, ValueError, TypeError, LookupError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise DamageError(str(cause).rstrip(".")) from error


def _inline_functions(model: ir.Model) -> None:
    if not model.functions:
        return
    for function in model.functions.values():
        _adopt_model_opset(function, model)
    InlinePass()(model)
    model.functions.clear()


def _adopt_model_opset(function: ir.Function, model: ir.Model) -> None:
    """A function may import another opset than its model, as long as its operators mean the same in both."""
    own, wanted = function.opset_imports.get(""), model.opset_imports.get("")
    if own is None or wanted is None or own == wanted:
        return
    for node in function.all_nodes():
        if node.domain == "" and _revision(node.op_type, own) != _revision(node.op_type, wanted):
            raise UnsupportedError(
                f"function '{function.name}' uses {node.op_type} from opset {own}, which differs from that "
                f"of the model's opset {wanted}. Export the model again with one opset."
            )
    function.opset_imports[""] = wanted


def _revision(op_type: str, opset: int) -> int | None:
    try:
        return onnx.defs.get_schema(op_type, opset).since_version
    except onnx.defs.SchemaError:
        return None


def _drop_inputs_that_are_weights(graph: ir.Graph) -> None:
    """Until IR version 4 every initializer had to be listed as an input, and many exporters still do so."""
    for value in [value for value in graph.inputs if value.is_initializer()]:
        graph.inputs.remove(value)


def _name_nodes(graph: ir.Graph) -> None:
    """Keeps each name at its first use, and calls a nameless node after its first output."""
    nodes = list(graph.all_nodes())
    names = UniqueNames(node.name for node in nodes if node.name)
    seen: set[str] = set()
    for node in nodes:
        if not node.name or node.name in seen:
            output_name = next((value.name for value in node.outputs if value.name), None)
            node.name = names.claim(node.name or output_name or node.op_type)
        seen.add(node.name)
