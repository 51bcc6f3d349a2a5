import re
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from support.classifiers import echo_model
from support.files import shared_file
from support.graphs import model_of, node
from support.peers import run_litert
from support.small_models import saved, scaling, sum_and_difference
from support.tflite_files import Input, one_operator, pack, schema

from togi.cli.tflite_tools import statistics
from togi.cli.tflite_tools.profile_tables import Row, profile_lines

QUICK = "--num_runs=7", "--min_secs=0", "--warmup_runs=2", "--warmup_min_secs=0", "--num_threads=1"


@pytest.fixture
def benchmark(togi_command):
    Path("echo.tflite").write_bytes(echo_model())
    saved(sum_and_difference(("n", "m")), Path("pair.onnx"))

    def run(graph, *flags, status=0):
        quick = [flag for flag in QUICK if not any(f.startswith(flag.partition("=")[0]) for f in flags)]
        return togi_command("benchmark_model", f"--graph={graph}", *flags, *quick, status=status)

    return run


def test_the_lines_that_scripts_parse(benchmark):
    result = benchmark("echo.tflite", "--report_peak_memory_footprint=true")
    running = (
        r"Running benchmark for at least {} iterations and at least 0 seconds "
        r"but terminate if exceeding 150 seconds\."
    )
    spread = r"first=\d+ curr=\d+ min=\d+ max=\d+ avg=\S+ std=\d+"
    counts = rf"count={{}} ({spread}|curr=\d+\(all same\)) p5=\d+ median=\d+ p95=\d+"
    expected = [
        "STARTING!",
        r"Num threads: \[1\]",
        r"Graph: \[echo.tflite\]",
        r"Min num runs: \[7\]",
        "Loaded model echo.tflite",
        rf"The input model file size \(MB\): {Path('echo.tflite').stat().st_size / 1e6:g}",
        r"Initialized session in [\d.]+ms\.",
        *(line.format(runs) for runs in (2, 7) for line in (running, counts)),
        r"Inference timings in us: Init: \d+, First inference: \d+, "
        r"Warmup \(avg\): \S+, Inference \(avg\): \S+",
        r"Memory footprint delta from the start of the tool \(MB\): init=\S+ overall=\S+",
        r"Overall peak memory footprint \(MB\) via periodic monitoring: \S+",
    ]
    lines = iter(result.out.splitlines())
    for pattern in expected:
        assert any(re.fullmatch(f"INFO: {pattern}", line) for line in lines), pattern
    assert "Max runs duration" not in result.out and "WARN" not in result.err


@pytest.mark.parametrize(
    ("times", "text"),
    [
        ([], "count=0"),
        ([5], "count=1 curr=5 p5=5 median=5 p95=5"),
        ([5, 5], "count=2 curr=5(all same) p5=5 median=5 p95=5"),
        ([*range(20, 0, -1)], "count=20 first=20 curr=1 min=1 max=20 avg=10.5 std=5 p5=2 median=11 p95=20"),
        (
            [2874290, 2874294],
            "count=2 first=2874290 curr=2874294 min=2874290 max=2874294 avg=2.87429e+06 std=2",
        ),
    ],
)
def test_statistics_are_the_originals(times, text):
    assert statistics.summary(times, percentiles="p5" in text) == text


@pytest.mark.parametrize(
    ("least_runs", "least_seconds", "pace", "runs", "ends_at"),
    [
        (3, 0, (150, -1, -1), 3, 3),
        (1, 4.5, (150, -1, -1), 5, 5),
        (50, 0, (2.5, -1, -1), 3, 3),
        (3, 0, (150, 2, -1), 3, 9),
        (3, 0, (150, 9, 0.25), 3, 12),
        (0, 0, (150, -1, -1), 0, 0),
    ],
)
def test_when_the_runs_stop(monkeypatch, least_runs, least_seconds, pace, runs, ends_at):
    class Clock:
        now = 0

        def perf_counter(self):
            return self.now

        def sleep(self, seconds=1):
            self.now += seconds

    monkeypatch.setattr(statistics, "time", clock := Clock())
    times = statistics.time_runs(clock.sleep, least_runs, least_seconds, statistics.Pace(*pace))
    assert (times, clock.now) == ([10**6] * runs, ends_at)


