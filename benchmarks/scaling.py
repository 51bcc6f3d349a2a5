"""Measures how compile time grows with the number of nodes, for graphs of several forms."""

import argparse
import sys
import time
from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

import togi
from togi.bench.report import markdown_table
from togi.host import cpu_name

WIDTH = 16


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def add(self, operator: str, *inputs: str, **attributes: object) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weights(self, *shape: int) -> str:
        values = self._random.normal(0, 0.1, shape).astype(np.float32)
        self._weights.append(numpy_helper.from_array(values, f"w{len(self._weights)}"))
        return self._weights[-1].name

    def model(self, output: str, batch: int | str) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [batch, WIDTH, WIDTH, WIDTH])
        y = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "scaling", [x], [y], self._weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def elementwise_chain(graph: Graph, count: int) -> str:
    x = "x"
    while len(graph.nodes) < count:
        x = graph.add("Relu", graph.add("Add", x, graph.weights(WIDTH)))
    return x


def residual_convolutions(graph: Graph, count: int) -> str:
    x = "x"
    while len(graph.nodes) < count:
        inner = graph.add("Conv", x, graph.weights(WIDTH, 1, 3, 3), pads=[1] * 4, group=WIDTH)
        x = graph.add(
            "Add", x, graph.add("Conv", graph.add("Relu", inner), graph.weights(WIDTH, WIDTH, 1, 1))
        )
    return x


def attention_layers(graph: Graph, count: int) -> str:
    x = "x"
    while len(graph.nodes) < count:
        keys = graph.add("Transpose", graph.add("MatMul", x, graph.weights(WIDTH, WIDTH)), perm=[0, 1, 3, 2])
        mixed = graph.add("MatMul", graph.add("Softmax", graph.add("MatMul", x, keys)), x)
        x = graph.add("LayerNormalization", graph.add("Add", x, mixed), graph.weights(WIDTH))
    return x


def parallel_branches(graph: Graph, count: int) -> str:
    """Every branch is alive until the end."""
    branches = [graph.add("MatMul", "x", graph.weights(WIDTH, WIDTH)) for _ in range(count // 3)]
    first = second = "x"
    for branch in branches:
        first = graph.add("Add", first, branch)
    for branch in branches:
        second = graph.add("Max", second, branch)
    return graph.add("Sub", first, second)


FORMS = [elementwise_chain, residual_convolutions, attention_layers, parallel_branches]


def compile_seconds(form: Callable[[Graph, int], str], count: int, batch: int | str) -> float:
    print(f"{form.__name__}, {count} nodes", file=sys.stderr)
    graph = Graph()
    model = graph.model(form(graph, count), batch)
    x = np.zeros((1, WIDTH, WIDTH, WIDTH), np.float32)
    start = time.perf_counter()
    togi.compile(model, cache=False, threads=1)(x)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs=2, default=[1000, 10000], help="default: 1000 10000")
    parser.add_argument("--free", action="store_true", help="leave the batch size free")
    options = parser.parse_args()
    batch = "batch" if options.free else 1
    compile_seconds(FORMS[0], 10, batch)  # imports the compiler
    rows = []
    for form in FORMS:
        small, large = (compile_seconds(form, count, batch) for count in options.nodes)
        rows.append(
            [form.__name__.replace("_", " "), f"{small:.1f}", f"{large:.1f}", f"{large / small:.1f}×"]
        )
    print(f"{cpu_name()}. Seconds from a model in memory to its first result.\n")
    print(markdown_table(["Graph", *(f"{count:,} nodes" for count in options.nodes), "Growth"], rows))


if __name__ == "__main__":
    main()
