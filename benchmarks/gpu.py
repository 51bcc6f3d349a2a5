"""Times the `opencl` delegate beside togi's CPU code, and beside one work item for each output.

python benchmarks/gpu.py
python benchmarks/gpu.py --device 1 --models net.onnx

On a GPU it also times those of ONNX Runtime's and OpenVINO's GPU back ends that are installed. They run as
delegates too, so every column pays for the same copies and the same Python.
"""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import corpus

import togi
from togi.bench.compare import difference
from togi.bench.report import markdown_table, milliseconds
from togi.bench.timing import Latency, time_round
from togi.delegates import CompileOptions, Delegate, DelegateError
from togi.delegates.opening import open_delegated
from togi.delegates.policy import Policy
from togi.delegates.steps import CpuOptions

MODELS = ["onnx/mobilenet_v2_224_fp32.onnx", "onnx/light_resnet50.onnx"]
PROVIDERS = ["Tensorrt", "CUDA", "MIGraphX", "ROCM", "Dml"]
PEERS = {
    **{
        f"ONNX Runtime {name}": ("onnxruntime", {"provider": f"{name}ExecutionProvider"})
        for name in PROVIDERS
    },
    "OpenVINO GPU": ("openvino", {"device": "GPU"}),
}


def peers_on_gpu() -> dict[str, Delegate]:
    found = {}
    for title, (name, settings) in PEERS.items():
        try:
            found[title] = togi.create_delegate(name, **settings)
        except DelegateError as error:
            print(f"{title} is left out: {error}", file=sys.stderr)
    return found


def table_row(path: Path, opencl: Delegate, peers: dict[str, Delegate], rounds: int) -> list[str]:
    inputs = corpus.example_inputs(path)
    cpu = CpuOptions(shapes={name: array.shape for name, array in inputs.items()})

    def on(delegate: Delegate, opt_level: int = 3) -> togi.Model:
        return open_delegated(
            path, [delegate], Policy(strict=True, options=CompileOptions(opt_level=opt_level)), cpu
        )

    models = [togi.compile(path, shapes=cpu.shapes), on(opencl), on(opencl, 0), *map(on, peers.values())]
    expected, found, *_ = [model.run(inputs) for model in models]
    calls = [functools.partial(model.run, inputs) for model in models]
    alternating = [[time_round(call, 0.1) for call in calls] for _ in range(rounds)]
    on_cpu, tiled, plain, *others = (Latency.of(times).seconds for times in zip(*alternating, strict=True))
    return [
        path.name,
        *map(milliseconds, (on_cpu, tiled, plain)),
        f"{plain / tiled:.1f}×",
        str(difference(found, expected)),
        *map(milliseconds, others),
        *([f"{min(others) / tiled:.2f}×"] if others else []),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", nargs="+", type=Path, default=[corpus.DEFAULT_FOLDER / m for m in MODELS])
    parser.add_argument("--device", default="0", help="as `togi delegates` lists them")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    opencl = togi.create_delegate("opencl", device=options.device)
    peers = peers_on_gpu() if opencl.device.kind == "gpu" else {}
    with tempfile.TemporaryDirectory() as scratch:
        paths = (corpus.with_weights(path, Path(scratch)) for path in options.models)
        rows = [table_row(path, opencl, peers, options.rounds) for path in paths]
    headings = [
        "Model",
        "togi, CPU",
        "opencl",
        "One item an output",
        "Gain",
        "Difference from the CPU",
        *peers,
    ]
    print(f"{opencl.device.name}, driver {opencl.device.driver}. Times are in ms.\n")
    print(markdown_table([*headings, *["Speed-up"] * bool(peers)], rows))


if __name__ == "__main__":
    try:
        main()
    except togi.TogiError as error:
        sys.exit(str(error))
