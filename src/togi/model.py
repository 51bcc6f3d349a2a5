"""A compiled model, as the user calls it."""

import io
import os
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from numpy import ndarray
from numpy.typing import ArrayLike

from togi.errors import InputError
from togi.host import usable_cores
from togi.runtime.artifact import Artifact
from togi.runtime.artifact_file import read_artifact, save_artifact, write_artifact
from togi.runtime.compatibility import check_runnable
from togi.runtime.engine import Engine
from togi.specialization import Specializer
from togi.specialization.arrays import as_input
from togi.specialization.shapes import (
    Shapes,
    bind_dimensions,
    check_names,
    describe_free_inputs,
    example_shape,
    format_shape,
    with_ranks,
)
from togi.specs import Array, TensorSpec

# Each one holds its own packed weights, so an unbounded set would grow for as long as new shapes arrive.
_MAX_SPECIALIZATIONS = 8
_MAX_THREADS = 1024


class Model:
    """What `togi.compile` and `togi.load` return. It can be called from several threads, and pickled."""

    def __init__(self, program: Artifact | Specializer, threads: int | None) -> None:
        self._program = program
        self._threads = check_threads(threads)
        self._input_names = [spec.name for spec in program.inputs]
        self._input_dtypes = [spec.dtype for spec in program.inputs]
        self._output_names = [spec.name for spec in program.outputs]
        self._engines: OrderedDict[Shapes, Engine] = OrderedDict()
        # By process, because a lock that another thread held during a fork stays held in the child.
        self._locks: dict[int, threading.Lock] = {}

    @property
    def inputs(self) -> list[TensorSpec]:
        return self._specs()[: len(self._input_names)]

    @property
    def outputs(self) -> list[TensorSpec]:
        return self._specs()[len(self._input_names) :]

    def __call__(self, *inputs: ArrayLike) -> Any:
        """Takes the inputs in the order of `inputs`. Returns one array, or a tuple of several."""
        if len(inputs) != len(self._input_names) or (inputs and isinstance(inputs[0], dict)):
            raise InputError(
                f"The model takes {len(self._input_names)} positional input(s), "
                f"{', '.join(map(repr, self._input_names))}, but was given "
                f"{', '.join(type(value).__name__ for value in inputs) or 'none'}. "
                "To pass a dict of inputs by name, call `run`."
            )
        outputs = self._infer(inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Takes and returns arrays by the names that the model's file gives them."""
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            raise InputError(
                f"`run` takes a dict of arrays by name, not {type(inputs).__name__}. "
                "To pass inputs by position, call the model itself."
            )
        values = [inputs[name] for name in self._input_names if name in inputs]
        if not len(values) == len(inputs) == len(self._input_names):
            check_names(self._program.inputs, inputs, complete=True)
        return dict(zip(self._output_names, self._infer(values), strict=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the code and the weights as a `.togi` file, which holds one shape for each input."""
        save_artifact(self._only_artifact(), Path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._program, Specializer):
            return Model, (self._program, self._threads)
        # As a file's bytes, since a pickled array of weights would lose its alignment.
        file = io.BytesIO()
        write_artifact(self._program, file)
        return _unpickle, (file.getvalue(), self._threads)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{spec.name}: {spec.dtype}{format_shape(spec.shape)}" for spec in specs)
            for specs in (self.inputs, self.outputs)
        )
        return f"<togi.Model {inputs} -> {outputs}>"

    def _specs(self) -> list[TensorSpec]:
        """The inputs and then the outputs."""
        program = self._program
        specs = [*program.inputs, *program.outputs]
        if isinstance(program, Specializer) and program.default_shapes:
            return [replace(spec, shape=s) for spec, s in zip(specs, program.default_shapes, strict=True)]
        return specs

    def _infer(self, values: Sequence[Any]) -> list[Array]:
        """A small model runs in microseconds, so this does little for good arrays of a known shape."""
        arrays, extents = list(values), []
        for index, dtype in enumerate(self._input_dtypes):
            array = arrays[index]
            if not (
                type(array) is ndarray
                and array.dtype == dtype
                and (flags := array.flags).c_contiguous
                and flags.aligned
            ):
                array = arrays[index] = as_input(array, self._program.inputs[index])
            extents.append(array.shape)
        shapes = tuple(extents)
        try:
            self._engines.move_to_end(shapes)
            engine = self._engines[shapes]
        except KeyError:
            engine = None  # compiled outside this handler, to keep the KeyError out of tracebacks
        return (engine or self._specialize(shapes)).run(arrays)

    def _specialize(self, shapes: Shapes) -> Engine:
        program, by_name = self._program, dict(zip(self._input_names, shapes, strict=True))
        unranked = program.unranked if isinstance(program, Specializer) else ()
        bind_dimensions(with_ranks(program.inputs, unranked, by_name), by_name)
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if shapes not in self._engines:
                artifact = program.artifact(shapes) if isinstance(program, Specializer) else program
                check_runnable(artifact)
                engine = Engine(artifact, self._threads or usable_cores())
                if len(self._engines) == _MAX_SPECIALIZATIONS:
                    self._engines.popitem(last=False)
                self._engines[shapes] = engine
            return self._engines[shapes]

    def _only_artifact(self) -> Artifact:
        if isinstance(self._program, Artifact):
            return self._program
        seen = list(self._engines.values())
        if len(seen) == 1:
            return seen[0].artifact
        if not seen and self._program.default_shapes:
            return self._program.artifact(self._program.default_shapes[: len(self._input_names)])
        example = {spec.name: example_shape(spec) for spec in self._program.inputs}
        raise InputError(
            "A .togi file holds one shape for each input, but the model has free dimensions, "
            f"{describe_free_inputs(self._program.inputs)}, "
            f"and {'has run with several' if seen else 'has not run'}. "
            f"Fix them first, as in togi.compile(..., shapes={example})."
        )


def check_threads(threads: object) -> int | None:
    if threads is None:
        return None
    if isinstance(threads, Integral) and not isinstance(threads, bool) and 1 <= int(threads) <= _MAX_THREADS:
        return int(threads)
    raise InputError(f"`threads` must be a whole number from 1 to {_MAX_THREADS}, not {threads!r}.")


def _unpickle(content: bytes, threads: int | None) -> Model:
    return Model(read_artifact(io.BytesIO(content), "The pickled model"), threads)
