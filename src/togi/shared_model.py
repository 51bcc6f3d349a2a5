"""A model that `togi export` has made a shared library, as the user calls it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from togi.errors import InputError
from togi.host import usable_cores
from togi.model import Model, check_threads
from togi.runtime.shared_engine import SharedEngine
from togi.runtime.shared_library import SharedLibrary
from togi.runtime.state import State
from togi.specialization.arrays import as_input
from togi.specialization.draws import Draws
from togi.specialization.shapes import bind_dimensions
from togi.specs import RANDOM_STATE, Array, TensorSpec


class SharedModel(Model):
    """It is pickled as its path."""

    def __init__(self, path: Path, threads: int | None) -> None:
        self._threads = check_threads(threads)
        self._library = library = SharedLibrary(path.absolute())
        self._engine = SharedEngine(library, self._threads or library.default_threads or usable_cores())
        self._state = State()
        self._given = [spec for spec in library.inputs if spec != RANDOM_STATE]
        self._draws = Draws() if RANDOM_STATE in library.inputs else None
        self._input_names = [spec.name for spec in self._given]
        self._output_names = [spec.name for spec in library.outputs]

    @property
    def threads(self) -> int:
        """How many one inference uses."""
        return self._engine.threads

    def save(self, path: str | os.PathLike[str]) -> None:
        raise InputError(f"A shared library cannot become a .togi file. Copy '{self._library.path}' instead.")

    def _recipe(self) -> tuple[Callable[..., Model], tuple[Any, ...]]:
        return SharedModel, (self._library.path, self._threads)

    def _specs(self) -> list[TensorSpec]:
        return [*self._given, *self._library.outputs]

    def _has_variables(self) -> bool:
        return self._library.state_bytes > 0

    def _infer(self, values: Sequence[Any]) -> list[Array]:
        specs = self._given
        arrays = list(map(as_input, values, specs))
        for array, spec in zip(arrays, specs, strict=True):
            if array.shape != spec.shape:
                bind_dimensions(specs, {spec.name: array.shape})  # to say what is wrong
        if self._draws:
            arrays.append(self._draws.next_state())
        return self._engine.run(arrays, self._state)
