import re
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import helper
from PIL import ExifTags, Image
from support.classifiers import CLASSES, HEIGHT, LABELS, NAMES, WIDTH, echo_model
from support.files import shared_file
from support.small_models import float_model, saved, sum_and_difference
from support.tflite_files import Input, one_operator, options, pack

PIXELS = np.random.default_rng(0).integers(0, 256, (23, 17, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)


@pytest.fixture(autouse=True)
def files(tmp_path):
    for dtype in ("float32", "uint8", "int8"):
        (tmp_path / f"{dtype}.tflite").write_bytes(echo_model(dtype))
    (tmp_path / "labels.txt").write_text(LABELS)
    PICTURE.save(tmp_path / "grace_hopper.bmp")


def litert(content, make_input):
    """`make_input` gets the input's height, width and type."""
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=plain)
    interpreter.allocate_tensors()
    [detail] = interpreter.get_input_details()
    interpreter.set_tensor(detail["index"], make_input(*detail["shape"][1:3], detail["dtype"]))
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), detail["dtype"]


def original_program(model, picture, mean=127.5, std=127.5, count=5):
    """Scores and indices. Like the original, it resizes with LiteRT's own operator."""
    pixels = np.asarray(picture, np.float32)[None]

    def make_input(height, width, dtype):
        operands = [Input(pixels.shape), np.int32([height, width])]
        resizer = pack(one_operator("RESIZE_BILINEAR", operands, options("ResizeBilinear")))
        x, _ = litert(resizer, lambda *_: pixels)
        return np.array({np.float32: (x - mean) / std, np.int8: x - 128, np.uint8: x}[dtype], dtype)

    output, dtype = litert(Path(model).read_bytes(), make_input)
    q = output[0].astype(float)
    scores = {np.float32: q, np.int8: (q + 128) / 256, np.uint8: q / 255}[dtype]
    return sorted(((score, n) for n, score in enumerate(scores) if score >= 0.001), reverse=True)[:count]


def original_script(model, picture, names, mean=127.5, std=127.5):
    def make_input(height, width, dtype):
        x = np.asarray(picture.resize((width, height)))[None]
        return (np.float32(x) - mean) / std if dtype == np.float32 else x

    output, dtype = litert(Path(model).read_bytes(), make_input)
    divisor = 1 if dtype == np.float32 else 255
    return [(output[0, n] / divisor, names[n]) for n in output[0].argsort()[-5:][::-1]]


def program_results(result):
    assert result.out == ""
    return [(float(s), int(n)) for s, n in re.findall(r"^INFO: (\S+): (\d+) .*$", result.err, re.MULTILINE)]


def script_results(result):
    *lines, timing = result.out.splitlines()
    assert re.fullmatch(r"time: \d+\.\d{3}ms", timing)
    return [(float(m[1]), m[2]) for m in (re.fullmatch(r"(-?\d\.\d{6}): (.*)", line) for line in lines)]


def assert_same(found, expected, tolerance=1e-5):
    assert [name for _, name in found] == [name for _, name in expected]
    np.testing.assert_allclose([s for s, _ in found], [s for s, _ in expected], atol=tolerance)


@pytest.mark.parametrize("size", [(17, 23), (3, 2), (WIDTH, HEIGHT)])
@pytest.mark.parametrize("model", ["float32.tflite", "uint8.tflite", "int8.tflite"])
def test_the_program_gives_the_originals_scores(togi_command, model, size):
    picture = PICTURE.crop((0, 0, *size))
    picture.save("picture.bmp")
    result = togi_command("label_image", "-m", model, "-i", "picture.bmp", "-b100", "-s", 160, "-r", 99)
    assert_same(program_results(result), original_program(model, picture, 100, 160, count=99))


@pytest.mark.parametrize("model", ["float32.tflite", "uint8.tflite"])
def test_the_script_gives_the_originals_scores(togi_command, model):
    flags = "--model_file", model, "--image=grace_hopper.bmp", "-l", "labels.txt", "--input_mean", -3
    expected = original_script(model, PICTURE, NAMES, mean=-3)
    assert_same(script_results(togi_command("label_image", *flags)), expected)


def test_both_agree_with_litert_on_a_trained_model(togi_command):
    model, photo = (
        shared_file("tflite/mobilenet_v1_025_224_fp32.tflite"),
        shared_file("data/grace_hopper.bmp"),
    )
    labels = shared_file("data/imagenet_labels.txt")
    with Image.open(photo) as picture:
        program = original_program(model, picture)
        script = original_script(model, picture, labels.read_text().splitlines())
    flags = "label_image", "-m", model, "-i", photo, "-l", labels
    assert_same(program_results(togi_command(*flags)), program, 1e-4)
    assert_same(script_results(togi_command(*flags, "--num_threads=1")), script, 1e-4)
    assert abs(program[0][0] - script[0][0]) > 1e-3


