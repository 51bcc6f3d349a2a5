"""The log of an inference, and what it shows of the executor."""

import itertools
import time
from dataclasses import replace

import numpy as np
from support import layers
from support.drawing import seeds
from support.kernels import compile_finely, drawn_feeds, program_of

from togi.compiler import compile_program
from togi.runtime import abi
from togi.runtime.engine import Engine
from togi.runtime.trace import EVENT, Trace, new_log, read_log
from togi.targets import resolve_target
from togi.tensor import placeholder

NATIVE = resolve_target("native")
# Only a failing test waits this long.
PATIENCE_SECONDS = 60


def towers(count, depth):
    """Of layers that are each too small to split."""
    x = placeholder("x", (8, 64))
    tops = []
    for _ in range(count):
        y = x
        for _ in range(depth):
            y = layers.relu(layers.matmul(y, layers.weights(64, 64)))
        tops.append(y)
    program = program_of(*tops)
    return compile_program(program, NATIVE), list(drawn_feeds(program).values())


def test_chunks_that_overlap_share_the_time():
    events = np.array([(0, 0, 0, 1), (2, 0, 2, 8), (3, 1, 3, 5), (3, 1, 5, 7), (4, 0, 8, 8)], EVENT)
    np.testing.assert_allclose(Trace(events, 9).kernel_seconds(5), [1, 0, 4, 2, 0])


def test_a_clock_of_32_bits_may_wrap_and_a_full_log_counts_what_it_drops():
    log = new_log(2, 1).astype(np.int32)
    log[abi.Trace.LOGS :] = [3, 7, -5, 10, 0, 99, 99, 99]
    trace = read_log(log, -10, 30, 0.5)
    assert trace.events.tolist() == [(7, 0, 2.5, 10)]
    assert (trace.seconds, trace.dropped) == (20, 2)


def test_times_are_seconds_within_the_call():
    artifact, inputs = towers(1, 3)
    engine = Engine(artifact, 1)
    engine.trace(inputs)
    before, trace, after = time.perf_counter(), engine.trace(inputs), time.perf_counter()
    assert trace.events["kernel"].tolist() == [0, 1, 2]
    moments = [0, *trace.events[["start", "end"]].tolist()[0], trace.events["end"][-1], trace.seconds]
    assert moments == sorted(moments)
    assert 0 < trace.seconds < after - before


def test_a_line_of_small_kernels_needs_no_workers():
    assert Engine(towers(1, 20)[0], 4).threads == 1


def test_branches_run_side_by_side():
    artifact, inputs = towers(2, 40)
    assert all(kernel.roams and not kernel.parallel for kernel in artifact.kernels)
    engine, deadline = Engine(artifact, 2), time.monotonic() + PATIENCE_SECONDS
    while True:
        events = engine.trace(inputs).events
        assert sorted(events["kernel"]) == list(range(80))
        if events["start"][events["kernel"] == 40] < events["end"][events["kernel"] == 39]:
            break
        assert time.monotonic() < deadline


@seeds(6, 30)
def test_no_chunk_starts_before_its_kernel_is_ready(draw):
    program = draw.graph(draw.integer(10, 25))
    artifact = compile_finely(program, replace(NATIVE, core=replace(NATIVE.core, l2_bytes=1 << 30)))
    inputs = list(drawn_feeds(program).values())
    alone = [y.tobytes() for y in Engine(artifact, 1).run(inputs)]
    for threads in 2, 5:
        engine = Engine(artifact, threads)
        for _ in range(20):
            assert [y.tobytes() for y in engine.run(inputs)] == alone
            events = engine.trace(inputs).events
            own = [events[events["kernel"] == number] for number in range(len(artifact.kernels))]
            for kernel, chunks in zip(artifact.kernels, own, strict=True):
                assert all(own[n]["end"].max() <= chunks["start"].min() for n in kernel.dependencies)
            for thread in range(threads):
                turns = events[events["thread"] == thread]
                assert all(a["end"] <= b["start"] for a, b in itertools.pairwise(turns))
