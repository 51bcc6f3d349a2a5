"""Tuning on a board, which is an sshd on loopback. Other architectures run behind it under QEMU."""

import json
import math
import shutil
import time
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

import numpy as np
import pytest
from support.cross_compilers import use_gcc
from support.exports import classifier, lookup
from support.files import program
from support.graphs import model_of, node, noise
from support.small_models import saved
from support.sshd import free_port

from togi.cli import main
from togi.errors import InputError, TargetError
from togi.export import export_model, library
from togi.export.objects import code_object
from togi.plan import Choices
from togi.records import Record, RecordFile
from togi.remote import Board, Login, RemoteError
from togi.remote.emulators import emulator_for
from togi.specialization import Specializer
from togi.targets import resolve_target
from togi.tune.rig import Rig
from togi.tune.runners import Trial, TrialError
from togi.tune.runners.address import open_runner
from togi.tune.runners.board import BoardRunner, trials
from togi.tune.runners.board.driver import Driver
from togi.tune.runners.board.trials import Pairing, run_trials
from togi.tune.runners.board.workshop import CrossWorkshop
from togi.tune.sketches import RULES
from togi.tune.space import Space
from togi.tune.subject import Subject
from togi.tune.tasks import find_tasks

pytestmark = pytest.mark.usefixtures("board")

TARGET = resolve_target("x86-64")
SECONDS = 0.02
CRASH = "store volatile i8 0, ptr null\nret void"
HANG = "br label %again\nagain:\nstore volatile i8 0, ptr %arena\nbr label %again"


@dataclass(frozen=True)
class Watched(Login):
    """Keeps the files of each round trip, and may start its command with an emulator."""

    prefix: tuple[str, ...] = ()
    trips: list[tuple[dict[str, bytes], dict[str, bytes]]] = field(default_factory=list)

    def execute(self, command, sent=None, fetched=()):
        reply = super().execute([*self.prefix, *command], sent, fetched)
        self.trips.append((sent, dict(zip(fetched, reply.files, strict=True))))
        return reply


@pytest.fixture
def gcc(monkeypatch):
    use_gcc(monkeypatch, TARGET.name)


def product(scale=1):
    return model_of([node("MatMul", "x w")], {"x": noise(24, 40)}, {"w": scale * noise(40, 32)})


def subject_of(model, target=TARGET):
    specializer = Specializer(model, target.name, {}, cache=False)
    return Subject.of(specializer, target, tuple(spec.shape for spec in specializer.inputs))


def tasks_of(subject):
    plan = subject.plan(Choices())
    return [stake.task for stake in find_tasks(plan, Choices(), subject.target, [1.0] * len(plan.kernels))]


def other_schedules(task, count):
    space, random = Space(task, RULES), Random(0)
    drawn = dict.fromkeys(space.schedule_of(space.sample(random)) for _ in range(40 * count))
    return [schedule for schedule in drawn if schedule not in (None, task.default)][:count]


def built(task, schedule):
    workshop = CrossWorkshop()
    workshop.learn(task)
    return workshop.cross_build(task.key, schedule)


def impostor(default, name, body):
    """`body` is LLVM IR, in which `HONEST` runs the default."""
    parameters = "ptr %arena, ptr %weights, i64 %passes, i64 %stride"
    body = body.replace("HONEST", f"call void @{default.entry}({parameters})\n")
    declarations = f"declare void @llvm.trap()\ndeclare void @{default.entry}(ptr, ptr, i64, i64)"
    text = f"{declarations}\ndefine void @{name}({parameters}) {{\n{body}\n}}"
    return replace(default, entry=name, code=code_object(f"{name}.o", text, TARGET))


def with_run(build, body):
    """The build with other LLVM IR for its entry point."""
    text = f"define void @impostor(ptr %arena) {{\n{body}\n}}"
    variant = replace(build.variant, code=code_object("impostor.o", text, TARGET), run="impostor")
    return replace(build, variant=replace(variant, parallel=False))


def is_time(value):
    return 0 < value < math.inf


