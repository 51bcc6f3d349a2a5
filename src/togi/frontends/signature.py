"""What an imported model declares about its inputs and outputs. Variables are neither."""

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from togi.errors import ModelError, UnsupportedError
from togi.frontends.state import own_inputs, own_outputs
from togi.limits import check_shape
from togi.specs import TensorSpec

# The key in `ir.Value.meta` under which a frontend leaves a `Quantization`.
QUANTIZATION = "togi.quantization"
# And the one for a shape without free dimensions, where the format records that too.
RECORDED_SHAPE = "togi.recorded_shape"
# And the one for an output's name, which an input may have too, as no two values can.
PUBLIC_NAME = "togi.public_name"


def input_specs(model: ir.Model) -> tuple[TensorSpec, ...]:
    """The inputs, in the file's order. One that declares no shape at all has the shape `()`."""
    specs = tuple(_spec(value, "Input") for value in own_inputs(model.graph))
    for spec in specs:
        check_shape(spec.shape, f"Input '{spec.name}'")
    return specs


def output_specs(model: ir.Model) -> tuple[TensorSpec, ...]:
    """The outputs, in the file's order. One that declares no shape at all has the shape `()`."""
    if any(value.type is None for value in model.graph.outputs):
        # Graphs cut by hand often name their outputs and no more. Only they pay for inference.
        model = ShapeInferencePass(strict_mode=False)(model.clone()).model
    return tuple(_spec(value, "Output") for value in own_outputs(model.graph))


def unranked_inputs(graph: ir.Graph) -> set[str]:
    """The names of those that declare no shape at all, and so take any."""
    return {value.name or "" for value in graph.inputs if value.shape is None}


def recorded_shapes(model: ir.Model) -> list[tuple[int, ...]] | None:
    """The shapes of the inputs and then the outputs that hold by default, if the file has such."""
    values = (*own_inputs(model.graph), *own_outputs(model.graph))
    shapes = [value.meta.get(RECORDED_SHAPE) for value in values]
    complete = all(
        shape is not None and len(shape) == len(value.shape or ()) and min(shape, default=1) > 0
        for value, shape in zip(values, shapes, strict=True)
    )
    return [tuple(shape or ()) for shape in shapes] if complete else None


def _spec(value: ir.Value, role: str) -> TensorSpec:
    if value.type is None or value.type.dtype == ir.DataType.UNDEFINED:
        raise ModelError(f"{role} '{value.name}' has no element type. Export the model again with one.")
    if not isinstance(value.type, ir.TensorType):
        raise UnsupportedError(f"{role} '{value.name}' is a {value.type}; only tensors are supported.")
    shape = tuple(_dimension(dimension) for dimension in value.shape or ())
    name = value.meta.get(PUBLIC_NAME, value.name or "")
    return TensorSpec(name, shape, value.type.dtype.numpy(), value.meta.get(QUANTIZATION))


def _dimension(dimension: int | ir.SymbolicDim) -> int | str | None:
    if isinstance(dimension, int):
        return dimension if dimension >= 0 else None  # Some exporters write -1 for a free dimension.
    return dimension.value or None
