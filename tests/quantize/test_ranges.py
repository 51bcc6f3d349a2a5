import numpy as np
import pytest
from support.graphs import floats, noise

from togi.quantize.ranges import MinMax, Percentile


def range_of(observer, *batches):
    for batch in batches:
        observer.observe(batch)
    return observer.range()


@pytest.mark.parametrize("observer", [MinMax, lambda: Percentile(100)])
def test_the_whole_range_spans_all_batches(observer):
    assert range_of(observer(), floats([1, 2]), floats([]), floats([[-3, 0.5]])) == (-3, 2)


@pytest.mark.parametrize("observer", [MinMax, lambda: Percentile(99)])
@pytest.mark.parametrize("values", [[], [0, 0]])
def test_a_tensor_with_nothing_in_it_has_an_empty_range(observer, values):
    assert range_of(observer(), floats(values)) == (0, 0)


@pytest.mark.parametrize("percentile", [90, 99, 99.9])
@pytest.mark.parametrize("magnitude", [1e-20, 1, 1e20])
def test_a_percentile_is_within_a_bin_of_the_exact_one_whatever_the_outliers(percentile, magnitude):
    values = noise(100_000) * np.float32(magnitude)
    values[:2] = [3e38, -3e38]
    exact = np.percentile(values.astype(np.float64), [100 - percentile, percentile])
    assert range_of(Percentile(percentile), *values.reshape(10, -1)) == pytest.approx(exact, rel=0.016, abs=0)


def test_zeros_do_not_crowd_out_a_sparse_tensor():
    assert range_of(Percentile(99), floats([0] * 9999 + [5]))[1] == 5
