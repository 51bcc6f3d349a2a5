"""Barriers and events make each overlap and each order certain, so nothing here depends on speed."""

import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import togi
from togi.flow import Flow

PATIENCE = 30


def one_node(body, **options):
    flow = Flow()
    flow.add("only", body, "input", **options)
    return flow


def values(flow, frames, **options):
    return [result.value for result in flow.run(frames, **options)]


def test_branches_run_side_by_side_and_are_joined():
    meeting = threading.Barrier(2, timeout=PATIENCE)
    flow = Flow()
    flow.add("join", lambda a, b: (a, b), {"b": "square", "a": "negative"})
    flow.add("negative", lambda x: (meeting.wait(), -x)[1], "input")
    flow.add("square", lambda x: (meeting.wait(), x * x)[1], "input")
    assert values(flow, [3, 4], threads=2, in_flight=1) == [(-3, 9), (-4, 16)]


def test_parts_are_picked_and_several_ends_give_a_dict():
    flow = Flow()
    flow.add("pair", divmod, ["input.a", "input.b"])
    flow.add("rest", str, "pair.1")
    flow.add("twice", lambda a, b: a + b, ["pair.0", "pair.0"])
    good, bad = flow.run([{"a": 7, "b": 2}, {"a": 7}])
    assert good.value == {"rest": "1", "twice": 6}
    assert str(bad.error) == "There is no 'input.b': 'input' gave a dict of 'a'."


def test_results_keep_their_order_when_a_later_frame_ends_first():
    last_has_ended = threading.Event()

    def body(x):
        assert x or last_has_ended.wait(PATIENCE)
        if x == 2:
            last_has_ended.set()
        return x

    results = list(one_node(body).run(range(3), threads=2))
    assert [(r.index, r.frame, r.value) for r in results] == [(0, 0, 0), (1, 1, 1), (2, 2, 2)]


def test_an_endless_source_is_read_only_as_there_is_room_and_frames_are_freed():
    alive, read = weakref.WeakValueDictionary(), []

    def frames():
        for n in itertools.count():
            read.append(threading.current_thread())
            alive[n] = frame = np.full(2, n)
            yield frame

    flow = Flow()
    flow.split("item", list, "input")
    flow.gather("items", "item")
    gc.disable()
    try:
        results = flow.run(frames(), threads=2, in_flight=3)
        assert not read
        for n in range(200):
            assert next(results).value == [n, n]
            assert len(read) <= n + 3
        assert len(alive) <= 3 + 2 + 1  # each thread and the source may still know their last
    finally:
        gc.enable()
    results.close()
    assert set(read) == {threading.current_thread()}


def test_a_limit_is_reached_and_not_passed():
    meeting, inside, most = threading.Barrier(3, timeout=PATIENCE), set(), []

    def body(x):
        inside.add(x)
        meeting.wait()
        time.sleep(0.002)
        most.append(len(inside))
        inside.remove(x)

    values(one_node(body, concurrency=3), range(12), threads=6)
    assert max(most) == 3


def test_a_bad_frame_is_reported_and_only_what_needs_it_is_skipped():
    seen = []
    flow = Flow()
    flow.add("inverse", lambda x: 1 / x, "input")
    flow.add("after", seen.append, "inverse", concurrency=1)
    flow.add("beside", seen.append, "input", concurrency=1)
    results = list(flow.run([1, 0, 4], threads=3))
    assert [result.failed_node for result in results] == [None, "inverse", None]
    assert sorted(seen) == [0, 0.25, 1, 1, 4]
    with pytest.raises(ZeroDivisionError) as raised:
        _ = results[1].value
    assert raised.value.__notes__ == ["In the flow's node 'inverse', for frame 1"]


def test_items_can_read_a_gather_of_themselves():
    flow = Flow()
    flow.split("item", iter, "input")
    flow.gather("all", "item")
    flow.add("share", lambda item, items: item / sum(items), ["item", "all"])
    flow.gather("shares", "share")
    assert values(flow, [[1, 3], [], [5]], threads=3) == [[0.25, 0.75], [], [1]]


# A negative number fails on its way, and None where it is split.
NESTED = st.lists(
    st.none() | st.lists(st.none() | st.lists(st.integers(-1, 9), max_size=3), max_size=3), max_size=6
)


