"""Each core's own integer instructions are used, and give exact sums."""

import sys

import numpy as np
import pytest
from support import layers
from support.drawing import Draw
from support.emulation import Case, assert_match_evaluator, compiled
from support.kernels import program_of
from support.layers import Window

from togi.codegen.llvm.backend import compile_assembly
from togi.codegen.llvm.module import module_text
from togi.ops.patterns import elementwise
from togi.plan import make_plan
from togi.schedule import default_schedule
from togi.targets import resolve_target
from togi.tensor import Take, cast, clamp, constant, quantize
from togi.tensor.traversal import walk

INSTRUCTIONS = {
    "aarch64": "smlal",
    "aarch64+dotprod": "sdot",
    "aarch64+dotprod+i8mm": "usdot",
    "armv7": "vmlal.s16",
    "rv64gc": "fmadd.s",
    "rv64gcv": "vwmacc",
    "cortex-m4": "smlad",
    "cortex-m55": "vmlava.s8",
    "cortex-m0": "muls",
    "rv32imc": "mul",
}


def dense(x, outputs, windows=layers.POINTWISE, groups=1):
    filters = layers.weights(outputs, x.shape[1] // groups, *(w.size for w in windows), dtype=np.int8)
    sums = layers.convolution(x, outputs, windows, groups, filters, fill=3)
    return layers.added(sums, constant(np.arange(outputs, dtype=np.int32).reshape(-1, 1, 1) * 1001))


def requantized(sums):
    return elementwise(lambda total: quantize(cast(total, np.float32) * 0.0011, 101, 0, 255, np.uint8), sums)


def hard_swish(codes):
    def element(code):
        real = cast(code, np.float32) - 101
        return quantize(real * clamp(real * 0.02 + 0.5, 0, 1), 9, 0, 255, np.uint8)

    return elementwise(element, codes)


def network(channels, dtype):
    """The first result has three readers, which may want it in different containers."""
    first = hard_swish(requantized(dense(layers.channels_last(channels, 3, 5, dtype=dtype), 16)))
    padded = dense(first, 5, (Window(2, before=1), Window(3, before=1, after=1)))
    depthwise = requantized(dense(first, 16, layers.SAME_3X3, groups=16))
    return program_of(padded, dense(depthwise, 7), layers.pool("max", first, layers.SAME_3X3))


@pytest.mark.parametrize(("name", "instruction"), INSTRUCTIONS.items())
def test_the_instruction_is_used(name, instruction):
    target, program = (
        resolve_target(name),
        program_of(dense(layers.channels_last(32, 2, 4, dtype=np.uint8), 8)),
    )
    assembly = compile_assembly(module_text(compiled(program, target)[1], target), target)
    assert instruction in assembly.replace("sudot", "usdot")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="qemu-user runs on Linux")
@pytest.mark.parametrize("name", INSTRUCTIONS)
def test_sums_are_exact(name, tmp_path):
    schedulers = default_schedule, Draw(len(name)).schedule, default_schedule
    forms = (32, np.uint8), (16, np.int8), (7, np.uint8)
    cases = [Case(str(form), network(*form), scheduler=s) for form, s in zip(forms, schedulers, strict=True)]
    assert_match_evaluator(cases, name, tmp_path)


@pytest.mark.parametrize(("name", "looks_up"), [("rv64gc", True), ("cortex-m4", True), ("aarch64", False)])
def test_a_scalar_core_looks_an_activation_up(name, looks_up):
    nests = [
        nest
        for kernel in make_plan(network(8, np.uint8), resolve_target(name)).kernels
        for nest in kernel.nests
    ]
    assert any(isinstance(node, Take) for nest in nests for node in walk(nest.body)) == looks_up
