"""Measures what quantisation costs, by running the QDQ model beside the float one."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from togi.frontends import output_specs
from togi.quantize.calibration import Sample, announced
from togi.quantize.parameters import to_float, to_int8
from togi.quantize.qdq import QdqModel
from togi.specs import Array, TensorSpec
from togi.verify.probes import Compiler, IsolatedLayers, Runnable, exposed


class _RelativeError:
    """The L2 norm of the differences over that of the expected values, across samples."""

    def __init__(self) -> None:
        self._noise = self._signal = 0.0

    def add(self, actual: Array, expected: Array) -> None:
        finite = np.isfinite(actual) & np.isfinite(expected)  # a mask or a logarithm may give infinities
        reference = expected[finite].astype(np.float64)
        self._noise += float(np.square(actual[finite] - reference).sum())
        self._signal += float(np.square(reference).sum())

    def __float__(self) -> float:
        return math.sqrt(self._noise / (self._signal or 1.0))


@dataclass(frozen=True)
class Meter:
    probed: Runnable
    """The float model, whose outputs include every activation that can be stored in 8 bits."""
    ranks: Mapping[str, int]
    samples: Sequence[Sample]
    compiler: Compiler

    def own_errors(self, qdq: QdqModel) -> dict[str, float]:
        """Of each stored activation, when its layer is given the float model's activations, rounded."""
        isolated = IsolatedLayers(qdq.model, self._probes(qdq), self.compiler)
        errors: defaultdict[str, _RelativeError] = defaultdict(_RelativeError)
        for sample in announced(self.samples, "Measuring each layer alone"):
            inputs = sample.load()
            expected = self.probed.run(inputs)
            rounded = {s.name: to_int8(expected[name], s.parameters) for name, s in qdq.stored.items()}
            for name, array in _as_floats(isolated.run(inputs, rounded), qdq).items():
                errors[name].add(array, expected[name])
        return {name: float(error) for name, error in errors.items()}

    def accumulated_errors(self, qdq: QdqModel) -> dict[str, float]:
        """Of each stored activation and each output, as the QDQ model runs."""
        outputs = output_specs(qdq.model)
        compiled = self.compiler(exposed(qdq.model, [*self._probes(qdq), *outputs]))
        errors: defaultdict[str, _RelativeError] = defaultdict(_RelativeError)
        for sample in announced(self.samples, "Measuring the whole model"):
            inputs = sample.load()
            expected, actual = self.probed.run(inputs), compiled.run(inputs)
            for name, array in (_as_floats(actual, qdq) | {o.name: actual[o.name] for o in outputs}).items():
                errors[name].add(array, expected[name])
        return {name: float(error) for name, error in errors.items()}

    def _probes(self, qdq: QdqModel) -> list[TensorSpec]:
        return [
            TensorSpec(stored.name, (None,) * self.ranks[name], np.dtype(np.int8))
            for name, stored in qdq.stored.items()
        ]


def _as_floats(results: Mapping[str, Array], qdq: QdqModel) -> dict[str, Array]:
    return {name: to_float(results[stored.name], stored.parameters) for name, stored in qdq.stored.items()}