def test_a_bad_candidate_costs_one_trial(gcc, monkeypatch):
    monkeypatch.setattr(trials, "time_limit", lambda task: 2)
    (task,) = tasks_of(subject_of(product()))
    rig, default = Rig(task), built(task, task.default)
    candidates = {
        "it crashed: Segmentation fault": impostor(default, "crash", CRASH),
        "it crashed: Illegal instruction, as if the board lacked a feature of the target": (
            impostor(default, "trap", "call void @llvm.trap()\nret void")
        ),
        "it took more than 2 s": impostor(default, "hang", HANG),
        "it gave a wrong answer": impostor(default, "idle", "ret void"),
        "it wrote outside its output": impostor(default, "stray", "HONEST store i8 0, ptr %arena\nret void"),
        None: built(task, *other_schedules(task, 1)),
    }
    login = Watched("board")
    outcomes = list(
        run_trials(Driver(login, TARGET), (Pairing(rig, default, c) for c in candidates.values()))
    )
    assert [outcome.failure for outcome in outcomes] == list(candidates)
    assert [outcome.ratio is None for outcome in outcomes] == [True] * 5 + [False]
    assert is_time(outcomes[-1].ratio) and len(login.trips) == 1


def test_results_are_held_to_the_tolerance_of_the_rig(gcc):
    (task,) = tasks_of(subject_of(product()))
    rig, default = Rig(task), built(task, task.default)
    weights = np.frombuffer(default.weights, np.float32)
    scaled = [replace(default, weights=(weights * np.float32(1 + e)).tobytes()) for e in (0, 1e-6, 1e-2)]
    login = Watched("board")
    outcomes = run_trials(Driver(login, TARGET), (Pairing(rig, default, each) for each in scaled))
    assert [outcome.failure for outcome in outcomes] == [None, None, "it gave a wrong answer"]

    ((sent, fetched),) = login.trips
    assert sum(name.startswith("weights") for name in sent) == 3
    assert not fetched["patch1"] and 0 < len(fetched["patch2"]) < rig.arena_bytes


def test_a_large_batch_is_split_and_a_broken_default_costs_only_its_task(gcc, monkeypatch):
    (task,) = tasks_of(subject_of(product()))
    default, rigs = built(task, task.default), [Rig(task), Rig(replace(task, cold=True)), Rig(task)]
    defaults = [impostor(default, "crash", CRASH), replace(default), replace(default)]
    pairings = [Pairing(*pair, replace(default)) for pair in zip(rigs, defaults, strict=True)]
    each = rigs[0].arena_bytes + 2 * task.nest.output.bytes
    monkeypatch.setattr(trials, "_MOST_BYTES", 2 * each + len(default.weights))
    login = Watched("board")
    failures = [outcome.failure for outcome in run_trials(Driver(login, TARGET), pairings)]
    assert failures == ["as the default was run, it crashed: Segmentation fault", None, None]
    assert [sum(name.startswith("arena") for name in sent) for sent, _ in login.trips] == [2, 1]


@pytest.mark.slow
def test_a_candidate_that_cannot_be_built_costs_one_trial(gcc):
    (task,) = tasks_of(subject_of(product()))
    (other,) = other_schedules(task, 1)
    schedules = [other, replace(other, loops=()), task.default, other]
    with closing(BoardRunner(Login("board"), TARGET)) as runner:
        first, broken, *others = runner.try_schedules([Trial(task, schedule) for schedule in schedules])
    assert broken.failure.startswith("as it was built, it raised")
    assert all(is_time(outcome.ratio) for outcome in (first, *others))


def test_two_builds_are_timed_alone_and_on_all_threads(gcc):
    subject = subject_of(classifier())
    task = tasks_of(subject)[0]
    with closing(BoardRunner(Login("board"), TARGET, threads=3)) as runner:
        first = runner.build(subject, Choices())
        second = runner.build(subject, Choices({task.key: str(*other_schedules(task, 1))}))
        heats = runner.compare(subject, first, second, SECONDS)
    assert first.kernels != second.kernels and first.variant.parallel
    assert [heat.threads for heat in heats] == [1, 3]
    for times in (times for heat in heats for times in (heat.first, heat.second)):
        assert len(times.kernels) == len(first.kernels)
        assert all(0 < kernel < times.total for kernel in times.kernels)


@pytest.mark.slow
def test_a_build_that_is_wrong_or_crashes_is_refused(gcc):
    subject = subject_of(product())
    with closing(BoardRunner(Login("board"), TARGET, threads=1)) as runner:
        good, wrong = runner.build(subject, Choices()), runner.build(subject_of(product(1.01)), Choices())
        with pytest.raises(TrialError, match="its outputs differ"):
            runner.compare(subject, good, wrong, SECONDS)
        with pytest.raises(TrialError, match="it crashed: Segmentation fault"):
            runner.compare(subject, good, with_run(good, CRASH), SECONDS)


