"""Code for every foreign target, executed on the least CPU that the target stands for."""

import sys

import numpy as np
import pytest
from support import cases
from support.emulation import EMULATORS, assert_match_evaluator

from togi.targets import TARGET_NAMES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="qemu-user runs on Linux")

# One of each kind of back end runs in the quick tier.
QUICK = ("aarch64+dotprod", "armv7", "rv64gc", "rv64gcv", "cortex-m0", "cortex-m55")
# The others' scalar instructions are all used by one of these.
UNLIKE_THE_OTHERS = ("aarch64", "armv7", "rv64gcv", "cortex-m0", "cortex-m4", "cortex-m55", "rv32imc")


def test_every_principal_target_has_an_emulator():
    assert {name for name in TARGET_NAMES[1:] if not name.startswith("x86")} <= EMULATORS.keys()


@pytest.mark.parametrize(
    "target", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in EMULATORS]
)
def test_layers_and_control_flow(target, tmp_path):
    batch = [cases.convolution(0, np.float32), cases.convolution(2, np.uint8), cases.control()]
    assert_match_evaluator(batch, target, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("target", UNLIKE_THE_OTHERS)
def test_primitives(target, tmp_path):
    assert_match_evaluator([*cases.primitives(), *cases.missing_instructions()], target, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("number", "target"), list(enumerate(EMULATORS)))
def test_drawn_declarations(number, target, tmp_path):
    seeds = 2 * number, 2 * number + 1
    batch = [cases.convolution(seed, dtype) for seed in seeds for dtype in (np.float32, np.int8)]
    assert_match_evaluator([*batch, *map(cases.graph, seeds)], target, tmp_path)


@pytest.mark.slow
def test_vector_code_runs_on_longer_vectors(tmp_path):
    batch = [cases.convolution(0, np.float32), cases.convolution(2, np.uint8), cases.graph(0)]
    assert_match_evaluator(batch, "rv64gcv", tmp_path, EMULATORS["rv64gcv"].replace("128", "256"))


def test_togi_links_aarch64_itself(tmp_path):
    functions = [case for case in cases.primitives() if case.name.startswith("functions")]
    assert_match_evaluator([*functions, cases.control()], "aarch64", tmp_path, as_images=True)
