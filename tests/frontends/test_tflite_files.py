"""Every TFLite file in ../shared/models, compiled and compared with LiteRT."""

import numpy as np
import pytest
from PIL import Image
from support.files import MODELS, shared_file
from support.peers import run_litert
from support.quantized import KERNEL_SETS
from support.real_models import DYNAMIC_RANGE_TFLITE, FLOAT_TFLITE, INTEGER_TFLITE

import togi
from togi.seeded import seeded_inputs

FILES = sorted(MODELS.rglob("*.tflite"))
# test_real_models.py and integer/test_models.py compile these, and ask more of them.
ELSEWHERE = {*FLOAT_TFLITE, *INTEGER_TFLITE, DYNAMIC_RANGE_TFLITE}


def recorded_input(path, position):
    """Glow keeps its inputs beside its models, each after one leading byte."""
    shared = [path.with_name(f"{path.stem.rpartition('_')[0]}_{part}.bin") for part in ("boxes", "scores")]
    candidates = [path.with_suffix(f".inp{position}"), *shared[position : position + 1]]
    return next((file.read_bytes()[1:] for file in candidates if file.exists()), None)


def feeds_for(path, specs):
    """On noise a detector finds nothing, so what takes pixels gets a photograph."""
    feeds = seeded_inputs(specs)
    for position, spec in enumerate(specs):
        if (content := recorded_input(path, position)) is not None:
            feeds[spec.name] = np.frombuffer(content, spec.dtype).reshape(spec.shape)
        elif spec.dtype == np.uint8 and spec.shape[3:] == (3,):
            picture = Image.open(shared_file("data/grace_hopper.bmp")).resize(spec.shape[2:0:-1])
            feeds[spec.name] = np.asarray(picture)[None]
    return feeds


def test_there_are_files():
    assert shared_file("tflite/glow_ops/abs.tflite") in FILES
    assert {path.stem for path in FILES} > ELSEWHERE


@pytest.mark.slow
@pytest.mark.parametrize("path", [path for path in FILES if path.stem not in ELSEWHERE], ids=lambda p: p.stem)
def test_file_gives_the_results_of_litert_s_reference_kernels(path):
    model = togi.compile(path, rounding="reference", threads=1, cache=False)
    feeds = feeds_for(path, model.inputs)
    actual, expected = model.run(feeds), run_litert(path, feeds, KERNEL_SETS["reference"])
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], wanted, rtol=1e-5, atol=2e-6, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], wanted, strict=True)
