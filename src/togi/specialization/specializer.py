"""Builds a model's artifact for each set of input shapes.

The compiler is imported only after a miss: a hit must not pay for onnx and llvmlite.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from togi.errors import InputError, UnsupportedError
from togi.runtime.artifact import Artifact
from togi.runtime.cache import Cache, cache_key
from togi.runtime.metadata import DTYPES, decode_spec, encode_spec
from togi.specialization.shapes import Shapes, narrow, with_ranks
from togi.specialization.source import ModelLike, open_source
from togi.specs import ROUNDINGS, Rounding, TensorSpec
from togi.targets import resolve_target

_log = logging.getLogger(__name__)


class Specializer:
    """`inputs` and `outputs` are as the file declares them, but for the dimensions that `shapes` fixes."""

    def __init__(
        self,
        model: ModelLike,
        target: str,
        shapes: Mapping[str, Sequence[int]],
        cache: bool,
        rounding: Rounding = "fast",
    ) -> None:
        if rounding not in ROUNDINGS:
            raise InputError(f"`rounding` must be 'fast' or 'reference', not {rounding!r}.")
        self._rounding: Rounding = rounding
        self._target = resolve_target(target)
        self._cache = Cache.from_environment() if cache else None
        self._source = open_source(model)
        signature = self._signature()
        inputs, outputs = ([decode_spec(spec) for spec in signature[role]] for role in ("inputs", "outputs"))
        self.unranked = frozenset(signature["unranked"]).difference(shapes)
        """The inputs that take any shape, since the file declares none. Their specs show `()`."""
        self.inputs, self.outputs = narrow(with_ranks(inputs, signature["unranked"], shapes), outputs, shapes)
        self.default_shapes: Shapes | None = None
        """Those of the inputs and then the outputs, where a TFLite file gives its free dimensions values."""
        if not shapes and signature["recorded_shapes"]:
            self.default_shapes = tuple(map(tuple, signature["recorded_shapes"]))
        self._data_digests = self._source.digest_data_files(signature["data_files"])

    def artifact(self, shapes: Shapes) -> Artifact:
        if self._cache is None:
            return self._compile(shapes)
        key = cache_key(
            "artifact",
            self._source.digest,
            self._data_digests,
            shapes,
            self._target.fingerprint,
            self._rounding,
        )
        artifact = self._cache.load_artifact(key)
        if artifact is None:
            artifact = self._compile(shapes)
            self._cache.store_artifact(key, artifact)
        return artifact

    def describe_stage(self, shapes: Shapes, stage: str) -> str:
        from togi.compiler import describe_stage

        with self._source.parsed() as model:
            return describe_stage(model, self._by_name(shapes), self._target, stage, self._rounding)

    def _compile(self, shapes: Shapes) -> Artifact:
        from togi.compiler import compile_model

        with self._source.parsed() as model:
            return compile_model(model, self._by_name(shapes), self._target, _log_step, self._rounding)

    def _signature(self) -> dict[str, Any]:
        if self._cache is None:
            return self._read_signature()
        key = cache_key("signature", self._source.digest)
        signature = self._cache.load_record(key)
        if signature is None:
            signature = self._read_signature()
            self._cache.store_record(key, signature)
        return signature

    def _read_signature(self) -> dict[str, Any]:
        _log.info("Reading the model")
        from togi.frontends import input_specs, output_specs, recorded_shapes
        from togi.graph import check_supported, interface_type

        with self._source.parsed() as model:
            check_supported(model)
            inputs, outputs = (
                tuple(replace(spec, dtype=interface_type(spec.dtype)) for spec in specs)
                for specs in (input_specs(model), output_specs(model))
            )
            _check_element_types(inputs + outputs)
            return {
                "inputs": [encode_spec(spec) for spec in inputs],
                "outputs": [encode_spec(spec) for spec in outputs],
                "recorded_shapes": recorded_shapes(model),
                "unranked": [value.name for value in model.graph.inputs if value.shape is None],
                "data_files": self._source.data_files(model),
            }

    def _by_name(self, shapes: Shapes) -> dict[str, tuple[int, ...]]:
        return {spec.name: shape for spec, shape in zip(self.inputs, shapes, strict=True)}


def _log_step(step: str) -> None:
    _log.info("Compiling: %s", step)


def _check_element_types(specs: tuple[TensorSpec, ...]) -> None:
    if unusual := [f"'{spec.name}' ({spec.dtype})" for spec in specs if spec.dtype.name not in DTYPES]:
        raise UnsupportedError(
            f"Inputs and outputs must be booleans, integers or IEEE floats, unlike {', '.join(unusual)}."
        )
