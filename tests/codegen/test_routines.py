"""The language of routines: the interpreter against NumPy, and generated code against the interpreter."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest
from support.kernels import TARGETS, _Fenced

from togi import host
from togi.codegen import build_image
from togi.codegen.lower import lower_routine
from togi.codegen.lower.extents import in_order
from togi.tensor import Program, RoutineBuilder, apply, cast, placeholder, position
from togi.tensor.extent import count, evaluated
from togi.tensor.printer import format_program


def run_generated(routine, operands, symbols, target, at_end):
    """Takes the steps one by one and last first, on memory between pages that fault."""
    image = build_image([replace(lower_routine("routine", routine, target), exported=True)], target)
    code = host.ExecutableMemory(image.code)
    shapes = [[evaluated(extent, symbols) for extent in result.shape] for result in routine.results]
    sizes = [x.nbytes for x in operands]
    sizes += [
        int(np.prod(shape)) * r.dtype.itemsize for shape, r in zip(shapes, routine.results, strict=True)
    ]
    regions = [_Fenced(size, 0xA5, at_end) for size in sizes]
    for region, operand in zip(regions, operands, strict=False):
        region.freeze(operand)
    values = [symbols[symbol] for symbol in in_order(routine.symbols)]
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * (len(regions) + 2 + len(values)))
    function = signature(code.address + image.symbols["routine"])
    for step in reversed(range(evaluated(routine.steps, symbols))):
        function(*(region.address for region in regions), step, step + 1, *values)
    assert all(region.intact for region in regions)
    filled = zip(regions[len(operands) :], routine.results, shapes, strict=True)
    return [region.bytes.view(result.dtype).reshape(shape) for region, result, shape in filled]


def assert_gives(code, operands, expected, symbols=None, tolerance=0):
    routine, symbols = code.finish(operations=1), symbols or {}
    runs = [run_generated(routine, operands, symbols, t, at_end) for t in TARGETS for at_end in (True, False)]
    for results in routine.evaluate(operands, symbols), *runs:
        for found, wanted in zip(results, expected, strict=True):
            if tolerance:
                np.testing.assert_allclose(found, wanted, rtol=tolerance)
            else:
                np.testing.assert_array_equal(found, wanted, strict=True)


def running_sums(x):
    code = RoutineBuilder("sums", steps=x.shape[0])
    terms, sums = code.operand(x), code.result(x.shape, x.dtype)
    total = code.variable(0, x.dtype)
    with code.loop(x.shape[1]) as column:
        code.set(total, total + terms[code.step, column])
        sums[code.step, column] = total
    return code


@pytest.mark.parametrize("shape", [(3, 5), (1, 1), (2, 0), (0, 4)])
def test_extents_are_parameters(shape):
    rows, columns = count("rows", 9), count("columns", 9)
    code = running_sums(placeholder("x", (rows.extent, columns.extent), np.int8))
    x = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    assert_gives(code, [x], [x.cumsum(1, np.int8)], {rows: shape[0], columns: shape[1]})


def test_a_condition_is_evaluated_before_every_pass():
    x = np.random.default_rng(0).standard_normal(20).astype(np.float32)
    code = RoutineBuilder("insertion_sort")
    unsorted, ordered = code.operand(placeholder("x", x.shape)), code.result(x.shape, x.dtype)
    with code.loop(x.size) as n:
        hole = code.variable(n)
        with code.as_long_as((hole > 0) & (ordered[hole - 1] > unsorted[n])):
            ordered[hole] = ordered[hole - 1]
            code.set(hole, hole - 1)
        ordered[hole] = unsorted[n]
    assert_gives(code, [x], [np.sort(x)])


def test_a_variable_keeps_a_value_and_bounds_are_evaluated_once():
    code = RoutineBuilder("snapshots")
    cells = code.result((2,))
    cells[0] = 3
    before = code.variable(cells[0])
    with code.loop(1, cells[0]):
        cells[0] = cells[0] * 2
    cells[1] = before
    assert_gives(code, [], [np.int64([12, 3])])


def test_either_arm_of_a_branch_runs():
    flags = np.array([True, False, True])
    code = RoutineBuilder("branch", steps=3)
    given, negated = code.operand(placeholder("flags", (3,), bool)), code.result((3,), bool)
    with code.when(given[code.step]):
        negated[code.step] = False
    with code.otherwise():
        negated[code.step] = True
    assert_gives(code, [flags], [~flags])


def test_reads_outside_an_array_give_zero_and_writes_do_nothing():
    places = np.int64([1, -1, 2, 0, 2**62, -(2**63), 2**63 - 1])
    code = RoutineBuilder("strays", steps=places.size)
    at = code.operand(placeholder("places", places.shape, np.int64))[code.step]
    table = code.operand(placeholder("table", (2,)))
    code.result(places.shape, np.float32)[code.step] = table[at]
    code.result((2,))[at] = code.step
    assert_gives(code, [places, np.float32([5, 7])], [np.float32([7, 0, 0, 5, 0, 0, 0]), np.int64([3, 0])])


def test_division_never_traps():
    a, b = np.int64([7, -7, 7, -(2**63), 5]), np.int64([2, 2, 0, -1, -1])
    code = RoutineBuilder("quotients", steps=a.size)
    dividend, divisor = (code.operand(placeholder(name, a.shape, a.dtype))[code.step] for name in "ab")
    code.result(a.shape)[code.step] = dividend / divisor
    assert_gives(code, [a, b], [np.int64([3, -3, 0, -(2**63), -5])])


@pytest.mark.parametrize("op", ["exp", "log", "tanh", "sqrt", "round"])
def test_elementary_functions_need_no_library(op):
    x = np.float32([0.1, 1.5, 2.5, 30])
    code = RoutineBuilder(op, steps=x.size)
    code.result(x.shape, x.dtype)[code.step] = apply(op, code.operand(placeholder("x", x.shape))[code.step])
    assert_gives(code, [x], [getattr(np, op)(x)], tolerance=1e-6)


def test_a_symbol_that_only_a_statement_uses_is_passed():
    n = count("n", 9)
    code = RoutineBuilder("formula")
    code.result((), np.int32)[()] = cast(position(n.extent // 2 + 1), np.int32)
    assert_gives(code, [], [np.int32(4)], {n: 7})


def test_mistakes_are_caught_as_the_routine_is_written():
    code = RoutineBuilder("mistakes")
    x = code.operand(placeholder("x", (2,)))
    with pytest.raises(TypeError, match="operand0 cannot be written"):
        x[0] = 1
    with pytest.raises(TypeError, match="int64 is needed, not of float32"):
        code.result((2,))[0] = x[0]


def test_statements_are_printed():
    x = placeholder("x", (2, 3))
    text = format_program(Program((x,), running_sums(x).finish(operations=6).results))
    assert text.splitlines()[2:] == [
        "    = routine(x)",
        "    for step in 0..2:",
        "        v0 = 0.0",
        "        for i1 in 0..3:",
        "            v0 = (v0 + operand0[((step * 3) + i1)])",
        "            result0[((step * 3) + i1)] = v0",
    ]
