"""What a model may ask for. trials/greedy_files.py and trials/large_weights.py give the times and sizes."""

import re
from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import helper
from support.capped import outcomes_under
from support.graphs import integers, model_of, node, noise, single, value_info
from support.greedy_models import GREEDY
from support.large_weights import peak_bytes, write_layers
from support.manual import PAGES
from support.service import forks

import togi
from togi import limits
from togi.codegen.lower import packing
from togi.errors import LimitError

CAP = 2 * 10**9
X = noise(3)


@forks
def test_small_files_that_ask_for_a_terabyte_are_refused_by_a_rule(tmp_path):
    """Not by running out of memory, which without the cap would take the machine with it."""
    folders = [tmp_path / str(number) for number in range(len(GREEDY))]
    for folder in folders:
        folder.mkdir()
    paths = [write(folder) for write, folder in zip(GREEDY.values(), folders, strict=True)]
    outcomes = outcomes_under(CAP + limits.FREE_CONSTANT_BYTES, paths)
    messages = dict(zip(GREEDY, outcomes, strict=True))
    assert {name: text for name, text in messages.items() if not text or "more memory than" in text} == {}


@forks
def test_what_is_within_the_limits_but_beyond_the_memory_is_an_error(tmp_path):
    model, _ = single("Expand", X[:1], integers(2**15, 2**15))
    onnx.save(model, tmp_path / "model.onnx")
    (message,) = outcomes_under(CAP, [tmp_path / "model.onnx"])
    assert "memory" in message


def test_rank():
    def negated(rank):
        x = X.reshape([1] * (rank - 1) + [3])
        return togi.compile(single("Neg", x)[0])(x).ravel()

    np.testing.assert_array_equal(negated(limits.MOST_RANK), -X)
    with pytest.raises(LimitError, match="17 dimensions, and togi's limit is 16"):
        negated(limits.MOST_RANK + 1)


def calls_within_calls(depth):
    model = model_of([node("f1", "x", domain="local")], {"x": X})
    model.opset_import.add(domain="local", version=1)
    for n in range(1, depth + 1):
        body = [node(f"f{n + 1}", "x", domain="local") if n < depth else node("Neg", "x")]
        model.functions.append(helper.make_function("local", f"f{n}", ["x"], ["y"], body, model.opset_import))
    return model


def test_nesting():
    np.testing.assert_array_equal(togi.compile(calls_within_calls(limits.MOST_NESTING))(X), -X)
    with pytest.raises(LimitError, match="33 or more deep"):
        togi.compile(calls_within_calls(limits.MOST_NESTING + 1))


def test_branches_within_branches():
    """Protobuf itself reads about 30 levels."""
    body = node("Neg", "x", "y0")
    for level in range(1, 25):
        result = [value_info(f"y{level - 1}", np.float32, None)]
        deeper = helper.make_graph([body], "deeper", [], result)
        other = helper.make_graph([node("Abs", "x", f"y{level - 1}")], "other", [], result)
        body = node("If", "c", f"y{level}", then_branch=deeper, else_branch=other)
    model = togi.compile(model_of([body], {"x": X, "c": np.array(True)}, outputs="y24"))
    np.testing.assert_array_equal([model(X, True), model(X, False)], [-X, abs(X)])


def test_a_function_that_calls_itself():
    model = calls_within_calls(2)
    model.functions[1].node[0].CopyFrom(node("f1", "x", domain="local"))
    with pytest.raises(togi.UnsupportedError, match="calls itself"):
        togi.compile(model)


def test_a_long_chain_needs_no_deep_stack():
    names = ["x", *(f"t{n}" for n in range(1500)), "y"]
    model = model_of([node("Neg", a, b) for a, b in pairwise(names)], {"x": X})
    np.testing.assert_array_equal(togi.compile(model)(X), -X)


@pytest.mark.parametrize("operator", ["MatMul", "Gemm"])
def test_weights_are_packed_slab_by_slab(operator, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "_SLAB_BYTES", 5000)
    path, expected = write_layers(tmp_path, 2, 203, operator)
    np.testing.assert_array_equal(togi.compile(path)(np.ones((1, 203), np.float32))[0], expected)


@pytest.mark.slow
@forks
def test_external_weights_are_not_in_memory_twice(tmp_path):
    path, expected = write_layers(tmp_path, 1, 12_289)
    assert peak_bytes(path, expected) < 2 * path.with_name("weights").stat().st_size


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.isupper()])
def test_the_manual_states_the_limit(name):
    value = getattr(limits, name)
    power = "2" + str(value.bit_length() - 1).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
    spellings = {f"{value:,}", *[power] * (value.bit_count() == 1)}
    section = PAGES["reliability"].read_text("utf-8").partition("## Limits")[2].partition("\n## ")[0]
    assert spellings & {*re.findall(r"\d[\d,⁰¹²³⁴⁵⁶⁷⁸⁹]*", section)}