def test_only_flags_with_an_equals_sign_count_and_only_once(benchmark):
    flags = "--num_runs=3", "--dry_run", "--colour=red", "--num_runs=4", "-x", "--verbose=1"
    result = benchmark("echo.tflite", *flags)
    assert "WARN: Unconsumed cmdline flags: --dry_run --colour=red --num_runs=4 -x\n" in result.err
    assert "INFO: count=3 " in result.out and "INFO: Max runs duration (seconds): [150]\n" in result.out


@pytest.mark.parametrize(
    ("flag", "notice"),
    [
        ("--use_xnnpack=true", "--use_xnnpack has no effect: togi's own CPU code runs"),
        ("--use_xnnpack=false", "--use_xnnpack has no effect: togi's own CPU code runs"),
        ("--use_coreml=1", "--use_coreml has no effect"),
        ("--use_hexagon=1", "pip install onnxruntime-qnn"),
        ("--allow_fp16=true", "the model's own types"),
        ("--print_preinvoke_state=true", "togi inspect"),
        ("--use_nnapi=false", None),
        ("--require_full_delegation=true", None),
    ],
)
def test_what_has_no_effect_says_so(benchmark, flag, notice):
    result = benchmark("echo.tflite", flag, "--dry_run=true")
    assert [notice in line for line in result.err.splitlines() if "WARN" in line] == [True] * bool(notice)
    assert "Initialized session" in result.out and "count=" not in result.out


def test_inputs_come_from_files_and_outputs_go_to_one(benchmark):
    first, second = np.arange(16, dtype=np.float32).reshape(2, 8)
    first.tofile("first")
    second.tofile("se:cond")
    files = "--input_layer_value_files=z:se::cond,in::0:first"
    benchmark(
        "pair.onnx", "--input_layer=in:0,z", "--input_layer_shape=2,4:2,4", files, "--output_filepath=y"
    )
    assert np.fromfile("y", np.float32).tolist() == [*(first + second), *(first - second)]


@pytest.mark.parametrize(
    ("dtype", "flags", "low", "high"),
    [
        ("float32", [], -0.5, 0.5),
        ("int32", [], 0, 99),
        ("uint8", [], 0, 254),
        ("int8", [], -127, 127),
        ("int64", ["--input_layer=a", "--input_layer_value_range=a,-2,3"], -2, 3),
    ],
)
def test_random_inputs_have_the_originals_ranges(benchmark, dtype, flags, low, high):
    operands = [Input((50, 100), dtype=dtype), np.int32([-1])]
    Path("net.tflite").write_bytes(pack(one_operator("RESHAPE", operands, output_dtype=dtype)))
    benchmark("net.tflite", "--output_filepath=y", *flags)
    values = np.fromfile("y", dtype)
    assert (values.min(), values.max()) == pytest.approx((low, high), abs=0.01)


@pytest.mark.parametrize("free", [(), (0,)])
def test_a_tflite_input_can_be_resized_as_in_litert(benchmark, free):
    Path("net.tflite").write_bytes(pack(one_operator("NEG", [Input((1, 3), free)])))
    (x := np.arange(1, 13, dtype=np.float32).reshape(4, 3)).tofile("x")
    benchmark(
        "net.tflite", "--input_layer_shape=4,3", "--input_layer_value_files=x0:x", "--output_filepath=y"
    )
    assert Path("y").read_bytes() == run_litert("net.tflite", {"x0": x})["y0"].tobytes()


def test_a_togi_file_and_a_model_that_needs_the_host(benchmark, togi_command):
    togi_command("compile", saved(scaling(shape=("n", 3)), Path("net.onnx")))
    assert re.search(r"\t +mul\t", benchmark("net.togi", "--enable_op_profiling=true").out)

    words = {"x": np.array(["a"], object)}
    saved(model_of([node("StringConcat", "x x")], words, opset=20), Path("words.onnx"))
    result = benchmark("words.onnx", "--enable_op_profiling=true", "--output_filepath=y")
    assert "INFO: count=7 " in result.out and "no operator profile" in result.err
    assert "outside generated code" in benchmark("words.onnx", "--require_full_delegation=1", status=2).err


