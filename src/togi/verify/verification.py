"""Judges a compiled model: its outputs as they are, and each of its layers on the oracle's inputs."""

import logging
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import onnx_ir as ir

from togi.deviation import Deviation, deviation
from togi.errors import UnsupportedError
from togi.graph.nodes import is_quantized
from togi.specs import TensorSpec
from togi.verify.layers import Layer, describe_layers, layer_ends
from togi.verify.oracles import Arrays, Oracle
from togi.verify.probes import Compiler, IsolatedLayers, activations, exposed

_log = logging.getLogger(__name__)


class Verdict(StrEnum):
    AGREES = "agrees"
    DRIFTS = "drifts"
    """The outputs of a quantised model differ, but only because roundings of one step add up."""
    LAYER_DEPARTS = "layer departs"
    """A layer is wrong even when it is given the oracle's inputs."""
    CHAIN_DEPARTS = "chain departs"
    """Each layer is right on its own, but not when they are compiled and run together."""


@dataclass(frozen=True)
class Finding:
    layer: Layer
    deviation: Deviation


@dataclass(frozen=True)
class Verification:
    verdict: Verdict
    outputs: Mapping[str, Deviation]
    layers: Sequence[Finding]
    first_departure: Finding | None = None

    @property
    def passed(self) -> bool:
        return self.verdict in (Verdict.AGREES, Verdict.DRIFTS)


def verify_model(
    model: ir.Model, inputs: Arrays, outputs: Arrays, oracle: Oracle, compiler: Compiler
) -> Verification:
    """`outputs` are what the compiled model gave for `inputs`. `compiler` builds the probed variants."""
    _log.info("Running the oracle")
    candidates = activations(model, layer_ends(model), inputs)
    expected = oracle(inputs, [probe.name for probe in candidates])
    if missing := [name for name in outputs if name not in expected]:
        raise UnsupportedError(f"The oracle gives no output named '{missing[0]}'. Try --against evaluator.")
    # A peer may lack an inner value, or hold it in another form. The layers on both sides then count as one.
    probes = [
        probe
        for probe in candidates
        if (array := expected.get(probe.name)) is not None
        and (array.shape, array.dtype) == (probe.shape, probe.dtype)
    ]
    examination = _Examination(model, inputs, probes, compiler)
    deviations = examination.compare(outputs, expected)
    layers = examination.each_layer_alone(expected)
    if departure := next((finding for finding in layers if not finding.deviation.agrees), None):
        return Verification(Verdict.LAYER_DEPARTS, deviations, layers, departure)
    if _all_agree(deviations):
        return Verification(Verdict.AGREES, deviations, layers)

    if examination.quantized and probes:
        # Drift is no excuse for a fault in fusing or in reusing memory, so togi must agree with itself.
        expected = {**expected, **examination.layers_in_turn()}
        if _all_agree(examination.compare(outputs, expected)):
            return Verification(Verdict.DRIFTS, deviations, layers)
    return Verification(Verdict.CHAIN_DEPARTS, deviations, layers, examination.shortest_wrong_chain(expected))


class _Examination:
    def __init__(
        self, model: ir.Model, inputs: Arrays, probes: Sequence[TensorSpec], compiler: Compiler
    ) -> None:
        self.quantized = is_quantized(model)
        self._model, self._inputs, self._probes, self._compiler = model, inputs, probes, compiler
        self._layers = describe_layers(model, {probe.name for probe in probes})

    def compare(self, actual: Arrays, expected: Arrays) -> dict[str, Deviation]:
        return {name: deviation(x, expected[name], quantized=self.quantized) for name, x in actual.items()}

    def each_layer_alone(self, expected: Arrays) -> list[Finding]:
        if not self._probes:
            return []
        _log.info("Checking %d layer(s), each on the oracle's inputs", len(self._probes))
        isolated = IsolatedLayers(self._model, self._probes, self._compiler)
        return self._findings(isolated.run(self._inputs, expected), expected)

    def layers_in_turn(self) -> Arrays:
        """Every probe, from code in which each layer stores its result for the next."""
        _log.info("Running the layers one after another")
        return self._run_for(self._probes)

    def shortest_wrong_chain(self, expected: Arrays) -> Finding | None:
        """Bisects over models that stop at one probe, which leaves the layers before it free to fuse."""
        departures: list[Finding] = []

        def departs(probe: TensorSpec) -> bool:
            _log.info("Checking the model as far as '%s'", probe.name)
            [finding] = self._findings(self._run_for([probe]), expected)
            if not finding.deviation.agrees:
                departures.append(finding)
            return not finding.deviation.agrees

        bisect_left(self._probes, True, key=departs)
        return departures[-1] if departures else None

    def _run_for(self, probes: Sequence[TensorSpec]) -> Arrays:
        return self._compiler(exposed(self._model, probes)).run(self._inputs)

    def _findings(self, actual: Arrays, expected: Arrays) -> list[Finding]:
        return [Finding(self._layers[name], found) for name, found in self.compare(actual, expected).items()]


def _all_agree(deviations: Mapping[str, Deviation]) -> bool:
    return all(found.agrees for found in deviations.values())
