"""Gradient-boosted trees that predict a schedule's time against its task's default."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from togi.errors import InputError
from togi.extras import the_extra
from togi.schedule import Schedule
from togi.specs import Array
from togi.tune.features import features
from togi.tune.space import Space

if TYPE_CHECKING:
    from lightgbm import Booster

_FEWEST_SAMPLES = 16
_SLOWEST_RATIO = 16
_TREES = 120
_REMEMBERED_SCHEDULES = 4096
_PARAMETERS = {
    "objective": "regression",
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 3,
    "min_data_in_bin": 1,
    "feature_fraction": 0.7,
    # Its threads would spin on the cores where candidates are timed.
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


class CostModel:
    """One for all tasks. It learns the error of the analytic estimate, and so starts from that estimate."""

    def __init__(self) -> None:
        self._lightgbm = import_lightgbm()
        self._rows: list[Array] = []
        self._labels: list[float] = []
        self._booster: Booster | None = None
        self._trained_on = 0
        self._features = lru_cache(_REMEMBERED_SCHEDULES)(_features)

    def observe(self, space: Space, schedule: Schedule, ratio: float) -> None:
        self._rows.append(self._row(space, schedule))
        self._labels.append(math.log(min(ratio, _SLOWEST_RATIO)))

    def train(self) -> None:
        """From scratch, once there is enough that is new."""
        if len(self._rows) < max(_FEWEST_SAMPLES, 1.08 * self._trained_on):
            return
        rows, labels = np.array(self._rows), np.array(self._labels)
        # As in Ansor, a program counts by its throughput: it is the fast ones that must be told apart.
        data = self._lightgbm.Dataset(rows, labels - _prior(rows), weight=np.exp(-labels.clip(0)))
        self._booster = self._lightgbm.train(_PARAMETERS, data, _TREES)
        self._trained_on = len(rows)

    def predict(self, space: Space, schedules: Sequence[Schedule]) -> list[float]:
        if not schedules:
            return []
        rows = np.array([self._row(space, schedule) for schedule in schedules])
        learnt = np.asarray(self._booster.predict(rows, num_threads=1)) if self._booster else 0
        return np.exp(_prior(rows) + learnt).tolist()

    def _row(self, space: Space, schedule: Schedule) -> Array:
        """Differences from the default come first. They carry over from one task to another."""
        own, default = (self._features(space, each) for each in (schedule, space.task.default))
        return np.concatenate([own - default, own, default[:1]])


def _features(space: Space, schedule: Schedule) -> Array:
    return np.array(features(schedule, space.profile), np.float32)


def _prior(rows: Array) -> Array:
    return rows[:, 0].clip(None, math.log(_SLOWEST_RATIO))


def import_lightgbm() -> Any:
    try:
        import lightgbm
    except ImportError:
        raise InputError(f"Tuning needs {the_extra('tune')}") from None
    except OSError as error:
        raise InputError(f"LightGBM needs OpenMP (libgomp1, or libomp on macOS): {error}") from None
    return lightgbm
