"""A test that takes `tflite` is a script that must run unchanged on LiteRT and on togi."""

import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from support.files import shared_file
from support.graphs import noise
from support.tflite_files import options
from support.tflite_graphs import File, account, counted_lookup, running_sum

import togi.compat.tflite as drop_in

WEIGHTS, BIAS, X = noise(2, 3), np.float32([1, -1]), noise(1, 3)


@pytest.fixture(params=[litert, drop_in], ids=["litert", "togi"])
def tflite(request):
    return request.param


@pytest.fixture(autouse=True)
def one_cache(tmp_path_factory, monkeypatch, private_cache):
    monkeypatch.setenv("TOGI_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "interpreter_cache"))


def dense(rows=-1):
    """Tensor 0 is the input, 1 lies between the operators, 2 and 3 are constants and 4 is the output."""
    file = File()
    main = file.main
    x, inner = main.input((rows, 3), name="x"), main.tensor((rows, 2), name="inner")
    main.add("FULLY_CONNECTED", [x, WEIGHTS, BIAS], inner, options("FullyConnected"))
    y = main.add("ABS", [inner], main.tensor((rows, 2), name="y"))
    main.gives(y).sign("serving_default", {"features": x}, {"scores": y})
    return file


def expected(x):
    return abs(x @ WEIGHTS.T + BIAS)


def one_operator(kind, inputs, output, settings=None):
    file = File()
    operands = [file.main.input(*each) for each in inputs]
    file.main.gives(file.main.add(kind, operands, file.main.tensor(*output), settings))
    return file


def allocated(tflite, file, **settings):
    interpreter = tflite.Interpreter(model_content=file.content(), **settings)
    interpreter.allocate_tensors()
    return interpreter


def infer(interpreter, *inputs):
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def test_the_usual_script(tflite, tmp_path):
    interpreter = tflite.Interpreter(model_path=str(dense().write(tmp_path / "net.tflite")), num_threads=2)
    interpreter.allocate_tensors()
    first, second = infer(interpreter, X), infer(interpreter, np.asfortranarray(2 * X))
    assert_allclose(first, expected(X), rtol=1e-5, strict=True)
    assert_allclose(second, expected(2 * X), rtol=1e-5)


def test_an_input_is_copied_and_stays_set(tflite):
    interpreter, x = allocated(tflite, dense()), X.copy()
    interpreter.set_tensor(np.int32(0), x)
    x[:] = 0
    interpreter.allocate_tensors()
    for _ in range(2):
        interpreter.invoke()
        assert_allclose(interpreter.get_tensor(4), expected(X), rtol=1e-5)
    assert_array_equal(interpreter.get_tensor(0), X)


def test_views_write_inputs_and_read_outputs_but_may_not_be_kept(tflite):
    interpreter = allocated(tflite, dense())
    x, y = interpreter.tensor(0), interpreter.tensor(4)
    x()[0] = X[0]
    interpreter.invoke()
    row = y()[0]
    assert_allclose(row, expected(X)[0], rtol=1e-5)
    for call in interpreter.invoke, interpreter.allocate_tensors:
        with pytest.raises(RuntimeError, match="at least 1 reference to internal data"):
            call()
    del row
    interpreter.invoke()


@pytest.mark.parametrize("rows", [-1, 1], ids=["free", "fixed"])
def test_resizing_shows_in_the_details_before_an_inference(tflite, rows):
    interpreter = allocated(tflite, dense(rows))
    for count in 4, 2, 1:
        interpreter.resize_tensor_input(0, [count, 3])
        assert interpreter.get_input_details()[0]["shape"].tolist() == [count, 3]
        interpreter.allocate_tensors()
        assert interpreter.get_output_details()[0]["shape"].tolist() == [count, 2]
        assert_allclose(infer(interpreter, noise(count, 3)), expected(noise(count, 3)), rtol=1e-5)


def test_a_strict_resize_changes_only_free_dimensions(tflite):
    interpreter = allocated(tflite, dense())
    interpreter.resize_tensor_input(0, (5, 3), strict=True)
    with pytest.raises(RuntimeError):
        interpreter.resize_tensor_input(0, (5, 6), strict=True)


@pytest.mark.filterwarnings("ignore:Warning. Enabling")
def test_constants_can_be_read_and_inner_tensors_on_request(tflite):
    interpreter = allocated(tflite, dense(), experimental_preserve_all_tensors=True)
    infer(interpreter, X)
    assert_array_equal(interpreter.get_tensor(2), WEIGHTS, strict=True)
    assert_allclose(interpreter.get_tensor(1), X @ WEIGHTS.T + BIAS, rtol=1e-5)


def test_an_input_may_decide_the_shape_of_an_output(tflite):
    interpreter = allocated(tflite, one_operator("RESHAPE", [((6,),), ((2,), np.int32)], ((-2, -3),)))
    for shape in (2, 3), (6, 1):
        assert_array_equal(
            infer(interpreter, noise(6), np.int32(shape)), noise(6).reshape(shape), strict=True
        )
        assert interpreter.get_output_details()[0]["shape"].tolist() == [*shape]


def test_the_data_may_decide_the_shape_of_an_output(tflite):
    interpreter = allocated(tflite, one_operator("WHERE", [((4,), bool)], ((-4, 1), np.int64)))
    for mask in np.bool_([1, 0, 1, 1]), np.bool_([0, 1, 0, 0]):
        assert_array_equal(infer(interpreter, mask), np.argwhere(mask), strict=True)


def test_strings_go_in_as_text_and_come_out_as_bytes(tflite):
    file = one_operator("GATHER", [((3,), bytes), ((2,), np.int32)], ((2,), bytes), options("Gather"))
    words = infer(allocated(tflite, file), np.array(["a", "café", "c"]), np.int32([1, 0]))
    assert words.tolist() == ["café".encode(), b"a"]


def test_complex_numbers_are_numpys(tflite):
    interpreter = allocated(tflite, one_operator("IMAG", [((2,), np.complex64)], ((2,),)))
    assert_array_equal(infer(interpreter, np.complex64([1 + 2j, 3 - 4j])), [2, -4])


def test_a_scalar_input_takes_a_numpy_scalar(tflite):
    assert infer(allocated(tflite, one_operator("NEG", [((),)], ((),))), np.float32(2)) == -2


def test_resource_variables_belong_to_one_interpreter_and_outlast_a_reset(tflite):
    first, second, ones = allocated(tflite, running_sum()), allocated(tflite, running_sum()), np.ones(3, "f")
    assert [infer(first, ones)[0] for _ in range(2)] == [2, 3]
    first.reset_all_variables()
    assert (infer(first, ones)[0], infer(second, ones)[0]) == (4, 2)


def test_variable_tensors_are_kept_read_written_and_cleared(tflite):
    file = File()
    main = file.main
    x, hidden = main.input((1, 2)), main.tensor((1, 2), isVariable=True)
    identity = np.eye(2, dtype=np.float32)
    main.gives(main.add("RNN", [x, identity, identity, np.zeros(2, "f"), hidden], None, options("RNN")))
    interpreter, step = allocated(tflite, file), np.float32([[1, 2]])
    assert [infer(interpreter, step).tolist() for _ in range(2)] == [[[1, 2]], [[2, 4]]]
    assert interpreter.get_tensor(hidden).tolist() == [[2, 4]]
    interpreter.set_tensor(hidden, np.float32([[10, 20]]))
    assert infer(interpreter, step).tolist() == [[11, 22]]
    interpreter.reset_all_variables()
    assert infer(interpreter, step).tolist() == [[1, 2]]


def test_signatures_share_variables_and_resize_themselves(tflite):
    interpreter = tflite.Interpreter(model_content=account().content())
    assert interpreter.get_signature_list() == {
        "balance": {"inputs": ["fee", "rate"], "outputs": ["value"]},
        "deposit": {"inputs": ["amounts"], "outputs": ["paid", "total"]},
    }
    deposit, balance = (interpreter.get_signature_runner(key) for key in ("deposit", "balance"))
    assert_equal(deposit(amounts=np.float32([1, 2])), {"paid": [3], "total": [8]})
    assert_equal(deposit(amounts=np.float32([1, 2, 4])), {"paid": [7], "total": [15]})
    assert_equal(balance(rate=np.float32([2]), fee=np.float32([1])), {"value": [29]})
    assert deposit.get_input_details()["amounts"]["shape"].tolist() == [3]
    assert balance.get_output_details()["value"]["dtype"] is np.float32
    assert interpreter.num_subgraphs() == 3


def test_the_only_signature_needs_no_key(tflite):
    runner = tflite.Interpreter(model_content=dense().content()).get_signature_runner()
    assert_allclose(runner(features=X)["scores"], expected(X), rtol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model_path": "absent.tflite"},
        {"model_content": b"not a model"},
        {"model_content": dense().content()[:100]},
        {"model_content": dense().content(), "model_path": "net.tflite"},
        {"model_content": dense().content(), "num_threads": 0},
        {"model_content": dense().content(), "num_threads": "2"},
    ],
    ids=["nothing", "absent", "foreign", "truncated", "both", "no threads", "threads as text"],
)
def test_what_cannot_be_opened_is_a_value_error(tflite, settings):
    with pytest.raises(ValueError):
        tflite.Interpreter(**settings)


