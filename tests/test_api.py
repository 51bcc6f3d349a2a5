import multiprocessing
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from support.files import shared_file
from support.peers import relative_error
from support.small_models import float_model, saved, scaling, sum_and_difference

import togi
import togi.compiler
from togi import host

X = np.arange(6, dtype=np.float32).reshape(2, 3)
FREE = ("batch", 3)
x86_only = pytest.mark.skipif(host.architecture() != "x86_64", reason="names x86-64 targets")


def rows(count):
    return np.ones((count, 3), np.float32)


def run_python(script, *arguments, prefix=()):
    command = [*prefix, sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def doubling():
    return togi.compile(scaling(), cache=False)


@pytest.fixture
def compiles(monkeypatch):
    """The shapes of every compile that the test causes."""
    seen, compile_model = [], togi.compiler.compile_model

    def recording(model, shapes, *arguments, **options):
        seen.append(shapes)
        return compile_model(model, shapes, *arguments, **options)

    monkeypatch.setattr(togi.compiler, "compile_model", recording)
    return seen


class TestCompiling:
    def test_every_kind_of_source_is_one_model(self, tmp_path, compiles):
        path = saved(scaling(), tmp_path / "net.onnx")
        for source in (path, str(path), path.read_bytes(), bytearray(path.read_bytes()), scaling()):
            assert_array_equal(togi.compile(source)(X), 2 * X)
        assert len(compiles) == 1

    @pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe")
    def test_a_pipe_is_read_once(self, tmp_path):
        pipe = tmp_path / "pipe"
        os.mkfifo(pipe)
        threading.Thread(target=pipe.write_bytes, args=[scaling().SerializeToString()], daemon=True).start()
        assert_array_equal(togi.compile(pipe)(X), 2 * X)

    @pytest.mark.parametrize(
        ("source", "cause"),
        [("absent.onnx", "does not exist"), (".", "directory"), (b"", "empty"), (None, "not NoneType")],
    )
    def test_a_bad_source_is_explained(self, source, cause):
        with pytest.raises(togi.TogiError, match=cause):
            togi.compile(source)

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ({"threads": 0}, "threads"),
            ({"threads": 1.5}, "threads"),
            ({"threads": True}, "threads"),
            ({"target": "z80"}, "z80"),
            ({"target": None}, "target"),
            ({"shapes": (1, 3)}, "must be a dict"),
            ({"shapes": {"input": (1, 3)}}, "no input named 'input'.*'x'"),
            ({"shapes": {"x": (1, 4)}}, r"\(batch, 3\), not \(1, 4\)"),
            ({"shapes": {"x": (-1, 3)}}, "negative"),
            ({"shapes": {"x": "1x3"}}, "integers"),
        ],
    )
    def test_a_bad_option_is_explained(self, options, cause):
        with pytest.raises(togi.TogiError, match=cause):
            togi.compile(scaling(shape=FREE), **options)

    def test_unsupported_operators_are_reported_before_shapes_are_known(self):
        node = helper.make_node("Levitate", ["x"], ["y"], name="lift", domain="magic")
        model = float_model([node], {"x": FREE}, {"y": FREE})
        model.opset_import.append(helper.make_opsetid("magic", 1))
        with pytest.raises(togi.UnsupportedError, match="Levitate"):
            togi.compile(model)


