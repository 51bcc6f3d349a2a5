"""Every way to compile follows the records, and none is stopped by them."""

import json
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from support.graphs import noise
from support.peers import run_onnxruntime
from support.tuning import AVX2, convolution, products, subject_of, tasks_of

import togi
from togi.plan import Choices
from togi.records import Record, RecordFile
from togi.runtime.artifact_file import load_artifact
from togi.runtime.cache import Cache
from togi.targets import resolve_target

MODEL = products(32, 40)
TUNED = "blocks(i0:10) loops(i1:16 i0:5 k0:3) vector(i1) parallel(i0)"


def choose(answer, target="native", key=None):
    key = key or tasks_of(MODEL, target)[0].key
    choice = Record("choice", resolve_target(target).core_key, key, answer, time.time())
    RecordFile.from_environment().append([choice])


@pytest.fixture
def path(tmp_path):
    onnx.save(MODEL, tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


@pytest.fixture
def schedules(tmp_path):
    """Those that `togi.compile` uses, once the model has shown that it is right."""

    def compiled(source=MODEL, **options):
        model = togi.compile(source, **options)
        feeds = {"x": noise(*model.inputs[0].shape)}
        expected = run_onnxruntime(source, feeds)["y"]
        np.testing.assert_allclose(
            model.run(feeds)["y"], expected, rtol=0, atol=2e-5 * np.abs(expected).max()
        )
        model.save(tmp_path / "net.togi")
        return [kernel.schedule for kernel in load_artifact(tmp_path / "net.togi").kernels]

    return compiled


def test_a_choice_replaces_what_is_cached_and_can_be_undone(schedules):
    (default,) = schedules()
    choose(TUNED)
    assert schedules() == schedules(cache=False) == [TUNED] != [default]
    choose(None)
    assert schedules() == [default]
    assert sum(entry.is_artifact for entry in Cache.from_environment().entries()) == 2


def test_trials_and_other_targets_change_nothing(schedules):
    default, (task,) = schedules(), tasks_of(MODEL)
    trial = Record("trial", resolve_target("native").core_key, task.key, TUNED, 1, 0.5)
    RecordFile.from_environment().append([trial, Record("choice", "another", task.key, TUNED, 1)])
    assert schedules() == default
    assert sum(entry.is_artifact for entry in Cache.from_environment().entries()) == 1


def test_another_model_with_a_like_layer_shares_it(schedules):
    choose(TUNED)
    first, second = schedules(products(32, 40, 8, seed=3, name="dense"))
    assert first == TUNED != second


def test_a_choice_of_algorithm_is_followed_and_an_unknown_one_ignored(schedules, caplog):
    subject_of(model := convolution(16, 6)).plan(asked := Choices())
    (key,) = asked.questions
    default, counts = schedules(model), []
    for option in "direct", "winograd2":
        choose(option, key=key)
        counts.append(len(schedules(model)))
    assert counts[0] < counts[1]
    choose("strassen", key=key)
    assert schedules(model) == default
    assert f"Ignoring the tuning record 'strassen' for {key}: it is not one of direct" in caplog.text


@pytest.mark.parametrize(
    ("edited", "cause"),
    [
        ("", "it is not a schedule"),
        ("loops(i0 i1:16 k0", "it is not a schedule"),
        ("loops(i0 i1:16) vector(i1)", "its loops must be an order of (i0 i1)"),
        ("loops(k0 i0 i1:16) vector(i1)", "its loops must be an order of (i0 i1)"),
        ("loops(i0 i1:16 k0) vector(j1)", "vector(j1) must name one of"),
        ("loops(i0 i1:16 k0) vector(i1) parallel(k0)", "parallel(k0) must name one of i0 i1"),
        ("loops(i0 i1:7 k0) vector(i1)", "the step of i1 must be a multiple of"),
        ("loops(i0 i1:16 k0:4) vector(i1) dot(4)", "no dot product takes 4"),
        ("loops(i0 i1:16 k0) vector(i1) dot(0)", "no dot product takes 0"),
        ("loops(i0:8 i1:3 k0) mixed(i1)", "the tiles of i1 must have one size"),
        ("blocks(i0:7) loops(i0:5 i1:16 k0) vector(i1)", "a block must be a whole number"),
        (f"blocks({'i0:5 ' * 999}i0) loops(i0 i1:16 k0) vector(i1)", "it has more than"),
        ("loops(i0:999999 i1:16 k0) vector(i1)", "its tile has more than"),
    ],
    ids=lambda text: text[:40],
)
def test_an_illegal_schedule_is_ignored_with_one_notice(edited, cause, schedules, caplog):
    twice = products(32, 40, 32, 40, 8)
    default = schedules(twice)
    choose(edited)
    assert schedules(twice) == default
    (notice,) = caplog.messages
    assert notice.startswith("Ignoring the tuning record") and cause in notice


def test_a_hit_imports_no_compiler_and_still_tells_of_damage(path):
    choose(TUNED)
    with RecordFile.from_environment().path.open("a") as file:
        file.write('{"version": 9}\n')
    togi.compile(path)
    script = "import sys, togi; togi.compile(sys.argv[1])([[1] * 32] * 24); print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert not {"onnx", "llvmlite", "lightgbm", "togi.plan", "togi.tune"} & set(result.stdout.split())
    assert "skipping line 2, which has format version 9, which needs a newer togi" in result.stderr


def test_inspect_shows_it(path, togi_command):
    assert TUNED not in togi_command("inspect", path, "--stage", "schedule").out
    choose(TUNED)
    assert TUNED in togi_command("inspect", path, "--stage", "schedule").out


def test_an_export_uses_it(path, togi_command, tmp_path):
    def exported(name):
        togi_command("export", path, "--target", AVX2, "--format", "lib", "-o", f"{name}/")
        return {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()}

    default = exported("default")
    choose(TUNED, AVX2)
    assert exported("tuned") != default
    choose(None, AVX2)
    assert exported("undone") == default


def test_clearing_the_cache_keeps_the_records(togi_command, schedules):
    choose(TUNED)
    togi_command("cache", "clear")
    assert schedules() == [TUNED]


def test_the_command_merges_counts_and_tells_of_damage(togi_command, tmp_path):
    assert json.loads(togi_command("records", "--json").out)["targets"] == []
    theirs = RecordFile(tmp_path / "theirs.jsonl")
    theirs.path.write_text("{torn")
    theirs.append([Record("trial", "cpu", "k", "a", 1, 0.5), Record("choice", "cpu", "k", "a", 2)])
    result = togi_command("records", "--merge", "theirs.jsonl", "--merge", "theirs.jsonl", "--json")
    assert json.loads(result.out)["targets"] == [{"target": "cpu", "trials": 1, "choices": 1}]
    assert "skipping line 1, which is not JSON" in result.err
    assert [line[-1] for line in result.err.splitlines() if line.startswith("New records")] == ["2", "0"]
    assert togi_command("records").out.split()[-3:] == ["cpu", "1", "1"]


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "There is no file of records"), (".", "Is a directory")]
)
def test_the_command_names_what_it_cannot_merge(name, cause, togi_command):
    assert cause in togi_command("records", "--merge", name, status=2).err
