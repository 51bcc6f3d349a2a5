"""Models that keep variables between inferences, in Python, and files with several signatures."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.graphs import noise
from support.small_models import scaling
from support.tflite_graphs import account, counted_lookup, ever_longer, running_sum

import togi

ONES = np.ones(3, np.float32)


def firsts(model, calls):
    return [model(ONES)[0] for _ in range(calls)]


@pytest.fixture
def summing():
    return togi.compile(running_sum().content())


def test_variables_are_no_inputs_and_reset_restores_them(summing):
    assert [spec.name for spec in summing.inputs + summing.outputs] == ["x", "y"]
    assert firsts(summing, 2) == [2, 3]
    summing.reset()
    assert firsts(summing, 2) == [2, 3]


def test_reset_is_harmless_without_variables():
    model, x = togi.compile(scaling()), noise(2, 3)
    before = model(x)
    model.reset()
    np.testing.assert_array_equal(model(x), before)


def test_writing_to_an_output_leaves_the_variable_that_it_came_from(summing):
    summing(ONES)[:] = 100
    assert firsts(summing, 1) == [3]


def test_a_saved_file_and_a_cache_hit_start_anew(summing, tmp_path):
    firsts(summing, 2)
    summing.save(tmp_path / "sum.togi")
    for model in togi.load(tmp_path / "sum.togi"), togi.compile(running_sum().content()):
        assert firsts(model, 2) == [2, 3]


def test_a_copy_goes_on_by_itself_from_the_same_values(summing):
    firsts(summing, 1)
    for twin in pickle.loads(pickle.dumps(summing)), copy.deepcopy(summing), copy.copy(summing):
        assert firsts(twin, 2) == [3, 4]
        twin.reset()
        assert firsts(twin, 1) == [2]
    assert firsts(summing, 1) == [3]


def test_callers_on_several_threads_take_turns(summing):
    with ThreadPoolExecutor(4) as callers:
        totals = [y[0] for y in callers.map(summing, [ONES] * 400)]
    assert sorted(totals) == list(range(2, 402))


def test_a_call_that_fails_changes_nothing():
    model = togi.compile(counted_lookup().content())
    assert model([0]) == 11
    with pytest.raises(togi.InputError):
        model([3])
    assert model([1]) == 22


def test_a_model_that_needs_the_host_is_reset_and_pickled_too():
    model = togi.compile(ever_longer().content())
    assert model([1.0]).size == 2
    twin = pickle.loads(pickle.dumps(model))
    model.reset()
    assert (model([1.0]).size, twin([1.0]).size) == (2, 3)


def test_a_signature_gives_its_names_and_keeps_its_variables_across_shapes():
    deposit = togi.compile(account().content(), signature="deposit")
    assert [spec.name for spec in deposit.inputs + deposit.outputs] == ["amounts", "paid", "total"]
    totals = [deposit.run({"amounts": np.ones(n, np.float32)})["total"] for n in (2, 3, 2)]
    assert totals == [7, 10, 12]
    balance = togi.compile(account().content(), signature="balance")
    assert pickle.loads(pickle.dumps(balance)).run({"rate": [2.0], "fee": [1.0]}) == {"value": 9}


@pytest.mark.parametrize(
    ("source", "signature", "cause"),
    [
        (account().content(), "absent", "signatures are: 'deposit', 'balance'"),
        (running_sum().content(), "absent", "It has none"),
        (scaling(), "absent", "TFLite"),
        (account().content(), 1, "must be a key"),
    ],
    ids=["unknown", "none", "onnx", "number"],
)
def test_a_wrong_signature_is_explained(source, signature, cause):
    with pytest.raises(togi.InputError, match=cause):
        togi.compile(source, signature=signature)