class TestCalling:
    def test_inputs_and_outputs_keep_the_files_order(self):
        model = togi.compile(sum_and_difference())
        assert [spec.name for spec in model.inputs + model.outputs] == ["b", "a", "sum", "difference"]
        assert_array_equal(model(3 * X, X), (4 * X, 2 * X))
        results = model.run({"a": X, "b": 3 * X})
        assert list(results) == ["sum", "difference"]
        assert_array_equal(results["difference"], 2 * X)

    def test_results_belong_to_the_caller(self, doubling):
        first = doubling(X)
        doubling(X + 1)
        assert_array_equal(first, 2 * X)

    def test_repr_shows_the_signature(self, doubling):
        assert repr(doubling) == "<togi.Model x: float32(2, 3) -> y: float32(2, 3)>"

    @pytest.mark.parametrize(
        "value",
        [
            pytest.param(np.asfortranarray(X), id="column-major"),
            pytest.param(X[::-1].copy()[::-1], id="reversed"),
            pytest.param(np.repeat(X, 2, axis=1)[:, ::2], id="strided"),
            pytest.param(np.frombuffer(X.tobytes(), np.float32).reshape(2, 3), id="read-only"),
            pytest.param(
                np.frombuffer(b" " + X.tobytes(), np.float32, offset=1).reshape(2, 3), id="unaligned"
            ),
            pytest.param(X.astype(X.dtype.newbyteorder()), id="byte-swapped"),
            pytest.param(memoryview(X), id="buffer"),
            pytest.param([[0, 1, 2], [3, 4, 5.0]], id="list"),
        ],
    )
    def test_any_memory_layout_works(self, doubling, value):
        assert_array_equal(doubling(value), 2 * X)

    @pytest.mark.parametrize(
        ("arguments", "cause"),
        [
            ((), "takes 1 positional input.*'x'.*none"),
            ((X, X), "takes 1 positional input"),
            (({"x": X},), "call `run`"),
            ((X.T,), r"'x' must have the shape \(2, 3\), not \(3, 2\)"),
            ((X.astype(np.float64),), "'x' must be float32, not float64.*astype"),
            ((X.view(np.int32),), "'x' must be float32, not int32"),
            ((None,), "not NoneType"),
            (("cat.jpg",), "not str"),
            (([[1], [1, 2]],), "'x' cannot be made an array"),
        ],
    )
    def test_a_bad_positional_input_is_explained(self, doubling, arguments, cause):
        with pytest.raises(togi.InputError, match=cause):
            doubling(*arguments)

    @pytest.mark.parametrize(
        ("inputs", "cause"),
        [
            ({}, "missing the input 'x'"),
            ({"input": X}, "no input named 'input'.*'x'"),
            ({"x": X, "extra": X}, "no input named 'extra'"),
            (X, "takes a dict"),
        ],
    )
    def test_a_bad_named_input_is_explained(self, doubling, inputs, cause):
        with pytest.raises(togi.InputError, match=cause):
            doubling.run(inputs)

    @pytest.mark.parametrize(
        ("shape", "advice"), [((8, 8, 3), r"x\[None\]"), ((1, 3, 8, 8), r"x.transpose\(0, 2, 3, 1\)")]
    )
    def test_a_picture_in_the_wrong_layout_gets_advice(self, shape, advice):
        with pytest.raises(togi.InputError, match=advice):
            togi.compile(scaling(shape=("batch", 8, 8, 3)))(np.zeros(shape, np.float32))


class TestFreeDimensions:
    def test_one_compile_at_the_first_call_serves_every_shape(self, compiles, caplog):
        model = togi.compile(scaling(shape=FREE), cache=False)
        assert (model.inputs[0].shape, compiles) == (FREE, [])
        for count in (1, 4, 1, 5000, 37):
            assert_array_equal(model(rows(count)), 2 * rows(count))
        assert (len(compiles), caplog.messages) == (1, [])

    def test_the_cache_serves_a_shape_that_it_has_not_seen(self, compiles):
        for count in (2, 9):
            assert_array_equal(togi.compile(scaling(5, shape=FREE))(rows(count)), 5 * rows(count))
        assert len(compiles) == 1

    def test_a_compile_for_an_empty_input_serves_the_others_too(self, compiles):
        model = togi.compile(scaling(shape=FREE), cache=False)
        for count in (0, 3):
            assert_array_equal(model(rows(count)), 2 * rows(count))
        assert len(compiles) == 1

    def test_threads_that_meet_a_new_shape_share_one_compile(self, compiles):
        model = togi.compile(scaling(shape=FREE), cache=False)
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(model, [X + offset for offset in range(8)]))
        assert_array_equal(results, [2 * (X + offset) for offset in range(8)])
        assert len(compiles) == 1

    def test_shapes_fixes_every_dimension_of_the_same_name(self):
        model = togi.compile(sum_and_difference(FREE), shapes={"a": [5, np.int64(3)]})
        assert {spec.shape for spec in model.inputs + model.outputs} == {(5, 3)}
        with pytest.raises(togi.InputError, match=r"\(5, 3\), not \(2, 3\)"):
            model(X, X)

    def test_dimensions_of_the_same_name_must_agree(self):
        with pytest.raises(togi.InputError, match=r"'batch'.*2 in 'b' and 1 in 'a'"):
            togi.compile(sum_and_difference(FREE))(rows(2), rows(1))

    def test_unnamed_dimensions_need_not_agree(self):
        total, _ = togi.compile(sum_and_difference((None, 3)))(rows(2), rows(1))
        assert_array_equal(total, 2 * rows(2))

    @pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be deleted")
    def test_the_file_may_be_deleted_before_the_first_call(self, tmp_path):
        path = saved(scaling(shape=FREE), tmp_path / "net.onnx")
        model = togi.compile(path)
        path.unlink()
        assert_array_equal(model(X), 2 * X)

    @pytest.mark.parametrize("external", [False, True])
    def test_an_overwritten_file_is_never_taken_for_the_original(self, tmp_path, external):
        model = togi.compile(saved(scaling(2, FREE), tmp_path / "net.onnx", external=external))
        saved(scaling(3, FREE), tmp_path / "net.onnx", external=external)
        with pytest.raises(togi.ModelError, match="has changed"):
            model(X)


