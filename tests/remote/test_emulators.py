import numpy as np
import pytest
from support.cross_compilers import use_gcc
from support.files import program
from support.small_models import scaling

from togi.errors import TargetError
from togi.export import Export, Footprint
from togi.export.toolchain import find_toolchain
from togi.remote import Job, Qemu, RemoteError, harness
from togi.remote.emulators import emulator_for
from togi.targets import resolve_target

X = {"x": np.ones((2, 3), np.float32)}


@pytest.mark.parametrize(
    ("target", "option"),
    [
        ("x86-64", "qemu64,-pni,+sse2"),
        ("raspberry-pi-4", "cortex-a53"),
        ("aarch64+dotprod", "cortex-a76"),
        ("raspberry-pi-2", "cortex-a7"),
        ("thead-c906", "sifive-u54"),
        ("rv32imc", "lowrisc-ibex"),
        ("rp2040", "microbit"),
        ("cortex-m3", "mps2-an385"),
        ("cortex-m4", "mps2-an386"),
        ("cortex-m7", "mps2-an500"),
        ("cortex-m55", "mps3-an547"),
    ],
)
def test_the_emulated_cpu_follows_from_the_features(target, option):
    assert option in emulator_for(resolve_target(target)).options


@pytest.mark.parametrize(
    ("target", "cause"), [("x86-64-v4", "does not emulate avx512bw"), ("x86-64 windows", "has no machine")]
)
def test_a_target_that_qemu_cannot_run_is_refused(target, cause):
    with pytest.raises(TargetError, match=cause):
        Qemu().target(target)


@pytest.mark.parametrize(
    ("target", "lesser", "cause"),
    [
        ("rv64gcv", "rv64gc", "died of 'Illegal instruction'"),
        ("cortex-m4", "cortex-m0", "made the CPU fault"),
    ],
)
def test_an_instruction_beyond_the_emulated_cpu_traps(target, lesser, cause, monkeypatch):
    use_gcc(monkeypatch, target)
    emulator = emulator_for(resolve_target(lesser))
    program(emulator.program)
    monkeypatch.setattr("togi.remote.qemu.emulator_for", lambda _: emulator)
    # The harness is built for the lesser CPU, so that only the library can be at fault.
    monkeypatch.setenv("CFLAGS", "-mcpu=cortex-m0" if emulator.memory else "")
    monkeypatch.setenv("LDFLAGS", "-Wl,--no-warn-mismatch")
    with pytest.raises(RemoteError, match=cause):
        Qemu().run(Job(scaling(shape=(64, 3)), resolve_target(target)), {"x": np.ones((64, 3), np.float32)})


def test_a_write_beyond_the_arena_is_noticed(monkeypatch):
    use_gcc(monkeypatch, "rv64gc")
    program("qemu-riscv64")
    link = harness.link_harness

    def link_with_short_arena(library, *others):
        with (library / "model.h").open("a") as header:
            header.write("#undef MODEL_ARENA_BYTES\n#define MODEL_ARENA_BYTES 4\n")
        return link(library, *others)

    monkeypatch.setattr(harness, "link_harness", link_with_short_arena)
    with pytest.raises(RemoteError, match="outside its arena"):
        Qemu().run(Job(scaling(), resolve_target("rv64gc")), X)


def test_a_model_too_large_for_the_board_is_refused_with_the_figures(monkeypatch, tmp_path):
    use_gcc(monkeypatch, "cortex-m4")
    target = resolve_target("cortex-m4")
    export = Export("model", (target,), "fast", (), (), Footprint(5_000_000, 100, 0, 0))
    with pytest.raises(RemoteError, match="needs 5000100 bytes of RAM"):
        harness.link_harness(tmp_path, export, find_toolchain(target), emulator_for(target).memory)


@pytest.mark.parametrize("target", ["rv64gc", "cortex-m4"])
def test_counts_grow_with_the_work_and_leave_out_the_harness(target, monkeypatch):
    use_gcc(monkeypatch, target)
    program(emulator_for(resolve_target(target)).program)
    job = Job(scaling(shape=("rows", 3)), resolve_target(target))
    small, large = (Qemu().count(job, {"x": np.ones((n, 3), np.float32)})[1].total() for n in (1, 1001))
    assert small < 300
    # Each element takes a load, a multiplication and a store.
    assert 3 <= (large - small) / 3000 < 10
