"""The user's operators: those that this process has registered, those in files, and those installed."""

import logging
import os
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from togi.errors import InputError
from togi.specs import Array, DType
from togi.tensor import CFunction, Extent

FILES_VARIABLE = "TOGI_OPERATORS"
ENTRY_POINTS = "togi.operators"

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Call:
    """How to call the C function for one node. Extents may be formulas in the model's free dimensions."""

    outputs: Sequence[tuple[Sequence[Extent], DTypeLike]]
    """The shape and the type of each."""
    sizes: Sequence[Extent] = ()
    """They reach the function as an array of int64_t."""
    parameters: bytes | Array = b""
    """They reach the function as they are, aligned for any type."""
    scratch_bytes: Extent = 0
    errors: Mapping[int, str] = field(default_factory=dict)
    """What each status other than 0 means."""


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How to launch the OpenCL kernel for one node."""

    outputs: Sequence[tuple[Sequence[int], DTypeLike]]
    """The shape and the type of each."""
    items: Sequence[int]
    """The global size, in one to three dimensions."""
    group: Sequence[int] | None = None
    """The size of a work group. By default the driver chooses it."""
    arguments: Sequence[np.generic] = ()
    """NumPy scalars, which the kernel takes after its inputs and its outputs."""


@dataclass(frozen=True)
class Declared:
    function: Callable[..., Any]


@dataclass(frozen=True)
class Compiled:
    function: Callable[..., Any]
    """It returns a `Call`."""
    callee: CFunction


@dataclass(frozen=True)
class Interpreted:
    function: Callable[..., Any]
    output_types: tuple[DType, ...]


@dataclass(frozen=True)
class OnDevice:
    function: Callable[..., Any]
    """It returns a `Launch`."""
    source: str
    kernel: str


Operator = Declared | Compiled | Interpreted | OnDevice
_Table = dict[tuple[str | None, str, bool], Operator]
"""By domain, where None is any, by name, and by whether it is for an OpenCL device."""

_REGISTERED: _Table = {}
_filling: ContextVar[_Table] = ContextVar("filling", default=_REGISTERED)
_for_device: ContextVar[bool] = ContextVar("for_device", default=False)


def register(domain: str | None, name: str, operator: Operator) -> None:
    """A later one replaces an earlier, as when a notebook's cell runs again."""
    _filling.get()[domain, name, isinstance(operator, OnDevice)] = operator


def find(domain: str, name: str, search_installed: bool = True) -> Operator | None:
    for on_device in (True, False) if _for_device.get() else (False,):
        for table in _tables(search_installed):
            if operator := table.get((domain, name, on_device)) or table.get((None, name, on_device)):
                return operator
    return None


@contextmanager
def preferring_opencl_kernels() -> Iterator[None]:
    """Within this, an operator that has an OpenCL kernel is found in that form."""
    token = _for_device.set(True)
    try:
        yield
    finally:
        _for_device.reset(token)


def use_files(paths: Sequence[Path]) -> None:
    """Through the environment, so that the processes that this one starts find them too."""
    names = [*(str(path.absolute()) for path in paths), *_named_files()]
    for name in names:
        _in_file(name)
    os.environ[FILES_VARIABLE] = os.pathsep.join(names)


def _tables(search_installed: bool) -> Iterator[_Table]:
    """Lazily, so that nothing is imported for an operator that has been found."""
    yield _REGISTERED
    yield from map(_in_file, _named_files())
    if search_installed:
        yield _installed()


def _named_files() -> list[str]:
    return [
        str(Path(name).absolute()) for name in os.environ.get(FILES_VARIABLE, "").split(os.pathsep) if name
    ]


@cache
def _in_file(name: str) -> _Table:
    if not Path(name).is_file():
        raise InputError(f"There is no file of operators '{name}'. Correct --operators or {FILES_VARIABLE}.")
    sys.path.append(str(Path(name).parent))  # It may import its neighbours, as a script can.
    with _collecting() as table:
        try:
            runpy.run_path(name, run_name=f"togi_operators_{Path(name).stem}")
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"The operators in '{name}' cannot be loaded: {cause}") from error
    return table


@cache
def _installed() -> _Table:
    from importlib.metadata import entry_points  # It takes as long as loading a model from the cache.

    with _collecting() as table:
        for entry in entry_points(group=ENTRY_POINTS):
            try:
                entry.load()
            except (Exception, SystemExit) as error:  # One broken package must not take the others with it.
                cause = f"{type(error).__name__}: {error}"
                _log.warning("The installed operators '%s' cannot be loaded: %s", entry.value, cause)
    return table


@contextmanager
def _collecting() -> Iterator[_Table]:
    token = _filling.set({})
    try:
        yield _filling.get()
    finally:
        _filling.reset(token)
