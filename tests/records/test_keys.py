"""Which layers share a record, and how a schedule is spelled in one."""

import numpy as np
import pytest
from support.drawing import seeds
from support.graphs import noise, single
from support.kernels import TARGETS
from support.quantized import Coded, codes, qdq_group, weights
from support.tuning import AVX2, convolution, products, subject_of, tasks_of

from togi.plan import Choices, make_plan
from togi.schedule import Loop, Schedule


def keys(model, target=AVX2):
    return [task.key for task in tasks_of(model, target)]


def test_keys_do_not_drift():
    """If they must, every user's records go unused."""
    assert keys(products(32, 40)) == ["schedule o24x40_k32 85586d621201"]
    assert keys(products(32, 40, rows="N")) == ["schedule onx40_k32 e3fc272de840"]
    subject_of(convolution(), AVX2).plan(asked := Choices())
    assert "algorithm o1x16x12x12_k3x3x16 57d28d66f2ca" in asked.questions


def test_names_weights_and_neighbours_do_not_count():
    assert keys(products(32, 40)) == keys(products(32, 40, 8, seed=5, name="dense"))[:1]
    assert keys(products(32, 40, rows="N")) == keys(products(32, 40, rows="batch_size"))


def test_shapes_strides_and_epilogues_count():
    def pooled(extent, **attributes):
        return single("MaxPool", noise(1, 8, extent, extent), kernel_shape=[3, 3], **attributes)[0]

    models = [products(32, 40), products(32, 48), products(33, 40), products(32, 40, rows=25)]
    models += [single("MatMul", noise(24, 32), noise(32, 40))[0]]
    models += [pooled(6), pooled(9, strides=[2, 2]), pooled(8, dilations=[2, 2]), pooled(4, pads=[1] * 4)]
    assert len({tuple(keys(model)) for model in models}) == len(models)


@pytest.mark.parametrize("pads", [0, 1])
def test_quantised_layers_share_whatever_their_zero_points(pads):
    def layer(scale, first, second):
        operands = [
            Coded(codes(np.uint8, 1, 8, 9, 9), scale, first),
            weights(codes(np.int8, 16, 8, 3, 3), 0.01),
        ]
        return qdq_group("Conv", operands, (np.uint8, 0.9, second), pads=[pads] * 4)[0]

    assert keys(layer(0.05, 120, 128)) == keys(layer(0.07, 3, 77))


@seeds(5, 0)
def test_any_schedule_is_read_back_from_its_text(draw):
    for kernel in make_plan(draw.graph(4), TARGETS[0]).kernels:
        for schedule in (draw.schedule(nest, TARGETS[0]) for nest in kernel.nests * 10):
            assert Schedule.parse(str(schedule)) == schedule


def test_every_part_of_a_schedule_keeps_its_spelling():
    text = (
        "blocks(i0:24) loops(i0:6 i1:16 k0 k1:8) vector(i1) window(k0) parallel(i0) mixed(i0) dot(4) prefetch"
    )
    loops = Loop("i0", 6), Loop("i1", 16), Loop("k0"), Loop("k1", 8)
    schedule = Schedule(loops, "i1", "i0", "k0", 4, (Loop("i0", 24),), True, "i0")
    assert (Schedule.parse(text), str(schedule)) == (schedule, text)
    assert Schedule.parse("loops()") == Schedule(())


@pytest.mark.parametrize("text", ["", "direct", "loops(i0:0)", "loops(i0:-2)", "loops(i0) fast", "loops(i0"])
def test_other_text_is_no_schedule(text):
    assert Schedule.parse(text) is None
