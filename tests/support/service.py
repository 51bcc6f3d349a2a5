"""Each kind of model as a service would use it, and what the process spends on it."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from onnx import numpy_helper

import togi
from support.containers import parse, strings
from support.delegates import Picky
from support.tflite_graphs import running_sum

# Only a failing test waits this long.
PATIENCE_SECONDS = 90
ENDLESS = 2**62
_WIDTH, _ROWS = 128, 96
# Small whole numbers, whose sums are exact in any order.
_WEIGHTS, _X = (
    np.random.default_rng(n).integers(-2, 3, (n, _WIDTH)).astype(np.float32) for n in (_WIDTH, _ROWS)
)
_PRODUCT = _X @ _WEIGHTS

forks = pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")
fork_is_meant = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def with_weights(graph):
    model = parse(graph)
    model.graph.initializer.append(numpy_helper.from_array(_WEIGHTS, "w"))
    return model


def layer(rows=_ROWS):
    """It has enough work for threads to share."""
    return with_weights(f"(float[{rows}, {_WIDTH}] x) => (float[] y) {{ p = MatMul(x, w) y = Relu(p) }}")


def looping_layer():
    """y = trips * (x @ w)"""
    return with_weights(f"""(float[{_ROWS}, {_WIDTH}] x, int64 trips) => (float[] y) {{
        zeros = Sub(x, x)
        y = Loop(trips, "", zeros) <body = body (int64 i, bool go, float[] sum) => (bool on, float[] next) {{
            on = Identity(go)
            like = Min(sum, x) same = Max(like, x)
            p = MatMul(same, w) next = Add(sum, p)
        }}>
    }}""")


def _labelled_layer():
    return with_weights(f"""(float[N, {_WIDTH}] x, string[1] a) => (float[] y, string[1] twice) {{
        p = MatMul(x, w) y = Relu(p) twice = StringConcat(a, a)
    }}""")


def _check_layer(model, number, free=False, **others):
    rows, scale = _ROWS - free * (number % 7), number % 5 + 1
    outputs = model.run({"x": scale * _X[:rows], **others})
    assert np.array_equal(outputs["y"], np.maximum(scale * _PRODUCT[:rows], 0))
    return outputs


def _check_hosted(model, number):
    assert _check_layer(model, number, free=True, a=strings(str(number)))["twice"] == str(number) * 2


def _check_loop(model, number):
    assert np.array_equal(model(_X, number % 3), number % 3 * _PRODUCT)


def _check_stateful(model, _):
    total = model(np.ones(3, np.float32))
    assert total[0] > 1 and list(total - total[0]) == [0, 1, 2]


@dataclass(frozen=True)
class Subject:
    model: togi.Model
    _check: Callable

    def check(self, number=0, calls=1):
        """Calls the model, on inputs that vary with `number`, and asserts that it is right."""
        for each in range(number, number + calls):
            self._check(self.model, each)


_KINDS = {
    "fixed": (layer, _check_layer),
    "free": (partial(layer, "N"), partial(_check_layer, free=True)),
    "looping": (looping_layer, _check_loop),
    "stateful": (lambda: running_sum().content(), _check_stateful),
    "hosted": (_labelled_layer, _check_hosted),
    "delegated": (layer, _check_layer),
}
KINDS = tuple(_KINDS)


def subject(kind, **options):
    source, check = _KINDS[kind]
    defaults = {"threads": 2, "delegates": Picky(only="Relu") if kind == "delegated" else None}
    return Subject(togi.compile(source(), **defaults | options), check)


def loop_for_ever(looping):
    looping.model(_X, ENDLESS)


def workers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("togi-worker")]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
    return result


def forked(function, *arguments):
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    return child


def assert_succeeds(*children):
    try:
        for child in children:
            child.join(PATIENCE_SECONDS)
            assert child.exitcode == 0, "it hangs" if child.exitcode is None else child.exitcode
    finally:
        for child in children:
            child.kill()


def in_fork(function, *arguments):
    """For what changes the process, or may hang beyond the reach of a signal."""
    assert_succeeds(forked(function, *arguments))


def in_new_python(script, *arguments, prefix=()):
    """The script may import `support`."""
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    return subprocess.run(
        [*prefix, sys.executable, "-c", script, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )


@contextmanager
def meanwhile(action, threads=1):
    """Other threads repeat `action` throughout the block."""
    done, errors = threading.Event(), []

    def repeat():
        try:
            while not done.is_set():
                action()
        except BaseException as error:
            errors.append(error)

    others = [threading.Thread(target=repeat, daemon=True) for _ in range(threads)]
    for thread in others:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in others:
            thread.join()
    assert errors == []


def interrupted(action, after):
    """Presses Ctrl-C after so many seconds of repeating `action`. Returns how long that took to work."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    due = time.monotonic() + after
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, after)
        while signal.getitimer(signal.ITIMER_REAL)[0] or time.monotonic() < due + 0.1:
            action()
    return time.monotonic() - due


class Footprint(NamedTuple):
    resident_bytes: int
    mappings: int
    threads: int
    descriptors: int

    @staticmethod
    def now():
        gc.collect()
        time.sleep(0.05)  # for dismissed workers to leave
        process = Path("/proc/self")
        return Footprint(
            int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE"),
            len((process / "maps").read_bytes().splitlines()),
            *(len(list((process / name).iterdir())) for name in ("task", "fd")),
        )


def growth(action, times, warm_up):
    """Of the process, over so many calls of `action(number)`."""
    for number in range(warm_up):
        action(number)
    before = Footprint.now()
    for number in range(times):
        action(number)
    return Footprint(*(late - early for early, late in zip(before, Footprint.now(), strict=True)))
