import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from PIL import Image
from support.graphs import noise
from support.manual import first_example
from support.texts import parse
from support.tuning import AVX2, PATIENCE, MadeUpRunner, products

import togi
from togi.cli.tune import parse_duration
from togi.records import RecordFile
from togi.targets import resolve_target

pytest.importorskip("lightgbm")


@pytest.fixture
def tune(togi_command, tmp_path):
    def run(model, *options, budget="0.01s", status=0):
        onnx.save(parse(model) if isinstance(model, str) else model, tmp_path / "net.onnx")
        return togi_command("tune", "net.onnx", "--budget", budget, *options, status=status)

    return run


@pytest.fixture
def runner(monkeypatch):
    return made_up_machine(monkeypatch, AVX2)


def made_up_machine(monkeypatch, target):
    runner = MadeUpRunner().keep_time(monkeypatch)
    monkeypatch.setattr("togi.tune.runners.address.open_runner", lambda *_: (runner, resolve_target(target)))
    return runner


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "90": 90,
        "90s": 90,
        " 1.5 M ": 90,
        ".5h": 1800,
        "1h30m": 5400,
        "2 min 5 sec": 125,
        "2 minutes": 120,
    }.items(),
)
def test_spellings_of_the_budget(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["", "0", "0s", "-5s", "s", "1h30", "1 30", "1,5m", "500ms", "inf", "1e3", "1:30"]
)
def test_a_budget_that_is_no_time_or_is_ambiguous_is_refused(text, tune):
    assert "--budget takes a time above zero" in tune(products(8, 8), budget=text, status=2).err


def test_the_report(tune, runner):
    result = tune(products(32, 40), budget="5")
    assert re.search(r"^Searching: \d+ trials, [\d.]+ ms", result.err, re.MULTILINE)
    assert re.search(r"^ +2 +[\d.]+ +[\d.]+ +1\.\d\d×$", result.out, re.MULTILINE)
    assert f"Trials   {len(runner.trials)}\nAdopted  1\n" in result.out
    top, *_, bottom = (line for line in result.out.splitlines() if "|" in line)
    assert top.index("#") < bottom.rindex("#")
    assert re.search(r"Trials   6, after \d+ from the records", tune(products(32, 40)).out)


def test_the_report_as_json(tune, runner):
    report = json.loads(tune(products(32, 40), "--json", budget="5").out)
    records = RecordFile(Path(report["records"]))
    assert report["adopted"] == records.answers(resolve_target(AVX2).core_key) != {}
    assert (report["tasks"], report["trials"], report["failures"]) == (1, len(runner.trials), 0)
    assert [row["threads"] for row in report["latency"]] == [1, 2]
    assert report["curve"][-1]["latency"] == report["latency"][0]["after_seconds"]


def test_plots(tune, runner, tmp_path):
    curve = json.loads(tune(products(32, 40), "--json", "--plot", "curve.svg", budget="5").out)["curve"]
    lines = [line.get("points", "").split() for line in ElementTree.parse(tmp_path / "curve.svg").getroot()]
    heights = [float(point.split(",")[1]) for point in max(lines, key=len)]
    assert np.corrcoef(heights, [point["latency"] for point in curve])[0, 1] == pytest.approx(-1, abs=1e-4)
    tune(products(32, 40), "--plot", "curve.PNG")
    with Image.open(tmp_path / "curve.PNG") as picture:
        assert picture.format == "PNG" and picture.getpixel((690, 50)) != picture.getpixel((710, 50))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--plot", "curve.pdf"], "--plot takes the name of a .svg or a .png file"),
        (["--plot", "absent/curve.svg"], "its folder does not exist"),
        (["--rules", "absent.py"], "There is no file of rules 'absent.py'"),
        (["--target", "cortex-m4"], "cannot run code for"),
        (["--threads", "0"], "threads"),
    ],
)
def test_bad_options(options, cause, tune):
    assert cause in tune(products(8, 8), *options, status=2).err


def test_a_missing_extra_is_named(tune, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert 'pip install "togi[tune]"' in tune(products(8, 8), status=2).err


def test_records_that_cannot_be_written_stop_it_at_once(tune, runner, tmp_path, monkeypatch):
    monkeypatch.setenv("TOGI_RECORDS", str(tmp_path / "net.onnx" / "records.jsonl"))
    assert "cannot be written" in tune(products(8, 8), status=2).err
    assert not runner.builds


def test_a_compiled_model_is_refused(togi_command, tmp_path):
    togi.compile(products(8, 8)).save(tmp_path / "net.togi")
    assert "already compiled" in togi_command("tune", "net.togi", status=2).err


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("(string[2] x) => (string[2] y) { y = Identity(x) }", "one piece of generated code"),
        ("(float[] x) => (float[] y) { y = Relu(x) }", "--shapes"),
        ("(float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }", "'shape'"),
    ],
    ids=["strings", "no rank", "a shape as input"],
)
def test_models_that_cannot_be_tuned(model, cause, tune):
    assert cause in tune(model, status=2).err


