"""What may happen to the cache that the environment names, done to real compiles."""

import logging
import multiprocessing
import os
import signal
import time
from contextlib import contextmanager

from support.service import PATIENCE_SECONDS, assert_succeeds, forked, subject
from togi.host.files import PARTIAL_PATTERN
from togi.runtime.cache import Cache, cache_key


def compiles_in_use(kind="fixed"):
    """Opens a model and checks it. Returns whether that needed the compiler."""
    with _logged() as messages:
        subject(kind, threads=1).check()
    return any(message.startswith("Compiling") for message in messages)


@contextmanager
def _logged():
    messages, log, handler = [], logging.getLogger("togi"), logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield messages
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def partial_bytes():
    return sum(path.stat().st_size for path in partial_files())


def partial_files():
    return list(Cache.from_environment().directory.glob(PARTIAL_PATTERN))


def race(processes, kind):
    """They all miss at the same moment, and then read what the others are replacing."""
    Cache.from_environment().clear()
    start = multiprocessing.get_context("fork").Barrier(processes)

    def run():
        start.wait(PATIENCE_SECONDS)
        compiles_in_use(kind)
        assert not compiles_in_use(kind)

    assert_succeeds(*[forked(run) for _ in range(processes)])


def kill_in_mid_write(artifact, delay):
    """Of a process that stores `artifact` over and over. Returns whether it left a partial file."""
    cache, before = Cache.from_environment(), set(partial_files())

    def write():
        while True:
            cache.store_artifact(cache_key("victim"), artifact)

    writer, deadline = forked(write), time.monotonic() + PATIENCE_SECONDS
    try:
        while before.issuperset(partial_files()):
            assert time.monotonic() < deadline
        time.sleep(delay)
    finally:
        os.kill(writer.pid, signal.SIGKILL)
        writer.join()
    found = cache.load_artifact(cache_key("victim"))
    assert found is None or (found.weights == artifact.weights).all()
    return not before.issuperset(partial_files())


def damage_an_entry(draw):
    """`draw` is a `random.Random`."""
    entries = sorted(entry.path for entry in Cache.from_environment().entries())
    content = (path := draw.choice(entries)).read_bytes()
    at, other = draw.randrange(len(content)), draw.choice([each for each in entries if each != path])
    flipped = content[:at] + bytes([content[at] ^ 1 << draw.randrange(8)]) + content[at + 1 :]
    zeroed = content[:at].ljust(len(content), b"\0")
    path.write_bytes(draw.choice([flipped, zeroed, content[:at], content + b"\0", other.read_bytes()]))