def test_the_programs_lines(togi_command):
    togi_command("label_image", "-m", "uint8.tflite")
    Image.new("RGB", (WIDTH, HEIGHT), (0, 51, 0)).save("picture.bmp")
    flags = "--tflite_model=uint8.tflite --image picture.bmp --num_res 2 -c 3 -t 1 -e 9 -x 1 --use_coreml=1"
    lines = togi_command("label_image", *flags.split()).err.splitlines()
    assert re.fullmatch(r"INFO: average time: [\d.]+ ms", lines.pop(5))
    assert lines == [
        "WARN: --use_coreml has no effect: togi's own CPU code runs.",
        "WARN: --xnnpack_delegate has no effect: togi's own CPU code runs.",
        "INFO: Loaded model uint8.tflite",
        "INFO: resolved reporter",
        "INFO: invoked",
        "INFO: 0.2: 58 kind 58",
        "INFO: 0.2: 55 kind 55",
    ]


@pytest.mark.parametrize(
    ("flags", "is_script"),
    [
        ("", False),
        ("--input_mean 1 -e 1024", False),
        ("--num_threads=1 -c 1", False),
        ("--num_threads 1", True),
        ("--label_file labels.txt", True),
        ("-e delegate.so", True),
        ("-o k:v", True),
    ],
)
def test_flags_tell_the_variants_apart(togi_command, flags, is_script):
    shared = "-m int8.tflite -i grace_hopper.bmp -l labels.txt"
    result = togi_command("label_image", *shared.split(), *flags.split())
    assert ("time: " in result.out, "invoked" in result.err) == (is_script, not is_script)


def test_scores_go_by_the_inputs_type_with_a_warning(togi_command):
    Path("mixed.tflite").write_bytes(echo_model("uint8", output_dtype="FLOAT32"))
    result = togi_command("label_image", "-m", "mixed.tflite")
    assert_same(program_results(result), original_program("mixed.tflite", PICTURE))
    assert "scaled as if they were uint8" in result.err


@pytest.mark.parametrize("variant", ["-c1", "--num_threads=1"])
def test_untidy_files_give_the_clean_ones_result(togi_command, variant):
    def scores(picture, labels):
        result = togi_command("label_image", "-m", "uint8.tflite", "-i", picture, "-l", labels, variant)
        return [line for line in "".join(result).splitlines() if "kind" in line]

    grey, exif = PIXELS[..., 0], Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(grey).convert("RGB").save("clean.bmp")
    untidy = {f"{mode}.tiff": Image.fromarray(grey).convert(mode) for mode in ("L", "P", "RGBA", "CMYK")}
    untidy["deep.png"] = Image.fromarray(grey.astype(np.uint16) * 257)
    for name, picture in untidy.items():
        picture.save(name)
    Image.fromarray(np.rot90(grey)).save("turned.png", exif=exif)
    Path("untidy.txt").write_text("".join(f"{n}:{name}\r\n\r\n" for n, name in enumerate(NAMES)), "utf-16")

    expected = scores("clean.bmp", "labels.txt")
    assert len(expected) == 5
    for name in (*untidy, "turned.png"):
        assert scores(name, "untidy.txt") == expected, name


def test_an_onnx_model_with_channels_first_and_its_togi_file(togi_command):
    nodes = [helper.make_node("GlobalAveragePool", ["x"], ["y"], name="pool")]
    saved(float_model(nodes, {"x": ("n", 3, 4, 4)}, {"y": ("n", 3, 1, 1)}), Path("colour.onnx"))
    togi_command("compile", "colour.onnx")
    Image.new("RGB", (9, 9), "lime").save("grace_hopper.bmp")
    Path("labels.txt").write_text("red\ngreen\nblue\n")
    for model in ("colour.onnx", "colour.togi"):
        assert togi_command("label_image", "-m", model).err.endswith(" ms\nINFO: 1: 1 green\n")


def test_a_profile_has_a_line_for_each_operator(togi_command):
    Path("mixed.tflite").write_bytes(echo_model("uint8", output_dtype="FLOAT32"))
    printed = togi_command("label_image", "-m", "mixed.tflite", "-p", 1).err
    assert re.search(r"^INFO: +\d+\.\d{3}, Subgraph   0, Node   1, OpCode  53, CAST$", printed, re.MULTILINE)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "mobilenet_quant_v1_224.tflite' does not exist"),
        ("-m int8.tflite --colour 1", "unrecognized arguments: --colour"),
        ("--model_file int8.tflite --count 2", "suit neither"),
        ("-m int8.tflite -c", "expected one argument"),
        ("-m int8.tflite -c many", "--count takes a whole number"),
        ("-m int8.tflite -c 0", "at least 1"),
        ("-m int8.tflite -s 0", "cannot be zero"),
        ("-m int8.tflite -t 5000", "from 1 to 1024"),
        ("-m int8.tflite -i labels.txt", "not a picture"),
        ("-m int8.tflite -l short.txt", f"1 labels, but the model has {CLASSES}"),
        ("-m int16.tflite", "floats, uint8 or int8"),
        ("-m pair.onnx", "one input"),
    ],
)
def test_a_mistake_is_explained(togi_command, flags, cause):
    Path("short.txt").write_text("cat")
    Path("int16.tflite").write_bytes(echo_model("int16"))
    saved(sum_and_difference(), Path("pair.onnx"))
    assert cause in togi_command("label_image", *flags.split(), status=2).err


def test_without_any_labels(togi_command):
    Path("labels.txt").unlink()
    assert "holds no labels" in togi_command("label_image", "-m", "int8.tflite", status=2).err


def test_help_lists_both_sets_of_flags(togi_command):
    shown = togi_command("label_image", "--help").out
    assert "--tflite_model" in shown and "--model_file" in shown
