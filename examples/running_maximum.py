"""A custom operator with its own OpenCL kernel, between kernels that togi generates for the same device.

python examples/running_maximum.py  # It needs `pip install ".[gpu]"` and an OpenCL driver.
"""

import math

import numpy as np

import togi
from togi import custom

SOURCE = """
kernel void running_maximum(global const float *x, global float *y, int length)
{
    const size_t start = get_global_id(0) * length;
    float most = -INFINITY;
    for (int n = 0; n < length; n++)
        y[start + n] = most = fmax(most, x[start + n]);
}
"""


@custom.python_operator("RunningMaximum")
def on_cpu(x):
    return np.fmax.accumulate(x, axis=-1)


@custom.opencl_operator("RunningMaximum", source=SOURCE, kernel="running_maximum")
def on_device(x):
    if x.dtype != np.float32:
        raise ValueError("it takes float32")
    *rows, length = x.shape
    return custom.Launch(outputs=[(x.shape, x.dtype)], items=[math.prod(rows)], arguments=[np.int32(length)])


def main():
    import onnx

    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
        drawdown (float[8, 100] x) => (float[8, 100] y) {
            peak = com.example.RunningMaximum(x)
            y = Sub(peak, x)
        }""")
    x = np.random.default_rng(0).standard_normal((8, 100), np.float32)
    on_gpu = togi.compile(model, delegates=["opencl"], strict=True)
    np.testing.assert_array_equal(on_gpu(x), togi.compile(model)(x))
    print("RunningMaximum agrees with the CPU. It ran on", *{each.device for each in on_gpu.placements})


if __name__ == "__main__":
    main()
