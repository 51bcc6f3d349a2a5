"""Runs a model that is a shared library."""

import ctypes
from collections.abc import Sequence
from functools import partial

import numpy as np

from togi import host
from togi.errors import InputError
from togi.runtime.pool import Pool
from togi.runtime.shared_library import SharedLibrary
from togi.runtime.state import State
from togi.runtime.workers import Workers
from togi.specs import Array, Variable


class SharedEngine:
    """Inputs must already be row-major, and of the library's shapes and types."""

    def __init__(self, library: SharedLibrary, threads: int) -> None:
        self.threads = min(threads, library.most_threads)
        self._arenas = Pool(partial(_Arena, library), self.threads)
        # To this side, the start of the arena is one variable. The library takes zeros for a new arena.
        self._variables = [Variable("arena", np.zeros(library.state_bytes, np.uint8))] * bool(
            library.state_bytes
        )

    def run(self, inputs: Sequence[Array], state: State) -> list[Array]:
        return (
            state.advance(self._variables, partial(self._call, inputs))
            if self._variables
            else self._call(inputs, [])
        )

    def _call(self, inputs: Sequence[Array], kept: list[Array]) -> list[Array]:
        arena, home = self._arenas.take()
        try:
            for old in kept:
                arena.memory[: old.size] = old
            return arena.run(inputs) + [arena.memory[: old.size].copy() for old in kept]
        finally:
            home.append(arena)


class _Arena:
    def __init__(self, library: SharedLibrary, threads: int) -> None:
        self._library = library
        self.memory = host.allocate_pages(library.arena_bytes(threads))
        self._address: int = self.memory.ctypes.data
        self._workers: Workers | None = None
        if threads > 1:
            team = host.allocate_pages(library.team_bytes(threads))
            library.team_init(team.ctypes.data, threads, host.yield_function())
            self._workers = Workers(library.serve, team, threads)
            self._workers.start(owner=self)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        library = self._library
        if self._workers:
            self._workers.wake()
        for index, array in enumerate(inputs):
            ctypes.memmove(library.input(self._address, index), array.ctypes.data, array.nbytes)
        if status := library.run_with(self._address, self._workers and self._workers.address):
            raise InputError(library.message(status).decode(errors="replace"))
        return [self._output(index) for index in range(len(library.outputs))]

    def _output(self, index: int) -> Array:
        library, spec = self._library, self._library.outputs[index]
        shape = [
            extent if isinstance(extent, int) else library.output_extent(self._address, index, axis)
            for axis, extent in enumerate(spec.shape)
        ]
        array = np.empty(shape, spec.dtype)
        ctypes.memmove(array.ctypes.data, library.output(self._address, index), array.nbytes)
        return array
