"""A slice of trials/malformed_files.py, and proof that it notices each kind of fault."""

import os
import signal

import pytest
from support.files import program
from support.fuzzing import campaign, stored_files
from support.fuzzing.campaign import SUBJECTS, summary
from support.service import fork_is_meant, forks

pytestmark = [forks, fork_is_meant]


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 200), marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize("subject", SUBJECTS)
def test_every_outcome_is_a_result_or_an_error_of_togis(subject, seeds):
    if subject == "bmp":
        program("gcc")
    outcomes, faults = summary(subject, seeds)
    assert faults == []
    assert outcomes["ran"] + outcomes["read"] > 0, "the damage is too heavy to reach the later stages"


def spin():
    while True:
        pass


@pytest.mark.parametrize(
    ("mishap", "description"),
    [
        (lambda: {}["key"], "KeyError"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "the process ended with status -9"),
        (spin, "_OutOfTime"),
    ],
    ids=["exception", "crash", "hang"],
)
def test_a_fault_is_reported_and_the_run_goes_on(mishap, description, monkeypatch):
    monkeypatch.setattr(stored_files, "read_config", lambda _: mishap())
    monkeypatch.setattr(campaign, "_SECONDS", 0.5)
    _, faults = summary("configuration", range(2))
    assert [description in fault for fault in faults] == [True, True]


RARE = {
    "an untyped attribute": ("onnx", 186),
    "text that is not UTF-8": ("onnx", 2083),
    "four billion columns": ("onnx", 8025),
    "a matrix of lengths": ("onnx", 8755),
    "a Constant with no value": ("onnx", 9607),
    "an unknown element type": ("onnx", 9983),
    "half a character in a dimension": ("caffe2", 2013),
    "half a character in a path": ("configuration", 2467),
    "no entry point": ("togi", 51),
}


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "seed"), RARE.values(), ids=RARE)
def test_rare_kinds_of_damage(subject, seed):
    assert summary(subject, [seed])[1] == []
