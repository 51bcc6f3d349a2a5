"""Measures the peak memory of compiling and calling models with more than 2 GB of external weights.

It needs Linux, 3 GB of memory, and 5 GB in the folder for temporary files.
"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.large_weights import peak_bytes, write_layers

MODELS = [(36, 4096, "MatMul"), (1, 24_571, "MatMul"), (1, 24_571, "Gemm")]


def main() -> int:
    worst = 0.0
    for count, width, operator in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TOGI_CACHE_DIR"] = f"{folder}/cache"
            path, expected = write_layers(Path(folder), count, width, operator)
            size = path.with_name("weights").stat().st_size
            first, second = (peak_bytes(path, expected) for _ in range(2))
        print(
            f"{count} {operator} of {width}×{width}, {size / 1e9:.2f} GB: {first / 1e9:.2f} GB "
            f"({first / size:.2f}×) at first, and {second / 1e9:.2f} GB ({second / size:.2f}×) the next time",
            flush=True,
        )
        worst = max(worst, first / size, second / size)
    return int(worst >= 2)


if __name__ == "__main__":
    sys.exit(main())
