"""Checks cases in a process of their own, so that a crash or a hang costs one case and not the run."""

import faulthandler
import gc
import multiprocessing
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass

from support.random_graphs.cases import Case, check, draw_case

_HANG_SECONDS = 300


@dataclass(frozen=True)
class Outcome:
    fault: str | None
    reached: tuple = ()
    nodes: int = 0
    seconds: float = 0
    """Of CPU time."""


class Checker:
    """The process lasts from one case to the next, since starting it costs as much as many of them."""

    def __init__(self):
        self._pool = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._pool:
            self._pool.shutdown()
        self._pool = None

    def outcome(self, case_or_seed):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _prepare)
        try:
            return self._pool.submit(_outcome, case_or_seed).result()
        except BrokenProcessPool:
            self.__exit__()
            return Outcome("the process crashed or hung; its stack is on the standard error")


def _prepare():
    faulthandler.enable(2)
    gc.freeze()
    gc.set_threshold(50_000)


def _outcome(case_or_seed):
    faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True, file=2)
    began = time.process_time()
    try:
        case = case_or_seed if isinstance(case_or_seed, Case) else draw_case(case_or_seed)
        reached = tuple(sorted(check(case)))
        return Outcome(None, reached, len(case.final_network().nodes), time.process_time() - began)
    except Exception:
        return Outcome(traceback.format_exc(-4), seconds=time.process_time() - began)
    finally:
        faulthandler.cancel_dump_traceback_later()
