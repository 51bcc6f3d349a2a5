"""Engines that run no model. They have a module of their own so that a child process can import them."""

import os
import signal
from functools import partial
from pathlib import Path

import numpy as np

from togi.bench.engines import Engine, Session


def fake(name, load, **options):
    return Engine(name, "numpy", partial(load, name=name, **options))


def pid_of(name, folder):
    return int((folder / f"{name}.pid").read_text())


def state_of(pid):
    """Linux's letter for the state of a process, or None if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def scaling(work, name, factor=1.0, output="y"):
    """Leaves its process id beside the model, and its name in `turns` for each inference."""
    folder = work.path.parent
    (folder / f"{name}.pid").write_text(str(os.getpid()))
    print("Runtimes print things.", flush=True)

    def infer():
        with (folder / "turns").open("a") as turns:
            turns.write(f"{name}\n")

    return Session(infer, lambda: {output: work.inputs["x"] * np.float32(factor)})


def refusing(work, name):
    raise RuntimeError("unknown operator\n  Frobnicate")


def dying_after_first_inference(work, name):
    session = scaling(work, name)
    steps = iter([session.infer, lambda: os.kill(os.getpid(), signal.SIGKILL)])
    return Session(lambda: next(steps)(), session.outputs)
