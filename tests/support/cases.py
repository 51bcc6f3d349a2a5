"""Programs that between them reach every part of code generation, for targets that run in batches."""

import numpy as np
import onnx

from support import layers
from support.drawing import Draw
from support.emulation import Case
from support.kernels import drawn, program_of
from support.primitives import (
    APPROXIMATE,
    DOUBLE,
    DTYPES,
    FLOAT,
    INTEGERS,
    awkward,
    awkward_pairs,
    beyond_integers,
    exact_functions,
)
from togi.frontends import read_model
from togi.graph import Request, generalize
from togi.ops.patterns import elementwise
from togi.tensor import apply, cast, placeholder, quantize, truncate

# The data are whole numbers, so a wrong term is off by 1 at least. This only allows for Winograd's fractions.
_ROUNDING = 1e-5


def _applying(name, functions, *operands, tolerance=0):
    feeds = {placeholder("x", array.shape, array.dtype): array for array in operands}
    return Case(name, program_of(*(elementwise(f, *feeds) for f in functions)), feeds, tolerance=tolerance)


def primitives():
    for dtype in DTYPES:
        yield _applying(f"primitives of {dtype}", exact_functions(dtype), *awkward_pairs(dtype))
    for source in INTEGERS:
        wider = [dtype for dtype in DTYPES if dtype.kind != "u"]
        yield _applying(f"casts from {source}", [lambda x, d=d: cast(x, d) for d in wider], awkward(source))
    for source in FLOAT, DOUBLE:
        conversions = [lambda x, d=d: truncate(x, d) for d in INTEGERS]
        conversions += [lambda x, d=d: cast(x, d) for d in (FLOAT, DOUBLE, bool)]
        yield _applying(f"casts from {source}", conversions, beyond_integers(source))
        functions = [lambda x, op=op: apply(op, x) for op in APPROXIMATE]
        values = np.linspace(0.1, 3, 23, dtype=source)
        yield _applying(f"functions of {source}", functions, values, tolerance=3 * np.finfo(source).eps)
    halves = np.append(np.arange(-300, 300, 0.5, np.float32), awkward(FLOAT))
    yield _applying("ties", [lambda x, n=n: quantize(x, n, -128, 127, np.int8) for n in (0, -7)], halves)


def missing_instructions():
    """What some core leaves to a library, on operands of every magnitude."""
    random = np.random.default_rng(0)
    for dtype in map(np.dtype, ("int32", "uint32", "int64", "uint64")):
        shifts = random.integers(0, 8 * dtype.itemsize, (2, 512)).astype(dtype)
        a, b = drawn(random, (2, 512), dtype) >> shifts
        a[:3] = (2**60 + 2**36 + np.array([-1, 0, 1])).astype(dtype)  # the last is wrong if rounded twice
        functions = [lambda a, b: a / b, lambda a, b: a - a / b * b]
        functions += [lambda a, _, d=d: cast(a, d) for d in (FLOAT, DOUBLE)]
        yield _applying(f"division and conversion of {dtype}", functions, a, b)
    for dtype in FLOAT, DOUBLE:
        limits = np.finfo(dtype)
        values = np.append(np.geomspace(limits.tiny, limits.max / 2, 999).astype(dtype), awkward(dtype))
        yield _applying(
            f"roots of {dtype}", [lambda x: apply("sqrt", x), lambda x: truncate(x, np.int64)], values
        )


def graph(seed):
    draw = Draw(seed)
    scheduler = {"scheduler": draw.schedule} if seed % 2 else {}
    return Case(f"graph {seed}", draw.graph(draw.integer(3, 6)), tolerance=_ROUNDING, **scheduler)


def convolution(seed, dtype):
    """Odd seeds draw the schedule too."""
    draw = Draw(seed)
    inputs, outputs, groups = draw.grouping()
    x = draw.image(inputs, dtype)
    windows = draw.windows(x)
    if x.dtype.kind == "f":
        y = layers.relu(layers.biased(layers.convolution(x, outputs, windows, groups)))
    else:
        filters = layers.weights(outputs, inputs // groups, *(w.size for w in windows), dtype=np.int8)
        sums = layers.convolution(x, outputs, windows, groups, filters, fill=3)
        y = elementwise(lambda total: quantize(cast(total, np.float32) * 0.0013, 5, 0, 255, np.uint8), sums)
    scheduler = {"scheduler": draw.schedule} if seed % 2 else {}
    return Case(f"convolution {seed} of {x.dtype}", program_of(y), tolerance=_ROUNDING, **scheduler)


def control():
    """A loop that only its condition ends, round a branch; routines; a gather; and a free dimension."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 19]>
        test (float[n, 5] x, bool go) => (float[n, 5] y, int64[n, 2] places, float[n, 2] picked) {
            y = Loop("", go, x) <body = body (int64 step, bool on, float[n, 5] before)
                                               => (bool again, float[n, 5] after) {
                two = Constant<value_int = 2>()
                again = Less(step, two)
                after = If(again) <then_branch = doubled () => (float[n, 5] a) { a = Add(before, before) },
                                   else_branch = squared () => (float[n, 5] b) { b = Mul(before, before) }>
            }>
            axis = Constant<value_int = 1>()
            sums = CumSum(y, axis)
            k = Constant<value_ints = [2]>()
            largest, places = TopK(sums, k)
            picked = GatherElements<axis = 1>(x, places)
        }""")
    arrays = {"x": drawn(np.random.default_rng(0), (7, 5)), "go": np.array(True)}
    request = Request({name: x.shape for name, x in arrays.items()}, {"x": ("n", None), "go": ()}, {})
    program = generalize(read_model(model), request).program
    return Case("control flow", program, {tensor: arrays[tensor.name] for tensor in program.inputs})
