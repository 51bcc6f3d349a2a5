import re
import struct

import numpy as np
import pytest
from PIL import Image
from support.classifiers import CLASSES, LABELS, classifier_metadata, echo_model
from support.exports import LOOKUP, PICTURE, TABLE, classifier, execute, lookup, on_cpu
from support.files import program, shared_file
from support.graphs import model_of, node, noise

import togi
from togi.export import answers, export_model
from togi.export.classifier import classifier_fields
from togi.export.declaration import declare
from togi.export.program import SOURCES
from togi.frontends import read_model
from togi.labels import parse_labels

PENTIUM = "Skylake-Client,-avx,-avx2,-fma,-f16c,-bmi1,-bmi2"


def exported(model, path, flags="-O0 -Wall -Wextra -Werror", **options):
    """With gcc, which has no C library to build first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", program("gcc"))
        patch.setenv("CFLAGS", flags)
        export_model(model, output=path, **options)
    return path


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    """Undefined behaviour in its C is a trap."""
    flags = "-O0 -Wall -Wextra -Werror -fsanitize=undefined -fsanitize-undefined-trap-on-error"
    return exported(classifier(), tmp_path_factory.mktemp("net") / "net", flags, target="x86-64-v2,x86-64-v3")


@pytest.fixture(scope="module")
def look(tmp_path_factory):
    return exported(lookup(), tmp_path_factory.mktemp("look") / "look", target="x86-64", threads=1)


@pytest.fixture(scope="module")
def on_host():
    return togi.compile(classifier(), cache=False)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_run_gives_the_hosts_result_on_any_number_of_threads(net, on_host):
    PICTURE["x"].tofile("x")
    for threads in 1, 3:
        execute(net, "run", f"--threads={threads}", "x", f"y{threads}")
    np.testing.assert_array_equal(np.fromfile("y1"), np.fromfile("y3"))
    np.testing.assert_allclose(np.fromfile("y3", np.float32), on_host(PICTURE["x"])[0], rtol=1e-4)


def test_run_writes_an_output_of_the_length_that_the_data_decides(look):
    for name, array in LOOKUP.items():
        array.tofile(name)
    assert "(3, 2)" in execute(look, "run", *LOOKUP, "y").stdout
    assert np.fromfile("y", np.float32).tolist() == [*TABLE[LOOKUP["indices"]][LOOKUP["keep"]].flat]
    (LOOKUP["indices"] + 1).tofile("indices")
    assert "'look'" in execute(look, "run", *LOOKUP, "y", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run short y", "'short' has 8 bytes, but the input takes 6912"),
        ("run /dev/zero y", "more than the 6912 bytes"),
        ("run absent y", "'absent' cannot be read"),
        ("run x absent/y", "'absent/y' cannot be written"),
        ("run x", "1 input file(s) and then 1 output file(s)"),
        ("run --threads 0 x y", "--threads takes a whole number"),
        ("walk", "there is no command 'walk'"),
        ("bench --num_runs=many", "--num_runs takes a whole number"),
        ("bench --input_layer_shape=2,3,24,24", "differs from the shapes fixed at export"),
        ("bench --input_layer_value_files=z:x", "no input named 'z'"),
        ("classify --image x", "'x' is not a BMP file"),
        ("classify --input_std 0", "cannot be zero"),
        ("classify --colour 1", "the flags of label_image"),
    ],
)
def test_a_mistake_is_explained(net, arguments, cause):
    PICTURE["x"].tofile("x")
    np.zeros(1).tofile("short")
    assert cause in execute(net, *arguments.split(), status=2).stderr


def test_bench_prints_the_lines_of_benchmark_model(net, on_host):
    PICTURE["x"].tofile("x")
    flags = "--num_threads=2 --num_runs=7 --min_secs=0 --warmup_runs=2 --warmup_min_secs=0 --use_gpu=false"
    files = "--input_layer=in:0", "--input_layer_value_files=in::0:x", "--output_filepath=y"
    done = execute(net, "bench", *flags.split(), *files)
    assert "INFO: Num threads: [2]\n" in done.stdout and " on 2 thread(s)" in done.stdout
    assert re.findall(r"^INFO: count=(\d+) .* median=\d+ ", done.stdout, re.MULTILINE) == ["2", "7"]
    summary = r"timings in us: Init: \d+, First inference: \d+, Warmup \(avg\): \S+, Inference \(avg\): \S+\n"
    assert re.search(summary, done.stdout)
    assert "Unconsumed cmdline flags: --use_gpu=false" in done.stderr
    np.testing.assert_allclose(np.fromfile("y", np.float32), on_host(PICTURE["x"])[0], rtol=1e-4)


def test_a_program_for_one_thread_uses_no_more(look):
    assert " on 1 thread(s)" in execute(look, "bench", "--num_threads=4", "--dry_run=true").stdout


def test_bench_draws_integers_from_the_given_range(look):
    once = "--num_runs=1", "--min_secs=0", "--warmup_min_secs=0"
    execute(look, "bench", *once, "--input_layer_value_range=indices,2,2:keep,1,1", "--output_filepath=y")
    assert np.fromfile("y", np.float32).tolist() == [*TABLE[2]] * 4


def classified(net, picture, *flags, status=0):
    with open("labels.txt", "w", newline="\r\n") as labels:  # noqa: PTH123
        labels.writelines(f"class {n}\n" for n in range(10))
    return execute(net, "classify", "-i", picture, *flags, status=status).stderr


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P"])
def test_classify_scales_a_picture_as_label_image_does(net, on_host, mode):
    pixels = np.random.default_rng(0).integers(0, 256, (48, 37, 3), np.uint8)
    picture = Image.fromarray(pixels).convert(mode)
    picture.save("picture.bmp")
    columns = np.arange(24) * 37 / 24
    rows = np.asarray(picture.convert("RGB"), float)[::2].transpose(2, 0, 1)
    scaled = np.apply_along_axis(lambda row: np.interp(columns, np.arange(37), row), 2, rows)
    scores = on_host(np.float32((scaled[None] - 100) / 90))[0]

    printed = classified(net, "picture.bmp", "--input_mean=100", "-s", "90", "--num_results", "3")
    found = re.findall(r"^INFO: (\S+): (\d+) class \2$", printed, re.MULTILINE)
    assert [int(index) for _, index in found] == np.argsort(-scores)[:3].tolist()
    np.testing.assert_allclose([float(score) for score, _ in found], np.sort(scores)[:-4:-1], rtol=1e-4)
    assert "INFO: invoked\nINFO: average time: " in printed


@pytest.mark.parametrize(
    ("offset", "value"),
    [
        (10, -1),
        (10, 0),
        (14, 12),
        (18, 0),
        (18, -5),
        (18, 2**31 - 1),
        (22, -(2**31)),
        (22, 6),
        (28, 16),
        (30, 1),
    ],
)
def test_classify_refuses_a_damaged_header(net, tmp_path, offset, value):
    Image.new("RGB", (5, 5)).save("picture.bmp")
    content = bytearray((tmp_path / "picture.bmp").read_bytes())
    struct.pack_into("<i", content, offset, value)
    (tmp_path / "picture.bmp").write_bytes(content)
    assert classified(net, "picture.bmp", status=2).startswith("Error: 'picture.bmp' is ")


def test_classify_holds_the_files_own_labels_and_normalisation(tmp_path):
    metadata = classifier_metadata(mean=(0, 10, 20), std=(500,))
    untidy = "\ufeff" + LABELS.replace("\n", "\r\n\r\n").replace("kind 58", 'é "%s" \\ */')
    (tmp_path / "echo.tflite").write_bytes(echo_model(metadata=metadata, files={"names.txt": untidy}))
    echo = exported(tmp_path / "echo.tflite", tmp_path / "echo", threads=1)
    Image.new("RGB", (5, 4), (135, 210, 160)).save("picture.bmp")
    assert classified(echo, "picture.bmp", "-r", "1").endswith('INFO: 0.4: 58 é "%s" \\ */\n')
    assert classified(echo, "picture.bmp", "-r", "1", "-b", "110", "-l", "labels.txt").endswith(" 0.2: 58 \n")


@pytest.mark.parametrize(
    ("files", "cause"), [(None, "'names.txt', which is missing"), ({"names.txt": "one"}, "has 1 labels")]
)
def test_unusable_labels_are_left_out_of_a_program(tmp_path, caplog, files, cause):
    (path := tmp_path / "echo.tflite").write_bytes(echo_model(metadata=classifier_metadata(), files=files))
    scores = togi.TensorSpec("scores", (1, CLASSES), np.dtype(np.float32))
    assert set(dict(classifier_fields(path, [scores]))) == {"mean", "deviation"}
    assert cause in caplog.text


@pytest.fixture(scope="module")
def labels_in_c(tmp_path_factory):
    """The program's reader by itself, so that the number of classes can vary."""
    folder = tmp_path_factory.mktemp("labels")
    (folder / "main.c").write_text("""
        #include <stdio.h>
        #include <stdlib.h>
        #include "labels.h"
        int main(int count, char **words) {
            const char *const *labels = read_labels(words[1], atoi(words[2]));
            for (int n = 0; n < atoi(words[2]); n++) puts(labels[n]);
        }""")
    sources = "main.c", SOURCES / "labels.c", SOURCES / "support.c"
    execute(program("gcc"), f"-I{SOURCES}", *sources, "-o", "main", cwd=folder)

    def read(content, classes, status=0):
        (folder / "labels.txt").write_bytes(content)
        return execute(folder / "main", folder / "labels.txt", classes, status=status)

    return read


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("\ufeffcat\r\ncafé\r\r\n4 by 4\r\n", 3),
        ("\n cat \r\rcafé\t\n\n4 by 4\n\n", 3),
        ("0:cat\n\n1: café\n\n2\t4 by 4", 3),
        ("1. cat\n2. café\n3. 4 by 4", 3),
        ("0\n1\n2", 3),
        ("20 km/h\n30 km/h", 2),
        ("cat\n\ndog\n", 3),
        ("__background__\ncat\ndog", 2),
        pytest.param("cat\n\n" + "dog\n" * 999, 1001, id="1000 for 1001"),
        pytest.param("dummy\ncat\n" + "dog\n" * 999, 1000, id="1001 for 1000"),
    ],
)
def test_classify_reads_untidy_labels_as_togi_does(labels_in_c, text, classes):
    done = labels_in_c(text.encode(), classes)
    assert (done.stdout.splitlines(), done.stderr) == (parse_labels(text.encode(), classes, "It"), "")


