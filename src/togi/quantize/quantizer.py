"""The steps of quantising, in order."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from togi.errors import InputError
from togi.frontends import output_specs
from togi.graph.nodes import is_quantized
from togi.quantize.accuracy import Meter
from togi.quantize.calibration import Sample, calibrate
from togi.quantize.placement import Group, place_groups
from togi.quantize.preparation import prepare
from togi.quantize.qdq import insert_qdq
from togi.quantize.ranges import MinMax
from togi.verify.probes import Compiler, activations, computed_values, exposed

_log = logging.getLogger(__name__)

# Ranges need the rare values of many samples. Errors are averages, which a few dozen settle.
_MOST_SAMPLES_MEASURED = 32


@dataclass(frozen=True)
class LayerReport:
    """Errors are relative L2 distances from the float model."""

    name: str
    operator: str
    own_error: float
    """What the layer adds when it is quantised, whether or not it was in the end."""
    accumulated_error: float | None
    """None if the layer is left in float."""


@dataclass(frozen=True)
class Quantized:
    model: ir.Model
    layers: Sequence[LayerReport]
    output_errors: Mapping[str, float]
    kept_in_float: Sequence[str]
    """The most sensitive first."""


def check_float(model: ir.Model) -> None:
    if is_quantized(model, stored_weights=False):
        raise InputError("The model is already quantised. Pass the float model that it came from.")


def quantize_model(
    source: ir.Model,
    samples: Sequence[Sample],
    compiler: Compiler,
    observer: Callable[[], MinMax] = MinMax,
    keep_float: int = 0,
) -> Quantized:
    """`keep_float` layers with weights stay in float: those with the largest errors of their own."""
    _log.info("Folding constants into the weights")
    example = samples[0].load()
    model = prepare(source, example)
    specs = activations(model, [*model.graph.inputs, *computed_values(model)], example)
    floats = {spec.name: spec for spec in specs if spec.dtype == np.float32}
    groups = place_groups(model.graph, floats)
    _check_something_remains(groups, keep_float)

    touched = {name for group in groups for name in (*group.operands.values(), *group.results)}
    stored = [name for name in floats if name in touched]
    probed = compiler(exposed(model, [*(floats[name] for name in stored), *output_specs(model)]))
    calibrated = calibrate(probed, stored, samples, observer)
    qdq = insert_qdq(model, groups, calibrated)

    measured = samples[:: -(-len(samples) // _MOST_SAMPLES_MEASURED)]
    meter = Meter(probed, {name: len(floats[name].shape) for name in stored}, measured, compiler)
    own = meter.own_errors(qdq)
    by_error = sorted((group for group in groups if group.has_weights), key=lambda g: -own[g.results[0]])
    if kept := [group.node for group in by_error[:keep_float]]:
        qdq = insert_qdq(model, place_groups(model.graph, floats, kept), calibrated)
    accumulated = meter.accumulated_errors(qdq)

    layers = _report(groups, {group.node for group in qdq.groups}, own, accumulated)
    return Quantized(qdq.model, layers, {o.name: accumulated[o.name] for o in output_specs(model)}, kept)


def _check_something_remains(groups: Sequence[Group], keep_float: int) -> None:
    count = sum(group.has_weights for group in groups)
    if count == 0:
        raise InputError(
            "There is nothing to quantise: no convolution or matrix product has constant float32 weights."
        )
    if keep_float >= count:
        raise InputError(
            f"--keep-float {keep_float} leaves nothing to quantise: {count} layer(s) have weights."
        )


def _report(
    groups: Sequence[Group],
    quantized: Collection[str],
    own: Mapping[str, float],
    accumulated: Mapping[str, float],
) -> list[LayerReport]:
    return [
        LayerReport(
            group.node,
            group.operator,
            own[group.results[0]],
            accumulated[group.results[0]] if group.node in quantized else None,
        )
        for group in groups
        if not group.only_moves
    ]
