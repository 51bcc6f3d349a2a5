import mmap
import pickle
import struct
import sys

import numpy as np
import pytest
from support.custom_operators import archived, built, c_function, custom_tflite, one_node, parsed
from support.exports import execute
from support.files import program
from support.graphs import noise
from support.tflite_files import Input, pack

import togi
from togi import custom
from togi.binaries import Binary, load_functions
from togi.binaries.image import Image

X = noise(2, 3)
# It has constants, variables, a table of pointers, a constructor, and calls to libc, libm and another file.
SORTED_SINES = """
#include <math.h>
#include <stdlib.h>
#include <string.h>
float gain(void);
static float offset;
int calls;
__attribute__((constructor)) static void start(void) { offset = getenv("NO_SUCH_VARIABLE") ? 0 : 10; }
static int before(const void *a, const void *b) { return *(const float *)a < *(const float *)b ? -1 : 1; }
float (*waves[])(float) = {cosf, sinf};
""" + c_function(
    "work",
    """float *sorted = memcpy(scratch, inputs[0], sizes[0] * sizeof(float)), *y = outputs[0];
    qsort(sorted, sizes[0], sizeof(float), before);
    for (int64_t n = 0; n < sizes[0]; n++) y[n] = waves[1](sorted[n]) * gain() + expf(sorted[n]) + offset;
    return ++calls < 0;""",
)
GAIN = "float level = 2.5f; float gain(void) { return level; }"
ADDING = c_function(
    "work",
    "for (int n = 0; n < sizes[0]; n++) ((float *)outputs[0])[n] = ((float *)inputs[0])[n] + STEP; return 0;",
)


def sorted_sines(x):
    ordered = np.sort(x, axis=None).reshape(x.shape)
    return np.sin(ordered) * 2.5 + np.exp(ordered) + 10


def register(files, name="Work", symbol="work", **call):
    @custom.c_operator(name, symbol=symbol, files=files)
    def work(x):
        usual = {"outputs": [(x.shape, x.dtype)], "sizes": [x.size], "scratch_bytes": 4 * x.size}
        return custom.Call(**usual | call)


@pytest.mark.parametrize("form", ["objects", "pic objects", "archive", "shared", "object and shared"])
def test_each_form_of_file_runs_for_every_length_and_travels_in_a_saved_model(form, tmp_path):
    (folder := tmp_path / "built").mkdir()
    flags = ["-fPIC", "-fno-plt", "-g", "-fcommon", "-ffunction-sections"] if form == "pic objects" else []
    files = [built(folder / "work.o", SORTED_SINES, *flags), built(folder / "gain.o", GAIN, *flags)]
    if form == "archive":
        unused = built(folder / "a_member_that_nothing_needs.o", "void gone(void); void f(void) { gone(); }")
        files = archived(folder / "libwork.a", *reversed(files), unused)
    elif form == "shared":
        files = built(folder / "libwork.so", SORTED_SINES + GAIN, "-lm")
    elif form == "object and shared":
        files[1] = built(folder / "libgain.so", GAIN)
    register(files)
    togi.compile(one_node("Work", "n, 3")).save(tmp_path / "net.togi")
    folder.rename(tmp_path / "gone")
    model = pickle.loads(pickle.dumps(togi.load(tmp_path / "net.togi")))
    for x in X, noise(50, 3), noise(1, 3):
        np.testing.assert_allclose(model(x), sorted_sines(x), rtol=1e-5)


