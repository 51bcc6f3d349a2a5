"""ONNX Runtime as a delegate: the road to the vendors' stacks, which are its execution providers."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import onnx
import onnx_ir as ir

from togi.delegates.failures import cause_of
from togi.delegates.interface import CompileOptions, Delegate, DelegateError, Device, Runner
from togi.delegates.nodes import Refusals, foreign_type, lone_model
from togi.extras import the_extra
from togi.graph.nodes import nested_nodes, operator_name
from togi.peers import import_onnxruntime
from togi.specs import Array

_SUFFIX = "ExecutionProvider"
_REMOTE = "Azure"  # It sends tensors to a service, and computes nothing itself.
_GPUS = ("CUDA", "Tensorrt", "NvTensorRTRTX", "ROCM", "MIGraphX", "Dml", "WebGpu")
_NPUS = ("VitisAI", "QNN", "Nnapi", "CoreML", "CANN", "Rknpu", "VSINPU")
_TAKING_FREE_DIMENSIONS = ("CPU", "CUDA")
# Its optimiser turns int8 into uint8, and from opset 21 overlooks the type on quantisers that it has added.
_STALE_TYPE = "does not match y_zero_point type"
_ADDING_QUANTISERS = "QDQPropagationTransformer"
_FATAL = 4  # Its errors come as exceptions too, so it need not print them.


class OnnxRuntimeDelegate(Delegate):
    """Other settings are the provider's options. What a provider declines runs on ONNX Runtime's CPU code."""

    name = "onnxruntime"

    def __init__(self, provider: str | None = None, **options: Any) -> None:
        available = _providers()
        wanted = available[0] if provider is None else str(provider).removesuffix(_SUFFIX)
        found = next((each for each in available if each.lower() == wanted.lower()), None)
        if found is None:
            raise DelegateError(
                f"This build of ONNX Runtime has no provider {provider!r}. It has: {', '.join(available)}. "
                "Install its vendor's build, such as onnxruntime-gpu for CUDA."
            )
        if found == "CPU" and options:
            raise DelegateError(
                f"The CPU provider has no option {next(iter(options))!r}, nor any. Leave it out."
            )
        self.device, self.takes_free_dimensions = _device(found), found in _TAKING_FREE_DIMENSIONS
        self._provider, self._options = found + _SUFFIX, {key: str(value) for key, value in options.items()}
        self._refusals = Refusals(_try_alone)

    @classmethod
    def devices(cls) -> list[Device]:
        return [_device(provider) for provider in _providers()]

    @classmethod
    def candidates(cls) -> list[dict[str, Any]]:
        """Without the providers that have names of their own."""
        named = [kind._vendor_provider for kind in _VendorDelegate.__subclasses__()]
        return [{"provider": provider} for provider in _providers() if provider not in named]

    def refusal(self, node: ir.Node) -> str | None:
        if any(
            _has_awkward_padding(each) and _explicit_pads(each) is None
            for each in (node, *nested_nodes(node))
        ):
            return "it cannot pad a dilated, strided window automatically"
        return foreign_type(node) or self._refusals.on(node)

    def compile(self, subgraph: onnx.ModelProto, options: CompileOptions) -> Runner:
        settings = _settings(options.opt_level, options.threads)
        settings.add_session_config_entry("session.disable_quant_qdq", str(int(options.quantized_in_float)))
        # Between its calls, the cores are for togi's own threads.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        # Without VNNI, its quickest integer sums saturate.
        settings.add_session_config_entry("session.x64quantprecision", "1")
        model, provider_options = ir.from_proto(subgraph), self._options_for(subgraph)
        try:
            session = _session(model, settings, self._provider, provider_options)
        except Exception as error:
            if _STALE_TYPE not in str(error):
                raise
            settings.add_session_config_entry("optimization.disable_specified_optimizers", _ADDING_QUANTISERS)
            session = _session(model, settings, self._provider, provider_options)
        if self._provider not in session.get_providers():
            raise DelegateError(
                f"ONNX Runtime cannot start {self._provider}. Check its driver and its options."
            )
        names = [value.name for value in subgraph.graph.input]

        def run(inputs: Sequence[Array]) -> Sequence[Array]:
            return session.run(None, dict(zip(names, inputs, strict=True)))

        return run

    def _options_for(self, subgraph: onnx.ModelProto) -> Mapping[str, str]:
        return self._options


class _VendorDelegate(OnnxRuntimeDelegate):
    """One provider under a name of its own."""

    _vendor_provider: ClassVar[str]
    _advice: ClassVar[str]

    def __init__(self, **options: Any) -> None:
        self.devices()
        super().__init__(self._vendor_provider, **options)

    @classmethod
    def devices(cls) -> list[Device]:
        try:
            is_there = cls._vendor_provider in _providers()
        except DelegateError:
            is_there = False
        if not is_there:
            raise DelegateError(
                f"{cls.name} needs ONNX Runtime's {cls._vendor_provider}{_SUFFIX}. {cls._advice}"
            )
        return [_device(cls._vendor_provider)]

    @classmethod
    def candidates(cls) -> list[dict[str, Any]]:
        return [{}]


class VitisAiDelegate(_VendorDelegate):
    name, _vendor_provider = "vitisai", "VitisAI"
    _advice = (
        "Install AMD's Ryzen AI Software and its NPU driver, and use the onnxruntime that comes with it."
    )

    def _options_for(self, subgraph: onnx.ModelProto) -> Mapping[str, str]:
        """Under the one cacheKey of a config_file, it would take each subgraph for the first."""
        return {"cache_key": hashlib.sha256(subgraph.SerializeToString()).hexdigest()[:32], **self._options}


class HexagonDelegate(_VendorDelegate):
    name, _vendor_provider = "hexagon", "QNN"
    _advice = "On a Snapdragon machine, install it with `pip install onnxruntime-qnn`."

    def __init__(self, **options: Any) -> None:
        super().__init__(**(options if "backend_path" in options else {"backend_type": "htp"} | options))


class NnapiDelegate(_VendorDelegate):
    name, _vendor_provider = "nnapi", "Nnapi"
    _advice = "On Android, install a build of ONNX Runtime that was made with --use_nnapi."


def _runtime() -> Any:
    try:
        return import_onnxruntime()
    except ImportError as error:
        raise DelegateError(
            f"ONNX Runtime cannot be imported ({error}). It comes with {the_extra('peers')}"
        ) from None


def _providers() -> list[str]:
    """The one that ONNX Runtime prefers comes first."""
    names = (name.removesuffix(_SUFFIX) for name in _runtime().get_available_providers())
    return [name for name in names if name != _REMOTE]


def _device(provider: str) -> Device:
    kind: Literal["cpu", "gpu", "npu"] = "gpu" if provider in _GPUS else "npu" if provider in _NPUS else "cpu"
    return Device(provider + _SUFFIX, kind, "ONNX Runtime", _runtime().__version__)


def _settings(level: int, threads: int | None) -> Any:
    runtime = _runtime()
    settings, levels = (
        runtime.SessionOptions(),
        ("DISABLE_ALL", "ENABLE_BASIC", "ENABLE_EXTENDED", "ENABLE_ALL"),
    )
    settings.graph_optimization_level = getattr(runtime.GraphOptimizationLevel, f"ORT_{levels[level]}")
    settings.intra_op_num_threads, settings.log_severity_level = threads or 0, _FATAL
    return settings


def _session(model: ir.Model, settings: Any, provider: str, options: Mapping[str, str]) -> Any:
    for node in filter(_has_awkward_padding, model.graph.all_nodes()):
        node.attributes.add(ir.AttrInt64s("pads", _explicit_pads(node) or ()))
        del node.attributes["auto_pad"]
    content = ir.to_proto(model).SerializeToString()
    # Its own fallback would print to stdout, and hide the failure.
    return _runtime().InferenceSession(content, settings, [provider], [dict(options)], enable_fallback=0)


def _try_alone(node: ir.Node) -> str | None:
    """On the CPU provider, since the others judge whole graphs."""
    try:
        _session(lone_model(node), _settings(0, 1), f"CPU{_SUFFIX}", {})
    except Exception as error:
        return cause_of(error).rpartition(" : ")[2]
    return None


def _has_awkward_padding(node: ir.Node) -> bool:
    """ONNX Runtime accepts a dilated convolution with automatic padding, and then fails to run it."""
    return (
        operator_name(node) in ("Conv", "QLinearConv", "ConvInteger")
        and node.attributes.get_string("auto_pad", "").startswith("SAME")
        and max(node.attributes.get_ints("dilations", [1])) > 1
    )


def _explicit_pads(node: ir.Node) -> list[int] | None:
    """None where they would depend on the picture's size."""
    attributes = node.attributes
    if max(attributes.get_ints("strides", [1])) > 1 or not (kernel := attributes.get_ints("kernel_shape")):
        return None
    totals = [d * (k - 1) for d, k in zip(attributes.get_ints("dilations", []), kernel, strict=True)]
    small, large = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return small + large if attributes.get_string("auto_pad") == "SAME_UPPER" else large + small
