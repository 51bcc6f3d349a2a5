"""The host's operators, against ONNX Runtime."""

import io

import numpy as np
import pytest
from PIL import Image
from support.containers import agrees_with_onnxruntime, parse, strings
from support.graphs import floats, integers, noise

import togi

WORDS = strings("The", "quick fox", "", "naïve", "a b  c", "the").reshape(2, 3)


@pytest.mark.parametrize(
    ("result", "nodes"),
    [
        ("string", "n = Constant<value_ints = [0, -1, 1]>() y = Reshape(x, n)"),
        ("string", "y = Flatten<axis = 0>(x)"),
        ("string", "n = Constant<value_ints = [0, -1]>() u = Unsqueeze(x, n) y = Squeeze(u)"),
        ("string", "y = Transpose(x)"),
        ("string", "n = Constant<value_ints = [2, 1, 1]>() y = Expand(x, n)"),
        ("string", "n = Constant<value_ints = [2, 3]>() y = Tile(x, n)"),
        ("string", "a, b = Split<axis = 1, num_outputs = 2>(x) y = Concat<axis = -1>(b, a)"),
        (
            "string",
            "a = Constant<value_ints = [-9]>() s = Constant<value_ints = [-1]>() y = Slice(x, s, a, s, s)",
        ),
        (
            "string",
            "a = Constant<value_ints = [-9]>() s = Constant<value_ints = [-1]>() y = Slice(x, a, a, s, s)",
        ),
        ("string", "n = Constant<value_int = -1>() y = Gather<axis = 1>(x, n)"),
        ("string", "n = Constant<value_ints = [2, 0]>() y = ai.onnx.ml.ArrayFeatureExtractor(x, n)"),
        ("string", "keep = Constant<value = bool[3] {1, 0, 1}>() y = Compress<axis = 1>(x, keep)"),
        (
            "string",
            'e = Constant<value_string = "naïve">() m = Equal(x, e) d = StringConcat(x, e) '
            "y = Where(m, d, x)",
        ),
        ("string", "y, n = StringSplit(x)"),
        ("int64", 's, y = StringSplit<delimiter = " ", maxsplit = 2>(x)'),
        ("bool", 'y = RegexFullMatch<pattern = "\\\\w+">(x)'),
        ("int64", "y = Shape<start = -1>(x)"),
        ("int64", "y = Size(x)"),
        ("float", 'y = ai.onnx.ml.LabelEncoder<keys_strings = ["the", ""], values_floats = [1.5, 2.0]>(x)'),
        ("int64", 'y = ai.onnx.ml.CategoryMapper<cats_strings = ["the", "x"], cats_int64s = [7, 8]>(x)'),
        ("float", 'y = ai.onnx.ml.OneHotEncoder<cats_strings = ["the", "x", "The"]>(x)'),
    ],
)
def test_on_strings(result, nodes):
    agrees_with_onnxruntime(parse(f"(string[2, 3] x) => ({result}[] y) {{ {nodes} }}"), {"x": WORDS})


@pytest.mark.parametrize(
    ("source", "target", "x"),
    [
        ("float", "string", floats([0.1, -2.5, 3, 1e20, 1e-7, np.nan, np.inf, -np.inf])),
        ("int64", "string", integers(-3, 2**60 + 1)),
        ("string", "float", strings("0.1", "1e-5", "-INF", "NaN", "7")),
        ("string", "int64", strings("-3", str(2**60 + 1), "2.7")),
    ],
)
def test_casts(source, target, x):
    code = {"float": 1, "int64": 7, "string": 8}[target]
    agrees_with_onnxruntime(
        parse(f"({source}[N] x) => ({target}[N] y) {{ y = Cast<to = {code}>(x) }}"), {"x": x}
    )


