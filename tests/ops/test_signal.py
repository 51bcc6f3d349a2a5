"""Fourier transforms that take several passes, against NumPy."""

import numpy as np
import pytest
from support.graphs import noise, single

from togi.errors import UnsupportedError


def as_complex(x):
    return x.astype(float) @ [1, 1j][: x.shape[-1]]


def assert_close(actual, expected, tolerance=1e-6):
    np.testing.assert_allclose(as_complex(actual), expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(("samples", "length"), [(400, 400), (300, 514), (20_000, 16_384), (90, 37 * 41)])
@pytest.mark.parametrize(
    ("parts", "inverse", "onesided", "exact"),
    [(2, 0, 0, np.fft.fft), (2, 1, 0, np.fft.ifft), (1, 0, 1, np.fft.rfft), (2, 1, 1, np.fft.irfft)],
)
def test_long_transforms(run, samples, length, parts, inverse, onesided, exact):
    x = noise(2, samples, parts)
    actual = run(*single("DFT", x, np.array(length), inverse=inverse, onesided=onesided))["y"]
    assert_close(actual, exact(as_complex(x), length))


def test_a_transform_along_an_outer_axis_in_float64(run):
    x = noise(1, 360, 3, 2).astype(np.float64)
    assert_close(run(*single("DFT", x, axis=1))["y"], np.fft.fft(as_complex(x), axis=1), 2e-15)


def test_long_frames(run):
    x, window = noise(2, 2000, 1), noise(512)
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), 512, axis=1)[:, ::160]
    assert_close(run(*single("STFT", x, np.array(160), window))["y"], np.fft.rfft(frames * window))


def test_a_huge_prime_length_is_refused(run):
    with pytest.raises(UnsupportedError, match="too long for a factor of 10007"):
        run(*single("DFT", noise(1, 10_007, 2)))
