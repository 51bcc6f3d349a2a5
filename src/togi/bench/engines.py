"""togi and its peers, each set up in the way that is fastest for it.

The benefit of the doubt goes to the peers: their inputs are bound once and their outputs stay in their own
buffers, while togi is timed through `Model.run`, which checks its inputs and allocates its outputs.
Each runtime is imported by its loader, in the process that times it.
"""

import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import togi
from togi.errors import UnsupportedError
from togi.net_files import find_net_files
from togi.peers import import_onnxruntime, import_openvino, openvino_core
from togi.specs import Array, Rounding


@dataclass(frozen=True)
class Workload:
    path: Path
    inputs: Mapping[str, Array]
    threads: int
    target: str = "native"
    """For togi alone, as are `cache` and `rounding`. The peers use all that the CPU has."""
    cache: bool = True
    rounding: Rounding | None = None
    signature: str | None = None
    """A TFLite file's, for togi and LiteRT."""
    delegation: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments of `togi.compile`."""

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in self.inputs.items()}


@dataclass(frozen=True)
class Session:
    """A loaded model with its inputs in place."""

    infer: Callable[[], object]
    outputs: Callable[[], dict[str, Array]]
    """The results of the last `infer`."""


@dataclass(frozen=True)
class Engine:
    name: str
    module: str
    load: Callable[[Workload], Session]

    @property
    def installed(self) -> bool:
        return importlib.util.find_spec(self.module) is not None


def _load_togi(work: Workload, pinned: bool = True) -> Session:
    model = togi.compile(
        work.path,
        target=work.target,
        threads=work.threads,
        shapes=work.shapes if pinned else None,
        rounding=work.rounding,
        cache=work.cache,
        signature=work.signature,
        **work.delegation,
    )
    return _keeping_outputs(partial(model.run, work.inputs))


def _keeping_outputs(run: Callable[[], dict[str, Array]]) -> Session:
    """To run again for the outputs would move a model's variables on."""
    last: dict[str, Array] = {}
    return Session(lambda: last.update(run()), last.copy)


def _load_onnxruntime(work: Workload) -> Session:
    _refuse_caffe2(work.path)
    if _is_tflite(work.path):
        raise UnsupportedError("it does not read TFLite files")
    onnxruntime = import_onnxruntime()

    def open_session(dimensions: Mapping[str, int]) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = work.threads
        for name, size in dimensions.items():
            options.add_free_dimension_override_by_name(name, size)
        return onnxruntime.InferenceSession(work.path, options, providers=["CPUExecutionProvider"])

    session = open_session({})
    free_dimensions = {
        name: size
        for value in session.get_inputs()
        for name, size in zip(value.shape, work.shapes[value.name], strict=False)
        if isinstance(name, str)
    }
    if free_dimensions:  # known sizes let it fold shape arithmetic, as togi does
        session = open_session(free_dimensions)

    binding = session.io_binding()
    for name, array in work.inputs.items():
        binding.bind_cpu_input(name, array)
    names = [value.name for value in session.get_outputs()]
    for name in names:
        binding.bind_output(name)
    return Session(
        lambda: session.run_with_iobinding(binding),
        lambda: dict(zip(names, binding.copy_outputs_to_cpu(), strict=True)),
    )


def _load_litert(work: Workload) -> Session:
    _refuse_caffe2(work.path)
    if not _is_tflite(work.path):
        raise UnsupportedError("it reads only TFLite files")
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(work.path), num_threads=work.threads)  # XNNPACK is its default
    if work.signature is not None:
        return _keeping_outputs(partial(interpreter.get_signature_runner(work.signature), **work.inputs))
    inputs = {tensor["index"]: work.inputs[tensor["name"]] for tensor in interpreter.get_input_details()}
    for index, array in inputs.items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in inputs.items():
        interpreter.set_tensor(index, array)
    outputs = {tensor["name"]: tensor["index"] for tensor in interpreter.get_output_details()}
    return Session(
        interpreter.invoke, lambda: {name: interpreter.get_tensor(index) for name, index in outputs.items()}
    )


def _load_openvino(work: Workload) -> Session:
    _refuse_caffe2(work.path)
    if work.signature is not None:
        raise UnsupportedError("it knows no signatures")
    openvino, core = import_openvino(), openvino_core()
    model = core.read_model(work.path)
    # A free batch dimension, which many TFLite files declare, would put it on its slower dynamic path.
    model.reshape({name: list(shape) for name, shape in work.shapes.items()})
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # left alone, it computes in bfloat16 where the CPU can
        "INFERENCE_NUM_THREADS": work.threads,
    }
    compiled = core.compile_model(model, "CPU", config)
    if compiled.get_property("INFERENCE_NUM_THREADS") < work.threads:  # it keeps to physical cores
        compiled = core.compile_model(model, "CPU", config | {"ENABLE_HYPER_THREADING": True})

    request = compiled.create_infer_request()
    for name, array in work.inputs.items():
        request.set_tensor(name, openvino.Tensor(array))
    return Session(
        lambda: request.infer(share_outputs=True),
        lambda: {name: request.get_tensor(port).data for port in compiled.outputs for name in port.names},
    )


def _refuse_caffe2(path: Path) -> None:
    if find_net_files(path):
        raise UnsupportedError("it does not read Caffe2 models")


def _is_tflite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3"


TOGI = Engine("togi", "togi", _load_togi)
TOGI_FREE = Engine("togi, free", "togi", partial(_load_togi, pinned=False))
ONNX_RUNTIME = Engine("ONNX Runtime", "onnxruntime", _load_onnxruntime)
LITERT = Engine("LiteRT", "ai_edge_litert", _load_litert)
OPENVINO = Engine("OpenVINO", "openvino", _load_openvino)
PEERS = (ONNX_RUNTIME, LITERT, OPENVINO)
