"""Uses togi as a service would, and prints what that costs. It needs Linux.

python trials/service.py growth
python trials/service.py signals MODEL
python trials/service.py idle MODEL
python trials/service.py crowding MODEL
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.service import KINDS, forked, growth, interrupted, loop_for_ever, subject

import togi
from togi.host import usable_cores
from togi.seeded import seeded_inputs


def show_growth(label, action, times):
    grown = growth(action, times, warm_up=min(times // 5, 1000))
    print(f"{label}, {times:,} times: {grown}", flush=True)


def try_growth(_):
    for kind in KINDS:
        in_fork_for_long(show_growth, f"{kind}: inference", subject(kind).check, 100_000)
    for kind in KINDS:
        in_fork_for_long(show_growth, f"{kind}: load and drop", partial(load_and_drop, kind, True), 1000)
    in_fork_for_long(show_growth, "fixed: compile and drop", partial(load_and_drop, "fixed", False), 1000)


def in_fork_for_long(function, *arguments):
    (child := forked(function, *arguments)).join()
    assert child.exitcode == 0


def load_and_drop(kind, cache, number):
    subject(kind, cache=cache).check(number)


def show_delays(label, delays):
    middle, worst = 1e3 * statistics.median(delays), 1e3 * max(delays)
    print(f"Ctrl-C {label}, {len(delays)} times: median {middle:.1f} ms, worst {worst:.1f} ms", flush=True)


def try_signals(path):
    moments, looping, delays = random.Random(0), subject("looping"), []
    for number in range(50):
        looping.check(number)
        delays.append(interrupted(partial(loop_for_ever, looping), moments.uniform(0.001, 0.1)))
    show_delays("in an endless loop", delays)

    began, inputs = time.monotonic(), seeded_inputs((model := togi.compile(path, cache=False)).inputs)
    seconds, expected, delays = time.monotonic() - began, model.run(inputs), []
    for _ in range(20):
        delays.append(interrupted(partial(togi.compile, path, cache=False), moments.uniform(0, seconds)))
        found = togi.compile(path, cache=False).run(inputs)
        assert all((found[name] == expected[name]).all() for name in expected)
    show_delays(f"in a compile of {seconds:.1f} s", delays)


def try_idling(path):
    call = caller(path, usable_cores())
    call()
    before = time.process_time()
    time.sleep(10)
    print(f"CPU time in the 10 s after a call: {1e3 * (time.process_time() - before):.2f} ms")


def caller(path, threads):
    model = togi.compile(path, threads=threads)
    return partial(model.run, seeded_inputs(model.inputs))


def mean_milliseconds(call, callers=1, seconds=1.0):
    """For each call, of all the callers together."""
    call()
    began = time.monotonic()

    def count(_):
        calls = 0
        while time.monotonic() < began + seconds:
            call()
            calls += 1
        return calls

    with ThreadPoolExecutor(callers) as pool:
        calls = sum(pool.map(count, range(callers)))
    return 1e3 * (time.monotonic() - began) / calls


@contextmanager
def neighbours(count):
    def spin():
        while True:
            pass

    busy = [forked(spin) for _ in range(count)]
    try:
        yield
    finally:
        for process in busy:
            process.kill()
            process.join()


def try_crowding(path):
    cores = usable_cores()
    cases = [(1, 1, 0), (cores, 1, 0), (2 * cores, 1, 0), (8 * cores, 1, 0), (cores, 4 * cores, 0)]
    for threads, callers, busy in [*cases, (cores, 1, cores // 2), (cores, 1, cores)]:
        call = caller(path, threads)
        with neighbours(busy):
            milliseconds = mean_milliseconds(call, callers)
        print(
            f"{threads:3} threads, {callers:3} callers, {busy:3} busy processes: {milliseconds:.3f} ms a call"
        )


def main():
    trials = {"growth": try_growth, "signals": try_signals, "idle": try_idling, "crowding": try_crowding}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("model", nargs="?", type=Path)
    arguments = parser.parse_args()
    if arguments.model is None and arguments.trial != "growth":
        parser.error("this trial needs a model")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("TOGI_CACHE_DIR", folder)
        trials[arguments.trial](arguments.model)


if __name__ == "__main__":
    main()