def resized(interpreter, shape):
    interpreter.resize_tensor_input(0, shape)
    return interpreter


MISTAKES = {
    "type": (lambda i: i.set_tensor(0, X.astype(float)), ValueError, "FLOAT64 but expected type FLOAT32"),
    "list": (lambda i: i.set_tensor(0, [[1, 2, 3]]), ValueError, "INT64 but expected type FLOAT32"),
    "rank": (lambda i: i.set_tensor(0, X[0]), ValueError, "Cannot set tensor: Dimension mismatch"),
    "shape": (lambda i: i.set_tensor(0, noise(2, 3)), ValueError, "Cannot set tensor: Dimension mismatch"),
    "set index": (lambda i: i.set_tensor(99, X), ValueError, "Invalid tensor index 99"),
    "get index": (lambda i: i.get_tensor(99), ValueError, "Invalid tensor index 99"),
    "view index": (lambda i: i.tensor(99)(), ValueError, "Invalid tensor index 99"),
    "subgraph": (lambda i: i.get_tensor_details(5), ValueError, "(?i)subgraph.index"),
    "not allocated again": (lambda i: resized(i, (2, 3)).invoke(), RuntimeError, "(?i)invoke"),
    "unfit size": (lambda i: resized(i, (1, 4)).allocate_tensors(), RuntimeError, "."),
    "nested size": (lambda i: resized(i, [[1, 3]]), ValueError, "Shape should be 1D"),
    "key": (lambda i: i.get_signature_runner("absent"), ValueError, "Invalid signature_key"),
    "input name": (lambda i: i.get_signature_runner()(x=X), ValueError, "(?i)input"),
    "no inputs": (lambda i: i.get_signature_runner()(), ValueError, "(?i)input"),
    "input type": (lambda i: i.get_signature_runner()(features=X > 0), ValueError, "Cannot set tensor"),
}


