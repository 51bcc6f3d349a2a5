"""One subgraph as LiteRT presents it: tensors by index, which are resized, allocated, set and read."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from togi.compat.tflite import values
from togi.compat.tflite.file import File
from togi.compat.tflite.outline import Details, Shape, SubgraphOutline, TensorOutline
from togi.errors import TogiError
from togi.model import Model, bind
from togi.runtime.binding import Binding
from togi.specialization.variants import MOST_VARIANTS
from togi.specs import MOST_DECIDING_ELEMENTS, Array, variable_prefix


class Subgraph:
    def __init__(self, file: File, outline: SubgraphOutline, preserves_all: bool) -> None:
        self.outline, self._file = outline, file
        tensors = outline.tensors
        computed = (index for operator in outline.operators for index in operator.outputs)
        exposed = tuple(
            index
            for index in (computed if preserves_all else ())
            if index not in outline.outputs
            and not tensors[index].is_variable
            and tensors[index].dtype is not np.object_
        )
        self._results = (*outline.outputs, *exposed)
        self._is_plain = all(values.is_plain(tensors[index]) for index in (*outline.inputs, *self._results))
        self._compile: Callable[[tuple[Shape, ...] | None], Model] = lru_cache(MOST_VARIANTS)(
            partial(file.compile, outline.index, exposed=exposed)
        )
        self._shapes = [tensor.shape for tensor in tensors]
        self._arrays: dict[int, Array] = {}
        """Those of the inputs and the results, while they are allocated."""
        self._run: Callable[[], object] | None = None

    def details(self, index: int) -> Details:
        return self._tensor(index).details(self._shape(index))

    def resize(self, index: int, shape: Shape, strict: bool) -> None:
        if index not in self.outline.inputs:
            raise RuntimeError(f"Tensor {index} is not an input. The inputs are {list(self.outline.inputs)}.")
        tensor = self.outline.tensors[index]
        if strict and not tensor.admits(shape):
            raise RuntimeError(
                f"Input {index} has the shape signature {list(tensor.shape_signature or tensor.shape)}, and "
                f"a strict resize can change only its free dimensions, not give it {list(shape)}."
            )
        if min(shape, default=0) < 0:
            raise RuntimeError(f"Input {index} cannot have a negative dimension: {list(shape)}.")
        if shape != self._shapes[index]:
            self._shapes[index], self._arrays, self._run = shape, {}, None

    def allocate(self) -> None:
        """Compiles. As in LiteRT it clears the variable tensors, unless there is nothing to do."""
        if self._run is not None:
            return
        tensors, inputs = self.outline.tensors, self.outline.inputs
        try:
            arrays = {index: values.blank(tensors[index], self._shapes[index]) for index in inputs}
            given = [values.for_model(arrays[index]) for index in inputs]
            is_declared = all(tensors[index].admits(self._shapes[index]) for index in inputs)
            model = self._compile(None if is_declared else tuple(array.shape for array in given))
            binding = _bind(model, given) if self._is_plain else None
        except (TogiError, MemoryError, ValueError) as error:
            raise RuntimeError(str(error)) from error
        if binding:
            results, self._run = dict(zip(self._results, binding.outputs, strict=True)), binding.run
        else:
            results = {index: values.blank(tensors[index], self._shapes[index]) for index in self._results}
            self._run = partial(self._call, model)
        self._arrays = results | arrays
        self.reset_variables()

    def reset_variables(self) -> None:
        """Not the resource variables, which LiteRT leaves too."""
        self._file.state.reset(variable_prefix(self.outline.index))

    def invoke(self) -> None:
        if self._run is None:
            raise RuntimeError("Invoke called on model that is not ready. Call allocate_tensors() first.")
        try:
            self._run()
        except TogiError as error:
            raise RuntimeError(str(error)) from error

    def set(self, index: int, value: ArrayLike) -> None:
        array = self._arrays.get(index)
        if (
            self._is_plain
            and array is not None
            and type(value) is np.ndarray
            and value.dtype == array.dtype
            and value.shape == array.shape
        ):
            array[...] = value
            return
        tensor = self._tensor(index)
        if tensor.is_constant and index not in self.outline.inputs:
            raise ValueError(f"Cannot set tensor: {index} is a constant, which is compiled into the model.")
        checked = values.checked(value, tensor, self._shape(index))
        if self._run is None:
            raise ValueError("Cannot set tensor: Tensor is unallocated. Call allocate_tensors() first.")
        self.array(index)[...] = checked

    def array(self, index: int) -> Array:
        """The memory itself, until the next inference or allocation."""
        if (array := self._arrays.get(index)) is not None:
            return array
        tensor, file = self._tensor(index), self._file
        if tensor.is_constant and (array := file.constant(self.outline.index, index)) is not None:
            return values.from_model(array, tensor)
        if self._run is None:
            raise ValueError("Tensor data is null. Run allocate_tensors() first.")
        if tensor.is_variable:
            return file.state.own(file.variable(self.outline.index, index))
        raise ValueError(
            f"Tensor data is null. Tensor {index} lies between operators, so it is kept only with "
            "experimental_preserve_all_tensors=True."
        )

    def _call(self, model: Model) -> None:
        """For a model that cannot be bound to arrays."""
        tensors, indices = self.outline.tensors, self._results
        returned = model(*(values.for_model(self._arrays[index]) for index in self.outline.inputs))
        for index, array in zip(indices, (returned,) if len(indices) == 1 else returned, strict=True):
            self._arrays[index] = values.from_model(array, tensors[index])

    def _shape(self, index: int) -> Shape:
        return self._arrays[index].shape if index in self._arrays else self._shapes[index]

    def _tensor(self, index: int) -> TensorOutline:
        if not 0 <= index < len(self.outline.tensors):
            raise ValueError(f"Invalid tensor index {index}: there are {len(self.outline.tensors)} tensors.")
        return self.outline.tensors[index]


def _bind(model: Model, inputs: list[Array]) -> Binding | None:
    try:
        return bind(model, inputs)
    except TogiError:
        if any(x.dtype.kind in "iu" and x.itemsize > 2 and x.size <= MOST_DECIDING_ELEMENTS for x in inputs):
            return None  # Those may be shapes or axes, which are still zeros. `invoke` will tell.
        raise
