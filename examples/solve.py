"""A custom operator as a Python function, which runs on the host between segments of generated code.

python examples/solve.py
togi --operators examples/solve.py inspect solve.onnx
"""

import numpy as np

import togi
from togi import custom


@custom.python_operator("Solve")
def solve(matrix, right, *, damping=0.0):
    return np.linalg.solve(matrix + damping * np.eye(len(matrix), dtype=matrix.dtype), right)


def main():
    import onnx

    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
        ridge (float[samples, 3] a, float[samples, 1] b) => (float[samples, 1] fitted) {
            gram = Gemm<transA = 1>(a, a)
            moments = Gemm<transA = 1>(a, b)
            coefficients = com.example.Solve<damping = 0.001>(gram, moments)
            fitted = MatMul(a, coefficients)
        }""")
    onnx.save(model, "solve.onnx")

    a = np.random.default_rng(0).standard_normal((200, 3), np.float32)
    b = a @ np.array([[1], [-2], [3]], np.float32)
    np.testing.assert_allclose(togi.compile("solve.onnx")(a, b), b, atol=1e-3)
    print("Solve has found the plane.")


if __name__ == "__main__":
    main()
