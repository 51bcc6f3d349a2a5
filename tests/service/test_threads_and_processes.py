"""One model among many threads, forks and process pools."""

import gc
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from support.service import (
    KINDS,
    PATIENCE_SECONDS,
    fork_is_meant,
    forks,
    in_fork,
    in_new_python,
    meanwhile,
    subject,
    wait_until,
    workers,
)
from support.small_models import saved, scaling

from togi.runtime import workspace

pytestmark = fork_is_meant


@pytest.fixture(scope="module")
def subjects():
    return {kind: subject(kind, cache=False) for kind in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_many_threads_call_one_model(subjects, kind):
    with ThreadPoolExecutor(8) as callers:
        list(callers.map(subjects[kind].check, range(8), [30] * 8))


def test_threads_compile_at_once():
    with ThreadPoolExecutor(2 * len(KINDS)) as callers:
        list(callers.map(lambda kind: subject(kind).check(), 2 * KINDS))


@forks
@pytest.mark.parametrize("kind", KINDS)
def test_a_child_uses_a_model_that_other_threads_were_calling(subjects, kind):
    subjects[kind].check()
    with meanwhile(subjects[kind].check, threads=2):
        for number in range(3):
            in_fork(subjects[kind].check, number, 10)


@forks
def test_a_child_compiles_though_another_thread_was_compiling():
    def compile_and_check():
        subject("fixed", cache=False).check()

    with meanwhile(compile_and_check):
        for _ in range(5):
            in_fork(compile_and_check)


@forks
@pytest.mark.slow
def test_a_child_compiles_though_another_thread_was_importing_the_compiler(tmp_path):
    script = """if True:
        import os, sys, threading, togi
        threading.Thread(target=togi.compile, args=[sys.argv[1]]).start()
        while "onnx" not in sys.modules:
            pass
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        __import__("signal").alarm(60)
        print(togi.compile(sys.argv[1], cache=False)([[1] * 3] * 2).sum())
    """
    done = in_new_python(script, saved(scaling(), tmp_path / "net.onnx"))
    assert (done.returncode, done.stdout) == (0, "12.0\n"), done.stderr


@pytest.mark.parametrize(
    "method", [pytest.param("fork", marks=forks), pytest.param("spawn", marks=pytest.mark.slow)]
)
def test_models_are_pickled_into_a_process_pool(method):
    used = [subject(kind) for kind in KINDS]
    for each in used:
        each.check()
    with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        for job in [pool.submit(each.check, 1, 3) for each in used]:
            job.result(PATIENCE_SECONDS)


def test_a_process_that_may_start_no_thread_does_without(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    subject("fixed", cache=False, threads=4).check(calls=3)


def test_a_first_call_that_fails_does_not_cost_the_model_its_workers(monkeypatch):
    def refuse(*_):
        raise MemoryError

    fixed, before = subject("fixed"), set(workers())
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(workspace, "new_team", refuse)
        fixed.check()
    fixed.check()
    assert len(set(workers()) - before) == 1


def test_a_model_may_be_freed_under_a_lock_that_its_workers_need_to_end():
    """The garbage collector can run anywhere, and `threading` takes this lock as a thread starts or ends."""
    fixed, before = subject("fixed"), set(workers())
    fixed.check()
    (worker,) = set(workers()) - before
    with threading._active_limbo_lock:
        del fixed
        gc.collect()
    wait_until(lambda: not worker.is_alive())
