import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import pytest
from onnx import helper, numpy_helper
from support.files import shared_file
from support.peers import run_onnxruntime

from togi.errors import ModelError, UnsupportedError
from togi.frontends import external_files, input_specs, output_specs, read_model
from togi.specs import TensorSpec

WEIGHT = np.array([[0, 5, 0], [0, 0, 7]], np.float32)
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def parse(body, signature="(float[2,3] x) => (float[2,3] y)", opset=17, functions=""):
    header = f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(f"{header} net {signature} {{ {body} }} {functions}")


def weighted(signature="(float[2,3] x) => (float[2,3] y)"):
    proto = parse("y = Add(x, w)", signature)
    proto.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    return proto


def weight_of(model):
    return model.graph.initializers["w"].const_value.numpy()


def save_with_external_data(folder, location="net.data", proto=None):
    proto = proto or weighted()
    (tensor,) = proto.graph.initializer
    (folder / location).write_bytes(bytes(8) + tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, location, offset=8, length=len(tensor.raw_data))
    tensor.ClearField("raw_data")
    (folder / "net.onnx").write_bytes(proto.SerializeToString())
    return folder / "net.onnx"


def test_path_bytes_and_proto_give_the_same_model(tmp_path):
    path = tmp_path / "misnamed.tflite"
    path.write_bytes(weighted().SerializeToString())
    for source in (path, str(path), path.read_bytes(), weighted()):
        model = read_model(source)
        np.testing.assert_array_equal(run_onnxruntime(model, {"x": X})["y"], X + WEIGHT)
        assert external_files(model) == []


@pytest.mark.parametrize("name", ["mnist_cntk", "light_squeezenet", "yunet_n_dynamic", "silero_vad_16k"])
def test_real_file_keeps_its_signature(name):
    path = shared_file(f"onnx/{name}.onnx")
    graph, model = onnx.load(path).graph, read_model(path)
    weights = {tensor.name for tensor in graph.initializer}
    assert [spec.name for spec in input_specs(model)] == [
        x.name for x in graph.input if x.name not in weights
    ]
    assert [spec.name for spec in output_specs(model)] == [y.name for y in graph.output]


def test_specs_keep_free_dimensions():
    model = read_model(parse("y = Identity(x)", "(uint8[N,?,-1,3] x) => (uint8[N,?,?,3] y)"))
    assert input_specs(model) == (TensorSpec("x", ("N", None, None, 3), np.dtype(np.uint8)),)
    assert output_specs(model) == (TensorSpec("y", ("N", None, None, 3), np.dtype(np.uint8)),)


def test_type_of_a_bare_output_is_inferred():
    proto = parse("y = Shape(x)")
    proto.graph.output[0].ClearField("type")
    assert output_specs(read_model(proto)) == (TensorSpec("y", (2,), np.dtype(np.int64)),)


def test_sequence_input_is_unsupported():
    model = read_model(parse("y = SequenceLength(x)", "(seq(float[2]) x) => (int64 y)"))
    with pytest.raises(UnsupportedError, match="Input 'x'"):
        input_specs(model)


def test_weight_listed_as_input_is_only_a_weight():
    model = read_model(weighted("(float[2,3] w, float[2,3] x) => (float[2,3] y)"))
    assert [spec.name for spec in input_specs(model)] == ["x"]
    np.testing.assert_array_equal(weight_of(model), WEIGHT)


def test_rewriting_the_result_leaves_the_callers_proto_alone():
    proto = weighted()
    model = read_model(proto)
    model.graph.initializers["w"].name = "renamed"
    assert proto == weighted()


def test_nodes_are_sorted_and_named():
    model = read_model(parse("[twin] y = Neg(c) [twin] c = Abs(b) b = Exp(a) [twin_1] a = Relu(x)"))
    assert [node.op_type for node in model.graph] == ["Relu", "Exp", "Abs", "Neg"]
    names = [node.name for node in model.graph]
    assert all(names)
    assert len(set(names)) == 4
    assert (names[0], names[2]) == ("twin_1", "twin")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[sum] y = Add(x, ghost)", "Add node 'sum' reads 'ghost'"),
        ("z = Relu(x)", "nothing produces the output 'y'"),
        ("y = Relu(x) y = Abs(x)", "'y' is defined 2 times"),
        ("y = Add(x, z) z = Relu(y)", "cycle"),
    ],
)
def test_inconsistent_graph(body, message):
    with pytest.raises(ModelError, match=message):
        read_model(parse(body))


def test_a_description_in_latin_1_can_be_written_again():
    model = parse("y = Relu(x)")
    model.graph.name = model.graph.node[0].doc_string = "caf?"
    read = read_model(model.SerializeToString().replace(b"caf?", "café".encode("latin-1")))
    graph = ir.to_proto(read).graph
    assert graph.name == graph.node[0].doc_string == "caf\ufffd"


def test_an_attribute_without_a_type():
    model = parse("y = LeakyRelu<alpha = 0.5>(x)")
    model.graph.node[0].attribute[0].ClearField("type")
    with pytest.raises(ModelError, match="'alpha' of the LeakyRelu node 'y' has no type"):
        read_model(model)


def test_an_opset_that_is_too_new():
    opset = onnx.defs.onnx_opset_version() + 1
    with pytest.raises(UnsupportedError, match=f"opset {opset}"):
        read_model(parse("y = Relu(x)", opset=opset))