class TestSaving:
    def test_a_saved_model_loads(self, doubling, tmp_path):
        doubling.save(tmp_path / "net.togi")
        loaded = togi.load(str(tmp_path / "net.togi"), threads=2)
        assert (loaded.inputs, loaded.outputs) == (doubling.inputs, doubling.outputs)
        assert_array_equal(loaded(X), 2 * X)

    @pytest.mark.parametrize("called", [False, True])
    def test_free_dimensions_stay_free(self, tmp_path, called):
        model, path = togi.compile(scaling(shape=FREE)), tmp_path / "net.togi"
        if called:
            model(rows(4))
        model.save(path)
        loaded = togi.load(path)
        assert loaded.inputs[0].shape == loaded.outputs[0].shape == FREE
        assert_array_equal(loaded(rows(7)), 2 * rows(7))
        with pytest.raises(togi.InputError, match="batch >= 1"):
            loaded(rows(0))

    def test_a_model_works_in_a_process_pool(self, doubling):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            assert_array_equal(pool.submit(doubling, X).result(), 2 * X)

    def test_a_dropped_model_is_freed_without_the_cycle_collector(self):
        model = togi.compile(scaling(shape=FREE))
        model(X)
        reference = weakref.ref(model)
        del model
        assert reference() is None


class TestCaching:
    @pytest.mark.parametrize("shape", [(2, 3), FREE])
    def test_a_hit_imports_no_compiler(self, tmp_path, shape):
        path = saved(scaling(shape=shape), tmp_path / "net.onnx", external=True)
        togi.compile(path)(X)
        script = "import sys, togi; print(togi.compile(sys.argv[1])([[1] * 3] * 2).sum(), *sys.modules)"
        total, *modules = run_python(script, path).stdout.split()
        assert total == "12.0"
        assert not {"onnx", "onnx_ir", "llvmlite", "tflite", "rich", "typer", "PIL"} & set(modules)

    @pytest.mark.parametrize("external", [False, True])
    def test_the_key_is_the_content_and_not_the_path(self, tmp_path, compiles, external):
        for folder, factor in (("a", 2), ("a", 3), ("b", 4), ("b", 2)):
            path = saved(scaling(factor), tmp_path / folder / "net.onnx", external=external)
            assert_array_equal(togi.compile(path)(X), factor * X)
        assert len(compiles) == 3

    def test_a_missing_data_file_is_not_hidden_by_a_hit(self, tmp_path):
        path = saved(scaling(), tmp_path / "net.onnx", external=True)
        togi.compile(path)
        (tmp_path / "weights.bin").unlink()
        with pytest.raises(togi.ModelError, match=r"weights\.bin"):
            togi.compile(path)

    @x86_only
    def test_targets_and_shapes_have_their_own_entries_but_thread_counts_share(self, compiles):
        model, options = scaling(shape=FREE), {"target": "x86-64", "shapes": {"x": (1, 3)}}
        for change in ({}, {"threads": 3}, {"target": "x86-64-v2"}, {"shapes": {"x": (2, 3)}}):
            togi.compile(model, **options | change)
        assert len(compiles) == 3

    def test_a_damaged_entry_is_compiled_again_and_replaced(self, compiles):
        togi.compile(scaling())
        for entry in Path(os.environ["TOGI_CACHE_DIR"]).iterdir():
            entry.write_bytes(entry.read_bytes()[:-9])
        for _ in range(2):
            assert_array_equal(togi.compile(scaling())(X), 2 * X)
        assert len(compiles) == 2

    def test_it_can_be_turned_off(self):
        togi.compile(scaling(), cache=False)
        assert not Path(os.environ["TOGI_CACHE_DIR"]).exists()


def test_a_tflite_file_with_a_free_batch_has_its_recorded_shapes_by_default(tmp_path):
    model = togi.compile(shared_file("tflite/mlperf_tiny_anomaly_fp32.tflite"))
    assert [spec.shape for spec in (*model.inputs, *model.outputs)] == [(1, 640), (1, 640)]
    model.save(tmp_path / "net.togi")
    x = np.random.default_rng(0).random((3, 640), np.float32)
    assert relative_error(togi.load(tmp_path / "net.togi")(x[:1]), model(x)[:1]) < 1e-6


def test_an_input_that_declares_no_shape_takes_any():
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy")
    proto = onnx.helper.make_model(
        onnx.helper.make_graph([onnx.helper.make_node("Neg", "x", "y")], "g", [x], [y])
    )
    model = togi.compile(proto)
    assert_array_equal(model(X), -X)
    assert_array_equal(model(X[0]), -X[0])
    assert togi.compile(proto, shapes={"x": (2, 3)}).outputs[0].shape == (2, 3)