def test_a_sequence_is_edited_at_positions_from_data():
    proto = parse("""(seq(float[]) s, float[2] x, int64 i)
        => (seq(float[]) t, float[] y, int64 n, float[] all) {
        longer = SequenceInsert(s, x, i)
        y = SequenceAt(longer, i)
        t = SequenceErase(longer)
        n = SequenceLength(t)
        all = ConcatFromSequence<axis = 0>(longer)
    }""")
    given = {"s": [noise(1), noise(3)], "x": noise(2)}
    model = agrees_with_onnxruntime(proto, *(given | {"i": np.array(i)} for i in (0, 2, -1, -2)))
    with pytest.raises(togi.InputError, match=r"SequenceInsert node 'longer': position -3 is out of range"):
        model.run(given | {"i": -3})


def test_lengths_from_data():
    proto = parse("(float[2, 5] x, int64[N] n) => (seq(float[]) y) { y = SplitToSequence<axis = -1>(x, n) }")
    model = agrees_with_onnxruntime(proto, {"x": noise(2, 5), "n": integers(1, 0, 4)})
    with pytest.raises(togi.InputError, match="do not make up an axis of 5"):
        model(noise(2, 5), [1, 1])


def test_a_label_encoder_of_the_first_opset_beside_operators_that_list_strings():
    graph = """(string[2] x) => (string[2] label, int64[2] number) {
        hot = ai.onnx.ml.OneHotEncoder<cats_strings = ["a", "b"]>(x)
        label, scores = ai.onnx.ml.LinearClassifier<
            classlabels_strings = ["p", "q"], coefficients = [0.0, 1.0, 1.0, 0.0], intercepts = [0.0, 0.0]
        >(hot)
        number = ai.onnx.ml.LabelEncoder<classes_strings = ["b", "a"]>(x)
    }"""
    agrees_with_onnxruntime(parse(graph, ml_opset=1), {"x": strings("a", "b")})


def test_maps_in_and_out():
    proto = parse("""(map(string, float) x) => (seq(map(int64, float)) y) {
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(x)
        scores = Softmax(row)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 5, 9]>(scores)
    }""")
    agrees_with_onnxruntime(proto, {"x": {"c": 2.0, "a": -1.0}})


def test_pictures():
    model = togi.compile(parse('(uint8[N] x) => (uint8[] y) { y = ImageDecoder<pixel_format = "BGR">(x) }'))
    pixels, file = np.random.default_rng(0).integers(256, size=(40, 30, 3), dtype=np.uint8), io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    encoded = np.frombuffer(file.getvalue(), np.uint8)
    np.testing.assert_array_equal(model(encoded), pixels[..., ::-1], strict=True)
    for damaged, cause in [(encoded[:200], "cannot be decoded"), (encoded[9:], "none of BMP")]:
        with pytest.raises(togi.InputError, match=cause):
            model(damaged)


@pytest.mark.parametrize(
    ("nodes", "error", "cause"),
    [
        ("y = StringConcat(x)", togi.ModelError, "StringConcat node 'y': it cannot take 1 inputs"),
        ("y = Concat(x, x)", togi.ModelError, "attribute 'axis' is missing"),
        ("y = StringNormalizer<stopwords = 1>(x)", togi.ModelError, "'stopwords' must be strings"),
        ("y = ai.onnx.ml.OneHotEncoder<cats_strings = 1>(x)", togi.ModelError, "must be strings"),
        (
            'y = ai.onnx.ml.LabelEncoder<keys_strings = ["a"], values_tensor = uint8[1] {1}>(x)',
            togi.ModelError,
            "its values cannot be uint8",
        ),
        ('y = RegexFullMatch<pattern = "[[:alpha:]]">(x)', togi.UnsupportedError, "POSIX class"),
        ('y = RegexFullMatch<pattern = "(">(x)', togi.UnsupportedError, "cannot read its pattern"),
        ("y = Trilu(x)", togi.UnsupportedError, "Trilu on strings"),
    ],
)
def test_bad_nodes_are_refused_at_once(nodes, error, cause):
    with pytest.raises(error, match=cause):
        togi.compile(parse(f"(string[2] x) => (string[] y) {{ {nodes} }}"))
