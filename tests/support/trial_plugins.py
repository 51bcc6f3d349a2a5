"""Delegates that misbehave in a trial. They run one model, from `rippling`, and import little."""

import atexit
import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from togi.delegates import Delegate, Device

FREQUENCIES = np.linspace(0, 2, 100_000, dtype=np.float32)[None]


def rippling(rows=32):
    """It takes the CPU far longer than looking up an answer does."""
    from support.graphs import node
    from support.small_models import float_model

    nodes = [node("Mul", "x w", "a"), node("Tanh", "a", "b"), node("ReduceMean", "b", axes=[1])]
    return float_model(nodes, {"x": (rows, 1)}, {"y": (rows, 1)}, {"w": FREQUENCIES})


def install_only(folder, monkeypatch, **classes):
    """Installs plugins, and bans all other delegates. It gives a function that reads what they have noted."""
    from support.delegates import install_plugins
    from support.vaip import written

    install_plugins(
        folder, monkeypatch, **{n: c if ":" in c else f"{__name__}:{c}" for n, c in classes.items()}
    )
    rules = [{"status": "denied"}, *({"status": "allowed", "delegate": name} for name in classes)]
    monkeypatch.setenv("TOGI_ALLOW_LIST", str(written(folder, {"rules": rules}, "ours")))
    (log := folder / "log").touch()
    monkeypatch.setenv("BEADS_LOG", str(log))
    monkeypatch.setenv("BEADS_CALLER", str(os.getpid()))
    return lambda: log.read_text().splitlines()


def answer(x):
    return np.tanh(x * FREQUENCIES).mean(axis=1, keepdims=True)


def note(event):
    with Path(os.environ["BEADS_LOG"]).open("a") as log:
        print(event, file=log)


def crash():
    ctypes.string_at(0)


class Quick(Delegate):
    """It remembers its answers."""

    transfer_cost = 0

    def __init__(self):
        self.device = self.devices()[0]

    @classmethod
    def devices(cls):
        return [Device("abacus", "npu", "Beads", os.environ.get("BEADS_DRIVER", "1.9"))]

    def refusal(self, node):
        return None

    def compile(self, subgraph, options):
        note(f"{self.name} in {'caller' if os.environ['BEADS_CALLER'] == str(os.getpid()) else 'child'}")
        known = {}

        def run(inputs):
            if (key := self.key(inputs[0])) not in known:
                known[key] = self.compute(inputs[0])
            return [known[key].copy()]

        return run

    def key(self, x):
        return x.tobytes()

    def compute(self, x):
        return answer(x)


class Wrong(Quick):
    def compute(self, x):
        return answer(x) * np.float32(1.01)


class Stale(Quick):
    def key(self, x):
        return "the first"


class Raising(Quick):
    def compute(self, x):
        raise RuntimeError("out of beads")


class Idle(Quick):
    def refusal(self, node):
        return "it is asleep"


class Crashing(Quick):
    def compute(self, x):
        print("a bead is loose", file=sys.stderr, flush=True)
        crash()


class CrashingAtExit(Quick):
    def compute(self, x):
        atexit.register(crash)
        return answer(x)


class Hanging(Quick):
    def compute(self, x):
        time.sleep(600)


class CrashingToList(Quick):
    @classmethod
    def devices(cls):
        note("listing")
        crash()


class HangingToList(Quick):
    @classmethod
    def devices(cls):
        note(subprocess.Popen(["sleep", "600"]).pid)
        time.sleep(600)