@pytest.mark.parametrize(("mistake", "kind", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_raises_the_same_exception(tflite, mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake(allocated(tflite, dense()))


def test_nothing_is_set_read_or_run_before_allocation(tflite):
    interpreter = tflite.Interpreter(model_content=dense().content())
    with pytest.raises(ValueError, match="Tensor is unallocated"):
        interpreter.set_tensor(0, X)
    with pytest.raises(ValueError, match="Tensor data is null"):
        interpreter.get_tensor(4)
    with pytest.raises(RuntimeError, match="not ready"):
        interpreter.invoke()


def test_an_index_out_of_range_fails_the_inference(tflite):
    with pytest.raises(RuntimeError, match=r"(?i)index|indices"):
        infer(allocated(tflite, counted_lookup()), np.int32([3]))


def test_an_unknown_operator_fails_the_allocation(tflite):
    file = one_operator("CUSTOM", [((2,),)], ((2,),))
    file.model.operatorCodes[0].customCode = "Mystery"
    with pytest.raises(RuntimeError, match="Mystery"):
        allocated(tflite, file)


def test_a_missing_delegate_raises_what_scripts_catch():
    with pytest.raises(OSError, match="libabsent"):
        drop_in.experimental.load_delegate("libabsent.so.1")


@pytest.mark.parametrize("name", ["lstm_mnist_int8", "blazeface_front_fp16", "mlperf_tiny_kws_dynamic_range"])
def test_the_details_of_real_models_are_litert_s(name):
    ours, theirs = (m.Interpreter(str(shared_file(f"tflite/{name}.tflite"))) for m in (drop_in, litert))
    for method in "get_input_details", "get_output_details", "get_tensor_details", "get_signature_list":
        with np.printoptions(threshold=sys.maxsize):  # The text also tells types apart.
            assert repr(getattr(ours, method)()) == repr(getattr(theirs, method)())


@pytest.mark.slow
def test_the_reference_resolver_gives_litert_s_bytes_from_call_to_call():
    path, results = str(shared_file("tflite/lstm_mnist_int8.tflite")), []
    pictures = np.random.default_rng(0).integers(-128, 128, (3, 1, 28, 28), np.int8)
    for module in drop_in, litert:
        interpreter = module.Interpreter(
            path, experimental_op_resolver_type=module.OpResolverType.BUILTIN_REF
        )
        interpreter.allocate_tensors()
        results.append([infer(interpreter, picture) for picture in pictures])
    assert_array_equal(*results, strict=True)


def test_a_model_in_the_cache_needs_neither_the_compiler_nor_litert(tmp_path):
    allocated(drop_in, dense(1))
    script = f"""if True:
        import sys, togi.compat.tflite as tflite
        interpreter = tflite.Interpreter({str(dense(1).write(tmp_path / "net.tflite"))!r})
        interpreter.allocate_tensors()
        interpreter.invoke()
        assert not {{"onnx", "llvmlite", "ai_edge_litert"}} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], check=True)
