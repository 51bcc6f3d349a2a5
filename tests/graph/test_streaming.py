"""Silero VAD, whose graph nests branches on shapes around an LSTM."""

import numpy as np
import pytest
from support.files import shared_file
from support.graphs import noise
from support.peers import run_onnxruntime

import togi
from togi.frontends import read_model
from togi.graph import Request, evaluate_model, generalize
from togi.tensor import Result, evaluate
from togi.tensor.extent import evaluated
from togi.tensor.traversal import topological_order

RATE, CHUNK, CONTEXT = 16000, 512, 64


@pytest.fixture(scope="module")
def path():
    return shared_file("onnx/silero_vad_16k.onnx")


def vowel(samples):
    """Harmonics of a gliding pitch under two formants, in a little noise."""
    phase = 2 * np.pi * np.cumsum(np.linspace(110, 150, samples)) / RATE
    harmonics = np.arange(1, 25)[:, None]
    gains = sum(np.exp(-(((harmonics * 130 - formant) / 200) ** 2)) for formant in (600, 1200))
    return (0.1 * (gains * np.sin(harmonics * phase)).sum(axis=0) + 0.002 * noise(samples)).astype(np.float32)


def call(batch, samples=CONTEXT + CHUNK):
    return {"input": noise(batch, samples) / 10, "state": noise(2, batch, 128) / 10, "sr": np.array(RATE)}


@pytest.mark.parametrize("native", [False, True], ids=["evaluator", "native"])
def test_a_stream_of_chunks_with_the_state_fed_back(path, native):
    model = togi.compile(path, cache=False) if native else read_model(path)
    sound = np.stack([vowel(CONTEXT + 6 * CHUNK), noise(CONTEXT + 6 * CHUNK) / 50])
    state = expected_state = np.zeros((2, 2, 128), np.float32)
    for start in range(0, 6 * CHUNK, CHUNK):
        feeds = {
            "input": sound[:, start : start + CONTEXT + CHUNK].copy(),
            "state": state,
            "sr": np.array(RATE),
        }
        speech, state = (model.run(feeds) if native else evaluate_model(model, feeds)).values()
        expected, expected_state = run_onnxruntime(path, feeds | {"state": expected_state}).values()
        np.testing.assert_allclose(speech, expected, atol=1e-5, strict=True)
        np.testing.assert_allclose(state, expected_state, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("example", [1, 3])
def test_one_declaration_serves_every_batch_and_any_chunk_of_one_frame(path, example):
    free = {"input": ("batch", "sequence"), "state": (None, "batch", None)}
    found = generalize(
        read_model(path), Request({name: x.shape for name, x in call(example).items()}, free, {})
    )
    program = found.program
    assert len(program.dimensions) == 2 and not found.pinned_values
    assert not any(isinstance(tensor, Result) for tensor in topological_order(program.results))
    for shape in [(1, 576), (2, 512), (4, 600)]:
        feeds, symbols = call(*shape), dict(zip(program.dimensions, shape, strict=True))
        assert all(evaluated(margin, symbols) >= 0 for s in symbols for margin in s.assumptions.margins)
        outputs = evaluate(program.outputs, {x: feeds[x.name] for x in program.inputs}, symbols)
        for actual, expected in zip(outputs, run_onnxruntime(path, feeds).values(), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)
