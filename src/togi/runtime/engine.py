"""Runs an artifact: one foreign call an inference, with the GIL released."""

import ctypes
import os
import time
import weakref
from collections.abc import Sequence

import numpy as np

from togi import host
from togi.errors import InputError
from togi.runtime import abi
from togi.runtime.abi import Context
from togi.runtime.artifact import Artifact
from togi.runtime.workers import Workers
from togi.specs import Array


class Engine:
    """Inputs must already be row-major, aligned, and of the artifact's shapes and types.

    Any number of threads may call at once. Each gets an arena of its own, and one of them the workers.
    """

    def __init__(self, artifact: Artifact, threads: int) -> None:
        self.artifact = artifact
        self.threads = threads if any(kernel.parallel for kernel in artifact.kernels) else 1
        self._code = _Code(artifact)
        self._outputs = [(tuple(int(n or 0) for n in spec.shape), spec.dtype) for spec in artifact.outputs]
        self._forget_workspaces()
        _engines.add(self)

    def run(self, inputs: Sequence[Array], trace: Array | None = None) -> list[Array]:
        outputs = [np.empty(shape, dtype) for shape, dtype in self._outputs]
        workspace, home = self._take_workspace()
        try:
            workspace.run((*inputs, *outputs), trace)
        finally:
            home.append(workspace)
        return outputs

    def profile(self, inputs: Sequence[Array]) -> list[float]:
        """The seconds from each kernel's first start to its last end in one inference."""
        if not self.artifact.kernels:
            return []
        trace = np.zeros((self.threads, len(self.artifact.kernels), 2), np.int64)
        start = time.perf_counter()
        self.run(inputs, trace)
        seconds = time.perf_counter() - start
        starts = np.where(trace[..., 0] > 0, trace[..., 0], np.iinfo(np.int64).max).min(axis=0)
        ends = trace[..., 1].max(axis=0)
        return ((ends - starts) * seconds / (ends.max() - starts.min())).tolist()

    def _take_workspace(self) -> tuple["_Workspace", list["_Workspace"]]:
        """Popping from a list is atomic, so this needs no lock that a fork could leave held."""
        for home in self._shared, self._solitary:
            try:
                return home.pop(), home
            except IndexError:
                continue
        try:
            threads, home = self._team_tickets.pop(), self._shared
        except IndexError:
            threads, home = 1, self._solitary
        return _Workspace(self._code, self.artifact, threads), home

    def _forget_workspaces(self) -> None:
        self._team_tickets = [self.threads]
        self._shared: list[_Workspace] = []
        self._solitary: list[_Workspace] = []


class _Code:
    """The entry points. Whoever may be inside them holds this, which keeps the code mapped."""

    def __init__(self, artifact: Artifact) -> None:
        self._memory = host.ExecutableMemory(artifact.code)
        run, serve = (self._memory.address + artifact.symbols[name] for name in (abi.RUN, abi.SERVE))
        self.run = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(run)
        self._serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(serve)

    def serve(self, team: int, thread: int) -> None:
        self._serve(team, thread)


class _Workspace:
    """The memory of one inference at a time."""

    def __init__(self, code: _Code, artifact: Artifact, threads: int) -> None:
        self._code = code
        self._arena = host.allocate_pages(artifact.arena_bytes + threads * artifact.scratch_bytes)
        # The context is followed by the pointers to the inputs, the outputs and the checks' flags.
        self._tensors = slice(
            abi.CONTEXT_WORDS, abi.CONTEXT_WORDS + len(artifact.inputs) + len(artifact.outputs)
        )
        self._words = (ctypes.c_uint64 * (self._tensors.stop + len(artifact.checks)))()
        self._checks = artifact.checks
        self._failed = np.zeros(len(artifact.checks), bool)
        self._words[self._tensors.stop :] = [
            self._failed.ctypes.data + n for n in range(len(artifact.checks))
        ]
        self._address = ctypes.addressof(self._words)
        self._words[Context.WEIGHTS] = artifact.weights.ctypes.data
        self._words[Context.ARENA] = self._arena.ctypes.data
        self._words[Context.INPUTS] = self._address + abi.CONTEXT_WORDS * abi.WORD_BYTES
        self._words[Context.OUTPUTS] = self._words[Context.INPUTS] + len(artifact.inputs) * abi.WORD_BYTES
        self._workers = Workers(code.serve, len(artifact.kernels), threads) if threads > 1 else None
        if self._workers:
            self._words[Context.TEAM] = self._workers.address
            weakref.finalize(self, self._workers.stop)

    def run(self, tensors: Sequence[Array], trace: Array | None) -> None:
        if self._workers:
            self._workers.wake()
        self._words[self._tensors] = [tensor.ctypes.data for tensor in tensors]
        self._words[Context.TRACE] = 0 if trace is None else trace.ctypes.data
        self._code.run(self._address)
        if self._checks and self._failed.any():
            raise InputError(self._checks[self._failed.argmax()])


_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()


def _after_fork() -> None:
    """A child has none of its parent's threads."""
    for engine in _engines:
        engine._forget_workspaces()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
