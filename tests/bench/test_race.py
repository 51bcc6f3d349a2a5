import itertools
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from bench.fake_engines import dying_after_first_inference, fake, pid_of, refusing, scaling, state_of

from togi import TogiError
from togi.bench.compare import Difference
from togi.bench.engines import Engine, Workload
from togi.bench.race import PeerResult, RaceResult, _paces, race
from togi.bench.timing import Latency, Round

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

OURS, RIVAL = fake("ours", scaling), fake("rival", scaling, factor=1.5)


@pytest.fixture
def run_race(tmp_path):
    def run(*peers, challenger=OURS, rounds=1, **options):
        work = Workload(tmp_path / "net.onnx", {"x": np.ones(4, np.float32)}, threads=1)
        return race(work, rounds=rounds, seconds=0, challenger=challenger, peers=peers, **options)

    return run


def reaches_state(pid, states):
    """A signal takes effect a little after it is sent."""
    for _ in range(1000):
        if state_of(pid) in states:
            return True
        time.sleep(0.01)
    return False


def test_outputs_are_compared_with_the_challengers(run_race):
    result = run_race(RIVAL)
    assert [(peer.name, peer.difference) for peer in result.peers] == [("rival", Difference(0.5, None))]
    assert not result.left_out


def test_rounds_alternate_and_take_turns_to_go_first(run_race, tmp_path):
    run_race(fake("b", scaling), fake("c", scaling), challenger=fake("a", scaling), rounds=3)
    turns = "".join(name for name, _ in itertools.groupby((tmp_path / "turns").read_text().split()))
    loading, rounds = "abc", ["abc", "bca", "cab"]
    assert turns == loading + "".join(rounds)


@needs_proc
def test_engines_are_stopped_between_turns_and_gone_afterwards(run_race, tmp_path):
    stopped = []

    def look(step):
        if step.startswith("Round"):
            stopped.extend(reaches_state(pid_of(name, tmp_path), {"T"}) for name in ("ours", "rival"))

    run_race(RIVAL, rounds=2, progress=look)
    assert stopped == [True] * 4
    assert [state_of(pid_of(name, tmp_path)) for name in ("ours", "rival")] == [None, None]


@needs_proc
def test_an_interrupt_leaves_no_process(run_race, tmp_path):
    def interrupt(step):
        if step.startswith("Round"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_race(RIVAL, progress=interrupt)
    assert [state_of(pid_of(name, tmp_path)) for name in ("ours", "rival")] == [None, None]


@needs_proc
def test_a_stopped_engine_dies_with_a_killed_parent(tmp_path):
    program = """if True:
        import os, pathlib, signal, sys
        from bench.fake_engines import fake, scaling
        from togi.bench.engines import Workload
        from togi.bench.process import EngineProcess
        with EngineProcess(fake("ours", scaling)) as process:
            process.load(Workload(pathlib.Path(sys.argv[1]), {"x": 1}, threads=1))
            os.kill(os.getpid(), signal.SIGKILL)
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    parent = subprocess.run([sys.executable, "-c", program, tmp_path / "net.onnx"], env=environment)
    assert parent.returncode == -signal.SIGKILL
    assert reaches_state(pid_of("ours", tmp_path), {None, "Z"})


@pytest.mark.parametrize(
    ("peer", "reason"),
    [
        (Engine("bad", "not_an_installed_module", scaling), 'pip install "togi[peers]"'),
        (fake("bad", refusing), "unknown operator Frobnicate"),
        (fake("bad", scaling, output="z"), "no output 'y' of shape [4]"),
        (fake("bad", dying_after_first_inference), "its process died (Killed"),
    ],
    ids=["missing", "refuses", "other output", "dies"],
)
def test_a_failing_peer_is_left_out_with_its_reason(run_race, peer, reason):
    result = run_race(peer, RIVAL, rounds=2)
    assert [peer.name for peer in result.peers] == ["rival"]
    assert reason in result.left_out["bad"]


@pytest.mark.parametrize("load", [refusing, dying_after_first_inference])
def test_a_failing_challenger_is_an_error(run_race, load):
    with pytest.raises(TogiError, match=r"ours could not run net\.onnx"):
        run_race(challenger=fake("ours", load))


def test_the_speedup_is_over_the_fastest_peer():
    def latency(seconds):
        return Latency(seconds, seconds, seconds, seconds)

    peers = tuple(PeerResult(name, latency(s), Difference(0, None)) for name, s in [("slow", 9), ("fast", 3)])
    assert RaceResult(latency(2), peers, {}).speedup == 1.5
    assert RaceResult(latency(2), (), {}).speedup is None


def test_a_slow_spell_that_begins_within_a_round_does_not_change_the_ratio():
    ours, rival = ([Round(seconds, 0) for seconds in own] for own in ([1, 1, 1, 2, 2], [3, 3, 6, 6, 6]))
    paces = _paces([ours, rival])
    assert Latency.of(rival).seconds / Latency.of(ours).seconds == 6
    assert Latency.of(rival, paces).seconds / Latency.of(ours, paces).seconds == pytest.approx(3)
