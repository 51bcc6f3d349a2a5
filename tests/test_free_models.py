"""Real models with free dimensions against ONNX Runtime. Each is compiled once for all of its shapes."""

from unittest import mock

import numpy as np
import onnx
import pytest
from support.files import hub_file, shared_file
from support.graphs import noise
from support.peers import onnxruntime_runner, relative_error
from support.real_models import comparable_onnx
from support.texts import parse

import togi
from togi import compiler
from togi.errors import InputError

pytestmark = pytest.mark.slow


@pytest.fixture
def compiles():
    with mock.patch.object(compiler, "compile_model", wraps=compiler.compile_model) as spy:
        yield spy


class Pair:
    def __init__(self, source):
        self.ours, self._theirs = togi.compile(source, threads=2, cache=False), onnxruntime_runner(source)

    def run(self, feeds):
        """togi's outputs, once they are found to be ONNX Runtime's."""
        actual = self.ours.run(feeds)
        for name, expected in self._theirs(feeds).items():
            assert relative_error(actual[name], expected) < 1e-4, (name, [x.shape for x in feeds.values()])
        return actual


def test_a_detector_at_any_picture_size(compiles):
    pair = Pair(comparable_onnx("yunet_n_dynamic"))
    for batch, height, width in (1, 32, 32), (1, 480, 640), (3, 64, 96), (1, 97, 31), (2, 160, 32):
        pair.run({"input": 128 + 50 * noise(batch, 3, height, width)})
    assert compiles.call_count == 1


def test_a_text_encoder_at_any_batch_size_and_length(compiles):
    pair, random = Pair(hub_file("Xenova/all-MiniLM-L6-v2/onnx/model.onnx")), np.random.default_rng(0)

    def sentences(*shape):
        lengths = random.integers(1, shape[1], (shape[0], 1), endpoint=True)
        return {
            "input_ids": random.integers(1000, 20000, shape),
            "attention_mask": (np.arange(shape[1]) < lengths).astype(np.int64),
            "token_type_ids": random.integers(0, 2, shape),
        }

    for shape in (1, 1), (1, 128), (3, 17), (5, 1), (2, 33), (1, 512):
        pair.run(sentences(*shape))
    for token in 10**6, -(2**62):
        with pytest.raises(InputError, match="out of range"):
            pair.ours.run(sentences(2, 5) | {"input_ids": np.full((2, 5), token)})
    pair.run(sentences(2, 5))
    assert compiles.call_count == 1


def decoder():
    """One layer of two heads, with learned positions and a causal mask that is built from the shapes."""
    model = parse("""(int64[B, S] ids, float[B, 2, P, 8] keys, float[B, 2, P, 8] values)
        => (float[B, S, 50] logits, float[B, 2, T, 8] all_keys, float[B, 2, T, 8] all_values)
        <int64 one = {1}, int64 two = {2}, int64[1] last = {-1}, float hidden = {-1e9},
         int64[4] heads = {0, 0, 6, 8}, int64[3] merged = {0, 0, 16}> {
        ids_shape = Shape(ids)
        keys_shape = Shape(keys)
        length = Gather(ids_shape, one)
        past = Gather(keys_shape, two)
        total = Add(past, length)
        places = Range(past, total, one)
        words = Gather(vocabulary, ids)
        offsets = Gather(positions, places)
        x = Add(words, offsets)
        normal = LayerNormalization(x, gain)
        projected = MatMul(normal, projection)
        parted = Reshape(projected, heads)
        by_head = Transpose<perm = [0, 2, 1, 3]>(parted)
        q, k, v = Split<axis = 1, num_outputs = 3>(by_head)
        all_keys = Concat<axis = 2>(keys, k)
        all_values = Concat<axis = 2>(values, v)
        columns = Transpose<perm = [0, 1, 3, 2]>(all_keys)
        scores = MatMul(q, columns)
        zero = Sub(one, one)
        seen = Range(zero, total, one)
        asking = Unsqueeze(places, last)
        visible = LessOrEqual(seen, asking)
        masked = Where(visible, scores, hidden)
        attention = Softmax(masked)
        mixed = MatMul(attention, all_values)
        by_place = Transpose<perm = [0, 2, 1, 3]>(mixed)
        joined = Reshape(by_place, merged)
        y = Add(x, joined)
        logits = MatMul(y, unembedding)
    }""")
    shapes = {"vocabulary": (50, 16), "positions": (64, 16), "gain": (16,)}
    for name, shape in (shapes | {"projection": (16, 48), "unembedding": (16, 50)}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape) / 2, name))
    return model


def test_decoding_from_an_empty_cache(compiles):
    pair = Pair(decoder())
    for batch, prompt in (1, 1), (3, 7):
        ids = np.arange(batch * prompt).reshape(batch, prompt)
        keys = values = np.zeros((batch, 2, 0, 8), np.float32)
        while keys.shape[2] < 64:
            logits, keys, values = pair.run({"ids": ids, "keys": keys, "values": values}).values()
            ids = logits[:, -1:].argmax(axis=-1)
    with pytest.raises(InputError, match="out of range"):
        pair.ours(ids, keys, values)
    assert compiles.call_count == 1


def test_streams_that_come_and_go(compiles):
    """The batch shrinks and grows between chunks, whose length changes too."""
    pair, states = Pair(shared_file("onnx/silero_vad_16k.onnx")), np.zeros((2, 5, 128), np.float32)
    for step, (batch, samples) in enumerate([(1, 576), (5, 576), (2, 512), (1, 600), (4, 576), (5, 530)]):
        feeds = {"input": noise(batch, samples, seed=step) / 10, "state": states[:, :batch].copy()}
        _, states[:, :batch] = pair.run(feeds | {"sr": np.array(16000)}).values()
    assert compiles.call_count == 1
