"""A custom operator as a C function, which runs inside generated code and is linked into exports.

python examples/median_filter.py  # It builds the objects with the zig of `pip install ".[cross]"`.
togi --operators examples/median_filter.py export median_filter.onnx --target aarch64 -o median_filter
"""

import math
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

import togi
from togi import custom

COMPILER = [sys.executable, "-m", "ziglang", "cc", "-O2", "-g0", "-fno-unwind-tables"]
COMPILER_FLAGS = {
    "x86-64": ["-target", "x86_64-freestanding", "-mcpu=baseline", "-fPIC"],
    "aarch64": ["-target", "aarch64-freestanding", "-mcpu=baseline", "-fPIC"],
    "cortex-m4": ["-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp"],
}
OBJECTS = {target: f"build/median_filter.{target}.o" for target in COMPILER_FLAGS}


@custom.c_operator("MedianFilter", symbol="median_filter", files=OBJECTS, stack_bytes=256)
def median_filter(x, *, width=3):
    if x.dtype != np.float32 or width < 1 or width % 2 == 0:
        raise ValueError("it takes float32, and an odd width")
    *rows, length = x.shape
    return custom.Call(
        outputs=[(x.shape, x.dtype)],
        sizes=[math.prod(rows), length],
        parameters=struct.pack("<i", width),
        scratch_bytes=width * x.dtype.itemsize,
        errors={1: "a NaN has no place in an order"},
    )


def build():
    folder = Path(__file__).parent
    (folder / "build").mkdir(exist_ok=True)
    for target, flags in COMPILER_FLAGS.items():
        command = [*COMPILER, *flags, "-c", "median_filter.c", "-o", OBJECTS[target]]
        subprocess.run(command, cwd=folder, check=True)


def main():
    import onnx

    build()
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
        noise (float[4, 100] x) => (float[4, 100] y) {
            smooth = com.example.MedianFilter<width = 5>(x)
            y = Sub(x, smooth)
        }""")
    onnx.save(model, "median_filter.onnx")

    x = np.random.default_rng(0).standard_normal((4, 100), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (2, 2)], "edge"), 5, axis=1)
    np.testing.assert_array_equal(togi.compile("median_filter.onnx")(x), x - np.median(windows, axis=-1))
    print("MedianFilter agrees with NumPy.")


if __name__ == "__main__":
    main()