@pytest.mark.parametrize("flag", ["-fPIE", "-fPIC"])
def test_objects_for_aarch64_are_linked_rightly_too(flag, tmp_path):
    """A program under QEMU takes the place of the Python process."""
    gcc, base = program("aarch64-linux-gnu-gcc"), 0x7000_0000_0000
    sources = {"work.o": SORTED_SINES, "gain.o": GAIN}
    objects = [Binary.read(built(tmp_path / name, c, flag, compiler=gcc)) for name, c in sources.items()]
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/mman.h>
        int main(int count, char **words) {{
            char *image = mmap((void *){base}, 1 << 20, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
            float x[2] = {{1, -1}}, y[2], scratch[2];
            void *inputs = x, *outputs = y;
            long size = 2;
            if (!fread(image, 1, 1 << 20, fopen("image", "rb"))) return 1;
            (*(void (**)(void))(image + atol(words[1])))();
            ((int (*)())(image + atol(words[2])))(&inputs, &outputs, &size, NULL, scratch);
            printf("%f %f", y[0], y[1]);
        }}""")
    kept = [f"-Wl,-u,{name}" for name in ("sinf", "cosf", "expf", "qsort", "getenv")]
    execute(gcc, "-static", *kept, "main.c", "-lm", "-o", "main", cwd=tmp_path)
    listed = [line.split() for line in execute(program("nm"), tmp_path / "main").stdout.splitlines()]
    addresses = {row[2]: int(row[0], 16) for row in listed if len(row) == 3}
    image = Image(objects, (addresses | {"memcpy": addresses["__memcpy_generic"]}).get)
    assert len(image.code) % mmap.PAGESIZE == 0
    (tmp_path / "image").write_bytes(image.code + image.data_for(base))
    entries = *image.constructors, image.symbols["work"]
    printed = execute(program("qemu-aarch64"), "main", *entries, cwd=tmp_path).stdout
    np.testing.assert_allclose([*map(float, printed.split())], sorted_sines(np.float32([1, -1])), rtol=1e-5)


def test_a_saved_model_needs_neither_the_registration_nor_any_compiler(tmp_path):
    register(built(tmp_path / "work.o", ADDING, "-DSTEP=1"))
    togi.compile(one_node("Work", "2")).save(tmp_path / "net.togi")
    script = "import sys, togi; print(togi.load('net.togi')([1, 2]), {'onnx', 'llvmlite'} & {*sys.modules})"
    assert execute(sys.executable, "-c", script, cwd=tmp_path, env={"PATH": ""}).stdout == "[2. 3.] set()\n"


def test_it_gets_constants_absent_inputs_parameters_and_several_outputs_among_threads(tmp_path):
    body = """const float *x = inputs[0], *weights = inputs[2];
    if (inputs[1] || (uintptr_t)weights % 8 || (uintptr_t)parameters % 8 || (uintptr_t)scratch % 8) return 1;
    for (int n = 0; n < sizes[0]; n++)
        ((float *)outputs[0])[n] = x[n] * weights[n % 64] + *(double *)parameters;
    *(int64_t *)outputs[1] = sizes[1];
    return 0;"""

    @custom.c_operator("Work", symbol="work", files=built(tmp_path / "work.o", c_function("work", body)))
    def work(x, absent, weights, *, shift):
        outputs = [(x.shape, x.dtype), ((), np.int64)]
        return custom.Call(
            outputs=outputs, sizes=[x.size, -(2**40)], parameters=np.float64([shift]), scratch_bytes=1
        )

    graph = """(float[300, 64] x) => (float[300, 64] y, int64 told) {
        a = MatMul(x, square)
        b, told = my.Work<shift = 0.5>(a, "", weights)
        c, unread = my.Work<shift = 0.0>(weights, "", weights)
        d = Add(b, c)
        y = MatMul(d, square) }"""
    x, square, weights = noise(300, 64), noise(64, 64) / 8, noise(64)
    y, told = togi.compile(parsed(graph, square=square, weights=weights), threads=2)(x)
    np.testing.assert_allclose(y, (x @ square * weights + 0.5 + weights**2) @ square, atol=1e-4)
    assert told == -(2**40)


def test_a_tflite_operator_hands_on_its_custom_options(tmp_path):
    work = built(tmp_path / "work.o", ADDING, "-DSTEP=*(float*)parameters")

    @custom.c_operator("Work", symbol="work", files=work)
    def describe(x, *, custom_options):
        return custom.Call(outputs=[(x.shape, x.dtype)], sizes=[x.size], parameters=custom_options)

    model = pack(custom_tflite("Work", [Input((2, 3))], struct.pack("<f", 4)))
    np.testing.assert_array_equal(togi.compile(model)(X), X + 4)


def test_a_status_becomes_an_error_even_in_a_loop_and_the_model_survives_it(tmp_path):
    body = "*(float *)outputs[0] = *(float *)inputs[0] - 1; return (int)*(float *)inputs[0] % 10 / 4;"
    register(built(tmp_path / "work.o", c_function("work", body)), errors={1: "It is too large."})
    graph = """(float x) => (float y) {
        y = Loop<body = step (int64 i, bool on, float a) => (bool still, float b) {
            still = Identity(on)
            b = my.Work(a) }>(steps, "", x) }"""
    for model in one_node("Work", "1"), parsed(graph.replace("float", "float[1]"), steps=np.int64(1)):
        compiled = togi.compile(model)
        with pytest.raises(togi.InputError, match=r"my.Work node '\w': work returned 1: It is too large\.$"):
            compiled([4])
        with pytest.raises(togi.InputError, match="work returned a status other than 0"):
            compiled([8])
        assert compiled([3]) == 2


@pytest.mark.parametrize("name", ["work.o", "libwork.so"])
def test_a_rebuilt_file_is_noticed_by_the_cache_and_by_the_process(name, tmp_path):
    register(tmp_path / name)
    models = []
    for step in 1, 2:
        built(tmp_path / name, ADDING, f"-DSTEP={step}")
        models.append(togi.compile(one_node("Work")))
    for step, model in enumerate(models, 1):
        np.testing.assert_array_equal(model(X), X + step)


def test_the_files_of_the_best_cpu_that_the_target_can_stand_in_for_are_chosen(tmp_path):
    levels = {"x86-64": 1, "x86-64-v2": 2, "x86-64-v4": 4}
    files = {name: built(tmp_path / f"v{step}.o", ADDING, f"-DSTEP={step}") for name, step in levels.items()}
    register(files | {"rv64gc": tmp_path / "never_built.o"})
    for target, chosen in ("x86-64", "v1.o"), ("x86-64-v3", "v2.o"):
        assert [each.name for each in togi.compile(one_node("Work"), target=target)._program.binaries] == [
            chosen
        ]
    with pytest.raises(togi.TargetError, match="work has no files for aarch64, only for x86-64, "):
        togi.compile(one_node("Work"), target="aarch64")


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        (c_function("other", "return 0;"), [], "There is no function work in 'work.o'"),
        (
            "int lost(void);" + c_function("work", "return lost();"),
            [],
            "needs lost, which the C library lacks",
        ),
        (
            "_Thread_local int n;" + c_function("work", "return n++;"),
            [],
            "thread-local.*Make it a shared library",
        ),
        ("int n[9];" + c_function("work", "return n[sizes[0]];"), ["-fno-pic"], "Compile it with -fPIC"),
        ("#include <stdio.h>\n" + c_function("work", "return !stderr;"), ["-fPIE"], "stderr.*with -fPIC"),
    ],
)
def test_an_object_that_cannot_be_linked_says_why(source, flags, cause, tmp_path):
    register(built(tmp_path / "work.o", source, *flags))
    with pytest.raises(togi.TogiError, match=cause):
        togi.compile(one_node("Work"))(X)


def test_a_wrong_file_says_what_it_is(tmp_path):
    arm = built(tmp_path / "arm.o", ADDING, "-DSTEP=1", compiler="aarch64-linux-gnu-gcc")
    needy = built(tmp_path / "needy.so", "int lost(void);" + c_function("work", "return lost();"))
    twins = [built(tmp_path / f"{step}.o", ADDING, f"-DSTEP={step}") for step in (1, 2)]
    for files, cause in (
        (arm, "'arm.o' is ELF code for aarch64, but the target native needs ELF code for x86_64"),
        (tmp_path / "arm.c", "If it is source, compile it first"),
        (tmp_path / "absent.o", "There is no file .*absent.o"),
        (needy, "'needy.so' cannot be loaded: .*undefined symbol: lost"),
        (twins, "Both '1.o' and '2.o' define work"),
    ):
        register(files)
        with pytest.raises(togi.TogiError, match=cause):
            togi.compile(one_node("Work"))(X)


def test_a_truncated_file_is_refused(tmp_path):
    whole = built(tmp_path / "work.o", ADDING, "-DSTEP=1")
    for path in whole, archived(tmp_path / "work.a", whole):
        content = path.read_bytes()
        for length in range(0, len(content) - 1, 7):
            with pytest.raises(togi.ModelError, match="'cut'"):
                load_functions([Binary("cut", content[:length])], ["work"])


@pytest.mark.parametrize(
    "call",
    [
        {"outputs": [(2, 3)]},
        {"outputs": [((2, 3), np.float16)]},
        {"sizes": [1.5]},
        {"parameters": "text"},
        {"errors": [1]},
    ],
)
def test_a_malformed_call_is_refused(call):
    register("unread.o", **call)
    with pytest.raises(togi.ModelError, match=r"my.Work node 'y': its Call is malformed"):
        togi.compile(one_node("Work"))