@pytest.mark.slow
def test_a_model_may_count_its_outputs_and_check_its_inputs(gcc):
    keep = np.array([True, False, True, False])
    good, bad = (replace(subject_of(lookup()), inputs=(np.array([2, 0, 1, n]), keep)) for n in (2, 7))
    with closing(BoardRunner(Login("board"), TARGET, threads=1)) as runner:
        build = runner.build(good, Choices())
        (heat,) = runner.compare(good, build, build, SECONDS)
        assert heat.threads == 1 and is_time(heat.second.total)
        with pytest.raises(TrialError, match=r"it refused its inputs .*look"):
            runner.compare(bad, build, build, SECONDS)


def test_a_board_that_does_not_answer_fails_the_run_and_not_a_trial(gcc):
    (task,) = tasks_of(subject_of(product()))
    default = built(task, task.default)
    with pytest.raises(RemoteError, match="cannot be reached"):
        driver = Driver(Login("board", port=free_port()), TARGET)
        list(run_trials(driver, [Pairing(Rig(task), default, replace(default))]))


def test_an_address_and_a_target_must_suit_a_board():
    with pytest.raises(InputError, match=r"ssh://\[USER@\]HOST"):
        open_runner("ssh://board/path", "native", None)
    with pytest.raises(TargetError, match="POSIX shell"):
        open_runner("ssh://board", "cortex-m4", None)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aarch64", "armv7", "rv64gcv"])
def test_the_drivers_run_on_other_architectures(name, monkeypatch):
    use_gcc(monkeypatch, name)
    subject = subject_of(classifier(), target := resolve_target(name))
    emulator, task = emulator_for(target), tasks_of(subject)[0]
    login = Watched("board", prefix=(program(emulator.program), *emulator.options))
    rig, default, (other,) = Rig(task), built(task, task.default), other_schedules(task, 1)
    candidates = built(task, other), replace(default, weights=bytes(len(default.weights)))
    good, wrong = run_trials(Driver(login, target), (Pairing(rig, default, each) for each in candidates))
    assert is_time(good.ratio) and wrong.failure == "it gave a wrong answer"

    with closing(BoardRunner(login, target, threads=2)) as runner:
        builds = (runner.build(subject, Choices(answers)) for answers in ({}, {task.key: str(other)}))
        heats = runner.compare(subject, *builds, SECONDS)
    assert [heat.threads for heat in heats] == [1, 2]
    assert all(is_time(heat.second.total) and sum(heat.second.kernels) > 0 for heat in heats)


@pytest.mark.slow
def test_an_export_finds_the_records_that_tuning_on_a_board_makes(gcc, tmp_path, capsys, monkeypatch):
    model = saved(classifier(), tmp_path / "net.onnx")
    with pytest.raises(SystemExit) as stop:
        main(["tune", str(model), "--on", "ssh://board", "--budget", "1s", "--threads", "2", "--json"])
    printed = capsys.readouterr()
    assert stop.value.code == 0, printed.err
    report, records = json.loads(printed.out), RecordFile.from_environment()
    assert report["trials"] > 0 and report["failures"] == 0
    assert [row["threads"] for row in report["latency"]] == [1, 2]

    # Which trial wins is up to the clock, so one is adopted here.
    tried = [record for record in records.read() if record.kernel.startswith("schedule")]
    assert {record.target for record in tried} == {Board(Login("board")).target("native").core_key}
    variants, compile_variant = [], library.compile_variant
    monkeypatch.setattr(
        library, "compile_variant", lambda *a: variants.append(compile_variant(*a)) or variants[-1]
    )
    cpuinfo = shutil.copyfile(Path("/proc/cpuinfo"), tmp_path / "cpuinfo")

    def exported_schedules():
        export_model(model, output=tmp_path / "library", target=str(cpuinfo), format="lib")
        return {schedule for kernel in variants[-1].kernels for schedule in kernel.schedule.split("; ")}

    before = exported_schedules()
    trial = next(record for record in tried if record.answer not in before)
    records.append([Record("choice", trial.target, trial.kernel, trial.answer, time.time())])
    assert trial.answer in exported_schedules()
