"""If, Loop and Scan against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from support.graphs import integers, noise
from support.peers import run_onnxruntime

import togi
from togi.errors import InputError, ModelError, NeedsHostError
from togi.frontends import read_model
from togi.graph import Request, format_graph, generalize
from togi.tensor import Branch, Constant, Placeholder, Repetition, Result, evaluate
from togi.tensor.extent import evaluated
from togi.tensor.printer import format_program
from togi.tensor.traversal import topological_order

YES, NO = np.array(True), np.array(False)


def parsed(text, opset=19):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> test {text}')


def generalized(model, feeds):
    free = {
        value.name: tuple(dimension.dim_param or None for dimension in value.type.tensor_type.shape.dim)
        for value in model.graph.input
    }
    return generalize(read_model(model), Request({name: x.shape for name, x in feeds.items()}, free, feeds))


def run_evaluator(model, calls):
    """One declaration, made for the first call, must serve them all."""
    found = generalized(model, calls[0])
    program = found.program
    for feeds in calls:
        extents = {
            n: length for x in program.inputs for n, length in zip(x.shape, feeds[x.name].shape, strict=True)
        }
        symbols = {symbol: extents[symbol.extent] for symbol in program.dimensions}
        assert all(evaluated(margin, symbols) >= 0 for s in symbols for margin in s.assumptions.margins)
        assert all(np.array_equal(feeds[name], value) for name, value in found.pinned_values.items())
        results = evaluate(
            program.results, {x: feeds[x.name].view(x.dtype) for x in program.inputs}, symbols, program.counts
        )
        for check, failed in zip(program.checks, results[len(program.outputs) :], strict=False):
            if failed:
                raise InputError(check.message)
        yield [x.view(dtype) for x, dtype in zip(results, found.output_types, strict=False)]


def run_native(model, calls):
    compiled = togi.compile(model, cache=False)
    return (list(compiled.run(feeds).values()) for feeds in calls)


@pytest.fixture(params=[run_evaluator, run_native], ids=["evaluator", "native"])
def run(request):
    return request.param


@pytest.fixture
def check(run):
    """Takes a model and the feeds of some calls, and compares each call with ONNX Runtime."""
    return lambda model, *calls: assert_matches(run, model, calls)


def assert_matches(run, model, calls):
    for feeds, outputs in zip(calls, run(model, calls), strict=True):
        for actual, expected in zip(outputs, run_onnxruntime(model, feeds).values(), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


def procedures_of(model, feeds):
    program = generalized(model, feeds).program
    tensors = topological_order(program.results, program.counts)
    return list(dict.fromkeys(tensor.procedure for tensor in tensors if isinstance(tensor, Result)))


def choice(if_true, if_false, after="y = Identity(z)"):
    """Each branch computes `z` from `x`, and may use `w`, `zero`, `one` and `picks`."""
    if_true, if_false = if_true.replace("z =", "t ="), if_false.replace("z =", "f =")
    return parsed(f"""(bool flag, float[n, 3] x, int64[2] picks) => (float[] y)
        <float[3, 3] w = {{1, 2, 3, 4, 5, 6, 7, 8, 9}}, int64[1] zero = {{0}}, int64[1] one = {{1}}> {{
            z = If(flag) <then_branch = a () => (float[] t) {{ {if_true} }},
                          else_branch = b () => (float[] f) {{ {if_false} }}>
            {after}
        }}""")


def chosen(flag, rows=2, picks=(0, 1)):
    return {"flag": flag, "x": noise(rows, 3), "picks": integers(*picks)}


@pytest.mark.parametrize(
    ("if_true", "if_false"),
    [
        ("z = MatMul(x, w)", "z = Neg(x)"),
        ("z = Identity(x)", "s = Shape(x) z = ConstantOfShape(s)"),
        ("z = Concat<axis=0>(x, w)", "z = Relu(x)"),
        ("z = Identity(w)", "z = Concat<axis=1>(x, x)"),
    ],
    ids=["same shape", "no work", "other length", "other shape"],
)
def test_a_branch_is_chosen_at_run_time(check, if_true, if_false):
    model = choice(if_true, if_false, after="y = Tanh(z)")
    check(model, chosen(YES), chosen(NO), chosen(NO, rows=5), chosen(YES, rows=1))
    (procedure,) = procedures_of(model, chosen(YES))
    assert isinstance(procedure, Branch)


def test_only_the_branch_that_is_taken_checks_its_indices(check):
    model = choice("z = Gather<axis=1>(x, picks)", "z = Neg(x)")
    check(model, chosen(YES), chosen(NO, picks=(0, 9)))
    with pytest.raises(InputError, match="Gather node 't': an index is out of range"):
        check(model, chosen(YES, picks=(0, 9)))


def test_a_check_that_is_bound_to_fail_waits_for_its_branch(check):
    model = choice("far = Constant<value_ints=[7]>() z = Gather<axis=1>(x, far)", "z = Neg(x)")
    check(model, chosen(NO))
    with pytest.raises(InputError, match="an index is out of range"):
        check(model, chosen(YES))


@pytest.mark.parametrize(
    "model",
    [
        choice("z = Neg(x)", "z = Unsqueeze(x, zero)"),
        choice("z = Neg(x)", "s = Constant<value_ints=[7, -1]>() z = Reshape(x, s)"),
        choice("z = Neg(x)", "z = Concat<axis=1>(x, x)", after="y = MatMul(z, w)"),
    ],
    ids=["ranks differ", "a branch does not fit", "what follows needs the shape"],
)
def test_a_small_condition_specialises_the_model_where_it_must(check, model):
    check(model, chosen(YES), chosen(YES, rows=4))
    found = generalized(model, chosen(YES))
    assert list(found.pinned_values) == ["flag"] and len(found.program.dimensions) == 1


def test_branches_of_different_ranks_need_a_known_condition():
    model = parsed("""(float[50] x) => (float[] y) <float zero = {0}> {
        top = ReduceMax<keepdims=0>(x)
        flag = Greater(top, zero)
        y = If(flag) <then_branch = a () => (float[] t) { t = Neg(x) },
                      else_branch = b () => (float[] f) { f = Neg(top) }>
    }""")
    with pytest.raises(NeedsHostError, match=r"If node 'y': .* its branches give \[50\] and \[\]"):
        generalized(model, {"x": noise(50)})


def looping(body, trips="trips", flag="flag", outputs="float[] y, float[] all", before=""):
    """The body computes `more`, `b` and `out` from `i`, `go` and `a`, which starts as `x`."""
    # Without a trip count, a scan output would send the loop to the host.
    stack, entry = ("", "") if trips == '""' else (", all", ", float[] out")
    return parsed(f"""(float[n, 3] x, int64 trips, bool flag, float[40] table) => ({outputs})
        <float[3, 3] w = {{1, 0, 0.5, 0, 1, 0, -0.5, 0, 1}}, int64 four = {{4}}, int64 none = {{0}},
         int64 many = {{100}}, int64 endless = {{9223372036854775807}}, float top = {{40}}, bool no = {{0}},
         int64[1] zero = {{0}}, int64[1] one = {{1}}> {{
            {before}
            y{stack} = Loop({trips}, {flag}, x) <body = body (int64 i, bool go, float[] a)
                => (bool more, float[] b{entry}) {{ {body} }}>
        }}""")


def started(trips=3, flag=YES, rows=2):
    return {"x": noise(rows, 3), "trips": np.array(trips, np.int64), "flag": flag, "table": noise(40)}


COUNTING = (
    """more = Identity(go) p = MatMul(a, w) k = Cast<to=1>(i) q = Mul(x, k) b = Add(p, q) out = Neg(a)"""
)
DOUBLING = """b = Add(a, a) out = Abs(b) peak = ReduceMax<keepdims=0>(out) more = Less(peak, top)"""
GROWING = """more = Identity(go) b = Concat<axis=0>(a, x) out = ReduceMean<keepdims=0>(b)"""
LAST_ONLY = "float[] y"


def test_a_constant_trip_count(check):
    model = looping(COUNTING, "four", '""')
    check(model, started(), started(rows=1), started(rows=5))
    assert not generalized(model, started()).program.counts


def test_a_trip_count_from_a_free_dimension(check):
    model = looping(COUNTING, "rows", '""', before="s = Shape(x) rows = Gather(s, none)")
    check(model, started(rows=1), started(rows=2), started(rows=5))


def test_a_trip_count_from_data(check):
    model = looping(COUNTING, outputs=LAST_ONLY)
    check(model, started(3), started(0), started(-2), started(7, rows=1), started(3, NO))


def test_a_trip_count_from_data_specialises_scan_outputs(check):
    check(looping(COUNTING), started(3), started(3, rows=4))
    assert list(generalized(looping(COUNTING), started()).pinned_values) == ["trips"]


def test_scan_outputs_are_cut_to_the_steps_that_ran(check):
    model = looping(DOUBLING, "many")
    check(model, started(), started(rows=7), started() | {"x": np.full((2, 3), 30, np.float32)})


@pytest.mark.parametrize("trips", ['""', "endless"])
def test_a_loop_that_only_its_condition_ends(check, trips):
    check(looping(DOUBLING, trips, outputs=LAST_ONLY), started(), started(flag=NO), started(rows=6))


@pytest.mark.parametrize(("trips", "flag"), [("none", '""'), ("four", "no"), ("four", "flag")])
def test_a_loop_of_no_steps(run, trips, flag):
    feeds = started(flag=NO)
    ((last, stack),) = run(looping(COUNTING, trips, flag), [feeds])
    np.testing.assert_array_equal(last, feeds["x"])
    assert stack.shape == (0, 2, 3)


def test_indices_are_checked_in_the_steps_that_run(check):
    body = "more = Identity(go) entry = Gather(table, i) b = Add(a, entry) out = Identity(b)"
    model = looping(body, outputs=LAST_ONLY)
    check(model, started(40), started(0))
    with pytest.raises(InputError, match="Gather node 'entry': an index is out of range"):
        check(model, started(41))


def test_a_failed_check_ends_an_endless_loop(check):
    body = "entry = Gather(table, i) more = Less(entry, top) b = Add(a, entry) out = Identity(b)"
    with pytest.raises(InputError, match="an index is out of range"):
        check(looping(body, '""', outputs=LAST_ONLY), started())


def test_invariant_work_is_left_outside_and_weights_stay_constant(check):
    body = "more = Identity(go) e = Exp(x) v = Transpose(w) p = MatMul(a, v) b = Add(p, e) out = Identity(b)"
    model = looping(body, "four", '""')
    check(model, started())
    (loop,) = procedures_of(model, started())
    assert isinstance(loop, Repetition) and loop.operands[-1].name == "e"
    assert [origin.operator for origin in loop.body.origins.values()] == ["MatMul", "Add"]
    sources = {x.name: type(x) for x in topological_order(loop.body.outputs)}
    assert (sources["v"], sources["e"]) == (Constant, Placeholder)


def test_half_precision_is_carried_and_stacked(check):
    model = parsed("""(float16[3] s, float16[t, 3] x) => (float16[] y, float16[] all) {
        y, all = Scan(s, x) <num_scan_inputs=1, body = body (float16[3] a, float16[3] u)
            => (float16[3] b, float16[3] out) { b = Max(a, u) out = Identity(a) }>
    }""")
    check(model, {"s": noise(3).astype(np.float16), "x": noise(5, 3).astype(np.float16)})


def test_carried_values_may_swap_or_stay(check):
    model = parsed("""(float[n] x, float[n] z, int64 trips) => (float[] p, float[] q, int64[] s) {
        flat = Constant<value_ints=[-1]>()
        p, q, s = Loop(trips, "", x, z, flat) <body = body
            (int64 i, bool go, float[] a, float[] b, int64[] shape)
            => (bool more, float[] c, float[] d, int64[] same) {
                more = Identity(go) c = Identity(b) d = Reshape(a, shape) same = Identity(shape)
            }>
    }""")
    check(model, *({"x": noise(4), "z": noise(4, seed=1), "trips": np.array(n)} for n in (1, 2, 3)))


@pytest.mark.parametrize(
    "body",
    [
        GROWING,
        """more = Identity(go) start = Unsqueeze(i, zero) end = Add(start, start)
           part = Slice(table, start, end) out = ReduceSum<keepdims=0>(part) b = Add(a, out)""",
        """more = Identity(go) two = Constant<value_int=2>() odd = Mod(i, two) axis = Unsqueeze(odd, zero)
           total = ReduceSum(a, axis) b = Sub(a, total) out = Identity(b)""",
    ],
    ids=["what is carried grows", "a length depends on the step", "an axis depends on the step"],
)
def test_shapes_may_depend_on_the_step(check, body):
    check(looping(body, "four", '""'), started(), started(rows=3))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (looping(GROWING, "many", '""'), r"more than 64 steps.* changes from \[n, 3\] to \[2\*n, 3\]"),
        (looping(DOUBLING, "endless"), "its scan outputs have no bound"),
    ],
    ids=["too long", "no bound"],
)
def test_an_irregular_loop_is_left_to_the_host(model, cause):
    with pytest.raises(NeedsHostError, match=f"Loop node 'y': .*{cause}"):
        generalized(model, started(rows=20))
    assert_matches(run_native, model, [started(rows=20)])


def test_a_small_input_that_the_steps_work_on_is_not_specialised():
    body = "b = Concat<axis=0>(a, x) out = ReduceSum<keepdims=0>(b) more = Less(out, top)"
    with pytest.raises(NeedsHostError, match="its condition depends on the data"):
        generalized(looping(body, "four", '""'), started(rows=2))


def test_a_fault_in_a_body_is_blamed_on_its_node():
    model = looping("more = Identity(go) b = Add(a, table) out = Identity(b)", outputs=LAST_ONLY)
    with pytest.raises(ModelError, match=r"Loop node 'y': Add node 'b': shapes \[2, 3\] and \[40\]"):
        generalized(model, started())


NESTED = looping(
    """more = Identity(go)
    b = Loop(i, "", a) <body = inner (int64 j, bool on, float[] c) => (bool again, float[] d)
    <int64 two = {2}> {
        again = Identity(on) sum = Add(i, j) rest = Mod(sum, two) odd = Cast<to=9>(rest)
        d = If(odd) <
            then_branch = odd () => (float[] t) <float half = {0.5}> { m = MatMul(c, w) t = Mul(m, half) },
            else_branch = even () => (float[] f) { e = Gather(table, sum) g = Add(c, e) f = Add(g, x) }>
    }>
    out = Sub(b, a)""",
    "four",
    '""',
)


def test_control_flow_nests_and_captures_at_any_depth(check):
    check(NESTED, started(), started(rows=5))
    (outer,) = procedures_of(NESTED, started())
    assert isinstance(outer, Repetition)


def test_counts_within_bodies(check):
    """The inner loop's scan output has a length of its own at each step, in one branch only."""
    body = """more = Identity(go) b = Add(a, a)
        found = If(flag) <else_branch = no () => (float[] f) { f = Unsqueeze(a, zero) },
            then_branch = yes () => (float[] t) {
                last, t = Loop(many, "", a) <body = inner (int64 j, bool on, float[] c)
                    => (bool again, float[] d, float[] e) {
                        d = Add(c, c) e = Abs(d) peak = ReduceMax<keepdims=0>(e) again = Less(peak, top)
                    }>
            }>
        out = ReduceSum<keepdims=0>(found, zero)"""
    model = looping(body, "four", '""')
    check(model, started(), started(flag=NO), started(rows=4))
    (outer,) = procedures_of(model, started())
    assert outer.body.counts