@settings(max_examples=60)
@given(NESTED, st.integers(1, 5), st.integers(1, 5), st.sampled_from([None, 1, 2]))
def test_nested_splits_equal_plain_loops(frames, threads, in_flight, limit):
    seen = []

    def dawdle(n):
        time.sleep(n % 3 / 5000)
        if n < 0:
            raise ValueError(n)
        return n

    def note(n, size):
        seen.append(n)
        return n + size

    flow = Flow()
    flow.add("size", lambda frame: dawdle(len(frame or ())), "input")
    flow.split("row", iter, "input", concurrency=limit)
    flow.split("cell", iter, "row", concurrency=limit)
    flow.add("dawdle", dawdle, "cell", concurrency=limit)
    flow.add("note", note, ["dawdle", "size"], concurrency=1)
    flow.gather("cells", "note")
    flow.gather("rows", "cells")
    results = list(flow.run(frames, threads=threads, in_flight=in_flight))

    assert seen == [n for frame in frames for row in frame or () for n in row or () if n >= 0]
    for frame, result in zip(frames, results, strict=True):
        if frame is None or None in frame:
            assert result.failed_node == ("row" if frame is None else "cell")
        elif any(-1 in row for row in frame):
            assert result.failed_node == "dawdle"
        else:
            assert result.value == [[n + len(frame) for n in row] for row in frame]


def test_a_failing_source_raises_after_the_results_before_it():
    def frames():
        yield from range(3)
        raise OSError("unplugged")

    results = one_node(str).run(frames(), threads=2)
    assert [next(results).value for _ in range(3)] == ["0", "1", "2"]
    with pytest.raises(OSError, match="unplugged"):
        next(results)


def test_leaving_the_loop_or_raising_in_it_stops_the_threads():
    for _ in one_node(str).run(itertools.count(), threads=3):
        break
    with pytest.raises(KeyError):
        for result in one_node(str).run(itertools.count(), threads=3):
            raise KeyError(result)


def test_an_exit_in_a_node_reaches_the_caller():
    with pytest.raises(SystemExit):
        values(one_node(sys.exit), itertools.count(), threads=2)


def test_ctrl_c_waits_for_the_calls_that_have_begun_and_starts_no_other():
    begun, ended = [], []

    def body(x):
        begun.append(x)
        if x == 0:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.2)
        ended.append(x)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            values(one_node(body), itertools.count(), threads=1, in_flight=100)
    finally:
        signal.signal(signal.SIGINT, before)
    assert begun == ended
    assert len(begun) < 50


def test_an_open_stream_lets_its_calls_end_when_the_interpreter_exits():
    script = """
import threading, time
from togi.flow import Flow
begun = threading.Event()
flow = Flow()
flow.add("slow", lambda x: (begun.set(), time.sleep(0.3), print("ended")) if x else begun.wait(), "input")
results = flow.run([0, 1], threads=2)
next(results)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ended\n", "")


def test_a_trace_has_each_call_after_those_that_it_read():
    flow = Flow()
    flow.split("item", range, "input", concurrency=2)
    flow.add("text", str, "item")
    flow.gather("texts", "text")
    trace = flow.trace([2, "bad", 0], threads=2)
    assert [(n.name, n.sources, n.concurrency, n.body) for n in trace.nodes] == [
        ("item", (), 2, range),
        ("text", ("item",), None, str),
        ("texts", ("text",), None, None),
    ]
    spans = {(span.node, span.frame, *span.item): span for span in trace.spans}
    assert len(spans) == len(trace.spans)
    assert set(spans) == {
        *(("item", 0), ("item", 1), ("item", 2)),
        *(("text", 0, 0), ("text", 0, 1), ("texts", 0), ("texts", 2)),
    }
    assert (
        spans["item", 0].end
        <= spans["text", 0, 1].start
        <= spans["text", 0, 1].end
        <= spans["texts", 0].start
    )
    assert all(0 <= span.start <= span.end <= trace.seconds and span.thread < 2 for span in trace.spans)
    assert (trace.frames, trace.in_flight, [failure.index for failure in trace.failures]) == (3, 4, [1])


@pytest.mark.parametrize(
    ("frames", "options", "cause"),
    [
        ("photo.jpg", {}, "single frame in a list"),
        ({"x": 1}, {}, "single frame in a list"),
        (3, {}, "iterable of frames"),
        ([], {"threads": 0}, "`threads`"),
        ([], {"in_flight": 1.5}, "`in_flight`"),
    ],
)
def test_a_wrong_argument_is_refused_before_the_first_result_is_asked_for(frames, options, cause):
    with pytest.raises(togi.InputError, match=cause):
        one_node(str).run(frames, **options)
