"""Calls a function in a process of its own, which a driver may crash or hang at no cost to the caller.

The two talk through files: a pipe stays open for as long as any process that the driver started lives.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from togi.host.children import Child, describe_exit
from togi.host.deadline import OUT_OF_TIME, Deadline

T = TypeVar("T")

_LONGEST_LAST_WORDS = 200
_GRACE_SECONDS = 5


class CrashError(Exception):
    """The child ended without an answer, or did not end cleanly after it."""


class HangError(Exception):
    """The child ran out of time."""


@contextmanager
def in_child(job: Callable[[], T], seconds: float) -> Iterator[Callable[[], T]]:
    """Starts the job, and yields a function that waits for its result. No process outlives the block."""
    with tempfile.TemporaryDirectory(prefix="togi-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "job").write_bytes(pickle.dumps(job))
        deadline = time.monotonic() + seconds
        with (folder / "log").open("wb") as log:
            child = Child(
                __name__,
                "_main",
                name,
                str(seconds + _GRACE_SECONDS),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )

        def result() -> T:
            try:
                status = child.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                status = None
            if status is None or status == OUT_OF_TIME:
                raise HangError(f"it took more than {seconds:g} s")
            if status or not (folder / "result").exists():
                raise CrashError(": ".join([describe_exit(status), *_last_words(folder / "log")]))
            return pickle.loads((folder / "result").read_bytes())

        try:
            yield result
        finally:
            child.kill_with_descendants()
            # A process that is stuck inside a kernel driver survives even that.
            with suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE_SECONDS)


def _last_words(log: Path) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _LONGEST_LAST_WORDS, 0))
        return file.read(_LONGEST_LAST_WORDS).decode(errors="replace").strip().splitlines()[-1:]


def _main() -> None:
    folder = Path(sys.argv[1])
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    Deadline(float(sys.argv[2]))  # in case the caller is killed
    result = pickle.loads((folder / "job").read_bytes())()
    (folder / "result").write_bytes(pickle.dumps(result))
