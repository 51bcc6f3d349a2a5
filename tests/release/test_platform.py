"""One test for each thing that togi asks of an operating system. They need no extra, and no other program."""

import ctypes
import json
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pytest
from support.graphs import model_of, node, noise
from support.small_models import saved, scaling

import togi
from togi import host
from togi.bench.engines import TOGI, Workload
from togi.bench.process import EngineProcess
from togi.delegates.auto.child import CrashError, HangError, in_child
from togi.flow import Flow
from togi.host.calling import system_v_to_windows, windows_to_system_v
from togi.host.children import Child
from togi.host.deadline import OUT_OF_TIME, Deadline
from togi.host.files import open_appending
from togi.runtime.engine import Engine
from togi.specialization import Specializer

PATIENCE = 120
X, WEIGHTS = noise(256, 256), noise(256, 256, seed=1)
Y = np.maximum(X @ WEIGHTS, 0)
DENSE = model_of([node("MatMul", "x w", "p"), node("Relu", "p")], {"x": X}, {"w": WEIGHTS})


def assert_is_y(found):
    np.testing.assert_allclose(found, Y, atol=1e-3)


def togi_command(*arguments):
    done = subprocess.run([sys.executable, "-m", "togi", *arguments], capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dense():
    return togi.compile(DENSE, threads=2, cache=False)


def test_workers_take_a_share_of_an_inference():
    engine = Engine(Specializer(DENSE, "native", {}, cache=False).artifact((X.shape,)), threads=2)
    deadline = time.monotonic() + PATIENCE
    while 1 not in engine.trace([X]).events["thread"]:
        assert time.monotonic() < deadline
    assert_is_y(*engine.run([X]))


def test_more_threads_than_cores_give_way_to_each_other():
    model = togi.compile(DENSE, threads=4 * host.usable_cores())
    for _ in range(20):
        assert_is_y(model(X))


def test_callers_share_a_model(dense):
    with ThreadPoolExecutor(4) as callers:
        for y in callers.map(dense, [X] * 40):
            assert_is_y(y)


def test_a_flow_runs(dense):
    flow = Flow()
    flow.add("dense", dense, "input")
    assert_is_y(np.mean([result.value for result in flow.run([X] * 8)], axis=0))


def test_a_model_goes_to_a_spawned_process(dense):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert_is_y(pool.submit(dense, X).result(PATIENCE))


def test_workers_end_with_their_model():
    before = set(threading.enumerate())
    model = togi.compile(DENSE, threads=3)
    model(X)
    workers = set(threading.enumerate()) - before
    del model
    assert workers
    for worker in workers:
        worker.join(PATIENCE)
        assert not worker.is_alive()


def test_the_callers_float_mode_is_kept(dense):
    dense(X)
    assert np.float32(1e-38) / np.float32(4) > 0


def test_a_file_is_replaced_under_a_model_that_came_from_it(tmp_path):
    path, x = tmp_path / "模型.togi", noise(2, 3)
    togi.compile(scaling(2)).save(path)
    old = togi.load(path)
    togi.compile(scaling(3)).save(path)
    np.testing.assert_array_equal([old(x), togi.load(path)(x)], [2 * x, 3 * x])


def test_a_model_with_free_dimensions_outlives_its_file(tmp_path):
    path, x = saved(scaling(shape=("rows", 3)), tmp_path / "net.onnx"), noise(5, 3)
    model = togi.compile(path)
    path.unlink()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(x), 2 * x)
    np.testing.assert_array_equal(model(x), 2 * x)


def test_a_second_process_finds_the_model_in_the_cache(tmp_path):
    togi.compile(path := saved(scaling(), tmp_path / "net.onnx"))
    script = (
        "import sys, togi; y = togi.compile(sys.argv[1])([[1, 2, 3]] * 2);"
        "print(y.sum(), 'llvmlite' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path]).split() == [b"24.0", b"False"]


def test_appends_from_two_handles_overwrite_nothing(tmp_path):
    with open_appending(tmp_path / "log") as first, open_appending(tmp_path / "log") as second:
        for file, line in (first, b"a\n"), (second, b"b\n"), (first, b"c\n"):
            file.seek(0)
            file.write(line)
    assert (tmp_path / "log").read_bytes() == b"a\nb\nc\n"


def test_a_child_answers_crashes_or_hangs_at_no_cost_to_its_parent():
    with in_child(partial(pow, 2, 5), PATIENCE) as result:
        assert result() == 32
    with in_child(partial(sys.exit, 3), PATIENCE) as result, pytest.raises(CrashError, match="status 3"):
        result()
    with in_child(partial(time.sleep, PATIENCE), 0.1) as result, pytest.raises(HangError):
        result()


def test_a_deadline_ends_a_child_that_holds_the_gil(tmp_path, monkeypatch):
    (tmp_path / "endless.py").write_text(
        f"from {Deadline.__module__} import Deadline\n"
        "def main(): Deadline(0.01).cancel(); Deadline(0.1); sum(range(10**18))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    child = Child("endless", "main")
    try:
        assert child.wait(PATIENCE) == OUT_OF_TIME
    finally:
        child.close()


def test_an_engine_is_paused_between_rounds(tmp_path):
    with EngineProcess(TOGI) as engine:
        assert_is_y(engine.load(Workload(saved(DENSE, tmp_path / "net.onnx"), {"x": X}, 1))["y"])
        assert engine.time_round(0).mean_seconds > 0


@pytest.mark.slow
def test_the_profiler_measures_the_machine_and_draws_its_page(tmp_path):
    path, page = saved(DENSE, tmp_path / "net.onnx"), tmp_path / "page.html"
    profile = json.loads(togi_command("profile", path, "--seconds", "0", "--json", "-o", page))
    assert profile["kernels"][0]["name"] in page.read_text("utf-8")


@pytest.mark.skipif(host.architecture() != "x86_64", reason="the adaptors are x86-64 code")
def test_arguments_and_the_result_pass_through_both_adaptors():
    """Whichever convention this system has, there and back again is its own."""
    words = [ctypes.c_int64] * 5
    callee = ctypes.CFUNCTYPE(*words)(lambda a, b, c, d: 1000 * a + 100 * b + 10 * c + d)
    outward, inward = system_v_to_windows, windows_to_system_v
    inner, outer = (outward, inward) if sys.platform == "win32" else (inward, outward)
    first = host.ExecutableMemory(inner(ctypes.cast(callee, ctypes.c_void_p).value))
    second = host.ExecutableMemory(outer(first.address))
    assert ctypes.CFUNCTYPE(*words)(second.address)(1, 2, 3, 4) == 1234
