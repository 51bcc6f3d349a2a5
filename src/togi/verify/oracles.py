"""The engines that compiled code is compared with, each set up to be exact and not to be fast.

An oracle gives the model's outputs, and as many of the inner values that it is asked for as it can.
"""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from togi.bench.engines import LITERT, ONNX_RUNTIME, OPENVINO, Engine
from togi.errors import InputError, UnsupportedError
from togi.extras import the_extra
from togi.frontends.source import Format, Source
from togi.graph import evaluate_model
from togi.net_files import find_net_files
from togi.peers import import_onnxruntime, openvino_core
from togi.specs import Array, Rounding
from togi.verify.probes import with_outputs

Arrays = Mapping[str, Array]
Oracle = Callable[[Arrays, Collection[str]], Arrays]


def evaluator(model: ir.Model, rounding: Rounding) -> Oracle:
    def run(inputs: Arrays, wanted: Collection[str]) -> Arrays:
        names = dict.fromkeys([*(value.name or "" for value in model.graph.outputs), *wanted])
        return evaluate_model(with_outputs(model, names), inputs, rounding)

    return run


def peer(choice: str, path: Path, signature: str | None = None) -> Oracle:
    """A peer reads the file itself, so that it checks togi's importer too."""
    chosen = _PEERS[choice]
    file_format = Format.CAFFE2 if find_net_files(path) else Source.open(path).recognise()
    if file_format not in chosen.formats:
        peers = [name for name, other in _PEERS.items() if file_format in other.formats]
        able = " or ".join(peers or ["evaluator"])
        raise InputError(f"{chosen.engine.name} does not read files like '{path}'. Use --against {able}.")
    if not chosen.engine.installed:
        raise InputError(f"{chosen.engine.name} is not installed. It comes with {the_extra('peers')}")
    if signature is not None:
        if chosen.engine is not LITERT:
            raise InputError(f"{chosen.engine.name} knows no signatures. Use --against litert.")
        chosen = replace(chosen, run=partial(_run_litert_signature, signature))
    return partial(chosen.run_or_explain, path)


def _run_onnxruntime(path: Path, inputs: Arrays, wanted: Collection[str]) -> Arrays:
    onnxruntime = import_onnxruntime()
    model = onnx.load(path, format="protobuf", load_external_data=False)
    inner = {name for node in model.graph.node for name in node.output} - {v.name for v in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name in inner)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(path.absolute().parent)
    )
    # Without VNNI its u8 × s8 kernels saturate. The cure is a rewrite, which runs from this level up.
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    session = onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["WeightBiasQuantization"],  # it quantises weights that the file leaves in float
    )
    names = [value.name for value in session.get_outputs()]
    return dict(zip(names, session.run(names, dict(inputs)), strict=True))


def _run_litert(path: Path, inputs: Arrays, wanted: Collection[str]) -> Arrays:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    with warnings.catch_warnings(action="ignore"):  # that preserving tensors costs memory
        interpreter = Interpreter(
            str(path),
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
    feeds = {tensor["index"]: inputs[tensor["name"]] for tensor in interpreter.get_input_details()}
    for index, array in feeds.items():
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in feeds.items():
        interpreter.set_tensor(index, array)
    interpreter.invoke()

    # Where names collide, togi too leaves the name to an output, and otherwise to the first tensor.
    inner = [tensor for tensor in reversed(interpreter.get_tensor_details()) if tensor["name"] in wanted]
    indices = {tensor["name"]: tensor["index"] for tensor in (*inner, *interpreter.get_output_details())}
    return {name: interpreter.get_tensor(index) for name, index in indices.items()}


def _run_litert_signature(signature: str, path: Path, inputs: Arrays, wanted: Collection[str]) -> Arrays:
    """A signature's runner shows its outputs alone."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    return dict(interpreter.get_signature_runner(signature)(**inputs))


def _run_openvino(path: Path, inputs: Arrays, wanted: Collection[str]) -> Arrays:
    core = openvino_core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    outputs = {name for port in model.outputs for name in port.names}
    known = {name for node in model.get_ops() for port in node.outputs() for name in port.names}
    model.add_outputs([name for name in wanted if name in known - outputs])
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": 1,
        "LP_TRANSFORMS_MODE": False,  # its 8-bit kernels saturate without VNNI
    }
    results = core.compile_model(model, "CPU", config)(dict(inputs))
    return {name: np.array(array) for port, array in results.items() for name in port.names}


@dataclass(frozen=True)
class _Peer:
    engine: Engine
    formats: Collection[Format]
    run: Callable[[Path, Arrays, Collection[str]], Arrays]

    def run_or_explain(self, path: Path, inputs: Arrays, wanted: Collection[str]) -> Arrays:
        try:
            return self.run(path, inputs, wanted)
        except Exception as error:  # the peers' errors have no common base
            raise UnsupportedError(
                f"{self.engine.name} cannot run '{path}': {str(error).strip()}\nTry --against evaluator."
            ) from None


_PEERS = {
    "onnxruntime": _Peer(ONNX_RUNTIME, [Format.ONNX], _run_onnxruntime),
    "litert": _Peer(LITERT, [Format.TFLITE], _run_litert),
    "openvino": _Peer(OPENVINO, [Format.ONNX, Format.TFLITE], _run_openvino),
}
