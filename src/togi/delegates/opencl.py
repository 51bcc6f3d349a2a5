"""togi's own GPU back end, as a delegate."""

from collections.abc import Sequence
from typing import Any

import onnx
import onnx_ir as ir

from togi import frontends, graph
from togi.custom.registry import preferring_opencl_kernels
from togi.delegates.interface import CompileOptions, Delegate, DelegateError, Device
from togi.delegates.nodes import lone_model
from togi.errors import InputError, TogiError
from togi.gpu.driver import DriverError, Executable, GpuDevice, find_devices
from togi.gpu.module import compile_for_gpu
from togi.gpu.plan import obstacle_in
from togi.graph.declaration import declare_prepared, prepared
from togi.graph.nodes import bodies_of
from togi.plan import Choices
from togi.records import RecordFile
from togi.runtime.cache import Cache
from togi.specs import Array, DType
from togi.tensor import Program


class OpenClDelegate(Delegate):
    def __init__(self, device: int | str = 0) -> None:
        """`device` is a place in the list that `togi delegates` prints, or a part of a name."""
        found, wanted = _devices(), str(device)
        chosen = [
            each
            for number, each in enumerate(found)
            if (wanted == str(number) if wanted.isdecimal() else wanted.lower() in each.name.lower())
        ]
        if not chosen:
            listed = ", ".join(f"{number} ({each.name})" for number, each in enumerate(found))
            raise DelegateError(f"There is no OpenCL device {wanted!r}. The devices are {listed}.")
        self.gpu = chosen[0]
        self.device = _described(self.gpu)

    @classmethod
    def devices(cls) -> list[Device]:
        return [*map(_described, _devices())]

    @classmethod
    def candidates(cls) -> list[dict[str, Any]]:
        return [{"device": number} for number in range(len(_devices()))]

    def refusal(self, node: ir.Node) -> str | None:
        if bodies_of(node):
            return "loops and branches run on the CPU"
        try:
            with preferring_opencl_kernels():
                return obstacle_in(graph.declare_model(lone_model(node), {}), self.gpu.facts)
        except TogiError as error:
            return str(error).removesuffix(".")

    def compile(self, subgraph: onnx.ModelProto, options: CompileOptions) -> "OpenClRunner":
        program, types = declare_subgraph(subgraph, options)
        choices = Choices(RecordFile.from_environment().answers(self.gpu.key))
        module = compile_for_gpu(program, self.gpu.facts, options.opt_level, options.concat_in_place, choices)
        executable = Executable(module, self.gpu, cache=Cache.chosen(options.cache))
        if options.prefetch:
            executable.upload_weights()
        if options.preassign:
            executable.allocate_buffers()
        return OpenClRunner(executable, program, types)


def declare_subgraph(subgraph: onnx.ModelProto, options: CompileOptions) -> tuple[Program, list[DType]]:
    """With the type of each output."""
    with preferring_opencl_kernels():
        model = prepared(
            frontends.read_model(subgraph), None if options.quantized_in_float else options.rounding
        )
        return declare_prepared(model, {}, {})


class OpenClRunner:
    def __init__(self, executable: Executable, program: Program, types: Sequence[DType]) -> None:
        self.executable = executable
        self._checks = [check.message for check in program.checks]
        self._outputs = [
            ([int(n) for n in output.shape], graph.interface_type(dtype))
            for output, dtype in zip(program.outputs, types, strict=True)
        ]

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        results = self.executable.run(inputs)
        for message, failed in zip(self._checks, results[len(self._outputs) :], strict=True):
            if failed.any():
                raise InputError(message)
        return [
            flat.view(dtype).reshape(shape)
            for flat, (shape, dtype) in zip(results, self._outputs, strict=False)
        ]


def _devices() -> list[GpuDevice]:
    try:
        return find_devices()
    except DriverError as error:
        raise DelegateError(str(error)) from None


def _described(device: GpuDevice) -> Device:
    return Device(device.name, "cpu" if device.is_cpu else "gpu", device.vendor, device.driver)