def test_long_name_of_the_default_domain():
    proto = parse("y = Relu(x)", opset=7)
    proto.opset_import[0].domain = "ai.onnx"
    assert read_model(proto).opset_imports[""] == 7


def calling_a_function(opset):
    function = f'<domain: "local", opset_import: ["": {opset}]> twice (a) => (b) {{ b = Add(a, a) }}'
    return parse("t = local.twice(x) y = local.twice(t)", functions=function)


@pytest.mark.parametrize("opset", [17, 15])
def test_functions_are_inlined(opset):
    model = read_model(calling_a_function(opset))
    assert [node.op_type for node in model.graph] == ["Add", "Add"]
    assert not model.functions
    np.testing.assert_array_equal(run_onnxruntime(model, {"x": X})["y"], 4 * X)


@pytest.mark.parametrize("domain", ["", "ai.onnx"])
def test_function_whose_operators_mean_something_else(domain):
    proto = calling_a_function(7)
    for function in proto.functions:
        for opset in function.opset_import:
            opset.domain = opset.domain or domain
    with pytest.raises(UnsupportedError, match="'twice' uses Add from opset 7"):
        read_model(proto)


def sparse_weight(indices):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), WEIGHT.shape)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(indices):
    proto = parse("y = Add(x, w)")
    proto.graph.sparse_initializer.append(sparse_weight(indices))
    np.testing.assert_array_equal(weight_of(read_model(proto)), WEIGHT)
    assert not proto.graph.initializer


def test_sparse_constant():
    proto = parse("y = Add(x, w)")
    proto.graph.node.append(helper.make_node("Constant", [], ["w"], sparse_value=sparse_weight([1, 5])))
    np.testing.assert_array_equal(run_onnxruntime(read_model(proto), {"x": X})["y"], X + WEIGHT)


def test_sparse_index_out_of_range():
    proto = parse("y = Add(x, w)")
    proto.graph.sparse_initializer.append(sparse_weight([1, 6]))
    with pytest.raises(ModelError, match="indices of sparse tensor 'w'"):
        read_model(proto)


def test_weight_with_too_little_data():
    proto = weighted()
    proto.graph.initializer[0].raw_data = bytes(20)
    with pytest.raises(ModelError, match="tensor 'w' does not fit"):
        read_model(proto)
    proto.graph.initializer[0].ClearField("raw_data")
    with pytest.raises(ModelError, match="tensor 'w' has no data"):
        read_model(proto)


def test_external_data(tmp_path, monkeypatch):
    save_with_external_data(tmp_path)
    monkeypatch.chdir(tmp_path)
    model = read_model("net.onnx")
    assert external_files(model) == [tmp_path / "net.data"]
    np.testing.assert_array_equal(run_onnxruntime(model, {"x": X})["y"], X + WEIGHT)


def test_external_data_of_four_bits(tmp_path):
    proto = parse("y = Add(x, w)")
    proto.graph.initializer.append(helper.make_tensor("w", onnx.TensorProto.INT4, [3], b"\xf1\x07", raw=True))
    assert weight_of(read_model(save_with_external_data(tmp_path, proto=proto))).tolist() == [1, -1, 7]


def test_external_data_linked_as_in_a_download_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    save_with_external_data(blobs)
    for name in ("net.onnx", "net.data"):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / f"hash of {name}"))
    np.testing.assert_array_equal(weight_of(read_model(snapshot / "net.onnx")), WEIGHT)


def test_external_data_short_or_missing(tmp_path):
    path = save_with_external_data(tmp_path)
    (tmp_path / "net.data").write_bytes(bytes(31))
    with pytest.raises(ModelError, match=r"net\.data' is truncated.*31 bytes"):
        read_model(path)
    (tmp_path / "net.data").unlink()
    with pytest.raises(ModelError, match=r"net\.data' is missing"):
        read_model(path)


def test_external_data_outside_the_folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "link.data").symlink_to(tmp_path / "net.data")
    for location in ("../net.data", str(tmp_path / "net.data"), "link.data"):
        with pytest.raises(ModelError, match="outside the model's folder"):
            read_model(save_with_external_data(folder, location))


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("..\\net.data", "outside the model's folder"),
        ("C:net.data", "outside the model's folder"),
        ("inner/../../net.data", "outside the model's folder"),
        ("net\0.data", "names no file"),
        ("./", "names no file"),
    ],
)
def test_external_data_is_refused_by_its_spelling(tmp_path, location, cause):
    path = save_with_external_data(tmp_path)
    proto = onnx.load(path, load_external_data=False)
    next(pair for pair in proto.graph.initializer[0].external_data if pair.key == "location").value = location
    path.write_bytes(proto.SerializeToString())
    with pytest.raises(ModelError, match=cause):
        read_model(path)


def test_external_data_of_a_model_in_memory(tmp_path):
    with pytest.raises(ModelError, match=r"net\.data.*Pass the model's path"):
        read_model(save_with_external_data(tmp_path).read_bytes())


def test_tflite_schema_is_not_imported():
    script = (
        "import sys; from togi.frontends import read_model; read_model(sys.stdin.buffer.read());"
        "sys.exit('tflite' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], input=weighted().SerializeToString()).returncode == 0
    )
