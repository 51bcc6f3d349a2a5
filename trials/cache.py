"""Subjects the cache to races, kills, damage, bad disks and another CPU. It needs Linux.

python trials/cache.py

The disks are real: a small tmpfs in a mount namespace of the trial's own, for which it needs `unshare`. The
other CPU is a Nehalem under `qemu-x86_64`.
"""

import os
import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.cache_mishaps import compiles_in_use, damage_an_entry, kill_in_mid_write, partial_bytes, race
from support.service import in_new_python
from support.small_models import inert_artifact

_USES = """if True:
    import sys
    from support.cache_mishaps import compiles_in_use, partial_files
    print([compiles_in_use(kind) for kind in sys.argv[1:]], "partial files:", len(partial_files()))
"""


def races():
    for number in range(20):
        race(8, ("fixed", "free")[number % 2])
    return "20 races of 8 processes, each with the right result and then a hit"


def kills():
    os.environ["TOGI_CACHE_MAX_MB"] = "30"
    draw, artifact, torn, largest = random.Random(0), inert_artifact(8_000_000), 0, 0
    for _ in range(200):
        torn += kill_in_mid_write(artifact, draw.uniform(0, 0.02))
        largest = max(largest, partial_bytes())
    assert [compiles_in_use(), compiles_in_use()] == [True, False]
    del os.environ["TOGI_CACHE_MAX_MB"]
    return f"200 kills, {torn} in mid-write; partial files reached {largest / 1e6:.1f} MB of 30"


def damage():
    draw, recompiled = random.Random(0), 0
    compiles_in_use("free")
    for _ in range(300):
        damage_an_entry(draw)
        recompiled += compiles_in_use("free")
        assert not compiles_in_use("free")
    return f"300 damaged entries and 300 right results, {recompiled} of them after a new compile"


def compiled_under(prefix, *kinds):
    done = in_new_python(_USES, *kinds, prefix=prefix)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return f"whether {', '.join(kinds)} were compiled: {done.stdout.strip()}"


def after_mounting(commands):
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", f'{commands}; exec "$@"', "sh"]


def full_disk():
    return compiled_under(
        after_mounting('mount -t tmpfs -o size=32k none "$TOGI_CACHE_DIR"'), "fixed", "fixed"
    )


def read_only_disk():
    compiles_in_use("fixed")
    prefix = after_mounting('mount --bind -o ro "$TOGI_CACHE_DIR" "$TOGI_CACHE_DIR"')
    return compiled_under(prefix, "fixed", "free", "free")


def another_cpu():
    compiles_in_use("fixed")
    there = compiled_under(["qemu-x86_64", "-cpu", "Nehalem"], "fixed", "fixed")
    assert not compiles_in_use("fixed")
    return there


if __name__ == "__main__":
    for trial in races, kills, damage, full_disk, read_only_disk, another_cpu:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TOGI_CACHE_DIR"] = folder
            print(f"{trial.__name__}: {trial()}", flush=True)