def two_signatures():
    """`minus` subtracts its graph's second input from the first, which the signature lists the other way."""
    model = one_operator("NEG", [Input((3,))])
    other = one_operator("SUB", [Input((2,)), Input((2,))])
    other.subgraphs[0].operators[0].opcodeIndex = 1
    model.operatorCodes += other.operatorCodes
    model.subgraphs += other.subgraphs
    model.signatureDefs = [
        schema.SignatureDefT(
            inputs=[schema.TensorMapT(name, index) for name, index in inputs.items()],
            outputs=[schema.TensorMapT("result", len(inputs))],
            signatureKey=key,
            subgraphIndex=number,
        )
        for number, (key, inputs) in enumerate({"negate": {"x": 0}, "minus": {"a": 1, "b": 0}}.items())
    ]
    return pack(model)


def test_signatures(benchmark):
    Path("net.tflite").write_bytes(two_signatures())
    listing = benchmark("net.tflite", "--list_signatures=true").out
    assert listing.endswith("INFO: -> Signature Key: negate\nINFO: -> Signature Key: minus\n")
    for flags in ([], ["--signature_to_run_for=plus"]):
        assert "Pass one of 'negate', 'minus'" in benchmark("net.tflite", *flags, status=2).err

    np.float32([5, 7]).tofile("first")
    np.float32([1, 2]).tofile("second")
    files = "--input_layer=p,q", "--input_layer_value_files=p:first,q:second", "--output_filepath=y"
    assert (
        "INFO: Using signature: minus\n"
        in benchmark("net.tflite", "--signature_to_run_for=minus", *files).out
    )
    assert np.fromfile("y", np.float32).tolist() == [4, 5]


@pytest.mark.parametrize(
    ("graph", "flags", "cause"),
    [
        ("", "", "--graph=MODEL"),
        ("absent.tflite", "", "does not exist"),
        ("echo.tflite", "--num_runs=many", "--num_runs takes a whole number"),
        ("echo.tflite", "--min_secs=nan", "--min_secs takes a number"),
        ("echo.tflite", "--use_xnnpack=yes", "true, false, 1 or 0"),
        ("echo.tflite", "--num_threads=5000", "from 1 to 1024"),
        ("echo.tflite", "--use_coreml=true --require_full_delegation=true", "togi has no such delegate"),
        ("echo.tflite", "--use_nnapi=true --require_full_delegation=true", "NnapiExecutionProvider"),
        ("echo.tflite", "--enable_op_profiling=1 --op_profiling_output_mode=proto", "Use stdout or csv"),
        ("echo.tflite", "--result_file_path=out.pb", "no protocol buffers"),
        ("echo.tflite", "--signature_to_run_for=serve", "no signature 'serve'"),
        ("echo.tflite", "--output_filepath=echo.tflite", "a file that the command reads"),
        ("echo.tflite", "--input_layer=a,b", "lists 2 input(s), but the model has 1"),
        ("echo.tflite", "--input_layer_shape=1,-1,5,3", "negative"),
        ("echo.tflite", "--input_layer_value_files=x0", "NAME:PATH"),
        ("echo.tflite", "--input_layer_value_files=z:y", "no input named 'z'"),
        ("echo.tflite", "--input_layer_value_files=x0:echo.tflite", "takes 240"),
        ("echo.tflite", "--input_layer_value_range=x0,1", "NAME,LOW,HIGH"),
        ("pair.onnx", "", "--input_layer_shape"),
        ("pair.onnx", "--input_layer_shape=2,3:2,4", "must be the same"),
        ("pair.onnx", "--input_layer_shape=9999999,9999999:9999999,9999999", "too large"),
    ],
)
def test_a_mistake_is_explained(benchmark, graph, flags, cause):
    assert cause in benchmark(graph, *flags.split(), status=2).err


def test_indices_that_the_model_refuses(benchmark):
    operands = [np.float32([1, 2, 3]), Input((9,), dtype=np.int32)]
    Path("net.tflite").write_bytes(pack(one_operator("GATHER", operands)))
    assert "--input_layer_value_range" in benchmark("net.tflite", status=2).err
    assert (
        "cannot range from 2 to 1"
        in benchmark("net.tflite", "--input_layer_value_range=x1,2,1", status=2).err
    )
    assert "count=7" in benchmark("net.tflite", "--input_layer_value_range=x1,0,2").out


ROWS = [Row("ADD", "[a, b\n]:0", np.array([0.002, 0])), Row("CONV_2D", "[c]:1", np.array([0.002, 0.004]))]


