import functools
import itertools
import json
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from support import ray_cluster
from support.small_models import float_model, saved
from support.watched_workshop import FOLDER, Watch, WatchedWorkshop

import togi
from togi import InputError, TargetError
from togi.cli.models import open_program
from togi.plan import Choices
from togi.records import RecordFile
from togi.remote.errors import RemoteError
from togi.targets import resolve_target
from togi.tune.runners import Trial, TrialError, cluster_connection
from togi.tune.runners.address import open_runner
from togi.tune.runners.cluster import ClusterRunner
from togi.tune.runners.cluster_connection import parse_address
from togi.tune.runners.cluster_cpus import Cpu, timing_cpu
from togi.tune.subject import Subject
from togi.tune.tasks import find_tasks

NATIVE = resolve_target("native")
# As a hypervisor does, it hides all but the architecture's first features from the code that reads them.
OLDER_CPU = """
from togi.host import aarch64, x86
from togi.targets import resolve_target
for reader, baseline in ((x86, "x86-64"), (aarch64, "aarch64")):
    reader.features = lambda baseline=baseline: resolve_target(baseline).features
    reader.brand = lambda: "An older CPU"
"""


@pytest.fixture(scope="module", autouse=True)
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # The runner sets Ray's variables, which must not outlast these tests.
        for name, value in (cluster_connection._SETTINGS | ray_cluster.ENVIRONMENT).items():
            patch.setenv(name, value)
        patch.setenv(FOLDER, str(tmp_path_factory.mktemp("watch")))
        yield


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster.loopback_cluster() as running:
        yield running


@pytest.fixture
def watch():
    Watch().clear()
    yield Watch()
    assert not Watch().unsprung()


def two_layers(folder, width=24):
    random = np.random.default_rng(0)
    nodes = [helper.make_node("MatMul", ["x", "a"], ["h"]), helper.make_node("MatMul", ["h", "b"], ["y"])]
    weights = {"a": random.normal(size=(16, 32)), "b": random.normal(size=(32, width))}
    return saved(float_model(nodes, {"x": (8, 16)}, {"y": (8, width)}, weights), folder / "two.onnx")


def subject_of(path):
    return Subject.of(open_program(path, "native", None, True, None), NATIVE)


@pytest.fixture
def subject(tmp_path):
    return subject_of(two_layers(tmp_path))


@pytest.fixture
def trials(subject):
    """Three for each of two tasks."""
    plan = subject.plan(Choices({}))
    stakes = find_tasks(plan, Choices({}), subject.target, [1.0] * len(plan.kernels))
    assert len(stakes) == 2
    return [Trial(stake.task, stake.task.default) for stake in stakes for _ in range(3)]


def failures(outcomes):
    assert all((outcome.ratio is None) != (outcome.failure is None) for outcome in outcomes)
    return [outcome.failure for outcome in outcomes]


@pytest.mark.parametrize(
    ("address", "expected"),
    [("ray://head", ("head", 10001)), ("ray://head:6379/", ("head", 6379)), ("ray://[::1]:7", ("::1", 7))],
)
def test_addresses(address, expected):
    assert parse_address(address) == expected


@pytest.mark.parametrize("rest", ["", ":1", "a:0", "a:65536", "a:b", "me@a", "a/b", "a?b", "[::1", "a..b"])
def test_a_malformed_address_is_refused(rest):
    with pytest.raises(InputError, match=r"of the form ray://HOST\[:PORT\]"):
        parse_address(f"ray://{rest}")


