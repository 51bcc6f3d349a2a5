"""An arena that holds the inputs and the results: it is small, and what shares its bytes does no harm."""

import itertools
from dataclasses import replace

import numpy as np
import onnx.parser
import pytest
from support import layers
from support.drawing import Draw, seeds
from support.embedded import CORTEX_M4, SMALL_CORE, SMALL_CORES, run_embedded
from support.kernels import TARGETS, drawn_feeds, program_of
from support.layers import Window
from support.real_models import tflite_file

from togi import frontends, graph
from togi.ops.patterns import elementwise, transposed
from togi.plan import Region, make_plan
from togi.plan.buffers import Buffer
from togi.plan.lifetimes import Life
from togi.plan.placement import pack
from togi.schedule import default_schedule
from togi.tensor import (
    Branch,
    Computed,
    Program,
    Repetition,
    cast,
    concatenate,
    constant,
    evaluate,
    placeholder,
)
from togi.tensor.extent import count
from togi.tensor.traversal import topological_order

slow = pytest.mark.slow
AS_SMALL_AS_POSSIBLE = 0


def plan_of(program, target=SMALL_CORE, limit=None):
    return make_plan(program, target, embedded=True, ram_limit=limit)


def size_of(program, target=SMALL_CORE, limit=None):
    return plan_of(program, target, limit).embedding.arena_bytes()


def assert_runs(program, target=SMALL_CORE, limit=None, scheduler=default_schedule):
    plan, feeds = plan_of(program, target, limit), drawn_feeds(program)
    assert_sharing_is_ordered(plan)
    found = run_embedded(program, plan, target, [feeds[tensor] for tensor in program.inputs], scheduler)
    for actual, expected in zip(found, evaluate(program.outputs, feeds, counts=program.counts), strict=True):
        np.testing.assert_array_equal(actual, expected)
    return plan


def assert_sharing_is_ordered(plan):
    """Of two buffers that overlap, one is done with before the other is touched, or in the same kernel."""
    memory, kernels, ancestors = plan.memory, list(plan.kernels), []
    for dependencies in memory.dependencies:
        ancestors.append(set(dependencies).union(*(ancestors[earlier] for earlier in dependencies)))
    users = {}
    for number, kernel in enumerate(kernels):
        for buffer in set(kernel.buffers) - memory.per_thread:
            users.setdefault(buffer, []).append(number)
    spans = {b: (memory.offsets[b], memory.offsets[b] + b.needed_bytes) for b in users}
    assert all(
        start % plan.embedding.alignment == 0 and end <= memory.fixed_bytes for start, end in spans.values()
    )
    for former, latter in itertools.combinations(sorted(users, key=lambda b: (users[b][0], users[b][-1])), 2):
        if max(spans[former][0], spans[latter][0]) >= min(spans[former][1], spans[latter][1]):
            continue
        if users[former][-1] == users[latter][0]:
            kernel = kernels[users[latter][0]]
            assert kernel.outputs[0] in (former, latter) and Region.SCRATCH not in (
                former.region,
                latter.region,
            )
            assert kernel.serial or (
                kernel.nests[-1] in memory.in_place and spans[former][0] == spans[latter][0]
            )
        assert all(set(users[former]) <= ancestors[user] | {user} for user in users[latter])


def image(channels, *space):
    return layers.channels_last(channels, *space, dtype=np.uint8)


