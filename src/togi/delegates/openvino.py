"""OpenVINO as a delegate, for Intel's CPUs, GPUs and NPUs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import onnx
import onnx_ir as ir

from togi.delegates.interface import CompileOptions, Delegate, DelegateError, Device, Runner
from togi.delegates.nodes import Refusals, foreign_type, lone_model
from togi.extras import the_extra
from togi.graph.nodes import operator_name
from togi.peers import import_openvino, openvino_core
from togi.specs import Array

_KINDS: dict[str, Literal["cpu", "gpu", "npu"]] = {"CPU": "cpu", "GPU": "gpu", "NPU": "npu"}
_DRIVER_PROPERTY = "NPU_DRIVER_VERSION"


class OpenVinoDelegate(Delegate):
    """Other settings are OpenVINO's properties, such as `INFERENCE_PRECISION_HINT`."""

    name = "openvino"

    def __init__(self, device: str = "CPU", **properties: Any) -> None:
        self._core = core = _core()
        self._target = target = str(device).upper()
        available = core.available_devices
        if not any(target in (each, each.partition(".")[0]) for each in available):
            raise DelegateError(
                f"OpenVINO has no device {device!r} here. It has: {', '.join(available)}. "
                "A GPU or an NPU needs Intel's driver."
            )
        supported = core.get_property(target, "SUPPORTED_PROPERTIES")
        if unknown := [key for key in properties if supported.get(key) != "RW"]:
            known = ", ".join(key for key, access in supported.items() if access == "RW")
            raise DelegateError(
                f"The delegate openvino has no setting {unknown[0]!r}. It has: device, {known}."
            )
        self._properties = {"PERFORMANCE_HINT": "LATENCY"} | properties
        if not target.startswith("NPU"):  # Left alone, it computes in 16 bits where it can. An NPU must.
            self._properties.setdefault("INFERENCE_PRECISION_HINT", "f32")
        self.device = _device(core, target)
        self._refusals = Refusals(self._try_alone)

    @classmethod
    def devices(cls) -> list[Device]:
        core = _core()
        return [_device(core, target) for target in core.available_devices]

    @classmethod
    def candidates(cls) -> list[dict[str, Any]]:
        return [{"device": target} for target in _core().available_devices]

    def refusal(self, node: ir.Node) -> str | None:
        if any(
            value is not None and value.dtype == ir.DataType.DOUBLE for value in (*node.inputs, *node.outputs)
        ):
            return "it would compute float64 in float32"
        return foreign_type(node) or self._refusals.on(node)

    def compile(self, subgraph: onnx.ModelProto, options: CompileOptions) -> Runner:
        properties = dict(self._properties)
        if self.device.kind == "cpu":
            properties.setdefault("INFERENCE_NUM_THREADS", options.threads or 0)
        if options.quantized_in_float and self.device.kind != "npu":
            properties.setdefault("LP_TRANSFORMS_MODE", "NO")
        model = self._core.read_model(subgraph.SerializeToString())
        request = self._core.compile_model(model, self._target, properties).create_infer_request()

        def run(inputs: Sequence[Array]) -> Sequence[Array]:
            return request.infer(list(inputs)).to_tuple()

        return run

    def _try_alone(self, node: ir.Node) -> str | None:
        with suppress(Exception):  # Its messages are lists of its own source files.
            model = self._core.read_model(ir.to_proto(lone_model(node)).SerializeToString())
            supported = self._core.query_model(model, self._target)
            if all(op.get_friendly_name() in supported for op in model.get_ops()):
                return None
        return f"it cannot run this {operator_name(node)} on the {self._target}"


def _core() -> Any:
    try:
        return openvino_core()
    except ImportError as error:
        raise DelegateError(
            f"OpenVINO cannot be imported ({error}). It comes with {the_extra('peers')}"
        ) from None


def _device(core: Any, target: str) -> Device:
    driver = import_openvino().__version__.partition("-")[0]
    if _DRIVER_PROPERTY in core.get_property(target, "SUPPORTED_PROPERTIES"):
        driver += f"+{core.get_property(target, _DRIVER_PROPERTY)}"
    name = f"{target}: {core.get_property(target, 'FULL_DEVICE_NAME').strip()}"
    return Device(name, _KINDS.get(target.partition(".")[0], "npu"), "OpenVINO", driver)