def test_classify_says_what_is_wrong_with_labels(labels_in_c):
    assert "has 0 labels, but the model has 2" in labels_in_c(b"", 2).stderr
    assert "has 1000 labels" in labels_in_c(b"background\n" + b"cat\n" * 999, 1001).stderr
    assert "not a text file in UTF-8" in labels_in_c("cat\ndog".encode("utf-16"), 2, status=2).stderr


def test_classify_needs_a_model_of_pictures(look):
    Image.new("RGB", (5, 5)).save("picture.bmp")
    assert "takes one picture" in classified(look, "picture.bmp", status=2)


def test_selftest_passes_until_a_weight_is_damaged(net, look, tmp_path):
    assert "passed" in execute(net, "selftest").stdout
    assert "passed" in execute(look, "selftest").stdout
    damaged = tmp_path / "damaged"
    damaged.write_bytes(look.read_bytes().replace(TABLE.tobytes(), (TABLE + 0.01).tobytes()))
    damaged.chmod(0o700)
    assert "FAILED" in execute(damaged, "selftest", status=1).stdout


@pytest.mark.slow
def test_the_program_and_togi_draw_the_same_inputs_of_every_type(tmp_path):
    types = "float16", "float32", "float64", "int8", "uint8", "int16", "uint32", "int64", "bool"
    feeds = {name: np.zeros(300, name) for name in types}
    nodes = [node("Cast", name, f"y_{name}", to=1) for name in types]
    model = model_of(nodes, feeds, outputs=" ".join(f"y_{name}" for name in types))
    execute(exported(model, tmp_path / "types"), "selftest")


