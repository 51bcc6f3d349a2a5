import time
from types import MappingProxyType

import pytest
from support.graphs import noise
from support.small_models import scaling

import togi
from togi.analyze import Profile, profile_flow
from togi.flow import Flow


def sleeping(seconds):
    return lambda *values: time.sleep(seconds) or values[0]


def test_a_node_that_takes_one_call_at_a_time_limits_the_stream():
    flow = Flow()
    flow.add("model", togi.compile(scaling()), "input")
    flow.add("quick", sleeping(0), "model")
    flow.add("narrow", sleeping(0.01), "model", concurrency=1)
    flow.add("join", sleeping(0), ["quick", "narrow"])
    profile = profile_flow(flow, (noise(2, 3) for _ in range(6)), threads=3, seconds=0)
    assert (profile.subject, profile.items, profile.threads) == ("flow", 6, 3)
    assert profile.critical_path == ("model", "narrow", "join")
    assert (profile.findings[0].kind, profile.findings[0].kernels) == ("serial", ("narrow",))
    assert profile.projections[-1].seconds >= 6 * 0.01
    assert {(event.kernel, event.item) for event in profile.events} == {
        (k, n) for k in range(4) for n in range(6)
    }
    assert profile.kernels[0].kind == "model" and profile.kernels[0].outputs[0].shape == (2, 3)
    assert Profile.from_json(profile.to_json()) == profile


def test_the_items_of_a_split_run_side_by_side_within_the_frames_in_flight():
    flow = Flow()
    flow.split("item", range, "input")
    flow.add("work", sleeping(0.005), "item")
    flow.gather("all", "work")
    profile = profile_flow(flow, [4, 4], threads=1, in_flight=1, seconds=0)
    assert [kernel.calls for kernel in profile.kernels[:2]] == [2, 8]
    speedups = {projection.cores: projection.speedup for projection in profile.projections}
    assert 1 < speedups[4] == speedups[64] <= 4


def test_failed_frames_are_noted_unless_all_fail():
    flow = Flow()
    flow.add("invert", lambda x: 1 / x, "input")
    notes = profile_flow(flow, [1, 0, 2], seconds=0).notes
    assert notes[0].startswith("1 of 3 frames failed. For frame 1, 'invert' raised ZeroDivisionError")
    for frames, message in (
        ([0], "No frame got through"),
        ([], "at least one frame"),
        ("ab", "iterable of frames"),
        (MappingProxyType({1: 2}), "iterable of frames"),
    ):
        with pytest.raises(togi.InputError, match=message):
            profile_flow(flow, frames, seconds=0)
