"""TFLite bytes in, a graph of ONNX operators out, with the file's own names, layout and types."""

from collections import defaultdict
from functools import partial

import onnx_ir as ir

from togi.errors import LimitError, UnsupportedError
from togi.frontends.expansion import check_expansion
from togi.frontends.marks import SourceOperator
from togi.frontends.names import UniqueNames
from togi.frontends.signature import PUBLIC_NAME
from togi.frontends.source import DamageError, Format, Source, naming_the_model
from togi.frontends.tflite.builder import OPSET, Builder, Converter
from togi.frontends.tflite.conversion import Conversion
from togi.frontends.tflite.entry import declare_inputs, declare_outputs, declare_variables, entered_subgraph
from togi.frontends.tflite.expansion import parts_of
from togi.frontends.tflite.flatbuffer import decode
from togi.frontends.tflite.operators import CONVERTERS, control, resources
from togi.frontends.tflite.operators.complex_numbers import complex_converter
from togi.frontends.tflite.operators.foreign import foreign
from togi.frontends.tflite.operators.interpolation import interpolated, is_interpolated
from togi.frontends.tflite.quantization import Arithmetic, arithmetic_of
from togi.frontends.tflite.records import File, Operator, Subgraph
from togi.frontends.tflite.tables import DECODING_ERRORS
from togi.frontends.tflite.variables import Scope
from togi.frontends.unsupported import refusal_of
from togi.limits import Allowance
from togi.specs import Entry

_IR_VERSION = 10  # The one that came with the builder's opset.
_TAKE_HANDLES = frozenset({*control.CONVERTERS, *resources.CONVERTERS, "STABLEHLO_COMPOSITE"})
# The operators that take each kind of tensor that is not one of numbers.
_TAKERS = {
    "RESOURCE": _TAKE_HANDLES,
    "STRING": _TAKE_HANDLES | {"EXPAND_DIMS", "GATHER", "RESHAPE", "SQUEEZE"},
}
_ABOUT_FLEX = (
    "A Flex operator is not part of TFLite: it calls TensorFlow's own kernel, and needs all of TensorFlow at "
    "run time. Convert the model again without `tf.lite.OpsSet.SELECT_TF_OPS`, or export it to ONNX."
)


def read_tflite(source: Source, entry: Entry, is_standard: bool) -> ir.Model:
    with naming_the_model(source.label, Format.TFLITE):
        # A copy, because the weights are views of it and must outlast a rewrite of the file.
        graph = _convert(decode(bytes(source.content)), entry, is_standard, Allowance(source.content.nbytes))
        return ir.Model(graph, ir_version=_IR_VERSION, producer_name="togi")


def _convert(file: File, entry: Entry, is_standard: bool, allowance: Allowance) -> ir.Graph:
    subgraph = entered_subgraph(file, entry)
    check_expansion(parts_of(file)[subgraph.index], allowance)
    graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name=subgraph.name)
    unsupported: dict[str, list[str]] = defaultdict(list)
    names = UniqueNames([*(tensor.name for tensor in subgraph.tensors), *subgraph.output_names])
    conversion = Conversion(
        file, graph.opset_imports, names, partial(_convert_operators, unsupported), is_standard
    )
    builder = Builder(conversion, graph, Scope(), (subgraph.index,))
    declare_inputs(builder, subgraph)
    conversion.convert_operators(builder, subgraph)
    if unsupported:
        raise refusal_of(unsupported, _ABOUT_FLEX if any(map(_is_flex, unsupported)) else None)
    declare_outputs(builder, subgraph)
    for value in graph.outputs[len(graph.outputs) - len(entry.exposed) :]:
        value.shape = None  # What files record of inner tensors is often stale.
    declare_variables(builder, entry.shares_variables or not subgraph.outputs, allowance)
    if entry.signature is not None:
        for value, name in zip(graph.outputs, file.signatures[entry.signature].outputs, strict=False):
            value.meta[PUBLIC_NAME] = name
    if not graph.outputs:
        raise DamageError("its graph has no outputs")
    return graph


def _convert_operators(unsupported: dict[str, list[str]], builder: Builder, subgraph: Subgraph) -> None:
    for number, operator in enumerate(subgraph.operators):
        if len(builder.callers) == 1:
            builder.source = SourceOperator(operator.kind, operator.name, number)
        try:
            builder.convert(operator, _converter(operator))
        except LimitError:
            raise
        except UnsupportedError as condition:
            names = unsupported[f"{operator.kind} {condition}".strip()]
            names += [] if operator.name in names else [operator.name]  # A subgraph may be used twice.
            builder.skip(operator)
        except (DamageError, IndexError, *DECODING_ERRORS) as error:
            # Options are decoded as converters read them, and operands of the wrong rank fail in NumPy.
            raise DamageError(f"{operator.kind} '{operator.name}' is malformed ({error})") from error


def _converter(operator: Operator) -> Converter:
    if _is_flex(operator.kind) or (operator.kind not in CONVERTERS and operator.custom_code is None):
        raise UnsupportedError
    tensors, converter = (*operator.inputs, *operator.outputs), CONVERTERS.get(operator.kind, foreign)
    for tensor in tensors:
        if tensor.unsupported_kind and operator.kind not in _TAKERS.get(tensor.unsupported_kind, ()):
            raise UnsupportedError(f"on {tensor.unsupported_kind} tensors")
        is_wide = tensor.quantization and tensor.data is None and not tensor.is_quantized
        if is_wide and arithmetic_of(operator) is not Arithmetic.VERBATIM:
            raise UnsupportedError(f"on quantised {tensor.dtype.name.lower()} activations")
    passes_them_on = operator.kind in _TAKE_HANDLES or operator.custom_code is not None
    if any(tensor.is_complex for tensor in tensors) and not passes_them_on:
        return complex_converter(operator.kind, converter)
    return interpolated if is_interpolated(operator) else converter


def _is_flex(kind: str) -> bool:
    return kind.startswith("CUSTOM Flex")
