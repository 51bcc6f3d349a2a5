"""The com.microsoft operators, against ONNX Runtime."""

import re

import numpy as np
import pytest
from onnx import helper
from support.graphs import floats, model_of, node, noise, value_info
from support.peers import relative_error, run_onnxruntime

from togi.errors import InputError, ModelError, UnsupportedError
from togi.frontends import read_model
from togi.graph import declare_model, evaluate_model

BATCH, LENGTH, PAST, HEADS, SIZE = 2, 5, 3, 4, 16
WIDTH, TOTAL = HEADS * SIZE, PAST + LENGTH


class Fed:
    """Marks an input, other than the first, that comes at run time."""

    def __init__(self, array):
        self.array = array


def call(operator, x, *others, outputs="y", domain="com.microsoft", opset=17, **attributes):
    """A model of one node, 'subject', and its feeds. An input is a constant unless it is `x` or `Fed`."""
    named = {"x": Fed(x)} | {f"input{position}": each for position, each in enumerate(others, 1)}
    feeds = {name: each.array for name, each in named.items() if isinstance(each, Fed)}
    constants = {name: each for name, each in named.items() if each is not None and name not in feeds}
    inputs = " ".join("_" if each is None else name for name, each in named.items())
    subject = node(operator, inputs, outputs, name="subject", domain=domain, **attributes)
    model = model_of([subject], feeds, constants, "", opset)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    for name in filter(None, subject.output):
        real = np.float16 if x.dtype == np.float16 else np.float32
        model.graph.output.append(value_info(name, np.int32 if name == "counts" else real, None))
    return model, feeds


def ints(values):
    return np.array(values, np.int32)


def drawn(limit, *shape, dtype=np.int32):
    return np.random.default_rng([limit, *shape]).integers(0, limit, shape).astype(dtype)


def codes(*shape):
    return drawn(256, *shape, dtype=np.uint8)


def signed_codes(*shape):
    """Of 7 bits, because without VNNI ONNX Runtime's products of larger ones saturate."""
    return drawn(128, *shape, dtype=np.int8) - np.int8(64)


def scales(*shape):
    return np.asarray(np.abs(noise(*shape)) / 500 + 0.001)


def flags(*shape):
    """Each query keeps its first key, even under a causal mask."""
    return np.concatenate([np.ones((*shape[:-1], 1), np.int32), drawn(2, *shape[:-1], shape[-1] - 1)], -1)


