"""What makes each call of a model draw other random numbers."""

import itertools
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from togi.specialization.arrays import as_input
from togi.specs import RANDOM_STATE, Array, TensorSpec


class Draws:
    """Any number of threads may ask at once."""

    def __init__(self) -> None:
        self._calls = itertools.count()
        self._entropy = int.from_bytes(os.urandom(8))

    def next_state(self) -> Array:
        # With the process's number, or the children of a fork would all draw alike.
        words = np.array([next(self._calls), self._entropy ^ os.getpid()], np.uint64)
        return words.view(RANDOM_STATE.dtype)


def program_inputs(specs: Iterable[TensorSpec], inputs: Mapping[str, Any]) -> list[Array]:
    """A first call's inputs as generated code takes them, for callers that do not go through a `Model`."""
    return [
        Draws().next_state() if spec == RANDOM_STATE else as_input(inputs[spec.name], spec) for spec in specs
    ]
