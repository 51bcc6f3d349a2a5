"""Code for a level uses that level, nothing beyond it, and no library."""

import re
from functools import cache

import numpy as np
import pytest
from support import layers
from support.kernels import assert_matches_evaluator, program_of

from togi import codegen, host
from togi.codegen.llvm.backend import compile_assembly
from togi.codegen.llvm.module import module_text
from togi.compiler import suited_target
from togi.ops.patterns import elementwise, reduced
from togi.plan import make_plan
from togi.runtime import abi
from togi.schedule import default_schedule
from togi.targets import Core, resolve_target
from togi.targets.x86 import LEVELS, x86_target
from togi.tensor import apply, cast, maximum, placeholder, quantize, select

FEATURES = LEVELS | {
    "avxvnni": LEVELS["x86-64-v3"] | {"avxvnni"},
    "avx512vnni": LEVELS["x86-64-v4"] | {"avx512vnni"},
}
TARGETS = {name: x86_target(name, features, Core()) for name, features in FEATURES.items()}

# What each target adds, as patterns for one line of assembly.
ADDED = {
    "x86-64-v2": r"^(round[ps]|p?blend|pmulld|pmuldq|pmov[sz]x|pshufb|palignr|pabs|pmaddubsw|pmulhrsw"
    r"|p(min|max)(sb|sd|uw|ud)|p(insr|extr)[bdq]|insertps|extractps|pcmp(eq|gt)q|ptest|ph(add|sub)|hadd"
    r"|mov(s[hl]|d)dup|packusdw|popcnt|fisttp)",
    "x86-64-v3": r"^(v|s[ah][lr]x|rorx|mulx|andn[lq]|bzhi|bextr|bls[irm]|pdep|pext[lq]|lzcnt|movbe)|%ymm",
    "x86-64-v4": r"%zmm|%k[0-7]|%[xy]mm(1[6-9]|[23]\d)|\{1to|^(vpternlog|vrndscale|vpmov[dqw][bwd]\b)",
    "avxvnni": r"^\{vex\}\s+vpdp",
    "avx512vnni": r"^vpdp",
}


def some_of_everything():
    x, n = placeholder("x", (3, 37)), placeholder("n", (3, 37), np.int64)
    image, pixels = (layers.channels_last(5, 6, 9, dtype=dtype) for dtype in (np.float32, np.uint8))
    sums = layers.convolution(pixels, 19, layers.SAME_3X3, filters=layers.weights(19, 5, 3, 3, dtype=np.int8))
    return program_of(
        layers.relu(layers.convolution(image, 19, layers.SAME_3X3)),
        layers.pool("max", pixels, layers.SAME_3X3),
        reduced("add", x.shape, [1], x.__getitem__),
        elementwise(lambda total: quantize(cast(total, np.float32), 3, 0, 255, np.uint8), sums),
        *(elementwise(lambda v, op=op: apply(op, v), x) for op in ("round", "exp", "log", "tanh", "sqrt")),
        elementwise(lambda v, i: select(v < 0, maximum(i * i, i >> (i & 7)), i / cast(v, np.int64)), x, n),
    )


@cache
def functions(target):
    return codegen.Module(make_plan(some_of_everything(), target), target, default_schedule).functions


@cache
def instructions(target):
    text = compile_assembly(module_text(functions(target), target), target)
    return re.findall(r"^\t([a-z{].*)", text, re.MULTILINE)


@pytest.mark.parametrize("name", TARGETS)
def test_instructions_are_those_of_the_target(name):
    target = TARGETS[name]
    for other, pattern in ADDED.items():
        found = {line.split()[0] for line in instructions(target) if re.search(pattern, line)}
        if other == name:
            assert found
        elif not TARGETS[other].features <= target.features:
            assert found == set()


# In the order in which they came.
RUNGS = {
    "sse3": r"^(h(add|sub)p|addsubp|mov(s[hl]|d)dup|fisttp|lddqu)",
    "ssse3": r"^(pshufb|palignr|pabs|pmaddubsw|pmulhrsw|ph(add|sub)|psign)",
    "sse4.1": r"^(round[ps]|p?blend|pmulld|pmuldq|pmov[sz]x|p(min|max)(sb|sd|uw|ud)|p(insr|extr)[bdq]|ptest)",
    "sse4.2": r"^(pcmpgtq|popcnt)",
    "avx": r"^v",
    "avx2": r"^(vpbroadcast|vperm[dq]|vpermp|v(insert|extract)i128|vps[lr][la]v|vp(add|sub|mul)\w+\s.*%ymm)",
    "fma": r"^(vfn?m(add|sub)|s[ah][lr]x|mulx|lzcnt)",
}


@pytest.mark.parametrize("rung", ["sse4.1", "sse4.2", "avx", "avx2"])
def test_a_flag_is_used_and_nothing_beyond_it(rung):
    lines = instructions(resolve_target(f"-m{rung}").for_floats())
    used = [name for name, pattern in RUNGS.items() if any(re.search(pattern, line) for line in lines)]
    assert used[-1] == rung


def test_avx_alone_has_wide_vectors_for_float_models_only():
    target = resolve_target("/arch:AVX")
    image, pixels = (layers.channels_last(5, 6, 9, dtype=dtype) for dtype in (np.float32, np.uint8))
    filters = layers.weights(19, 5, 3, 3, dtype=np.int8)
    floats = program_of(layers.convolution(image, 19, layers.SAME_3X3))
    integers = program_of(layers.convolution(pixels, 19, layers.SAME_3X3, filters=filters))
    assert [suited_target(program, target).lanes for program in (floats, integers)] == [8, 4]
    if target.features <= host.cpu_features():
        for program in floats, integers:
            assert_matches_evaluator(program, targets=[target], tolerance=1e-5)


@pytest.mark.parametrize("name", TARGETS)
def test_code_links_alone(name):
    assert codegen.build_image(functions(TARGETS[name]), TARGETS[name]).symbols.keys() >= {abi.RUN, abi.SERVE}
