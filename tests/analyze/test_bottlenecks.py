"""Models with a known bottleneck. Each outweighs the rest many times, so a busy machine cannot hide it."""

import numpy as np
from onnx import helper
from support.graphs import floats, integers, model_of, node, noise, value_info

from togi.analyze import profile_model

SECONDS = 0.1


def profiled(nodes, feeds, constants=None, threads=2, **options):
    return profile_model(
        model_of(nodes, feeds, constants, **options), feeds, threads=threads, seconds=SECONDS
    )


def nodes_of(profile, names):
    return [node.name for kernel in profile.kernels if kernel.name in names for node in kernel.nodes]


def first_finding(profile):
    losses = [finding.seconds_lost for finding in profile.findings]
    assert losses == sorted(losses, reverse=True) and all(finding.next_step for finding in profile.findings)
    return profile.findings[0].kind, nodes_of(profile, profile.findings[0].kernels)


def test_the_critical_path_takes_the_heavy_branch_and_not_the_long_one():
    nodes = [
        node("MatMul", "x stem_w", "s", name="stem"),
        *(node("MatMul", f"{a} {w}", b, name=f"light_{b}") for a, w, b in ("sna", "amb", "bmc", "cmd")),
        node("MatMul", "s wide", "h", name="heavy"),
        node("Sum", "h", "g"),
        node("ReduceMax", "g axes", "top", name="narrow"),
        node("Concat", "d top", "both", axis=1),
        node("MatMul", "both last", name="join"),
    ]
    weights = {"stem_w": noise(8, 256), "n": noise(256, 8), "m": noise(8, 8), "wide": noise(256, 2048)}
    for threads in 1, 2:
        constants = weights | {"last": noise(9, 4), "axes": integers(1)}
        profile = profiled(nodes, {"x": noise(64, 8)}, constants, threads)
        path = nodes_of(profile, profile.critical_path)
        assert (path[0], path[-1]) == ("stem", "join") and "heavy" in path
        assert not [name for name in path if name.startswith("light")]
        assert profile.critical_seconds <= profile.total_seconds


def test_a_layout_copy():
    nodes = [node("Transpose", "x", name="turn", perm=[0, 3, 1, 2]), node("Relu", "small", "z")]
    profile = profiled(nodes, {"x": noise(1, 128, 128, 32), "small": noise(64)}, outputs="y z")
    assert first_finding(profile) == ("layout", ["turn"])


def test_a_round_trip_through_floats():
    nodes = [
        node("DequantizeLinear", "x scale zero", "f", name="up"),
        node("CumSum", "f axis", "g", name="float_only"),
        node("QuantizeLinear", "g scale zero", name="down"),
    ]
    constants = {"scale": floats(0.1), "zero": np.int8(0), "axis": np.int64(1)}
    profile = profiled(nodes, {"x": np.ones((512, 512), np.int8)}, constants, dtype=np.int8)
    kind, blamed = first_finding(profile)
    assert kind == "round-trip" and {"up", "down"} <= set(blamed)


def test_converting_at_the_two_ends_is_no_round_trip():
    nodes = [
        node("QuantizeLinear", "x scale zero", "q"),
        node("QLinearMatMul", "q scale zero w scale zero scale zero", "p"),
        node("DequantizeLinear", "p scale zero"),
    ]
    constants = {"scale": floats(0.1), "zero": np.int8(0), "w": np.ones((256, 16), np.int8)}
    profile = profiled(nodes, {"x": noise(256, 256)}, constants)
    assert "quantize" in {kernel.kind for kernel in profile.kernels}
    assert "round-trip" not in {finding.kind for finding in profile.findings}


def test_work_outside_generated_code():
    nodes = [
        node("Relu", "x", "r", name="before"),
        node("Cast", "r", "text", name="spell", to=helper.np_dtype_to_tensor_dtype(np.dtype(object))),
        node("Cast", "text", "back", name="parse", to=1),
        node("Neg", "back", name="after"),
    ]
    profile = profiled(nodes, {"x": noise(2000)})
    assert first_finding(profile) == ("outside", ["spell", "parse"])
    assert nodes_of(profile, profile.critical_path) == ["before", "spell", "parse", "after"]
    assert [(edge.source, edge.target, edge.kind) for edge in profile.edges] == [
        (n, n + 1, "data") for n in range(3)
    ]
    assert [kernel.kind for kernel in profile.kernels] == ["compute", "host", "host", "compute"]
    assert profile.projections[-1].speedup < 1.1


def test_tasks_too_small_to_split():
    def scalar(name, dtype):
        return value_info(name, dtype, [])

    body = helper.make_graph(
        [node("MatMul", "h w", "p", name="step"), node("Tanh", "p", "next"), node("Identity", "go", "on")],
        "body",
        [scalar("turn", np.int64), scalar("go", bool), value_info("h", np.float32, [1, 32])],
        [scalar("on", bool), value_info("next", np.float32, [1, 32])],
    )
    constants = {"w": noise(32, 32), "turns": np.int64(3000), "true": np.True_}
    profile = profiled([node("Loop", "turns true x", body=body)], {"x": noise(1, 32)}, constants)
    kind, blamed = first_finding(profile)
    assert kind == "small-tasks" and "step" in blamed
    (step,) = (kernel for kernel in profile.kernels if "step" in nodes_of(profile, [kernel.name]))
    assert (step.calls, step.operations) == (3000, 3000 * 2 * 32 * 32)
    assert step.name in profile.critical_path and profile.projections[-1].speedup < 1.1


def test_a_serial_stretch():
    nodes = [node("Relu", "x", "r"), node("TopK", "r k", "y places", name="sort")]
    profile = profiled(nodes, {"x": noise(1, 30_000)}, {"k": integers(30_000)})
    assert first_finding(profile) == ("serial", ["sort"])
    assert profile.projections[-1].speedup < 1.5


def test_a_kernel_far_under_the_roofline():
    """Each lane fetches its own element, from a random place."""
    places = np.random.default_rng(0).integers(0, 4096, (16, 4096)).astype(np.int32)
    nodes = [node("GatherElements", "x places", name="scattered", axis=1), node("MatMul", "a w", "z")]
    feeds = {"x": noise(16, 4096), "places": places, "a": noise(16, 32)}
    profile = profiled(nodes, feeds, {"w": noise(32, 64)}, threads=1, outputs="y z")
    assert first_finding(profile) == ("roofline", ["scattered"])
