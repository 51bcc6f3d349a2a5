import json

import numpy as np
from support.graphs import noise
from support.small_models import saved, scaling
from support.trial_plugins import install_only
from support.vaip import written

from togi.delegates.auto.verdicts import Outcome, Verdict, Verdicts


def test_delegates_shows_denials_and_verdicts_and_forgets_them(togi_command, tmp_path, monkeypatch):
    def printed(*arguments):
        return togi_command("delegates", *arguments).out

    install_only(tmp_path, monkeypatch, quick="Quick", unlisted="CrashingToList")
    rules = [{"status": "denied", "device": "abacus", "driver_below": "1.10", "reason": "it drops beads"}]
    monkeypatch.setenv("TOGI_ALLOW_LIST", str(written(tmp_path, {"rules": rules})))
    assert "abacus (denied to auto: it drops beads)" in printed("quick")
    assert "unavailable: crashed: Segmentation fault" in printed("unlisted")

    slept = Verdict(
        delegate="opencl", software="", outcome=Outcome.HUNG, detail="it slept", seconds_allowed=1
    )
    Verdicts.from_environment().keep("question", slept)
    assert "hung: it slept" in printed("--verdicts")
    assert "Forgot 1" in togi_command("delegates", "gpu", "--forget").err
    assert [each["delegate"] for each in json.loads(printed("--verdicts", "--json"))] == ["unlisted"]
    assert json.loads(printed("--forget", "--json")) == []


def test_auto_runs_on_the_cpu_when_its_only_candidate_crashes(togi_command, tmp_path, monkeypatch):
    install_only(tmp_path, monkeypatch, unlisted="CrashingToList")
    np.save(tmp_path / "x.npy", x := noise(2, 3))
    model = saved(scaling(), tmp_path / "net.onnx")
    assert (
        "unlisted crashed"
        in togi_command("run", model, "-i", "x.npy", "-o", "y.npz", "--delegate", "auto").err
    )
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], 2 * x)


def test_a_configurations_settings_hold_wherever_the_delegate_is_named(togi_command, tmp_path):
    config = written(tmp_path, "delegates = 'openvino'\nsettings.onnxruntime.provider = 'Abacus'")
    inspect = ["inspect", saved(scaling(), tmp_path / "net.onnx"), "--config", config, "--delegate"]
    assert "no provider 'Abacus'" in togi_command(*inspect, "onnxruntime", status=2).err
    assert "onnxruntime: 1 node(s)" in togi_command(*inspect, "onnxruntime:provider=CPU").out
