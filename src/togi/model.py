"""A compiled model, as the user calls it."""

import copy
import io
import os
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from numpy import ndarray
from numpy.typing import ArrayLike

from togi.errors import InputError, NeedsHostError
from togi.host import usable_cores
from togi.runtime.artifact import Artifact
from togi.runtime.artifact_file import read_artifact, save_artifact, write_artifact
from togi.runtime.binding import Binding
from togi.runtime.engine import Engine
from togi.runtime.forks import ProcessLock
from togi.runtime.state import State
from togi.runtime.workspace import Measures
from togi.specialization import Specializer
from togi.specialization.arrays import as_input
from togi.specialization.draws import Draws
from togi.specialization.shapes import (
    bind_dimensions,
    check_names,
    example_shape,
    format_shape,
    with_ranks,
)
from togi.specialization.variants import Variants
from togi.specs import RANDOM_STATE, Array, TensorSpec

_MOST_REMEMBERED_CALLS = 1024
MOST_THREADS = 1024


class Model:
    """What `togi.compile` and `togi.load` return. It can be called from several threads, and pickled.

    A TFLite model with variables keeps their values from one call to the next. Its calls take turns, one that
    fails changes nothing, and a pickled copy goes on by itself from the same values.
    """

    def __init__(
        self,
        program: Artifact | Specializer,
        threads: int | None,
        on_host: "Callable[[], Model] | None" = None,
    ) -> None:
        """`on_host` opens a stand-in, should a node turn out to have no native form for a call's shapes."""
        self._on_host = on_host
        self._stand_in: Model | None = None
        self._program = program
        self._state = State()
        self._threads = check_threads(threads)
        given = [spec for spec in program.inputs if spec != RANDOM_STATE]
        self._draws = Draws() if RANDOM_STATE in program.inputs else None
        self._input_names = [spec.name for spec in given]
        self._input_dtypes = [spec.dtype for spec in given]
        self._output_names = [spec.name for spec in program.outputs]
        self._variants = Variants(program, self._threads or usable_cores())
        self._deciding: tuple[int, ...] = ()
        """The inputs whose values, and not only shapes, choose the engine."""
        self._calls: dict[Hashable, tuple[Engine, Measures]] = {}
        self._lock = ProcessLock()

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
            check_names(self.inputs, inputs, complete=True)
        return dict(zip(self._output_names, self._infer(values), strict=True))

    def reset(self) -> None:
        """Gives the model's variables, if it has any, the values that they had before its first call."""
        self._state.reset()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as a `.togi` file, in which free dimensions stay free and variables start anew."""
        save_artifact(self._only_artifact(), Path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return *self._recipe(), {"_state": copy.copy(self._state)}

    def _recipe(self) -> tuple[Callable[..., "Model"], tuple[Any, ...]]:
        """A function that makes the model again, and its arguments."""
        if isinstance(self._program, Specializer):
            return Model, (self._program, self._threads, self._on_host)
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
        specs = [*program.inputs[: len(self._input_names)], *program.outputs]
        if isinstance(program, Specializer) and program.default_shapes:
            return [replace(spec, shape=s) for spec, s in zip(specs, program.default_shapes, strict=True)]
        return specs

    def _has_variables(self) -> bool:
        program = self._program
        return program.has_variables if isinstance(program, Specializer) else bool(program.variables)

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
        if self._draws:
            arrays.append(self._draws.next_state())
        deciding = self._deciding
        key = (
            (*extents, deciding, *(arrays[index].tobytes() for index in deciding))
            if deciding
            else tuple(extents)
        )
        call = self._calls.get(key)
        if call is None and self._stand_in is None:
            try:
                call = self._prepare(arrays, key, deciding)
            except NeedsHostError:
                if self._on_host is None:
                    raise
                stand_in = self._on_host()
                share_state(stand_in, self._state)
                self._stand_in = stand_in
        if call is None:
            assert self._stand_in is not None
            return list(self._stand_in.run(dict(zip(self._input_names, values, strict=True))).values())
        return call[0].run(arrays, None, call[1], self._state)

    def _prepare(
        self, arrays: Sequence[Array], key: Hashable, deciding: tuple[int, ...]
    ) -> tuple[Engine, Measures]:
        program = self._program
        by_name = {spec.name: x.shape for spec, x in zip(program.inputs, arrays, strict=True)}
        unranked = program.unranked if isinstance(program, Specializer) else ()
        bind_dimensions(with_ranks(program.inputs, unranked, by_name), by_name)
        with self._lock():
            before = set(self._variants.engines)
            engine = self._variants.engine_for(arrays)
            call = engine, engine.measure(arrays)
            if len(self._calls) >= _MOST_REMEMBERED_CALLS or before.difference(self._variants.engines):
                self._calls = {}
            pinned = {self._input_names.index(name) for name in engine.artifact.pinned}
            if pinned.issubset(deciding):  # or the key says too little
                self._calls[key] = call
            self._deciding = tuple(sorted(pinned.union(self._deciding)))
            return call

    def _only_artifact(self) -> Artifact:
        if isinstance(self._program, Artifact):
            return self._program
        engines = self._variants.engines
        if len(engines) > 1:
            example = {spec.name: example_shape(spec) for spec in self.inputs}
            raise InputError(
                f"A .togi file holds one compiled form, but the model's calls have needed {len(engines)}. "
                "Compile it again and make one call, or fix its shapes, "
                f"as in togi.compile(..., shapes={example})."
            )
        return engines[0].artifact if engines else self._program.general_artifact()


def share_state(model: Model, state: State) -> None:
    """Before its first call, makes a model keep its variables where others keep theirs."""
    model._state = state


def running_form(model: Model) -> tuple[Model, int | None]:
    """The model that serves its calls by now, which may be a stand-in, and the threads that it was given."""
    return getattr(model, "_stand_in", None) or model, model._threads


def program_of(model: Model) -> Artifact | Specializer:
    """Of a model that is all generated code."""
    return model._program


def unranked_inputs(model: Model) -> Set[str]:
    """Those that take any shape, since the file declares none."""
    return getattr(model._program if type(model) is Model else model, "unranked", frozenset())


def artifact_for(model: Model, inputs: Sequence[Array]) -> Artifact:
    """The code that serves such a call. The caller lets one thread in at a time."""
    return model._variants.engine_for(inputs).artifact


def has_state(model: Model) -> bool:
    """Whether a call's results depend on the calls before it, through the model's variables."""
    return model._has_variables()


def declared_specs(model: Model) -> tuple[Sequence[TensorSpec], Sequence[TensorSpec]]:
    """Its inputs and outputs, with the dimensions free for which a TFLite file only suggests values."""
    if type(model) is Model:
        return model._program.inputs[: len(model._input_names)], model._program.outputs
    return model.inputs, model.outputs


def bind(model: Model, inputs: Sequence[Array]) -> Binding | None:
    """Compiles for calls on these very arrays. None if such a call is more than one run of generated code."""
    if type(model) is Model and not model._draws:
        with suppress(NeedsHostError):
            engine, _ = model._prepare(inputs, tuple(array.shape for array in inputs), ())
            return engine.bind(inputs, model._state)
    return None


def check_threads(threads: object) -> int | None:
    if threads is None:
        return None
    if isinstance(threads, Integral) and not isinstance(threads, bool) and 1 <= int(threads) <= MOST_THREADS:
        return int(threads)
    raise InputError(f"`threads` must be a whole number from 1 to {MOST_THREADS}, not {threads!r}.")


def _unpickle(content: bytes, threads: int | None) -> Model:
    return Model(read_artifact(io.BytesIO(content), "The pickled model"), threads)
