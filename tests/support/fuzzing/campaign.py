"""Tries seeds in a child process, so that a crash or a hang is one more verdict."""

import itertools
import logging
import multiprocessing
import os
import random
import resource
import signal
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import togi

# Beyond what the child inherits, which after other tests can be gigabytes.
_SPARE_ADDRESS_SPACE = 3 << 29
# Of the process's own time on a core, so that a busy machine changes nothing.
_SECONDS, _LOOPING_SECONDS, _GRACE_SECONDS = 30, 2, 2
_DEADLOCK_SECONDS = 900


@dataclass(frozen=True)
class Subject:
    module: str
    prepare: str = "prepare"
    """The function that writes a case into a folder, and gives a function that tries it."""
    warm_up: str | None = "corpus"
    is_capped: bool = True

    def function(self, name) -> Callable:
        return getattr(import_module(f"support.fuzzing.{self.module}"), name)


SUBJECTS = {
    "onnx": Subject("onnx_models"),
    "tflite": Subject("tflite_models"),
    "caffe2": Subject("caffe2_models"),
    "togi": Subject("stored_files", "prepare_artifact", "artifacts"),
    "records": Subject("stored_files", "prepare_records", "tuned_models"),
    "configuration": Subject("stored_files", "prepare_configuration", None),
    "bmp": Subject("bitmaps", warm_up="reader", is_capped=False),  # The sanitizer reserves terabytes.
}


class _OutOfTime(BaseException):
    pass


def prepared(name, seed, folder):
    return SUBJECTS[name].function(SUBJECTS[name].prepare)(random.Random(f"{name} {seed}"), folder)


def verdicts(name, seeds):
    """Each seed with its outcome. That of a fault is "fault", and comes with a description."""
    subject, pending = SUBJECTS[name], list(seeds)
    if subject.warm_up:
        subject.function(subject.warm_up)()
    while pending:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        with tempfile.TemporaryDirectory() as folder:
            arguments = name, pending, Path(folder), sender
            child = multiprocessing.get_context("fork").Process(target=_serve, args=arguments)
            child.start()
            sender.close()
            try:
                yield from _received(receiver, child, pending)
            finally:
                child.kill()
                child.join()


def summary(name, seeds):
    """The count of each outcome, and the faults."""
    results = list(verdicts(name, seeds))
    faults = [f"{name} {seed}: {detail}" for seed, outcome, detail in results if outcome == "fault"]
    return Counter(outcome for _, outcome, _ in results), faults


def _received(receiver, child, pending):
    stage = None
    while pending:
        try:
            if not receiver.poll(_DEADLOCK_SECONDS):
                child.kill()
            message = receiver.recv()
        except EOFError:
            child.join()
            if child.exitcode == -signal.SIGVTALRM and stage == "looping":
                yield pending.pop(0), "looped", ""
            elif child.exitcode:
                yield pending.pop(0), "fault", f"the process ended with status {child.exitcode} while {stage}"
            return
        if isinstance(message, str):
            stage = message
        else:
            yield pending.pop(0), *message


def _serve(name, seeds, root, sender):
    """It leaves its successor the seeds after the first few hundred, since some cases scar the heap."""
    warnings.simplefilter("ignore")
    logging.disable()
    os.environ["TOGI_CACHE_DIR"] = str(root / "cache")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if SUBJECTS[name].is_capped:
        inherited = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (inherited + _SPARE_ADDRESS_SPACE,) * 2)
    signal.signal(signal.SIGPROF, _give_up)
    for seed in itertools.islice(seeds, 500):
        with tempfile.TemporaryDirectory(dir=root) as folder:
            sender.send(_verdict(name, seed, Path(folder), sender))


def _verdict(name, seed, folder, sender):
    def report(stage):
        nonlocal is_looping
        is_looping = stage == "looping"  # A loop of 2**40 steps means just that, and is no fault of togi's.
        sender.send(stage)
        _allow(_LOOPING_SECONDS if is_looping else _SECONDS)

    is_looping = False
    report("being written")
    attempt = prepared(name, seed, folder)
    try:
        report("being read")
        return attempt(report), ""
    except togi.TogiError as error:
        return "refused", f"{type(error).__name__}: {error}"
    except (Exception, _OutOfTime) as error:
        if is_looping and isinstance(error, _OutOfTime):
            return "looped", ""
        return "fault", _description(error)
    finally:
        _allow(0)


def _allow(seconds):
    """The first timer raises an exception. The second ends a process that is stuck in machine code."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds and seconds + _GRACE_SECONDS)


def _give_up(*_):
    raise _OutOfTime


def _description(error):
    package = Path(togi.__file__).parent
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(package)] or frames
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in own[:-5:-1])
    return f"{type(error).__name__} at {places}: {str(error)[:300]}"
