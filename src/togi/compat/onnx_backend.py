"""ONNX's backend interface, which `onnx.backend.test.BackendTest` takes as this module.

outputs = onnx_backend.prepare(model).run(inputs)
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.backend.base import BackendRep

from togi import api
from togi.errors import InputError, TargetError
from togi.graph import interface_type
from togi.specs import Array, DType


class PreparedModel(BackendRep):
    """Compiles when it first runs."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._compiled = functools.cache(functools.partial(api.compile, model, **options))
        weights = {tensor.name for tensor in model.graph.initializer}
        self._input_types = {v.name: _element_type(v) for v in model.graph.input if v.name not in weights}
        self._output_types = [_element_type(value) for value in model.graph.output]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Array, ...]:
        """Takes one array, or several in the model's order, or a mapping by name."""
        feeds = self._by_name([inputs] if isinstance(inputs, np.ndarray) else inputs)
        model = self._compiled()
        results = model.run({spec.name: self._as_bits(spec.name, feeds[spec.name]) for spec in model.inputs})
        return tuple(
            results[spec.name] if dtype is None else results[spec.name].view(dtype)
            for spec, dtype in zip(model.outputs, self._output_types, strict=True)
        )

    def _by_name(self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike]) -> Mapping[str, ArrayLike]:
        names = list(self._input_types)
        if len(inputs) != len(names) or (isinstance(inputs, Mapping) and set(inputs) != set(names)):
            raise InputError(f"The model takes exactly the inputs {names}.")
        return inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))

    def _as_bits(self, name: str, value: ArrayLike) -> ArrayLike:
        if isinstance(value, np.ndarray | np.generic) and value.dtype == self._input_types[name]:
            return np.asarray(value).view(interface_type(value.dtype))
        return value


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
