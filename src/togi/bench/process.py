"""Keeps an engine in a process of its own, which is stopped except while it is asked for something.

The idle threads of a runtime spin, and would take cores from the engine that is being timed.
"""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import IO, Any, Self

from togi.bench.engines import Engine, Workload
from togi.bench.timing import Round, time_round
from togi.errors import TogiError
from togi.host.children import child_environment, describe_exit, python_calling
from togi.specs import Array

_PR_SET_PDEATHSIG = 1


class EngineError(TogiError):
    """An engine refused the model, or died."""


class EngineProcess:
    """Use it in a `with` block, which ends the process however the block is left."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def __enter__(self) -> Self:
        self._log = tempfile.TemporaryFile()
        self._child = subprocess.Popen(
            python_calling(__name__, "_main"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=child_environment(),
            process_group=0,  # Ctrl-C is for the parent to handle, and the shell's `fg` must not wake it
        )
        assert self._child.stdin and self._child.stdout
        self._requests, self._replies = self._child.stdin, self._child.stdout
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()  # the one signal that ends a stopped process
        self._child.wait()
        with suppress(BrokenPipeError):  # closing flushes a request that a dead child never read
            self._requests.close()
        self._replies.close()
        self._log.close()

    def load(self, work: Workload) -> dict[str, Array]:
        """Loads the model, and gives the outputs of one inference."""
        return self._ask((self.engine, work))

    def time_round(self, seconds: float) -> Round:
        return self._ask(seconds)

    def _ask(self, request: object) -> Any:
        self._child.send_signal(signal.SIGCONT)
        try:
            _send(self._requests, request)
            reply = pickle.load(self._replies)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise EngineError(self._cause_of_death()) from None
        if isinstance(reply, EngineError):
            raise reply
        self._child.send_signal(signal.SIGSTOP)
        return reply

    def _cause_of_death(self) -> str:
        ending = describe_exit(self._child.wait())
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"its process died ({ending})", *last_words])


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    engine, work = pickle.load(requests)
    if work.threads == 1 and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # the same for all engines: cores may differ
    session = engine.load(work)
    session.infer()
    _send(replies, session.outputs())
    while True:
        _send(replies, time_round(session.infer, seconds=pickle.load(requests)))


def _die_with_parent() -> None:
    """For when the parent is killed outright: a stopped child would never see its pipe close.

    On other systems the SIGHUP that POSIX sends to a stopped, orphaned process group does this.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _main() -> None:
    _die_with_parent()
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a runtime prints must not enter the replies
    try:
        _serve(sys.stdin.buffer, replies)
    except Exception as error:  # each runtime has its own exception types, and not all of them pickle
        _send(replies, EngineError(" ".join(str(error).split()) or type(error).__name__))