@pytest.mark.parametrize("missing", ["ray", "grpc"])
def test_a_missing_extra_is_named(missing, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(InputError, match=r'pip install "togi\[cluster\]"'):
        open_runner("ray://127.0.0.1:1", "native", None)


def test_a_port_without_ray_is_an_error_and_starts_no_cluster(monkeypatch):
    monkeypatch.setattr(cluster_connection, "_ANSWER_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"ray://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(RemoteError, match=r"No Ray cluster can be reached at 127\.0\.0\.1:"):
            open_runner(address, "native", None)
        silent.listen()
        with pytest.raises(RemoteError, match="does not answer as Ray does"):
            open_runner(address, "native", None)
    assert not cluster_connection.import_ray().is_initialized()


def cpu_like(name):
    target = resolve_target(name)
    return Cpu(name, target.architecture, target.features, target.core_key + " of its own")


def test_a_named_target_is_timed_on_the_commonest_model_that_runs_it():
    old, middle, new, arm = map(cpu_like, ["x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"])
    target = resolve_target("x86-64-v3")
    cpus = [middle, *[new] * 2, *[old] * 3, *[arm] * 3]
    assert timing_cpu(cpus, target) == new
    very_core = replace(middle, core_key=target.core_key)
    assert timing_cpu([*cpus, very_core], target) == very_core


def test_no_suitable_node_is_an_error_that_lists_the_cpus():
    with pytest.raises(
        TargetError, match=r"2 × x86-64-v2, which lacks avx, .*\n.*1 × aarch64, which is aarch64"
    ):
        timing_cpu(list(map(cpu_like, ["x86-64-v2", "x86-64-v2", "aarch64"])), resolve_target("x86-64-v3"))


def test_native_needs_the_core_that_records_are_looked_up_by():
    here = Cpu.of_this_machine()
    other_caches = replace(here, core_key="other caches")
    assert timing_cpu([other_caches, other_caches, here], NATIVE) == here
    with pytest.raises(TargetError, match="has other features or caches"):
        timing_cpu([other_caches], NATIVE)


@pytest.mark.slow
class TestOnMixedNodes:
    """The head, a node like it and an older one. They share a runner, which takes long to start."""

    @pytest.fixture(scope="class")
    @staticmethod
    def twin(cluster):
        with cluster.node() as node:
            yield node

    @pytest.fixture(scope="class")
    @staticmethod
    def older(cluster):
        with cluster.node(OLDER_CPU) as node:
            yield node

    @pytest.fixture(scope="class")
    @staticmethod
    def runner(cluster, twin, older):
        with closing(ClusterRunner(cluster.head_address, NATIVE, workshop=WatchedWorkshop)) as runner:
            yield runner

    def test_any_node_builds_and_only_an_idle_one_that_matches_times(self, runner, older, watch, trials):
        assert failures(runner.try_schedules(trials)) == [None] * 6
        entries = watch.entries()
        assert {entry.job for entry in entries if entry.node == older.pid} == {"build"}
        assert sum(entry.job == "measure" for entry in entries) == 6
        for one, other in itertools.permutations(entries, 2):
            if one.job == "measure" and one.node == other.node:
                assert one.end <= other.start or other.end <= one.start

    def test_a_crash_costs_one_trial(self, runner, watch, trials):
        watch.plant("measure", "process")
        assert failures(runner.try_schedules(trials[:3])) == ["it crashed: Killed", None, None]

    def test_a_task_that_cannot_be_sent_costs_its_own_trials(self, runner, trials):
        too_deep = functools.reduce(lambda inner, _: [inner], range(100_000), [])
        unsent = trials[0]._replace(task=replace(trials[0].task, key="deep", nest=too_deep))
        outcomes = runner.try_schedules([unsent, trials[0]])
        assert failures(outcomes) == ["its expression is too deep to be sent to a node", None]

    def test_the_trials_of_a_node_that_dies_go_to_another(self, runner, twin, watch, trials, caplog):
        watch.plant("measure", "node", node=twin.pid)
        assert failures(runner.try_schedules(trials)) == [None] * 6
        assert "Going on without node" in caplog.text

    def test_trials_that_kill_two_ray_workers_are_given_up(self, runner, watch, trials):
        watch.plant("measure", "worker", times=2)
        assert failures(runner.try_schedules(trials[:3])) == ["each node that took it failed"] * 3

    def test_whole_models_are_compared(self, runner, subject, tmp_path):
        build = runner.build(subject, Choices({}))
        assert [heat.threads for heat in runner.compare(subject, build, build, 0.01)] == [1]
        other = runner.build(subject_of(two_layers(tmp_path / "other", width=8)), Choices({}))
        with pytest.raises(TrialError, match=r"^its outputs have other shapes$"):
            runner.compare(subject, build, other, 0.01)


@pytest.mark.slow
def test_nodes_with_other_code_or_none_are_refused(cluster, tmp_path):
    edited = shutil.copytree(Path(togi.__file__).parent, tmp_path / "togi")
    (edited / "addition.py").touch()
    with (
        cluster.node(f"import sys; sys.path.insert(0, {str(tmp_path)!r})"),
        cluster.node("import sys; sys.modules['togi'] = None"),
        pytest.raises(RemoteError, match="Every node needs the same togi") as refusal,
    ):
        open_runner(cluster.head_address, "native", None)
    assert not cluster_connection.import_ray().is_initialized()
    refusal.match(r"\) has [0-9a-f]{12}")
    refusal.match(r"\) cannot load it: No module named 'togi")


@pytest.mark.slow
def test_togi_tune_on_a_cluster(cluster, tmp_path):
    arguments = ["tune", two_layers(tmp_path), "--on", cluster.client_address, "--budget", "1s", "--json"]
    done = subprocess.run([sys.executable, "-m", "togi", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    measured = [record for record in RecordFile.from_environment().read() if record.kind == "trial"]
    assert (report["trials"], report["failures"]) == (len(measured), 0)
    assert measured and all(record.ratio and record.target == NATIVE.core_key for record in measured)
