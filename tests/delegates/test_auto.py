import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.delegates import devices_of
from support.graphs import model_of, node, noise
from support.trial_plugins import answer, install_only, rippling
from support.vaip import written

import togi
from togi.delegates.auto.listing import list_devices
from togi.delegates.auto.verdicts import Outcome, Verdict, Verdicts
from togi.runtime.cache import Cache, Kind

X = noise(32, 1)


@pytest.fixture
def install(tmp_path, monkeypatch):
    return partial(install_only, tmp_path, monkeypatch)


def device_chosen(source=None, **options):
    model = togi.compile(source or rippling(), delegates="auto", threads=1, **options)
    np.testing.assert_allclose(model(X), answer(X), rtol=1e-3)
    return devices_of(model)["y"] if hasattr(model, "placements") else "cpu"


def remembered():
    return {verdict.delegate: str(verdict) for verdict in Verdicts.from_environment().all()}


def change_verdicts(change):
    cache = Cache.from_environment()
    for entry in cache.entries(Kind.VERDICT):
        record = cache.load_record(entry.path.stem, Kind.VERDICT)
        cache.store_record(entry.path.stem, record | change(record), Kind.VERDICT)


def test_plugins_that_crash_or_are_wrong_are_rejected_once(install, tmp_path, caplog):
    (tmp_path / "aborting.py").write_text("import os; os.abort()")
    notes = install(
        aborting="aborting:Delegate",
        unlisted="CrashingToList",
        crashing="Crashing",
        wrong="Wrong",
        quick="Quick",
    )
    assert device_chosen() == "quick"
    assert notes() == ["listing", "crashing in child", "quick in child", "wrong in child", "quick in caller"]
    verdicts = remembered()
    assert verdicts["aborting"] == "crashed: Aborted, while it was opened"
    assert verdicts["unlisted"] == "crashed: Segmentation fault, while it was opened"
    assert verdicts["crashing"] == "crashed: Segmentation fault: a bead is loose"
    assert verdicts["wrong"] == "wrong: 'y' differs from the CPU's result: 1.0e-02 relative L2"
    assert len([record for record in caplog.records if record.levelname == "WARNING"]) == 4

    assert device_chosen() == "quick"
    assert notes()[5:] == ["quick in caller"]


def test_a_verdict_holds_until_the_driver_changes(install, monkeypatch, tmp_path):
    notes = install(crashing="Crashing")
    assert [device_chosen(), device_chosen()] == ["cpu", "cpu"]
    assert len(notes()) == 1

    monkeypatch.setenv("BEADS_DRIVER", "1.10")
    written(tmp_path, {"rules": [{"status": "denied", "vendor": "Beads", "driver_from": "1.10"}]}, "more")
    assert device_chosen(config=written(tmp_path, "auto.allow_lists = 'more.json'")) == "cpu"
    assert len(notes()) == 1
    assert device_chosen() == "cpu"
    assert len(notes()) == 2
    assert [verdict.driver for verdict in Verdicts.from_environment().all()] == ["1.10"]


@pytest.mark.slow
def test_the_fastest_is_taken_if_it_beats_the_cpu(install):
    install(first="Quick", second="Quick")
    assert device_chosen(rippling("batch")) in ("first", "second", "cpu")
    for speedups, winner in [((2, 3), "second"), ((3, 2), "first"), ((0.5, 1.01), "cpu")]:
        change_verdicts(lambda record, both=speedups: {"speedup": both[record["delegate"] == "second"]})
        assert device_chosen(rippling("batch")) == winner


@pytest.mark.slow
def test_subtler_faults(install):
    install(stale="Stale", raising="Raising", idle="Idle", late="CrashingAtExit")
    assert device_chosen() == "cpu"
    verdicts = remembered()
    assert verdicts["stale"].startswith("wrong")
    assert verdicts["raising"] == "failed: RuntimeError: out of beads"
    assert verdicts["idle"] == "unused: it would run no part of the model"
    assert verdicts["late"] == "crashed: Segmentation fault"


