"""A custom operator as a compute declaration, which togi fuses, schedules, tunes and exports.

python examples/transposed_matmul.py
togi --operators examples/transposed_matmul.py bench transposed_matmul.onnx
"""

import numpy as np

import togi
from togi import custom


@custom.operator("TransposedMatMul")
def transposed_matmul(x, weights, bias, *, limit=6.0):
    (rows, depth), (columns, _) = x.shape, weights.shape
    if not custom.agree(depth, weights.shape[1]):
        raise ValueError(f"cannot multiply {x.shape} by the transpose of {weights.shape}")

    def element(i, j):
        total = custom.sum_over([depth], lambda k: x[i, k] * weights[j, k]) + bias[j]
        return custom.minimum(custom.maximum(total, 0), limit)

    return custom.compute((rows, columns), element)


def main():
    import onnx

    random = np.random.default_rng(0)
    weights, bias = random.standard_normal((96, 64), np.float32), random.standard_normal(96, np.float32)
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
        layer (float[rows, 64] x) => (float[rows, 96] y) {
            y = com.example.TransposedMatMul<limit = 4.0>(x, weights, bias)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(bias, "bias"))
    onnx.save(model, "transposed_matmul.onnx")

    compiled = togi.compile("transposed_matmul.onnx")
    for rows in (3, 50):  # One compile serves both.
        x = random.standard_normal((rows, 64), np.float32)
        np.testing.assert_allclose(compiled(x), np.clip(x @ weights.T + bias, 0, 4), atol=1e-4)
    print("TransposedMatMul agrees with NumPy.")


if __name__ == "__main__":
    main()
