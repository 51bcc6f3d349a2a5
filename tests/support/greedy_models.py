"""Small files that ask for a terabyte or more, in each way that their formats have."""

import copy
from itertools import pairwise

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support.caffe2_nets import net, op, write_model
from support.graphs import integers, model_of, node, value_info
from support.tflite_files import Input, make_sparse, one_operator, options, pack, schema
from support.tflite_graphs import File, Graph

SIDE = 2**19
"""That of a square of floats which takes a terabyte."""
GIGABYTE, DOUBLINGS = 2**28, 30
X = np.zeros((1, 1), np.float32)
GREEDY = {}
"""Functions that write a model into a folder and give its path."""


def _saved(name, content):
    def write(folder):
        (folder / name).write_bytes(content())
        return folder / name

    return write


def _case(label, name, serialize):
    def register(build):
        GREEDY[f"{label} {build.__name__.strip('_').replace('_', ' ')}"] = _saved(
            name, lambda: serialize(build())
        )
        return build

    return register


_onnx = _case("ONNX", "model.onnx", lambda model: model.SerializeToString())
_tflite = _case("TFLite", "model.tflite", lambda model: pack(getattr(model, "model", model)))


def _adding(*nodes, **constants):
    """y = x + w, where the nodes make `w`."""
    return model_of([*nodes, node("Add", "x w")], {"x": X}, constants)


def _fill(name, shape="shape"):
    return node("ConstantOfShape", shape, name, value=numpy_helper.from_array(np.float32([1])))


@_onnx
def _initializer():
    model = _adding(w=X)
    model.graph.initializer[0].dims[:] = SIDE, SIDE
    return model


@_onnx
def _external_initializer():
    model = _initializer()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "model.onnx")
    model.graph.initializer[0].ClearField("raw_data")
    return model


def _sparse(name, shape):
    values, indices = numpy_helper.from_array(X[0], name), numpy_helper.from_array(integers(0))
    return helper.make_sparse_tensor(values, indices, shape)


@_onnx
def _sparse_initializer():
    model = _adding()
    model.graph.sparse_initializer.append(_sparse("w", [SIDE, SIDE]))
    return model


@_onnx
def _a_thousand_sparse_initializers():
    names = [f"w{n}" for n in range(1024)]
    model = _adding(node("Sum", " ".join(names), "w"))
    model.graph.sparse_initializer.extend(_sparse(name, [GIGABYTE]) for name in names)
    return model


@_onnx
def _ConstantOfShape():
    return _adding(_fill("w"), shape=integers(SIDE, SIDE))


@_onnx
def _a_thousand_ConstantOfShape():
    names = [f"w{n}" for n in range(1024)]
    return model_of(
        [*map(_fill, names), node("Sum", " ".join(["x", *names]))], {"x": X}, {"shape": integers(GIGABYTE)}
    )


@_onnx
def _Expand():
    return model_of([node("Expand", "x shape")], {"x": X}, {"shape": integers(SIDE, SIDE)})


@_onnx
def _Tile_of_a_constant():
    return _adding(node("Tile", "c repeats", "w"), c=X, repeats=integers(SIDE, SIDE))


@_onnx
def _Range():
    return _adding(node("Range", "a b c", "w"), a=np.float32(0), b=np.float32(SIDE**2), c=np.float32(1))


@_onnx
def _Resize():
    return model_of([node("Resize", "x _ _ sizes")], {"x": X}, {"sizes": integers(SIDE, SIDE)})


@_onnx
def _Pad():
    return model_of([node("Pad", "x pads", mode="edge")], {"x": X}, {"pads": integers(0, 0, SIDE, SIDE)})


@_onnx
def _product_of_two_vectors():
    nodes = _fill("a", "tall"), _fill("b", "wide"), node("MatMul", "a b", "w")
    return _adding(*nodes, tall=integers(SIDE, 1), wide=integers(1, SIDE))


@_onnx
def _terms_of_a_folded_pool():
    pool = node("MaxPool", "c", "w", kernel_shape=[256, 256])
    return _adding(_fill("c"), pool, shape=integers(1, 4096, 300, 300))


@_onnx
def _doubling_Concat():
    names = ["x", *(f"t{n}" for n in range(38)), "y"]
    return model_of([node("Concat", f"{a} {a}", b, axis=0) for a, b in pairwise(names)], {"x": X})


@_onnx
def _input():
    return model_of([node("Relu", "x")], {"x": np.broadcast_to(X, (SIDE, SIDE))})


@_onnx
def _input_with_a_free_dimension():
    model = model_of([node("Relu", "x")], {})
    model.graph.input.append(value_info("x", np.float32, ["n", SIDE, SIDE]))
    return model


@_onnx
def _outputs():
    names = [f"y{n}" for n in range(32)]
    nodes = [node("Expand", "x shape", name) for name in names]
    return model_of(nodes, {"x": X}, {"shape": integers(2**13, 2**20)}, outputs=" ".join(names))


@_onnx
def _arena():
    """Every running sum is alive until the last is made."""
    names = [f"t{n}" for n in range(33)]
    sums = [node("CumSum", f"{a} axis", b) for a, b in pairwise(names)]
    nodes = [
        node("Expand", "x shape", "t0"),
        *sums,
        node("Sum", " ".join(names), "all"),
        node("ReduceMax", "all"),
    ]
    return model_of(nodes, {"x": X}, {"shape": integers(2**13, 2**20), "axis": np.int64(1)})


