"""Learns the range of a tensor from a stream of its values, in constant memory."""

import math

import numpy as np

from togi.specs import Array

# A bin is the sign, the exponent and the first 6 bits of a float32's fraction, so it is at most 1.6% wide.
# Such bins need no range in advance, and an outlier takes no resolution from the other values.
_DROPPED_BITS = 17
_BINS = 1 << (32 - _DROPPED_BITS)
_BINS_IN_ORDER = np.concatenate([np.arange(_BINS - 1, _BINS // 2 - 1, -1), np.arange(_BINS // 2)])


class MinMax:
    def __init__(self) -> None:
        self._low, self._high = math.inf, -math.inf

    def observe(self, values: Array) -> None:
        self._low = min(self._low, float(values.min(initial=math.inf)))
        self._high = max(self._high, float(values.max(initial=-math.inf)))

    def range(self) -> tuple[float, float]:
        return (self._low, self._high) if self._low <= self._high else (0.0, 0.0)


class Percentile(MinMax):
    """Leaves out `100 - percentile` per cent of the values at each end."""

    def __init__(self, percentile: float) -> None:
        super().__init__()
        self._tail = 1 - percentile / 100
        self._counts = np.zeros(_BINS, np.int64)

    def observe(self, values: Array) -> None:
        super().observe(values)
        # Zeros are exact in any range. Counting them would clip away all of a sparse tensor.
        self._counts += np.bincount(values[values != 0].view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)

    def range(self) -> tuple[float, float]:
        low, high = super().range()
        counts = self._counts[_BINS_IN_ORDER]
        if not counts.any():
            return low, high
        left_out = self._tail * counts.sum()
        first = _BINS_IN_ORDER[np.searchsorted(counts.cumsum(), left_out, side="right")]
        last = _BINS_IN_ORDER[::-1][np.searchsorted(counts[::-1].cumsum(), left_out, side="right")]
        return max(low, min(_edges(first))), min(high, max(_edges(last)))


def _edges(bin_number: int) -> list[float]:
    bits = [bin_number << _DROPPED_BITS, ((bin_number + 1) << _DROPPED_BITS) - 1]
    return np.array(bits, np.uint32).view(np.float32).tolist()
