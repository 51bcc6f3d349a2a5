"""Control flow, variables and tables against LiteRT, over several calls, in togi and as converted ONNX."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support.peers import onnxruntime_runner
from support.tflite_files import options, schema
from support.tflite_graphs import RESOURCE, File, Graph, counted_lookup, ever_longer, initialiser, running_sum

import togi
from togi.frontends import give_state_defaults, read_model, variables
from togi.interchange import read_standard

ONE = np.int32([1])


def floats(*values):
    return np.float32(values)


def function(file, shapes, body):
    """A subgraph whose inputs have these shapes and types, and which gives what `body` makes of them."""
    graph = Graph(file)
    return graph.gives(*body(graph, *(graph.input(*shape) for shape in shapes)))


def branch(graph, condition, arguments, outputs, if_true, if_false):
    settings = options("If", thenSubgraphIndex=if_true.index, elseSubgraphIndex=if_false.index)
    return graph.add("IF", [condition, *arguments], outputs, settings)


def less(graph, left, right):
    return graph.add("LESS", [left, right], graph.tensor((1,), bool))


def counted_loop(file, graph, limit, carried, shapes, step):
    """`carried` after `limit` rounds of `step`."""
    shapes = [((1,), np.int32), ((1,), np.int32), *shapes]
    test = function(file, shapes, lambda g, i, n, *_: [less(g, i, n)])
    body = function(file, shapes, lambda g, i, n, *rest: [g.add("ADD", [i, ONE]), n, *step(g, i, *rest)])
    settings = options("While", condSubgraphIndex=test.index, bodySubgraphIndex=body.index)
    outputs = [graph.tensor(*shape) for shape in shapes]
    return graph.add("WHILE", [np.int32([0]), limit, *carried], outputs, settings)[2:]


def increase(graph, handle, amount):
    graph.assign(handle, graph.add("ADD", [graph.read(handle, (2,)), amount]))
    return []


def plain_if():
    file, pair = File(), [((2,),), ((2,),)]
    main = file.main
    flag, x = main.input((1,), bool), main.input((2,))
    arms = (
        function(file, pair, lambda g, a, b, kind=kind: [g.add(kind, [a, b]), a]) for kind in ("ADD", "MUL")
    )
    main.gives(*branch(main, flag, [x, floats(3, 4)], [main.like(x), main.like(x)], *arms))
    return file, [(np.array([flag]), floats(1, 2)) for flag in (True, False)]


def constant_if():
    file = File()
    x = file.main.input((2,))
    arms = (function(file, [((2,),)], lambda g, a, kind=kind: [g.add(kind, [a])]) for kind in ("NEG", "ABS"))
    file.main.gives(branch(file.main, np.array([False]), [x], file.main.like(x), *arms))
    return file, [(floats(-1, 2),)]


def if_of_two_lengths():
    file = File()
    main = file.main
    flag, x = main.input((1,), bool), main.input((2,))
    doubled = function(
        file,
        [((2,),)],
        lambda g, a: [g.add("CONCATENATION", [a, a], g.tensor((4,)), options("Concatenation"))],
    )
    negated = function(file, [((2,),)], lambda g, a: [g.add("NEG", [a])])
    main.gives(branch(main, flag, [x], main.tensor((-1,)), doubled, negated))
    return file, [(np.array([flag]), floats(1, 2)) for flag in (True, False)]


def quantised_if():
    file, codes = File(), ((4,), np.int8, None, 0.5, 3)
    main = file.main
    flag, x = main.input((1,), bool), main.input(*codes)
    arms = (function(file, [codes], lambda g, a, kind=kind: [g.add(kind, [a, a])]) for kind in ("ADD", "SUB"))
    main.gives(branch(main, flag, [x], main.like(x), *arms))
    return file, [(np.array([flag]), np.int8([-100, 3, 20, 90])) for flag in (True, False)]


def case():
    file = File()
    main = file.main
    index, x = main.input((), np.int32), main.input((2,))
    arms = [
        function(file, [((2,),)], lambda g, a, k=kind: [g.add(k, [a])]) for kind in ("NEG", "ABS", "SQUARE")
    ]
    settings = schema.StablehloCaseOptionsT(branchSubgraphIndices=[arm.index for arm in arms])
    main.gives(main.add("STABLEHLO_CASE", [index, x], main.like(x), settings))
    return file, [(np.array(n, np.int32), floats(-2, 3)) for n in (0, 1, 2, 7, -1)]


def loop_with_weights(rows=1):
    file, shapes = File(), [((rows, 2),), ((2, 2),)]
    main = file.main
    limit, x = main.input((1,), np.int32), main.input((rows, 2))

    def step(g, _, h, weights):
        return [g.add("FULLY_CONNECTED", [h, weights, -1], None, options("FullyConnected")), weights]

    main.gives(counted_loop(file, main, limit, [x, floats([1, 1], [1, 0])], shapes, step)[0])
    return file, [(np.int32([n]), floats([1, 0])) for n in (5, 0, 1)]


def loop_of_free_batch():
    return loop_with_weights(-1)[0], [(np.int32([4]), np.ones((n, 2), np.float32)) for n in (1, 3, 2)]


def nested_loops():
    file, shapes = File(), [((2,),)]
    main = file.main
    limit, x = main.input((1,), np.int32), main.input((2,))

    def outer(g, i, value):
        return counted_loop(file, g, i, [value], shapes, lambda h, _, v: [h.add("ADD", [v, floats(1, 2)])])

    main.gives(*counted_loop(file, main, limit, [x], shapes, outer))
    return file, [(np.int32([n]), floats(0, 1)) for n in (4, 1)]


def growing_loop(limit=None):
    file = File()
    main = file.main
    steps, x = main.input((1,), np.int32) if limit is None else limit, main.input((1,))

    def step(g, _, value):
        return [g.add("CONCATENATION", [value, floats(7)], g.tensor((-1,)), options("Concatenation"))]

    main.gives(*counted_loop(file, main, steps, [x], [((-1,),)], step))
    return file, [(np.int32([n]), floats(1)) for n in (3, 0, 5)]


def growing_loop_of_known_length():
    return growing_loop(np.int32([3]))[0], [(floats(1),)]


def accumulator():
    return running_sum(), [(floats(1, 0, -1),)] * 3


def computed_initial_value():
    file = File()
    main, start = file.main, Graph(file)
    start.assign(start.handle("v"), start.add("SQUARE", [floats(2, 3)]))
    x = main.input((2,))
    main.call_once(start)
    increase(main, handle := main.handle("v"), x)
    main.gives(main.read(handle, (2,)))
    return file, [(floats(1, 1),)] * 3


def variable_in_branches():
    """One branch gets the handle as an argument, and the other makes its own. Neither has an output."""
    file, shapes = File(), [((), RESOURCE), ((2,),)]
    main = file.main
    flag, x = main.input((1,), bool), main.input((2,))
    main.call_once(initialiser(file, a=floats(1, 2), b=floats(10, 20)))
    a, b = main.handle("a"), main.handle("b")
    other = function(file, shapes, lambda g, _, amount: increase(g, g.handle("b"), amount))
    branch(main, flag, [a, x], [], function(file, shapes, increase), other)
    main.gives(main.read(a, (2,)), main.read(b, (2,)))
    return file, [(np.array([flag]), floats(1, 3)) for flag in (True, False, False, True)]


def variable_in_loop():
    file = File()
    main = file.main
    limit = main.input((1,), np.int32)
    main.call_once(initialiser(file, total=floats(0, 1), step=floats(2, 3)))
    total = main.handle("total")

    def step(g, _, handle):
        increase(g, handle, g.read(g.handle("step"), (2,)))
        return [handle]

    counted_loop(file, main, limit, [total], [((), RESOURCE)], step)
    main.gives(main.read(total, (2,)))
    return file, [(np.int32([n]),) for n in (2, 0, 3)]


def delay_line():
    file, codes = File(), {"scale": 0.1, "zero_point": -5}
    main, start = file.main, Graph(file)
    start.assign(start.handle("past"), start.constant(np.int8([-5, 7, 9]), **codes))
    x = main.input((3,), np.int8, **codes)
    main.call_once(start)
    past = main.read(handle := main.handle("past"), (3,), np.int8, **codes)
    main.gives(main.add("ADD", [past, x]))
    main.assign(handle, x)
    return file, [(np.int8([n, 2 * n, -n]),) for n in (1, 20, 3)]


def variable_as_a_size():
    return ever_longer(), [(floats(4),)] * 3


def lookup(keys, values, default, queries):
    file = File()
    main, start = file.main, Graph(file)
    types = [bytes if x.dtype.kind == "S" else x.dtype for x in (keys, values)]
    codes = [schema.TensorType.STRING if dtype is bytes else schema.TensorType.INT64 for dtype in types]
    settings = options("Hashtable", tableId=1, keyDtype=codes[0], valueDtype=codes[1])
    filled, table = (g.add("HASHTABLE", [], g.tensor((1,), RESOURCE), settings) for g in (start, main))
    start.add("HASHTABLE_IMPORT", [filled, keys, values], [])
    x = main.input(queries.shape, types[0])
    main.call_once(start)
    found = main.add("HASHTABLE_FIND", [table, x, default], main.tensor(queries.shape, types[1]))
    main.gives(found, main.add("HASHTABLE_SIZE", [table], main.tensor((1,), np.int64)))
    return file, [(queries,)]


def words_to_numbers():
    keys = np.array([b"to", b"be", "café".encode(), b"to"])
    return lookup(keys, np.int64([4, 5, 6, 7]), np.int64([-1]), np.array(["be", "or", "café", "to"], object))


def numbers_to_words():
    return lookup(np.int64([9, 2]), np.array([b"nine", b"two"]), np.array([b"?"]), np.int64([[2, 3], [9, 2]]))


CASES = [
    *(plain_if, constant_if, if_of_two_lengths, quantised_if, case),
    *(loop_with_weights, loop_of_free_batch, nested_loops, growing_loop, growing_loop_of_known_length),
    *(accumulator, computed_initial_value, variable_in_branches, variable_in_loop, delay_line),
    *(variable_as_a_size, words_to_numbers, numbers_to_words),
]


def litert_results(content, calls):
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    for inputs in calls:
        pairs = [(d["index"], x) for d, x in zip(interpreter.get_input_details(), inputs, strict=True)]
        for index, array in pairs:
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()
        for index, array in pairs:
            interpreter.set_tensor(index, array.astype(str) if array.dtype == object else array)
        interpreter.invoke()
        outputs = (interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details())
        yield [np.char.decode(y.astype(bytes)) if y.dtype == object else y for y in outputs]


def assert_same(actual, expected):
    assert [(y.shape, y.tolist()) for y in actual] == [(y.shape, y.tolist()) for y in expected]


@pytest.mark.parametrize("build", CASES)
def test_each_call_matches_litert(build):
    file, calls = build()
    model = togi.compile(file.content(), threads=1)
    for inputs, expected in zip(calls, litert_results(file.content(), calls), strict=True):
        names = (spec.name for spec in model.inputs)
        assert_same(model.run(dict(zip(names, inputs, strict=True))).values(), expected)


@pytest.mark.parametrize("build", CASES)
def test_converted_model_matches_litert_when_its_state_is_fed_back(build):
    file, calls = build()
    model = read_standard(file.content())
    give_state_defaults(model.graph)
    onnx.checker.check_model(ir.to_proto(model), full_check=True)
    run, state = onnxruntime_runner(model), {}
    for inputs, expected in zip(calls, litert_results(file.content(), calls), strict=True):
        results = run({value.name: x for value, x in zip(model.graph.inputs, inputs, strict=False)} | state)
        state = {
            name.replace("next_state", "state"): y for name, y in results.items() if "next_state" in name
        }
        assert_same(list(results.values())[: len(expected)], expected)


@pytest.mark.parametrize("kind", ["ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE"])
def test_the_cases_hold_the_operators_that_the_writer_adds(kind):
    codes = [code.builtinCode for code in accumulator()[0].model.operatorCodes]
    assert getattr(schema.BuiltinOperator, kind) in codes


def test_a_variable_that_is_only_read_is_a_constant():
    names = [variable.name for variable in variables(read_model(variable_in_loop()[0].content()))]
    assert names == ["resource/total"]


def test_a_variable_that_is_written_before_it_is_read_may_have_any_shape():
    file = File()
    x, handle = file.main.input((-1,)), file.main.handle("scratch")
    file.main.assign(handle, x)
    file.main.gives(file.main.read(handle, (-1,)))
    model = togi.compile(file.content())
    assert [model(np.ones(n, np.float32)).size for n in (1, 3)] == [1, 3]


def test_a_variable_that_grows_is_refused():
    file = File()
    main = file.main
    x, handle = main.input((1,)), main.handle("log")
    longer = main.add(
        "CONCATENATION", [main.read(handle, (-1,)), x], main.tensor((-1,)), options("Concatenation")
    )
    main.assign(handle, longer)
    main.gives(longer)
    with pytest.raises(togi.UnsupportedError, match=r"resource/log.*must keep its shape.*\[1\] to \[2\]"):
        togi.compile(file.content())


def test_a_subgraph_that_calls_itself_is_refused():
    file = File()
    flag = file.main.input((1,), bool)
    file.main.gives(branch(file.main, flag, [flag], file.main.like(flag), file.main, file.main))
    with pytest.raises(togi.UnsupportedError, match="a subgraph that calls itself"):
        togi.compile(file.content())


@pytest.mark.parametrize(("field", "value"), [("thenSubgraphIndex", 9), ("elseSubgraphIndex", -1)])
def test_a_missing_subgraph_is_damage(field, value):
    file, _ = plain_if()
    setattr(file.model.subgraphs[0].operators[0].builtinOptions, field, value)
    with pytest.raises(togi.ModelError, match=f"subgraph {value}"):
        togi.compile(file.content())


def test_an_unsupported_operator_in_a_body_is_named():
    file = counted_lookup()
    file.model.operatorCodes[0].builtinCode = file.model.operatorCodes[0].deprecatedBuiltinCode = 51
    with pytest.raises(togi.UnsupportedError, match="DELEGATE"):
        togi.compile(file.content())