def test_the_evaluator_gives_the_answer_where_code_cannot_run(monkeypatch):
    def refuse(artifact):
        raise togi.TargetError("not here")

    model = declare(read_model(lookup().SerializeToString()), None, {}, "fast")
    native = answers.compute_answers(model)
    monkeypatch.setattr(answers, "check_runnable", refuse)
    evaluated = answers.compute_answers(model)
    assert evaluated.ranges == native.ranges == ((0, 1), (0, 1))
    np.testing.assert_array_equal(evaluated.outputs[0], native.outputs[0], strict=True)


def test_only_what_quantises_a_sum_of_floats_may_be_off_by_steps():
    nodes = [
        node("MatMul", "x w", "sum"),
        node("QuantizeLinear", "sum scale", "codes"),
        node("DequantizeLinear", "codes scale", "stepped"),
        node("Cast", "x", "whole", to=6),
    ]
    constants = {"w": noise(64, 64), "scale": np.float32(0.1)}
    proto = model_of(nodes, {"x": noise(1, 64)}, constants, outputs="sum stepped whole")
    proto.graph.output[2].type.tensor_type.elem_type = 6
    found = answers.compute_answers(declare(read_model(proto.SerializeToString()), None, {}, "fast"))
    peaks = [np.abs(output).max() for output in found.outputs]
    assert found.tolerances == pytest.approx((peaks[0] / 1000, peaks[1] / 20, 0))


@pytest.mark.parametrize(
    ("cpu", "variant"), [("Haswell", "x86-64-v3"), (PENTIUM, "x86-64-v2"), ("Haswell,-xsave", "x86-64-v2")]
)
def test_the_best_variant_that_the_cpu_and_the_system_support_runs(net, cpu, variant):
    assert f"passed: {variant}," in execute(*on_cpu(cpu), net, "selftest").stdout


def test_a_cpu_that_lacks_features_is_told_which(net):
    refusal = execute(*on_cpu("core2duo"), net, "selftest", status=2).stderr
    assert "this CPU lacks: popcnt, sse4.1, sse4.2. " in refusal


@pytest.mark.slow
def test_zig_links_a_static_program_that_classifies_a_photograph(tmp_path):
    export_model(shared_file("tflite/mobilenet_v1_025_224_fp32.tflite"), output="net", target="pentium-g4560")
    assert "INTERP" not in execute(program("readelf"), "--segments", "net").stdout
    files = "-i", shared_file("data/grace_hopper.bmp"), "-l", shared_file("data/imagenet_labels.txt")
    printed = execute(*on_cpu(PENTIUM), tmp_path / "net", "classify", *files, "-w", "0", "-r", "1").stderr
    assert printed.endswith("military uniform\n")
    execute(tmp_path / "net", "selftest")
