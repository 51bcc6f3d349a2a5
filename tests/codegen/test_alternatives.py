"""Every answer that tuning may give to one of the plan's questions computes the same."""

from dataclasses import replace

import numpy as np
import pytest
from support import layers
from support.drawing import seeds
from support.kernels import INTEGER_TARGETS, TARGETS, assert_matches_evaluator, program_of
from support.layers import Window

from togi.limits import Allowance
from togi.ops.patterns import reduced, transposed
from togi.plan import Choices, make_plan
from togi.targets import resolve_target
from togi.tensor import cast, clamp, compute, constant, placeholder
from togi.tensor.folding import fold_constants

AVX2 = resolve_target("x86-64-v3")


def answering(wanted, program, target):
    """Choices that give this answer wherever it is offered, which it must be."""
    make_plan(program, target, choices=(asked := Choices()))
    answers = {key: wanted for key, question in asked.questions.items() if wanted in question.options}
    assert answers, f"'{wanted}' is not offered"
    return Choices(answers)


def defaults(program, target=AVX2):
    make_plan(program, target, choices=(asked := Choices()))
    return {question.answer for question in asked.questions.values()}


def check(draw, wanted, y, targets=TARGETS, **options):
    program, target = program_of(y), draw.one_of(targets)
    scheduler = draw.one_of([None, draw.schedule])
    choices = answering(wanted, program, target)
    assert_matches_evaluator(program, targets=[target], scheduler=scheduler, choices=choices, **options)


def pairing_targets():
    """Those that multiply 16-bit integers."""
    return [target for target in INTEGER_TARGETS if target.dot_products[0].group == 2]


@seeds(4, 20)
def test_split_reduction(draw):
    x = draw.input([draw.integer(1, 5), draw.one_of([64, 67, 100, 131]), draw.integer(16, 20)])
    op = draw.one_of(["add", "max", "min"])
    y = reduced(op, x.shape, draw.one_of([[0, 1, 2], [1, 2]]), lambda at: x[at] * x[at])
    check(draw, "split", layers.relu(y))


@seeds(1, 5)
def test_split_product(draw):
    x = draw.input([draw.integer(1, 7), draw.integer(1024, 1100)])
    check(draw, "split", layers.biased(layers.matmul(x, layers.weights(x.shape[1], draw.channels()))))


def test_only_a_long_sum_with_few_results_is_split_by_default():
    def norm(*shape):
        x = placeholder("x", shape)
        return program_of(reduced("add", shape, [1], lambda at: x[at] * x[at]))

    assert defaults(norm(1, 1 << 18)) == {"split"}
    assert defaults(norm(1, 4096)) == defaults(norm(256, 4096)) == {"direct"}


@seeds(3, 20)
def test_packed_matrix(draw):
    batch, depth = [2] * draw.integer(0, 1), draw.integer(2, 30)
    a = draw.input([*batch, draw.integer(16, 21), depth])
    b = draw.input([*batch * draw.integer(0, 1), depth, draw.one_of([5, 16, 24, 33, 64, 96])])
    check(draw, "packed", layers.relu(layers.matmul(a, b)))


@seeds(2, 10)
def test_packed_channels(draw):
    channels = draw.integer(16, 20)
    x = placeholder("x", (draw.integer(1, 2), channels, draw.integer(5, 9), draw.integer(5, 9)))
    windows = [draw.window(x.shape[2]), Window(2, after=1)]
    check(draw, "packed", layers.convolution(x, channels, windows, draw.one_of([1, channels])))


@seeds(4, 30)
def test_window_rows(draw):
    dtype, channels = draw.one_of([np.uint8, np.int8]), draw.integer(1, 3)
    x = draw.input([draw.integer(1, 2), channels, draw.integer(7, 12), draw.integer(9, 30)], dtype)
    windows = [
        draw.window(x.shape[2]),
        Window(draw.integer(2, 7), draw.integer(1, 3), 1, *draw.shuffled([0, 1, 3])[:2]),
    ]
    filters = layers.weights(draw.integer(2, 20), channels, *(w.size for w in windows), dtype=np.int8)
    y = layers.convolution(x, filters.shape[0], windows, filters=filters, fill=draw.one_of([0, 5]))
    check(draw, "rows", y, INTEGER_TARGETS)


@pytest.mark.parametrize("form", ["winograd2", "winograd4"])
@seeds(1, 5)
def test_integer_winograd_is_exact(form, draw):
    depth, dtype = draw.one_of([5, 16, 32]), draw.one_of([np.uint8, np.int8])
    x = layers.channels_last(depth, draw.integer(5, 13), draw.integer(5, 13), dtype=dtype)
    filters = layers.weights(draw.one_of([8, 24]), depth, 3, 3, dtype=np.int8)
    y = layers.convolution(x, filters.shape[0], layers.SAME_3X3, filters=filters, fill=draw.one_of([0, 127]))
    check(draw, form, y, pairing_targets())


