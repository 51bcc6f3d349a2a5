"""A damaged file either still reads as a model or gives one of togi's own errors."""

import numpy as np
import pytest
from support.files import shared_file

from togi.errors import ModelError, TogiError
from togi.frontends import input_specs, output_specs, read_model

# Files with few weights, so that most damage hits their structure.
FILES = [
    "onnx/light_bvlc_alexnet.onnx",
    "tflite/hello_world_fp32.tflite",
    "tflite/glow_ops/conv2d_relu.tflite",
    "tflite/glow_ops/strided_slice_test3.tflite",
]


@pytest.mark.parametrize("name", FILES)
def test_truncation(name):
    content = shared_file(name).read_bytes()
    # A flatbuffer ends in a few bytes of padding, which nothing reads.
    for length in np.random.default_rng(0).integers(0, len(content) - 4, 60):
        with pytest.raises(ModelError):
            read_model(content[:length])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_flipped_bit(name, caplog):
    content, refused = shared_file(name).read_bytes(), 0
    for bit in np.random.default_rng(0).integers(0, 8 * len(content), 150):
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        try:
            model = read_model(bytes(damaged))
            specs = input_specs(model) + output_specs(model)
        except TogiError:
            refused += 1
        else:
            assert all(isinstance(spec.name, str) for spec in specs)
    assert refused > 0
    assert not caplog.records
