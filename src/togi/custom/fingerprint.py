"""A digest of all that decides what a user's function does, which is equal in every process.

It follows the function's code to its defaults, its closure and the globals that it names, and on through
the user's own functions, classes and modules. What is installed counts by its name, version and file.
"""

import copyreg
import dis
import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from togi.custom.registry import Compiled, Interpreted, find

_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range)
_CODE_FIELDS = (
    *("co_code", "co_exceptiontable", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_name"),
)
_CLASS_BOOKKEEPING = {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_CLASS_BOOKKEEPING |= {"__dataclass_fields__", "__dataclass_params__", "__annotations__", "__orig_bases__"}


def fingerprint(domain: str, name: str) -> str | None:
    """None if no such operator is registered in a form that compiles.

    What cannot be followed, such as an open file, gives a new digest each time, and so never hits the cache.
    """
    if (operator := find(domain, name)) is None or isinstance(operator, Interpreted):
        return None
    digest = _Digest(str(getattr(operator.function, "__module__", "")))
    try:
        digest.add(operator.function)
    except Exception:
        return os.urandom(32).hex()
    if isinstance(operator, Compiled):
        for target, paths in operator.callee.files:
            digest.add((operator.callee.symbol, target, [(path.name, _content(path)) for path in paths]))
    return digest.hash.hexdigest()


class _Digest:
    def __init__(self, home: str) -> None:
        """The package of the module `home` is the user's own, even if it is installed."""
        self.hash = hashlib.sha256(sys.version.encode())
        self._home = home.partition(".")[0]
        self._seen: dict[int, tuple[int, object]] = {}
        """With the objects themselves, so that no other takes their ids."""

    def add(self, value: object) -> None:
        if type(value) in _PLAIN:
            self.hash.update(f"{value!a},".encode())
        elif id(value) in self._seen:
            self.hash.update(b"seen %d," % self._seen[id(value)][0])
        else:
            if not isinstance(value, tuple | frozenset):  # Whether equal ones are shared is Python's whim.
                self._seen[id(value)] = len(self._seen), value
            self.hash.update(f"{type(value).__name__}(".encode())
            for part in self._parts(value):
                self.add(part)
            self.hash.update(b")")

    def _parts(self, value: Any) -> Iterator[object]:
        owner = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if type(value) in (tuple, list):
            yield from value
        elif type(value) in (set, frozenset):
            yield from sorted(value, key=repr)
        elif type(value) is dict:
            yield from value.items()
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            yield from (str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest())
        elif isinstance(value, PurePath):
            yield from (str(value), _content(Path(value)))
        elif isinstance(value, CodeType):
            yield from (getattr(value, name) for name in _CODE_FIELDS)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, FunctionType):
            yield from self._function_parts(value)
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, cached_property):
            yield value.func
        elif isinstance(value, ModuleType | type) and not self._is_own(owner):
            yield from (value.__name__, *_release(str(owner)))
        elif isinstance(value, ModuleType):
            yield _content(Path(getattr(value, "__file__", None) or ""))
        elif isinstance(value, type):
            yield from (value.__name__, value.__bases__)
            yield from (item for item in vars(value).items() if item[0] not in _CLASS_BOOKKEEPING)
        elif self._only_wraps(value):
            yield value.__wrapped__
        elif hasattr(value, "__objclass__") and not hasattr(value, "value"):  # a slot, and not an enum
            yield value.__name__
        else:
            yield from self._state(value)

    def _only_wraps(self, value: object) -> bool:
        """As staticmethod and functools.cache do. A partial and the user's own wrapper hold more."""
        if not hasattr(value, "__wrapped__") or isinstance(value, partial):
            return False
        return not self._is_own(type(value).__module__)

    def _function_parts(self, function: FunctionType) -> Iterator[object]:
        """By its globals, since `functools.wraps` makes `__module__` that of the function that it wraps."""
        module, scope = function.__globals__.get("__name__"), function.__globals__
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        if not self._is_own(module):
            # A library's decorator or factory may hold a function of the user's.
            yield from (
                function.__qualname__,
                *_release(str(module)),
                cells,
                function.__dict__.get("__wrapped__"),
            )
            return
        steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used = {name: scope[name] for name in sorted(read) if name in scope}
        imported = list(self._imported(steps, scope))
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__, function.__dict__)
        yield from (cells, used, imported)
        names = {name for code in _nested(function.__code__) for name in code.co_names}
        yield from self._members([*cells, *used.values(), *imported], names)

    def _imported(self, steps: list[dis.Instruction], scope: Mapping[str, Any]) -> Iterator[object]:
        """The modules that a function imports as it runs. A library is not imported for this."""
        steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                name = importlib.util.resolve_name("." * level.argval + step.argval, scope.get("__package__"))
                if self._is_own(name):
                    yield importlib.__import__(name, fromlist=names.argval or ())
                else:
                    yield name, _stamp(_origin(name))

    def _members(self, values: list[object], names: Set[str]) -> Iterator[object]:
        """What `names` lead to in the user's modules among `values`."""
        modules = [value for value in values if isinstance(value, ModuleType)]
        for module in modules:
            if self._is_own(module.__name__):
                found = {name: vars(module)[name] for name in sorted(names & vars(module).keys())}
                modules += [v for v in found.values() if isinstance(v, ModuleType) and v not in modules]
                yield found

    def _state(self, value: Any) -> Iterator[object]:
        """What pickling would store."""
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            yield from (reduced, *_release(str(getattr(value, "__module__", ""))))
        else:
            yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)

    def _is_own(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package == "togi" or package in sys.stdlib_module_names:
            return False
        return package == self._home or {"site-packages", "dist-packages"}.isdisjoint(_origin(package).parts)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _release(module: str) -> tuple[object, ...]:
    """The keys of the cache cover togi's own source, and the digest starts with Python's version."""
    package = module.partition(".")[0]
    if package == "togi" or package in sys.stdlib_module_names:
        return (module,)
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return module, str(getattr(sys.modules.get(package), "__version__", "")), _stamp(file)


def _origin(module: str) -> Path:
    """The file of its top package."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(module.partition(".")[0]):
            return Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    return Path()


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None


def _content(path: Path) -> bytes | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return None
