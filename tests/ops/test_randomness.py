"""The operators that draw random numbers: their distributions, and when they repeat."""

import math

import numpy as np
import pytest
from support.graphs import floats
from support.kernels import assert_matches_evaluator, program_of
from support.texts import parse

import togi
from togi.errors import InputError, ModelError
from togi.frontends import read_model
from togi.graph import evaluate_model
from togi.ops.threefry import threefry
from togi.tensor import compute, evaluate, placeholder

COUNT = 40_000
# Kolmogorov and Smirnov's bound for a chance of one in a thousand. Every draw that meets it here is seeded.
MOST_DISTANCE = 1.95 / math.sqrt(COUNT)


def compiled(graph, **options):
    return togi.compile(parse(graph), cache=False, **options)


def distance_from_uniform(shares):
    return np.abs(np.sort(shares) - (np.arange(shares.size) + 0.5) / shares.size).max()


def test_threefry_gives_its_known_answers():
    rows = np.uint32([[0] * 4, [0xFFFFFFFF] * 4, [0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3]])
    x = placeholder("x", rows.shape, np.uint32)
    words = [
        compute((3,), lambda i, n=n: threefry((x[i, 0], x[i, 1]), (x[i, 2], x[i, 3]))[n]) for n in (0, 1)
    ]
    answers = [[0x6B200159, 0x99BA4EFE], [0x1CB996FC, 0xBB002BE7], [0xC4923A9C, 0x483DF7A0]]
    assert np.transpose(evaluate(words, {x: rows})).tolist() == answers
    assert_matches_evaluator(program_of(*words))


@pytest.mark.parametrize(("name", "code"), [("float", 1), ("double", 11)])
def test_uniform_and_normal_numbers(name, code):
    model = compiled(f"""({name}[N] x) => ({name}[N] flat, {name}[{COUNT}] bell) {{
        flat = RandomUniformLike<low = -1.0, high = 3.0, seed = 1.0>(x)
        bell = RandomNormal<mean = 5.0, scale = 2.0, seed = 1.0, shape = [{COUNT}], dtype = {code}>()
    }}""")
    flat, bell = model(np.zeros(COUNT, model.inputs[0].dtype))
    assert distance_from_uniform((flat + 1) / 4) < MOST_DISTANCE
    assert distance_from_uniform(np.vectorize(math.erfc)((5 - bell) / math.sqrt(8)) / 2) < MOST_DISTANCE
    assert np.abs(np.corrcoef([flat[1:], flat[:-1], bell[1:]]) - np.eye(3)).max() < 0.02


def test_choices_follow_their_chances():
    model = compiled(f"""(float[N, 4] p, float[2, 4] logits) => (bool[N, 4] hits, int32[2, {COUNT}] labels) {{
        hits = Bernoulli<dtype = 9, seed = 2.0>(p)
        labels = Multinomial<sample_size = {COUNT}, seed = 2.0>(logits)
    }}""")
    chances = floats([0, 0.2, 0.9, 1])
    hits, labels = model(np.tile(chances, (COUNT, 1)), floats([[0, -np.inf, math.log(3), -99], [500] * 4]))
    np.testing.assert_allclose(hits.mean(axis=0), chances, atol=MOST_DISTANCE)
    assert not hits[:, 0].any() and hits[:, 3].all()
    shares = [np.bincount(row, minlength=4) / COUNT for row in labels]
    np.testing.assert_allclose(shares, [[0.25, 0, 0.75, 0], [0.25] * 4], atol=MOST_DISTANCE)


def test_dropout_while_training():
    model = compiled("""(float[N] x, float ratio, bool training) => (float[N] y, bool[N] kept) {
        y, kept = Dropout<seed = 3>(x, ratio, training)
    }""")
    x = np.ones(COUNT, np.float32)
    y, kept = model(x, floats(0.75), np.array(True))
    assert abs(kept.mean() - 0.25) < MOST_DISTANCE
    np.testing.assert_array_equal(y, 4 * kept)
    np.testing.assert_array_equal(model(x, floats(0.75), np.array(False))[0], x)
    with pytest.raises(InputError, match="ratio must be from 0 to under 1"):
        model(x, floats(1), np.array(True))


def test_a_seed_repeats_in_a_fresh_model_and_nothing_else_does(tmp_path):
    graph = """() => (float[64] seeded, float[64] twin, float[64] unseeded) {
        seeded = RandomUniform<shape = [64], seed = 7.0>()
        twin = RandomUniform<shape = [64], seed = 7.0>()
        unseeded = RandomUniform<shape = [64]>()
    }"""
    first = compiled(graph, threads=1)
    first.save(tmp_path / "noise.togi")
    second = togi.load(tmp_path / "noise.togi", threads=2)
    assert first.inputs == second.inputs == []
    draws = np.array([[model() for _ in range(3)] for model in (first, second)])
    np.testing.assert_array_equal(draws[0, :, :2], draws[1, :, :2])
    np.testing.assert_array_equal(draws[0, 0, 0], evaluate_model(read_model(parse(graph)), {})["seeded"])
    assert len(np.unique(draws.reshape(-1, 64), axis=0)) == 6 + 6


LOOPS = {
    "repeated": ("trips", "same = Identity(carried)"),
    "unrolled": ("trips", "same = Concat<axis = 0>(carried, carried)"),
    "on the host": ("", "same = Identity(carried)"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", LOOPS)
def test_each_step_of_a_loop_draws_anew(kind):
    trips, carry = LOOPS[kind]
    model = compiled(f"""(float[1] x) => (float[?] last, float[?, 8] rows)
    <int64 trips = {{4}}, int64 final = {{3}}, bool yes = {{1}}> {{
        last, rows = Loop({trips or '""'}, yes, x) <body = step (int64 n, bool on, float[?] carried)
            => (bool more, float[?] same, float[8] row) {{
            more = Less(n, final)
            {carry}
            row = RandomNormal<shape = [8], seed = 0.0>()
        }}>
    }}""")
    assert [spec.name for spec in model.inputs] == ["x"]
    assert len(np.unique([model(floats([1]))[1] for _ in range(2)])) == 2 * 4 * 8


def test_a_shape_that_is_drawn_changes_from_call_to_call():
    graph = """() => (float[?] y) {
        drawn = RandomUniform<shape = [1], high = 2.0>()
        length = Cast<to = 7>(drawn)
        y = ConstantOfShape(length)
    }"""
    model = compiled(graph)
    assert {model().size for _ in range(40)} == {0, 1}


def test_integers_need_a_float_type_to_draw_in():
    with pytest.raises(ModelError, match="it gives floats, not int64"):
        compiled("(int64[2] x) => (int64[2] y) { y = RandomNormalLike(x) }")
