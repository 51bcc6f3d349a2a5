"""Builds a model's artifacts: for fixed shapes, or for all the calls that are like a given one.

The compiler is imported only after a miss: a hit must not pay for onnx and llvmlite.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from togi.errors import InputError, UnsupportedError, ValuesNeededError
from togi.records import RecordFile
from togi.runtime.artifact import Artifact
from togi.runtime.cache import Cache, CacheChoice, cache_key
from togi.runtime.metadata import DTYPES, decode_coverage, decode_spec, encode_coverage, encode_spec
from togi.specialization.shapes import Shape, Shapes, fixed_shapes, narrow, with_ranks
from togi.specialization.source import ModelLike, Source, open_source
from togi.specialization.turns import compiler_turn
from togi.specs import MOST_DECIDING_ELEMENTS, ROUNDINGS, Array, Rounding, TensorSpec
from togi.targets import resolve_target

if TYPE_CHECKING:
    from togi.compiler import Stages
    from togi.graph import Request

_MOST_LISTED = 64
# Strided layers divide it, and position tables are longer.
_GUESSED_LENGTH = 256

_log = logging.getLogger(__name__)


class Specializer:
    """`inputs` and `outputs` are as the file declares them, but for the dimensions that `shapes` fixes."""

    def __init__(
        self,
        model: ModelLike | Source,
        target: str,
        shapes: Mapping[str, Sequence[int]],
        cache: CacheChoice,
        rounding: Rounding | None = None,
    ) -> None:
        if rounding not in (None, *ROUNDINGS):
            raise InputError(f"`rounding` must be 'fast' or 'reference', not {rounding!r}.")
        self._target = resolve_target(target)
        self.rounding: Rounding = rounding or self._target.default_rounding
        self._cache = Cache.chosen(cache)
        self._tuned = RecordFile.from_environment().answers(self._target.core_key)
        self.source = open_source(model, shapes)
        signature = self._signature()
        self._custom = signature["custom"]
        self.has_variables: bool = signature["has_variables"]
        inputs, outputs = ([decode_spec(spec) for spec in signature[role]] for role in ("inputs", "outputs"))
        self.unranked = frozenset(signature["unranked"]).difference(shapes)
        """The inputs that take any shape, since the file declares none. Their specs show `()`."""
        self.inputs, self.outputs = narrow(with_ranks(inputs, signature["unranked"], shapes), outputs, shapes)
        self.default_shapes: Shapes | None = None
        """Those of the inputs and then the outputs, where a TFLite file gives its free dimensions values."""
        if not shapes and signature["recorded_shapes"]:
            self.default_shapes = tuple(map(tuple, signature["recorded_shapes"]))
        self._data_digests = self.source.digest_data_files(signature["data_files"])

    def artifact(self, shapes: Shapes) -> Artifact:
        """For these shapes alone.

        Raises:
            ValuesNeededError: The shapes are not enough to compile the model for.
        """
        key = self._key("artifact", shapes)
        if self._cache and (artifact := self._cache.load_artifact(key)):
            return artifact
        if self._cache and (refusal := self._cache.load_record(key)):
            raise ValuesNeededError(refusal["message"])
        try:
            artifact = self._compile(self._by_name(shapes), {}, {})
        except ValuesNeededError as error:
            if self._cache:
                self._cache.store_record(key, {"message": str(error)})
            raise
        if self._cache:
            self._cache.store_artifact(key, artifact)
        return artifact

    def artifact_for(self, inputs: Sequence[Array]) -> Artifact:
        """For this call, and as many others as the model's logic allows."""
        shapes = tuple(array.shape for array in inputs)
        if self.default_shapes and shapes == self.default_shapes[: len(shapes)]:
            with suppress(ValuesNeededError):
                return self.artifact(shapes)
        small = self._small(inputs)
        if self._cache is None:
            return self._compile(self._by_name(shapes), self._free(shapes), small)

        # A record lists what has been compiled, so that only the artifact that serves the call is read.
        listing = self._key("listing", [encode_spec(spec) for spec in self.inputs])
        for coverage in self._listed(listing):
            serves = decode_coverage(coverage).unmet_condition(inputs) is None
            if serves and (artifact := self._cache.load_artifact(self._key("artifact", listing, coverage))):
                return artifact
        artifact = self._compile(self._by_name(shapes), self._free(shapes), small)
        coverage = encode_coverage(artifact.coverage)
        self._cache.store_artifact(self._key("artifact", listing, coverage), artifact)
        # It is read again, since other processes have had a whole compile's time to add to it.
        others = [other for other in self._listed(listing) if other != coverage]
        self._cache.store_record(listing, {"coverages": [coverage, *others][:_MOST_LISTED]})
        return artifact

    def general_artifact(self) -> Artifact:
        """For a model that has not been called, and so offers no example of its free dimensions."""
        shapes = self._guessed_shapes()
        if self.default_shapes or fixed_shapes(self.inputs) is not None:
            return self.artifact(shapes)
        return self._compile(self._by_name(shapes), self._free(shapes), {})

    def describe_stage(self, stage: str) -> str:
        from togi.compiler import describe_stage
        from togi.plan import Choices

        request, choices = self.general_request(), Choices(self._tuned)
        with self.source.parsed() as model:
            return describe_stage(model, request, self._target, stage, self.rounding, choices=choices)

    @contextmanager
    def stages_of(self, artifact: Artifact | None, inputs: Sequence[Array]) -> Iterator["Stages"]:
        """The way to an artifact that serves this call, taken again. With none, the way to an export."""
        from togi.compiler import Stages
        from togi.graph import Request
        from togi.plan import Choices

        shapes, exported = tuple(array.shape for array in inputs), artifact is None
        free = self._free(shapes) if artifact and not fixed_shapes(artifact.inputs) else {}
        request = Request(
            self._by_name(shapes), free, self._small(inputs) if artifact and artifact.pinned else {}
        )
        with self.source.parsed() as model:
            yield Stages(model, request, self._target, self.rounding, exported, None, Choices(self._tuned))

    def general_request(self) -> "Request":
        """What a first call would ask of the compiler, with a guess for each free dimension."""
        from togi.graph import Request

        shapes = self._guessed_shapes()
        return Request(self._by_name(shapes), {} if self.default_shapes else self._free(shapes), {})

    def _listed(self, listing: str) -> list[Any]:
        record = self._cache and self._cache.load_record(listing)
        return record["coverages"] if record else []

    def _guessed_shapes(self) -> Shapes:
        if self.default_shapes:
            return self.default_shapes[: len(self.inputs)]
        if self.unranked:
            names = ", ".join(map(repr, sorted(self.unranked)))
            raise InputError(f"The model declares no shape for {names}. Give it with `shapes`.")
        batches = {spec.shape[0] for spec in self.inputs if len(spec.shape) > 1} - {None}

        def guess(spec: TensorSpec, axis: int) -> int:
            if isinstance(extent := spec.shape[axis], int):
                return extent
            is_batch = extent in batches or (axis == 0 and len(spec.shape) > 1)
            return 1 if is_batch else _GUESSED_LENGTH

        return tuple(tuple(guess(spec, axis) for axis in range(len(spec.shape))) for spec in self.inputs)

    def _free(self, shapes: Shapes) -> dict[str, tuple[str | None, ...]]:
        return {
            spec.name: tuple(
                None if isinstance(n, int) else n or f"{spec.name}.shape[{axis}]"
                for axis, n in enumerate(spec.shape)
            )
            for spec in with_ranks(self.inputs, self.unranked, self._by_name(shapes))
        }

    def _small(self, inputs: Sequence[Array]) -> dict[str, Array]:
        pairs = zip(self.inputs, inputs, strict=True)
        return {spec.name: array for spec, array in pairs if array.size <= MOST_DECIDING_ELEMENTS}

    def _key(self, *parts: object) -> str:
        # The user's operators are looked at each time, since a compile uses whichever are registered.
        model = self.source.digest, self._data_digests, _fingerprints(self._custom)
        return cache_key(*parts, *model, self._target.fingerprint, self.rounding, self._tuned)

    def _compile(
        self,
        shapes: Mapping[str, Shape],
        free: Mapping[str, tuple[str | None, ...]],
        values: Mapping[str, Array],
    ) -> Artifact:
        with compiler_turn(), self.source.parsed() as model:
            from togi.compiler import compile_model
            from togi.graph import Request
            from togi.plan import Choices

            request, choices = Request(shapes, free, values), Choices(self._tuned)
            return compile_model(model, request, self._target, _log_step, self.rounding, choices=choices)

    def _signature(self) -> dict[str, Any]:
        if self._cache is None:
            return self._read_signature()
        key = cache_key("signature", self.source.digest)
        signature = self._cache.load_record(key)
        if signature is None or None in _fingerprints(signature["custom"]):
            signature = self._read_signature()
            self._cache.store_record(key, signature)
        return signature

    def _read_signature(self) -> dict[str, Any]:
        _log.info("Reading the model")
        with compiler_turn(), self.source.parsed() as model:
            from togi.frontends import input_specs, output_specs, recorded_shapes, variables
            from togi.graph import check_supported, custom_names, interface_type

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
                "data_files": self.source.data_files(model),
                "custom": custom_names(model),
                "has_variables": bool(variables(model)),
            }

    def _by_name(self, shapes: Shapes) -> dict[str, tuple[int, ...]]:
        return {spec.name: shape for spec, shape in zip(self.inputs, shapes, strict=True)}


def _fingerprints(operators: Sequence[Sequence[str]]) -> list[str | None]:
    """Of the user's operators, by domain and name. None stands for one that cannot be compiled."""
    if not operators:
        return []
    from togi.custom.fingerprint import fingerprint

    return [fingerprint(domain, name) for domain, name in operators]


def _log_step(step: str) -> None:
    _log.info("Compiling: %s", step)


def _check_element_types(specs: tuple[TensorSpec, ...]) -> None:
    if unusual := [f"'{spec.name}' ({spec.dtype})" for spec in specs if spec.dtype.name not in DTYPES]:
        raise UnsupportedError(
            f"Inputs and outputs must be booleans, integers or IEEE floats, unlike {', '.join(unusual)}."
        )
