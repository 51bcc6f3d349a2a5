"""Registers a function in one of its forms. Each decorator returns its function unchanged."""

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from togi.custom.registry import Compiled, Declared, Interpreted, OnDevice, Operator, register
from togi.errors import InputError
from togi.tensor import CFunction

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_GENERATED_NAME = re.compile(r"togi_.*|(task|routine)[0-9]+|nest[0-9]+_.*")


def operator(name: str, *, domain: str | None = None) -> Callable[[_Function], _Function]:
    """Registers a function that declares what a node computes. It is compiled like togi's own operators.

    The function takes the node's inputs by position and its attributes by name. It returns a tensor from
    `compute`, or a tuple of them.

    Args:
        name: An ONNX node's `op_type`, and a TFLite operator's custom code.
        domain: The only ONNX domain in which it holds, or "tflite". By default it holds in all.
    """
    return _decorator(name, domain, Declared)


def c_operator(
    name: str,
    *,
    symbol: str,
    files: _Paths | Mapping[str, _Paths],
    stack_bytes: int = 8192,
    domain: str | None = None,
) -> Callable[[_Function], _Function]:
    """Registers a C function, and a Python function that takes what `operator`'s does and returns a `Call`.

        int symbol(const void *const *inputs, void *const *outputs,
                   const int64_t *sizes, const void *parameters, void *scratch);

    Args:
        name: As for `operator`, as is `domain`.
        symbol: The C function's name.
        files: Object files, static archives or shared libraries, or a dict of them by the name of a target.
            A relative path starts from the folder of the Python function's file.
        stack_bytes: The most stack that the function uses, which exports add to their own bound.
    """
    if not (isinstance(symbol, str) and _IDENTIFIER.fullmatch(symbol)) or _GENERATED_NAME.fullmatch(symbol):
        raise InputError(f"`symbol` must name a C function, unlike any that togi generates, not {symbol!r}.")
    if type(stack_bytes) is not int or stack_bytes < 0:
        raise InputError(f"`stack_bytes` must be a whole number of bytes, not {stack_bytes!r}.")
    if isinstance(files, Mapping) and not (files and all(isinstance(target, str) for target in files)):
        raise InputError(f"The keys of `files` must be names of targets, unlike those of {files!r}.")
    by_target = files.items() if isinstance(files, Mapping) else [(None, files)]
    listed = [(target, _listed(paths)) for target, paths in by_target]

    def compiled(function: Callable[..., Any]) -> Compiled:
        folder = _folder_of(function)
        placed = tuple((target, tuple(folder / path for path in paths)) for target, paths in listed)
        return Compiled(function, CFunction(symbol, placed, stack_bytes))

    return _decorator(name, domain, compiled)


def python_operator(
    name: str, *, output_types: Sequence[DTypeLike] = (), domain: str | None = None
) -> Callable[[_Function], _Function]:
    """Registers a function on NumPy arrays, which runs between native segments and cannot be exported.

    The function takes the node's inputs by position and its attributes by name. It returns an array, or a
    tuple of them.

    Args:
        name: As for `operator`, as is `domain`.
        output_types: For outputs whose types the model does not declare. By default, the first input's.
    """
    try:
        types = tuple(np.dtype(dtype) for dtype in output_types)
    except TypeError:
        raise InputError(f"`output_types` must be a list of NumPy's types, not {output_types!r}.") from None
    return _decorator(name, domain, lambda function: Interpreted(function, types))


def opencl_operator(
    name: str, *, source: str, kernel: str, domain: str | None = None
) -> Callable[[_Function], _Function]:
    """Registers an OpenCL kernel, and a function that takes what `operator`'s does and returns a `Launch`.

    The `opencl` delegate uses it in the place of the operator's other form, which still serves the CPU.

    Args:
        name: As for `operator`, as is `domain`.
        source: The text of an OpenCL C program.
        kernel: The name of its kernel, which takes the inputs, the outputs and the launch's arguments.
    """
    if not (isinstance(source, str) and source.strip()):
        raise InputError(f"`source` must be the text of an OpenCL C program, not {source!r}.")
    if not (isinstance(kernel, str) and _IDENTIFIER.fullmatch(kernel)):
        raise InputError(f"`kernel` must name a kernel in `source`, not {kernel!r}.")
    return _decorator(name, domain, lambda function: OnDevice(function, source, kernel))


def _decorator(
    name: str, domain: str | None, form: Callable[[Callable[..., Any]], Operator]
) -> Callable[[_Function], _Function]:
    if not (isinstance(name, str) and name):
        raise InputError(f'An operator needs a name, as in @custom.operator("MyOperator"), not {name!r}.')
    if not isinstance(domain, str | None):
        raise InputError(f"`domain` must be a name such as 'com.example', not {domain!r}.")

    def decorate(function: _Function) -> _Function:
        if not callable(function):
            raise InputError(f"The operator {name} must be a function, not {type(function).__name__}.")
        register("" if domain == "ai.onnx" else domain, name, form(function))
        return function

    return decorate


def _listed(paths: _Paths) -> list[Path]:
    items = list(paths) if isinstance(paths, list | tuple) else [paths]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise InputError(f"`files` must be a path, a list of paths or a dict of those, not {paths!r}.")
    return [Path(item) for item in items if isinstance(item, str | os.PathLike)]


def _folder_of(function: Callable[..., Any]) -> Path:
    """A function from a prompt or a notebook has no file, and starts from the working directory."""
    file = getattr(inspect.unwrap(function), "__globals__", {}).get("__file__")
    return Path(file).absolute().parent if file else Path.cwd()