X, SKIP = noise(BATCH, LENGTH, WIDTH), noise(BATCH, LENGTH, WIDTH, seed=1)
GAIN, SHIFT, BIAS = (noise(WIDTH, seed=seed) for seed in range(3))
WEIGHTS, QKV_BIAS = noise(WIDTH, 3 * WIDTH) / 8, noise(3 * WIDTH)
IDS, WORDS, PLACES = drawn(11, BATCH, LENGTH), noise(11, WIDTH), noise(9, WIDTH)
IMAGE, FILTERS = noise(1, 4, 6, 6), noise(3, 4, 3, 3)
ANGLES = noise(12, SIZE // 2)
POSITIONS = drawn(12, BATCH, LENGTH, dtype=np.int64)


def history(length=PAST, heads=HEADS, seed=0):
    return Fed(noise(BATCH, heads, length, SIZE, seed=seed))


def stacked_history(length=PAST):
    return Fed(noise(2, BATCH, HEADS, length, SIZE))


def attention(mask=None, past=None, bias=None, x=X, **attributes):
    mask, outputs = None if mask is None else Fed(mask), "y" if past is None else "y present"
    return call(
        "Attention", x, WEIGHTS, QKV_BIAS, mask, past, bias, outputs=outputs, num_heads=HEADS, **attributes
    )


def quantized_attention(weights, scale, zero_point, mask=None, past=None, **attributes):
    inputs = weights, QKV_BIAS, Fed(floats(0.01)), scale, mask, Fed(np.array(120, np.uint8)), zero_point, past
    outputs = "y" if past is None else "y present"
    return call("QAttention", codes(*X.shape), *inputs, outputs=outputs, num_heads=HEADS, **attributes)


def multi_head(*others, keys=LENGTH, **attributes):
    key, value = (Fed(noise(BATCH, keys, WIDTH, seed=seed)) for seed in (2, 3))
    return call("MultiHeadAttention", X, key, value, *others, num_heads=HEADS, **attributes)


def grouped(*others, length=1, past=PAST, is_packed=False, ends=None, batch=BATCH, **attributes):
    parts = [noise(batch, length, heads * SIZE, seed=seed) for seed, heads in enumerate((HEADS, 2, 2))]
    given = [np.concatenate(parts, 2), None, None] if is_packed else [parts[0], *map(Fed, parts[1:])]
    pasts = [Fed(noise(batch, 2, past, SIZE, seed=seed)) for seed in (0, 1)]
    lengths = Fed(ints(ends or [past + length - 1] * batch)), Fed(ints(past + length))
    attributes |= {"num_heads": HEADS, "kv_num_heads": 2, "outputs": "y keys values"}
    return call("GroupQueryAttention", *given, *pasts, *lengths, *others, **attributes)


def rotary(x, positions=POSITIONS, angles=ANGLES, **attributes):
    return call("RotaryEmbedding", x, Fed(positions), np.cos(angles), np.sin(angles), **attributes)


def embedding(ids=IDS, mask=None, positions=None, has_segments=True, **options):
    segments, table = (Fed(drawn(2, *ids.shape)), noise(2, WIDTH)) if has_segments else (None, None)
    inputs = segments, WORDS, PLACES, table, GAIN, SHIFT, mask, positions
    return call("EmbedLayerNormalization", ids, *inputs, **{"outputs": "y counts", **options})


def quantized_embedding():
    weights = [codes(*shape) for shape in (WORDS.shape, PLACES.shape, (2, WIDTH), (WIDTH,))]
    inputs = Fed(drawn(2, *IDS.shape)), *weights, codes(WIDTH)[::-1], Fed(ints([[1, 1, 1, 0, 0], [1] * 5]))
    return call("QEmbedLayerNormalization", IDS, *inputs, *scales(5), *codes(5), outputs="y counts")


def n_bits(*others, bits=4, depth=40):
    weights, x = codes(6, 3, 16 * bits // 8), noise(BATCH, LENGTH, depth)
    return call("MatMulNBits", x, weights, scales(6, 3), *others, K=depth, N=6, bits=bits, block_size=16)


def fused_conv(*others, **attributes):
    return call("FusedConv", IMAGE, FILTERS, noise(3), *others, **attributes)


def fused_gemm(**attributes):
    return call("FusedGemm", noise(3, 4), noise(5, 4), noise(5), transB=1, **attributes)


STATISTICS = "y mean inverse sum"
PRESENT = "y keys values"

AGREEING = {
    "Gelu": call("Gelu", X),
    "BiasGelu": call("BiasGelu", X, BIAS),
    "FastGelu": call("FastGelu", X),
    "FastGelu with a bias": call("FastGelu", X, BIAS),
    "QuickGelu": call("QuickGelu", X),
    "QuickGelu as SiLU": call("QuickGelu", X, alpha=1.0),
    "LayerNormalization in opset 11": call("LayerNormalization", X, GAIN, SHIFT, domain="", opset=11),
    "SimplifiedLayerNormalization": call("SimplifiedLayerNormalization", X, GAIN, domain="", outputs="y r"),
    "SimplifiedLayerNormalization of two axes": call(
        "SimplifiedLayerNormalization", X, noise(LENGTH, WIDTH), domain="", axis=1, epsilon=0.5
    ),
    "SkipLayerNormalization": call("SkipLayerNormalization", X, Fed(SKIP), GAIN),
    "SkipLayerNormalization with its sum": call(
        "SkipLayerNormalization", X, Fed(SKIP), GAIN, SHIFT, BIAS, outputs="y _ _ sum", epsilon=0.5
    ),
    "SkipLayerNormalization's statistics": call("SkipLayerNormalization", X, SKIP, GAIN, outputs=STATISTICS),
    "SkipLayerNormalization of a shared skip": call("SkipLayerNormalization", X, SKIP[0], GAIN, SHIFT),
    "SkipSimplifiedLayerNormalization": call(
        "SkipSimplifiedLayerNormalization", X, Fed(SKIP), GAIN, BIAS, outputs=STATISTICS
    ),
    "EmbedLayerNormalization": embedding(),
    "EmbedLayerNormalization with a mask": embedding(mask=Fed(ints([[1, 1, 1, 0, 0], [1] * 5])), epsilon=0.5),
    "EmbedLayerNormalization without segments": embedding(has_segments=False, outputs="y counts sum"),
    "EmbedLayerNormalization with positions": embedding(positions=Fed(drawn(9, BATCH, LENGTH))),
    "EmbedLayerNormalization with shared positions": embedding(positions=Fed(drawn(9, 1, LENGTH))),
    "QEmbedLayerNormalization": quantized_embedding(),
    "FusedMatMul": call("FusedMatMul", X, Fed(SKIP), transB=1, alpha=0.125),
    "FusedMatMul of a transpose": call("FusedMatMul", X, noise(LENGTH, 3), transA=1),
    "FusedMatMul of a vector": call("FusedMatMul", X, GAIN, transB=1),
    "FusedMatMul of moved batches": call(
        "FusedMatMul", noise(5, 2, 3, 4), Fed(noise(6, 2, 3, 4)), transBatchA=1, transBatchB=1, transB=1
    ),
    "FusedGemm": fused_gemm(activation="Relu", alpha=0.5, beta=2.0),
    "FusedGemm with LeakyRelu": fused_gemm(activation="LeakyRelu", activation_alpha=0.3),
    "FusedGemm with HardSigmoid": fused_gemm(
        activation="HardSigmoid", activation_alpha=0.3, activation_beta=0.4
    ),
    "FusedConv": fused_conv(activation="Tanh", pads=[1, 0, 1, 0], strides=[2, 1]),
    "FusedConv with Clip": fused_conv(activation="Clip", activation_params=[0.0, 6.0]),
    "FusedConv with HardSigmoid": fused_conv(activation="HardSigmoid", activation_params=[0.1, 0.4]),
    "FusedConv with a residual": fused_conv(Fed(noise(1, 3, 4, 4)), activation="Relu"),
    "DynamicQuantizeMatMul": call("DynamicQuantizeMatMul", X, signed_codes(WIDTH, 7), scales()),
    "DynamicQuantizeMatMul by column": call(
        "DynamicQuantizeMatMul", X, codes(WIDTH, 7), scales(7), codes(7), noise(7)
    ),
    "MatMulIntegerToFloat": call(
        "MatMulIntegerToFloat", codes(3, 9), signed_codes(9, 7), Fed(scales(1)), scales()
    ),
    "MatMulIntegerToFloat by column": call(
        "MatMulIntegerToFloat",
        codes(2, 3, 9),
        codes(9, 7),
        scales(),
        scales(7),
        Fed(codes()),
        codes(7),
        noise(7),
    ),
    "MatMulNBits": n_bits(),
    "MatMulNBits with packed zero points": n_bits(codes(6, 2), None, noise(6)),
    "MatMulNBits with float zero points": n_bits(noise(6, 3) + 8),
    "MatMulNBits of 8 bits": n_bits(codes(6, 3), bits=8, depth=48),
    "MatMulNBits of 2 bits": n_bits(bits=2, depth=48),
    "Attention": attention(),
    "Attention with a scale": attention(scale=0.1),
    "Attention with ends": attention(ints([3, 5])),
    "Attention with ends and starts": attention(ints([4, 5, 1, 2])),
    "Attention with ends and offsets": attention(ints([3, 5, 0, 3, 8, 0, 3, 8])),
    "Attention with a flag for each key": attention(flags(BATCH, LENGTH)),
    "Attention with a flag for each sequence": attention(flags(BATCH, 1)),
    "Attention with a flag for each pair": attention(flags(BATCH, LENGTH, LENGTH)),
    "Attention with a mild penalty": attention(ints([0, 2]), mask_filter_value=-2.0),
    "Attention with a bias": attention(flags(BATCH, LENGTH), bias=Fed(noise(1, HEADS, LENGTH, LENGTH))),
    "Attention to earlier tokens": attention(unidirectional=1),
    "Attention with a past": attention(flags(BATCH, TOTAL), stacked_history(), unidirectional=1),
    "Attention with an empty past": attention(past=stacked_history(0), unidirectional=1),
    "Attention of one token": attention(past=stacked_history(), x=X[:, :1], unidirectional=1),
    "Attention with wider values": attention(qkv_hidden_sizes=[32, 32, 128]),
    "QAttention": quantized_attention(signed_codes(*WEIGHTS.shape), scales(), None, Fed(ints([3, 5]))),
    "QAttention by column, with a past": quantized_attention(
        codes(*WEIGHTS.shape),
        scales(3 * WIDTH),
        codes(3 * WIDTH) // 8 + 112,
        None,
        stacked_history(),
        unidirectional=1,
    ),
    "MultiHeadAttention": multi_head(),
    "MultiHeadAttention across sequences": multi_head(QKV_BIAS, Fed(flags(BATCH, 7)), keys=7),
    "MultiHeadAttention with ends": multi_head(None, Fed(ints([3, 5])), Fed(noise(BATCH, 1, LENGTH, LENGTH))),
    "MultiHeadAttention with a past": multi_head(
        QKV_BIAS,
        Fed(flags(BATCH, LENGTH, TOTAL)),
        None,
        history(),
        history(seed=1),
        outputs=PRESENT,
        unidirectional=1,
    ),
    "MultiHeadAttention to kept keys": call(
        "MultiHeadAttention", X, history(), history(seed=1), QKV_BIAS, num_heads=HEADS
    ),
    "RotaryEmbedding": rotary(X),
    "RotaryEmbedding interleaved": rotary(history(LENGTH).array, interleaved=1),
    "RotaryEmbedding from an offset": rotary(X, np.array([4])),
    "RotaryEmbedding of some channels": rotary(
        X, angles=ANGLES[:, :3], num_heads=HEADS, rotary_embedding_dim=6
    ),
    "GroupQueryAttention of a token": grouped(),
    "GroupQueryAttention of a prompt": grouped(length=LENGTH, past=0, scale=0.1),
    "GroupQueryAttention of a later prompt": grouped(length=LENGTH, batch=1, is_packed=True, softcap=2.0),
    "GroupQueryAttention in a window": grouped(length=LENGTH, past=0, local_window_size=2),
    "GroupQueryAttention rotated": grouped(np.cos(ANGLES), np.sin(ANGLES), do_rotary=1),
    "GroupQueryAttention rotated by position": grouped(
        np.cos(ANGLES),
        np.sin(ANGLES),
        Fed(POSITIONS[:, :1]),
        Fed(noise(BATCH, 1, 1, PAST + 1)),
        do_rotary=1,
        rotary_interleaved=1,
    ),
}

INCONSISTENT = {
    "'x' must be a float, not int32": call("Gelu", IDS),
    "input 1 is missing": call("BiasGelu", X),
    "'input1' is [3], not [64]": call("BiasGelu", X, noise(3)),
    "one type, not float32 and float64": call("BiasGelu", X, BIAS.astype(np.float64)),
    "a position is out of range for 9 rows": embedding(drawn(11, 1, 10)),
    "activation_params must give min and max": fused_conv(activation="Clip", activation_params=[0.0]),
    "transBatchA needs a batch dimension": call("FusedMatMul", noise(3, 3), noise(3, 3), transBatchA=1),
    "must hold 6×16 values": n_bits(depth=32),
    "a mask of [3] does not suit a batch of 2": attention(ints([1, 2, 3])),
    "do not split into queries, keys and values": attention(qkv_hidden_sizes=[32, 32, 32]),
    "4 heads do not divide a width of 62": attention(qkv_hidden_sizes=[62, 62, 68]),
    "do not suit keys of [2, 4, 5, 8]": attention(qkv_hidden_sizes=[64, 32, 96]),
    "a past of [2, 4, 3, 16] is not keys and values": attention(past=history()),
    "and values of [2, 4, 5, 16]": multi_head(None, None, None, history()),
    "do not fit in a head of 16": rotary(history(LENGTH).array, angles=noise(12, 9)),
}

BEYOND = {
    "attribute 'novelty' is not supported": call("Gelu", X, novelty=1),
    "the activation 'ScaledTanh'": fused_gemm(activation="ScaledTanh"),
    "a g_idx": n_bits(None, drawn(3, 40)),
    "weights of 3 bits": n_bits(bits=3),
    "a mask of rank 4": attention(flags(BATCH, 1, LENGTH, LENGTH)),
    "do_rotary=1": attention(do_rotary=1),
    "past_present_share_buffer=1": attention(past_present_share_buffer=1),
    "packed queries": call("MultiHeadAttention", noise(BATCH, LENGTH, HEADS, 3, SIZE), num_heads=HEADS),
    "one new key for each query": multi_head(keys=7, unidirectional=1),
    "its output 3 ('scores')": multi_head(outputs=f"{PRESENT} scores"),
    "input 11 ('input11') is not supported": grouped(None, None, None, None, noise(HEADS)),
    "smooth_softmax=1": grouped(smooth_softmax=1),
}

BAD_INPUTS = {
    "a token id is out of range for 11 rows": embedding(IDS - 5),
    "a position is out of range for 12 rows": rotary(X, np.array([8])),
    "seqlens_k must cover the whole past": grouped(ends=[PAST, PAST - 1]),
}


@pytest.mark.parametrize("name", AGREEING)
def test_agrees_with_onnxruntime(run, name):
    model, feeds = AGREEING[name]
    actual, expected = run(model, feeds), run_onnxruntime(model, feeds)
    assert list(actual) == list(expected)
    for output in expected:
        assert actual[output].dtype == expected[output].dtype, output
        assert relative_error(actual[output], expected[output]) < 1e-5, output


def test_every_float_result_keeps_a_narrow_type():
    x, skip, gain = (array.astype(np.float16) for array in (X, SKIP, GAIN))
    model, feeds = call("SkipLayerNormalization", x, Fed(skip), gain, outputs="y _ _ sum")
    expected = run_onnxruntime(model, feeds)
    for name, actual in evaluate_model(read_model(model), feeds).items():
        assert actual.dtype == np.float16
        assert relative_error(actual, expected[name]) < np.finfo(np.float16).eps


@pytest.mark.parametrize("cause", [*INCONSISTENT, *BEYOND])
def test_refused(cause):
    model, _ = (INCONSISTENT | BEYOND)[cause]
    error = ModelError if cause in INCONSISTENT else UnsupportedError
    with pytest.raises(error, match=rf"^com\.microsoft\.\w+ node 'subject': .*{re.escape(cause)}"):
        declare_model(read_model(model), {})


@pytest.mark.parametrize("cause", BAD_INPUTS)
def test_bad_input(run, cause):
    with pytest.raises(InputError, match=f"node 'subject': {cause}"):
        run(*BAD_INPUTS[cause])
