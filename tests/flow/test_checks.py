from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np
import pytest
from numpy.typing import NDArray
from support.small_models import scaling, sum_and_difference

import togi
from togi.flow import Flow
from togi.flow.kinds import Kind


class Found(TypedDict):
    boxes: NDArray[np.float64]
    name: str


def find(frame) -> Found: ...
def doubles(frame) -> NDArray[np.float64]: ...
def floats(frame) -> NDArray[np.float32]: ...
def names(frame) -> Iterator[str]: ...
def count(frame) -> int: ...
def of_path(path: Path, scale: float = 1): ...
def loose(a: Sequence[float], b: "Undefined", c: int | None): ...  # noqa: F821
def of_number(x: float): ...
def of_sequence(x: Sequence[float], y: NDArray[np.floating]): ...


def model(shape=("n", 3)):
    """Its free dimension saves the compile."""
    return togi.compile(scaling(shape=shape), cache=False)


def pair():
    return togi.compile(sum_and_difference(("n", 3)), cache=False)


def flow_of(*nodes):
    flow = Flow()
    for first, *rest in nodes:
        if first in ("split", "gather"):
            getattr(flow, first)(*rest)
        else:
            flow.add(first, *rest)
    return flow


MISTAKES = {
    "no nodes": (lambda: [], "has no nodes"),
    "typo": (lambda: [("detect", str, "input"), ("b", str, "detcet")], "'b' reads 'detcet'.*mean 'detect'"),
    "cycle": (
        lambda: [("a", max, ["input", "c"]), ("b", str, "a"), ("c", str, "b"), ("d", str, "c")],
        "cycle: 'a' -> 'b' -> 'c' -> 'a'",
    ),
    "loop": (lambda: [("a", str, "a")], "cycle: 'a' -> 'a'"),
    "shape": (
        lambda: [("a", model(("n", 2, 3)), "input"), ("b", model(("n", 5, 3)), "a")],
        r"'a' gives float32\(n, 2, 3\), but 'b' takes float32\(n, 5, 3\) as 'x'",
    ),
    "rank": (lambda: [("a", model(("n", 1, 3)), "input"), ("b", model(), "a.y")], "'a.y' gives .* 'b' takes"),
    "element type": (lambda: [("a", doubles, "input"), ("b", model(), "a")], "'a' gives float64 array.*'b'"),
    "field's type": (lambda: [("a", find, "input"), ("b", model(), "a.name")], "'a.name' gives str.*'b'"),
    "class": (
        lambda: [("a", model(), "input"), ("b", partial(of_path, scale=2), "a")],
        "takes .*Path as 'path'",
    ),
    "item": (
        lambda: [("split", "a", names, "input"), ("b", of_number, "a"), ("gather", "c", "b")],
        "'a' gives str, but 'b' takes float",
    ),
    "all outputs": (
        lambda: [("a", pair(), ["input", "input"]), ("b", model(), "a")],
        "Name one output: 'a.sum', 'a.difference'",
    ),
    "output": (
        lambda: [("a", pair(), ["input", "input"]), ("b", str, "a.product")],
        "'b' reads 'a.product'.*'a' gives 'sum', 'difference'",
    ),
    "output of run": (lambda: [("a", model().run, "input"), ("b", str, "a.z")], "'a.z'.*gives 'y'"),
    "field": (lambda: [("a", find, "input"), ("b", str, "a.box")], "'a.box'.*'boxes', 'name'"),
    "no parts": (lambda: [("a", count, "input"), ("b", str, "a.x")], "int, which has no parts"),
    "model's arity": (lambda: [("a", pair(), "input")], r"'a' cannot take 'input'.*2 input\(s\): 'b', 'a'"),
    "input's name": (lambda: [("m", model(), {"z": "input"})], "'m' cannot take.*no input named 'z'"),
    "arity": (lambda: [("a", count, ["input", "input"])], r"'a' cannot take.*\(frame\): too many"),
    "keyword": (lambda: [("a", of_path, {"path": "input", "size": "input"})], "'a' cannot take.*'size'"),
    "not gathered": (lambda: [("split", "a", iter, "input"), ("b", str, "a")], r"gather\(NAME, 'b'\)"),
    "not split": (lambda: [("gather", "a", "input")], "comes from no split"),
    "two splits": (
        lambda: [("split", "a", iter, "input"), ("split", "b", iter, "input"), ("c", max, ["a", "b"])],
        "'c' joins 'a', 'b', whose items come from different splits",
    ),
    "taken name": (lambda: [("a", str, "input"), ("a", str, "input")], "name of another node"),
    "reserved name": (lambda: [("input", str, "input")], "name of the frame"),
    "dotted name": (lambda: [("a.b", str, "input")], "without a dot"),
    "path": (lambda: [("a", "net.onnx", "input")], "togi.compile"),
    "no source": (lambda: [("a", str, [])], "must read"),
    "source": (lambda: [("a", str, [str])], "must read"),
    "split model": (lambda: [("split", "a", model(), "input")], "needs a function"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named_before_a_frame_is_read(case):
    nodes, cause = MISTAKES[case]
    with pytest.raises(togi.InputError, match=cause):
        flow_of(*nodes()).run(pytest.fail("a frame was read") for _ in range(1))


def test_what_may_fit_is_let_through():
    flow_of(
        ("floats", floats, "input"),
        ("free", model(), "floats"),
        ("other", model(("m", 3)), "free"),
        ("count", count, "input"),
        ("number", of_number, "count"),
        ("sequence", of_sequence, ["free", "other"]),
        ("loose", loose, ["free", "count", "count"]),
        ("any", lambda *all: all, ["free", "count"]),
    ).check()


def test_quantised_tensors_must_mean_the_same_on_both_ends():
    def coded(scale, zero_point):
        return Kind.of_spec(
            togi.TensorSpec("x", (3,), np.dtype("int8"), togi.Quantization(scale, zero_point))
        )

    assert coded(1e-9, 3).accepts(coded(1e-9, 3))
    assert not coded(1e-9, 3).accepts(coded(2e-9, 3))
    assert not coded(0.5, 3).accepts(coded(0.5, 4))
