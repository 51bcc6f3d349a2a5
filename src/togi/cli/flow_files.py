"""The argument FILE.py:NAME, which names a flow graph in a user's program."""

import runpy
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from togi.cli.array_files import ARRAY_SUFFIXES, read_file
from togi.cli.folders import files_in
from togi.errors import InputError, TogiError
from togi.flow import Flow


@dataclass(frozen=True)
class FlowFile:
    path: Path
    name: str

    @classmethod
    def parse(cls, argument: Path) -> Self | None:
        if argument.suffix == ".py":
            raise InputError(f"Say which flow in '{argument}' is meant, as in {argument}:flow.")
        stem, found, name = argument.name.rpartition(".py:")
        return cls(argument.with_name(f"{stem}.py"), name) if found and name.isidentifier() else None

    @classmethod
    def file_of(cls, argument: Path) -> Path:
        return flow.path if (flow := cls.parse(argument)) else argument

    def load(self, inputs: Sequence[str]) -> tuple[Flow, Iterable[Any]]:
        """The name is that of a flow, or of a function that returns one, perhaps paired with its frames."""
        found = self._value()
        flow, frames = found if isinstance(found, tuple) and len(found) == 2 else (found, None)
        if not isinstance(flow, Flow):
            raise InputError(
                f"'{self.name}' in '{self.path}' gives {type(flow).__name__}. It must be a togi.flow.Flow, "
                "or a function without arguments that returns one, or one and its frames."
            )
        if inputs:
            return flow, [_frame(file) for argument in inputs for file in _files(Path(argument))]
        if frames is None:
            raise InputError("A flow needs frames. Give files or a folder with --input.")
        return flow, frames

    def _value(self) -> object:
        if not self.path.is_file():
            raise InputError(f"There is no file '{self.path}'.")
        sys.path.append(str(self.path.absolute().parent))  # It may import its neighbours, as a script can.
        try:
            defined = runpy.run_path(str(self.path), run_name=f"togi_flow_{self.path.stem}")
            if self.name in defined:
                return defined[self.name]() if callable(defined[self.name]) else defined[self.name]
        except TogiError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"'{self.path}' cannot be loaded: {type(error).__name__}: {error}") from error
        flows = ", ".join(repr(name) for name, value in defined.items() if isinstance(value, Flow))
        raise InputError(f"'{self.path}' defines no '{self.name}'." + f" It has {flows}." * bool(flows))


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder '{path}'.")
    return files_in(path) if path.is_dir() else [path]


def _frame(file: Path) -> object:
    """An array for a .npy file, a dict of them for a .npz file, and otherwise the path."""
    if file.suffix not in ARRAY_SUFFIXES:
        return file
    arrays = read_file(file)
    return arrays if file.suffix == ".npz" else arrays.popitem()[1]
