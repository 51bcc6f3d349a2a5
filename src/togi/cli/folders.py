"""A folder of inputs, which a command takes through a flow."""

import sys
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from togi.cli.terminal import notice, printable, progress, show
from togi.errors import InputError, TogiError
from togi.flow import Flow


def files_in(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """Sorted. Those in subfolders too, as data sets often have one for each class, but no hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if (suffixes is None or path.suffix.lower() in suffixes)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def results_for(
    files: Sequence[Path], flow: Flow, threads: int | None, *, fatal: Collection[str] = ()
) -> Generator[tuple[Path, Any], None, None]:
    """Each good file and its value, in order. A bad one is reported at once, and fails the command later.

    The first error ends it if no file is to blame: one of the model, or one in a node of `fatal`.
    """
    failures = 0
    with closing(flow.run(files, threads=threads)) as results:
        with progress():  # the first inference may compile the model
            first = next(results)
        for result in chain([first], results):
            if (error := result.error) is None:
                yield result.frame, result.value
                sys.stdout.flush()
            elif result.failed_node in fatal or (
                isinstance(error, TogiError) and not isinstance(error, InputError)
            ):
                raise error
            else:
                failures += 1
                notice(f"Error: {_naming(result.frame, error)}", style="red")
    if failures:
        raise InputError(f"{failures} of {len(files)} file(s) failed.")


@contextmanager
def section(file: Path) -> Iterator[None]:
    """Sets what is shown for one file apart."""
    show(f"{printable(str(file))}:")
    yield
    show()


def _naming(file: Path, error: Exception) -> str:
    cause = str(error) if isinstance(error, TogiError) else f"{type(error).__name__}: {error}"
    return cause if f"'{file}'" in cause else f"'{file}': {cause}"
