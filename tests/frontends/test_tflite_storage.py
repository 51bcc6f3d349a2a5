"""Weights that are sparse, narrower than a byte, scaled by blocks, or stored after the flatbuffer."""

import numpy as np
import pytest
from support.peers import relative_error, run_litert
from support.quantized import litert
from support.tflite_files import Input, make_sparse, one_operator, options, pack, schema, store

import togi
from togi.errors import ModelError, UnsupportedError
from togi.frontends import read_model
from togi.frontends.tflite.flatbuffer import decode
from togi.graph import declare_model
from togi.plan import make_plan
from togi.targets import resolve_target

RNG = np.random.default_rng(0)
FEEDS = {"x0": RNG.uniform(-1, 1, (2, 64)).astype(np.float32)}


def layer(weights, dtype=np.float32):
    operands = [Input((2, 64), dtype=dtype), weights]
    return one_operator("FULLY_CONNECTED", operands, options("FullyConnected"), output_dtype=dtype)


def pruned(shape):
    return (RNG.normal(size=shape) * (RNG.random(shape) < 0.15)).astype(np.float32)


def assert_matches(model, feeds=FEEDS, oracle=None):
    actual = togi.compile(pack(model)).run(feeds)["y0"]
    assert relative_error(actual, run_litert(pack(oracle or model), feeds)["y0"]) < 1e-5


@pytest.mark.parametrize(("order", "blocks"), [((0, 1), {}), ((0, 1, 2), {1: 4})])
def test_sparse_layer(order, blocks):
    weights = pruned((8, 64))
    assert_matches(make_sparse(layer(weights), 1, weights, order, blocks, compressed={1}))


@pytest.mark.parametrize(
    ("order", "blocks", "compressed", "vector"),
    [
        ((0, 1, 2), {}, {0, 1, 2}, "Uint8Vector"),
        ((2, 0, 1), {}, {2}, "Uint16Vector"),
        ((0, 1, 2, 3, 4), {0: 2, 2: 4}, {2}, "Int32Vector"),
        ((1, 0, 2, 3, 4), {0: 2, 2: 4}, {1, 2}, "Int32Vector"),
    ],
)
def test_sparse_formats_decode_as_in_litert(order, blocks, compressed, vector):
    dense = pruned((4, 3, 8))
    content = pack(make_sparse(one_operator("DENSIFY", [dense]), 0, dense, order, blocks, compressed, vector))
    np.testing.assert_array_equal(litert(content, "reference")({}), dense)
    np.testing.assert_array_equal(decode(content).subgraphs[0].tensors[0].data, dense)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda sparsity: sparsity.traversalOrder.append(0), "is sparse in the order"),
        (lambda sparsity: sparsity.dimMetadata[1].arrayIndices.values.fill(16), "has sparse indices"),
        (lambda sparsity: sparsity.dimMetadata[1].arraySegments.values.fill(0), "has sparse indices"),
        (lambda sparsity: setattr(sparsity.dimMetadata[2], "denseSize", 5), "has sparse blocks of 5"),
    ],
)
def test_damaged_sparsity(damage, message):
    weights = pruned((8, 64))
    model = make_sparse(layer(weights), 1, weights, (0, 1, 2), {1: 4}, compressed={1})
    damage(model.subgraphs[0].tensors[1].sparsity)
    with pytest.raises(ModelError, match=f"tensor 'x1' {message}"):
        togi.compile(pack(model))


def narrow_layer(bits, dtype):
    codes = RNG.integers(1 - 2 ** (bits - 1), 2 ** (bits - 1), (8, 64)).astype(np.int8)
    model = layer(codes, dtype)
    fields = (codes.view(np.uint8) % 2**bits).reshape(-1, 8 // bits) << np.arange(0, 8, bits)
    weights = store(model, 1, fields.sum(axis=1).astype(np.uint8))
    weights.type = getattr(schema.TensorType, f"INT{bits}")
    return model, weights, codes


def scaled(*scales, zero_point=0):
    return schema.QuantizationParametersT(scale=list(scales), zeroPoint=[zero_point] * len(scales))


@pytest.mark.parametrize("bits", [2, 4])
def test_narrow_weights_of_an_integer_layer(bits):
    model, weights, _ = narrow_layer(bits, np.int8)
    x, _, y = model.subgraphs[0].tensors
    x.quantization, y.quantization = scaled(0.02, zero_point=3), scaled(0.03 * bits, zero_point=-5)
    weights.quantization = scaled(*RNG.uniform(0.05, 0.1, 8))
    feeds = {"x0": RNG.integers(-128, 128, (2, 64)).astype(np.int8)}
    expected = run_litert(pack(model), feeds)["y0"].astype(int)
    assert len(np.unique(expected)) > 8
    assert np.abs(togi.compile(pack(model)).run(feeds)["y0"] - expected).max() <= 1


def test_narrow_weights_of_a_float_layer_stay_bytes_on_a_microcontroller():
    model, weights, codes = narrow_layer(4, np.float32)
    weights.quantization = scaled(*(scales := RNG.uniform(0.05, 0.1, 8)))
    assert_matches(model, oracle=layer(np.float32(codes * scales[:, None])))
    program = declare_model(read_model(pack(model)), {"x0": (2, 64)})
    ((nest,),) = (kernel.nests for kernel in make_plan(program, resolve_target("cortex-m4")).kernels)
    assert np.dtype(np.int8) in {load.dtype for load in nest.loads}


def blockwise_layer(block):
    model, weights, codes = narrow_layer(4, np.float32)
    scales = RNG.uniform(0.05, 0.1, (8, 2)).astype(np.float16)
    model.buffers.append(schema.BufferT(data=np.frombuffer(scales.tobytes(), np.uint8)))
    tensors = model.subgraphs[0].tensors
    tensors.append(schema.TensorT([8, 2], schema.TensorType.FLOAT16, len(model.buffers) - 1, "scales"))
    weights.quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=schema.BlockwiseQuantizationT(scales=len(tensors) - 1, zeroPoints=-1, blockSize=block),
    )
    return model, codes * scales.repeat(32, axis=1).astype(np.float32)


def test_weights_scaled_by_blocks():
    model, real = blockwise_layer(32)
    assert_matches(model, oracle=layer(real))
    # On the file itself LiteRT rounds the activations to eight bits, which says only that the blocks agree.
    assert relative_error(run_litert(pack(model), FEEDS)["y0"], FEEDS["x0"] @ real.T) < 0.02


@pytest.mark.parametrize(("block", "message"), [(24, "do not divide"), (16, "for each of its blocks")])
def test_blocks_that_do_not_fit(block, message):
    with pytest.raises(ModelError, match=message):
        togi.compile(pack(blockwise_layer(block)[0]))


def test_narrow_activations_are_refused():
    model = one_operator("RELU", [Input((4,))])
    model.subgraphs[0].tensors[0].type = schema.TensorType.INT4
    with pytest.raises(UnsupportedError, match="RELU on INT4 tensors"):
        togi.compile(pack(model))


def test_buffers_after_the_flatbuffer():
    weights = RNG.normal(size=(8, 64)).astype(np.float32)
    model = layer(weights)
    model.buffers[1] = schema.BufferT(offset=1024, size=weights.nbytes)
    content = pack(model).ljust(1024, b"\0") + weights.tobytes()
    assert relative_error(togi.compile(content)(FEEDS["x0"]), run_litert(content, FEEDS)["y0"]) < 1e-5
    with pytest.raises(ModelError, match="truncated"):
        togi.compile(content[:-1])