def layer(x, outputs, windows=layers.POINTWISE, groups=1):
    """Its bytes are the sums' lowest, so that any wrong operand shows in them."""
    sizes = (window.size for window in windows)
    filters = layers.weights(outputs, x.shape[1] // groups, *sizes, dtype=np.int8)
    sums = layers.convolution(x, outputs, windows, groups, filters, fill=3)
    return elementwise(lambda total: cast(total, np.uint8), sums)


def depthwise(x, windows=layers.SAME_3X3):
    return layer(x, x.shape[1], windows, groups=x.shape[1])


def exported(*images):
    return program_of(*(transposed(x, (0, *range(2, x.rank), 1)) for x in images))


class NetworkDraw(Draw):
    def network(self):
        """Layers of bytes, mostly in a line, with enough rows for chains and overwriting to pay."""
        tensors = [image(self.integer(1, 6), self.integer(9, 24), *[self.integer(2, 6)] * self.chance(0.8))]
        for _ in range(self.integer(2, 7)):
            tensors.append(self._layer(self.one_of(tensors[-1:] * 9 + tensors[-2:]), tensors))
        return exported(tensors[-1], *[self.one_of(tensors)] * self.chance(0.2))

    def limit(self, program, target):
        return self.one_of(
            [None, AS_SMALL_AS_POSSIBLE, self.integer(70, 99) * size_of(program, target) // 100]
        )

    def _layer(self, x, earlier):
        same = [
            Window(size, before=(before := self.integer(0, size - 1)), after=size - 1 - before)
            for size in (self.one_of([1, 3, 4]), 3)
        ][: x.rank - 2]
        windows = self.windows(x) if self.chance(0.3) else same
        match self.one_of(["dense", "depthwise"] * 3 + ["pool", "residual", "residual", "join", "flip"]):
            case "dense":
                return layer(x, self.integer(1, 12), windows)
            case "depthwise":
                return depthwise(x, windows)
            case "pool":
                return layers.pool("max", x, windows)
            case "residual":
                shortcut = self.one_of([t for t in earlier if t.shape[2:] == x.shape[2:]])
                return layers.added(shortcut, layer(x, shortcut.shape[1], same))
            case "join":
                return concatenate([depthwise(x, same), x], self.integer(1, 2))
        return layers.sliced(x, 2, x.shape[2] - 1, x.shape[2], -1)


@seeds(5, 25, NetworkDraw)
def test_networks_match_the_evaluator(draw):
    program, target = draw.network(), draw.one_of([SMALL_CORE, SMALL_CORES, SMALL_CORES, TARGETS[-1]])
    assert_runs(program, target, draw.limit(program, target), draw.one_of([default_schedule, draw.schedule]))


@seeds(2, 15, NetworkDraw)
def test_any_graph_matches_the_evaluator(draw):
    program, target = draw.graph(draw.integer(4, 12)), draw.one_of([SMALL_CORE, SMALL_CORES, TARGETS[-1]])
    assert_runs(program, target, draw.limit(program, target))


@seeds(2, 4, NetworkDraw)
def test_the_size_that_a_refusal_would_name_can_be_asked_for(draw):
    program = draw.network()
    least, default = size_of(program, limit=AS_SMALL_AS_POSSIBLE), size_of(program)
    assert size_of(program, limit=least) == least <= default == size_of(program, limit=default)


def test_an_element_wise_result_replaces_its_operand():
    plan = assert_runs(program_of(layers.relu(placeholder("x", (5, 20)))), SMALL_CORES)
    assert (plan.embedding.inputs, plan.embedding.results, plan.embedding.arena_bytes(4)) == ((0,), (0,), 400)


def test_a_transposed_operand_is_not_replaced():
    x = placeholder("x", (10, 10))
    plan = assert_runs(program_of(layers.added(x, transposed(x, (1, 0)))), limit=AS_SMALL_AS_POSSIBLE)
    assert plan.embedding.arena_bytes() > 760


def test_a_residual_sum_replaces_its_shortcut():
    x = image(8, 12, 4)
    plan = assert_runs(exported(layers.added(x, depthwise(depthwise(x)))), SMALL_CORES)
    assert plan.embedding.arena_bytes() == 2 * x.size


def test_a_wide_tensor_passes_through_a_ring_that_one_thread_keeps_in_the_arena():
    x = image(4, 16, 4)
    program = exported(layer(depthwise(layer(x, 32)), 4))
    alone, shared = (assert_runs(program, target).embedding for target in (SMALL_CORE, SMALL_CORES))
    assert (alone.shared_bytes, alone.scratch_bytes) == (2 * x.size + (3 + 1) * 4 * 32, 0)
    assert shared.shared_bytes == 2 * x.size and shared.scratch_bytes >= (3 + 1) * 4 * 32


def test_rows_overwrite_their_operand_from_either_end_so_that_nothing_drifts():
    x = y = image(8, 20, 4)
    for _ in range(4):
        y = depthwise(y)
    assert size_of(exported(y)) == 2 * x.size
    plan = assert_runs(exported(y), SMALL_CORES, limit=x.size * 5 // 4)
    assert plan.embedding.arena_bytes() <= x.size * 5 // 4
    assert all(kernel.serial for kernel in plan.kernels) and len(plan.memory.descending) == 2


def test_chains_overwrite_their_operands_in_both_directions():
    x = y = image(8, 40, 2)
    lopsided = Window(2, before=1), Window()
    for _ in range(4):
        y = layers.added(y, layer(layer(y, 24, lopsided), 8, lopsided))
    plan = assert_runs(exported(y), SMALL_CORES, limit=AS_SMALL_AS_POSSIBLE)
    assert plan.embedding.arena_bytes() < 1.25 * x.size
    chains = [kernel for kernel in plan.kernels if kernel.serial and kernel.windows]
    assert {kernel in plan.memory.descending for kernel in chains} == {False, True}


def test_counts_and_flags_lie_in_the_arena():
    text = """
        <ir_version: 8, opset_import: ["": 17]>
        picks (float[12] x, float[20] table) => (float[1, n] y) {
            positions = NonZero(x)
            shifted = Cast<to=7>(x)
            picked = Gather(table, shifted)
            y = Gather(picked, positions)
        }"""
    model = frontends.read_model(onnx.parser.parse_model(text))
    program = graph.generalize(model, graph.Request({"x": (12,), "table": (20,)}, {}, {}), "fast").program
    assert program.checks and program.counted
    assert len(assert_runs(program, SMALL_CORES).embedding.results) == len(program.results)


def test_a_ragged_dot_product_reads_no_further_than_the_arena():
    x = image(3, 8, 2)
    assert assert_runs(exported(layer(x, 4))).embedding.arena_bytes() <= x.size + 64 + 8


def test_inputs_that_nothing_reads_have_places_of_their_own():
    unread, x = placeholder("unread", (16,)), placeholder("x", (16,))
    plan = assert_runs(Program((unread, x), (layers.relu(x),)))
    assert sorted(plan.embedding.inputs) == [0, 64]


def test_what_a_loop_reads_at_every_pass_is_not_replaced():
    x, step = placeholder("x", (4, 8)), count("step", 2)
    outer = placeholder("outer", x.shape)
    product = layers.matmul(layers.biased(outer), layers.weights(8, 8))
    body = Program((outer,), (constant(np.array(True)), product))
    loop = Repetition("loop", (constant(np.array(True)), x), body, step, 3, 0)
    plan = plan_of(program := program_of(loop.results[1]), limit=AS_SMALL_AS_POSSIBLE)
    feeds = drawn_feeds(program)
    (found,) = run_embedded(program, plan, SMALL_CORE, [feeds[x]])
    np.testing.assert_array_equal(found, *evaluate(program.outputs, feeds))


@pytest.mark.parametrize("taken", [False, True])
def test_an_operand_of_both_arms_survives_until_its_arm_runs(taken):
    flag, x, inner = placeholder("flag", (), np.bool_), placeholder("x", (4, 8)), placeholder("inner", (4, 8))
    product = layers.matmul(layers.relu(inner), layers.weights(8, 8))
    arms = (Program((inner,), (output,)) for output in (product, layers.biased(inner)))
    program = Program((flag, x), Branch("if", (flag, x), *arms).results)
    feeds = drawn_feeds(program) | {flag: np.array(taken)}
    (found,) = run_embedded(program, plan_of(program), SMALL_CORE, [feeds[flag], feeds[x]])
    np.testing.assert_array_equal(found, *evaluate(program.outputs, feeds))


def test_free_dimensions_are_refused():
    length = count("length", 8)
    x = placeholder("x", (length.extent,))
    with pytest.raises(ValueError, match="fixed shapes"):
        plan_of(Program((x,), (x,), dimensions=(length,)))


def test_ten_thousand_buffers_in_a_line_pack_into_the_largest_pair():
    sizes = [8 * int(n) for n in np.random.default_rng(0).integers(1, 5, 10_000)]
    buffers = [Buffer("b", (size,), np.dtype(np.uint8), Region.ARENA) for size in sizes]
    offsets, size = pack({b: Life(n, n + 1) for n, b in enumerate(buffers)}, {}, set(), 8)
    for a, b in itertools.pairwise(buffers):
        assert offsets[a] + a.bytes <= offsets[b] or offsets[b] + b.bytes <= offsets[a]
    assert size == max(map(sum, itertools.pairwise(sizes)))


TINY_MODELS = [
    pytest.param("kws", None, 16_000, marks=slow),
    ("kws", 10_000, 10_000),
    pytest.param("resnet8", None, 36_000, marks=slow),
    pytest.param("vww", None, 56_000, marks=slow),
    pytest.param("vww", 36_000, 36_000, marks=slow),
    ("anomaly", None, 800),
]


@pytest.mark.parametrize("rounding", ["fast", pytest.param("reference", marks=slow)])
@pytest.mark.parametrize(("name", "limit", "most_bytes"), TINY_MODELS)
def test_mlperf_tiny_fits_and_keeps_its_bits(name, limit, most_bytes, rounding):
    model = frontends.read_model(tflite_file(f"mlperf_tiny_{name}_int8"))
    shapes = {spec.name: (1, *spec.shape[1:]) for spec in frontends.input_specs(model)}
    program = graph.generalize(model, graph.Request(shapes, {}, {}), rounding).program
    assert size_of(program, CORTEX_M4, limit) <= most_bytes
    # A classifier's output saturates on noise, so its first small layer is compared too.
    computed = (tensor for tensor in topological_order(program.outputs) if isinstance(tensor, Computed))
    features = next(tensor for tensor in computed if 8 < tensor.size <= 256 and tensor.dtype.itemsize == 1)
    plan = assert_runs(replace(program, outputs=(*program.outputs, features)), limit=limit)
    assert plan.embedding.arena_bytes() <= most_bytes + features.size
