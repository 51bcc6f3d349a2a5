"""Writes one file of each stored format to tests/release/samples/VERSION, for later releases to read.

Run it once for a release, on x86-64 Linux with gcc and the dev, peers and tune extras.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx

import togi
from togi import custom
from togi.export import export_model
from togi.records import RecordFile

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "tests"))

from support.custom_operators import built, c_function, one_node  # noqa: E402
from support.graphs import noise  # noqa: E402
from support.texts import parse  # noqa: E402
from support.tflite_graphs import running_sum  # noqa: E402
from support.tuning import products  # noqa: E402

FOLDER = CHECKOUT / "tests" / "release" / "samples" / togi.__version__
TARGET = "x86-64"
"""Code for it runs on every x86-64 CPU, and gives the same bits on each."""
# It is large enough for threads to share, and has a run-time check.
WIDE = """(float[256, 1] x, int64[2] rows) => (float[2, 1] y) {
    across = Transpose(x)
    outer = Mul(x, across)
    squashed = Tanh(outer)
    sums = MatMul(squashed, x)
    y = Gather(sums, rows)
}"""
COUNTED = "(float[N] x) => (int64[1, M] y) { positive = Relu(x) y = NonZero(positive) }"
# Tuning must find something to adopt, and no default was fitted to this.
TUNABLE = """(float[1, 16, 12, 12] x, float[16, 16, 4, 4] w) => (float[1, 16, 26, 26] y) {
    y = ConvTranspose<strides = [2, 2]>(x, w)
}"""
DOUBLING = (
    "for (int n = 0; n < sizes[0]; n++) ((float *)outputs[0])[n] = 2 * ((float *)inputs[0])[n]; return 0;"
)
CONFIGURATION = """delegates = ["onnxruntime"]
most_subgraphs = 3
tolerance = 0.01
cache_key = "sample"

[options]
opt_level = 1
"""
ALLOW_LIST = {"format": 1, "rules": [{"status": "denied", "delegate": "open*", "reason": "a sample"}]}


def togi_command(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, "-m", "togi", *map(str, arguments)], text=True)


def record_calls(name: str, *calls: list[np.ndarray]) -> None:
    model = togi.load(FOLDER / name)
    arrays = {}
    for number, inputs in enumerate(calls):
        arrays |= {f"{number} in {spec.name}": x for spec, x in zip(model.inputs, inputs, strict=True)}
        arrays[f"{number} out {model.outputs[0].name}"] = model(*inputs)
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


def write_models() -> None:
    @custom.c_operator(
        "Double", symbol="twice", files=built(Path("twice.o").absolute(), c_function("twice", DOUBLING))
    )
    def double(x):
        return custom.Call(outputs=[(x.shape, x.dtype)], sizes=[x.size])

    samples = {
        "fixed": (products(8, 6, rows=2), [noise(2, 8)]),
        "free": (products(8, 6, rows="rows"), [noise(1, 8)], [noise(7, 8)]),
        "threaded": (parse(WIDE), [noise(256, 1), np.int64([200, 3])]),
        "counted": (parse(COUNTED), [noise(9)], [noise(20)]),
        "variables": (running_sum().content(), [noise(3)], [noise(3)]),
        "c_operator": (one_node("Double"), [noise(2, 3)]),
    }
    for name, (source, *calls) in samples.items():
        togi.compile(source, target=TARGET).save(FOLDER / f"{name}.togi")
        record_calls(f"{name}.togi", *calls)
    export_model(
        samples["fixed"][0], output=FOLDER / "library.so", format="shared", target=TARGET, name="sample"
    )
    record_calls("library.so", [noise(2, 8)])


def write_documents() -> None:
    onnx.save(parse(TUNABLE), "net.onnx")
    (FOLDER / "profile.json").write_text(
        togi_command("profile", "net.onnx", "--target", TARGET, "--seconds", 0, "--json")
    )
    togi_command("tune", "net.onnx", "--target", TARGET, "--budget", "15s")
    records = RecordFile.from_environment().read()
    kept = [r for r in records if r.kind == "trial"][:4] + [r for r in records if r.kind == "choice"]
    assert kept[-1].kind == "choice", "Tuning adopted nothing. Try again on an idle machine."
    RecordFile(FOLDER / "tuning.jsonl").append(kept)

    (FOLDER / "togi.toml").write_text(CONFIGURATION)
    togi.compile("net.onnx", config=FOLDER / "togi.toml")
    (FOLDER / "context.json").write_bytes(Path("cache/sample/context.json").read_bytes())

    (FOLDER / "allow_list.json").write_text(json.dumps(ALLOW_LIST))

    profile = json.loads((FOLDER / "profile.json").read_text())
    meanings = {
        "records": [asdict(record) for record in kept],
        "kernel_seconds": {kernel["name"]: kernel["seconds"] for kernel in profile["kernels"]},
    }
    (FOLDER / "meanings.json").write_text(json.dumps(meanings, indent=1) + "\n")


def main() -> None:
    if FOLDER.exists():
        sys.exit(f"{FOLDER} exists. The samples of a release are never made again.")
    FOLDER.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("TOGI_RECORDS", None)
        os.environ |= {"TOGI_CACHE_DIR": f"{scratch}/cache", "CC": "gcc"}
        write_models()
        write_documents()


if __name__ == "__main__":
    main()