class TestRules:
    def test_the_manuals_rule_widens_the_search(self, tune, runner, tmp_path):
        (tmp_path / "rules.py").write_text(first_example("tuning", "python"))
        for options in [], ["--rules", "rules.py"]:
            tune(products(32, 3, rows=64), *options, budget="4")
            assert any(schedule.vector == "i0" for _, schedule in runner.trials) == bool(options)

    @pytest.mark.parametrize(
        ("source", "cause"),
        [
            ("RULES = [", "cannot be loaded: SyntaxError"),
            ("raise SystemExit(3)", "cannot be loaded: SystemExit"),
            ("rules = []", "must define RULES"),
            ("RULES = [Sketch('i1')]", "must define RULES"),
            ("RULES = [lambda kernel: kernel.rows]", "raised AttributeError"),
            ("RULES = [lambda kernel: ['i1']]", "gave 'i1', which is not a togi.tune.Sketch"),
            ("RULES = [lambda kernel: [Sketch('j')]]", "outputs i0 i1 and sums k0, but `vector` must"),
            ("RULES = [lambda kernel: [Sketch('i1', 'i0')]]", "`tiled` must be a tuple"),
            ("RULES = [lambda kernel: [Sketch('i1', None)]]", "`tiled` must be a tuple"),
            ("RULES = [lambda kernel: [Sketch('i1', ('i0', 'i0'))]]", "`tiled` must be a tuple"),
            ("RULES = [lambda kernel: [Sketch('i1', window='i0')]]", "`window` must be one of the sums"),
            ("RULES = [lambda kernel: [Sketch('i1', order=['i0'])]]", "`order` must name each output"),
        ],
    )
    def test_a_bad_one_is_named_before_any_trial(self, source, cause, tune, runner, tmp_path):
        (tmp_path / "rules.py").write_text(f"from togi.tune import Sketch\n{source}")
        error = tune(products(32, 40), "--rules", "rules.py", status=2).err
        assert cause in error and "'rules.py'" in error
        assert not runner.trials


RANDOM = "(float[8, 40] x) => (float[8, 40] y) { drawn = RandomNormalLike(x)  y = Add(x, drawn) }"
BRANCH_IN_A_LOOP = """(float[5, 16, 16] x, float[16, 16] first, bool[40] flags) => (float[16, 16] y) {
    index = Constant <value_int = 0> ()
    flag = Gather(flags, index)
    y = Scan <num_scan_inputs = 1, body = step (float[16, 16] h, float[16, 16] row) => (float[16, 16] next) {
        mixed = MatMul(h, row)
        next = If(flag) <
            then_branch = yes () => (float[16, 16] a) { a = Tanh(mixed) },
            else_branch = no () => (float[16, 16] b) { b = Softmax(mixed) }>
    }> (first, x)
}"""
EMPTY = "(float[0] x) => (float[0] y) { y = Relu(x) }"


@pytest.mark.slow
class TestOnThisMachine:
    @pytest.fixture(autouse=True)
    def patient(self, monkeypatch):
        monkeypatch.setattr("togi.tune.runners.local._TRIAL_SECONDS", PATIENCE)

    def test_a_model_with_a_free_dimension(self, tune, tmp_path):
        model = products(32, 40, rows="N")
        expected = togi.compile(model)(x := noise(7, 32))
        result = tune(model, "--json")
        assert "Timing 'x' at " in result.err
        report = json.loads(result.out)
        assert (report["trials"], report["failures"]) == (6, 0)
        np.testing.assert_allclose(togi.compile(model)(x), expected, rtol=0, atol=2e-5 * expected.max())

    @pytest.mark.parametrize("model", [RANDOM, BRANCH_IN_A_LOOP], ids=["random", "control flow"])
    def test_other_models(self, model, tune):
        result = tune(model, "--json")
        report = json.loads(result.out)
        assert report["trials"] > 0 == report["failures"] and "Dropping" not in result.err
        assert all(point["latency"] > 0 for point in report["curve"])

    def test_a_model_without_a_nest_ends_at_once(self, tune):
        assert "no kernel of this model has a schedule" in tune(EMPTY, budget="1h").out

    def test_a_model_that_refuses_seeded_inputs(self, tune):
        model = "(float[1] x, int8[40] at) => (float[40] y) { i = Cast <to = 7> (at)  y = Gather(x, i) }"
        assert "cannot be timed on seeded inputs: it refused its inputs" in tune(model, status=2).err


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{process}/status").read_text()
    except OSError:
        return False


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_run_leaves_its_trials_and_no_worker(stop, tune, tmp_path, monkeypatch):
    onnx.save(model := products(32, 40), tmp_path / "net.onnx")
    records = RecordFile.from_environment()
    with subprocess.Popen(
        [sys.executable, "-m", "togi", "tune", "net.onnx", "--budget", "2m"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as run:
        try:
            wait_for(lambda: records.read() or run.poll() is not None)
            lists = Path(f"/proc/{run.pid}/task").glob("*/children")
            workers = [child for children in lists for child in children.read_text().split()]
        finally:
            os.killpg(run.pid, stop)
        error = run.stderr.read()
    assert workers and "Traceback" not in error
    if stop == signal.SIGINT:
        assert run.returncode == 130 and "Stopped after" in error
    wait_for(lambda: not any(map(is_running, workers)))
    kept = records.read()
    assert not any(record.failure for record in kept)
    made_up_machine(monkeypatch, "native")
    assert json.loads(tune(model, "--json").out)["resumed"] == len(kept) > 0
