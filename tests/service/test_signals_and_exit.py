"""Ctrl-C, other signals, and the end of the process."""

import gc
import os
import random
import signal
import threading

import llvmlite.binding as llvm
import numpy as np
import pytest
from support.containers import parse
from support.service import (
    ENDLESS,
    KINDS,
    fork_is_meant,
    forks,
    in_fork,
    in_new_python,
    interrupted,
    loop_for_ever,
    subject,
    wait_until,
    workers,
)
from support.small_models import saved, scaling

import togi
from togi.runtime import workspace

pytestmark = fork_is_meant

# Loops in turn, in a loop and in either arm of a branch, with kernels before, between and after them.
NESTED = parse("""(int64 x, int64 outer, int64 inner) => (int64 y) <int64 two = {2}, int64 prime = {1009}> {
    start = Add(x, two)
    first = Loop(inner, "", start) <body = a (int64 i, bool go, int64 v) => (bool on, int64 w) {
        on = Identity(go) w = Add(v, i)
    }>
    second = Loop(outer, "", first) <body = b (int64 j, bool go2, int64 s) => (bool on2, int64 t) {
        on2 = Identity(go2) doubled = Mul(s, two) rest = Mod(j, two) odd = Cast<to=9>(rest)
        r = If(odd) <
            then_branch = c () => (int64 p) {
                p = Loop(inner, "", doubled) <body = d (int64 k, bool go3, int64 e) => (bool on3, int64 f) {
                    on3 = Identity(go3) f = Add(e, j)
                }>
            },
            else_branch = g () => (int64 q) {
                q = Loop(j, "", doubled) <body = h (int64 l, bool go4, int64 m) => (bool on4, int64 n) {
                    on4 = Identity(go4) n = Add(m, l)
                }>
            }>
        t = Mod(r, prime)
    }>
    y = Add(second, start)
}""")


def nested(x, outer, inner):
    """The result, and how many passes all the loops make."""
    value, passes = x + 2 + sum(range(inner)), inner + outer
    for j in range(outer):
        value = (2 * value + (inner * j if j % 2 else sum(range(j)))) % 1009
        passes += inner if j % 2 else j
    return value + x + 2, passes


def test_a_loop_that_pauses_before_every_pass_gives_the_same_result(monkeypatch):
    statuses = []

    class Impatient(workspace.Code):
        tick_seconds = 1.0

        def __init__(self, artifact):
            super().__init__(artifact)
            run = self.run
            self.run = lambda context: statuses.append(run(context)) or statuses[-1]

    monkeypatch.setattr(workspace, "_FIRST_PATIENCE_TICKS", 1)
    monkeypatch.setattr("togi.runtime.engine.Code", Impatient)
    model = togi.compile(NESTED)
    for arguments in (5, 6, 3), (1, 0, 0), (7, 3, 1):
        statuses.clear()
        assert (model(*arguments), len(statuses) - 1) == nested(*arguments)


@forks
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_an_endless_loop_and_the_model_goes_on(threads):
    def scenario():
        looping = subject("looping", threads=threads)
        looping.check()
        for _ in range(2):
            interrupted(lambda: loop_for_ever(looping), after=0.02)
            looping.check(calls=3)

    in_fork(scenario)


@forks
def test_ctrl_c_ends_an_endless_loop_inside_another():
    def scenario():
        model = togi.compile(NESTED)
        model(0, 0, 0)
        interrupted(lambda: model(0, ENDLESS, 10**5), after=0.02)
        assert model(5, 6, 3) == nested(5, 6, 3)[0]

    in_fork(scenario)


@forks
def test_a_handler_runs_during_a_loop_with_the_callers_float_mode():
    def scenario():
        looping, tiny, seen = subject("looping"), np.float32(1e-20), []
        looping.check()

        def handle(*_):
            seen.append((tiny * tiny).view(np.uint32))
            looping.check(2)
            if len(seen) == 3:
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.01)

        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        with pytest.raises(TimeoutError):
            loop_for_ever(looping)
        assert all(seen)

    in_fork(scenario)


@forks
@pytest.mark.parametrize("kind", KINDS)
def test_ctrl_c_at_any_point_of_a_call_leaves_the_model_whole(kind):
    def scenario():
        used, moments = subject(kind), random.Random(0)
        used.check()
        team = len(workers())
        for number in range(150):
            interrupted(used.check, after=moments.uniform(1e-5, 5e-4))
            used.check(number)
        wait_until(lambda: gc.collect() >= 0 and used.check() is None and len(workers()) == team)

    in_fork(scenario)


@forks
def test_ctrl_c_does_not_wait_for_llvm(monkeypatch):
    emit, was_interrupted = llvm.TargetMachine.emit_object, threading.Event()

    def deaf(*arguments):
        """As in a foreign call, no handler runs in this thread."""
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        if not was_interrupted.is_set():
            os.kill(os.getpid(), signal.SIGINT)
        was_interrupted.wait()
        return emit(*arguments)

    def scenario():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        free = subject("free")
        with pytest.raises(KeyboardInterrupt):
            free.check()
        was_interrupted.set()
        free.check()

    monkeypatch.setattr(llvm.TargetMachine, "emit_object", deaf)
    in_fork(scenario)


@forks
@pytest.mark.slow
def test_ctrl_c_while_the_compiler_is_imported(tmp_path):
    script = """if True:
        import signal, sys, togi

        class Presser:
            def find_spec(name, *_):
                if name == "onnx.checker":
                    sys.meta_path.remove(Presser)
                    signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.meta_path.insert(0, Presser)
        try:
            togi.compile(sys.argv[1])
        except KeyboardInterrupt:
            print(togi.compile(sys.argv[1])([[1] * 3] * 2).sum())
    """
    done = in_new_python(script, saved(scaling(), tmp_path / "net.onnx"))
    assert (done.returncode, done.stdout) == (0, "12.0\n"), done.stderr


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param("", id="workers alive"),
        pytest.param("in_background(model, x, 3)", id="a daemon thread calling"),
        pytest.param("in_background(model, x, 2**62)", id="a daemon thread in an endless loop"),
        pytest.param("atexit.register(togi.load(sys.argv[1], threads=3), x, 2)", id="a first call at exit"),
        pytest.param(
            "in_background(togi.compile, sys.argv[2], cache=False); time.sleep(2)",
            id="a daemon thread compiling",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_process_ends_cleanly(files, ending):
    script = f"""if True:
        import atexit, sys, threading, time, numpy, togi

        def in_background(function, *arguments, **options):
            def repeat():
                while True:
                    function(*arguments, **options)

            threading.Thread(target=repeat, daemon=True).start()
            time.sleep(0.1)

        model = togi.load(sys.argv[1], threads=3)
        model(x := numpy.ones(model.inputs[0].shape, "float32"), 2)
        assert threading.active_count() == 3
        {ending}
    """
    done = in_new_python(script, *files)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exit")
    subject("looping", cache=False).model.save(folder / "net.togi")
    return folder / "net.togi", saved(scaling(), folder / "net.onnx")
