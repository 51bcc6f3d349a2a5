"""Threads, processes and the float mode, round real generated code."""

import ctypes
import ctypes.util
import gc
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support import layers
from support.kernels import Inference, compile_finely, drawn_feeds, program_of

from togi import host
from togi.ops.patterns import elementwise, transposed
from togi.runtime.abi import Context, Status
from togi.runtime.engine import Engine
from togi.runtime.trace import event_counts, new_log
from togi.runtime.workers import Workers, new_team
from togi.targets import Core, resolve_target
from togi.tensor import constant, evaluate, placeholder

# Only a failing test waits this long.
PATIENCE_SECONDS = 60
TO_NEAREST, UPWARD = 0, 0x800


def compiled(*outputs):
    return compile_finely(
        program_of(*outputs), replace(resolve_target("native"), core=Core(l2_bytes=128 << 10))
    )


@cache
def network():
    """Two branches that need the arena and the scratch, with several inputs and their results."""
    x = layers.channels_last(8, 40, 40)
    y = layers.convolution(layers.depthwise(layers.relu(layers.convolution(x, 32))), 8)
    program = program_of(
        transposed(layers.added(y, layers.depthwise(x)), (0, 2, 3, 1)), layers.pool("max", y, layers.SAME_3X3)
    )
    artifact = compiled(*program.outputs)
    assert artifact.arena_bytes and artifact.scratch_bytes
    feeds = [drawn_feeds(program, seed) for seed in range(5)]
    return artifact, [(list(feed.values()), evaluate(program.outputs, feed)) for feed in feeds]


