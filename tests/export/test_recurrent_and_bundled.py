"""The recurrent builtins and the bundled custom operators export like any other."""

import numpy as np
import pytest
from support.cross_compilers import use_gcc
from support.files import program
from support.mediapipe_operators import attention, hourglass
from support.tflite_detection import detector
from support.tflite_recurrent import fed, lstm

import togi
from togi.remote import Job, Qemu
from togi.remote.emulators import emulator_for
from togi.targets import resolve_target

SEQUENCE_LSTM, FEATURES = "UNIDIRECTIONAL_SEQUENCE_LSTM", ("peephole", "projection", "norm")
MODELS = {
    "hybrid LSTM": lambda: fed(lstm(SEQUENCE_LSTM, "hybrid", FEATURES)),
    "integer LSTM": lambda: fed(lstm(SEQUENCE_LSTM, "integer", FEATURES)),
    "detector": lambda: detector(np.uint8),
    "hourglass": hourglass,
    "attention": attention,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("target", ["aarch64", "cortex-m4"])
def test_under_qemu_as_on_the_host(target, name, monkeypatch):
    use_gcc(monkeypatch, target)
    program(emulator_for(resolve_target(target)).program)
    content, feeds = MODELS[name]()
    expected = togi.compile(content).run(feeds)
    actual = Qemu().infer(Job(content, resolve_target(target)), feeds).outputs
    assert list(actual) == list(expected)
    for output, array in expected.items():
        assert array.any()
        np.testing.assert_allclose(actual[output], array, rtol=0, atol=1e-5, strict=True)
