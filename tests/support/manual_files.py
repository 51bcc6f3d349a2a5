"""Tiny files under the names that the manual's examples use."""

import json
import shutil

import numpy as np
import onnx
from PIL import Image

from support import caffe2_nets
from support.containers import parse
from support.graphs import model_of, node, noise
from support.manual import CHECKOUT
from support.tflite_files import options
from support.tflite_graphs import File, running_sum
from support.vaip import vaip_document

CLASSES = 5
X = noise(1, 3, 224, 224)
TFLITE_SHAPE = (1, 8, 8, 3)
TOKENS = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], np.ones((1, 4), np.int64))

_GRAPHS = {
    "inpaint.onnx": """(float[1, 3, 224, 224] image, float[1, 3, 224, 224] mask)
    => (float[1, 3, 224, 224] y) {
        y = Mul(image, mask)
    }""",
    "encoder.onnx": f"""({", ".join(f"int64[batch, length] {name}" for name in TOKENS)}) => (int64[] y) {{
        y = Max({", ".join(TOKENS)})
    }}""",
    "detector.onnx": """(float[2, 3] x) => (float[2, 3] scores, float[2, 3] boxes) {
        scores = Sigmoid(x)
        boxes = Abs(x)
    }""",
}
_APPLICATION = """
from PIL import Image
from togi.flow import Flow

flow = Flow()
flow.add("size", lambda path: Image.open(path).size, "input")
"""


def write_files(folder):
    for name in "net.onnx", "resnet.onnx":
        onnx.save(_onnx_classifier(), folder / name)
    for name, graph in _GRAPHS.items():
        onnx.save(parse(graph), folder / name)
    onnx.save(_sentiment(), folder / "sentiment.onnx")
    for name in "net", "mobilenet", "mobilenet_v2":
        _tflite_classifier().write(folder / f"{name}.tflite")
    for name in "kws", "mobilenet_int8":
        _quantized_layer().write(folder / f"{name}.tflite")
    _streaming().write(folder / "streaming.tflite")
    predict = caffe2_nets.net(caffe2_nets.op("Conv", "data w b", kernel=4, stride=32))
    caffe2_nets.write_model(folder / "squeezenet", predict, {"w": noise(4, 3, 4, 4), "b": noise(4)})

    for name in "in", "photos", "pictures":
        (folder / name).mkdir()
    for name in "x.npy", "m.npy", "in/a.npy":
        np.save(folder / name, X)
    np.savez(folder / "in.npz", input=X)
    np.savez(folder / "tokens.npz", **TOKENS)
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8))
    for name in "photo.jpg", "cat.jpg", "cat.bmp", "photos/a.jpg", "pictures/a.jpg":
        picture.save(folder / name)
    (folder / "labels.txt").write_text("".join(f"kind {number}\n" for number in range(CLASSES)))

    (folder / "app.py").write_text(_APPLICATION)
    (folder / "togi.toml").write_text('delegates = ["onnxruntime"]')
    (folder / "vaip_config.json").write_text(json.dumps(vaip_document(opt_level=1)))
    shutil.copy(CHECKOUT / "tests" / "records" / "version1.jsonl", folder / "theirs.jsonl")


def _onnx_classifier():
    nodes = [
        node("Conv", "input filters", "features", strides=[32, 32]),
        node("Flatten", "features", "flat"),
        node("Transpose", "weights", "columns"),
        node("MatMul", "flat columns"),
    ]
    model = model_of(nodes, {"input": X}, {"filters": noise(4, 3, 2, 2), "weights": noise(CLASSES, 196)})
    return onnx.shape_inference.infer_shapes(model)


def _tflite_classifier():
    graph = (file := File()).main
    operands = [graph.input(TFLITE_SHAPE), noise(CLASSES, np.prod(TFLITE_SHAPE))]
    scores = graph.add("FULLY_CONNECTED", operands, graph.tensor((1, CLASSES)), options("FullyConnected"))
    graph.gives(graph.add("SOFTMAX", [scores], settings=options("Softmax", beta=1.0)))
    return file


def _quantized_layer():
    graph = (file := File()).main
    operands = [
        graph.input((1, 16), np.int8, scale=0.1),
        graph.constant((20 * noise(CLASSES, 16)).astype(np.int8), scale=0.01),
    ]
    scores = graph.tensor((1, CLASSES), np.int8, scale=0.2)
    graph.gives(graph.add("FULLY_CONNECTED", operands, scores, options("FullyConnected")))
    return file


def _streaming():
    file = running_sum()
    graph = file.model.subgraphs[0]
    file.main.sign("step", {"frame": graph.inputs[0]}, {"scores": graph.outputs[0]})
    return file


def _sentiment():
    classical = {"domain": "ai.onnx.ml"}
    classes = {"classlabels_strings": ["bad", "good"], **classical}
    counting = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "mode": "TF"}
    vocabulary = {"pool_strings": ["awful", "fine"], "ngram_counts": [0], "ngram_indexes": [0, 1]}
    nodes = [
        node("StringSplit", "text", "words lengths", name="words"),
        node("TfIdfVectorizer", "words", "features", name="features", **counting, **vocabulary),
        node(
            "LinearClassifier", "features", "label odds", name="label", coefficients=[1.0, 0, 0, 1], **classes
        ),
        node("ZipMap", "odds", "scores", name="scores", **classes),
    ]
    model = parse("(string[N] text) => (string[N] label, seq(map(string, float)) scores) { }")
    model.graph.node.extend(nodes)
    return model
