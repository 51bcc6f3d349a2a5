"""A partitioned model behind each of togi's interfaces."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from support.containers import agrees_with_onnxruntime, assert_same, parse, strings
from support.graphs import floats, noise

import togi
from togi.compat import onnx_backend
from togi.compat.onnxruntime import InferenceSession

# As scikit-learn's exporter writes a pipeline for text.
PIPELINE = parse("""(string[N] text) => (string[N] label, seq(map(string, float)) scores) {
    words, counts = StringSplit(text)
    features = TfIdfVectorizer<mode = "TF", min_gram_length = 1, max_gram_length = 2, max_skip_count = 0,
        ngram_counts = [0, 2], ngram_indexes = [0, 1, 2],
        pool_strings = ["good", "bad", "not", "good"]>(words)
    label, chances = ai.onnx.ml.LinearClassifier<classlabels_strings = ["no", "yes"],
        post_transform = "SOFTMAX", coefficients = [-1.0, 1.0, 3.0, 1.0, -1.0, -3.0],
        intercepts = [0.1, 0.0]>(features)
    scores = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(chances)
}""")
TEXTS = strings("good good film", "not good", "dull")
CONTAINERS = parse("""(optional(float[2]) maybe, seq(int64[N]) items)
    => (optional(float[2]) same, seq(int64[N]) all) {
    same = Identity(maybe)
    all = Identity(items)
}""")


def test_the_arithmetic_of_a_pipeline_is_one_segment():
    model = agrees_with_onnxruntime(PIPELINE, {"text": TEXTS}, {"text": TEXTS[:1]})
    assert isinstance(model, togi.Model)
    assert [segment.nodes for segment in model.native_segments] == [("features", "label")]
    assert repr(model).endswith("label: string(N), scores: sequence of map from string to float32()>")


@pytest.mark.parametrize("text", [TEXTS.tolist(), TEXTS.astype(str), TEXTS.astype(bytes)])
def test_strings_come_in_any_form(text):
    assert_same(togi.compile(PIPELINE)(text)[0], strings("yes", "no", "no"))


def test_an_optional_may_be_left_out_and_outputs_are_new():
    model, item = togi.compile(CONTAINERS), np.arange(3)
    outputs = model.run({"items": [item, [4]]})
    assert_same(outputs, {"same": None, "all": [item, np.array([4])]})
    assert not np.shares_memory(outputs["all"][0], item)
    assert_same(model(floats([1, 2]), [])[0], floats([1, 2]))


@pytest.mark.parametrize(
    ("proto", "inputs", "cause"),
    [
        (PIPELINE, {"text": noise(2)}, "'text' must be an array of strings: it holds float"),
        (PIPELINE, {"text": [b"\xff"]}, "'text' must be an array of strings"),
        (PIPELINE, {"text": [["a"], ["b"]]}, r"must have the shape \(N\)"),
        (PIPELINE, {"words": TEXTS}, "no input named 'words'"),
        (PIPELINE, [TEXTS], "takes a dict"),
        (CONTAINERS, {}, "missing the input 'items'"),
        (CONTAINERS, {"items": np.arange(2)}, "takes a list, not ndarray"),
        (CONTAINERS, {"items": [noise(2)]}, "must be int64, not float32"),
    ],
)
def test_wrong_inputs(proto, inputs, cause):
    with pytest.raises(togi.InputError, match=cause):
        togi.compile(proto).run(inputs)


def test_shapes_fix_dimensions():
    model = togi.compile(PIPELINE, shapes={"text": (3,)})
    assert model.outputs[0].shape == (3,)
    with pytest.raises(togi.InputError, match=r"must have the shape \(3\)"):
        model(["a"])


def test_a_pickle_outlives_the_file_and_takes_its_segments_from_the_cache(tmp_path, caplog):
    onnx.save(PIPELINE, path := tmp_path / "text.onnx")
    model = togi.compile(path)
    expected = model.run({"text": TEXTS})
    path.unlink()
    with caplog.at_level("INFO", "togi"):
        assert_same(pickle.loads(pickle.dumps(model)).run({"text": TEXTS}), expected)
    assert "Compiling" not in caplog.text


def test_save_names_what_runs_outside(tmp_path):
    with pytest.raises(togi.UnsupportedError, match=r"StringSplit node 'words'.*ZipMap node 'scores'"):
        togi.compile(PIPELINE).save(tmp_path / "text.togi")


@pytest.mark.parametrize("proto", [PIPELINE, CONTAINERS])
def test_a_session_describes_its_ports_as_onnxruntime_does(proto):
    ours, theirs = (
        [(port.name, port.type, port.shape) for port in (*session.get_inputs(), *session.get_outputs())]
        for session in (InferenceSession(proto), onnxruntime.InferenceSession(proto.SerializeToString()))
    )
    assert ours == theirs


def test_the_other_interfaces_give_the_same():
    expected = list(togi.compile(PIPELINE)(TEXTS))
    assert_same(InferenceSession(PIPELINE).run(None, {"text": TEXTS}), expected)
    assert_same(list(onnx_backend.run_model(PIPELINE, [TEXTS])), expected)
