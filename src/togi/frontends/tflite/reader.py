"""TFLite bytes in, a graph of ONNX operators out, with the file's own names, layout and types."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from togi.errors import UnsupportedError
from togi.frontends.source import DamageError, Format, Source, naming_the_model
from togi.frontends.tflite.builder import Builder, Converter
from togi.frontends.tflite.flatbuffer import decode
from togi.frontends.tflite.operators import CONVERTERS
from togi.frontends.tflite.operators.foreign import foreign
from togi.frontends.tflite.records import Operator, Subgraph
from togi.frontends.tflite.tables import DECODING_ERRORS

_IR_VERSION = 10  # The one that came with the builder's opset.
_NAMES_SHOWN = 8
_ABOUT_FLEX = (
    "A Flex operator is not part of TFLite: it calls TensorFlow's own kernel, and needs all of TensorFlow at "
    "run time. Convert the model again without `tf.lite.OpsSet.SELECT_TF_OPS`, or export it to ONNX."
)


def read_tflite(source: Source) -> ir.Model:
    with naming_the_model(source.label, Format.TFLITE):
        # A copy, because the weights are views of it and must outlast a rewrite of the file.
        subgraph = decode(bytes(source.content)).subgraphs[0]
        return ir.Model(_convert(subgraph), ir_version=_IR_VERSION, producer_name="togi")


def _convert(subgraph: Subgraph) -> ir.Graph:
    builder = Builder(subgraph)
    unsupported: dict[str, list[str]] = defaultdict(list)
    for operator in subgraph.operators:
        try:
            builder.convert(operator, _converter(operator))
        except UnsupportedError as condition:
            unsupported[f"{operator.kind} {condition}".strip()].append(operator.name)
            builder.skip(operator)
        except (DamageError, IndexError, *DECODING_ERRORS) as error:
            # Options are decoded as converters read them, and operands of the wrong rank fail in NumPy.
            raise DamageError(f"{operator.kind} '{operator.name}' is malformed ({error})") from error
    if unsupported:
        raise UnsupportedError(_listing(unsupported))
    for tensor in (*subgraph.inputs, *subgraph.outputs):
        if tensor.unsupported_kind:
            raise UnsupportedError(f"'{tensor.name}' is a {tensor.unsupported_kind} tensor.")
    return builder.finish()


def _converter(operator: Operator) -> Converter:
    if _is_flex(operator.kind) or (operator.kind not in CONVERTERS and operator.custom_code is None):
        raise UnsupportedError
    for tensor in (*operator.inputs, *operator.outputs):
        if tensor.unsupported_kind:
            raise UnsupportedError(f"on {tensor.unsupported_kind} tensors")
        if tensor.quantization and tensor.data is None and not tensor.is_quantized:
            raise UnsupportedError(f"on quantised {tensor.dtype.name.lower()} activations")
    return CONVERTERS.get(operator.kind, foreign)


def _is_flex(kind: str) -> bool:
    return kind.startswith("CUSTOM Flex")


def _listing(unsupported: Mapping[str, Sequence[str]]) -> str:
    lines = ["it uses operators that are not supported:"]
    for description, names in unsupported.items():
        shown = ", ".join(f"'{name}'" for name in names[:_NAMES_SHOWN])
        rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        lines.append(f"  {description}: {shown}{rest}")
    return "\n".join(
        [*lines, _ABOUT_FLEX if any(map(_is_flex, unsupported)) else "Export the model without them."]
    )
