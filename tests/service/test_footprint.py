"""What a model costs while it is idle, and over time. trials/service.py runs the same for longer."""

import time

import numpy as np
import pytest
from support.service import KINDS, fork_is_meant, forks, growth, in_fork, layer, subject, wait_until
from support.small_models import saved

import togi

pytestmark = [forks, fork_is_meant]


def assert_steady(grown):
    """Allocators move by some pages. The smallest thing that a call could keep, its output, is 48 kB."""
    assert (grown.threads, grown.descriptors) == (0, 0)
    assert grown.mappings <= 4 and grown.resident_bytes < 1 << 20, grown


def test_idle_models_use_no_cpu():
    def is_idle():
        before = time.process_time() - time.thread_time()
        time.sleep(0.2)
        return time.process_time() - time.thread_time() - before < 1e-4

    def scenario():
        used = [subject(kind, threads=3) for kind in ("fixed", "looping")]
        for each in used:
            each.check(1)
        wait_until(is_idle)

    in_fork(scenario)


@pytest.mark.parametrize("kind", KINDS)
def test_inferences_leave_nothing_behind(kind):
    in_fork(lambda: assert_steady(growth(subject(kind).check, 300, warm_up=40)))


@pytest.mark.parametrize("kind", ["fixed", "free", pytest.param("hosted", marks=pytest.mark.slow)])
def test_a_model_that_is_dropped_leaves_nothing_behind(kind):
    in_fork(lambda: assert_steady(growth(lambda number: subject(kind).check(number), 50, warm_up=20)))


def test_files_are_let_go(tmp_path):
    source = saved(layer("N"), tmp_path / "net.onnx")
    togi.compile(source).save(tmp_path / "net.togi")
    x = np.ones((96, 128), np.float32)

    def cycle(_):
        for model in togi.compile(source, threads=2), togi.load(tmp_path / "net.togi", threads=2):
            model(x)

    in_fork(lambda: assert_steady(growth(cycle, 50, warm_up=20)))