@pytest.mark.parametrize("weight", [-128, 100])
def test_integer_winograd_is_exact_where_its_sums_wrap(weight):
    """The blocks of the input give F(4, 3) its largest patches. The smaller weights allow paired factors."""
    signs = np.resize([0, 0, 0, 1], 14)
    image = np.uint8(255) * (signs[:, None] == signs)[None, :, :, None].repeat(64, 3)
    x = placeholder("x", image.shape, np.uint8)
    filters = constant(np.full((24, 64, 3, 3), weight, np.int8))
    program = program_of(
        layers.convolution(transposed(x, (0, 3, 1, 2)), 24, [Window(3)] * 2, filters=filters)
    )
    target = pairing_targets()[-1]
    choices = answering("winograd4", program, target)
    assert_matches_evaluator(program, {x: image}, targets=[target], choices=choices)


def test_integer_winograd_is_not_offered_where_its_result_would_not_fit():
    def forms(depth):
        x = layers.channels_last(depth, 8, 8, dtype=np.uint8)
        y = layers.convolution(
            x, 8, layers.SAME_3X3, filters=constant(np.full((8, depth, 3, 3), 127, np.int8))
        )
        make_plan(program_of(y), AVX2, choices=(asked := Choices()))
        return {option for question in asked.questions.values() for option in question.options}

    assert "winograd4" in forms(115)  # 255 × 127 × 9 × 115 is just below 2**25
    assert "winograd4" not in forms(116)
    assert "winograd2" in forms(116)


@seeds(3, 30)
def test_any_answers_in_any_graph(draw):
    class Drawn(Choices):
        def pick(self, key, options, default, subjects):
            return draw.one_of(options)

    y = layers.channels_last(draw.integer(2, 9), draw.integer(30, 40), draw.integer(8, 14))
    for _ in range(draw.integer(2, 4)):
        windows = [Window(3, draw.integer(1, 2), 1, 1, 1), Window(3, 1, 1, 1, 1)]
        y = draw.one_of(
            [layers.depthwise(y, windows), layers.convolution(y, 5), layers.pool("max", y, windows)]
        )
        y = compute(y.shape, lambda *at, y=y: clamp(y[at], -9, 9))
    assert_matches_evaluator(program_of(y), targets=[draw.one_of(TARGETS)], choices=Drawn())


def test_links_can_be_made_and_cut():
    x = layers.channels_last(8, 16, 16)
    program = program_of(
        transposed(layers.convolution(layers.depthwise(layers.convolution(x, 32)), 8), (0, 2, 3, 1))
    )
    small_cache = replace(AVX2, core=replace(AVX2.core, l2_bytes=64 << 10))

    def lengths(target, answer=None):
        plan = make_plan(program, target, choices=answer and answering(answer, program, target))
        return [len(kernel.nests) for kernel in plan.kernels]

    assert lengths(AVX2) == lengths(small_cache, "stored") == [1, 1, 1]
    assert lengths(small_cache) == lengths(AVX2, "chained") == [3]


def scaled_bytes(depth, width, block, zero_point=0):
    """Weights as the graph folds them: a scale for each `block` rows of a column, and then a transpose."""
    random = np.random.default_rng([depth, width])
    codes = constant(random.integers(-128, 128, (width, depth), np.int8))
    scales = constant(random.choice(np.float32([0.5, 1, 2]), (width, -(-depth // block))))  # Sums stay exact.
    real = compute(
        codes.shape, lambda n, k: (cast(codes[n, k], np.float32) - zero_point) * scales[n, k // block]
    )
    result = transposed(real, (1, 0))
    return fold_constants({result: "weights"}, (), "weights", Allowance())[result]


@seeds(3, 12)
def test_weights_that_stay_bytes(draw):
    x = draw.input([draw.integer(1, 7), draw.one_of([32, 48, 64])])
    matrix = scaled_bytes(x.shape[1], draw.integer(8, 40), draw.one_of([16, x.shape[1]]))
    check(draw, "bytes", layers.scaled(layers.biased(layers.matmul(x, matrix))))


def test_only_a_layer_that_waits_on_its_weights_keeps_them_bytes_by_default():
    def layer(rows, *details):
        return program_of(layers.matmul(placeholder("x", (rows, 256)), scaled_bytes(256, 256, *details)))

    assert defaults(layer(1, 256)) == defaults(layer(1, 32)) == {"bytes"}
    assert defaults(layer(32, 256)) == {"direct"}
    assert defaults(layer(32, 256), resolve_target("cortex-m4")) == {"bytes"}
    assert defaults(layer(1, 256, 3)) == defaults(layer(1, 100)) == set()
