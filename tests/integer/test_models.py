"""Whole quantised models against the runtimes that they were made for."""

import itertools

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from support.files import shared_file
from support.quantized import KERNEL_SETS, litert, operators_of, runnable_targets, steps_apart
from support.real_models import INTEGER_TFLITE, MOBILENETS, OLDER_MOBILENETS, TINY

import togi

slow = pytest.mark.slow

PICTURES = ["cat_720p.jpg", "grace_hopper.bmp", "hot_dog.jpg", "owl.jpg", "parrot.jpg", "pets.jpg"]
IMAGENET_NORMALISATION = (255 * np.float32([0.485, 0.456, 0.406]), 255 * np.float32([0.229, 0.224, 0.225]))
ONNX_MODELS = {
    "mobilenet_v2_224_qdq_int8": (127.5, 127.5),
    "resnet18_224_qdq_int8": IMAGENET_NORMALISATION,
    "shufflenet_v2_qoperator_int8": IMAGENET_NORMALISATION,
}


def path_of(name):
    return shared_file(f"onnx/{name}.onnx" if name in ONNX_MODELS else f"tflite/{name}.tflite")


def compiled(name, threads=1, **settings):
    return togi.compile(path_of(name), threads=threads, cache=False, **settings)


def pictures(name, spec):
    for picture in PICTURES:
        pixels = np.asarray(Image.open(shared_file(f"data/{picture}")).convert("RGB").resize((224, 224)))[
            None
        ]
        if name in ONNX_MODELS:
            mean, deviation = ONNX_MODELS[name]
            pixels = ((pixels.astype(np.float32) - mean) / deviation).transpose(0, 3, 1, 2)
        elif spec.dtype == np.int8:
            pixels = (pixels ^ 0x80).view(np.int8)
        yield {spec.name: np.ascontiguousarray(pixels)}


def signals(spec, count):
    """Noise round the zero point, from faint to loud."""
    rng, limits = np.random.default_rng(0), np.iinfo(spec.dtype)
    for loudness in np.linspace(0.02, 0.5, count):
        values = rng.normal(spec.quantization.zero_point, loudness * limits.max, [n or 1 for n in spec.shape])
        yield {spec.name: values.clip(limits.min, limits.max).astype(spec.dtype)}


def samples(name, model):
    return list(signals(model.inputs[0], 20) if name in TINY else pictures(name, model.inputs[0]))


def first(outputs):
    return next(iter(outputs.values()))


def exact_onnxruntime(path):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    settings.add_session_config_entry("session.x64quantprecision", "1")  # Its sums saturate otherwise.
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)[0]


def marked(names):
    return [name if name in TINY else pytest.param(name, marks=slow) for name in names]


@pytest.mark.parametrize("name", marked(INTEGER_TFLITE))
def test_reference_rounding_equals_litert(name):
    model, reference = compiled(name, rounding="reference"), litert(path_of(name), "reference")
    for feeds in samples(name, model):
        np.testing.assert_array_equal(first(model.run(feeds)), reference(feeds), strict=True)


@pytest.mark.parametrize("name", TINY)
def test_fast_rounding_agrees_as_closely_as_litert_does_with_itself(name):
    model = compiled(name)
    inputs = samples(name, model)
    peers = [np.stack(list(map(litert(path_of(name), kernels), inputs))) for kernels in KERNEL_SETS]
    ours = np.stack([first(model.run(feeds)) for feeds in inputs])
    spread = max(itertools.starmap(steps_apart, itertools.combinations(peers, 2)))
    assert min(steps_apart(ours, peer) for peer in peers) <= spread


@slow
@pytest.mark.parametrize("name", [*MOBILENETS, *OLDER_MOBILENETS, *ONNX_MODELS])
def test_top_class_on_pictures(name):
    model = compiled(name)
    path = path_of(name)
    peers = (
        [exact_onnxruntime(path)]
        if name in ONNX_MODELS
        else [litert(path, k) for k in ("default", "optimised", "reference")]
    )
    for feeds in samples(name, model):
        # Two classes are a near-tie when LiteRT's own kernel sets choose differently between them.
        assert any(peer(feeds).argmax() == first(model.run(feeds)).argmax() for peer in peers)


@slow
@pytest.mark.parametrize(
    "name", [*TINY, *MOBILENETS, *OLDER_MOBILENETS, *ONNX_MODELS, "deeplabv3_mnv2_dm05_uint8"]
)
def test_activations_stay_quantised(name):
    inner = operators_of(path_of(name))[1:-1]
    assert {"togi.Quantize", "togi.Dequantize", "DequantizeLinear"}.isdisjoint(inner)


@slow
@pytest.mark.parametrize("rounding", ["fast", "reference"])
@pytest.mark.parametrize(
    "name",
    [
        "mlperf_tiny_resnet8_int8",
        "ds_cnn_small_int16",
        "mobilenet_v3_small_224_int8",
        "shufflenet_v2_qoperator_int8",
    ],
)
def test_every_target_and_thread_count_gives_the_same_bits(name, rounding):
    results = []
    for target, threads in zip(runnable_targets(), itertools.cycle([1, 2, 3])):
        model = compiled(name, threads, target=target, rounding=rounding)
        results.append([first(model.run(feeds)) for feeds in samples(name, model)])
    for result in results[1:]:
        np.testing.assert_array_equal(result, results[0])