@pytest.mark.slow
def test_plugins_that_hang_are_stopped_with_their_children(install, tmp_path):
    notes = install(hanging="Hanging", unlisted="HangingToList")
    config = written(tmp_path, "auto.seconds = 12")
    assert [device_chosen(config=config), device_chosen(config=config)] == ["cpu", "cpu"]
    grandchild, trial = notes()
    assert trial == "hanging in child"
    assert remembered() == {
        "hanging": "hung: it took more than 12 s",
        "unlisted": "hung: it took more than 12 s, while it was opened",
    }
    status = Path(f"/proc/{grandchild}/stat")
    assert not status.exists() or status.read_text().split()[2] == "Z"


@pytest.mark.slow
def test_a_real_delegate_passes(tmp_path, monkeypatch):
    rules = [{"status": "denied"}, {"status": "allowed", "delegate": "onnxruntime"}]
    monkeypatch.setenv("TOGI_ALLOW_LIST", str(written(tmp_path, {"rules": rules})))
    device_chosen()
    [verdict] = Verdicts.from_environment().all()
    assert (verdict.outcome, verdict.device) == (Outcome.CORRECT, "CPUExecutionProvider")


@pytest.mark.slow
def test_a_driver_that_crashes_takes_no_other_of_togis_delegates_with_it(tmp_path, monkeypatch):
    (tmp_path / "pyopencl.py").write_text("import os; os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    found = list_devices({"opencl": {}, "onnxruntime": {}}, Verdicts.from_environment())
    assert remembered() == {"opencl": "crashed: Aborted, while it was opened"}
    assert found["onnxruntime"].devices


def test_a_model_that_rejects_made_up_inputs_stays_on_the_cpu(install, caplog):
    notes = install(quick="Quick")
    feeds = {"x": np.array([2, 3])}
    source = model_of(
        [node("Add", "x far", "i"), node("Gather", "t i")], feeds, {"far": [-6, -6], "t": noise(4)}
    )
    np.testing.assert_array_equal(togi.compile(source, delegates="auto").run(feeds)["y"], noise(4)[:2])
    assert "no inputs can be made up" in caplog.text
    assert notes() == []


def test_auto_stands_alone():
    with pytest.raises(togi.TogiError, match="give it alone"):
        togi.compile(rippling(), delegates=["auto", "opencl"])


def hung(**changes):
    fields = {"delegate": "a", "software": "1", "driver": "2", "outcome": Outcome.HUNG, "seconds_allowed": 5}
    return Verdict(**fields | changes)


def test_more_time_or_a_new_package_earns_another_trial():
    assert hung().holds("1", "2", 5)
    assert not hung().holds("1", "2", 6)
    assert not hung().holds("1.1", "2", 5)
    assert hung(outcome=Outcome.CRASHED).holds("1", "2", 6)


def test_a_delegate_that_died_as_it_was_opened_is_asked_again_after_a_day(install, monkeypatch):
    notes = install(unlisted="CrashingToList")
    now = time.time()
    for hours in (0, 23, 25):
        monkeypatch.setattr(time, "time", lambda hours=hours: now + hours * 3600)
        assert "crashed" in list_devices({"unlisted": {}}, Verdicts.from_environment())["unlisted"].failure
        assert len(notes()) == 1 + (hours > 24)


@pytest.mark.parametrize("damage", [{"format": 2}, {"outcome": "odd"}, {"speedup": None}])
def test_a_verdict_that_cannot_be_read_is_none(damage):
    verdicts = Verdicts.from_environment()
    verdicts.keep("question", verdict := hung())
    assert verdicts.find("question") == verdict
    change_verdicts(lambda _: damage)
    assert (verdicts.find("question"), verdicts.all(), verdicts.forget()) == (None, [], 1)
