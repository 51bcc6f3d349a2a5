"""What a profile says of a model's kernels, for each kind of model."""

import itertools

import numpy as np
import pytest
from onnx import helper
from support.graphs import model_of, node, noise, value_info
from support.small_models import float_model, scaling

import togi
from togi.analyze import Profile, profile_model
from togi.analyze.profile import Node, Tensor


def convolutions():
    nodes = [
        node("Conv", "x first", "a", name="conv", pads=[2] * 4),
        node("Relu", "a", "b", name="relu"),
        node("Conv", "b second", "c", name="mix"),
        node("GlobalAveragePool", "c", name="pool"),
    ]
    weights = {"first": noise(32, 3, 5, 5), "second": noise(64, 32, 1, 1)}
    return model_of(nodes, {"x": noise(1, 3, 24, 24)}, weights)


def quick(model, inputs=None, threads=2):
    return profile_model(model, inputs, threads=threads, seconds=0)


def test_a_profile_describes_each_kernel_and_its_run():
    profile = quick(convolutions())
    first = profile.kernels[0]
    assert first.nodes == (Node("conv", "Conv"), Node("relu", "Relu")) and first.device == "cpu"
    assert first.inputs == (Tensor("x", "float32", (1, 3, 24, 24), "row-major"),)
    assert first.outputs[0].shape == (1, 32, 24, 24) and first.outputs[0].layout.startswith("channels-last")
    assert first.operations == 2 * 32 * 24 * 24 * 3 * 5 * 5 and first.bound == "compute"
    assert first.roofline_seconds == pytest.approx(first.operations / profile.machine.peaks["float32"])
    assert "vector(" in first.schedule and "-bit vectors" in first.instruction_set
    listings = [profile.assembly[name] for kernel in profile.kernels for name in kernel.functions]
    assert len(set(listings)) == len(profile.kernels) and all("\tret" in text for text in listings)
    assert "mul" in listings[0] or "fm" in listings[0]

    assert profile.edges[0].bytes == 4 * 32 * 24 * 24
    for edge in profile.edges:
        ends = [event.end for event in profile.events if event.kernel == edge.source]
        starts = [event.start for event in profile.events if event.kernel == edge.target]
        assert 0 < max(ends) <= min(starts) + 1e-6 < profile.total_seconds
    assert profile.buffers
    for a, b in itertools.combinations(profile.buffers, 2):
        apart = a.offset + a.bytes <= b.offset or b.offset + b.bytes <= a.offset
        assert (apart or a.end <= b.start + 1e-6) and b.offset + b.bytes <= profile.arena_bytes

    speedups = {projection.cores: projection.speedup for projection in profile.projections}
    assert (
        speedups[1] == 1 and speedups[64] > speedups[2] and all(s <= cores for cores, s in speedups.items())
    )
    assert [p.cores for p in profile.projections if p.measured_seconds] == [1, 2]
    assert Profile.from_json(profile.to_json()) == profile


def test_free_dimensions_take_the_lengths_of_the_inputs():
    nodes = [node("MatMul", "x w", "h"), node("MatMul", "h v")]
    model = float_model(
        nodes, {"x": ["n", "length", 16]}, {"y": None}, {"w": noise(16, 64), "v": noise(64, 8)}
    )
    for length in 3, 500:
        profile = quick(model, {"x": noise(2, length, 16)})
        first = profile.kernels[0]
        assert first.outputs[0].shape == (2, length, 64) and first.operations == 2 * 2 * length * 16 * 64
        assert (first.most_threads > 1) == (length == 500)
        assert profile.arena_bytes >= profile.buffers[0].bytes == 4 * 2 * length * 64
    with pytest.raises(togi.InputError, match=r"free dimensions.*--input"):
        quick(model)


def test_a_compiled_file_has_times_and_edges_but_no_shapes(tmp_path):
    togi.compile(convolutions()).save(tmp_path / "net.togi")
    profile = quick(tmp_path / "net.togi")
    assert profile.name == "net.togi" and len(profile.critical_path) == len(profile.kernels) > 1
    assert all(kernel.seconds > 0 and kernel.roofline_seconds > 0 for kernel in profile.kernels)
    assert not profile.assembly and "keeps no shapes" in profile.notes[0]


def test_a_compiled_model_gives_its_threads():
    assert quick(togi.compile(scaling(), threads=3), threads=None).threads == 3


def test_the_branch_not_taken_has_no_calls():
    def arm(operator):
        return helper.make_graph(
            [node(operator, "x", operator, name=operator)],
            operator,
            [],
            [value_info(operator, np.float32, [64])],
        )

    feeds = {"x": noise(64), "flag": np.array(False)}
    model = model_of([node("If", "flag", then_branch=arm("Exp"), else_branch=arm("Tanh"))], feeds)
    profile = quick(model, feeds)
    arms = {node.name: kernel for kernel in profile.kernels for node in kernel.nodes}
    assert (arms["Exp"].calls, arms["Exp"].seconds, arms["Tanh"].calls) == (0, 0, 1)
    assert arms["Exp"].name not in profile.critical_path and arms["Tanh"].name in profile.critical_path


def test_a_loop_in_python_leaves_its_body_the_bodys_time():
    item = [value_info(name, np.float32, [None]) for name in ("item", "result")]
    body = helper.make_graph([node("Exp", "item", "result", name="inner")], "body", item[:1], item[1:])
    graph = helper.make_graph(
        [node("SequenceMap", "items", "mapped", name="map", body=body)],
        "sequences",
        *([helper.make_tensor_sequence_value_info(name, 1, None)] for name in ("items", "mapped")),
    )
    model = togi.compile(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)]))
    inputs = {"items": [noise(n) for n in (5, 9, 2)]}
    profile = quick(model, inputs)
    loop, inner = profile.kernels
    assert (loop.kind, inner.calls, inner.group) == ("host", 3, "segment 1") and loop.reason
    assert all(a.end <= b.start for a, b in itertools.pairwise(profile.events))
    assert [step.node for step in model.host_steps] == ["map"]
    with pytest.raises(togi.InputError, match="No values can be made up for 'items'"):
        quick(model)


def test_random_numbers_need_no_input_of_their_own():
    profile = quick(model_of([node("RandomUniformLike", "x")], {"x": noise(8)}))
    assert [tensor.name for tensor in profile.inputs] == ["x"] and profile.kernels


def test_a_model_without_kernels():
    profile = quick(model_of([node("Relu", "x")], {"x": noise(0, 3)}))
    assert Profile.from_json(profile.to_json()).total_seconds > 0
