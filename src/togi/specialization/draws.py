"""What makes each call of a model draw other random numbers."""

import itertools
import os

import numpy as np

from togi.specs import RANDOM_STATE, Array


class Draws:
    """Any number of threads may ask at once."""

    def __init__(self) -> None:
        self._calls = itertools.count()
        self._entropy = int.from_bytes(os.urandom(8))

    def next_state(self) -> Array:
        # With the process's number, or the children of a fork would all draw alike.
        words = np.array([next(self._calls), self._entropy ^ os.getpid()], np.uint64)
        return words.view(RANDOM_STATE.dtype)