@_onnx
def _scan_output():
    inputs = [value_info("step", np.int64, []), value_info("go", bool, [])]
    outputs = [value_info("again", bool, []), value_info("entry", np.float32, None)]
    body = helper.make_graph(
        [node("Identity", "go", "again"), node("Neg", "x", "entry")], "body", inputs, outputs
    )
    return model_of([node("Loop", "steps _", body=body)], {"x": X}, {"steps": np.int64(SIDE**2)})


def _calling_twice(depth, leaf):
    model = model_of([node("f0", "x", domain="local")], {"x": X})
    model.opset_import.add(domain="local", version=1)
    for n in range(depth + 1):
        calls = [node(f"f{n + 1}", *names, domain="local") for names in ("xt", "ty")]
        body = calls if n < depth else leaf
        model.functions.append(helper.make_function("local", f"f{n}", ["x"], ["y"], body, model.opset_import))
    return model


@_onnx
def _doubling_functions():
    return _calling_twice(DOUBLINGS, [node("Relu", "x")])


@_onnx
def _a_constant_in_doubling_functions():
    weights = numpy_helper.from_array(np.zeros(2**16, np.float32))
    return _calling_twice(15, [node("Constant", "", "w", value=weights), node("Add", "x w")])


@_onnx
def _sequence():
    nodes = [node("SplitToSequence", "x", "parts"), node("ConcatFromSequence", "parts", axis=0)]
    return model_of(nodes, {"x": np.broadcast_to(X, (2**33, 1))})


@_onnx
def _Tile_of_strings():
    model = model_of([node("Tile", "text repeats")], {}, {"repeats": integers(SIDE, SIDE)}, dtype=object)
    model.graph.initializer.append(helper.make_tensor("text", TensorProto.STRING, [1, 1], [b"a"]))
    return model


def _resized(model, index, shape):
    model.subgraphs[0].tensors[index].shape = shape
    return model


@_tflite
def _input_tensor():
    return one_operator("RELU", [Input((SIDE, SIDE))])


@_tflite
def _constant():
    return _resized(one_operator("ADD", [Input((1,)), X]), 1, [SIDE, SIDE])


@_tflite
def _a_thousand_sparse_constants():
    model = make_sparse(one_operator("ADD", [Input((1,)), X[0]]), 1, np.float32([1]), [0], {}, [0])
    tensors = _resized(model, 1, [GIGABYTE]).subgraphs[0].tensors
    tensors += [copy.copy(tensors[1]) for _ in range(1024)]
    return model


@_tflite
def _FILL():
    return one_operator("FILL", [np.int32([SIDE, SIDE]), np.float32(1)])


@_tflite
def _BROADCAST_TO():
    return one_operator("BROADCAST_TO", [Input((1, 1)), np.int32([SIDE, SIDE])])


@_tflite
def _TILE():
    return one_operator("TILE", [Input((1, 1)), np.int32([SIDE, SIDE])])


@_tflite
def _RANGE():
    return one_operator("RANGE", [np.int64(0), np.int64(SIDE**2), np.int64(1)], output_dtype=np.int64)


@_tflite
def _a_thousand_variables():
    main = (file := File()).main
    main.gives(main.add("ADD_N", [main.read(main.handle(f"v{n}"), (GIGABYTE,)) for n in range(1024)]))
    return file


@_tflite
def _doubling_subgraphs():
    graphs = [(file := File()).main, *(Graph(file) for _ in range(DOUBLINGS))]
    for graph in graphs:
        flag, x = graph.input((1,), bool), graph.input((1,))
        arms = options("If", thenSubgraphIndex=graph.index + 1, elseSubgraphIndex=graph.index + 1)
        graph.gives(x if graph is graphs[-1] else graph.add("IF", [flag, flag, x], graph.like(x), arms))
    return file


@_tflite
def _shared_offsets():
    """Twenty thousand subgraphs that are all one table, whose twenty thousand tensors are one too."""

    def packed_once(table):
        offsets, write = [], table.Pack
        table.Pack = lambda builder: offsets[0] if offsets else offsets.append(write(builder)) or offsets[0]
        return table

    graph = schema.SubGraphT(tensors=[packed_once(schema.TensorT())] * 20_000, inputs=[0], outputs=[0])
    return schema.ModelT(version=3, subgraphs=[packed_once(graph)] * 20_000, buffers=[schema.BufferT()])


def _caffe2(name, operators, fills=(), shape=(1, 1)):
    predict = net(*operators, inputs="x", outputs="y")
    GREEDY[f"Caffe2 {name}"] = lambda folder: write_model(folder, predict, fills, {"x": [1, shape]})


_ADD, _MANY = op("Add", "x w", broadcast=1), [f"w{n}" for n in range(1024)]
_caffe2("input", [op("Relu")], shape=(SIDE, SIDE))
_caffe2("GivenTensorFill", [_ADD], [op("GivenTensorFill", "", "w", shape=[SIDE, SIDE], values=[1.0])])
_caffe2("ConstantFill", [op("ConstantFill", "", "w", shape=[SIDE, SIDE]), _ADD])
_caffe2(
    "a thousand GaussianFill",
    [op("Sum", " ".join(["x", *_MANY]))],
    [op("GaussianFill", "", name, shape=[GIGABYTE]) for name in _MANY],
)
_caffe2("Tile", [op("Tile", tiles=SIDE**2, axis=0)])
_caffe2(
    "ResizeNearest", [op("ResizeNearest", width_scale=float(SIDE), height_scale=float(SIDE))], shape=(1,) * 4
)