def test_bodies_are_printed():
    graph = format_graph(read_model(NESTED))
    assert "\n    body:\n        input i: int64[]" in graph and f"\n{' ' * 24}m = MatMul(c, w" in graph
    tensors = format_program(generalized(NESTED, started()).program)
    assert tensors.count("= repetition(") == 2 and "if_true:" in tensors


SCAN_BODY = """body = body (float[3] a, float[3] u, float[3] v) => (float[3] b, float[3] p, float[3] q) {
    m = Mul(a, u) b = Add(m, v) p = Identity(b) q = Sub(u, v)
}"""


@pytest.mark.parametrize(
    "attributes",
    [
        "scan_input_axes=[0, 1]",
        "scan_input_axes=[-2, -1], scan_input_directions=[1, 0], scan_output_directions=[0, 1]",
        "scan_input_axes=[0, 1], scan_output_axes=[1, -1], scan_output_directions=[1, 0]",
    ],
)
def test_scan(check, attributes):
    model = parsed(f"""(float[3] s, float[t, 3] x, float[3, t] z) => (float[] y, float[] ps, float[] qs) {{
        y, ps, qs = Scan(s, x, z) <num_scan_inputs=2, {attributes}, {SCAN_BODY}>
    }}""")
    check(model, *({"s": noise(3), "x": noise(t, 3), "z": noise(3, t, seed=1)} for t in (1, 2, 6)))


