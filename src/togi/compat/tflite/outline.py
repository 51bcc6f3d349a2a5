"""What a TFLite file says of its tensors, operators and signatures, in LiteRT's terms.

The frontend reads more, but imports onnx, which a model in the cache must not pay for.
"""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from togi.specs import Array

Shape = tuple[int, ...]
Details = dict[str, Any]

_TYPE_NAMES = {code: name for name, code in vars(tflite.TensorType).items() if name.isupper()}
_OPERATOR_NAMES = {code: name for name, code in vars(tflite.BuiltinOperator).items() if name.isupper()}
# The others are NumPy's names too. Types that are newer than the schema's package are weights of a few bits.
_NUMPY_NAMES = {
    "STRING": "bytes",
    "RESOURCE": "object",
    "VARIANT": "object",
    "INT4": "int8",
    "BFLOAT16": "uint16",
}


@dataclass(frozen=True, eq=False)
class TensorOutline:
    name: str
    index: int
    shape: Shape
    shape_signature: Shape | None
    """With -1 for a free dimension. None if the file has none."""
    dtype: type[np.generic]
    scales: Array
    zero_points: Array
    quantized_dimension: int
    sparsity: Details
    is_constant: bool
    is_variable: bool

    def admits(self, shape: Shape) -> bool:
        declared = self.shape_signature or self.shape
        return len(shape) == len(declared) and all(d in (-1, n) for d, n in zip(declared, shape, strict=True))

    def details(self, shape: Shape) -> Details:
        is_uniform = self.scales.size == self.zero_points.size == 1
        return {
            "name": self.name,
            "index": self.index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(self.shape_signature or shape, np.int32),
            "dtype": self.dtype,
            "quantization": (self.scales.item(), self.zero_points.item()) if is_uniform else (0.0, 0),
            "quantization_parameters": {
                "scales": self.scales.copy(),
                "zero_points": self.zero_points.copy(),
                "quantized_dimension": self.quantized_dimension,
                "block_size": 0,
            },
            "sparsity_parameters": dict(self.sparsity),
        }


@dataclass(frozen=True)
class OperatorOutline:
    kind: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class SubgraphOutline:
    index: int
    tensors: tuple[TensorOutline, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: tuple[OperatorOutline, ...]


@dataclass(frozen=True)
class SignatureOutline:
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


@dataclass(frozen=True)
class Outline:
    subgraphs: tuple[SubgraphOutline, ...]
    signatures: dict[str, SignatureOutline]


def read_outline(content: bytes) -> Outline:
    """Raises `ValueError` for what is not a whole TFLite file."""
    if content[4:8] != b"TFL3":
        raise ValueError("The model is not a TFLite file. `togi.compile` opens other formats.")
    try:
        model = tflite.Model.GetRootAs(content)
        kinds = [
            _text(c.CustomCode()) or _OPERATOR_NAMES.get(c.BuiltinCode(), "")
            for c in _tables(model, "OperatorCodes")
        ]
        filled = [bool(buffer.DataLength()) or buffer.Offset() > 1 for buffer in _tables(model, "Buffers")]
        subgraphs = tuple(
            _subgraph(n, table, kinds, filled) for n, table in enumerate(_tables(model, "Subgraphs"))
        )
        signatures = {
            _text(s.SignatureKey()): _signature(s, subgraphs) for s in _tables(model, "SignatureDefs")
        }
        if subgraphs:
            return Outline(subgraphs, signatures)
    except (struct.error, TypeError, ValueError, OverflowError, IndexError):
        pass
    raise ValueError("The model is truncated or damaged. Download or export it again.")


def _subgraph(index: int, table: Any, kinds: list[str], filled: list[bool]) -> SubgraphOutline:
    tensors = tuple(_tensor(n, each, filled) for n, each in enumerate(_tables(table, "Tensors")))
    operators = tuple(
        OperatorOutline(
            kinds[each.OpcodeIndex()],
            _integers(each, "Inputs"),
            _indices(tensors, *_integers(each, "Outputs")),
        )
        for each in _tables(table, "Operators")
    )
    inputs, outputs = (_indices(tensors, *_integers(table, role)) for role in ("Inputs", "Outputs"))
    return SubgraphOutline(index, tensors, inputs, outputs, operators)


def _tensor(index: int, table: Any, filled: list[bool]) -> TensorOutline:
    quantization, type_name = table.Quantization(), _TYPE_NAMES.get(table.Type(), "INT8")
    scaled = quantization is not None and quantization.ScaleLength() > 0
    return TensorOutline(
        name=_text(table.Name()),
        index=index,
        shape=_integers(table, "Shape"),
        shape_signature=_integers(table, "ShapeSignature") or None,
        dtype=np.dtype(_NUMPY_NAMES.get(type_name, type_name.lower())).type,
        scales=np.array(quantization.ScaleAsNumpy() if scaled else [], np.float32),
        zero_points=np.array(_integers(quantization, "ZeroPoint") if scaled else [], np.int32),
        quantized_dimension=quantization.QuantizedDimension() if scaled else 0,
        sparsity=_sparsity(table.Sparsity()) if table.Sparsity() else {},
        is_constant=filled[table.Buffer()],
        is_variable=bool(table.IsVariable()),
    )


def _sparsity(table: Any) -> Details:
    def level(each: Any) -> Details:
        if each.Format() == tflite.DimensionType.DENSE:
            return {"format": 0, "dense_size": each.DenseSize()}
        segments = _index_vector(each.ArraySegmentsType(), each.ArraySegments())
        indices = _index_vector(each.ArrayIndicesType(), each.ArrayIndices())
        return {"format": 1, "array_segments": segments, "array_indices": indices}

    return {
        "traversal_order": np.array(_integers(table, "TraversalOrder"), np.int32),
        "block_map": np.array(_integers(table, "BlockMap"), np.int32),
        "dim_metadata": [level(each) for each in _tables(table, "DimMetadata")],
    }


def _index_vector(kind: int, table: Any) -> Array:
    if table is None:
        raise ValueError("a sparse level has no indices")
    vector = (tflite.Int32Vector, tflite.Uint16Vector, tflite.Uint8Vector)[kind - 1]()
    vector.Init(table.Bytes, table.Pos)
    return np.array(_integers(vector, "Values"), np.int32)


def _signature(table: Any, subgraphs: tuple[SubgraphOutline, ...]) -> SignatureOutline:
    """LiteRT sorts the names."""
    tensors = subgraphs[table.SubgraphIndex()].tensors
    inputs, outputs = (
        dict(sorted((_text(each.Name()), tensors[each.TensorIndex()].index) for each in _tables(table, role)))
        for role in ("Inputs", "Outputs")
    )
    return SignatureOutline(table.SubgraphIndex(), inputs, outputs)


def _indices(tensors: tuple[TensorOutline, ...], *indices: int) -> tuple[int, ...]:
    if not all(0 <= index < len(tensors) for index in indices):
        raise IndexError(indices)
    return indices


def _tables(parent: Any, field: str) -> list[Any]:
    return [getattr(parent, field)(index) for index in range(getattr(parent, f"{field}Length")())]


def _integers(table: Any, field: str) -> tuple[int, ...]:
    return tuple(getattr(table, f"{field}AsNumpy")().tolist()) if getattr(table, f"{field}Length")() else ()


def _text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")