def assert_right(engine, rounds=1, first=0):
    cases = network()[1]
    for number in range(first, first + rounds):
        inputs, expected = cases[number % len(cases)]
        for found, wanted in zip(engine.run(inputs), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
    return result


def run_with_help(engine, inputs):
    """The outputs of an inference in which a worker computed something."""

    def attempt():
        log = new_log(engine.threads, 1)
        outputs = engine.run(inputs, log)
        return event_counts(log)[1:].any() and outputs

    return wait_until(attempt)


def started_by(action):
    before = set(threading.enumerate())
    action()
    return [thread for thread in threading.enumerate() if thread not in before]


def is_asleep(thread):
    """A thread that spins is runnable, whether or not it has a core."""
    states = set()
    for _ in range(10):
        time.sleep(0.002)
        states.add(Path(f"/proc/self/task/{thread.native_id}/stat").read_text().rpartition(") ")[2][0])
    return states == {"S"}


@pytest.mark.parametrize(("value", "weight"), [(1e30, 1e-40), (1e-40, 1e30), (1e-20, 1e-20)])
def test_subnormals_are_flushed_on_every_thread(value, weight):
    """For subnormal weights, inputs and products."""
    x = placeholder("x", (1, 8, 128, 128))
    filters = constant(np.full((8, 8, 3, 3), weight, np.float32))
    artifact = compiled(layers.convolution(x, 8, [layers.Window(3, stride=2)] * 2, filters=filters))
    inputs = [np.full(x.shape, value, np.float32)]
    assert np.float32(value) * np.float32(weight) > 0
    for (y,) in Engine(artifact, 1).run(inputs), run_with_help(Engine(artifact, 2), inputs):
        assert not y.view(np.uint32).any()


@pytest.mark.parametrize("threads", [1, 2])
def test_callers_float_mode_is_ignored_and_restored(threads):
    x = placeholder("x", (64, 64))
    engine = Engine(compiled(elementwise(lambda value: value + 1, x)), threads)
    tiny = np.full(x.shape, 1e-20, np.float32)
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    assert libm.fesetround(UPWARD) == 0
    try:
        (y,) = engine.run([tiny])
        rounded, subnormal = tiny + np.float32(1), tiny * tiny
    finally:
        libm.fesetround(TO_NEAREST)
    assert (y == 1).all()
    assert (rounded > 1).all()
    assert subnormal.view(np.uint32).all()


def test_workers_give_the_same_bits():
    artifact, _ = network()
    inputs = [np.random.default_rng(0).standard_normal(artifact.inputs[0].shape, np.float32)]
    alone, engine = Engine(artifact, 1).run(inputs), Engine(artifact, 3)
    for _ in range(5):
        assert [y.tobytes() for y in run_with_help(engine, inputs)] == [y.tobytes() for y in alone]


def test_many_callers_at_once():
    engine = Engine(network()[0], 2)
    with ThreadPoolExecutor(6) as callers:
        for call in [callers.submit(assert_right, engine, 25, first) for first in range(6)]:
            call.result()


def test_more_threads_than_cores():
    assert_right(Engine(network()[0], 4 * host.usable_cores() + 1), rounds=20)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_starts_workers_of_its_own():
    artifact, cases = network()
    engine = Engine(artifact, 2)
    assert_right(engine)

    def in_child():
        run_with_help(engine, cases[0][0])
        assert_right(engine, rounds=5)

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    assert_right(engine, rounds=5, first=1)
    child.join(PATIENCE_SECONDS)
    assert child.exitcode == 0


def test_workers_start_late_sleep_when_idle_and_end_with_the_engine():
    artifact, cases = network()
    engines = []
    assert started_by(lambda: engines.append(Engine(artifact, 3))) == []
    workers = started_by(lambda: assert_right(engines[0]))
    assert len(workers) == 2
    for _ in range(2):
        wait_until(lambda: all(map(is_asleep, workers)))
        assert started_by(lambda: run_with_help(engines[0], cases[0][0])) == []

    engines.clear()
    gc.collect()
    for worker in workers:
        worker.join(PATIENCE_SECONDS)
        assert not worker.is_alive()


def test_model_with_nothing_to_share_starts_no_worker():
    engine = Engine(compiled(layers.relu(placeholder("x", ()))), 4)
    assert started_by(lambda: engine.run([np.zeros((), np.float32)])) == []


@pytest.mark.parametrize("threads", [1, 3])
def test_cancelled_inference_starts_no_kernel(threads):
    artifact, cases = network()
    inference = Inference(artifact, cases[0][0], threads, garbage=0xFF)
    inference.context[Context.CANCEL] = 1
    assert inference.run() is Status.CANCELLED
    assert all(np.isnan(output).all() for output in inference.outputs)

    inference.context[Context.CANCEL] = 0
    assert inference.run() is Status.DONE
    np.testing.assert_array_equal(inference.outputs[0], cases[0][1][0])


@pytest.mark.parametrize("threads", [1, 3])
def test_cancelling_stops_an_inference_between_kernels(threads):
    """The first kernel's output is the flag itself, so the moment of cancelling is certain."""
    flag = layers.relu(placeholder("n", (), np.int64))
    artifact = compiled(flag, layers.added(layers.weights(64, 64, dtype=np.int64), flag))
    inference = Inference(artifact, [np.array(1, np.int64)], threads, garbage=0xFF)
    inference.output_pointers[0] = inference.context[Context.CANCEL :].ctypes.data
    assert inference.run() is Status.CANCELLED
    assert (inference.outputs[1] == -1).all()


@pytest.mark.parametrize("threads", [1, 3])
def test_profile_has_a_time_for_each_kernel(threads):
    artifact, cases = network()
    seconds = Engine(artifact, threads).profile(cases[0][0])
    assert len(seconds) == len(artifact.kernels)
    assert all(0 < time < np.inf for time in seconds)


def test_profile_of_no_kernels():
    assert Engine(compiled(placeholder("x", (0,))), 2).profile([np.empty(0, np.float32)]) == []


def test_a_worker_that_stops_serving_as_an_inference_begins_serves_it():
    leaving, may_leave, back = threading.Event(), threading.Event(), threading.Event()

    def serve(team, thread):
        (back if leaving.is_set() else leaving).set()
        may_leave.wait()

    workers = Workers(serve, new_team(1, 2), 2)
    workers.start(owner=leaving)
    leaving.wait()
    workers.wake()
    may_leave.set()
    assert back.wait(10)
    workers.stop()
