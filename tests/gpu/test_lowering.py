"""OpenCL kernels against the evaluator. A driver takes long over each kernel, so cases share them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from support import layers
from support.drawing import Draw, seeds
from support.kernels import program_of
from support.opencl import as_a_gpu, assert_runs_on_device, opencl_device
from support.primitives import (
    APPROXIMATE,
    BOOL,
    DOUBLE,
    DTYPES,
    FLOAT,
    INTEGERS,
    awkward_pairs,
    beyond_integers,
    exact_functions,
)

from togi.gpu.facts import Facts
from togi.gpu.module import compile_for_gpu
from togi.gpu.plan import make_gpu_plan
from togi.gpu.pooling import pool_buffers
from togi.gpu.schedule import VECTOR_LANES, GpuSchedule, Matrices, fault_in
from togi.plan import Buffer
from togi.tensor import apply, cast, choose, compute, gather, placeholder, position, quantize, truncate

H100 = Facts(compute_units=132, lanes=1, most_items=1024, local_bytes=48 << 10)


class GpuDraw(Draw):
    def gpu_schedule(self, facts, nest):
        """Any legal one."""
        for _ in range(1000):
            name, matrices = self.one_of([*Matrices.all_of(nest).items()])
            depth = self.integer(1, 4) * (bool(matrices.factors) and self.chance(0.7))
            tile = self.integer(1, 3), self.integer(1, 2), self.one_of(VECTOR_LANES)
            schedule = GpuSchedule(name, *tile, self.integer(1, 4), self.integer(1, 4), depth)
            if not fault_in(schedule, matrices, facts):
                assert GpuSchedule.parse(str(schedule)) == schedule
                return schedule
        raise AssertionError("no schedule is legal")


def check(functions, *operands, tolerance=0):
    """All of the functions as one kernel, whose first axis chooses one: in vectors, and in scalars."""
    feeds = {placeholder("x", array.shape, array.dtype): array for array in operands}

    def element(number, at):
        return choose(number, [function(*(x[at] for x in feeds)) for function in functions])

    program = program_of(compute((len(functions), operands[0].size), element))
    for lanes in 4, 1:
        schedule = GpuSchedule("i1", lanes=lanes)
        assert_runs_on_device(program, feeds, scheduler=lambda _, s=schedule: s, tolerance=tolerance)


def giving(dtype, functions):
    return [lambda *operands, f=f: cast(f(*operands), dtype) for f in functions]


QUICK_TYPES = FLOAT, BOOL, np.dtype(np.int8)


@pytest.mark.parametrize(
    "dtype", [pytest.param(t, marks=[] if t in QUICK_TYPES else [pytest.mark.slow]) for t in DTYPES], ids=str
)
def test_exact_primitives(dtype):
    if dtype == DOUBLE and not opencl_device().facts.has_doubles:
        pytest.skip("the device has no float64")
    check(giving(dtype, exact_functions(dtype)), *awkward_pairs(dtype))


def test_conversions():
    functions = [lambda x, t=t: truncate(x, t) for t in INTEGERS] + [lambda x: cast(x, bool)]
    functions += [lambda x: quantize(x, -7, -7, 90, np.int8), lambda x: quantize(x, 131, 0, 255, np.uint8)]
    check(giving(np.int64, functions), np.concatenate([beyond_integers(FLOAT), np.arange(-9, 9, 0.5, FLOAT)]))


def test_elementary_functions():
    check([partial(apply, op) for op in APPROXIMATE], np.linspace(0.01, 30, 50, dtype=FLOAT), tolerance=1e-6)


def test_positions_and_indices_from_data():
    x, rows = placeholder("x", (7, 10)), placeholder("rows", (3, 10), np.int64)
    y = compute((3, 10), lambda i, j: gather(x, [rows[i, j], j]) + cast(position(i * 10 + j), FLOAT))
    feeds = {rows: np.random.default_rng(0).integers(-2, 10, (3, 10))}
    assert_runs_on_device(
        program_of(y), feeds, scheduler=lambda nest: GpuSchedule(nest.axes[-1].name, 2, 1, 4)
    )


@seeds(1, 5, GpuDraw)
def test_any_schedule_of_a_convolution(draw):
    channels, outputs, groups = draw.grouping()
    image, facts = draw.image(channels), as_a_gpu()
    y = layers.relu(layers.biased(layers.convolution(image, outputs, draw.windows(image), groups)))
    assert_runs_on_device(program_of(y), facts=facts, scheduler=partial(draw.gpu_schedule, facts))


@seeds(1, 3, GpuDraw)
def test_any_schedule_of_any_graph(draw):
    facts = as_a_gpu()
    assert_runs_on_device(draw.graph(8), facts=facts, scheduler=partial(draw.gpu_schedule, facts))


def test_a_gpu_stages_a_large_convolution_in_local_memory():
    y = layers.convolution(layers.channels_last(32, 30, 30), 72, layers.SAME_3X3)
    (launch,) = assert_runs_on_device(program_of(y), facts=as_a_gpu()).launches
    schedule = GpuSchedule.parse(launch.schedule)
    assert schedule.depth and schedule.rows * schedule.vectors * schedule.lanes >= 8 and schedule.items >= 32


def test_local_memory_must_hold_the_padding_of_a_stride_too():
    y = layers.convolution(layers.channels_last(32, 30, 30), 72, layers.SAME_3X3)
    (step,) = make_gpu_plan(program_of(y), H100).steps
    name, matrices = next((n, m) for n, m in Matrices.all_of(step.work).items() if m.columns == 72)
    schedule, needed = GpuSchedule(name, group_rows=8, group_columns=8, depth=4), 4 * (9 + 8) * FLOAT.itemsize
    assert fault_in(schedule, matrices, replace(H100, local_bytes=needed)) is None
    assert "too small" in fault_in(schedule, matrices, replace(H100, local_bytes=needed - 1))


def test_a_gpu_gets_enough_work_items_from_a_small_layer():
    y = layers.convolution(layers.channels_last(512, 7, 7), 512, layers.SAME_3X3)
    module = compile_for_gpu(program_of(y), H100)
    assert max(np.prod(launch.items) for launch in module.launches) > 100 * H100.compute_units


@seeds(10, 0)
def test_tensors_share_a_device_buffer_only_in_turn(draw):
    module = compile_for_gpu(draw.graph(20), H100, opt_level=0)
    places, sizes = pool_buffers(module)
    launched = ({x for x in launch.arguments if isinstance(x, Buffer)} for launch in module.launches)
    holders, seen = {}, set()
    for used in {*module.inputs}, *launched, {*module.results}:
        holders |= {places[buffer]: buffer for buffer in used - seen}
        seen |= used
        assert all(
            holders[places[buffer]] is buffer and buffer.bytes <= sizes[places[buffer]] for buffer in used
        )
