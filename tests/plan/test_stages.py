"""The text that `togi inspect --stage` prints."""

from pathlib import Path

import numpy as np
import pytest
from support.graphs import model_of, node, noise

from togi.compiler import STAGES, describe_stage
from togi.errors import InputError
from togi.frontends import read_model
from togi.targets import resolve_target

GOLDEN_PLAN = Path(__file__).with_name("golden_plan.txt")


def described(stage):
    nodes = [
        node("Conv", "x w b", "features", name="conv", pads=[1, 1, 1, 1]),
        node("Relu", "features", "rectified", name="relu"),
        node("GlobalMaxPool", "rectified", name="pool"),
    ]
    proto = model_of(
        nodes, {"x": np.empty((1, 2, 5, 7), np.float32)}, {"w": noise(8, 2, 3, 3), "b": noise(8)}
    )
    return describe_stage(read_model(proto), {}, resolve_target("x86-64-v3"), stage)


def test_plan():
    assert described("plan") + "\n" == GOLDEN_PLAN.read_text()


LANDMARKS = {
    "graph": "GlobalMaxPool",
    "tensors": "features: float32[1, 8, 5, 7]",
    "plan": "kernel 1",
    "schedule": "conv_relu",
    "loops": "function togi_run(",
    "llvm": "<8 x float>",
    "assembly": "vfmadd",
}


@pytest.mark.parametrize("stage", STAGES)
def test_stage_prints_the_same_each_time(stage):
    text = described(stage)
    assert LANDMARKS[stage] in text
    assert described(stage) == text


def test_unknown_stage():
    with pytest.raises(InputError, match=r"no stage 'plans'.*schedule"):
        described("plans")