def batched_scan(lengths, directions="[0, 0]"):
    return parsed(
        f"""(int64[n] lengths, float[n, 3] s, float[n, t, 3] x, float[n, t, 3] z)
            => (float[] y, float[] ps, float[] qs) {{
            y, ps, qs = Scan({lengths}, s, x, z) <num_scan_inputs=2, directions={directions}, {SCAN_BODY}>
        }}""",
        opset=8,
    )


def samples(*lengths, longest=4):
    shape = len(lengths), longest, 3
    return {
        "lengths": integers(*lengths),
        "s": noise(len(lengths), 3),
        "x": noise(*shape),
        "z": noise(*shape, seed=1),
    }


@pytest.mark.parametrize("lengths", ["lengths", '""'])
@pytest.mark.parametrize("directions", ["[0, 0]", "[1, 0]"])
def test_scan_of_opset_8(check, lengths, directions):
    check(batched_scan(lengths, directions), samples(4, 1, 3), samples(2, longest=2))


def test_the_lengths_of_a_scan_are_checked(check):
    with pytest.raises(InputError, match="Scan node 'y': a sequence length is negative, or longer"):
        check(batched_scan("lengths"), samples(4, 5))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("Scan(s, x, z) <num_scan_inputs=2", "its inputs differ in length"),
        ("Scan(s, x, x) <num_scan_inputs=4", "it cannot scan 4 of its 3 inputs"),
        ("Scan(s, x) <num_scan_inputs=1", "its body must take 2 inputs"),
        ("Scan(s, x, x) <num_scan_inputs=2, scan_input_axes=[0]", "attribute 'scan_input_axes' must have 2"),
        ("Scan(s, x, x) <num_scan_inputs=2, scan_output_axes=[0, 2]", "axis 2 is out of range"),
        ("Loop(s, s, s) <unused=0", "its body must give 4 outputs"),
    ],
)
def test_inconsistent_nodes_are_refused(call, cause):
    model = parsed(f"""(float[3] s, float[2, 3] x, float[4, 3] z) => (float[] y, float[] qs) {{
        y, ps, qs = {call}, {SCAN_BODY}>
    }}""")
    with pytest.raises(ModelError, match=f"node 'y': {cause}"):
        generalized(model, {"s": noise(3), "x": noise(2, 3), "z": noise(4, 3)})
