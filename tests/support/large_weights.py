"""Models of large external weights, and the peak memory of a process that compiles and calls one.

python large_weights.py MODEL    prints the peak in bytes, and leaves the result beside the model
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

_ROWS_AT_ONCE = 1024


def write_layers(folder, count, width, operator="MatMul"):
    """Square layers side by side, whose results are summed. Gives the path, and the result for ones."""
    import onnx
    from onnx import helper

    random, expected, tensors = np.random.default_rng(0), np.zeros(width), []
    with (folder / "weights").open("wb") as file:
        for layer in range(count):
            tensors.append(
                onnx.TensorProto(name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=[width] * 2)
            )
            tensors[-1].data_location = onnx.TensorProto.EXTERNAL
            for key, value in ("location", "weights"), ("offset", file.tell()):
                tensors[-1].external_data.add(key=key, value=str(value))
            for first in range(0, width, _ROWS_AT_ONCE):
                rows = random.integers(-3, 4, (min(_ROWS_AT_ONCE, width - first), width), np.int8)
                file.write(rows.astype(np.float32))
                if operator == "MatMul":
                    expected += rows.sum(axis=0)
                else:
                    expected[first : first + len(rows)] += rows.sum(axis=1)
    settings = {"transB": 1} if operator == "Gemm" else {}
    nodes = [helper.make_node(operator, ["x", w.name], [f"{w.name}x"], **settings) for w in tensors]
    nodes.append(helper.make_node("Sum", [node.output[0] for node in nodes], ["y"]))
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, width]) for name in "xy")
    graph = helper.make_graph(nodes, "layers", [x], [y], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")
    return folder / "model.onnx", expected


def peak_bytes(path, expected):
    """Resident, with the pages of mapped files. The sums are whole numbers, so the result must be exact."""
    command = [sys.executable, "-P", __file__, path]
    peak = int(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=1800).stdout)
    np.testing.assert_array_equal(np.load(path.with_name("y.npy"))[0], expected)
    return peak


if __name__ == "__main__":
    import togi

    model = togi.compile(sys.argv[1])
    np.save(Path(sys.argv[1]).with_name("y.npy"), model(np.ones(model.inputs[0].shape, np.float32)))
    # Not getrusage, whose peak starts at that of the parent.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    print(1024 * int(status["VmHWM"].split()[0]))
