"""Runs the float model over the samples, one at a time, to learn the range of each activation."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from togi.errors import InputError
from togi.quantize.parameters import parameters_for
from togi.quantize.ranges import MinMax
from togi.specs import Array, Quantization
from togi.verify.probes import Runnable

_log = logging.getLogger(__name__)

_PROGRESS_REPORTS = 10


@dataclass(frozen=True)
class Sample:
    label: str
    load: Callable[[], Mapping[str, Array]]
    """Gives arrays that suit the model's inputs."""


def calibrate(
    probed: Runnable, names: Sequence[str], samples: Sequence[Sample], observer: Callable[[], MinMax]
) -> dict[str, Quantization]:
    """`probed` is the float model with the activations in `names` among its outputs."""
    observers = {name: observer() for name in names}
    for sample in announced(samples, "Calibrating"):
        values = probed.run(sample.load())
        for name in names:
            if not np.isfinite(values[name]).all():
                raise InputError(
                    f"On the sample '{sample.label}', the tensor '{name}' holds NaN or infinity, and so has "
                    "no range. Check the sample and its preprocessing, and that the float model works."
                )
            observers[name].observe(values[name])
    return {name: parameters_for(*observers[name].range()) for name in names}


def announced(samples: Sequence[Sample], activity: str) -> Iterator[Sample]:
    interval = -(-len(samples) // _PROGRESS_REPORTS)
    for number, sample in enumerate(samples):
        if number % interval == 0:
            _log.info("%s: sample %d of %d", activity, number + 1, len(samples))
        yield sample