def test_a_profile_as_text():
    lines = list(profile_lines(ROWS, as_csv=False))
    assert lines[0] == "============================== Run Order =============================="
    assert lines[1].split("\t")[1:] == [
        f"{'[node type]':>40}",
        *["  [first]", " [avg ms]", "     [%]", "  [cdf%]", "  [mem KB]", "[times called]", "[Name]"],
    ]
    assert (
        lines[2]
        == f"\t{'ADD':>40}\t    2.000\t    1.000\t 25.000%\t 25.000%\t     0.000\t        1\t[a, b\\n]:0"
    )


def test_a_profile_as_csv():
    bar, nodes = "=" * 30, "node type, first, avg_ms, %, cdf%, mem KB, times called, name"
    assert "\n".join(profile_lines(ROWS, as_csv=True)) == (
        f"{bar} Run Order {bar}\n{nodes}\n"
        "ADD, 2, 1, 25%, 25%, 0, 1, [a\t b\\n]:0\nCONV_2D, 2, 3, 75%, 100%, 0, 1, [c]:1\n\n"
        f"{bar} Top by Computation Time {bar}\n{nodes}\n"
        "CONV_2D, 2, 3, 75%, 75%, 0, 1, [c]:1\nADD, 2, 1, 25%, 100%, 0, 1, [a\t b\\n]:0\n\n"
        f"Number of nodes executed: 2\n{bar} Summary by node type {bar}\n"
        "node type, count, avg_ms, avg %, cdf %, mem KB, times called\n"
        "CONV_2D, 1, 3, 75%, 75%, 0, 1\nADD, 1, 1, 25%, 100%, 0, 1\n\n"
        "Timings (microseconds): count=2 curr=4000(all same)\nMemory (bytes): count=0\n2 nodes observed"
    )


def test_the_kernels_of_a_loop_are_counted_once(benchmark):
    flags = "--enable_op_profiling=true", "--op_profiling_output_mode=csv"
    printed = benchmark(shared_file("tflite/lstm_mnist_fp32.tflite"), *flags).out
    whole, profiled = (
        int(re.findall(rf"{lead}count=7 .*?curr=(\d+)", printed)[-1]) for lead in ("INFO: ", r"\): ")
    )
    assert profiled <= whole and "\nUNIDIRECTIONAL_SEQUENCE_LSTM, 1, " in printed and "copy" not in printed


def test_a_profile_names_the_files_own_operators(benchmark):
    model = shared_file("tflite/mlperf_tiny_kws_int8.tflite")
    printed = benchmark(model, "--enable_op_profiling=true").out
    assert "INFO: Profiling Info for Benchmark Initialization:\n" in printed
    regular = printed.partition("INFO: Operator-wise Profiling Info for Regular Benchmark Runs:\n")[2]
    assert "Timings (microseconds): count=7 " in regular
    rows = [
        [cell.strip() for cell in line.split("\t")[1:]] for line in regular.split("\n\n")[0].split("\n")[2:]
    ]
    assert rows[-1][4] == "100.000%"

    interpreter = Interpreter(model_path=str(model))
    tensors = {
        detail["index"]: detail["name"].partition(";")[0] for detail in interpreter.get_tensor_details()
    }
    operators = {
        op["index"]: (op["op_name"], tensors[op["outputs"][0]]) for op in interpreter._get_ops_details()
    }
    named = set()
    for kinds, *_, name in rows:
        names, _, number = name.rpartition(":")
        kind, tensor = operators[int(number)]
        assert kinds.split("+")[0] == kind and names.strip("[]").split(", ")[0] == tensor
        named.update(kinds.split("+"))
    assert named >= {kind for kind, _ in operators.values()} - {"RESHAPE", "DELEGATE"}


@pytest.mark.parametrize(
    "flags",
    ["--profiling_output_csv_file=p.csv", "--op_profiling_output_mode=csv --op_profiling_output_file=p.csv"],
)
def test_a_profile_goes_to_a_file(benchmark, flags):
    saved(scaling(), Path("net.onnx"))
    assert "Run Order" not in benchmark("net.onnx", "--enable_op_profiling=true", *flags.split()).out
    written = Path("p.csv").read_text()
    assert written.startswith("Profiling Info for Benchmark Initialization:\n")
    assert re.search(r"^Mul, \S+, \S+, 100%, 100%, 0, 1, \[scale\]:0$", written, re.MULTILINE)


def test_help_lists_the_flags(togi_command):
    assert "--num_runs=50" in togi_command("benchmark_model", "--help").out
