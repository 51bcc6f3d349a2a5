"""A test that takes `ort` is a script that must run unchanged on ONNX Runtime and on togi."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from support.graphs import noise
from support.small_models import saved
from support.texts import parse

import togi
from togi.compat import onnxruntime as drop_in
from togi.peers import import_onnxruntime

CPU = "CPUExecutionProvider"
FEEDS = {"x": noise(2, 3), "ids": np.array([[1, 2, 3]], np.int64)}


@pytest.fixture(params=["onnxruntime", "togi"])
def ort(request):
    return drop_in if request.param == "togi" else import_onnxruntime()


@pytest.fixture
def proto():
    return parse("""(float[batch, 3] x, int64[?, 3] ids, float[3] w) => (float[batch, 3] y, bool[?, 3] same)
    <float[3] w = {2, 2, 2}> {
        y = Mul(x, w)
        same = Equal(ids, ids)
    }""")


@pytest.fixture
def path(proto, tmp_path):
    return saved(proto, tmp_path / "net.onnx")


def test_the_shortest_script(ort, path):
    for source in (path, str(path), path.read_bytes()):
        outputs = ort.InferenceSession(source).run(None, FEEDS)
        assert type(outputs) is list
        assert_array_equal(outputs[0], 2 * FEEDS["x"], strict=True)
        assert_array_equal(outputs[1], np.ones((1, 3), bool), strict=True)


def test_outputs_come_in_the_order_asked_for(ort, path):
    session = ort.InferenceSession(path_or_bytes=path, providers=[CPU])
    outputs = session.run(output_names=["same", "y"], input_feed=FEEDS, run_options=ort.RunOptions())
    assert [output.dtype for output in outputs] == [bool, np.float32]
    assert len(session.run(["y"], FEEDS)) == 1
    assert len(session.run([], FEEDS)) == 2


def test_lists_take_the_type_of_the_input(ort, path):
    (y,) = ort.InferenceSession(path).run(["y"], {"x": [[1, 2, 3]], "ids": [[0, 0, 0]]})
    assert_array_equal(y, np.array([[2, 4, 6]], np.float32), strict=True)


def test_inputs_and_outputs(ort, path):
    session = ort.InferenceSession(path)
    assert [(arg.name, arg.type, arg.shape) for arg in session.get_inputs() + session.get_outputs()] == [
        ("x", "tensor(float)", ["batch", 3]),
        ("ids", "tensor(int64)", [None, 3]),
        ("y", "tensor(float)", ["batch", 3]),
        ("same", "tensor(bool)", [None, 3]),
    ]


def test_metadata_outlasts_the_file(ort, proto, tmp_path):
    proto.producer_name, proto.domain, proto.model_version = "exporter", "org.example", 7
    proto.doc_string, proto.graph.doc_string = "A model", "A graph"
    helper.set_model_props(proto, {"names": "{0: '猫'}"})
    path = saved(proto, tmp_path / "net.onnx")
    sessions = [ort.InferenceSession(path), ort.InferenceSession(path)]
    path.unlink()
    for meta in (session.get_modelmeta() for session in sessions):
        assert (meta.producer_name, meta.domain, meta.version) == ("exporter", "org.example", 7)
        assert (meta.graph_name, meta.description, meta.graph_description) == ("test", "A model", "A graph")
        assert meta.custom_metadata_map == {"names": "{0: '猫'}"}


def test_absent_metadata(ort, path):
    meta = ort.InferenceSession(path).get_modelmeta()
    assert (meta.producer_name, meta.version, meta.custom_metadata_map) == ("", 2**63 - 1, {})


def test_a_script_that_sets_everything_up(ort, path):
    ort.disable_telemetry_events()
    ort.set_default_logger_severity(3)
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    assert (ort.get_device(), ort.get_available_providers()[-1]) == ("CPU", CPU)

    session = ort.InferenceSession(path, sess_options=options, providers=[(CPU, {})])
    session.set_providers([CPU], [{}])
    assert (session.get_providers(), session.get_provider_options()) == ([CPU], {CPU: {}})
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert_array_equal(session.run(["y"], FEEDS)[0], 2 * FEEDS["x"])


def test_a_provider_that_is_not_there_gives_a_warning_and_the_cpu(ort, path):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(path, providers=["CUDAExecutionProvider", CPU])
    assert session.get_providers() == [CPU]


@pytest.mark.parametrize(
    ("names", "feeds", "culprit"),
    [
        (["z"], FEEDS, "z"),
        (None, {"x": FEEDS["x"]}, "ids"),
        (None, FEEDS | {"extra": FEEDS["x"]}, "extra"),
        (None, FEEDS | {"x": np.zeros((2, 3))}, "float"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(ort, path, names, feeds, culprit):
    session = ort.InferenceSession(path)
    with pytest.raises(togi.InputError if ort is drop_in else Exception, match=rf"\b{culprit}"):
        session.run(names, feeds)


def test_enumerations_and_defaults_are_those_of_onnxruntime():
    real = import_onnxruntime()
    for name in ("GraphOptimizationLevel", "ExecutionMode"):
        members = getattr(real, name).__members__
        assert {key: int(value) for key, value in members.items()} == dict(getattr(drop_in, name).__members__)
    for name in ("SessionOptions", "RunOptions"):
        ours, theirs = getattr(drop_in, name)(), getattr(real, name)()
        for option in (option for option in ours.__slots__ if not option.startswith("_")):
            default = getattr(theirs, option)
            assert getattr(ours, option) == getattr(default, "value", default), option


def test_the_number_of_threads_reaches_the_compiler(path):
    with pytest.raises(togi.InputError, match="not -2"):
        drop_in.InferenceSession(path, drop_in.SessionOptions(intra_op_num_threads=-2))


def test_an_option_that_promises_a_file_gives_a_warning(path):
    with pytest.warns(UserWarning, match="optimized_model_filepath"):
        drop_in.InferenceSession(path, drop_in.SessionOptions(optimized_model_filepath="tidy.onnx"))


def test_it_is_reachable_from_togi_and_a_cache_hit_imports_no_compiler(path):
    drop_in.InferenceSession(path).run(None, {"x": [[1, 2, 3]], "ids": [[0, 0, 0]]})
    script = """
import sys, togi
assert "togi.compat.onnxruntime" not in sys.modules and not hasattr(togi.compat, "absent")
session = togi.compat.onnxruntime.InferenceSession(sys.argv[1])
y, _ = session.run(None, {"x": [[1, 2, 3]], "ids": [[0, 0, 0]]})
print(y.sum(), session.get_modelmeta().graph_name, *sys.modules)
"""
    total, name, *modules = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert (total, name) == ("12.0", "test")
    assert not {"onnx", "onnx_ir", "llvmlite", "onnxruntime"} & set(modules)
