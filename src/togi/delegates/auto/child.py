"""Calls a function in a process of its own, which a driver may crash or hang at no cost to the caller.

The two talk through files: a pipe stays open for as long as any process that the driver started lives.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from togi.host.children import child_environment, describe_exit, python_calling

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
            child = subprocess.Popen(
                [*python_calling(__name__, "_main"), name, str(seconds + _GRACE_SECONDS)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                env=child_environment(),
                start_new_session=True,  # Ctrl-C must not be remembered as a crash.
            )

        def result() -> T:
            try:
                status = child.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                status = None
            if status is None or (sys.platform != "win32" and status == -signal.SIGALRM):
                raise HangError(f"it took more than {seconds:g} s")
            if status or not (folder / "result").exists():
                raise CrashError(": ".join([describe_exit(status), *_last_words(folder / "log")]))
            return pickle.loads((folder / "result").read_bytes())

        try:
            yield result
        finally:
            if sys.platform != "win32":
                with suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)
            child.kill()
            # A process that is stuck inside a kernel driver survives even that signal.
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
        signal.setitimer(signal.ITIMER_REAL, float(sys.argv[2]))  # in case the caller is killed
    result = pickle.loads((folder / "job").read_bytes())()
    (folder / "result").write_bytes(pickle.dumps(result))
