"""The part of ONNX Runtime's Python interface that inference scripts use."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from togi import hub
from togi.api import compile, create_delegate
from togi.errors import InputError, TogiError
from togi.runtime.cache import Cache, cache_key
from togi.specialization.source import ModelLike, open_source
from togi.specialization.turns import compiler_turn
from togi.specs import ContainerSpec, DType, TensorSpec

if TYPE_CHECKING:
    from togi.delegates import Delegate

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

_CPU = "CPUExecutionProvider"
_NO_VERSION = 2**63 - 1  # What ONNX Runtime reports for a model that states none.
# The others are as in NumPy.
_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}

_DELEGATES = {"VitisAIExecutionProvider": "vitisai", "QNNExecutionProvider": "hexagon"}

_Provider = str | tuple[str, Mapping[str, Any]]
_Chosen = dict[str, tuple["Delegate", dict[str, str]]]
"""By provider, its delegate and its options."""


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Only `intra_op_num_threads` has an effect. The others steer parts of ONNX Runtime that togi lacks."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise InputError(f"The session options have no entry {key!r}.")
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """These have no effect, because a run logs nothing."""

    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Takes whatever `togi.compile` takes, and raises its errors."""

    def __init__(
        self,
        path_or_bytes: ModelLike,
        sess_options: SessionOptions | None = None,
        providers: Sequence[_Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self._options = sess_options or SessionOptions()
        for option in ("enable_profiling", "optimized_model_filepath"):
            if getattr(self._options, option):
                warnings.warn(f"togi ignores `{option}`, and writes no file for it.", stacklevel=2)
        self._source = hub.resolve(path_or_bytes)
        self._use(_delegates_for(providers, provider_options))
        self._metadata = _read_metadata(self._source)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Without `output_names`, it returns every output, in the model's order."""
        outputs = self._model.run(input_feed)
        try:
            return [outputs[name] for name in output_names or outputs]
        except KeyError as unknown:
            listing = ", ".join(map(repr, outputs))
            raise InputError(
                f"The model has no output named {unknown}. Its outputs are: {listing}."
            ) from None

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(spec) for spec in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(spec) for spec in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """There are none: weights are compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [*self._providers]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._providers.items()}

    def set_providers(
        self,
        providers: Sequence[_Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        chosen = _delegates_for(providers, provider_options)
        if chosen or len(self._providers) > 1:
            self._use(chosen)

    def _use(self, chosen: _Chosen) -> None:
        delegates = [delegate for delegate, _ in chosen.values()]
        threads = self._options.intra_op_num_threads or None
        self._model = compile(self._source, threads=threads, delegates=delegates)
        self._providers: dict[str, dict[str, str]] = {name: options for name, (_, options) in chosen.items()}
        self._providers[_CPU] = {}


def get_available_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    """Has no effect: togi logs through Python's `logging`, which is quiet by default."""


def disable_telemetry_events() -> None:
    """Has no effect: togi has no telemetry."""


def _delegates_for(
    providers: Sequence[_Provider] | None, options: Sequence[Mapping[str, Any]] | None
) -> _Chosen:
    """The CPU takes every node that is left, so providers after it get none."""
    chosen: _Chosen = {}
    for position, provider in enumerate([providers] if isinstance(providers, str) else providers or ()):
        listed = options[position] if options and position < len(options) else {}
        name, given = (provider, listed) if isinstance(provider, str) else provider
        if name == _CPU:
            break
        settings = {key: str(value) for key, value in given.items()}
        try:
            chosen[name] = _delegate_for(name, settings), settings
        except TogiError as error:
            warnings.warn(
                f"The provider '{name}' is not available, so togi uses '{_CPU}'. {error}", stacklevel=3
            )
    return chosen


def _delegate_for(provider: str, settings: Mapping[str, str]) -> "Delegate":
    if provider == "OpenVINOExecutionProvider":  # It needs no special build of ONNX Runtime this way.
        return create_delegate("openvino", device=settings.get("device_type", "CPU").partition("_")[0])
    if provider in _DELEGATES:
        return create_delegate(_DELEGATES[provider], **settings)
    return create_delegate("onnxruntime", provider=provider, **settings)


def _node_arg(spec: TensorSpec) -> NodeArg:
    name = f"tensor({_element_name(spec.dtype)})"
    if not isinstance(spec, ContainerSpec):
        return NodeArg(spec.name, name, list(spec.shape))
    key = "" if spec.key_dtype is None else _element_name(spec.key_dtype)
    openings = {"optional": "optional(", "sequence": "seq(", "map": f"map({key},"}
    for container in reversed(spec.containers):
        name = f"{openings[container]}{name})"
    return NodeArg(spec.name, name, list(spec.shape) if spec.containers == ("optional",) else [])


def _element_name(dtype: DType) -> str:
    return _ONNX_TYPE_NAMES.get(dtype.name, dtype.name)


def _read_metadata(model: ModelLike) -> ModelMetadata:
    """Through the cache, as parsing the model would import onnx at every start."""
    source, cache = open_source(model), Cache.from_environment()
    key = cache_key("metadata", source.digest)
    record = cache.load_record(key)
    if record is None:
        with compiler_turn(), source.parsed() as parsed:
            record = {
                "producer_name": parsed.producer_name or "",
                "graph_name": parsed.graph.name or "",
                "graph_description": parsed.graph.doc_string or "",
                "domain": parsed.domain or "",
                "description": parsed.doc_string or "",
                "version": _NO_VERSION if parsed.model_version is None else parsed.model_version,
                "custom_metadata_map": dict(parsed.metadata_props),
            }
        cache.store_record(key, record)
    return ModelMetadata(**record)
