"""The specs of inputs and outputs of any type."""

import onnx
import onnx_ir as ir

from togi.errors import ModelError
from togi.frontends import map_type
from togi.frontends.signature import PUBLIC_NAME, QUANTIZATION
from togi.graph import interface_type
from togi.specs import Container, ContainerSpec, DType, TensorSpec

_CONTAINERS: dict[str | None, Container] = {
    "optional_type": "optional",
    "sequence_type": "sequence",
    "map_type": "map",
}


def spec_of(value: ir.Value, role: str) -> TensorSpec:
    name = value.meta.get(PUBLIC_NAME, value.name or "")
    proto = map_type(value) or ir.serde.serialize_value(value).type
    containers: list[Container] = []
    key_dtype = None
    while container := _CONTAINERS.get(proto.WhichOneof("value")):
        containers.append(container)
        if container == "map":
            key_dtype, proto = _dtype(proto.map_type.key_type, name, role), proto.map_type.value_type
        else:
            proto = getattr(proto, f"{container}_type").elem_type
    dtype = _dtype(proto.tensor_type.elem_type, name, role)
    shape = tuple(map(_dimension, proto.tensor_type.shape.dim))
    if containers:
        return ContainerSpec(name, shape, dtype, containers=tuple(containers), key_dtype=key_dtype)
    return TensorSpec(name, shape, dtype, value.meta.get(QUANTIZATION))


def _dtype(code: int, name: str, role: str) -> DType:
    if code not in onnx.helper.get_all_tensor_dtypes():
        raise ModelError(f"{role} '{name}' has no element type. Export the model again with one.")
    return interface_type(onnx.helper.tensor_dtype_to_np_dtype(code))


def _dimension(dimension: onnx.TensorShapeProto.Dimension) -> int | str | None:
    is_fixed = dimension.HasField("dim_value") and dimension.dim_value >= 0
    return dimension.dim_value if is_fixed else dimension.dim_param or None
