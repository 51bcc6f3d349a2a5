"""Keeps an engine in a process of its own, which is stopped except while it is asked for something.

The idle threads of a runtime spin, and would take cores from the engine that is being timed.
"""

import ctypes
import os
import signal
import sys
import tempfile
from subprocess import PIPE
from typing import Any, Self

from togi.bench.engines import Engine, Workload
from togi.bench.timing import Round, time_round
from togi.errors import TogiError
from togi.host.children import Child, Parent, describe_exit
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
        self._child = Child(__name__, "_main", stdin=PIPE, stdout=PIPE, stderr=self._log)
        return self

    def __exit__(self, *_: object) -> None:
        self._child.close()
        self._log.close()

    def load(self, work: Workload) -> dict[str, Array]:
        """Loads the model, and gives the outputs of one inference."""
        return self._ask((self.engine, work))

    def time_round(self, seconds: float) -> Round:
        return self._ask(seconds)

    def _ask(self, request: object) -> Any:
        self._child.resume()
        try:
            reply = self._child.ask(request)
        except EOFError:
            raise EngineError(self._cause_of_death()) from None
        if isinstance(reply, EngineError):
            raise reply
        self._child.pause()
        return reply

    def _cause_of_death(self) -> str:
        ending = describe_exit(self._child.wait())
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"its process died ({ending})", *last_words])


def _serve(parent: Parent) -> None:
    engine, work = parent.request()
    if work.threads == 1 and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # the same for all engines: cores may differ
    session = engine.load(work)
    session.infer()
    parent.reply(session.outputs())
    while True:
        parent.reply(time_round(session.infer, seconds=parent.request()))


def _die_with_parent() -> None:
    """For when the parent is killed outright: a stopped child would never see its pipe close.

    On macOS the SIGHUP that goes to a stopped, orphaned process group does this, and on Windows its job.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _main() -> None:
    _die_with_parent()
    parent = Parent()
    try:
        _serve(parent)
    except Exception as error:  # each runtime has its own exception types, and not all of them pickle
        parent.reply(EngineError(" ".join(str(error).split()) or type(error).__name__))
