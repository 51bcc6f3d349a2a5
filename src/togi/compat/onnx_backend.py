"""ONNX's backend interface, which `onnx.backend.test.BackendTest` takes as this module.

outputs = onnx_backend.prepare(model).run(inputs)
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.backend.base import BackendRep

from togi import api
from togi.errors import InputError, TargetError
from togi.graph import interface_type
from togi.model import Model
from togi.ops import NotConstantError
from togi.specs import Array, DType
from togi.tensor import Placeholder
from togi.tensor.traversal import topological_order

# Shapes, axes and pads are short. Anything longer is data, and compiling for its values would be folding it.
_MOST_PINNED_ELEMENTS = 32
_MOST_SPECIALIZATIONS = 8

_Pins = tuple[bytes, ...]
"""The inputs that become constants, as serialised `TensorProto`s, which can be hashed."""


class PreparedModel(BackendRep):
    """Compiles when it first runs, and again for new values of an input that decides a shape or a branch."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._model = model
        self._options = options
        weights = {tensor.name for tensor in model.graph.initializer}
        self._input_types = {v.name: _element_type(v) for v in model.graph.input if v.name not in weights}
        self._output_types = [_element_type(value) for value in model.graph.output]
        self._pinned: frozenset[str] = frozenset()
        self._compiled = lru_cache(_MOST_SPECIALIZATIONS)(self._compile)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Array, ...]:
        """Takes one array, or several in the model's order, or a mapping by name."""
        feeds = self._by_name([inputs] if isinstance(inputs, np.ndarray) else inputs)
        while True:
            try:
                return self._run(feeds, self._pinned)
            except NotConstantError as error:
                sources = topological_order([error.tensor] if error.tensor else [])
                deciding = [tensor for tensor in sources if isinstance(tensor, Placeholder)]
                if not deciding or any(
                    t.size > _MOST_PINNED_ELEMENTS or t.name not in feeds for t in deciding
                ):
                    raise
                self._pinned |= {tensor.name for tensor in deciding}

    def _by_name(self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike]) -> Mapping[str, ArrayLike]:
        names = list(self._input_types)
        if len(inputs) != len(names) or (isinstance(inputs, Mapping) and set(inputs) != set(names)):
            raise InputError(f"The model takes exactly the inputs {names}.")
        return inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))

    def _run(self, feeds: Mapping[str, ArrayLike], pinned: frozenset[str]) -> tuple[Array, ...]:
        model = self._compiled(tuple(self._pin(name, feeds[name]) for name in sorted(pinned)))
        results = model.run({spec.name: self._as_bits(spec.name, feeds[spec.name]) for spec in model.inputs})
        return tuple(
            results[spec.name] if dtype is None else results[spec.name].view(dtype)
            for spec, dtype in zip(model.outputs, self._output_types, strict=True)
        )

    def _pin(self, name: str, value: ArrayLike) -> bytes:
        array = np.asarray(value)
        if array.dtype != self._input_types[name]:
            raise InputError(f"Input '{name}' must be {self._input_types[name]}, not {array.dtype}.")
        return onnx.numpy_helper.from_array(array, name).SerializeToString()

    def _as_bits(self, name: str, value: ArrayLike) -> ArrayLike:
        if isinstance(value, np.ndarray | np.generic) and value.dtype == self._input_types[name]:
            return np.asarray(value).view(interface_type(value.dtype))
        return value

    def _compile(self, pins: _Pins) -> Model:
        model = self._model
        if pins:
            model = onnx.ModelProto()
            model.CopyFrom(self._model)
            model.graph.initializer.extend(map(onnx.TensorProto.FromString, pins))
        return api.compile(model, **self._options)


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(
    model: onnx.ModelProto, device: str = "CPU", *, threads: int | None = None, cache: bool = True, **_: Any
) -> PreparedModel:
    """`threads` and `cache` are those of `togi.compile`. ONNX's runner also passes tolerances, for itself."""
    if not supports_device(device):
        raise TargetError(f"togi compiles for the device 'CPU', not {device!r}.")
    return PreparedModel(model, threads=threads, cache=cache)


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Array, ...]:
    return prepare(model, device, **options).run(inputs)


def _element_type(value: onnx.ValueInfoProto) -> DType | None:
    code = value.type.tensor_type.elem_type
    return onnx.helper.tensor_dtype_to_np_dtype(code) if code in onnx.helper.get_all_tensor_dtypes() else None
